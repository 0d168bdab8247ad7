package schedule

import (
	"cmp"
	"hash/fnv"
	"slices"
	"strconv"
	"time"
)

const (
	// A time counts as missed once it is late by a tenth of the way to the next, within these bounds.
	leastGrace, mostGrace = 3 * time.Second, 5 * time.Minute
	// An open run's job is read after a quarter of its age, within these bounds. Its worker usually reports its end first.
	soonestLook, latestLook = 2 * time.Second, time.Hour
	// healthGrace keeps a schedule with short intervals from counting as failing over one slow run.
	healthGrace = time.Minute
)

// due is when a time fires. Its jitter comes from its name, so every process finds the same.
func (s *State) due(at time.Time) time.Time {
	if s.Jitter < time.Millisecond {
		return at
	}
	h := fnv.New64()
	_, _ = h.Write([]byte(strconv.FormatInt(at.Unix(), 10) + s.Name)) // a hash takes everything
	return at.Add(time.Duration((h.Sum64()*0x9e3779b97f4a7c15>>16)%uint64(s.Jitter.Milliseconds())) * time.Millisecond)
}

func (s *State) late(at, now time.Time) bool {
	return now.Sub(s.due(at)) > min(max(s.times.Next(at).Sub(at)/10, leastGrace), mostGrace)
}

// HasDue reports whether Advance would decide a time.
func (s *State) HasDue(now time.Time) bool {
	return s.Stopped() == "" && len(s.Waiting) < MostRuns && !s.due(s.times.Next(s.Through)).After(now)
}

// Advance decides the times that are due, and opens the runs that may start.
func (s *State) Advance(now time.Time) {
	if s.HasDue(now) {
		s.decide(now)
	}
	room := 1
	if s.Overlap == OverlapAllow {
		room = MostRuns
	}
	s.Waiting = slices.DeleteFunc(s.Waiting, func(r Run) bool {
		if len(s.Open) >= room || s.Stopped() != "" && !r.asked() {
			return false
		}
		if r.Started, s.Owed = now, cmp.Or(s.Owed, now); r.Number == 0 {
			s.markFired(r.At)
		}
		if s.Open = append(s.Open, r); len(s.Open) == 1 {
			s.Looked = now
		}
		return true
	})
}

func (s *State) decide(now time.Time) {
	first := s.times.Next(s.Through)
	s.Owed = cmp.Or(s.Owed, first)
	if s.late(first, now) && s.CatchUp != CatchUpAll {
		s.skipMissed(now)
	}
	// Runs that make up for the past take their turns, and a time that comes meanwhile does not lose its own to them.
	overlapped := ""
	if unfinished := slices.Concat(s.Open, s.Waiting); s.Overlap == OverlapSkip && len(unfinished) > 0 &&
		!slices.ContainsFunc(s.Waiting, func(r Run) bool { return r.Cause == ByBackfill || r.Cause == ByCatchUp && s.CatchUp == CatchUpAll }) {
		overlapped = s.ID(unfinished[0])
	}
	for catchingUp := s.late(first, now); s.HasDue(now); {
		at := s.times.Next(s.Through)
		switch s.Through = at; {
		case catchingUp && s.CatchUp == CatchUpAll:
			s.Waiting = append(s.Waiting, Run{At: at, Cause: ByCatchUp})
		case overlapped != "":
			s.skip(Skip{From: at, To: at, Count: 1, Reason: Overlapped, Job: overlapped})
		case s.late(at, now):
			s.Waiting = append(s.Waiting, Run{At: at, Cause: ByCatchUp})
		default:
			s.Waiting = append(s.Waiting, Run{At: at})
		}
	}
}

// skipMissed skips the due times but the last, and that too if it is late and none is to be made up for.
func (s *State) skipMissed(now time.Time) {
	if last := s.lastDue(now); s.CatchUp == CatchUpNone && s.late(last, now) {
		s.skipUpTo(last, Missed)
	} else {
		s.skipUpTo(last.Add(-time.Second), Missed)
	}
}

// lastDue is the last undecided time whose jitter has passed, or zero.
func (s *State) lastDue(now time.Time) time.Time {
	_, last, _ := s.times.between(s.Through, now)
	if s.due(last).After(now) {
		_, last, _ = s.times.between(s.Through, last.Add(-time.Second))
	}
	return last
}

// LookAt is when the open runs' jobs should next be read, or zero if there are none.
func (s *State) LookAt() time.Time {
	if len(s.Open) == 0 {
		return time.Time{}
	} else if slices.ContainsFunc(s.Open, func(r Run) bool { return r.Sequence == 0 }) {
		return s.Looked.Add(soonestLook)
	}
	return s.Looked.Add(min(max(s.Looked.Sub(s.Open[0].Started)/4, soonestLook), latestLook))
}

// WakeAt is when the schedule next needs anything done, or zero if only an operator can give it anything.
func (s *State) WakeAt() time.Time {
	wake := s.LookAt()
	if next := s.due(s.times.Next(s.Through)); s.Stopped() == "" && len(s.Waiting) < MostRuns && (wake.IsZero() || next.Before(wake)) {
		return next
	}
	return wake
}

// FailingFrom is the time from which the schedule counts as failing, unless a run succeeds first. It is zero while it is stopped.
// It fails once a run has died, or once a time has come, and the next too, with no run succeeding.
func (s *State) FailingFrom() time.Time {
	switch {
	case s.Stopped() != "":
		return time.Time{}
	case s.Failed:
		return s.Created
	}
	return s.due(s.times.Next(cmp.Or(s.Owed, s.times.Next(s.Through)))).Add(healthGrace)
}
