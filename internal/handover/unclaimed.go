package handover

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

// Unclaimed yields the jobs whose messages wait in a lane, and which Redis does not hold yet. It takes none from the queue.
func (c *Client) Unclaimed(ctx context.Context, lane wire.Lane) iter.Seq2[*store.Job, error] {
	return func(yield func(*store.Job, error) bool) {
		name := c.Namespace.JobsStream()
		stream, err := c.JS.Stream(ctx, name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			return
		} else if err != nil {
			yield(nil, fmt.Errorf("stream %s: %w", name, err))
			return
		}
		for sequence := uint64(1); sequence <= stream.CachedInfo().State.LastSeq; sequence++ {
			msg, err := nextMessage(ctx, stream, c.Namespace.Job(lane, "*"), sequence)
			if err != nil {
				yield(nil, fmt.Errorf("stream %s: %w", name, err))
				return
			} else if msg == nil {
				return
			}
			sequence = msg.Sequence
			if j, err := c.unclaimed(ctx, msg); (j != nil || err != nil) && (!yield(j, err) || err != nil) {
				return
			}
		}
	}
}

// unclaimed returns nil for a message that makes no new job.
func (c *Client) unclaimed(ctx context.Context, msg *jetstream.RawStreamMsg) (*store.Job, error) {
	meta := &jetstream.MsgMetadata{Sequence: jetstream.SequencePair{Stream: msg.Sequence}, Timestamp: msg.Time}
	e, malformed := c.Namespace.Open(msg.Subject, msg.Header, msg.Data, meta)
	_, err := c.Store.Peek(ctx, e.ID)
	switch {
	case errors.Is(err, jobs.ErrUnknown) && malformed == nil:
		return &store.Job{ID: e.ID, Graph: e.Graph, Queue: e.Queue, Version: e.Version, Status: jobs.Queued, Format: record.Newest, Input: e.Input}, nil
	case errors.Is(err, jobs.ErrUnknown), errors.Is(err, store.ErrNewer):
		return nil, nil
	}
	return nil, err
}
