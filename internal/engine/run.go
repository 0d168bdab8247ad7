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
//     A job that is undone has no cursor to follow: unwind.go runs its steps.
//   - A try (try.go) runs a node's code on a goroutine of its own. It reaches the
//     job's records only by sending the loop a message.
package engine

import (
	"context"
	"encoding/json"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/base/inflight"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/progress"
)

// Job is one job as its store holds it.
type Job struct {
	Format        record.Format // the newest if zero
	Namespace, ID string
	Queue         string
	Input         []byte
	// Subgraphs has the versions that the job keeps of the graphs that it calls by name.
	Subgraphs map[string]int
	// Secret has its graph's secret fields as they were when it began.
	Secret  []string
	Labels  map[string]string // that it began with
	Records record.Records    // Run takes it over
	Unread  int               // the bytes of those that it lacks; see Records.Needed
	// Started is when the job could first run. Limits.Time counts from here, and
	// a replay grants the time from here to Deadline again.
	Started, Deadline time.Time
	// ScheduledAt is the nominal time of a schedule's run.
	ScheduledAt time.Time
	// TakenOver is set when the last worker vanished, perhaps in mid-call.
	TakenOver bool
}

func (j *Job) scheduled() *time.Time {
	if j.ScheduledAt.IsZero() {
		return nil
	}
	return &j.ScheduledAt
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
	// Without Mail, no signal comes. Without Offers or Enqueue, a node that offers a task or enqueues a job fails.
	Mail    Mail
	Offers  Offers
	Enqueue Enqueue
	// Account, if set, is the job's share of its worker's memory.
	Account *inflight.Account

	// Program tells one build of the nodes' code from another. Calls of two builds may send different requests.
	Program string

	// ShortWait is the longest wait that is slept through. A longer one ends the run as Waiting.
	ShortWait time.Duration
	// Drain, once closed, lets running tries finish and starts no more.
	Drain <-chan struct{}

	// Observe gets each event. It is called from many goroutines and must not block.
	Observe func(events.Event)
	// ObserveStep gets each step that the job keeps. It must not block.
	ObserveStep func(progress.Step)
	// ObserveBill gets each call to a model. It is called as Observe is.
	ObserveBill func(graph.Bill)
	// Around wraps each try, for logs and traces, and must not block. Its second result gets the try's error.
	Around func(context.Context, *graph.Try) (context.Context, func(error))
	// Middleware is the user's code around each try, the first outermost.
	Middleware []graph.Middleware
	// Abandoned gets +1 for a try that ignored its context, and -1 if it ever returns.
	Abandoned func(delta int)
	// AroundCall wraps each call that an effect makes. It must call call once.
	AroundCall func(ctx context.Context, e record.Effect, call func(context.Context) (graph.Result, error)) (graph.Result, error)
	// Serial runs one task at a time, in declared order, which makes a test repeatable. See turns.go for what a failure does then.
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
	// Cursor is where a job that succeeded stands, since no commit has its last step.
	Cursor *record.Cursor
	// Recap, if set, spares the final record of such a job the reading of Records.
	Recap *record.Recap
	// Records are as the run left them. Pending is what no commit has carried yet, such as history.
	Records record.Records
	Pending record.Batch
	// StoppedSiblings says, of a Serial run, that a failure ended a step of several tasks.
	StoppedSiblings bool
}

// Run steps the graph from the job's records until it ends or has to wait.
// Cancelling ctx stops it and spends no attempt.
func Run(ctx context.Context, g *graph.Graph, job Job, o Options) Result {
	l := newLoop(ctx, g, &job, &o)
	defer l.close()
	l.startJob()
	l.serve()
	return l.result()
}

// Start is Run for a caller with thousands of jobs, which cannot afford a stack for each while its call is out.
// It may return before the run has ended. The run then goes on through carryOn, which must call its argument on
// another goroutine. Whichever goroutine sees the run end calls ended.
func Start(ctx context.Context, g *graph.Graph, job *Job, o *Options, carryOn func(func()), ended func(Result)) {
	l := newLoop(ctx, g, job, o)
	serve := func() {
		if l.serve() {
			result := l.result()
			l.close()
			ended(result)
		}
	}
	l.resume = func() { carryOn(serve) }
	l.startJob()
	serve()
}

// startJob starts the job's own frame under the job's deadline, or sets l.ended.
func (l *loop) startJob() {
	commands, err := l.records.Commands()
	if l.records[record.KeyEnding] != nil {
		l.ended = l.acceptEnding(commands)
		return
	}
	if err == nil && len(commands) == 0 {
		if l.storedFailure, err = l.records.Failure(); l.storedFailure != nil {
			err = l.storedFailure
		}
	}
	if err != nil {
		l.ended = failedWith(err)
		return
	}
	if l.ended = l.open(commands); l.ended.ends() {
		return
	}
	if l.records[record.KeyUndoing] != nil {
		l.unwind()
	} else if l.root, l.ended = l.openRoot(); !l.ended.ends() {
		l.startRoot()
	}
}

func (l *loop) startRoot() {
	ctx := l.ctx
	if l.deadline = deadlineOf(l.job, l.Limits.Time, l.budget.Renewed); !l.deadline.IsZero() {
		ctx, l.releaseDeadline = l.Clock.WithTimeout(ctx, l.deadline.Sub(l.Clock.Now()), pastDeadline.asError())
		l.root.deadline = l.deadline
	}
	l.start(ctx, l.root, l.rootEnded)
}

// open reads the records, and applies operators' commands.
func (l *loop) open(commands []record.Command) outcome {
	if err := l.index(); err != nil && !startsFresh(commands) {
		return failedWith(err)
	}
	for _, c := range commands {
		if o := l.apply(c); o.ends() {
			return o
		}
	}
	return outcome{}
}

func (l *loop) rootEnded(o outcome) {
	if o.status == aborted {
		o = l.blameStep(l.root, failedWith(o.err))
	}
	if o.status == Failed && len(l.graph.UndoOn) > 0 {
		o = l.undoIfAsked(o)
	}
	l.ended = o.wakingBy(l.deadline)
}

// result turns the job's outcome into the run's result, and commits it if it is a new failure.
func (l *loop) result() Result {
	if l.ledger.offers > 0 && l.ctx.Err() == nil {
		l.recallAtEnd()
	}
	result := l.conclude(l.ended)
	if l.root != nil {
		result.State = l.root.State
	}
	result.Records, result.StoppedSiblings = l.records, l.stoppedSiblings
	// A run that was stopped may have counted a retry that it could not store.
	l.budgetChanged = l.budgetChanged && l.ctx.Err() == nil
	l.addRiders(&result.Pending)
	return result
}

func (l *loop) conclude(o outcome) Result {
	switch {
	case o.status == Succeeded:
		return Result{Status: Succeeded, Output: l.shownOutput(o.output), Cursor: &l.root.Cursor, Recap: l.recap()}
	case l.ctx.Err() != nil:
		return Result{Status: Stopped, Err: context.Cause(l.ctx)}
	case o.status == Undone:
		return l.undone()
	case o.status == Paused && len(l.questions) == 0:
		return Result{Status: Parked, Until: o.until}
	case o.status != Failed:
		return Result{Status: o.status, Until: o.until, Err: o.err}
	}
	f := failureOf(o.err, l.Limits.ErrorBytes)
	if l.storedFailure == nil {
		var err error
		if f, err = l.commitFailure(f); err != nil {
			return Result{Status: Stopped, Err: err}
		}
	}
	return Result{Status: Failed, Failure: f, Err: f.Unwrap()}
}

// commitFailure stores the job's failure. An effect in doubt comes before whatever
// else went wrong, since an operator must deal with it first.
func (l *loop) commitFailure(f *record.Failure) (*record.Failure, error) {
	if f.Class == failure.Expired && l.ledger.uncertain("") {
		f.Uncertain = true
	}
	if doubt := l.ledger.doubt(""); doubt != nil && f.Class != failure.InDoubt && l.records[record.KeyUndoing] == nil {
		f = record.NewFailure(&failure.NodeError{Node: doubt.Node, Err: doubt.Doubt(f.Unwrap())}, l.Limits.ErrorBytes)
		f.Path, f.Uncertain = doubt.Path, true
	}
	f.Message, f.Detail = l.mask.Load().Text(f.Message), l.mask.Load().Text(f.Detail)
	return f, l.commit(l.records.Fail(f))
}
