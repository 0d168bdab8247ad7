package deadletter

import (
	"cmp"
	"fmt"

	"github.com/cairn/cairn/internal/record"
)

// How far a rollout may go. Everything in this file is pure.

const (
	firstWindow  = 5
	widestWindow = 1000
	mostDeaths   = 100
)

// pace is a rollout's counts, as its decisions need them.
type pace struct {
	untouched, retracing int
	passed, died         int
	replayed             int
}

func paceOf(r *record.Rollout) pace {
	c := r.Counts
	p := pace{
		untouched: c[record.Untouched], retracing: c[record.Handing] + c[record.Retracing],
		passed: c[record.Passed] + c[record.Succeeded] + c[record.Undone], died: c[record.DiedAgain],
	}
	p.replayed = c[record.Retracing] + p.passed + p.died + c[record.Ended]
	return p
}

// proving reports whether the rollout waits for canaries that were asked for, which must end or pause.
func proving(r *record.Rollout) bool { return r.Canary > 0 && !r.Proven }

// window is how many jobs may be short of the place where they died. Two that get past it make room for one
// more, and a death takes its own place away for good. So a cause that comes back kills at most
// half as many as have passed, and the window closes if over a third die.
func window(r *record.Rollout) int {
	p := paceOf(r)
	w := max(firstWindow, r.Canary) + p.passed/2 - p.died
	if r.HaltAfter > 0 { // the operator has said how many may die
		w = max(w, firstWindow)
	}
	return min(w, widestWindow)
}

// room is how many jobs may be handed over now.
func room(r *record.Rollout) int {
	p := paceOf(r)
	free := window(r) - p.retracing
	switch {
	case r.Halt != "" || r.StoppedBy != "":
		return 0
	case proving(r): // one that was refused or cancelled proves nothing, so another takes its place
		free = r.Canary - p.retracing - p.passed - p.died
	case r.AtOnce:
		free = widestWindow
	}
	return max(min(free, p.untouched, widestWindow), 0)
}

// judge notes that the canaries have passed, or that the rollout must halt.
func judge(r *record.Rollout) {
	p := paceOf(r)
	switch {
	case r.StoppedBy != "":
	case r.Halt != "" && !proving(r): // jobs that were under way may have died since
		r.Halt = p.deaths("replayed jobs")
	case r.Halt != "", proving(r) && p.retracing > 0:
	case proving(r) && p.died > 0:
		r.Halt = p.deaths("canaries")
	case proving(r):
		r.Proven = p.passed >= r.Canary || p.untouched == 0
	case p.untouched == 0:
	case p.died >= cmp.Or(r.HaltAfter, mostDeaths), !r.AtOnce && window(r) <= 0, r.HaltAfter == 0 && p.died >= 20 && 2*p.died > p.replayed:
		r.Halt = p.deaths("replayed jobs")
	}
}

func (p pace) deaths(of string) string {
	return fmt.Sprintf("%d of %d %s died again", p.died, p.replayed, of)
}

func stateOf(r *record.Rollout) RolloutState {
	switch c := r.Counts; {
	case r.Halt != "":
		return Halted
	case r.StoppedBy != "":
		return Stopped
	case c[record.Untouched]+c[record.Handing] > 0:
		return Replaying
	case c[record.Retracing]+c[record.Passed] > 0:
		return Settling
	}
	return Finished
}
