package sim

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/record"
)

// Disturbance is something that happens to a job at one of its writes.
type Disturbance string

// The disturbances, as a report names them.
const (
	Crash  Disturbance = "a crash"
	Drain  Disturbance = "a drain" // whose time is up at once
	Cancel Disturbance = "a cancel"
	Repeat Disturbance = "a repeated answer" // every answer so far is sent again, with its question's name and without
	Early  Disturbance = "an early signal"   // those that the job has yet to wait for are sent now, and all so far again under their ids
	Day    Disturbance = "a day's outage"    // a crash, after which the next worker comes a day and an hour later
	Deploy Disturbance = "a deploy"          // a crash, after which the next release takes over
)

// keepsOutcome reports whether a job must end just as it does undisturbed.
func (d Disturbance) keepsOutcome() bool { return d != Cancel && d != Day && d != Deploy }

func (d Disturbance) kills() bool { return d == Crash || d == Day || d == Deploy }

// Point is a disturbance just before or after a write, counted from 1. The zero Point is none.
type Point struct {
	Disturbance
	Write int
	After bool
}

var (
	errCrashed = errors.New("the worker crashed")
	errDrained = errors.New("the drain's time is up")
)

// disturbedStore is a store as seen by a worker that is disturbed at one write.
type disturbedStore struct {
	*Memory
	at Point
	// strike does what the disturbance does outside the store.
	strike func()
	// committed, if set, gets each batch once it is stored.
	committed func(record.Batch)
	// cancelled makes it refuse commits, until the next worker.
	cancelled atomic.Bool

	mu     sync.Mutex
	writes int
	// refusal is what commits get, from the disturbance until the next worker. A crashed worker gets it for every call.
	refusal error
	struck  string // the write at which it was disturbed, if it was
}

// write counts a write, and applies it unless it is refused. One that is leased is refused after any stop.
func (s *disturbedStore) write(describe func() string, leased bool, apply func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writes++
	hit := s.writes == s.at.Write
	if hit && !s.at.After {
		s.disturb(describe)
	}
	if s.refusal != nil && (leased || s.at.kills()) {
		return s.refusal
	} else if leased && s.cancelled.Load() {
		return record.ErrCancelled
	}
	apply()
	if hit && s.at.After {
		s.disturb(describe)
	}
	if s.at.kills() {
		return s.refusal
	}
	return nil
}

func (s *disturbedStore) disturb(describe func() string) {
	s.struck = describe()
	switch {
	case s.at.kills():
		s.refusal = errCrashed
	case s.at.Disturbance == Drain:
		s.refusal = errDrained
	}
	s.strike()
}

func (s *disturbedStore) Commit(_ context.Context, b record.Batch) error {
	return s.write(b.Describe, true, func() {
		if s.Apply(b); s.committed != nil {
			s.committed(b)
		}
	})
}

func (s *disturbedStore) SwapEffect(ctx context.Context, key string, old, next []byte) error {
	b := record.Batch{Put: []record.Record{{Key: key, Value: next}}}
	return s.write(b.Describe, false, func() { _ = s.Memory.SwapEffect(ctx, key, old, next) })
}

func (s *disturbedStore) SwapShared(ctx context.Context, id string, old, next []byte, keep time.Duration) (now []byte, err error) {
	swap := func() { now, _ = s.Memory.SwapShared(ctx, id, old, next, keep) }
	if next == nil {
		swap()
		return now, s.CheckLease(ctx)
	}
	err = s.write(func() string { return "the record of a business key" }, false, swap)
	return now, err
}

func (s *disturbedStore) CheckLease(context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.at.kills() {
		return s.refusal
	}
	return nil
}

// storeOutput is the worker's own last write. It reports whether that landed, after which nothing changes the job.
func (s *disturbedStore) storeOutput() (stored bool) {
	_ = s.write(func() string { return "the job's output" }, s.at.Disturbance != Drain || s.cancelled.Load(), func() { stored = true })
	return stored
}

// setShared stores an operator's word on a business key.
func (s *disturbedStore) setShared(e record.Effect) {
	if e.Shared == "" {
		return
	}
	old, _ := s.Memory.SwapShared(context.Background(), e.Shared, nil, nil, 0)
	_, _ = s.Memory.SwapShared(context.Background(), e.Shared, old, e.SharedValue(), 0)
}

// recover readies the store for the next worker, and returns what stopped the last.
func (s *disturbedStore) recover() (stopped error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if stopped, s.refusal = s.refusal, nil; s.cancelled.Swap(false) && stopped == nil {
		return record.ErrCancelled
	}
	return stopped
}

func (s *disturbedStore) stopped() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.refusal != nil || s.cancelled.Load()
}

func (s *disturbedStore) report() (writes int, struck string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.writes, s.struck
}

// runShift is one worker's turn at the job.
func (w *world) runShift(ctx context.Context, o engine.Options) (result engine.Result, again bool) {
	ctx, stop := context.WithCancelCause(context.WithValue(ctx, worldKey{}, w))
	defer stop(nil)
	if w.cancelled.Load() {
		return engine.Result{Status: engine.Stopped, Err: record.ErrCancelled, State: w.state}, false
	}
	w.stopShift.Store(&stop)
	defer w.stopShift.Store(nil)
	w.takeNews()
	drain := make(chan struct{})
	o.Drain, w.store.strike = drain, func() {
		switch w.store.at.Disturbance {
		case Drain:
			close(drain)
			stop(errDrained)
		case Cancel:
			w.cancel()
		case Early:
			w.signalEarly()
		case Repeat:
			w.repeatAnswers()
		}
	}
	result = engine.Run(ctx, w.Graph, w.Job, o)
	w.stoppedSiblings = w.stoppedSiblings || result.StoppedSiblings
	if w.state = cmp.Or(result.State, w.state); result.Status == engine.Succeeded && w.store.storeOutput() || !w.store.stopped() {
		w.Job.TakenOver = false
		return result, false
	}
	w.awaitZombies()
	stopped := w.store.recover()
	if w.Job.TakenOver = errors.Is(stopped, errCrashed); w.Job.TakenOver || w.cancelled.Load() {
		result = engine.Result{Status: engine.Stopped, Err: stopped, State: result.State}
	}
	if !errors.Is(stopped, record.ErrCancelled) {
		w.takeOver()
	}
	return result, true
}

// takeOver readies the job for the worker that follows a disturbed one.
func (w *world) takeOver() {
	switch w.store.at.Disturbance {
	case Day:
		for end := w.readClock().Add(25 * time.Hour); w.readClock().Before(end); {
			_ = w.jump(context.Background(), end) // which cannot fail
		}
	case Deploy:
		// A job keeps its version, and a release that raises that keeps the old graph too.
		if w.Options.Program = "next"; w.next.Version == w.Graph.Version {
			w.Graph = w.next
		}
	}
	w.Tell(events.Event{Kind: events.TakenOver})
	if w.resolve(); w.reconcilesAtOnce {
		w.endLandings()
	}
	if w.replays {
		w.Command(record.Command{Replay: true})
	}
}

// repeatAnswers sends each answer again, as after a lost reply or from a second open tab.
func (w *world) repeatAnswers() {
	for _, c := range w.answered {
		for _, name := range []string{c.Question.Name, ""} {
			records := w.Memory.Records()
			open, _ := records.Questions() // the run reports any damage
			if q, err := records.Pick(open, name); err == nil {
				w.Command(record.Command{Question: q, Answer: c.Answer})
			}
		}
	}
}
