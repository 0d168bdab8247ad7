package worker

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sethvargo/go-retry"

	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/wire"
)

const (
	// pullFor is how long a pull stays open. A pull is never cancelled, since that
	// drops messages in transit, so this is also how late a drain can begin.
	pullFor = 500 * time.Millisecond
	// briefPull is for a backlog, which another worker may have taken meanwhile.
	briefPull = 10 * time.Millisecond
	maxPull   = 1024
	mostAhead = 256
	// slotPatience is how long a message waits for a slot that another lane has taken, before it is put back.
	slotPatience = 20 * time.Millisecond
	// A message older than this is not put back, and its job waits for the slot: see checkForgotten.
	oldMessage = time.Hour
	// deniedWait is the pause of a priority's lane that the worker may not use.
	deniedWait = time.Minute
	// See source.reserve.
	gatherShare = 2
	gatherFor   = time.Millisecond
)

// queue is one queue's slots, which its lanes' messages and tickets share.
type queue struct {
	w     *Worker
	name  string
	slots *slots
	// admitting has an element for each message that is being handled without a slot.
	admitting chan struct{}
	// stray is for the jobs that turn out to need a slot once they are claimed, one at a time.
	stray   *source
	strayMu sync.Mutex
	pause   pause
	// found has the ids of the jobs in the slots that were found in Redis; see full.go.
	found sync.Map
}

func newQueue(w *Worker, name string) *queue {
	q := &queue{w: w, name: name, slots: newSlots(w.config.Concurrency), admitting: make(chan struct{}, 2*mostAhead)}
	q.stray = q.slots.source(wire.High)
	return q
}

// lane pulls one priority's messages, as many as it can start.
type lane struct {
	queue   *queue
	name    wire.Lane
	source  *source
	backlog bool   // the last pull left messages behind
	ahead   int    // how many the next may ask for without slots
	eager   bool   // the last had a job whose fate depends on those behind it; see graph.Graph.LooksAhead
	stopped string // why it fetches nothing, if so
}

func (q *queue) lane(name wire.Lane) *lane {
	return &lane{queue: q, name: name, source: q.slots.source(name.Priority())}
}

// pull runs until ctx ends. It returns an error only if waiting cannot help.
func (l *lane) pull(ctx context.Context) error {
	defer l.source.rest()
	for ctx.Err() == nil {
		if err := retry.Do(ctx, pullBackoff, l.pullUntilFailure); err != nil && ctx.Err() == nil {
			return err
		}
	}
	return nil
}

// pullBackoff stays short, since it is how late work resumes after an outage. Its jitter spreads a fleet's requests.
var pullBackoff = retry.WithJitterPercent(25, retry.WithCappedDuration(500*time.Millisecond, retry.NewExponential(50*time.Millisecond)))

// pullUntilFailure marks its error as retryable if waiting can help. It returns nil in place of
// such an error if a pull has worked meanwhile, so that the next outage starts the backoff anew.
func (l *lane) pullUntilFailure(ctx context.Context) error {
	q, normal := l.queue, l.name.Priority() == ""
	consumer, err := l.connect(ctx)
	pulls := 0
	if err == nil {
		if normal {
			q.w.consumers.Add(1)
			defer q.w.consumers.Add(-1)
		}
		for ; err == nil && ctx.Err() == nil; pulls++ {
			err = l.fetch(ctx, consumer)
		}
		l.source.rest()
	}
	switch {
	case ctx.Err() != nil:
		return nil
	case q.w.config.NATS.IsClosed():
		return errors.Join(nats.ErrConnectionClosed, q.w.config.NATS.LastError())
	case errors.Is(err, wire.ErrForeignStream):
		return err
	}
	if _, refused := errors.AsType[*jetstream.APIError](err); normal {
		q.w.outageLog.Warn().Err(err).Str("queue", q.name).Msg("cannot pull from NATS; trying again")
	} else if denied := errors.Is(err, nats.ErrPermissionViolation); denied || refused { // the normal lane reports an outage
		q.w.laneLog.Warn().Err(err).Str("queue", q.name).Msgf("cannot pull the jobs of priority %s; they wait in NATS", l.name.Priority())
		if denied {
			_ = clock.Sleep(ctx, deniedWait) // the caller sees the end of ctx
		}
	}
	if pulls > 1 {
		return nil
	}
	return retry.RetryableError(err)
}

// connect creates whatever is missing, so a deleted consumer or an emptied server mends itself.
func (l *lane) connect(ctx context.Context) (jetstream.Consumer, error) {
	w := l.queue.w
	if !w.config.NATS.IsConnected() {
		return nil, nats.ErrDisconnected
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	ns, js := w.handover.Namespace, w.handover.JS
	if err := ns.EnsureStreams(ctx, js, wire.StreamOptions{InputBytes: w.config.InputBytes}); err != nil {
		return nil, err
	}
	consumer, err := ns.EnsureConsumer(ctx, js, l.name, w.config.Lease)
	if err == nil {
		w.admission.forget()
		if l.name.Priority() == "" {
			w.ackWait.Store(min(w.ackWait.Load(), int64(consumer.CachedInfo().Config.AckWait)))
		}
	}
	return consumer, err
}

// fetch makes one pull. With a backlog, the lane takes its share of the slots first, and the pull ends at once.
// Otherwise it listens, and leaves the slots to other lanes until a message comes.
func (l *lane) fetch(ctx context.Context, consumer jetstream.Consumer) error {
	q, w := l.queue, l.queue.w
	if !w.isolation.awaitEnd(ctx) {
		return nil
	} else if !w.config.NATS.IsConnected() {
		return nats.ErrDisconnected
	}
	most, err := l.room(ctx, wire.PullLimit(consumer, maxPull))
	if most == 0 {
		l.source.rest()
		return err
	}
	free, contested := q.slots.state()
	tickets := w.admission.backlog(l.name)
	size, reserved, open := max(free, 1), 0, briefPull
	switch alone := l.name.Priority() == "" && !contested && !w.admits; {
	case l.backlog && l.ahead > 0 && (l.eager || tickets.Ready+tickets.Pending < int64(max(q.slots.size, mostAhead))):
		l.source.rest()
		size = l.ahead
	case l.backlog, alone && free == 0:
		if reserved = l.source.reserve(ctx, most, l.backlog); reserved == 0 {
			return nil
		}
		size = reserved
	case l.name.Priority() != "":
		size, open = 1, pullFor // one tells of those behind it
	default:
		open = pullFor
	}
	if reserved > 0 { // the wait may have been long
		if most, err = l.room(ctx, reserved); most == 0 || !w.isolation.awaitEnd(ctx) {
			l.source.rest()
			l.source.giveBack(reserved)
			return err
		}
	}
	batch, err := consumer.Fetch(min(size, most), jetstream.FetchMaxWait(open))
	if err != nil {
		l.source.rest()
		l.source.giveBack(reserved)
		return err
	}
	l.receive(ctx, batch.Messages(), min(size, most), reserved)
	return batch.Error()
}

// receive starts the jobs of one pull, and works out the next.
func (l *lane) receive(ctx context.Context, messages <-chan jetstream.Msg, asked, reserved int) {
	q := l.queue
	var late []*job
	var came, admissions int
	var pending uint64
	l.eager = false
	for msg := range messages {
		j := q.open(msg)
		if came++; j == nil {
			continue
		} else if pending = j.meta.NumPending; j.admitting != nil {
			admissions, l.eager = admissions+1, l.eager || j.admitting.LooksAhead()
		}
		q.w.reload.Look(j.meta.Timestamp)
		switch {
		case ctx.Err() != nil:
			late = append(late, j) // a Nak now would bring it straight back to this pull
		case reserved > 0:
			reserved--
			q.start(j, true)
		case j.admitting != nil:
			q.start(j, false)
		case len(late) == 0 && l.source.await(ctx, slotPatience):
			q.start(j, true)
		case time.Since(j.meta.Timestamp) > oldMessage:
			q.start(j, false)
		default:
			late = append(late, j)
		}
	}
	if l.backlog = len(late) > 0 || came == asked && pending > 0; !l.backlog {
		l.source.rest()
	}
	if l.source.giveBack(reserved); came > 0 {
		q.w.sweeper.Watch(q.name)
	}
	// Admitting takes no slot, so a lane whose messages are nearly all admitted runs ahead of the slots, further each time.
	// A plain order gains nothing by that once enough tickets are ready, so its backlog stays in NATS.
	if l.ahead = min(max(2*(2*admissions-came), 0), mostAhead); len(late) > 0 {
		l.ahead = 0
	}
	for _, j := range late {
		j.account.Close()
		_ = j.msg.NakWithDelay(0) // if it is lost, the message comes back after AckWait
	}
}
