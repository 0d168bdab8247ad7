package worker

import (
	"context"
	"errors"
	"time"

	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/handover"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
)

// repair sweeps this worker's queues until ctx ends.
func (w *Worker) repair(ctx context.Context) {
	for round := 0; clock.Sleep(ctx, handover.SweepEvery) == nil; round++ {
		bounded, cancel := context.WithTimeout(ctx, 10*time.Second)
		var failed error
		for _, queue := range w.config.Queues {
			found, err := w.handover.Sweep(bounded, queue)
			if wire.IsFull(err) {
				w.wakeRefused.Store(new(time.Now()))
			}
			if failed = errors.Join(failed, err); found > 0 {
				w.log.Debug().Str("queue", queue).Int("jobs", found).Msg("woke overdue jobs")
			}
		}
		if round%4 == 0 {
			failed = errors.Join(failed, w.handover.SweepUnseen(bounded, w.config.Retention), w.mend(bounded))
		}
		cancel()
		if failed != nil && ctx.Err() == nil {
			w.outageLog.Warn().Err(failed).Msg("cannot sweep for overdue jobs")
		}
	}
}

// mend puts right what one server holds and the other lacks, and the indexes.
func (w *Worker) mend(ctx context.Context) (failed error) {
	for _, queue := range w.config.Queues {
		restored, err := w.handover.RestoreDead(ctx, queue)
		if failed = errors.Join(failed, err, w.handover.Store.Reindex(ctx, queue)); restored > 0 {
			w.log.Warn().Str("queue", queue).Int("jobs", restored).Msg("stored dead letters that NATS had lost, or had no room for")
		}
	}
	return failed
}

// announce keeps the worker and its graphs' shapes listed in Redis until ctx ends.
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
