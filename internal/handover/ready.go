package handover

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
)

// Ready is a message that no worker has fetched. Its envelope has no input.
type Ready struct {
	wire.Envelope
	Sequence uint64
	Place    store.Place
}

// readyPage is the most messages that are held at once.
const readyPage = 256

// Unfetched yields a lane's messages that are within a span, the newest first. It takes none from the queue.
func (c *Client) Unfetched(ctx context.Context, lane wire.Lane, span store.Span) iter.Seq2[Ready, error] {
	return func(yield func(Ready, error) bool) {
		r := readyReader{client: c, lane: lane}
		first, last, err := r.open(ctx, span)
		// A stream is read forwards only, so this reads windows from its end. Their width follows how much of it is this queue's.
		for width := uint64(readyPage / 2); err == nil && last >= first; {
			from := last - min(width-1, last-first)
			var page []Ready
			if page, err = r.read(ctx, from, last); len(page) > readyPage {
				width /= 2
				continue
			} else if len(page) < readyPage/4 {
				width *= 2
			}
			for _, m := range slices.Backward(page) {
				if m.Place.At < span.Since || span.Has(m.Place) && !yield(m, nil) {
					return
				}
			}
			last = from - 1
		}
		if err != nil {
			yield(Ready{}, wire.StreamError(c.Namespace.JobsStream(), err))
		}
	}
}

type readyReader struct {
	client *Client
	lane   wire.Lane
	stream jetstream.Stream
}

// open returns the sequences between which the messages lie. If there are none, first is above last.
func (r *readyReader) open(ctx context.Context, span store.Span) (first, last uint64, err error) {
	if r.stream, err = r.client.JS.Stream(ctx, r.client.Namespace.JobsStream()); errors.Is(err, jetstream.ErrStreamNotFound) {
		return 1, 0, nil
	} else if err != nil {
		return 0, 0, err
	}
	first, last = max(r.stream.CachedInfo().State.FirstSeq, 1), r.stream.CachedInfo().State.LastSeq
	consumer, err := r.stream.Consumer(ctx, string(r.lane))
	switch {
	case errors.Is(err, jetstream.ErrConsumerNotFound):
	case err != nil:
		return 0, 0, err
	case consumer.CachedInfo().NumPending == 0:
		return 1, 0, nil
	default:
		first = max(first, consumer.CachedInfo().Delivered.Stream+1)
	}
	// Times rise with sequences, so halving finds where a later page of a listing begins.
	for low := first; span.Before != store.Latest && low <= last; {
		middle := low + (last-low)/2
		m, found, err := r.next(ctx, middle)
		if err != nil {
			return 0, 0, err
		} else if found && m.Place.At <= span.Before.At {
			low = m.Sequence + 1
		} else {
			last = middle - 1
		}
	}
	return first, last, nil
}

// read stops once it has more than a page.
func (r *readyReader) read(ctx context.Context, from, to uint64) (page []Ready, err error) {
	for from <= to && len(page) <= readyPage {
		m, found, err := r.next(ctx, from)
		if err != nil || !found || m.Sequence > to {
			return page, err
		}
		page, from = append(page, m), m.Sequence+1
	}
	return page, nil
}

func (r *readyReader) next(ctx context.Context, from uint64) (m Ready, found bool, err error) {
	msg, err := nextMessage(ctx, r.stream, r.client.Namespace.Job(r.lane, "*"), from)
	if msg == nil {
		return m, false, err
	}
	meta := &jetstream.MsgMetadata{Sequence: jetstream.SequencePair{Stream: msg.Sequence}, Timestamp: msg.Time}
	e, _ := r.client.Namespace.Open(msg.Subject, msg.Header, nil, meta) // a malformed one is a job too, until a worker refuses it
	return Ready{e, msg.Sequence, store.PlaceOf(e.ID, msg.Time)}, true, nil
}

// NextOfGraph returns a graph's first message from a sequence on, in any queue, or nil.
func (c *Client) NextOfGraph(ctx context.Context, stream jetstream.Stream, graph string, from uint64) (*jetstream.RawStreamMsg, error) {
	return nextMessage(ctx, stream, c.Namespace.Job("*", graph), from)
}

// nextMessage returns a subject's first message from a sequence on, or nil.
func nextMessage(ctx context.Context, stream jetstream.Stream, subject string, from uint64) (*jetstream.RawStreamMsg, error) {
	msg, err := stream.GetMsg(ctx, from, jetstream.WithGetMsgSubject(subject))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	return msg, err
}

// messageOf reports whether the job stream has a job's message at a sequence. One that was made anew has other jobs there.
func (c *Client) messageOf(ctx context.Context, sequence uint64, id string) (_ jetstream.Stream, holds bool, err error) {
	r := readyReader{client: c, lane: "*"}
	var m Ready
	if r.stream, err = c.JS.Stream(ctx, c.Namespace.JobsStream()); err == nil {
		m, _, err = r.next(ctx, sequence)
	}
	return r.stream, err == nil && m.Sequence == sequence && m.ID == id, err
}

// DeleteMessage takes a job's message out of the stream, if that is still at the sequence.
func (c *Client) DeleteMessage(ctx context.Context, sequence uint64, id string) (err error) {
	if sequence == 0 {
		return nil
	}
	stream, holds, err := c.messageOf(ctx, sequence, id)
	if holds {
		err = DeleteFrom(ctx, stream, sequence)
	}
	if err != nil {
		return wire.StreamError(c.Namespace.JobsStream(), wire.WithDenial(c.Conn, err))
	}
	return nil
}
