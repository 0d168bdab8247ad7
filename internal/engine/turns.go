package engine

import "slices"

// A worker starts a step's tasks together, so one that fails cannot keep the others from making their calls. Where tasks
// take turns (Options.Serial), a failure is therefore held back until they have had a try, as if it had been slow to come.

// heldBack is the end of a try that will stop its step. Nothing of it is stored yet, so after a crash the task runs again.
type heldBack struct {
	task     *task
	result   *tried
	decision decision
}

func (o outcome) stopsSiblings() bool {
	return o.status == Failed || o.status == aborted || o.status == Missing
}

// holdBack leaves only those tasks ready that a worker would be running beside t.
// A later failure among them is dropped, as it is when a worker has cut its try off.
func (l *loop) holdBack(s *step, t *task, result *tried, d *decision) {
	if s.held != nil {
		return
	}
	s.held, l.stoppedSiblings = &heldBack{t, result, *d}, true
	// On record, or after a crash the items that have finished would make room for more.
	if t.record.Beside == nil {
		if t.record.Beside = s.placed(); t.record.Beside != nil {
			t.stored, s.needsClearing = true, true
			l.ride(t.record.Batch(t.path).Put...)
		}
	}
	for _, g := range s.groups {
		g.ready = slices.DeleteFunc(g.ready, func(other *task) bool { return !slices.Contains(t.record.Beside, other.path) })
	}
}

// placed lists the ready tasks that have a place among their nodes' parallel items.
func (s *step) placed() (paths []string) {
	for _, g := range s.groups {
		free := g.parallel - g.running - g.holding
		for _, t := range g.ready {
			if !t.holds {
				free--
			}
			if t.holds || free >= 0 {
				paths = append(paths, t.path)
			}
		}
	}
	return paths
}

// letThrough ends the try that was held back, once no other can start.
func (l *loop) letThrough(s *step) {
	h := s.held
	s.held = nil
	h.task.group.running++
	s.running++
	if next, storing := l.act(s, h.task, h.result, &h.decision); !storing {
		l.taskEnded(s, h.task, next)
	}
}
