package worker

import (
	"context"
	"time"

	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/handover"
	"github.com/cairn/cairn/internal/store"
)

// repair sweeps this worker's queues until ctx ends.
func (w *Worker) repair(ctx context.Context) {
	for clock.Sleep(ctx, handover.SweepEvery) == nil {
		swept, err := w.sweeper.Round(ctx, w.config.Queues, time.Now())
		if swept.WakeRefused {
			w.wakeRefused.Store(new(time.Now()))
		}
		if swept.Overdue > 0 {
			w.log.Debug().Int("jobs", swept.Overdue).Msg("woke overdue jobs")
		}
		if swept.Restored > 0 {
			w.log.Warn().Int("jobs", swept.Restored).Msg("stored dead letters that NATS had lost, or had no room for")
		}
		if err != nil && ctx.Err() == nil {
			w.outageLog.Warn().Err(err).Msg("cannot sweep for overdue jobs")
		}
	}
}

// announce keeps the worker and its graphs' shapes listed in Redis, and their schedules stored, until ctx ends.
func (w *Worker) announce(ctx context.Context) {
	p, all := w.presence()
	keep := w.config.Retention
	for _, g := range w.graphs.All() {
		keep = max(keep, g.Retention)
	}
	for shapes := all; ; {
		wait := store.PresenceFor / 3
		// The sweep reports an outage.
		if forgotten, err := w.handover.Store.Announce(ctx, p, shapes, keep); err != nil || forgotten && shapes == nil {
			shapes, wait = all, time.Second
		} else {
			shapes = nil
			if err := w.declare(ctx, p.Schedules); err != nil && ctx.Err() == nil {
				wait = time.Second
				w.outageLog.Warn().Err(err).Msg("cannot store the graphs' schedules; trying again")
			}
		}
		if clock.Sleep(ctx, wait) != nil {
			return
		}
	}
}

// withdraw takes the worker off the list, and sends the acks that are still buffered.
func (w *Worker) withdraw() {
	ctx, cancel := context.WithTimeout(w.storing, time.Second)
	defer cancel()
	// Both mend themselves: the listing expires, and an unanswered message comes back.
	if w.config.NATS.IsConnected() {
		_ = w.config.NATS.FlushWithContext(ctx)
	}
	_ = w.handover.Store.Withdraw(ctx, w.id)
}
