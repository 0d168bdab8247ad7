package jobs

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/label"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/telemetry/tracing"
	"github.com/cairn/cairn/internal/wire"
)

// Option sets how a job is enqueued.
type Option func(*envelope)

type envelope struct{ wire.Envelope }

// ID names the job. While its record is kept, enqueuing the same id again does
// nothing, which makes it safe to repeat an enqueue that timed out. The first input wins;
// [Record.HasOtherInput] tells you if yours was ignored. The default is random.
func ID(id string) Option { return func(e *envelope) { e.ID = id } }

// Queue puts the job on a queue other than "default".
func Queue(name string) Option { return func(e *envelope) { e.Queue = name } }

// Level is a job's priority.
type Level = wire.Priority

// The priorities. While all three have a backlog, they get the slots of their queue as 25 to 5 to 1.
const (
	High   Level = wire.High
	Normal Level = wire.Normal
	Low    Level = wire.Low
)

// Priority lets the job overtake others in its queue, or lets them overtake it. The job keeps its priority through retries and replays.
func Priority(level Level) Option { return func(e *envelope) { e.Priority = level } }

// At keeps the job from starting before t.
func At(t time.Time) Option { return func(e *envelope) { e.NotBefore = t } }

// Delay keeps the job from starting for d.
func Delay(d time.Duration) Option { return func(e *envelope) { e.NotBefore = time.Now().Add(d) } }

// Deadline dead-letters the job as expired if it has not ended by t.
func Deadline(t time.Time) Option { return func(e *envelope) { e.Deadline = t } }

// Version pins the version of the graph that the job runs, such as the one that its input was written for.
// With 0, the default, it takes the highest that the first worker to see it has.
func Version(version int) Option { return func(e *envelope) { e.Version = version } }

// Label gives the job a label by which operators can find it, such as a customer's id. A job can have 16.
// The key uses A-Z a-z 0-9 _ and -, and the value is up to 128 bytes of text.
func Label(key, value string) Option {
	return func(e *envelope) {
		if e.Labels == nil {
			e.Labels = map[string]string{}
		}
		e.Labels[key] = value
	}
}

// Request is one job of a bulk enqueue.
type Request struct {
	// Input must encode to a JSON object. A json.RawMessage is sent as it is.
	Input   any
	Options []Option
}

// Enqueue publishes a job and returns its id once JetStream has stored it.
// After an error other than [ErrInvalid] or [ErrFull] the job may have been
// stored: enqueue it again under the returned id.
//
// The job's spans join ctx's OpenTelemetry trace, if it has one.
func (c *Client) Enqueue(ctx context.Context, graph string, input any, options ...Option) (id string, err error) {
	ctx, span := c.startSpan(ctx, graph)
	defer func() { endSpan(span, tracing.JobID.String(id), err) }()
	id, msg, err := c.prepare(ctx, graph, Request{input, options})
	if err != nil {
		return "", err
	}
	return id, c.publish(ctx, msg)
}

// EnqueueAll publishes many jobs at the speed of the network, in order. If one
// is invalid it sends none. It returns the ids of the jobs that were stored, by
// position; after an error, those not known to be stored are empty.
func (c *Client) EnqueueAll(ctx context.Context, graph string, requests []Request) (_ []string, err error) {
	ctx, span := c.startSpan(ctx, graph)
	defer func() { endSpan(span, tracing.Count.Int(len(requests)), err) }()
	ids, messages := make([]string, len(requests)), make([]*nats.Msg, len(requests))
	for i, request := range requests {
		var err error
		if ids[i], messages[i], err = c.prepare(ctx, graph, request); err != nil {
			return nil, &RequestError{Index: i, Err: err}
		}
	}
	stored := make([]string, len(requests))
	if len(requests) == 0 {
		return stored, nil
	}
	// The first goes alone, since it may have to create the streams.
	if err := c.publish(ctx, messages[0]); err != nil {
		return stored, &RequestError{Err: err}
	}
	stored[0] = ids[0]

	const window = 2000 // under the client's limit of 4,000 outstanding
	futures := make([]jetstream.PubAckFuture, len(requests))
	var first error
	note := func(i int, err error) {
		if first == nil {
			first = &RequestError{Index: i, Err: partly(c.explain(err))}
		}
	}
	for sent, settled := 1, 1; settled < sent || sent < len(requests) && first == nil; {
		if sent < len(requests) && sent-settled < window && first == nil {
			var err error
			if futures[sent], err = c.js.PublishMsgAsync(messages[sent], jetstream.WithStallWait(requestLimit)); err != nil {
				note(sent, err)
				continue
			}
			sent++
			continue
		}
		select {
		case <-futures[settled].Ok():
			stored[settled] = ids[settled]
		case err := <-futures[settled].Err():
			note(settled, err)
		case <-ctx.Done():
			return stored, ctx.Err()
		}
		futures[settled], messages[settled] = nil, nil
		settled++
	}
	return stored, first
}

// partly keeps an effect from taking the refusal of one job for that of all.
func partly(err error) error {
	return &failure.Error{Class: failure.Classify(err).Class, Outcome: failure.MayHaveHappened, Err: err}
}

// RequestError says which job of a bulk enqueue failed first.
type RequestError struct {
	Index int // from 0
	Err   error
}

func (e *RequestError) Error() string { return fmt.Sprintf("job %d: %v", e.Index+1, e.Err) }

func (e *RequestError) Unwrap() error { return e.Err }

func (c *Client) prepare(ctx context.Context, graph string, request Request) (string, *nats.Msg, error) {
	e := envelope{wire.Envelope{Graph: graph, Queue: wire.DefaultQueue, ID: rand.Text(), Trace: tracing.Parent(ctx), Lineage: wire.LineageOf(ctx)}}
	for _, option := range request.Options {
		option(&e)
	}
	var errInput, errPriority error
	e.Priority, errPriority = e.Priority.Parse()
	e.Input, errInput = c.encode(ctx, request.Input)
	err := cmp.Or(wire.CheckName("graph", graph), wire.CheckName("queue", e.Queue), wire.CheckID(e.ID), label.Check(e.Labels), errPriority, errInput)
	if err == nil && !e.Deadline.IsZero() && e.Deadline.Before(e.NotBefore) {
		err = errors.New("the deadline comes before the job may start")
	}
	if err == nil && (e.Version < 0 || e.Version > math.MaxInt32) {
		err = fmt.Errorf("the version is %d; a graph's version is a whole number from 1", e.Version)
	}
	if err != nil {
		return "", nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return e.ID, e.Message(c.namespace), nil
}

func (c *Client) encode(ctx context.Context, input any) ([]byte, error) {
	raw, err := jsonx.MarshalWhole(input)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the input is not JSON: %w", err)
	case raw[0] != '{':
		return nil, fmt.Errorf("the input is %s, not a JSON object", jsonx.Kind(raw))
	case !utf8.Valid(raw): // only a json.RawMessage can be
		return nil, errors.New("the input is not UTF-8 text")
	}
	if len(raw) > max(wire.DefaultInputBytes, int(c.inputLimit.Load())) {
		if limit := c.streamLimit(ctx); len(raw) > limit {
			return nil, fmt.Errorf("the input is %d bytes; the limit is %d", len(raw), limit)
		}
	}
	if err := jsonx.CheckNesting(raw, wire.DefaultNesting); err != nil {
		return nil, fmt.Errorf("the input is %w", err)
	}
	return raw, nil
}

// streamLimit is the largest input that the stream takes, which an operator may have raised.
func (c *Client) streamLimit(ctx context.Context) int {
	if limit := c.namespace.InputLimit(ctx, c.js); limit > 0 {
		c.inputLimit.Store(int64(limit))
	}
	return cmp.Or(int(c.inputLimit.Load()), wire.DefaultInputBytes)
}

func (c *Client) publish(ctx context.Context, msg *nats.Msg) error {
	_, err := c.js.PublishMsg(ctx, msg, jetstream.WithRetryAttempts(0))
	if errors.Is(err, jetstream.ErrNoStreamResponse) {
		// The stream is missing, or is electing a leader.
		errEnsure := c.namespace.EnsureStreams(ctx, c.js, wire.StreamOptions{})
		if _, err = c.js.PublishMsg(ctx, msg); err != nil {
			err = cmp.Or(errEnsure, err)
		}
	}
	return c.explain(err)
}

// outages are the errors of a publish while NATS is away or elects a leader.
var outages = []error{
	nats.ErrTimeout, nats.ErrNoResponders, nats.ErrDisconnected, nats.ErrConnectionReconnecting, nats.ErrReconnectBufExceeded,
	jetstream.ErrNoStreamResponse, jetstream.ErrAsyncPublishTimeout, jetstream.ErrTooManyStalledMsgs,
}

func (c *Client) explain(err error) error {
	switch refusal, _ := errors.AsType[*jetstream.APIError](err); {
	case errors.Is(err, nats.ErrMaxPayload):
		return fmt.Errorf("%w: the message is over the server's limit of %d bytes", ErrInvalid, c.conn.MaxPayload())
	case wire.IsTooLarge(err):
		return fmt.Errorf("%w: the input is over the size limit of stream %s", ErrInvalid, c.namespace.JobsStream())
	case wire.IsFull(err):
		return fmt.Errorf("%w (%s: %s); let workers catch up, or raise the limit; dead letters count against a server's or an account's", ErrFull, c.namespace.JobsStream(), refusal.Description)
	case slices.ContainsFunc(outages, func(outage error) bool { return errors.Is(err, outage) }):
		err = failure.Mark(failure.Transient, err)
	}
	return wire.WithDenial(c.conn, err)
}
