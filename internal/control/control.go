// Package control holds what takes both NATS and Redis and is not running a job:
// reading, cancelling, resuming, waking, dead-lettering and repairing.
//
// The two stores share no transaction. Each hand-over here is a series of steps
// that are safe to repeat, ordered so that a crash leaves a duplicate, never a gap.
package control

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/checkpoints"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

// Control is one namespace on both servers. It is safe for concurrent use.
type Control struct {
	Namespace wire.Namespace
	Conn      *nats.Conn
	JS        jetstream.JetStream
	// Store fails at once in an outage, so that whoever asked is told.
	Store *checkpoints.Store

	dead deadStream
}

// New returns a Control. The caller keeps the connections and closes them.
func New(conn *nats.Conn, client redis.UniversalClient, namespace string) (*Control, error) {
	ns, err := wire.ParseNamespace(namespace)
	if err != nil {
		return nil, err
	}
	js, err := jetstream.New(conn)
	if err != nil {
		return nil, err
	}
	return &Control{Namespace: ns, Conn: conn, JS: js, Store: checkpoints.New(client, ns, checkpoints.Options{})}, nil
}

type refusal string

func (r refusal) Error() string      { return string(r) }
func (refusal) Is(target error) bool { return target == jobs.ErrRefused }

// Refuse returns an error that is jobs.ErrRefused, with a message of its own.
func Refuse(format string, args ...any) error { return refusal(fmt.Sprintf(format, args...)) }

// Emit publishes an event, best effort.
func (c *Control) Emit(e events.Event) {
	graph := e.Graph
	if graph == "" {
		graph = "_"
	}
	_ = c.Conn.Publish(c.Namespace.Event(graph, wire.IDToken(e.Job), string(e.Kind)), engine.AppendEvent(make([]byte, 0, 192), e))
}

// Wake publishes a message for a job that Redis holds. The job must have been loaded whole.
func (c *Control) Wake(ctx context.Context, j *checkpoints.Job) error {
	e := wire.Envelope{
		ID: j.ID, Queue: j.Queue, Graph: j.Graph, Input: j.Input, NotBefore: j.NotBefore, Trace: j.Trace,
		Wake: true, Generation: j.Generation,
	}
	_, err := c.JS.PublishMsg(ctx, e.Message(c.Namespace))
	if tooLarge(err) {
		e.Input = nil // Redis has it
		_, err = c.JS.PublishMsg(ctx, e.Message(c.Namespace))
	}
	if err != nil {
		return fmt.Errorf("waking job %q: %w", j.ID, err)
	}
	return nil
}

func tooLarge(err error) bool {
	const overStreamLimit = 10054
	refused, ok := errors.AsType[*jetstream.APIError](err)
	return errors.Is(err, nats.ErrMaxPayload) || ok && refused.ErrorCode == overStreamLimit
}

// recall has JetStream deliver a job's own message now, ahead of fresh work.
// Any client may Nak a message, and a plain Nak needs no timer on the server.
func (c *Control) recall(carrier string) error { return c.Conn.Publish(carrier, []byte("-NAK")) }

// rouse gets an amended job to a worker. If it fails, the sweep will, so the
// amendment stands and the operator need not be told.
func (c *Control) rouse(ctx context.Context, j *checkpoints.Job) {
	switch {
	case j.Final != nil, j.Leased, j.Graph == "", j.Status == jobs.Waiting, j.Status == jobs.Paused, j.Status == jobs.Dead:
	case j.Carrier != "":
		_ = c.recall(j.Carrier)
		_ = c.Conn.FlushTimeout(time.Second)
	default:
		_ = c.Wake(ctx, j)
	}
}
