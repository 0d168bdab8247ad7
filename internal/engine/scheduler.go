package engine

import (
	"context"
	"errors"
	"slices"
	"time"
)

// scheduler runs one step's tasks. A task that waits holds no goroutine and no
// place among its node's parallel items.
type scheduler struct {
	*step
	ctx     context.Context
	cancel  context.CancelCauseFunc
	results chan result
	running int
	waiting []*task // by wake time
	asked   parked  // of the tasks that wait for an answer
	// err ends the step once the running tasks have returned.
	err error
}

type result struct {
	task *task
	err  error
}

// run returns nil when every task is done. Otherwise it returns a failure or a
// signal, with the finished tasks stored.
func (s *step) run(ctx context.Context) error {
	sc := scheduler{step: s, ctx: ctx, cancel: func(error) {}}
	if s.tasks > 1 {
		sc.ctx, sc.cancel = context.WithCancelCause(ctx)
		sc.results = make(chan result)
		defer sc.cancel(errOver)
	}
	if s.items > 0 {
		s.f.r.addOpenItems(s.items)
		defer s.f.r.addOpenItems(-s.items)
	}
	if err := sc.enlist(); err != nil {
		return err
	}
	for {
		sc.launch()
		if sc.running == 0 {
			if over, err := sc.over(); over {
				return err
			}
		}
		sc.await()
	}
}

func (r *run) addOpenItems(n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.openItems += n
}

func (sc *scheduler) enlist() error {
	for _, g := range sc.groups {
		for _, t := range g.tasks {
			switch {
			case t.record.Done:
				continue
			case t.record.Failed != nil:
				return &failed{t.record.Failed}
			case t.wake.IsZero():
				g.ready = append(g.ready, t)
			default:
				sc.park(t)
			}
			g.unfinished++
		}
		if len(g.tasks) == 0 {
			sc.announce(g)
			sc.completed(g)
		}
	}
	return nil
}

func (sc *scheduler) park(t *task) {
	at, _ := slices.BinarySearchFunc(sc.waiting, t.wake, func(other *task, wake time.Time) int {
		if other.wake.After(wake) {
			return 1
		}
		return -1
	})
	sc.waiting = slices.Insert(sc.waiting, at, t)
}

func (sc *scheduler) launch() {
	for len(sc.waiting) > 0 && !sc.waiting[0].wake.After(sc.f.r.Now()) {
		t := sc.waiting[0]
		sc.waiting = sc.waiting[1:]
		t.group.ready = append(t.group.ready, t)
	}
	for _, g := range sc.groups {
		for sc.err == nil && len(g.ready) > 0 && g.running < g.parallel {
			t := g.ready[0]
			g.ready = g.ready[1:]
			if sc.err = sc.f.r.ready(sc.ctx); sc.err != nil {
				return
			}
			sc.announce(g)
			g.running++
			sc.running++
			if sc.tasks == 1 || sc.f.r.Serial {
				sc.settle(result{t, sc.attempt(sc.ctx, t)})
				continue
			}
			s, ctx, results := sc.step, sc.ctx, sc.results
			go func() { results <- result{t, s.attempt(ctx, t)} }()
		}
	}
}

// over decides, with nothing running, whether the step ends here.
func (sc *scheduler) over() (bool, error) {
	r := sc.f.r
	switch {
	case sc.err != nil:
		return true, sc.err
	case len(sc.waiting) == 0 && !sc.asked.asked:
		return true, nil
	case len(sc.waiting) > 0 && sc.waiting[0].wake.Sub(r.Now()) <= r.ShortWait && !r.draining():
		return false, nil
	}
	if deadline := r.deadline(); !deadline.IsZero() && !r.Now().Before(deadline) {
		return true, errDeadline
	}
	wait := sc.asked
	if len(sc.waiting) > 0 {
		wait.wakeBy(sc.waiting[0].wake)
	}
	return true, &wait
}

// await blocks until a task returns, a wait ends or the step is interrupted.
func (sc *scheduler) await() {
	var timer <-chan time.Time
	var interrupted, drain <-chan struct{}
	if sc.err == nil && len(sc.waiting) > 0 {
		timer = time.After(sc.waiting[0].wake.Sub(sc.f.r.Now()))
	}
	if sc.running == 0 {
		interrupted, drain = sc.ctx.Done(), sc.f.r.Drain
	}
	select {
	case r := <-sc.results:
		sc.settle(r)
	case <-timer:
	case <-drain:
	case <-interrupted:
		sc.err = interruption(sc.ctx)
	}
}

func (sc *scheduler) settle(r result) {
	t, g := r.task, r.task.group
	g.running--
	sc.running--
	if r.err == nil {
		if g.unfinished--; g.unfinished == 0 {
			sc.completed(g)
		}
		return
	}
	if wait, ok := errors.AsType[*parked](r.err); ok {
		if wait.asked {
			sc.asked.asked = true
			sc.asked.wakeBy(wait.until)
			return
		}
		t.wake = wait.until
		sc.park(t)
		return
	}
	_, spent := errors.AsType[*exhausted](r.err)
	if fatal := spent || !IsSignal(r.err); fatal {
		sc.cancel(errSibling)
		if _, soft := errors.AsType[*stopped](sc.err); soft {
			sc.err = nil
		}
	}
	if sc.err == nil {
		sc.err = r.err
	}
}
