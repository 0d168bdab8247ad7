package worker

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cairn/cairn/internal/base/inflight"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

const (
	mostTaken = 256
	// closingAtOnce is how many jobs are taken together to be ended, which needs no slot.
	closingAtOnce = 64
)

// taker takes one lane's tickets, as many as it can start.
type taker struct {
	queue  *queue
	lane   wire.Lane
	source *source
	ready  chan struct{} // some may be
}

func (q *queue) taker(lane wire.Lane) *taker {
	return &taker{queue: q, lane: lane, source: q.slots.source(lane.Priority()), ready: make(chan struct{}, 1)}
}

// run takes tickets until ctx ends.
func (t *taker) run(ctx context.Context) {
	for {
		select {
		case <-t.ready:
		case <-ctx.Done():
			return
		}
		for backlog := false; t.take(ctx, backlog); {
			backlog = true
		}
	}
}

// take reports whether more may be ready. If it stops short, the next look at the tickets calls it again.
func (t *taker) take(ctx context.Context, backlog bool) (more bool) {
	q, w := t.queue, t.queue.w
	wanted, reserved := closingAtOnce, 0
	defer func() {
		if !more {
			t.source.rest()
		}
		t.source.giveBack(reserved)
	}()
	if !t.lane.Closes() {
		if reserved = t.source.reserve(ctx, mostTaken, backlog); reserved == 0 || q.paused(ctx) || !w.isolation.awaitEnd(ctx) {
			return false
		}
		wanted = reserved
	}
	w.reload.Look(time.Now())
	if wanted = min(wanted, q.afford(ctx)); wanted == 0 || ctx.Err() != nil {
		return false
	}
	// Not under ctx: a ticket whose take is cut short waits out its time.
	tickets, err := w.store.Take(w.running, w.id, t.lane, wanted, w.config.Lease)
	w.stopIfLasting("", err)
	for _, ticket := range tickets {
		j := &job{w: w, queue: q, ticket: ticket, envelope: wire.Envelope{ID: ticket.ID}, account: w.memory.Open(), slot: reserved > 0, place: reserved == 0}
		if j.slot {
			reserved--
		} else {
			q.admitting <- struct{}{}
		}
		w.jobs.Add(1)
		w.runners.start(j, j.takeTurn)
	}
	if len(tickets) > 0 {
		w.sweeper.Watch(q.name)
	}
	return len(tickets) == wanted
}

// pause is the last reading of a queue's switch, which is its normal lane's consumer's.
type pause struct {
	mu   sync.Mutex
	on   bool
	read time.Time
}

// paused goes by its last reading while NATS does not answer.
func (q *queue) paused(ctx context.Context) bool {
	h, p := q.w.handover, &q.pause
	p.mu.Lock()
	defer p.mu.Unlock()
	if asked := time.Now(); asked.Sub(p.read) >= wire.PauseFresh/2 && h.Conn.IsConnected() {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		if consumer, err := h.JS.Consumer(ctx, h.Namespace.JobsStream(), q.name); err == nil {
			p.on, p.read = consumer.CachedInfo().Paused, asked
		} else if !p.read.IsZero() {
			p.read = time.Now()
		}
	}
	return p.on || p.read.IsZero()
}

// takeTurn is deliver for a ticket.
func (j *job) takeTurn() {
	w, t := j.w, j.ticket
	stands, err := j.checkStandIn()
	var claim store.Claim
	if err == nil && stands {
		if claim, err = w.store.ClaimTurn(w.running, t, w.config.Lease, false, w.versionOf); claim.Verdict == store.Expired {
			w.awaitOwner(t.ID)
			claim, err = w.store.ClaimTurn(w.running, t, w.config.Lease, true, w.versionOf)
		}
	}
	switch {
	case err != nil:
		w.stopIfLasting(t.ID, err)
		j.nak(0)
	case !stands:
	case claim.Verdict == store.Claimed:
		j.stored, j.lease, j.unread = claim.Job, claim.Lease, claim.Size
		j.account.Keep(inflight.PerByte * len(j.stored.Input))
		j.standFor(j.stored)
		j.work()
		return
	case claim.Verdict == store.Later:
		j.nak(claim.Wait)
	case claim.Verdict == store.Parked:
		j.answer(func() error { return j.rest(t.ID) })
	case claim.Verdict == store.Finished, claim.Verdict == store.Stale:
		j.answer(func() error { return t.Leave(w.storing) })
	default:
		j.nak(newerWait)
	}
	j.leave()
}

// rest answers for a job that is dead or paused. It reads which now, since the token only guards against what comes later.
func (j *job) rest(id string) error {
	stored, err := j.w.store.Peek(j.w.storing, id)
	if err != nil {
		return err
	}
	return j.answerTicket(stored, stored.Status)
}

// answerTicket is the ack of a ticket whose job has been left with a status.
func (j *job) answerTicket(stored *store.Job, status jobs.Status) error {
	switch status {
	case jobs.Dead:
		return j.ticket.Died(j.w.storing, stored)
	case jobs.Paused, jobs.Waiting:
		return j.ticket.Rest(j.w.storing)
	case jobs.Queued, jobs.Running:
		return j.ticket.Later(j.w.storing, 0)
	}
	return j.ticket.Leave(j.w.storing)
}

// checkStandIn reports false, and answers the ticket, if its job was to be skipped for one that cannot stand for it.
// A line learns of an end a moment after the job's producer can, or after a crash a lease later.
func (j *job) checkStandIn() (stands bool, _ error) {
	w, t := j.w, j.ticket
	if !t.Busy {
		return true, nil
	}
	own, errOwn := w.store.Peek(w.running, t.ID)
	other, err := w.store.Peek(w.running, t.For.ID, record.KeyEnding, record.KeyUndoing)
	gone := errors.Is(err, jobs.ErrUnknown) || err == nil && !t.For.Is(other)
	switch {
	case errOwn != nil || own.Admission == nil || own.Status != jobs.Waiting: // the claim deals with it
		return true, nil
	case !gone && (err != nil || other.StandsFor(own)):
		return true, nil
	case gone || other.Final != nil: // any other keeps its line until its run has stopped
		if err := t.For.Leave(w.running); err != nil {
			return false, err
		}
	}
	return false, t.Again(w.running, own)
}

func (w *Worker) versionOf(graph string) int {
	if g := w.graphs.Find(graph, 0); g != nil {
		return g.Version
	}
	return 0
}

// findSlot gets one for a job that was claimed without, and has to run after all.
func (j *job) findSlot(ctx context.Context) error {
	q := j.queue
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(j.w.pulling, func() { cancel(errShutdown) })()
	q.strayMu.Lock()
	defer q.strayMu.Unlock()
	defer q.stray.rest()
	if j.slot = q.stray.reserve(ctx, 1, false) == 1; !j.slot {
		return context.Cause(ctx)
	}
	<-q.admitting
	j.place = false
	return nil
}

// lineToJoin is for a job that was admitted with only a tenant, before its graph had an order. One with no key runs as it is.
func (j *job) lineToJoin(g *graph.Graph) *graph.Admission {
	s := j.stored
	if j.ticket == nil || g.Order == nil || s.Admission == nil || s.Admission.Line != "" {
		return nil
	}
	a, _ := engine.Admission(j.w.running, g, &engine.Job{ID: s.ID, Input: s.Input, Records: s.Records, ScheduledAt: s.ScheduledAt})
	return a
}

// join changes the ticket before the job, so that a crash in between makes the job join again, and never run outside its line.
func (j *job) join(a *graph.Admission) error {
	j.stored.Admission = a
	if err := j.ticket.Front(j.w.storing, j.stored); err != nil {
		return err
	} else if err := j.release(store.Release{Status: jobs.Queued, Admitted: j.stored}); err != nil {
		return err
	}
	return j.w.store.Offer(j.w.storing, j.stored) // in case its ticket was taken while it was leased
}
