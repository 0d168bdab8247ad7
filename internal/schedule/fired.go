package schedule

import (
	"slices"
	"time"
)

// Past these bounds the oldest are joined, which errs towards a backfill that runs too little.
const keptSpans, keptEras = 100, 20

// span is times in a row that have fired.
type span struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
}

// era is what has fired under times that the schedule no longer has. With neither Cron nor Every, any time in its spans counts.
type era struct {
	Cron  string        `json:"cron,omitempty"`
	Zone  string        `json:"zone,omitempty"`
	Every time.Duration `json:"every,omitempty"`
	Fired []span        `json:"fired"`
}

func within(spans []span, at time.Time) bool {
	return slices.ContainsFunc(spans, func(f span) bool { return !at.Before(f.From) && !at.After(f.To) })
}

// endEra comes before the schedule gets other times, which may lie between those that have fired.
func (s *State) endEra() {
	for _, r := range s.Waiting {
		if r.Number == 0 {
			s.markFired(r.At)
		}
	}
	if len(s.Fired) > 0 {
		s.Eras, s.Fired = append(s.Eras, era{s.Cron, s.Zone, s.Every, s.Fired}), nil
	}
	if len(s.Eras) > keptEras {
		both := slices.Concat(s.Eras[0].Fired, s.Eras[1].Fired)
		from := slices.MinFunc(both, func(a, b span) int { return a.From.Compare(b.From) }).From
		to := slices.MaxFunc(both, func(a, b span) int { return a.To.Compare(b.To) }).To
		s.Eras = slices.Replace(s.Eras, 0, 2, era{Fired: []span{{from, to}}})
	}
}

// firedBefore returns a test of whether a time has had a run, or has one waiting.
func (s *State) firedBefore() func(time.Time) bool {
	earlier := make([]Times, len(s.Eras))
	for i, e := range s.Eras {
		earlier[i] = Times{every: time.Second}
		if times, err := (Spec{Cron: e.Cron, Zone: e.Zone, Every: e.Every}).Times(); err == nil {
			earlier[i] = times
		}
	}
	return func(at time.Time) bool {
		for i, e := range s.Eras {
			if within(e.Fired, at) && earlier[i].has(at) {
				return true
			}
		}
		return within(s.Fired, at) || slices.ContainsFunc(s.Waiting, func(r Run) bool { return r.Number == 0 && r.At.Equal(at) })
	}
}

// Taken notes that a run's id belongs to a job of an earlier schedule with this name, so that no new run gets it.
func (s *State) Taken(r Run) {
	if s.Numbers = max(s.Numbers, r.Number); r.Number == 0 {
		s.markFired(r.At)
	}
}

func (s *State) markFired(at time.Time) {
	if !s.times.has(at) { // its run has waited since an earlier era, which has it
		return
	}
	i, _ := slices.BinarySearchFunc(s.Fired, at, func(f span, at time.Time) int { return f.From.Compare(at) })
	s.Fired = slices.Insert(s.Fired, i, span{at, at})
	join := func(i int) {
		s.Fired[i].To = later(s.Fired[i].To, s.Fired[i+1].To)
		s.Fired = slices.Delete(s.Fired, i+1, i+2)
	}
	for _, i := range []int{i, i - 1} {
		if i >= 0 && i+1 < len(s.Fired) && !s.times.Next(s.Fired[i].To).Before(s.Fired[i+1].From) {
			join(i)
		}
	}
	if len(s.Fired) > keptSpans {
		join(0)
	}
}
