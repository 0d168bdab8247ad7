package sim

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cairn/cairn/internal/record"
)

// Point is where a worker dies: just before or after a write, counted from 1.
// The zero Point is no crash.
type Point struct {
	Write int
	After bool
}

var errCrashed = errors.New("the worker crashed")

// mortalStore is a store as seen by a worker that dies at one write. From then
// until revive, it refuses everything.
type mortalStore struct {
	*Memory
	crash Point

	mu      sync.Mutex
	writes  int
	down    bool
	crashed string
}

func (s *mortalStore) write(describe func() string, apply func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.down {
		return errCrashed
	}
	if s.writes++; s.writes == s.crash.Write {
		s.down, s.crashed = true, describe()
	}
	if !s.down || s.crash.After {
		apply()
	}
	if s.down {
		return errCrashed
	}
	return nil
}

func (s *mortalStore) Commit(_ context.Context, b record.Batch) error {
	return s.write(b.Describe, func() { s.Apply(b) })
}

func (s *mortalStore) SwapEffect(ctx context.Context, key string, old, next []byte) error {
	b := record.Batch{Put: []record.Record{{Key: key, Value: next}}}
	return s.write(b.Describe, func() { _ = s.Memory.SwapEffect(ctx, key, old, next) })
}

func (s *mortalStore) SwapShared(ctx context.Context, id string, old, next []byte, keep time.Duration) (now []byte, err error) {
	swap := func() { now, _ = s.Memory.SwapShared(ctx, id, old, next, keep) }
	if next == nil {
		swap()
		return now, s.CheckLease(ctx)
	}
	err = s.write(func() string { return "the record of a business key" }, swap)
	return now, err
}

func (s *mortalStore) CheckLease(context.Context) error {
	if s.dead() {
		return errCrashed
	}
	return nil
}

// storeOutput is the worker's own last write. Once it has landed, a crash changes nothing.
func (s *mortalStore) storeOutput() {
	stored := false
	if s.write(func() string { return "the job's output" }, func() { stored = true }) != nil && stored {
		s.revive()
	}
}

// setShared stores an operator's word on a business key.
func (s *mortalStore) setShared(e record.Effect) {
	if e.Shared == "" {
		return
	}
	old, _ := s.Memory.SwapShared(context.Background(), e.Shared, nil, nil, 0)
	_, _ = s.Memory.SwapShared(context.Background(), e.Shared, old, e.Record().Value, 0)
}

func (s *mortalStore) dead() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.down
}

func (s *mortalStore) revive() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.down = false
}

func (s *mortalStore) report() (writes int, crashed string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.writes, s.crashed
}
