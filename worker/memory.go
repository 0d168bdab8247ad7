package worker

// A worker's jobs share a bound on their memory; see package inflight. Past it, the worker fetches no
// message, reads no large job, and has tries wait before they read a large reply or copy a large state.

import (
	"context"
	"errors"
	"time"

	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/base/inflight"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/jobs"
)

// afford returns how many messages the worker has memory for, if each had the largest input. It waits a moment before it says none.
func (q *queue) afford(ctx context.Context) int {
	w := q.w
	room := w.memory.Room()
	if room <= 0 {
		w.memoryLog.Info().Str("queue", q.name).Msg("running jobs have all the memory for bytes in flight; new ones wait in NATS")
		_ = clock.Sleep(ctx, 20*time.Millisecond) // the caller sees the end of ctx
		return 0
	}
	return max(room/(inflight.PerByte*w.config.InputBytes), 1)
}

// read gets the records of a large job, once there is memory for them.
func (j *job) read(ctx context.Context) error {
	waiting, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(j.w.pulling, func() { cancel(errShutdown) })()
	var hold inflight.Hold
	defer j.account.Release(&hold)
	if _, err := j.account.Reserve(waiting, &hold, inflight.PerByte*j.unread); err != nil {
		return err
	}
	stored, err := j.lease.Read(ctx)
	if errors.Is(err, jobs.ErrUnknown) {
		return store.ErrLost
	} else if err != nil {
		return err
	}
	j.account.Keep(inflight.PerByte * j.unread)
	j.stored.Input, j.stored.Records, j.stored.Partial, j.stored.Unread, j.unread = stored.Input, stored.Records, stored.Partial, stored.Unread, 0
	return nil
}

// readPast completes the records of a job that has ended, since its final record or its dead letter tells of all its runs.
func (j *job) readPast() error {
	whole, err := j.w.store.Load(j.w.storing, j.stored.ID)
	if errors.Is(err, jobs.ErrUnknown) || err == nil && whole.Final != nil {
		return store.ErrLost
	} else if err != nil {
		return err
	}
	j.stored.Records.AddPast(whole.Records)
	j.stored.Partial, j.stored.Unread = false, 0
	return nil
}
