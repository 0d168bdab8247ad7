// Package engine steps graphs. It knows neither NATS nor Redis: a run reads a
// job's records and writes changes to a [Store].
//
// It has three layers:
//
//   - Decisions are pure functions over tables: task_table.go says what follows a try,
//     and effect_table.go what an effect does next.
//   - One loop a job (loop.go) owns the records, acts on the decisions and commits. A frame is
//     one graph being run (frame.go), a step is its tasks that run side by side
//     (step.go, dispatch.go), and a task is a node's visit, or one item of it (task.go).
//   - A try (try.go) runs a node's code on a goroutine of its own. It reaches the
//     job's records only by sending the loop a message.
package engine

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
)

// Job is one job as its store holds it.
type Job struct {
	Namespace, ID string
	Input         []byte
	Records       record.Records // Run takes it over
	// Started is when the job could first run. Limits.Time counts from here, and
	// a replay grants the time from here to Deadline again.
	Started, Deadline time.Time
	// TakenOver is set when the last worker vanished, perhaps in mid-call.
	TakenOver bool
}

// Options are a run's surroundings. Only Store and Clock are required.
type Options struct {
	Store  Store
	Clock  clock.Clock
	Random func() float64
	Graphs graph.Registry // where subgraphs are found
	Retry  failure.Policy
	Limits graph.Limits
	Gate   graph.Gate // without one, dependencies hold nothing back

	// ShortWait is the longest wait that is slept through. A longer one ends the run as Waiting.
	ShortWait time.Duration
	// Drain, once closed, lets running tries finish and starts no more.
	Drain <-chan struct{}

	// Observe gets each event. It is called from many goroutines and must not block.
	Observe func(events.Event)
	// Around wraps each try, for logs and traces. Its second result gets the try's error.
	Around func(context.Context, *graph.Try) (context.Context, func(error))
	// Abandoned gets +1 for a try that ignored its context, and -1 if it ever returns.
	Abandoned func(delta int)
	// AroundCall wraps each call that an effect makes. It must call call once.
	AroundCall func(e record.Effect, call func() (json.RawMessage, error)) (json.RawMessage, error)
	// Serial runs one task at a time, in declared order, which makes a test repeatable.
	Serial bool
}

// Result is how a call of Run ended.
type Result struct {
	Status  Status
	Output  json.RawMessage
	Failure *record.Failure
	Until   time.Time
	Err     error
	// State is the job's last merged state, or nil if the run did not get to read it.
	State *graph.State
	// Records are as the run left them. Pending is history that no commit has carried yet.
	Records record.Records
	Pending record.Batch
}

// Run steps the graph from the job's records until it ends or has to wait.
// Cancelling ctx stops it and spends no attempt.
func Run(ctx context.Context, g *graph.Graph, job Job, o Options) Result {
	if o.Random == nil {
		o.Random = rand.Float64
	}
	o.Limits = g.Limits.Inherit(o.Limits.Inherit(graph.DefaultLimits()))
	l := newLoop(ctx, g, job, o)
	defer l.close()

	result := l.runJob()
	result.Records = l.records
	l.journal.Flush(&result.Pending)
	return result
}

func (l *loop) runJob() Result {
	commands, err := l.records.Commands()
	if err == nil && len(commands) == 0 {
		var earlier *record.Failure
		if earlier, err = l.records.Failure(); earlier != nil {
			return l.conclude(failedWith(earlier), alreadyStored)
		}
	}
	if err != nil {
		return l.conclude(failedWith(err), l.commitFailure)
	}
	root, o := l.open(commands)
	if o.ends() {
		return l.conclude(o, l.commitFailure)
	}
	result := l.conclude(l.runRoot(root), l.commitFailure)
	result.State = root.State
	return result
}

// open reads the records, applies operators' commands, and returns the job's own frame.
func (l *loop) open(commands []record.Command) (*frame, outcome) {
	if err := l.index(); err != nil && !startsFresh(commands) {
		return nil, failedWith(err)
	}
	for _, c := range commands {
		if o := l.apply(c); o.ends() {
			return nil, o
		}
	}
	return l.openRoot()
}

// runRoot runs the job's own frame under the job's deadline.
func (l *loop) runRoot(root *frame) (o outcome) {
	ctx := l.ctx
	if l.deadline = deadlineOf(l.job, l.Limits.Time, l.budget.Renewed); !l.deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = l.Clock.WithTimeout(ctx, l.deadline.Sub(l.Clock.Now()), pastDeadline.asError())
		defer cancel()
	}
	l.start(ctx, root, func(ended outcome) { o = ended })
	l.serve()
	if o.status == aborted {
		return l.blameStep(root, failedWith(o.err))
	}
	return o.wakingBy(l.deadline)
}

// conclude turns the root's outcome into the run's result. store commits a failure, and returns it as stored.
func (l *loop) conclude(o outcome, store func(*record.Failure) (*record.Failure, error)) Result {
	switch {
	case o.status == Succeeded:
		return Result{Status: Succeeded, Output: o.output}
	case l.ctx.Err() != nil:
		return Result{Status: Stopped, Err: context.Cause(l.ctx)}
	case o.status != Failed:
		return Result{Status: o.status, Until: o.until, Err: o.err}
	}
	f, err := store(failureOf(o.err, l.Limits.ErrorBytes))
	if err != nil {
		return Result{Status: Stopped, Err: err}
	}
	return Result{Status: Failed, Failure: f, Err: f.Unwrap()}
}

func alreadyStored(f *record.Failure) (*record.Failure, error) { return f, nil }

// commitFailure stores the job's failure. An effect in doubt comes before whatever
// else went wrong, since an operator must deal with it first.
func (l *loop) commitFailure(f *record.Failure) (*record.Failure, error) {
	if f.Class == failure.Expired && l.ledger.uncertain("") {
		f.Uncertain = true
	}
	if doubt := l.ledger.doubt(""); doubt != nil && f.Class != failure.InDoubt {
		f = record.NewFailure(&failure.NodeError{Node: doubt.Node, Err: doubt.Doubt(f.Unwrap())}, l.Limits.ErrorBytes)
		f.Path, f.Uncertain = doubt.Path, true
	}
	return f, l.commit(l.records.Fail(f))
}
