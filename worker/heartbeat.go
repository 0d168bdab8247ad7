package worker

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
)

// heldJobs are the jobs whose lease this worker has.
type heldJobs struct {
	mu   sync.Mutex
	byID map[string]*job
}

func (h *heldJobs) add(j *job) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byID == nil {
		h.byID = map[string]*job{}
	}
	if old := h.byID[j.stored.ID]; old != nil {
		old.stop(store.ErrLost)
	}
	h.byID[j.stored.ID] = j
}

func (h *heldJobs) remove(j *job) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byID[j.stored.ID] == j {
		delete(h.byID, j.stored.ID)
	}
}

func (h *heldJobs) find(id string) *job {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.byID[id]
}

func (h *heldJobs) all() []*job {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Values(h.byID))
}

func (h *heldJobs) count() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.byID)
}

// heartbeat renews every lease and message, three times a lease, until the drain is over.
func (w *Worker) heartbeat() {
	for {
		w.lastBeat.Store(new(time.Now()))
		if clock.Sleep(w.storing, w.beatEvery()) != nil {
			return
		}
		w.renew(w.held.all())
	}
}

// awaitOwner gives the owner of a lease that ran out time to renew it, if the owner
// is likely to be alive: it is this worker, or Redis has only just come back. Taking
// over would run its node again, and leave a call in flight in doubt.
func (w *Worker) awaitOwner(id string) {
	if w.held.find(id) != nil || w.store.Interrupted(w.config.Lease) {
		_ = clock.Sleep(w.running, w.beatEvery()+2*store.LongestRetry) // at shutdown, the claim fails
	}
}

func (w *Worker) beatEvery() time.Duration {
	return max(time.Duration(w.ackWait.Load()), shortestLease) / 3
}

func (w *Worker) renew(held []*job) {
	if len(held) == 0 {
		return
	}
	leases := make([]*store.Lease, len(held))
	for i, j := range held {
		leases[i] = j.lease
	}
	ctx, cancel := context.WithTimeout(w.storing, max(w.beatEvery(), time.Second))
	defer cancel()
	results := w.store.Renew(ctx, leases)
	var tickets []*store.Ticket
	defer func() { _ = store.RenewTickets(ctx, tickets, w.config.Lease) }() // one that lapses is taken again, and its claim turned away
	for _, j := range held {
		err := results[j.lease]
		if errors.Is(err, store.ErrLost) || errors.Is(err, record.ErrCancelled) {
			j.stop(err)
		}
		// A worker that cannot reach Redis lets its messages go to one that can. Its
		// nodes go on: if nobody takes over, their work still counts.
		if err == nil || errors.Is(err, record.ErrCancelled) {
			if j.keepMessage(); j.ticket != nil {
				tickets = append(tickets, j.ticket)
			}
		} else if !errors.Is(err, store.ErrLost) && !w.stopIfLasting(j.stored.ID, err) {
			w.outageLog.Warn().Err(err).Msg("cannot renew leases in Redis")
		}
	}
}

func (j *job) keepMessage() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.answered {
		_ = j.msg.InProgress() // if it is lost, the claim turns the second delivery away
	}
}

// noticeCancel brings a job's heartbeat forward, and with it the news from Redis.
func (w *Worker) noticeCancel(id string) {
	if j := w.held.find(id); j != nil {
		w.renew([]*job{j})
	}
}
