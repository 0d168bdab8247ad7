package sim

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/graph"
)

// Sweep runs a job undisturbed, and then once for each point at which its worker can die.
type Sweep struct {
	// Build returns the graph for one run, with fakes that remember no earlier one.
	Build func() graph.Source
	Job   Job
	// Ignore lists the fields of the state and the output that may differ between runs.
	Ignore []string
	// Verify, if set, judges each run when it has ended.
	Verify func(*Report) error
	// Pick, if set, chooses the points to try, given the undisturbed run's count of writes.
	Pick func(writes int) []Point
}

// Run returns the undisturbed result and the number of points tried. Its error
// is a *Finding for the first point that changes the outcome.
func (s Sweep) Run(ctx context.Context) (*Report, int, error) {
	s.Job.Start = cmp.Or(s.Job.Start, time.Now())
	want, err := run(ctx, s.Build(), s.Job, Point{})
	if err != nil {
		return nil, 0, err
	}
	if problems := s.check(want); len(problems) > 0 {
		return want, 0, &Finding{Problems: problems, got: want}
	}
	points := everyPoint(want.writes)
	if s.Pick != nil {
		points = s.Pick(want.writes)
	}
	// A second run with no crash comes first, so that chance is not blamed on a crash.
	for i, point := range append([]Point{{}}, points...) {
		got, err := run(ctx, s.Build(), s.Job, point)
		if err != nil {
			return want, i, err
		}
		if problems := append(differences(want, got, s.Ignore), s.check(got)...); len(problems) > 0 {
			return want, i, &Finding{Point: point, Problems: problems, want: want, got: got}
		}
	}
	return want, len(points), nil
}

func everyPoint(writes int) []Point {
	var points []Point
	for n := 1; n <= writes; n++ {
		points = append(points, Point{n, false}, Point{n, true})
	}
	return points
}

func (s Sweep) check(r *Report) []string {
	problems := repeats(r.Calls)
	if s.Verify != nil {
		if err := s.Verify(r); err != nil {
			problems = append(problems, "the test's own check failed: "+err.Error())
		}
	}
	return problems
}

// Finding is a run that went wrong.
type Finding struct {
	Point    Point
	Problems []string

	want, got *Report
}

func (f *Finding) Error() string {
	var text strings.Builder
	switch {
	case f.want == nil:
		text.WriteString("the run goes wrong even with no crash:\n")
	case f.Point.Write == 0:
		text.WriteString("two runs differ even with no crash:\n")
	default:
		side := map[bool]string{false: "before", true: "after"}[f.Point.After]
		fmt.Fprintf(&text, "a crash %s write %d of %d (%s) changes the outcome:\n", side, f.Point.Write, f.want.writes, f.got.crashed)
	}
	for _, problem := range f.Problems {
		text.WriteString("  - " + problem + "\n")
	}
	text.WriteString("the run: " + story(f.got.Events) + "\n" + f.advice())
	return strings.TrimSpace(text.String())
}

func (f *Finding) advice() string {
	switch {
	case f.want == nil:
		return ""
	case f.Point.Write == 0:
		return "Make new fakes each time the graph is built, and ignore fields that hold the time or chance."
	case f.got.Failure != nil && f.got.Failure.Uncertain:
		return "After a crash, a call that was cut off may have happened, so only a handler that names its classes takes the failure."
	}
	return "A node runs again after a crash. Put each call that changes something in idempotency.Do, under a\n" +
		"fixed name, and pass its key to the provider. Let fakes fail by attempt, not by count of calls."
}

// story tells a run in one line, keeping the part around the crash if it is long.
func story(list []events.Event) string {
	const around = 8
	var parts []string
	crash := 0
	for _, e := range list {
		switch e.Kind {
		case events.NodeCompleted:
			parts = append(parts, e.Node)
		case events.Retry:
			parts = append(parts, e.Node+" (retry)")
		case events.NodeFailed:
			parts = append(parts, fmt.Sprintf("%s (%s)", e.Node, e.Class))
		case events.TakenOver:
			crash = len(parts)
			parts = append(parts, "CRASH")
		case events.Resolved, events.Replayed:
			parts = append(parts, string(e.Kind))
		case events.JobEnded, events.JobPaused:
			parts = append(parts, e.Status)
		default:
		}
	}
	if len(parts) > crash+around+1 {
		parts = append(parts[:crash+around], "...")
	}
	if crash > around {
		parts = append([]string{"..."}, parts[crash-around:]...)
	}
	return strings.Join(parts, " > ")
}
