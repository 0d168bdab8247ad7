package sim

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
)

// Sweep runs a job undisturbed, and then once for each disturbance at each of its writes.
type Sweep struct {
	// Build returns the graph for one run, with fakes that remember no earlier one.
	Build func() graph.Source
	// Next, if set, returns the next release's graph, on the fakes of the last Build.
	Next func() graph.Source
	Job  Job
	// Ignore lists the fields of the state and the output that may differ between runs.
	Ignore []string
	// Verify, if set, judges each run that should have the undisturbed outcome, or has it. After
	// a deploy it judges a run that goes on to its end, if it passes both releases undisturbed.
	Verify func(*Report) error
	// VerifyCancelled, if set, judges each run that ends cancelled.
	VerifyCancelled func() error
	// Inspect, if set, gets the runs that Verify gets, and lists their problems in its own words.
	Inspect func(*Report) []string
	// Pick, if set, chooses which of the points to try.
	Pick func([]Point) []Point
}

// Run returns the undisturbed result and the number of points tried. Its error
// is a *Finding for the first point at which a run goes wrong.
func (s Sweep) Run(ctx context.Context) (*Report, int, error) {
	s.Job.Start = cmp.Or(s.Job.Start, time.Now())
	want, err := run(ctx, s.Build(), nil, s.Job, Point{})
	if err != nil {
		return nil, 0, err
	}
	if problems := slices.Concat(audit(want), s.verify(want), s.judgeCancelled(want, want)); len(problems) > 0 {
		return want, 0, &Finding{Problems: problems, got: want}
	}
	wantNext := want
	if s.Next != nil {
		s.Build()
		if wantNext, err = run(ctx, s.Next(), nil, s.Job, Point{}); err != nil {
			return want, 0, fmt.Errorf("the next release: %w", err)
		}
		wantNext.verified = len(s.verify(wantNext)) == 0
	}
	s.Job.reconcilesAtOnce = want.StoppedSiblings || wantNext.StoppedSiblings
	points := s.points(want)
	// A second undisturbed run comes first, so that chance is not blamed on a disturbance.
	for i, point := range append([]Point{{}}, points...) {
		var next graph.Source
		source := s.Build()
		if point.Disturbance == Deploy {
			next = s.Next()
		}
		got, err := run(ctx, source, next, s.Job, point)
		if err != nil {
			return want, i, err
		}
		if problems := s.judge(point.Disturbance, want, wantNext, got); len(problems) > 0 {
			return want, i, &Finding{Point: point, Problems: problems, want: want, got: got}
		}
	}
	return want, len(points), nil
}

func (s Sweep) points(undisturbed *Report) []Point {
	kinds := []Disturbance{Crash, Drain, Cancel, Day}
	if undisturbed.answers > 0 {
		kinds = append(kinds, Repeat)
	}
	if slices.ContainsFunc(s.Job.Cues, func(c Cue) bool { return c.Signal != nil }) {
		kinds = append(kinds, Early)
	}
	if s.Next != nil {
		kinds = append(kinds, Deploy)
	}
	var points []Point
	for _, kind := range kinds {
		for n := 1; n <= undisturbed.writes; n++ {
			points = append(points, Point{kind, n, false}, Point{kind, n, true})
		}
	}
	if s.Pick != nil {
		return s.Pick(points)
	}
	return points
}

// judge lists what is wrong with a disturbed run.
func (s Sweep) judge(d Disturbance, want, wantNext, got *Report) []string {
	problems, changed := audit(got), differences(want, got, s.Ignore)
	if problems = append(problems, s.judgeCancelled(want, got)...); d == Cancel {
		got.Missed = nil // it may have come before the job's own
	}
	switch {
	case d != "" && heldForARefusal(want, got):
		return problems
	case d != "" && d != Deploy && len(changed) > 0 && s.cancelsByTheClock() && LastEvent(got.Result).Status == "cancelled":
		// A crash can delay a call that must be reconciled, so that the cancel finds the job at an earlier place.
		return slices.Concat(problems, overpayments(got, want), strangeKeys(want.Calls, got.Calls))
	case d.keepsOutcome() || len(changed) == 0 && d != Deploy:
		return slices.Concat(changed, problems, s.verify(got))
	case d == Day: // time may rightly send a job another way
		return problems
	}
	problems = append(problems, overpayments(got, want, wantNext)...)
	if class := LastEvent(got.Result).Class; d == Cancel || class == failure.UnknownGraph || class == failure.InDoubt || got.Failure != nil && got.Failure.Dropped {
		return problems // it stopped, and says so
	}
	if got.Status != want.Status && got.Status != wantNext.Status {
		return append(problems, fmt.Sprintf("the job %s; undisturbed, it %s", describeEnding(got), describeEnding(wantNext)))
	}
	if problems = append(problems, underpayments(got, want, wantNext)...); wantNext.verified {
		got.Unused, got.Missed = nil, nil // a job that is half of each release may rightly pass a question by
		problems = append(problems, s.verify(got)...)
	}
	return problems
}

func (s Sweep) cancelsByTheClock() bool {
	return slices.ContainsFunc(s.Job.Cues, func(c Cue) bool { return c.Signal == nil && c.At.timed() })
}

// judgeCancelled lists what is wrong with a run that was cancelled. It may be in doubt, but no undo may fail.
func (s Sweep) judgeCancelled(want, got *Report) []string {
	switch last := LastEvent(got.Result); {
	case got.Status == engine.Failed && got.Records.Ends() != "" && want.Status != engine.Failed && last.Class != failure.InDoubt && last.Class != failure.UnknownGraph:
		return []string{"it cannot be undone: it " + describeEnding(got)}
	case last.Status == "cancelled" && s.VerifyCancelled != nil:
		if err := s.VerifyCancelled(); err != nil {
			return []string{"the test's own check of a cancelled job failed: " + err.Error()}
		}
	}
	return nil
}

// heldForARefusal reports whether a job is in doubt over a call that was cut off, and that its provider refuses in a
// way which may also be about the key. The graph is right then, as it is when an at-most-once call is cut off.
func heldForARefusal(want, got *Report) bool {
	effects, _ := got.Records.Effects() // damage is a finding of its own
	return slices.ContainsFunc(effects, func(e record.Effect) bool {
		return e.Held == record.KeyUsed && slices.ContainsFunc(want.Calls, func(c Call) bool { return c.Key() == e.Key() && c.refused() })
	})
}

func (s Sweep) verify(r *Report) (problems []string) {
	if s.Inspect != nil {
		problems = s.Inspect(r)
	}
	if s.Verify != nil {
		if err := s.Verify(r); err != nil {
			problems = append(problems, "the test's own check failed: "+err.Error())
		}
	}
	return problems
}
