// Package cairntest tests graphs in memory, with no server and no waiting.
//
// [Run] runs a job on a fake clock, so a week's sleep takes no time. [Sweep]
// runs it again and again, with a crash, a cancel, a signal, a deploy and more at
// every write in turn, and fails the test if any changes the outcome or pays twice. [Replay] runs a
// dead job from production on your own machine. To test with a real worker, use package workertest.
//
// Nodes and items take turns in declared order, so every run is repeatable and fakes need
// no locks. If one fails, those that a worker would have started beside it still get a try.
// Waits have no jitter unless a policy asks for it. A node's own time limit runs on the real clock.
package cairntest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/sim"
	"github.com/cairn/cairn/internal/typed"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/progress"
)

// Result is how a job ended. A job that fails does not fail the test: check Err.
type Result[S any] struct {
	// Err is nil if the job succeeded, [pipeline.ErrPaused] if it waits for an answer,
	// [pipeline.ErrWaiting] if it waits for a signal, and [ErrCancelled] if it was cancelled.
	Err error
	// Failure is the job's failure as an operator would see it, or nil.
	Failure *failure.Summary
	// State is the last state, however the job ended. Output is set if it succeeded.
	State  S
	Output json.RawMessage

	Nodes     []string        // the visits that completed, in order
	Waits     []time.Duration // before each retry
	Calls     []Call          // that effects made, in order
	Questions []string        // the names of those left open
	Events    []events.Event
	Elapsed   time.Duration // on the fake clock
	// Usage has what calls to models were billed for, by model.
	Usage map[string]progress.Usage

	// Undone has the nodes and items that were undone, in that order: "ship[1]", "ship[0]", "charge".
	Undone []string
	// Unread has the names of the signals that were sent, and that no wait took.
	Unread []string
	// Children are the jobs that nodes enqueued, each with its ID, At and Input as a json.RawMessage. They do not run.
	Children []pipeline.Child
}

// ErrCancelled is the Err of a job that [Cancel] has ended.
var ErrCancelled = record.ErrCancelled

// Call is one call that an effect made.
type Call struct {
	Node, Effect, Key string
}

// Run runs one job to its end. It fails the test if the graph has a mistake, or
// if an [Answer] is refused or never asked for, or if the moment of a [Signal] or a [Cancel] never comes.
func Run[S any](t testing.TB, g *pipeline.Graph[S], input S, options ...Option) Result[S] {
	t.Helper()
	c := configureNew(t, &input, options)
	return runOnce(t, g, c)
}

// Replay continues a dead job from one line of `cairn dlq export`, as `cairn dlq
// replay` would. Finished nodes and recorded effects do not run again. Other
// effects are called under the job's real keys, so build g on fakes.
// [Happened] and [DidNotHappen] resolve a call that is in doubt, and [Secret] stands in for a value that the export hides.
func Replay[S any](t testing.TB, g *pipeline.Graph[S], exported []byte, options ...Option) Result[S] {
	t.Helper()
	c := configure(t, options)
	export, err := record.ParseExport(exported)
	must(t, err)
	built, err := graph.Build(g)
	must(t, err)
	export, err = export.Filled(c.secrets, built)
	if missing, ok := errors.AsType[record.GapsError](err); ok {
		err = fmt.Errorf("%w. Give each a stand-in value, as in cairntest.Secret(%q, value)", err, missing[0])
	}
	must(t, err)
	for _, r := range c.resolutions {
		export, err = export.Resolved(r.effect, r.happened, r.result, cmp.Or(c.job.Start, time.Now()))
		must(t, err)
	}
	c.job.Export = &export
	return runOnce(t, g, c)
}

func runOnce[S any](t testing.TB, g *pipeline.Graph[S], c config) Result[S] {
	t.Helper()
	if c.ignore != nil {
		t.Fatalf("cairntest: Ignore is only for Sweep")
	} else if c.next != nil {
		t.Fatalf("cairntest: NextRelease is only for Sweep")
	} else if c.cancelled != nil {
		t.Fatalf("cairntest: VerifyCancelled is only for Sweep")
	}
	result, err := sim.Run(context.Background(), g, c.job)
	must(t, err)
	must(t, c.check(result))
	return resultOf[S](t, result)
}

// Sweep runs the job undisturbed, and returns that result. Then it runs the job again for each
// disturbance just before and just after each write, and fails the test at the first that goes wrong:
//
//   - After a crash, a drain, a repeated answer, or a [Signal] that comes early and twice, the job must end the same way, in the same
//     state and under the same keys. Sweep plays the operator for an at-most-once call that was cut off.
//   - After a cancel, it must have paid nothing that it does not pay undisturbed. Its undos must
//     succeed, and each must pay something back if its node has paid. See [VerifyCancelled].
//   - After an outage of a day, it may be in doubt or go another way.
//   - After a deploy of the [NextRelease], it must stop visibly, or end as one of the
//     two releases does. It must pay only what one of them pays, and everyone whom both pay.
//
// In every run, each call must be on record, and no effect may pay twice. Money
// counts if a [Provider] moves it.
//
// build is called for each run, and must make new fakes each time. Use [Verify]
// to check what they saw.
func Sweep[S any](t testing.TB, build func() *pipeline.Graph[S], input S, options ...Option) Result[S] {
	t.Helper()
	c := configureNew(t, &input, options)
	result, points, err := sim.Sweep{
		Build: func() graph.Source { return build() }, Next: c.next, Job: c.job, Ignore: c.ignore, Verify: c.check, VerifyCancelled: c.checkCancelled,
	}.Run(context.Background())
	must(t, err)
	t.Logf("cairntest: nothing goes wrong at any of %d points", points)
	return resultOf[S](t, result)
}

func resultOf[S any](t testing.TB, r *sim.Report) Result[S] {
	t.Helper()
	result := Result[S]{Err: r.Err, Output: r.Output, Events: r.Events, Elapsed: r.Elapsed, Questions: openQuestions(r), Usage: r.Records.Usage()}
	switch r.Status {
	case engine.Paused:
		result.Err = pipeline.ErrPaused
	case engine.Parked:
		result.Err = pipeline.ErrWaiting
	}
	for _, u := range r.Records.ShownUndos(false) {
		if u.State.Ran() {
			result.Undone = append(result.Undone, u.Node)
		}
	}
	for _, s := range r.Unread {
		result.Unread = append(result.Unread, s.Name)
	}
	for _, c := range r.Children {
		result.Children = append(result.Children, pipeline.Child{Graph: c.Graph, Input: c.Input, ID: c.ID, Queue: c.Queue, At: c.At})
	}
	if r.Failure != nil {
		result.Failure = &r.Failure.Summary
	}
	if r.State != nil {
		var err error
		result.State, err = typed.Decode[S](r.State)
		must(t, err)
	}
	for _, e := range r.Events {
		if e.Kind == events.NodeCompleted {
			result.Nodes = append(result.Nodes, e.Node)
		}
		if e.Kind == events.Retry {
			result.Waits = append(result.Waits, e.Wait)
		}
	}
	for _, c := range r.Calls {
		result.Calls = append(result.Calls, Call{Node: c.Node, Effect: c.Name, Key: c.Key()})
	}
	return result
}

func openQuestions(r *sim.Report) []string {
	if r.Status != engine.Paused {
		return nil
	}
	var names []string
	questions, _ := r.Records.Questions() // the run has just read them
	for _, q := range questions {
		names = append(names, q.Name)
	}
	return names
}

// refusedAnswer finds an answer that met its schema and not its Go type, and left the job paused.
func refusedAnswer(r *sim.Report) error {
	for _, e := range r.Events {
		if e.Kind == events.EditRefused && r.Status == engine.Paused {
			return fmt.Errorf("node %q asked again, because %s", e.Node, e.Message)
		}
	}
	return nil
}

func unusedAnswers(r *sim.Report) error {
	switch {
	case len(r.Unused) == 0:
		return nil
	case r.Status == engine.Paused:
		return fmt.Errorf("an answer to %q was never asked for; the job waits for %q", r.Unused[0], openQuestions(r))
	case r.Err != nil:
		return fmt.Errorf("an answer to %q was never asked for; the job failed: %w", r.Unused[0], r.Err)
	}
	return fmt.Errorf("an answer to %q was never asked for", r.Unused[0])
}

func missedCues(r *sim.Report) error {
	switch waits := sim.OpenWaits(r.Records); {
	case len(r.Missed) == 0:
		return nil
	case len(waits) > 0:
		return fmt.Errorf("%v never came; the job waits for %q under the key %q", r.Missed[0], waits[0].Names, waits[0].Key)
	case r.Err != nil:
		return fmt.Errorf("%v never came; the job ended first: %w", r.Missed[0], r.Err)
	}
	return fmt.Errorf("%v never came; the job ended first", r.Missed[0])
}

// configureNew is configure for a job that begins from its input.
func configureNew[S any](t testing.TB, input *S, options []Option) config {
	t.Helper()
	c := configure(t, options)
	if c.resolutions != nil {
		t.Fatalf("cairntest: Happened and DidNotHappen are only for Replay")
	} else if len(c.secrets) > 0 {
		t.Fatalf("cairntest: Secret is only for Replay")
	}
	var err error
	c.job.Input, err = typed.EncodeState(input)
	must(t, err)
	return c
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("cairntest: %v", err)
	}
}
