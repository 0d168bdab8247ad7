// Package checkpoints reads what workers have stored about jobs: where each one
// stands, its state and its effects. It changes nothing, and takes no lease.
//
// It shows what `cairn job show` does, raw errors and customers' data included,
// so it is for operators' tools. A producer reads its own jobs with package jobs.
package checkpoints

import (
	"context"
	"errors"
	"fmt"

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
// the state of each node in Nodes, and what it waits for in Waits.
//
// A job that has ended keeps its labels, nodes, effects and history, the first 8 KiB of its input unless it was
// discarded, and its output or a discarded job's failure. The effects of one that succeeded have no
// results. None keeps its state or position. The error is [jobs.ErrUnknown] if no worker
// has seen the id or its retention has ended, and [jobs.ErrInvalid] if no job could have it.
func (c *Client) Get(ctx context.Context, id string) (jobs.Record, error) {
	if err := wire.CheckID(id); err != nil {
		return jobs.Record{}, fmt.Errorf("%w: %w", jobs.ErrInvalid, err)
	}
	return c.operator.Inspect(ctx, id)
}

// ErrNoState means that a record holds no state: its job has succeeded or was cancelled or discarded,
// its input is no JSON object, or the record came from [Client.Search].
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
