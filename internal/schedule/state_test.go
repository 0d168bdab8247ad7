package schedule

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

var midnight = at("2030-01-01T00:00:00Z")

func hour(h float64) time.Time { return midnight.Add(time.Duration(h * float64(time.Hour))) }

// hourly is made at midnight, so its first time is hour 1.
func hourly(s Spec) *State {
	s.Name, s.Graph, s.Every = "s", "g", time.Hour
	return must(New(s.WithDefaults(), midnight))
}

func (s *State) endAll(status string, now time.Time) {
	for _, r := range slices.Clone(s.Open) {
		s.End(s.ID(r), status, now)
	}
	s.Advance(now)
}

// want takes hours, as in "open 1 waiting 2 3 overlap 4-5".
func (s *State) want(t *testing.T, want string) {
	t.Helper()
	var got []string
	hours := func(at time.Time) string { return fmt.Sprint(at.Sub(midnight).Hours()) }
	for i, runs := range [][]Run{s.Open, s.Waiting} {
		if len(runs) > 0 {
			got = append(got, []string{"open", "waiting"}[i])
		}
		for _, r := range runs {
			got = append(got, hours(r.At))
		}
	}
	for _, k := range s.Skips {
		got = append(got, k.Reason, hours(k.From)+"-"+hours(k.To))
	}
	if strings.Join(got, " ") != want {
		t.Errorf("got %q; want %q", strings.Join(got, " "), want)
	}
}

func TestOverlap(t *testing.T) {
	for overlap, want := range map[string][2]string{
		OverlapSkip:  {"open 1 overlap 2-3", "overlap 2-3"},
		OverlapQueue: {"open 1 waiting 2 3", "open 2 waiting 3"},
		OverlapAllow: {"open 1 2 3", ""},
	} {
		s := hourly(Spec{Overlap: overlap})
		for h := range 4 {
			s.Advance(hour(float64(h)))
		}
		s.want(t, want[0])
		s.endAll(dead, hour(3.5)) // which holds up no other
		s.want(t, want[1])
	}
}

func TestCatchingUp(t *testing.T) {
	for _, c := range []struct {
		catchUp string
		back    float64
		want    string
	}{
		{CatchUpLatest, 3.5, "open 3 missed 1-2"},
		{CatchUpAll, 3.5, "open 1 waiting 2 3"},
		{CatchUpNone, 3.5, "missed 1-3"},
		{CatchUpNone, 3.01, "open 3 missed 1-2"},
		{CatchUpNone, 1.05, "open 1"},
	} {
		s := hourly(Spec{CatchUp: c.catchUp})
		s.Advance(hour(c.back))
		s.want(t, c.want)
	}
	s := hourly(Spec{CatchUp: CatchUpAll})
	s.Advance(hour(2.5))
	s.Advance(hour(3))
	s.want(t, "open 1 waiting 2 3")
}

func TestALongOutageIsCaughtUpInParts(t *testing.T) {
	s, runs := hourly(Spec{CatchUp: CatchUpAll}), 0
	for s.Advance(hour(1500.5)); len(s.Open) > 0; s.endAll(succeeded, hour(1500.5)) {
		if runs++; !s.Open[0].At.Equal(hour(float64(runs))) || len(s.Waiting) > MostRuns {
			t.Fatalf("run %d is for %s, and %d wait", runs, s.Open[0].At, len(s.Waiting))
		}
	}
	if runs != 1500 || len(s.Skips) > 0 {
		t.Errorf("%d runs, and the skips %v", runs, s.Skips)
	}
}

func TestJitterSpreadsSchedulesAndSkipsNoTime(t *testing.T) {
	quarters := map[int]int{}
	for i := range 400 {
		s := hourly(Spec{Jitter: time.Hour, CatchUp: CatchUpNone})
		s.Name = fmt.Sprint("customer-", i)
		quarters[int(s.WakeAt().Sub(hour(1))/(15*time.Minute))]++
		for h := range 3 {
			due := s.WakeAt()
			s.Advance(due.Add(-time.Millisecond))
			s.want(t, "")
			s.Advance(due)
			s.want(t, fmt.Sprint("open ", h+1))
			s.endAll(succeeded, due)
		}
	}
	if len(quarters) != 4 || min(quarters[0], quarters[1], quarters[2], quarters[3]) < 70 {
		t.Errorf("by quarter of an hour: %v", quarters)
	}
}

func TestAPauseSkipsItsTimesAndABackfillRunsThemOnce(t *testing.T) {
	s := hourly(Spec{CatchUp: CatchUpAll})
	s.Advance(hour(1))
	s.endAll(succeeded, hour(1))
	s.SetPause("ana", hour(1.5))
	if s.Advance(hour(3)); !s.WakeAt().IsZero() || !s.FailingFrom().IsZero() {
		t.Error("a paused schedule wakes, or fails")
	}
	s.SetPause("", hour(3.5))
	s.Advance(hour(3.5))
	s.want(t, "paused 2-3")
	for _, want := range [][2]int{{3, 1}, {0, 4}} {
		if added, fired, err := s.Backfill(hour(0), hour(9), false, hour(3.5)); len(added) != want[0] || fired != want[1] || err != nil {
			t.Errorf("%d added, %d fired before (%v); want %v", len(added), fired, err, want)
		}
	}
	s.Advance(hour(4))
	s.want(t, "open 0 waiting 2 3 4 paused 2-3")
	if again, _, _ := s.Backfill(hour(1), hour(1), true, hour(4)); s.ID(again[0]) != "s@2030-01-01T01:00:00Z+1" {
		t.Errorf("a second run has the id %s", s.ID(again[0]))
	}
	if _, _, err := s.Backfill(hour(-2000), hour(0), false, hour(4)); err == nil || len(s.Waiting) != 4 {
		t.Errorf("too long a backfill gave %v, and %d runs wait", err, len(s.Waiting))
	}
}

func TestAPauseTakesOnlyItsOwnTimes(t *testing.T) {
	s := hourly(Spec{CatchUp: CatchUpAll})
	s.SetPause("ana", hour(2.5)) // in an outage
	s.Advance(hour(2.5))
	s.want(t, "waiting 1 2")
	s.SetPause("", hour(3.5))
	s.Advance(hour(3.5))
	s.want(t, "open 1 waiting 2 paused 3-3")

	s = hourly(Spec{Jitter: time.Hour})
	due := s.WakeAt()
	s.SetPause("ana", hour(1))
	s.SetPause("", due.Add(-time.Millisecond))
	s.Advance(due)
	s.want(t, "open 1")
}

func TestABackfillKnowsWhatFiredUnderEarlierTimes(t *testing.T) {
	s := hourly(Spec{Overlap: OverlapQueue, CatchUp: CatchUpAll})
	every := func(d time.Duration) {
		spec := s.Spec
		if spec.Every = d; s.Replace(spec, hour(3.1)) != nil {
			t.Fatal(d)
		}
	}
	every(45 * time.Minute) // with one run open, and two waiting
	for len(s.Open) > 0 {
		s.endAll(succeeded, hour(3.1))
	}
	every(30 * time.Minute)
	_, _, _ = s.Backfill(hour(1), hour(3), false, hour(3.1))
	s.want(t, "waiting 1.5 2.5")
	for i := range 2 * keptEras {
		every(time.Duration(2+i) * time.Hour)
		s.markFired(s.times.Next(hour(-200)))
	}
	every(time.Hour)
	if added, _, _ := s.Backfill(hour(1), hour(3), false, hour(3.1)); len(added) > 0 || len(s.Eras) > keptEras {
		t.Errorf("after many changes, with %d eras, a backfill repeats %v", len(s.Eras), added)
	}
}

func TestHealth(t *testing.T) {
	s := hourly(Spec{})
	wantFrom := func(want time.Time) {
		t.Helper()
		if !s.FailingFrom().Equal(want) {
			t.Errorf("it fails from %s; want %s", s.FailingFrom(), want)
		}
	}
	wantFrom(hour(2).Add(time.Minute)) // also if nothing ever fires it
	s.Advance(hour(1))
	s.Advance(hour(2))
	wantFrom(hour(2).Add(time.Minute))
	s.endAll(dead, hour(2))
	wantFrom(midnight)
	s.End("s@2030-01-01T01:00:00Z", succeeded, hour(2.5)) // after a replay
	wantFrom(hour(4).Add(time.Minute))
}

func TestEachTimeRunsOnceOrIsSkippedWhateverHappens(t *testing.T) {
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 0))
		pick := func(words ...string) string { return words[random.IntN(len(words))] }
		s := hourly(Spec{Overlap: pick("skip", "queue", "allow"), CatchUp: pick("latest", "all", "none"), Jitter: time.Duration(random.IntN(2)) * time.Hour})
		now, runs := midnight, map[string]int{}
		seen := map[string]bool{}
		step := func() {
			s.Advance(now)
			s = must(Parse(string(s.Encode())))
			for _, r := range s.Open {
				if run := s.ID(r) + r.Started.String(); !seen[run] {
					seen[run] = true
					runs[s.ID(r)]++
				}
			}
			if len(s.Open) > 1 && s.Overlap != OverlapAllow {
				t.Fatalf("seed %d: two runs are open", seed)
			}
		}
		for range 60 {
			now = now.Add([]time.Duration{time.Second, 20 * time.Minute, time.Hour, 3 * time.Hour}[random.IntN(4)])
			switch random.IntN(12) {
			case 0:
				s.SetPause(pick("ana", "", ""), now)
			case 1:
				s.SetRemoved(random.IntN(3) == 0, now)
			case 2:
				_, _, _ = s.Backfill(later(hour(1), now.Add(-8*time.Hour)), now, false, now)
			case 3, 4, 5, 6:
				s.endAll(pick(succeeded, dead), now)
			}
			step()
		}
		s.SetPause("", now)
		s.SetRemoved(false, now)
		for step(); len(s.Open) > 0; step() {
			s.endAll(succeeded, now)
		}
		for at := hour(1); at.Before(now.Add(-time.Hour)); at = at.Add(time.Hour) {
			skipped := slices.ContainsFunc(s.Skips, func(k Skip) bool { return !at.Before(k.From) && !at.After(k.To) })
			if n := runs[s.ID(Run{At: at})]; n > 1 || n == 0 && !skipped {
				t.Fatalf("seed %d: %s has had %d runs, and is skipped: %t", seed, at, n, skipped)
			}
		}
	}
}
