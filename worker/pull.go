package worker

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sethvargo/go-retry"

	"github.com/cairn/cairn/internal/wire"
)

const (
	// pullFor is how long a pull stays open. A pull is never cancelled, since that
	// drops messages in transit, so this is also how late a drain can begin.
	pullFor = 500 * time.Millisecond
	maxPull = 1024
	// Behind a backlog, a pull waits a moment for a share of the slots. Jobs that begin together share their round trips.
	gatherShare = 2
	gatherFor   = time.Millisecond
)

// queue pulls one queue's messages, only ever as many as it has free slots.
type queue struct {
	w       *Worker
	name    string
	slots   chan struct{} // one element for each slot in use
	backlog bool          // the last pull got all that it asked for
	// full is set while Redis has no room for new jobs, and found then has the ids of those in the slots.
	full  bool
	found sync.Map
}

func newQueue(w *Worker, name string) *queue {
	return &queue{w: w, name: name, slots: make(chan struct{}, w.config.Concurrency)}
}

// pull runs until ctx ends. It returns an error only if waiting cannot help.
func (q *queue) pull(ctx context.Context) error {
	for ctx.Err() == nil {
		if err := retry.Do(ctx, pullBackoff, q.pullUntilFailure); err != nil && ctx.Err() == nil {
			return err
		}
	}
	return nil
}

// pullBackoff stays short, since it is how late work resumes after an outage. Its jitter spreads a fleet's requests.
var pullBackoff = retry.WithJitterPercent(25, retry.WithCappedDuration(500*time.Millisecond, retry.NewExponential(50*time.Millisecond)))

// pullUntilFailure marks its error as retryable if waiting can help. It returns nil in place of
// such an error if a pull has worked meanwhile, so that the next outage starts the backoff anew.
func (q *queue) pullUntilFailure(ctx context.Context) error {
	consumer, err := q.connect(ctx)
	pulls := 0
	if err == nil {
		q.w.consumers.Add(1)
		for ; err == nil && ctx.Err() == nil; pulls++ {
			err = q.fetch(ctx, consumer)
		}
		q.w.consumers.Add(-1)
	}
	switch {
	case ctx.Err() != nil:
		return nil
	case q.w.config.NATS.IsClosed():
		return errors.Join(nats.ErrConnectionClosed, q.w.config.NATS.LastError())
	case errors.Is(err, wire.ErrForeignStream):
		return err
	}
	q.w.outageLog.Warn().Err(err).Str("queue", q.name).Msg("cannot pull from NATS; trying again")
	if pulls > 1 {
		return nil
	}
	return retry.RetryableError(err)
}

// connect creates whatever is missing, so a deleted consumer or an emptied server mends itself.
func (q *queue) connect(ctx context.Context) (jetstream.Consumer, error) {
	w := q.w
	if !w.config.NATS.IsConnected() {
		return nil, nats.ErrDisconnected
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	ns, js := w.handover.Namespace, w.handover.JS
	if err := ns.EnsureStreams(ctx, js, wire.StreamOptions{InputBytes: w.config.InputBytes}); err != nil {
		return nil, err
	}
	consumer, err := ns.EnsureConsumer(ctx, js, q.name, w.config.Lease)
	if err == nil {
		w.ackWait.Store(min(w.ackWait.Load(), int64(consumer.CachedInfo().Config.AckWait)))
	}
	return consumer, err
}

// fetch makes one pull. One at a time is enough: a pull that stays open has found
// the queue empty, and a full one ends at once and is followed by the next.
func (q *queue) fetch(ctx context.Context, consumer jetstream.Consumer) error {
	free := q.reserve(ctx, wire.PullLimit(consumer, maxPull))
	backlog := false
	defer func() { q.backlog = backlog }()
	defer func() { q.release(free) }()
	if free == 0 || !q.w.isolation.awaitEnd(ctx) {
		return nil
	}
	if !q.w.config.NATS.IsConnected() {
		return nats.ErrDisconnected
	}
	affordable := q.afford(ctx)
	if affordable == 0 {
		return nil
	}
	admitted := q.admit(ctx, min(free, affordable))
	if admitted == 0 || q.w.wakesFail() {
		started, err := q.startDue(ctx, free)
		if free -= started; admitted == 0 {
			pace(ctx, started)
		}
		if admitted = min(admitted, free); err != nil || admitted == 0 {
			return err
		}
	}
	batch, err := consumer.Fetch(admitted, jetstream.FetchMaxWait(pullFor))
	if err != nil {
		return err
	}
	var late []jetstream.Msg
	reserved := free
	for msg := range batch.Messages() {
		if ctx.Err() != nil {
			late = append(late, msg) // a Nak now would bring it straight back to this pull
			continue
		}
		free--
		q.start(msg)
	}
	if backlog = reserved-free == admitted; free < reserved {
		q.w.sweeper.Watch(q.name)
	}
	for _, msg := range late {
		_ = msg.Nak() // if it is lost, the message comes back after AckWait
	}
	return batch.Error()
}

// reserve waits for one slot, and takes all that are free, up to a number.
func (q *queue) reserve(ctx context.Context, most int) int {
	select {
	case q.slots <- struct{}{}:
	case <-ctx.Done():
		return 0
	}
	var patience <-chan time.Time
	for n := 1; n < most; n++ {
		select {
		case q.slots <- struct{}{}:
			continue
		default:
		}
		if !q.backlog || n >= cap(q.slots)/gatherShare {
			return n
		} else if patience == nil {
			patience = time.After(gatherFor)
		}
		select {
		case q.slots <- struct{}{}:
		case <-patience:
			return n
		}
	}
	return most
}

func (q *queue) release(n int) {
	for range n {
		<-q.slots
	}
}
