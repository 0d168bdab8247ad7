package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.opentelemetry.io/otel/trace"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/telemetry/tracing"
	"github.com/cairn/cairn/internal/wire"
)

// The errors that callers can act on. Test for them with errors.Is. A node may return them as
// they are: ErrFull and ErrUnavailable are transient failures, and ErrInvalid is an invalid one.
var (
	// ErrUnknown means that no worker has seen the id yet, as when the job is still queued, or that its retention has ended.
	ErrUnknown = errors.New("unknown or still queued")
	// ErrRefused means that the job's status rules the request out, or that an answer does not fit.
	ErrRefused = errors.New("refused")
	// ErrInvalid means that a job was not sent, because of its input, id or names.
	ErrInvalid = failure.New(failure.Invalid, "invalid job")
	// ErrFull means that the job stream is at its limit.
	ErrFull error = &failure.Error{Class: failure.Transient, Message: "the job stream is full", Outcome: failure.DidNotHappen}
	// ErrUnavailable means that no worker or `cairn serve` could answer just now.
	ErrUnavailable = failure.New(failure.Transient, "no worker or `cairn serve` could answer")
)

// requestLimit bounds one exchange with NATS.
const requestLimit = 10 * time.Second

// Client talks to Cairn over NATS. It is safe for concurrent use.
type Client struct {
	conn      *nats.Conn
	js        jetstream.JetStream
	namespace wire.Namespace
	tracer    trace.Tracer
	// inputLimit is the stream's, once an input has been large enough to ask.
	inputLimit atomic.Int64
}

// NewClient returns a client for a namespace, "cairn" if empty. The caller keeps conn and closes it.
func NewClient(conn *nats.Conn, namespace string) (*Client, error) {
	return NewClientWithDomain(conn, namespace, "")
}

// NewClientWithDomain is [NewClient] for the JetStream of a domain, such as a hub's that conn reaches through a leaf node.
func NewClientWithDomain(conn *nats.Conn, namespace, domain string) (*Client, error) {
	if conn == nil {
		return nil, errors.New("a client needs a NATS connection")
	}
	ns, err := wire.ParseNamespace(namespace)
	if err != nil {
		return nil, err
	}
	js, err := wire.JetStream(conn, domain, jetstream.WithPublishAsyncTimeout(requestLimit))
	if err != nil {
		return nil, err
	}
	return &Client{conn: conn, js: js, namespace: ns, tracer: tracing.Tracer()}, nil
}

// Get returns a job's record, or [ErrUnknown].
func (c *Client) Get(ctx context.Context, id string) (Record, error) {
	r, err := c.ask(ctx, "get", wire.Request{ID: id})
	for err == nil && len(r.Output) < r.OutputSize {
		var reply wire.OutputPart
		err = c.request(ctx, "get", wire.Request{ID: id, OutputFrom: new(len(r.Output))}, &reply)
		if err == nil && (reply.Size != r.OutputSize || !reply.EndedAt.Equal(r.EndedAt) || len(reply.Part) == 0) {
			return c.Get(ctx, id) // it has been erased meanwhile, or has expired
		}
		r.Output = append(r.Output, reply.Part...)
	}
	if r.OutputSize = 0; err != nil {
		return Record{}, err
	}
	return r, nil
}

// Cancel ends a job, which cannot be replayed afterwards. A job that no worker has seen yet never starts.
// If the job has work to undo, a worker first runs its undos, and only then is it [Cancelled].
// A job that is dead, or has ended in another way, gives [ErrRefused].
func (c *Client) Cancel(ctx context.Context, id string) (Record, error) {
	return c.ask(ctx, "cancel", wire.Request{ID: id})
}

// Resume answers a paused job's question. question is a [Question.Name] from the job's record. It may be
// empty only for the job's first question. An answer that is early, late or repeated, or that does not fit
// the question's schema, gives [ErrRefused].
func (c *Client) Resume(ctx context.Context, id, question string, answer any) (Record, error) {
	raw, err := jsonx.MarshalWhole(answer)
	if err != nil {
		return Record{}, fmt.Errorf("encoding the answer: %w", err)
	}
	return c.ask(ctx, "resume", wire.Request{ID: id, Question: question, Answer: raw})
}

func (c *Client) ask(ctx context.Context, verb string, request wire.Request) (r Record, err error) {
	err = c.request(ctx, verb, request, &r)
	return r, err
}

func (c *Client) request(ctx context.Context, verb string, request wire.Request, into any) error {
	if err := wire.CheckID(request.ID); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	if prefix := c.conn.Opts.InboxPrefix; prefix != "" && !c.namespace.IsInbox(prefix+".reply") {
		return fmt.Errorf("the connection's inbox prefix is %q, and workers answer only under _INBOX; use one such as _INBOX.producer", prefix)
	}
	bounded, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	reply, err := c.conn.RequestWithContext(bounded, c.namespace.API(verb), jsonx.Must(request))
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, nats.ErrConnectionClosed), errors.Is(err, nats.ErrMaxPayload):
		return err
	case err != nil:
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	var refusal wire.ErrorReply
	if err = json.Unmarshal(reply.Data, &refusal); err == nil && refusal.Code != "" {
		return replyError(refusal)
	} else if err == nil {
		err = json.Unmarshal(reply.Data, into)
	}
	if err != nil {
		return fmt.Errorf("reading the reply: %w", err)
	}
	return nil
}

type replyError wire.ErrorReply

func (e replyError) Error() string { return e.Message }

func (e replyError) Unwrap() error {
	return map[string]error{
		wire.CodeUnknown: ErrUnknown, wire.CodeRefused: ErrRefused,
		wire.CodeBadRequest: ErrInvalid, wire.CodeUnavailable: ErrUnavailable,
	}[e.Code]
}
