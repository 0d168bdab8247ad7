package worker

import (
	"context"
	"errors"
	"time"

	"github.com/sethvargo/go-retry"

	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/handover"
	"github.com/cairn/cairn/internal/operator/doctor"
	"github.com/cairn/cairn/internal/store"
)

// repair sweeps this worker's queues until ctx ends.
func (w *Worker) repair(ctx context.Context) {
	for round := 0; clock.Sleep(ctx, handover.SweepEvery) == nil; round++ {
		bounded, cancel := context.WithTimeout(ctx, 10*time.Second)
		var failed error
		for _, queue := range w.config.Queues {
			found, err := w.handover.Sweep(bounded, queue)
			if failed = errors.Join(failed, err); found > 0 {
				w.log.Debug().Str("queue", queue).Int("jobs", found).Msg("woke overdue jobs")
			}
		}
		if round%4 == 0 {
			failed = errors.Join(failed, w.handover.SweepUnseen(bounded, w.config.Retention))
		}
		cancel()
		if failed != nil && ctx.Err() == nil {
			w.outageLog.Warn().Err(failed).Msg("cannot sweep for overdue jobs")
		}
	}
}

// examine logs the servers' settings that lose data, once both servers answer.
func (w *Worker) examine(ctx context.Context) {
	c := w.config
	needs := doctor.Needs{Namespace: w.handover.Namespace, Queues: c.Queues, SyncReplicas: c.SyncReplicas, SyncLog: c.SyncLog}
	if retry.Do(ctx, retry.NewConstant(100*time.Millisecond), func(ctx context.Context) error {
		if w.consumers.Load() < int64(len(c.Queues)) {
			return retry.RetryableError(errNotPulling)
		}
		return retry.RetryableError(c.Redis.Ping(ctx).Err())
	}) != nil {
		return
	}
	bounded, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	findings, err := doctor.Examine(bounded, w.handover.JS, c.Redis, needs)
	for _, f := range findings {
		line := w.log.Warn
		if f.Severity == doctor.Unchecked {
			line = w.log.Debug
		}
		line().Str("setting", f.Setting).Str("fix", f.Fix).Msg(f.Subject + ": " + f.Problem)
	}
	if err != nil && ctx.Err() == nil {
		w.log.Warn().Err(err).Msg("could not check the servers' settings; run `cairn doctor`")
	}
}

// announce keeps the worker and its graphs' shapes listed in Redis until ctx ends.
func (w *Worker) announce(ctx context.Context) {
	p, all := w.presence()
	for shapes := all; ; {
		wait := store.PresenceFor / 3
		// The sweep reports an outage.
		if forgotten, err := w.handover.Store.Announce(ctx, p, shapes, w.config.Retention); err != nil || forgotten && shapes == nil {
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
