package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/inflight"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
)

// frame is one graph being run: the job's own, or a subgraph.
type frame struct {
	*scope
	record.Frame
	// unrecorded means that the tasks now due may have made keyed calls that are not on record.
	unrecorded bool

	// These are set when it starts.
	ctx   context.Context
	ended func(outcome)
}

// start runs a frame, and calls ended when it can go no further.
func (l *loop) start(ctx context.Context, f *frame, ended func(outcome)) {
	f.ctx, f.ended = ctx, ended
	l.frames++
	l.advance(f)
}

func (l *loop) end(f *frame, o outcome) {
	l.frames--
	f.ended(o)
}

// advance does what the frame's cursor says is next. Each branch comes back here, or ends the frame.
func (l *loop) advance(f *frame) {
	if f.parent == nil && len(f.graph.Labels) > 0 {
		l.label(f)
	}
	switch {
	case len(f.Cursor.Due) == 0:
		l.finish(f)
	case f.Cursor.Routing:
		l.route(f)
	default:
		l.runDue(f)
	}
}

// runDue runs the nodes that are due, and merges their writes.
func (l *loop) runDue(f *frame) {
	if o := l.checkLimits(f); o.ends() {
		l.stepFailed(f, o)
		return
	}
	s, o := l.plan(f.ctx, f)
	if o.ends() {
		l.stepFailed(f, o)
		return
	}
	if o := l.storePlan(s); o.ends() {
		l.end(f, o)
		return
	}
	l.startStep(s, func(o outcome) {
		if o.status == Succeeded {
			o = l.merge(s)
		}
		if o.ends() {
			l.stepFailed(f, o)
			return
		}
		l.advance(f)
	})
}

// storePlan stores what planning a step has found out about its fan-outs.
func (l *loop) storePlan(s *step) outcome {
	l.ride(s.numbering...)
	if len(s.withdrawn) > 0 {
		if err := l.commit(record.Batch{Delete: s.withdrawn}); err != nil {
			return stoppedBy(err)
		}
	}
	return outcome{}
}

// stepFailed takes any step that did not succeed. It ends the frame, unless that may begin a new thread.
func (l *loop) stepFailed(f *frame, o outcome) {
	cause, blamed := errors.AsType[*record.Failure](o.err)
	if o.status == Failed && blamed && f.graph.MayStartFresh(cause.Class, f.Cursor.FreshStarts) {
		if o = l.startFresh(f, cause); !o.ends() {
			l.save(f, func() { l.advance(f) })
			return
		}
	}
	if o.waits() && l.job.Format.SavesSpace() && f.Compact() {
		b := f.Take()
		b.Progress = false
		l.write(b, func(err error) {
			if err != nil {
				o = stoppedBy(err)
			}
			l.end(f, o)
		})
		return
	}
	l.end(f, o)
}

// finish ends a frame that has no node left to run.
func (l *loop) finish(f *frame) {
	output, o := l.output(f)
	if !o.ends() {
		if f.parent == nil { // no commit has counted the last step
			l.Account.Keep(l.size.weight + inflight.Weight(output))
		}
		l.end(f, outcome{status: Succeeded, output: output})
		return
	}
	// Storing the job's output would have committed its last step.
	l.saveIfChanged(f, func() { l.end(f, o) })
}

func (l *loop) output(f *frame) (json.RawMessage, outcome) {
	if f.graph.Output == nil {
		return f.State.JSON(), outcome{}
	}
	output, o := evaluate(f.ctx, func() (json.RawMessage, error) { return f.graph.Output(f.ctx, f.view(nil)) })
	if !o.ends() && len(output) > f.limits.StateBytes {
		o = failedWith(invalid("the output is %d bytes; the limit is %d", len(output), f.limits.StateBytes))
	}
	return output, o
}

// save commits the frame's cursor and changes, and then calls next. If the commit fails, the frame ends.
func (l *loop) save(f *frame, next func()) {
	l.write(f.Take(), func(err error) {
		if err != nil {
			l.end(f, stoppedBy(err))
			return
		}
		next()
	})
}

func (l *loop) saveIfChanged(f *frame, next func()) {
	if f.Unsaved() {
		l.save(f, next)
		return
	}
	next()
}

func (f *frame) view(caught *failure.Summary) graph.View {
	return graph.View{JobID: f.job.ID, ScheduledAt: f.job.scheduled(), State: f.State, Error: caught, Round: f.round}
}

func (l *loop) checkLimits(f *frame) outcome {
	c := &f.Cursor
	if c.Replays != l.budget.Replays {
		c.Replays, c.StepsBefore, c.VisitsBefore, c.FreshStarts = l.budget.Replays, c.Step, maps.Clone(c.Visits), 0
		for _, d := range c.Due {
			c.VisitsBefore[d.ID]--
		}
	}
	if f.graph.Inner {
		return outcome{}
	}
	if c.Step-c.StepsBefore >= f.limits.Steps {
		return l.blameStep(f, failedWith(structural("graph %q reached its limit of %d steps", f.graph.Name, f.limits.Steps)))
	}
	for _, d := range c.Due {
		if f.limits.Visits > 0 && d.Visit-c.VisitsBefore[d.ID] > f.limits.Visits {
			return l.blame(f, d, failedWith(structural("it reached the limit of %d visits", f.limits.Visits)))
		}
	}
	return outcome{}
}

// blame puts a failure that came from no try on a node's visit. Other outcomes pass as they are.
func (l *loop) blame(f *frame, d record.Due, o outcome) outcome {
	if o.status != Failed {
		return o
	}
	blamed := record.NewFailure(&failure.NodeError{Node: d.Node(), Err: o.err}, l.Limits.ErrorBytes)
	blamed.Path = f.TaskPath(d)
	l.note(blamed.Event(events.NodeFailed, f.label+d.Node()))
	return failedWith(blamed)
}

// blameStep blames the first node due, unless the failure names a node already.
func (l *loop) blameStep(f *frame, o outcome) outcome {
	if _, named := errors.AsType[*failure.NodeError](o.err); named || len(f.Cursor.Due) == 0 {
		return o
	}
	return l.blame(f, f.Cursor.Due[0], o)
}

// startFresh begins a new thread in memory, or returns why it cannot.
func (l *loop) startFresh(f *frame, cause *record.Failure) outcome {
	// The wedged task's own call has had its answer. Any other that is open would be repeated under a new key.
	if l.ledger.doubt(f.Path) != nil || l.unsettled(f.Path, cause.Path) {
		return failedWith(cause)
	}
	if limit, spent := l.retryLimit(); spent {
		return abortedBy(outOfRetries(limit, cause.Unwrap()))
	}
	l.countRetry()
	input := f.State.JSON()
	if build := f.graph.FreshStart.Input; build != nil {
		var o outcome
		input, o = evaluate(f.ctx, func() (json.RawMessage, error) { return build(f.ctx, f.view(cause.Safe())) })
		if o.status == Failed && !f.graph.Inner { // whose user has asked for no fresh start
			o.err = fmt.Errorf("building the fresh start: %w", o.err)
		}
		o = l.blameStep(f, o)
		if o.ends() {
			return o
		}
	}
	l.learnSecrets(f.graph, input)
	state, err := f.parseInput(input)
	if err != nil {
		return l.blameStep(f, failedWith(err))
	}
	old := f.Cursor
	l.dropTasks(f)
	l.begin(f, state, record.Cursor{Thread: old.Thread + 1, FreshStarts: old.FreshStarts + 1, Restarts: old.Restarts})
	event := cause.Event(events.FreshStart, f.label+cause.Node)
	event.Attempt = f.Cursor.FreshStarts + 1
	l.note(event)
	return outcome{}
}

// begin starts a thread in memory. from carries the counters that outlive threads.
func (l *loop) begin(f *frame, state *graph.State, from record.Cursor) {
	from.Version, from.Replays, from.Visits = f.graph.Version, l.budget.Replays, map[string]int{}
	f.Begin(from, state)
	f.schedule([]record.Choice{{To: f.graph.Start}}) // Compile has found every start node
	l.ride(l.records.Adopt(&f.Frame, f.graph)...)
}

// dropTasks deletes what the frame's tasks and their subgraphs left, except effects.
// That takes a scan of every record, so a subgraph leaves most of it to the root.
func (l *loop) dropTasks(f *frame) {
	if f.parent != nil {
		f.Drop(l.openUnder(f.Path)...)
		return
	}
	f.Drop(l.records.OfTasks()...)
}
