package worker

import (
	"context"
	"math"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/record"
)

// A crash counts against every job that was running, though only one may have caused it. So a job that
// was running at several, with no progress between them, is run alone. Only crashes from then on can fail it.
const (
	crashesToIsolate   = 2
	crashesAloneToFail = 3
)

const wholeWorker = math.MaxInt32

// isolation lets ordinary jobs run together and an isolated one run alone. It is first
// come, first served, so an isolated job waits only for the jobs that are running already.
type isolation struct{ room *semaphore.Weighted }

func newIsolation() *isolation { return &isolation{semaphore.NewWeighted(wholeWorker)} }

// enter waits for the job's turn, and returns the store to run it on. runs says that its nodes will run.
func (s *isolation) enter(ctx context.Context, j *job, runs bool) (_ engine.Store, leave func(), err error) {
	if j.stored.Crashes < crashesToIsolate || !runs {
		if err := s.room.Acquire(ctx, 1); err != nil {
			return nil, nil, context.Cause(ctx)
		}
		return j.lease, func() { s.room.Release(1) }, nil
	}
	j.logTo(j.w.log.Warn()).Int("crashes", j.stored.Crashes).Msg("the job was running at repeated crashes; running it alone")
	if err := s.room.Acquire(ctx, wholeWorker); err != nil {
		return nil, nil, context.Cause(ctx)
	}
	alone := &isolated{Store: j.lease, room: s.room}
	leave = func() { alone.clear(); s.room.Release(1) }
	if err := j.lease.MarkAlone(ctx); err != nil {
		leave()
		return nil, nil, err
	}
	return alone, leave, nil
}

// awaitEnd holds a pull back while an isolated job runs or waits to, and reports whether ctx is still live.
func (s *isolation) awaitEnd(ctx context.Context) bool {
	if s.room.Acquire(ctx, 1) != nil {
		return false
	}
	s.room.Release(1)
	return true
}

// isolated is a job's store that lets the others back in once the job makes progress.
type isolated struct {
	engine.Store
	room    *semaphore.Weighted
	cleared atomic.Bool
}

func (s *isolated) Commit(ctx context.Context, b record.Batch) error {
	err := s.Store.Commit(ctx, b)
	if err == nil && b.Progress {
		s.clear()
	}
	return err
}

func (s *isolated) clear() {
	if !s.cleared.Swap(true) {
		s.room.Release(wholeWorker - 1)
	}
}
