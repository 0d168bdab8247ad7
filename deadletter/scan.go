package deadletter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cairn/cairn/internal/wire"
)

const (
	pageSize = 2000
	// maxSetbacks is how many pages in a row may bring nothing before a scan gives up.
	maxSetbacks = 3
	// requestLimit bounds one job's hand-over, or one exchange that must outlive its caller.
	requestLimit = 20 * time.Second
)

func noStream(err error) bool { return errors.Is(err, jetstream.ErrStreamNotFound) }

// pin checks a selection and closes it to later entries.
func (c *Client) pin(ctx context.Context, s Selection) (Selection, error) {
	if err := s.validate(); err != nil {
		return s, err
	}
	last, err := c.lastSequence(ctx)
	s.Through = min(cmp.Or(s.Through, last), last)
	return s, err
}

func (c *Client) lastSequence(ctx context.Context) (uint64, error) {
	name := c.handover.Namespace.DeadStream()
	stream, err := c.handover.JS.Stream(ctx, name)
	if noStream(err) {
		return 0, nil
	} else if err != nil {
		return 0, fmt.Errorf("stream %s: %w", name, err)
	}
	return stream.CachedInfo().State.LastSeq, nil
}

// letters yields a pinned selection's entries, oldest first or in the order of its ids.
func (c *Client) letters(ctx context.Context, s Selection) iter.Seq2[letter, error] {
	if len(s.IDs) > 0 {
		return c.byID(ctx, s)
	}
	return c.scanFrom(ctx, s, 0)
}

func (c *Client) byID(ctx context.Context, s Selection) iter.Seq2[letter, error] {
	return func(yield func(letter, error) bool) {
		seen := map[string]bool{}
		for _, id := range s.IDs {
			if seen[id] {
				continue
			}
			seen[id] = true
			l, err := c.find(ctx, id)
			if err == nil && l.absent == nil {
				l.absent = s.excludes(l)
			}
			if !yield(l, err) || err != nil {
				return
			}
		}
	}
}

// scanFrom yields the matching entries after a sequence. It reads headers only.
func (c *Client) scanFrom(ctx context.Context, s Selection, after uint64) iter.Seq2[letter, error] {
	return func(yield func(letter, error) bool) {
		r := reader{client: c, selection: s, at: after}
		defer r.close(ctx)
		for setbacks := 0; r.at < s.Through; {
			before := r.at
			err := r.page(ctx, func(l letter) bool { return !s.matches(l) || yield(l, nil) })
			switch {
			case errors.Is(err, errEnough):
				return
			case r.at > before:
				setbacks = 0
			case setbacks == maxSetbacks || ctx.Err() != nil:
				err = cmp.Or(ctx.Err(), err, errors.New("the server sends no entries"))
				yield(letter{}, fmt.Errorf("reading stream %s: %w", c.handover.Namespace.DeadStream(), err))
				return
			default:
				setbacks++
			}
			if err != nil {
				r.close(ctx)
			}
		}
	}
}

// reader pages through the stream. The client's ordered consumer will not do:
// it cannot tell the end of the stream from a wait, once others delete entries.
type reader struct {
	client    *Client
	selection Selection
	at        uint64 // every entry up to this sequence has been read

	consumer jetstream.Consumer
	received uint64 // from this consumer, to notice a lost message
}

var (
	errEnough = errors.New("the caller wants no more")
	errGap    = errors.New("a message was lost on the way")
)

// page reads the next entries. After an error, the consumer is of no more use.
func (r *reader) page(ctx context.Context, each func(letter) bool) error {
	if err := cmp.Or(ctx.Err(), r.open(ctx)); err != nil {
		return err
	}
	size := wire.PullLimit(r.consumer, pageSize)
	batch, err := r.consumer.FetchNoWait(size)
	if err != nil {
		return err
	}
	before := r.received
	for msg := range batch.Messages() {
		meta, err := msg.Metadata()
		if err != nil {
			return err
		}
		if r.received++; meta.Sequence.Consumer != r.received {
			return errGap
		}
		if r.at = meta.Sequence.Stream; !each(openLetter(msg.Headers(), r.at, meta.Timestamp)) {
			return errEnough
		}
	}
	if err := batch.Error(); err != nil || r.received-before == uint64(size) || r.at >= r.selection.Through {
		return err
	}
	// A short page is the end only if the server has nothing more, and all that it sent has come.
	info, err := r.consumer.Info(ctx)
	switch {
	case err != nil:
		return err
	case info.Delivered.Consumer != r.received:
		return errGap
	case info.NumPending == 0:
		r.at = r.selection.Through
	}
	return nil
}

func (r *reader) open(ctx context.Context) (err error) {
	if r.consumer != nil {
		return nil
	}
	ns, s := r.client.handover.Namespace, r.selection
	config := jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: r.at + 1,
		AckPolicy: jetstream.AckNonePolicy, HeadersOnly: true,
		MemoryStorage: true, Replicas: 1, InactiveThreshold: time.Minute,
	}
	// Each entry has a subject of its own, so a filter costs the server a walk over all of them.
	if s.Queue != "" || s.Graph != "" {
		config.FilterSubject = ns.Dead(cmp.Or(s.Queue, "*"), cmp.Or(s.Graph, "*"), "*")
	}
	r.received = 0
	r.consumer, err = r.client.handover.JS.CreateConsumer(ctx, ns.DeadStream(), config)
	return err
}

func (r *reader) close(ctx context.Context) {
	if r.consumer == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	info := r.consumer.CachedInfo()
	_ = r.client.handover.JS.DeleteConsumer(ctx, info.Stream, info.Name) // else it goes once it is idle
	r.consumer = nil
}

func each(letters []letter) iter.Seq2[letter, error] {
	return func(yield func(letter, error) bool) {
		for _, l := range letters {
			if !yield(l, nil) {
				return
			}
		}
	}
}

// atOnce is how many jobs are read or changed side by side, so that they share round trips.
const atOnce = 128

// ordered runs read on many entries at once, and yields the results in the entries' order.
func ordered[T any](letters iter.Seq2[letter, error], read func(letter) (T, error)) iter.Seq2[T, error] {
	type result struct {
		value T
		err   error
	}
	return func(yield func(T, error) bool) {
		var window []chan result
		emit := func() bool {
			r := <-window[0]
			window = window[1:]
			return yield(r.value, r.err) && r.err == nil
		}
		for l, err := range letters {
			done := make(chan result, 1)
			window = append(window, done)
			if err != nil {
				done <- result{err: err}
				break
			}
			go func() {
				value, err := read(l)
				done <- result{value, err}
			}()
			if len(window) == atOnce && !emit() {
				return
			}
		}
		for len(window) > 0 {
			if !emit() {
				return
			}
		}
	}
}

// readAll is ordered over a selection, for callers that change nothing.
func readAll[T any](ctx context.Context, c *Client, s Selection, read func(letter) (T, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		s, err := c.pin(ctx, s)
		if err != nil {
			yield(*new(T), err)
			return
		}
		ordered(c.letters(ctx, s), read)(yield)
	}
}
