// Package checkpoints reads what workers have stored about jobs: where each one
// stands, its state and its effects. It changes nothing, and takes no lease.
//
// It shows what `cairn job show` does, raw errors and customers' data included,
// so it is for operators' tools. A producer reads its own jobs with package jobs.
package checkpoints

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/internal/base/redact"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

// Client reads one namespace. It is safe for concurrent use.
type Client struct {
	operator *operator.Client
}

// NewClient returns a client for a namespace, "cairn" if empty. Checkpoints are in Redis, and NATS
// knows which queues there are. The caller keeps the connections and closes them.
func NewClient(conn *nats.Conn, client redis.UniversalClient, namespace string) (*Client, error) {
	return NewClientWithDomain(conn, client, namespace, "")
}

// NewClientWithDomain is [NewClient] for the JetStream of a domain, such as a hub's that conn reaches through a leaf node.
func NewClientWithDomain(conn *nats.Conn, client redis.UniversalClient, namespace, domain string) (*Client, error) {
	o, err := operator.NewWithDomain(conn, client, namespace, domain)
	if err != nil {
		return nil, err
	}
	return &Client{operator: o}, nil
}

// Get returns a job as its last checkpoint left it, read in one instant. Its position is in Done and Due,
// which are empty while its first node is on its first try and has stored nothing.
//
// A job that has ended keeps its effects and history, and its output or a discarded job's failure.
// The effects of one that succeeded have no results. None keeps its input, state or position.
// The error is [jobs.ErrUnknown] if no worker
// has seen the id or its retention has ended, and [jobs.ErrInvalid] if no job could have it.
func (c *Client) Get(ctx context.Context, id string) (jobs.Record, error) {
	if err := wire.CheckID(id); err != nil {
		return jobs.Record{}, fmt.Errorf("%w: %w", jobs.ErrInvalid, err)
	}
	return c.operator.Get(ctx, id)
}

// Filter chooses the jobs that match every field that is set.
type Filter struct {
	Status       jobs.Status
	Graph, Queue string
}

// ErrInvalidFilter means that a filter has a status or a name that no job could have.
var ErrInvalidFilter = errors.New("invalid filter")

// List yields each job that a worker has seen at most once, by status and otherwise in no order.
// It is no snapshot: a job that changes its status meanwhile may be missed. Unless the filter
// names a queue, it reads those that have a consumer, a message or a live worker.
//
// The records have a job's names, status, times, failure and open questions; [Client.Get] has the rest.
// An error comes last, and is [ErrInvalidFilter] for a bad filter.
func (c *Client) List(ctx context.Context, f Filter) iter.Seq2[jobs.Record, error] {
	if err := f.validate(); err != nil {
		return func(yield func(jobs.Record, error) bool) {
			yield(jobs.Record{}, fmt.Errorf("%w: %w", ErrInvalidFilter, err))
		}
	}
	return c.operator.List(ctx, operator.Filter(f))
}

func (f Filter) validate() (err error) {
	if f.Status != "" && !slices.Contains(operator.Statuses(), f.Status) {
		err = fmt.Errorf("there is no status %.60q; use one of %v", f.Status, operator.Statuses())
	}
	if f.Graph != "" {
		err = cmp.Or(err, wire.CheckName("graph", f.Graph))
	}
	if f.Queue != "" {
		err = cmp.Or(err, wire.CheckName("queue", f.Queue))
	}
	return err
}

// ErrNoState means that a record holds no state: its job has succeeded or was cancelled or discarded,
// its input is no JSON object, or the record came from [Client.List].
var ErrNoState = errors.New("the record has no state")

// State decodes a record's state as a node of a Go graph would get it. Secret fields, and copies of them, are left zero.
func State[S any](r jobs.Record) (state S, err error) {
	if r.State == nil {
		return state, fmt.Errorf("job %q (%s): %w", r.ID, r.Status, ErrNoState)
	}
	if err := jsonx.Decode(redact.HiddenAsNull(r.State), &state); err != nil {
		return state, fmt.Errorf("the state of job %q does not fit %T: %w", r.ID, state, err)
	}
	return state, nil
}
