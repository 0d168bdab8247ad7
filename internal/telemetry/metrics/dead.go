package metrics

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/handover"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/wire"
)

const deadPage = 1024

type deadKind struct{ queue, class string }

type deadEntries struct {
	count  int
	oldest time.Time
}

type deadKinds map[deadKind]deadEntries

// deadCounter counts dead letters by class, which only their headers hold. It
// reads each entry once, and starts over only when some have been deleted.
type deadCounter struct {
	pass deadPass
	// counted is the last pass that reached the stream's end.
	counted deadKinds
}

// deadPass is a reading of the stream from its start. It may span several scrapes.
type deadPass struct {
	created    time.Time // of the stream, which may be made anew
	last, read uint64    // a sequence, and a count
	kinds      deadKinds
}

// count brings the counts up to date. If ctx ends first, it returns the earlier ones and goes on next time.
func (d *deadCounter) count(ctx context.Context, c *operator.Client) (deadKinds, error) {
	stream, err := c.JS.Stream(ctx, c.Namespace.DeadStream())
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	info := stream.CachedInfo()
	for range 2 {
		if !d.pass.created.Equal(info.Created) {
			d.pass = deadPass{created: info.Created, kinds: deadKinds{}}
		}
		if err := d.pass.readTo(ctx, stream, info.State.LastSeq); errors.Is(err, context.DeadlineExceeded) {
			break
		} else if err != nil {
			return nil, err
		}
		d.counted = maps.Clone(d.pass.kinds)
		if d.pass.read == info.State.Msgs {
			break
		}
		d.pass = deadPass{}
	}
	return d.counted, nil
}

func (p *deadPass) readTo(ctx context.Context, stream jetstream.Stream, end uint64) error {
	if p.last >= end {
		return nil
	}
	// The server removes the consumer once it is idle.
	consumer, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: p.last + 1, HeadersOnly: true,
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: 2 * countLimit,
	})
	if err != nil {
		return err
	}
	for more := true; more; {
		if err := ctx.Err(); err != nil {
			return err
		}
		if more, err = p.readPage(consumer, end); err != nil {
			return err
		}
	}
	p.last = end
	return nil
}

func (p *deadPass) readPage(consumer jetstream.Consumer, end uint64) (more bool, err error) {
	page, err := consumer.FetchNoWait(wire.PullLimit(consumer, deadPage))
	if err != nil {
		return false, err
	}
	for msg := range page.Messages() {
		meta, err := msg.Metadata()
		if err != nil || meta.Sequence.Stream > end {
			return false, err
		}
		letter, _ := handover.OpenDead(msg.Headers()) // one that cannot be read still counts
		p.add(letter.Queue, letter.Failure.Class, meta.Timestamp)
		p.last, more = meta.Sequence.Stream, meta.NumPending > 0
	}
	return more, page.Error()
}

func (p *deadPass) add(queue string, class failure.Class, stored time.Time) {
	kind := deadKind{cmp.Or(queue, other), classLabel(class)}
	entries, seen := p.kinds[kind]
	if !seen {
		entries.oldest = stored
	}
	entries.count++
	p.kinds[kind] = entries
	p.read++
}
