package engine

import (
	"slices"
	"time"
)

// A taker's result wakes its job, but only once the run has ended. So a step that goes on looks for results itself: otherwise
// a slow sibling would hold up a whole fan-out, and a large one would read all its records again for every few results.

const (
	// The gap between two looks grows with the offers that each must read, and doubles while they find nothing.
	shortestGap, gapPerOffer, longestIdleGap = 2 * time.Millisecond, 100 * time.Microsecond, 500 * time.Millisecond
	// A step with nothing to run stays for one short wait for each so many tasks, which is many times what a new run would cost.
	tasksPerLinger, fewestToLinger = 500, 100
)

// lookout is the part of a step that follows its tasks whose work takers have.
type lookout struct {
	away    []awayTask
	looking bool
	// news is when a task last left or came back, and looked when the last look ended.
	news, looked time.Time
	// seen has the offers whose end has brought a task back. One that its try does not read must not do so again.
	seen map[string]bool
}

type awayTask struct {
	*task
	pause outcome
}

func (k *lookout) leave(t *task, pause outcome, now time.Time) {
	if len(k.away) == 0 {
		k.looked = now
	}
	k.away, k.news = append(k.away, awayTask{t, pause}), now
}

// pause returns how the tasks that are paused would end the step, or the zero outcome if there are none.
func (s *step) pause() outcome {
	all := s.asked
	for _, t := range s.away {
		if all.ends() {
			all = all.wakingBy(t.pause.until)
		} else {
			all = t.pause
		}
	}
	return all
}

// looksOut is false beside a question or a wait, which only the run's end can bring its answer, and which a task that runs again would open twice.
func (l *loop) looksOut(s *step) bool {
	return len(s.away) > 0 && l.ShortWait > 0 && len(l.questions)+len(l.listening) == 0 && !l.draining()
}

// nextLook is zero if there is to be none.
func (l *loop) nextLook(s *step) time.Time {
	if s.looking || !l.looksOut(s) {
		return time.Time{}
	}
	return s.looked.Add(max(shortestGap, time.Duration(len(s.away))*gapPerOffer, min(s.looked.Sub(s.news), longestIdleGap)))
}

func (l *loop) lingers(s *step) bool {
	return s.tasks >= fewestToLinger && l.looksOut(s) && !l.overdue() && l.Clock.Now().Sub(s.news) < l.ShortWait*time.Duration(s.tasks)/tasksPerLinger
}

// lookIfDue counts the look among what is running, so that the step does not end under it.
func (l *loop) lookIfDue(s *step) {
	if at := l.nextLook(s); at.IsZero() || at.After(l.Clock.Now()) {
		return
	}
	var ids []string
	owners := map[string]*task{}
	for _, t := range s.away {
		for _, e := range l.ledger.under(t.path) {
			if e.Offer != nil && !s.seen[e.Offer.ID] {
				ids, owners[e.Offer.ID] = append(ids, e.Offer.ID), t.task
			}
		}
	}
	s.looking = true
	s.running++
	go func(r *run) {
		ended := r.Offers.Ended(s.ctx, ids)
		r.post(func(l *loop) {
			s.looking, s.looked = false, l.Clock.Now()
			s.running--
			s.bringBack(ended, owners)
			l.wakeDue(s)
			l.dispatch(s)
		})
	}(l.run)
}

// bringBack also takes a subgraph whose other branches' time has come.
func (k *lookout) bringBack(ended []string, owners map[string]*task) {
	if k.seen == nil {
		k.seen = map[string]bool{}
	}
	back := map[*task]bool{}
	for _, id := range ended {
		k.seen[id], back[owners[id]], k.news = true, true, k.looked
	}
	k.away = slices.DeleteFunc(k.away, func(t awayTask) bool {
		due := back[t.task] || !t.pause.until.IsZero() && !t.pause.until.After(k.looked)
		if due {
			t.group.makeReady(t.task)
		}
		return due
	})
}
