package handover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
)

// deadStream caches the stream's handle, which costs a request to get.
type deadStream struct {
	mu     sync.Mutex
	handle jetstream.Stream
}

// DeadStream returns the dead-letter stream. The handle is shared, and its Info
// method is not safe for concurrent use: get another from JS for that.
func (c *Client) DeadStream(ctx context.Context) (jetstream.Stream, error) {
	c.dead.mu.Lock()
	defer c.dead.mu.Unlock()
	if c.dead.handle == nil {
		handle, err := c.JS.Stream(ctx, c.Namespace.DeadStream())
		if err != nil {
			return nil, fmt.Errorf("stream %s: %w", c.Namespace.DeadStream(), err)
		}
		c.dead.handle = handle
	}
	return c.dead.handle, nil
}

// DeadLetter returns the summary of a job that failed.
func DeadLetter(j *store.Job, f *record.Failure, died time.Time) record.DeadLetter {
	effects, _ := j.Records.Effects() // what is readable
	return record.DeadLetter{
		Doubted: slices.ContainsFunc(effects, func(e record.Effect) bool { return e.Pending() || e.ByOperator || e.Erased }),
		Format:  j.Format, ID: j.ID, Graph: j.Graph, Queue: j.Queue, Generation: j.Generation, Thread: j.Records.Thread(),
		Failure: f.Summary, Cause: cause(j.ID, f.Detail), Enqueued: j.Enqueued, Died: died.UTC(), Secret: j.Mask().Fields(), Labels: j.AllLabels(),
		Undoing: j.Undoing() != "", Priority: string(j.Priority), Schedule: j.Schedule, ScheduledAt: j.ScheduledAt,
	}
}

// DeadMessage builds a dead letter's entry.
func (c *Client) DeadMessage(d record.DeadLetter, input []byte) *nats.Msg {
	return c.Namespace.DeadMessage(d.Queue, d.Graph, d.ID, d.Encode(), input)
}

// OpenDead reads the summary in an entry's header.
func OpenDead(h nats.Header) (record.DeadLetter, error) {
	return record.ParseDeadLetter(wire.DeadSummary(h))
}

// PublishDead stores a failed job's dead letter, once, and returns its sequence.
// again says that an earlier worker may have stored it already.
func (c *Client) PublishDead(ctx context.Context, j *store.Job, f *record.Failure, now time.Time, again bool) (uint64, error) {
	sequence, err := c.publishDead(ctx, j, f, now, again)
	if errors.Is(err, jetstream.ErrNoStreamResponse) || errors.Is(err, jetstream.ErrStreamNotFound) {
		// The stream was deleted, or is electing a leader.
		if c.Namespace.EnsureStreams(ctx, c.JS, wire.StreamOptions{}) == nil {
			return c.publishDead(ctx, j, f, now, true)
		}
	}
	return sequence, err
}

func (c *Client) publishDead(ctx context.Context, j *store.Job, f *record.Failure, now time.Time, again bool) (uint64, error) {
	letter := DeadLetter(j, f, now)
	if again {
		// The dedupe window is short, and is forgotten in a restart.
		stored, old, err := c.FindDead(ctx, j.Queue, j.Graph, j.ID)
		if err != nil {
			return 0, err
		}
		if stored != nil && old.Generation == letter.Generation && old.Enqueued.Equal(letter.Enqueued) {
			return stored.Sequence, nil
		}
	}
	once := jetstream.WithMsgID(wire.IDToken(j.ID) + "." + strconv.FormatInt(j.Enqueued.UnixNano(), 36) + "." + strconv.Itoa(j.Generation))
	input := j.Input
	letter.InputLeftOut = input == nil
	ack, err := c.JS.PublishMsg(ctx, c.DeadMessage(letter, input), once)
	if wire.IsTooLarge(err) || wire.IsFull(err) {
		input, letter.InputLeftOut = nil, true
		ack, err = c.JS.PublishMsg(ctx, c.DeadMessage(letter, input), once)
	}
	if err != nil {
		return 0, fmt.Errorf("stream %s: %w", c.Namespace.DeadStream(), wire.WithDenial(c.Conn, err))
	}
	if ack.Duplicate {
		// The window remembers ids whose messages are gone, as after Redis lost a replayed job.
		if stored, _, err := c.FindDead(ctx, j.Queue, j.Graph, j.ID); err != nil {
			return 0, err
		} else if stored == nil {
			if ack, err = c.JS.PublishMsg(ctx, c.DeadMessage(letter, input)); err != nil {
				return 0, fmt.Errorf("stream %s: %w", c.Namespace.DeadStream(), err)
			}
		}
	}
	if !ack.Duplicate { // whose stored time of death is another
		_ = c.Store.NoteDead(ctx, ack.Sequence, letter) // or the next grouping reads the entry
	}
	return ack.Sequence, nil
}

// FindDead returns a job's newest dead letter, or nil. queue and graph may be "*".
func (c *Client) FindDead(ctx context.Context, queue, graph, id string) (*jetstream.RawStreamMsg, record.DeadLetter, error) {
	stream, err := c.DeadStream(ctx)
	if err != nil {
		return nil, record.DeadLetter{}, err
	}
	msg, err := stream.GetLastMsgForSubject(ctx, c.Namespace.Dead(queue, graph, wire.IDToken(id)))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, record.DeadLetter{}, nil
	} else if err != nil {
		return nil, record.DeadLetter{}, fmt.Errorf("stream %s: %w", c.Namespace.DeadStream(), err)
	}
	letter, err := OpenDead(msg.Header)
	return msg, letter, err
}

// DropDead deletes the dead letter that a replay, a discard or a cancellation
// left behind, if there is one. It looks by the job's subject, since a stored
// sequence could name another job's entry in a stream that was made anew.
func (c *Client) DropDead(ctx context.Context, j *store.Job) error {
	if j.Entry == 0 && j.Records[record.KeyFailure] == nil {
		return nil
	}
	stored, letter, err := c.FindDead(ctx, j.Queue, j.Graph, j.ID)
	if err != nil || stored == nil || letter.Generation >= j.Generation {
		return err
	}
	return c.DeleteDead(ctx, stored.Sequence)
}

// RetractDead deletes an entry that a worker stored after it had lost the job, if
// the job has been replayed or has finished since. Otherwise the new owner uses it.
func (c *Client) RetractDead(ctx context.Context, was *store.Job, sequence uint64) error {
	j, err := c.Store.Peek(ctx, was.ID)
	if err != nil || j.Final == nil && j.Generation == was.Generation {
		return err
	}
	stored, letter, err := c.FindDead(ctx, was.Queue, was.Graph, was.ID)
	if err != nil || stored == nil || stored.Sequence != sequence || letter.Generation != was.Generation {
		return err
	}
	return c.DeleteDead(ctx, sequence)
}

// DeleteDead deletes an entry. One that is gone already is no error.
func (c *Client) DeleteDead(ctx context.Context, sequence uint64) error {
	stream, err := c.DeadStream(ctx)
	if err != nil {
		return err
	}
	if err := DeleteFrom(ctx, stream, sequence); err != nil {
		return fmt.Errorf("stream %s: %w", c.Namespace.DeadStream(), err)
	}
	_ = c.Store.DropTally(ctx) // or its reader finds it out of date
	return nil
}

// DeleteFrom deletes a stream's message. One that is gone already is no error.
func DeleteFrom(ctx context.Context, stream jetstream.Stream, sequence uint64) error {
	err := stream.DeleteMsg(ctx, sequence)
	if err != nil {
		// The client flattens the server's reason to text, so ask whether it is gone.
		if _, errGet := stream.GetMsg(ctx, sequence); errors.Is(errGet, jetstream.ErrMsgNotFound) {
			return nil
		}
	}
	return err
}
