package engine

import (
	"context"
	"slices"
	"time"

	"github.com/cairn/cairn/events"
)

// dispatcher is the part of a step that says which tasks run now. A task that
// waits holds no goroutine, and no place among its node's parallel items unless takers have its work.
type dispatcher struct {
	ctx    context.Context
	cancel context.CancelCauseFunc // nil if the step has one task
	ended  func(outcome)

	running int     // tasks whose try has begun, and whose outcome is not stored yet
	waiting []*task // by wake time
	asked   outcome // Paused, if any task waits for an answer or a signal alone
	lookout
	// stop ends the step once the running tasks have returned.
	stop  outcome
	alarm alarm
	held  *heldBack // see turns.go
}

// startStep runs a step's tasks. ended gets Succeeded when every task is done.
// With any other outcome, the tasks that did finish have been stored.
func (l *loop) startStep(s *step, ended func(outcome)) {
	s.ctx, s.ended = s.frame.ctx, ended
	if s.tasks > 1 {
		s.ctx, s.cancel = context.WithCancelCause(s.ctx)
	}
	l.openItems += s.items
	for _, g := range s.groups {
		for _, t := range g.tasks {
			switch l.holdPlace(t); {
			case t.record.Done:
				continue
			case t.record.Failed != nil:
				l.endStep(s, failedWith(t.record.Failed))
				return
			case t.wake.IsZero():
				g.makeReady(t)
			default:
				s.park(t)
			}
			g.unfinished++
		}
		if len(g.tasks) == 0 && !g.passedOver {
			l.announce(s, g)
			l.completed(s, g)
		}
	}
	l.wakeDue(s)
	l.dispatch(s)
}

func (l *loop) endStep(s *step, o outcome) {
	s.alarm.clear()
	if s.cancel != nil {
		s.cancel(errTryOver)
	}
	l.openItems -= s.items
	for _, t := range s.waiting {
		if t.behind {
			l.ride(t.record.Batch(t.path).Put...)
		}
	}
	s.ended(o)
}

func (s *step) park(t *task) {
	at, _ := slices.BinarySearchFunc(s.waiting, t.wake, func(other *task, wake time.Time) int {
		if other.wake.After(wake) {
			return 1
		}
		return -1
	})
	s.waiting = slices.Insert(s.waiting, at, t)
}

func (l *loop) wakeDue(s *step) {
	for len(s.waiting) > 0 && !s.waiting[0].wake.After(l.Clock.Now()) {
		t := s.waiting[0]
		s.waiting = s.waiting[1:]
		t.group.makeReady(t)
	}
}

// makeReady puts a task that holds a place first, since it needs none to start.
func (g *group) makeReady(t *task) {
	if t.holds {
		g.ready = slices.Insert(g.ready, 0, t)
	} else {
		g.ready = append(g.ready, t)
	}
}

func (l *loop) holdPlace(t *task) {
	if t.holds = t.index >= 0 && !t.record.Done && l.ledger.offered(t.path); t.holds {
		t.group.holding++
	}
}

// dispatch starts the tasks that have a place. If none is running then, it ends the step or waits.
func (l *loop) dispatch(s *step) {
	for _, g := range s.groups {
		for !s.stop.ends() && len(g.ready) > 0 && (g.running+g.holding < g.parallel || g.ready[0].holds) && (!l.Serial || s.running == 0) {
			if s.stop = l.mayStart(s); s.stop.ends() {
				break
			}
			t := g.ready[0]
			if g.ready = g.ready[1:]; t.holds {
				g.holding--
			}
			g.running++
			s.running++
			l.announce(s, g)
			l.startTry(s, t)
		}
	}
	if s.running == 0 {
		if s.held != nil {
			l.letThrough(s)
			return
		}
		if o := l.idle(s); o.ends() {
			l.endStep(s, o)
			return
		}
	}
	l.setAlarm(s)
}

// mayStart returns why no try may start now, or the zero outcome.
func (l *loop) mayStart(s *step) outcome {
	if l.draining() {
		return drained
	}
	if err := l.Store.CheckLease(l.ctx); err != nil {
		l.halt(err)
		return stoppedBy(err)
	}
	if l.overdue() {
		return pastDeadline
	}
	if o := l.checkSize(); o.ends() && !s.frame.undoing { // a job that has died of its size can still be undone
		return o
	}
	return cutOffBy(s.ctx)
}

// patience is the longest wait that a step sleeps through. Each run reads every task's
// record, so a large step that left for each short wait would cost the square of its size.
func (l *loop) patience(s *step) time.Duration {
	const tasksPerShortWait, mostShortWaits = 50, 20
	if len(l.questions)+len(l.listening)+l.ledger.offers > 0 { // an answer, a signal or the result of another step's task is seen only when the run ends
		return l.ShortWait
	}
	return l.ShortWait * time.Duration(min(max(s.tasks/tasksPerShortWait, 1), mostShortWaits))
}

// idle returns how a step ends when nothing runs, or the zero outcome if it sleeps through a short wait.
func (l *loop) idle(s *step) outcome {
	switch {
	case s.stop.ends():
		return s.stop
	case len(s.waiting)+len(s.away) == 0 && !s.asked.ends():
		return succeeded
	case len(s.waiting) > 0 && s.waiting[0].wake.Sub(l.Clock.Now()) <= l.patience(s) && !l.draining(), l.lingers(s):
		return cutOffBy(s.ctx)
	case l.overdue():
		return pastDeadline
	case len(s.waiting) == 0:
		return s.pause()
	case s.pause().ends():
		return s.pause().wakingBy(s.waiting[0].wake)
	}
	return waitsUntil(s.waiting[0].wake)
}

// taskEnded takes what has become of a task, once that is stored. The zero outcome only frees its place.
func (l *loop) taskEnded(s *step, t *task, o outcome) {
	g := t.group
	g.running--
	s.running--
	switch l.holdPlace(t); o.status {
	case Succeeded:
		if g.unfinished--; g.unfinished == 0 {
			l.completed(s, g)
		}
	case Waiting:
		t.wake = o.until
		s.park(t)
	case Paused:
		if l.ledger.offered(t.path) {
			s.leave(t, o, l.Clock.Now())
		} else {
			s.asked = o.wakingBy(s.asked.until)
		}
	case Failed, aborted:
		if s.cancel != nil {
			s.cancel(siblingFailed.asError())
		}
		// A failure says more than a stop, which it may well have caused.
		if !s.stop.ends() || s.stop.status == Stopped {
			s.stop = o
		}
	case Missing, Stopped:
		if !s.stop.ends() {
			s.stop = o
		}
	}
	// In turn, every ready task goes before any that has waited, however short its wait.
	if !l.Serial {
		l.wakeDue(s)
	}
	l.dispatch(s)
}

// alarm brings the loop back to a step whose tasks wait.
type alarm struct {
	at      time.Time
	idle    bool          // it also rings for a drain, or the end of the step's context
	cleared chan struct{} // nil if it is not set
}

func (a *alarm) clear() {
	if a.cleared != nil {
		close(a.cleared)
		*a = alarm{}
	}
}

func (l *loop) setAlarm(s *step) {
	idle, at := s.running == 0, l.nextLook(s)
	if len(s.waiting) > 0 && (at.IsZero() || s.waiting[0].wake.Before(at)) {
		at = s.waiting[0].wake
	}
	if s.stop.ends() || at.IsZero() || l.Serial && !idle {
		s.alarm.clear()
		return
	}
	if s.alarm.cleared != nil && s.alarm.at.Equal(at) && s.alarm.idle == idle {
		return
	}
	s.alarm.clear()
	cleared, due := make(chan struct{}), l.Clock.After(at.Sub(l.Clock.Now()))
	s.alarm = alarm{at, idle, cleared}
	// While a try runs, its end is what tells the step of these.
	var drain, cutOff <-chan struct{}
	if idle {
		drain, cutOff = l.Drain, s.ctx.Done()
	}
	go func(r *run) {
		select {
		case <-cleared:
			return
		case <-due:
		case <-drain:
		case <-cutOff:
		}
		r.post(func(l *loop) {
			if s.alarm.cleared == cleared {
				s.alarm.clear()
				l.wakeDue(s)
				l.lookIfDue(s)
				l.dispatch(s)
			}
		})
	}(l.run)
}

func (l *loop) announce(s *step, g *group) {
	if g.began.IsZero() {
		g.began = l.Clock.Now()
	}
	if !g.announced && !s.routing && !s.settling {
		g.announced = true
		l.emit(events.Event{Kind: events.NodeStarted, At: g.began, Node: s.frame.label + g.node.Name})
	}
}

func (l *loop) completed(s *step, g *group) {
	g.countTolerated()
	if c := g.choice(); s.routing || s.settling || c != nil && c.Error != nil {
		return
	}
	now := l.Clock.Now()
	e := events.Event{Kind: events.NodeCompleted, At: now, Node: s.frame.label + g.node.Name, Took: now.Sub(g.began)}
	if s.undone != nil {
		e.Message = "undid " + s.undone.Node
	}
	if len(g.tasks) == 1 && g.tasks[0].record.Attempts > 0 {
		e.Attempt = g.tasks[0].record.Attempts + 1
	}
	l.note(e)
}
