package worker

import (
	"context"
	"math"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/cairn/cairn/internal/engine"
)

// A crash counts against every job that was running. So a job that has been at
// a few with no progress between them is run alone, and only crashes then convict it.
const (
	crashesToSuspect = 2
	strikesToConvict = 3
)

const wholeWorker = math.MaxInt32

// solitary lets ordinary jobs run together and a suspect run alone. It is first
// come, first served, so a suspect waits only for the jobs that are running already.
type solitary struct{ room *semaphore.Weighted }

func newSolitary() *solitary { return &solitary{semaphore.NewWeighted(wholeWorker)} }

// enter waits for the job's turn, and returns the store to run it on.
func (s *solitary) enter(ctx context.Context, j *job) (store engine.Store, leave func(), err error) {
	if j.stored.Crashes < crashesToSuspect {
		if err := s.room.Acquire(ctx, 1); err != nil {
			return nil, nil, context.Cause(ctx)
		}
		return j.lease, func() { s.room.Release(1) }, nil
	}
	j.logTo(j.w.log.Warn()).Int("crashes", j.stored.Crashes).Msg("the job was running at repeated crashes; running it alone")
	if err := s.room.Acquire(ctx, wholeWorker); err != nil {
		return nil, nil, context.Cause(ctx)
	}
	alone := &suspect{Store: j.lease, room: s.room}
	leave = func() { alone.clear(); s.room.Release(1) }
	if err := j.lease.MarkAlone(ctx); err != nil {
		leave()
		return nil, nil, err
	}
	return alone, leave, nil
}

// awaitEnd holds a pull back while a suspect runs or waits to, and reports whether ctx is still live.
func (s *solitary) awaitEnd(ctx context.Context) bool {
	if s.room.Acquire(ctx, 1) != nil {
		return false
	}
	s.room.Release(1)
	return true
}

// suspect is a job's store that lets the others back in once the job makes progress.
type suspect struct {
	engine.Store
	room    *semaphore.Weighted
	cleared atomic.Bool
}

func (s *suspect) Commit(ctx context.Context, b engine.Batch) error {
	err := s.Store.Commit(ctx, b)
	if err == nil && b.Progress {
		s.clear()
	}
	return err
}

func (s *suspect) clear() {
	if !s.cleared.Swap(true) {
		s.room.Release(wholeWorker - 1)
	}
}
