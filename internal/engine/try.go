package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/base/inflight"
	"github.com/cairn/cairn/internal/base/stack"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/progress"
)

// grace is how long a try gets to notice that its context has ended.
const grace = 50 * time.Millisecond

var (
	errGoexit    = failure.New(failure.Panic, "the node ended its goroutine")
	errAbandoned = errors.New("the node ignored its context and was abandoned")
)

// try runs a node's code once, and is that code's graph.Runtime. An abandoned try
// outlives its step and even its run, so it holds copies, and reads nothing that the loop changes.
type try struct {
	info       graph.Try
	run        *run
	scope      *scope
	node       *graph.Node
	path       string
	name       string // the task's, as events have it
	unrecorded bool   // see frame
	// settling says that the job is being undone, and that the try is only to learn what the task has done.
	settling bool
	undo     *record.Undo // to be stored before the node runs, or nil
	// These two are from the job's record.Budget.
	probes, changes int
	// These are from the task's record.
	deferred  *failure.Summary
	restarts  int
	waitedFor *record.Wait // the wait for a dependency that is on record
	// earlier has the effects that the task's earlier tries have made.
	earlier        []trace
	returnedBefore []string // see record.Task's Returned
	labels         []byte   // the record of those that steps have given the job

	// Only the loop looks into these.
	step *step
	task *task

	stepCtx   context.Context
	limited   context.Context // stepCtx under the try's time limit
	limit     time.Duration   // or zero
	timer     *clock.Limit    // or nil
	observe   func(error)     // or nil
	hold      inflight.Hold
	callTimer atomic.Pointer[clock.Limit] // see limitCall
	text      atomic.Pointer[streaming]
	// These two are for limitSettling.
	unsettled   atomic.Int32
	endSettling context.CancelCauseFunc

	// mu guards the rest, since a node may call from several goroutines.
	mu           sync.Mutex
	tried        tried // its outcome is the first interrupt, which stands even if the node swallows it
	closed       bool
	returned     bool
	letIn        bool          // a dependency has let it call, so waitedFor is off the record
	acted        bool          // an effect has given it a result
	skippable    bool          // it has sent a call that it may pass over, and has no outcome for that
	watched      chan struct{} // nil until a watcher needs it; closed when the node returns
	used         []string      // the effects, questions, sleep and subgraph so far
	open         []openCall
	effectErrors []effectError
	sent         []progress.Call   // see Keep
	inEngine     int               // store calls and subgraphs under way
	calls        []context.Context // the time limits of the effect calls under way
	gate         *offerGate        // see Use
}

func (l *loop) startTry(s *step, task *task) {
	f, node := s.frame, task.group.node
	t := &try{
		run: l.run, scope: f.scope, node: node, path: task.path, name: f.label + task.name(), unrecorded: f.unrecorded, settling: s.settling,
		changes: l.budget.Changes(), probes: l.budget.Probes,
		deferred: task.record.Deferred, restarts: task.record.Restarts, returnedBefore: task.record.Returned,
		earlier: l.ledger.traces(task.path), labels: l.records[record.KeyLabels],
		step: s, task: task, stepCtx: s.ctx, tried: tried{wake: task.record.Wake},
	}
	t.info = graph.Try{
		View: f.view(task.group.due.Error), Graph: f.graph, Node: f.label + node.Name, NodeName: node.Name, Path: task.path, Routing: s.routing,
		Attempt: task.record.Attempts + 1, Item: task.item, Index: task.index, Limits: f.limits, Runtime: t,
		Acted: l.ledger.acted(task.path), Keeps: f.keeps, Undone: s.undone, Format1: l.job.Format == 1,
		Undoable: s.settling || !f.undoing && !s.routing && (f.undoable || node.Undo != ""),
	}
	if t.info.Undoable && !s.settling && !f.graph.Inner {
		t.undo = l.nextUndo(t)
	}
	if w := task.record.Wait; w != nil && w.Reason == progress.Dependency {
		t.waitedFor = w
	}
	if s.tasks > 1 {
		t.tried.began = l.Clock.Now()
	}
	ctx := t.prepare(task.record.Deadline)
	lone := t.limit == 0 && s.ctx == l.ctx && !s.settling
	if lone {
		l.lone = t
	}
	go t.execute(ctx, lone)
}

// prepare sets the try's time limit, and returns the context for its node.
func (t *try) prepare(storedDeadline time.Time) context.Context {
	var left time.Duration
	t.limit, left = t.timeLimit(storedDeadline)
	t.limited = graph.WithTry(t.stepCtx, &t.info)
	if t.limit > 0 {
		t.limited, t.timer = t.run.Clock.WithLimit(t.limited, left)
	}
	if t.settling {
		t.limited, t.endSettling = context.WithCancelCause(t.limited)
		t.unsettled.Store(1) // for the call below
		for _, e := range t.earlier {
			if e.open {
				t.unsettled.Add(1)
			}
		}
		t.limitSettling()
	}
	ctx := t.limited
	if t.run.Around != nil {
		ctx, t.observe = t.run.Around(ctx, &t.info)
	}
	return ctx
}

// execute runs the node, and reports how the try ended. If the node
// ignores the end of its context, a watcher reports in its place.
func (t *try) execute(ctx context.Context, watchedByLoop bool) {
	stack.Grow()
	if t.timer != nil {
		defer t.timer.Release()
	}
	if t.settling {
		defer t.endSettling(errTryOver)
	}
	if !watchedByLoop {
		unwatch := context.AfterFunc(t.limited, t.watch)
		defer unwatch()
	}
	var writes []graph.Write
	err := errGoexit
	defer func() {
		t.markReturned()
		if t.close() {
			t.report(writes, err)
		}
	}()
	err = guard(func() (err error) {
		writes, err = t.workWithin(ctx, t.run.Middleware)
		return err
	})
}

// report sends the loop how the try ended.
func (t *try) report(writes []graph.Write, err error) {
	if t.conclude(writes, t.run.hide(err)); t.observe != nil {
		t.observe(t.tried.asError())
	}
	if t.tried.status == Succeeded || t.tried.waits() {
		t.endText()
	}
	t.run.post(t.ended)
}

func (t *try) ended(l *loop) {
	if l.lone == t {
		l.lone = nil
	}
	if t.info.Keeps {
		l.keepStep(t, &t.tried)
	}
	if len(t.tried.bills) > 0 {
		l.keepBills(t)
	}
	l.tryEnded(t.step, t.task, &t.tried)
	// Its bytes count as the job's once they are stored.
	if len(l.afterCommit) > 0 && l.Account.Counted() {
		l.write(record.Batch{}, func(error) { l.Account.Release(&t.hold) })
	} else {
		l.Account.Release(&t.hold)
	}
}

// update changes what the try leaves behind, unless it is over. From then on, that is read without the lock.
func (t *try) update(change func(*tried)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.closed {
		change(&t.tried)
	}
}

// timeLimit returns the try's limit and how much of it is left. A subgraph's
// try spans waits and workers, so its deadline is stored.
func (t *try) timeLimit(storedDeadline time.Time) (limit, left time.Duration) {
	switch {
	case t.info.Routing:
		return t.node.Router.Timeout, t.node.Router.Timeout
	case t.node.Subgraph == "" || t.node.Timeout == 0:
		return t.node.Timeout, t.node.Timeout
	}
	now := t.Now()
	t.tried.deadline = clock.Earlier(storedDeadline, now.Add(t.node.Timeout))
	return t.node.Timeout, t.tried.deadline.Sub(now)
}

func (t *try) work(ctx context.Context) (writes []graph.Write, err error) {
	// A node of a Go graph works on a copy of the state, unless it has an item.
	if t.info.Graph.Zero != nil && t.info.Index < 0 {
		if _, err := t.Reserve(ctx, inflight.PerByte*t.info.State.Size()); err != nil {
			return nil, err
		}
	}
	switch {
	case t.info.Routing:
		to, err := t.node.Router.Pick(ctx, t.info.View)
		if err != nil {
			return nil, err
		}
		return nil, t.Goto(to...)
	case t.node.Uses == "", t.settling && t.knowsAll():
		return t.runNode(ctx)
	}
	err = t.Use(ctx, t.node.Uses, func() (err error) {
		writes, err = t.runNode(ctx)
		return err
	})
	return writes, err
}

func (t *try) runNode(ctx context.Context) ([]graph.Write, error) {
	if t.undo != nil {
		if err := t.storeUndo(); err != nil {
			return nil, err
		}
	}
	if t.node.Run == nil {
		return nil, nil
	}
	writes, err := t.node.Run(ctx, &t.info)
	if u := t.info.Undone; u != nil && len(u.Effects) == 0 && errors.Is(err, graph.ErrNoSuchEffect) {
		return nil, nil // the task has finished without a call, so this undo has nothing to take back
	}
	return writes, err
}

// watch abandons a try whose context has ended, unless it returns in time.
func (t *try) watch() {
	returned := make(chan struct{})
	t.mu.Lock()
	late := t.returned
	t.watched = returned
	t.mu.Unlock()
	if late {
		return
	}
	// Twice idle in a row, so that a node gets a full grace after its call returns.
	for wasBusy := t.busy(); ; {
		select {
		case <-returned:
			return
		case <-t.run.Clock.After(grace):
		}
		busy := t.busy()
		if !busy && !wasBusy {
			break
		}
		wasBusy = busy
	}
	if !t.close() {
		return
	}
	if count := t.run.Abandoned; count != nil {
		count(+1)
		defer func() {
			<-returned
			count(-1)
		}()
	}
	t.report(nil, errAbandoned)
}

func (t *try) markReturned() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.returned = true; t.watched != nil {
		close(t.watched)
	}
}

// busy reports whether the try is in something that must get to finish.
func (t *try) busy() bool {
	if t.run.givenUp() {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.inEngine > 0 || slices.ContainsFunc(t.calls, func(limit context.Context) bool { return limit.Err() == nil })
}

// close makes the try's methods refuse. It reports whether it was first, and so must report the try's end.
func (t *try) close() (first bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	first, t.closed = !t.closed, true
	return first
}

// conclude turns what the node returned into the try's outcome.
func (t *try) conclude(writes []graph.Write, err error) {
	ranOut := t.timer != nil && t.timer.Err() != nil && t.stepCtx.Err() == nil
	t.mu.Lock()
	result, open, skippable := &t.tried, t.open, t.skippable
	if last := len(t.effectErrors) - 1; last >= 0 {
		result.effectError = t.effectErrors[last].err
	}
	t.open, result.reached = nil, t.used
	t.mu.Unlock()

	result.writes = writes
	if !result.ends() {
		result.outcome = outcomeOf(err)
	}
	if result.overran && result.status == Failed {
		result.outcome = goesNoFurther
	}
	if ranOut {
		result.outcome = timedOut(result.outcome, t.limit)
	}
	// The next try passes the call over. Its lack of an outcome is no failure of the node's.
	if skippable && result.status == Failed && (ranOut || len(open) > 0) {
		result.outcome = waitsUntil(t.Now())
	}
	result.landsBy, result.returned = landsBy(open), t.returnedErrors(err)
	if name, otherBuild := t.skippedEffect(); otherBuild {
		result.dropped = name
	}
	result.outcome = result.wakingBy(result.deadline)
}

// timedOut is the outcome of a try that passed its time limit, whatever it returned.
func timedOut(o outcome, limit time.Duration) outcome {
	switch {
	case o.down:
		return o
	case o.interrupts():
		o.err = nil
	}
	return failedWith(&failure.Error{Class: failure.Timeout, Message: fmt.Sprintf("timed out after %s", limit), Err: o.err})
}
