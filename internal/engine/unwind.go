package engine

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
)

// A job is undone in two passes over its tasks that have undos, each from the latest to the first, one task at a time.
// The first settles them: it runs the node again where a call is open or a try was cut off, and lets it make no new call.
// The second runs the undo of each task that has done something.

// goesNoFurther ends a settling try where it would do something new.
var goesNoFurther = outcome{status: Paused, err: errors.New("the job is being undone, and does nothing new")}

// settleLimit is how long a settling try may go on once it has no call open. It only reads what is on record, unless
// its node does slow work outside any effect, or waits for its context to end.
const settleLimit = 5 * time.Second

// limitSettling starts that time, if the try has got past each call that was open.
func (t *try) limitSettling() {
	if t.unsettled.Add(-1) != 0 {
		return
	}
	go func() {
		select {
		case <-t.run.Clock.After(settleLimit):
			t.update(func(r *tried) { r.overran = true })
			t.endSettling(goesNoFurther.asError())
		case <-t.limited.Done():
		}
	}()
}

// undoIfAsked turns the job back if its graph names the failure's class. The next run undoes it, since this one may lack the job's past.
func (l *loop) undoIfAsked(o outcome) outcome {
	f := failureOf(o.err, l.Limits.ErrorBytes)
	// These say nothing against the job's work. A fix and a replay let it go on.
	_, misreads := errors.AsType[misread](o.err)
	if !l.graph.UndoesOn(f.Class) || misreads || record.IsDamage(o.err) || f.Dropped || errors.Is(o.err, errErased) {
		return o
	}
	f.Message, f.Detail = l.mask.Load().Text(f.Message), l.mask.Load().Text(f.Detail)
	if err := l.turnBack(f.Event(events.Undoing, f.Node), f, record.Batch{}); err != nil {
		return stoppedBy(err)
	}
	return waitsUntil(l.Clock.Now())
}

// acceptEnding begins to undo a job that was cancelled or discarded. Commands that no worker has carried out are void.
func (l *loop) acceptEnding(commands []record.Command) outcome {
	_ = l.index()                   // unwind reports any damage
	cause, _ := l.records.Failure() // and a damaged failure is no reason to leave work standing
	ending := l.records.Ending()
	ending.Kind = l.records.Ends()
	b := record.Batch{Delete: []string{record.KeyEnding, record.KeyFailure}}
	for _, c := range commands {
		b.Delete = append(b.Delete, c.Refused("").Delete...)
	}
	if err := l.turnBack(ending, cause, b); err != nil {
		return stoppedBy(err)
	}
	l.unwind()
	return l.ended
}

// turnBack commits that the job will never go forward again. Its undos get a budget of their own.
func (l *loop) turnBack(why events.Event, cause *record.Failure, b record.Batch) error {
	l.note(why)
	l.budget.Retries, l.budgetChanged = 0, true
	b.Delete = append(b.Delete, l.openOf(func(string) bool { return true })...)
	b.Put, b.Progress = append(b.Put, record.Undoing{Ends: why.Kind, Cause: cause}.Record()), true
	return l.commit(b)
}

// unwinding is one run's way back.
type unwinding struct {
	*loop
	loaded map[string]*frame
	edited []string // see record.Undoing
}

// unwind sets l.ended when the job is undone, or can go no further.
func (l *loop) unwind() {
	u := &unwinding{loop: l, loaded: map[string]*frame{}}
	l.frames++
	// A task that has an undo is told to stop by its beat, and its outcome is awaited.
	if err := l.recall("", func(e *entry) record.Recall { return l.recallOf(e, !e.Offer.Undoing) }); err != nil {
		u.stop(stoppedBy(err))
		return
	}
	undoing, errUndoing := l.records.Undoing()
	all, err := l.records.Undos()
	if u.edited = undoing.Edited; cmp.Or(errUndoing, err) != nil {
		u.stop(failedWith(cmp.Or(errUndoing, err)))
		return
	}
	l.root, _ = u.frame("") // a task that needs it reports why there is none
	u.settleEach(all)
}

func (u *unwinding) stop(o outcome) {
	u.frames--
	u.ended = o
}

func (l *loop) undone() Result {
	result := Result{Status: Undone}
	if undoing, _ := l.records.Undoing(); undoing.Cause != nil && undoing.Ends != events.Cancelled { // unwind has read it
		result.Failure, result.Err = undoing.Cause, undoing.Cause.Unwrap()
	}
	return result
}

func (u *unwinding) settleEach(rest []record.Work) {
	for i, w := range rest {
		open := u.hasOpenCall(w.Path)
		if w.Settled && !open {
			continue
		}
		s, o := u.settlingStep(w.Undo)
		if o.ends() && open {
			u.stop(o)
			return
		} else if s != nil {
			u.runStep(s, func() record.Batch { return record.Batch{} }, func() { u.settleEach(rest[i+1:]) })
			return
		}
	}
	if err := u.recall("", func(e *entry) record.Recall { return recallAllUnless(record.InUndo(e.Path)) }); err != nil {
		u.stop(stoppedBy(err))
		return
	}
	all, err := u.records.Undos()
	if err != nil {
		u.stop(failedWith(err))
	} else if i := slices.IndexFunc(all, func(w record.Work) bool { return len(w.Open) > 0 }); i >= 0 {
		u.stop(u.hold(all[i].Open[0]))
	} else if err := u.changeKeys(record.Standing(all), record.Effect.Withheld); err != nil {
		u.stop(stoppedBy(err))
	} else {
		u.undoEach(all)
	}
}

// settlingStep returns nil for a task that cannot run again as it was.
func (u *unwinding) settlingStep(w record.Undo) (*step, outcome) {
	f, o := u.frame(record.FrameOf(w.Path))
	if o.ends() {
		return nil, o
	}
	node := f.graph.Node(record.NodeOf(w.Path))
	if node == nil {
		return nil, missingNode(f, record.NodeOf(w.Path))
	}
	state := f.State
	due := slices.ContainsFunc(f.Cursor.Due, func(d record.Due) bool { return f.TaskPath(d) == record.VisitOf(w.Path) })
	if snapshot := u.records.Snapshot(w.Path); snapshot != nil {
		var err error
		if state, err = graph.ParseState(snapshot); err != nil {
			return nil, failedWith(structural("the checkpoint is damaged: the state that node %q was given is %v", w.Node, err))
		}
		state = f.graph.Adopt(state)
	} else if !due || f.Cursor.Routing {
		return nil, outcome{}
	}
	s, o := u.step(f, state, node, w, w.Path)
	if !o.ends() {
		s.settling = true
	}
	return s, o
}

// settle says how a settling try has ended. It gets another only while it has a call open, and has failed at that.
func (e *ending) settle(open bool) {
	passed := e.status == Succeeded || e.status == Paused && !errors.Is(e.err, withTakers.err)
	if passed && open && e.effectError != nil { // the node has dropped the call's error
		e.outcome, passed = failedWith(e.effectError), false
	}
	e.settled = passed || !open && (e.status == aborted || e.status == Failed && !e.cutOff.ends())
}

// knowsAll reports whether the task has effects, and the outcome of each. Settling it calls nobody, so no dependency need admit it.
func (t *try) knowsAll() bool {
	return len(t.earlier) > 0 && !slices.ContainsFunc(t.earlier, func(e trace) bool { return e.open })
}

// hold leaves an open call that no try has settled to an operator.
func (u *unwinding) hold(e record.Effect) outcome {
	if e.Skipped = false; e.Mode != graph.AtMostOnce {
		e.Held = record.Unreached
	}
	u.ride(e.Record())
	u.ledger.track(&e)
	f := record.NewFailure(&failure.NodeError{Node: e.Node, Err: e.Doubt(nil)}, u.Limits.ErrorBytes)
	f.Path, f.Uncertain = e.Path, true
	return failedWith(f)
}

func (u *unwinding) undoEach(rest []record.Work) {
	i := slices.IndexFunc(rest, record.Work.Due)
	if i < 0 {
		u.stop(outcome{status: Undone})
		return
	}
	w := rest[i]
	f, node, o := u.undoOf(w.Undo)
	if o.ends() {
		u.stop(o)
		return
	}
	s, o := u.step(f, u.stateFor(f, w.Undo), node, w.Undo, record.UndoPath(w.Path))
	if o.ends() {
		u.stop(o)
		return
	}
	if s.undone = w.Undone(); len(w.Happened) > 0 {
		s.frame.undoneAt = w.Happened[0].First
	}
	if w.Form != node.Form() {
		w.Form = node.Form()
		u.ride(w.Record())
	}
	u.runStep(s, func() record.Batch { return u.finishUndo(f, w, s.groups[0].tasks[0]) }, func() { u.undoEach(rest[i+1:]) })
}

// stateFor returns the frame's last state, with what a task has set as it left that. An operator's edit outranks both.
func (u *unwinding) stateFor(f *frame, w record.Undo) *graph.State {
	state, byField := f.State, map[string][]graph.Write{}
	for _, write := range w.Writes {
		byField[write.Field] = append(byField[write.Field], write)
	}
	for _, field := range u.edited {
		delete(byField, f.graph.Spelling(field))
	}
	for _, field := range slices.Sorted(maps.Keys(byField)) {
		if next, err := state.Apply(byField[field]); err == nil { // a later task may have given the field another shape
			state = next
		}
	}
	return state
}

// undoOf finds a task's undo: the one that its node names now, or else the one that it named then.
func (u *unwinding) undoOf(w record.Undo) (*frame, *graph.Node, outcome) {
	f, o := u.frame(record.FrameOf(w.Path))
	if o.ends() {
		return nil, nil, o
	}
	node := cmp.Or(nodeAt(f.graph, record.UndoPath(w.Path)), f.graph.Node(w.By))
	if node == nil {
		return nil, nil, unfit(f, fmt.Sprintf("this worker has no node %q in graph %q, which undoes node %q", w.By, f.graph.Name, w.Node))
	}
	if node.Form() != w.Form && u.ledger.acted(record.UndoPath(w.Path)) {
		return nil, nil, unfit(f, fmt.Sprintf("graph %q has changed: the undo of node %q has made an effect, and node %q now does another kind of thing", f.graph.Name, w.Node, node.Name))
	}
	return f, node, outcome{}
}

// finishUndo returns the change that stores an undo's end. Its writes go to the state, for the undos that follow.
func (u *unwinding) finishUndo(f *frame, w record.Work, t *task) record.Batch {
	_ = u.changeKeys(w.Happened, record.Effect.Freed)            // after an error, the commit fails
	if next, err := f.State.Apply(t.record.Writes); err == nil { // they fit the state that it saw, which may differ
		f.Advance(next, t.record.Writes, u.job.Format)
	}
	f.DropTask(t.path)
	w.Done, w.By, w.Result, w.Writes = true, t.group.node.Name, nil, nil
	f.Put(append(u.dropResults(t.path), w.Record())...)
	return f.Take()
}

// changeKeys halts the run at an error.
func (u *unwinding) changeKeys(happened []record.Effect, change func(record.Effect) record.Effect) error {
	err := record.ChangeShared(u.ctx, u.Store, happened, change)
	if err != nil {
		u.halt(err)
	}
	return err
}

// step returns one that runs a node for a task of f, on a state of its own.
func (u *unwinding) step(f *frame, state *graph.State, node *graph.Node, w record.Undo, path string) (*step, outcome) {
	scope := *f.scope
	scope.label, scope.round, scope.undoing, scope.undoable = w.Label(), record.UndoRound(u.budget.Replays), true, false
	view := &frame{scope: &scope, Frame: record.Frame{Path: f.Path, Cursor: f.Cursor, State: state}, ctx: u.ctx}
	g := &group{node: node, due: &record.Due{ID: node.ID(), Error: w.Error}, parallel: 1}
	s, t := &step{frame: view, groups: []*group{g}}, &task{path: path, index: w.Index, item: w.Item}
	if err := u.addTask(s, g, t); err != nil {
		return nil, failedWith(err)
	}
	if t.record.Done { // on the way forward
		t.record = record.Task{Round: scope.round}
	}
	return s, outcome{}
}

// runStep runs a step, commits what its end gives, and goes on with next.
func (u *unwinding) runStep(s *step, end func() record.Batch, next func()) {
	u.startStep(s, func(o outcome) {
		if t := s.groups[0].tasks[0]; o.status == aborted {
			f := record.NewFailure(o.err, u.Limits.ErrorBytes)
			f.Node, f.Path = cmp.Or(f.Node, s.frame.label+t.name()), cmp.Or(f.Path, t.path)
			o = failedWith(f)
		}
		if o.status != Succeeded {
			u.stop(o)
			return
		}
		u.write(end(), func(err error) {
			if err != nil {
				u.stop(stoppedBy(err))
				return
			}
			next()
		})
	})
}

// frame reads the frame at path as the job left it. No deploy can change what its position means, since that is not followed.
func (u *unwinding) frame(path string) (f *frame, o outcome) {
	if f = u.loaded[path]; f != nil {
		return f, o
	}
	if path == "" {
		var err error
		if f, err = u.loadRoot(); err != nil {
			o = failedWith(err)
		}
	} else {
		f, o = u.child(path)
	}
	switch {
	case o.ends():
		return nil, o
	case f.State == nil:
		return nil, failedWith(structural("the checkpoint is damaged: graph %q has work to undo, and no state", f.graph.Name))
	}
	u.loaded[path] = f
	return f, o
}

func (u *unwinding) child(path string) (*frame, outcome) {
	parent, o := u.frame(record.FrameOf(path))
	if o.ends() {
		return nil, o
	}
	node := nodeAt(parent.graph, path)
	if node == nil || node.Sub().Name == "" {
		return nil, unfit(parent, fmt.Sprintf("this worker has no node %q in graph %q that calls a subgraph, which has work to undo", record.NodeOf(path), parent.graph.Name))
	}
	return u.loadChild(&try{scope: parent.scope, path: path, name: parent.label + node.Name, info: graph.Try{Attempt: 1}}, node.Sub())
}

// nodeAt returns the node of g that runs the task at path, or nil.
func nodeAt(g *graph.Graph, path string) *graph.Node {
	node := g.Node(record.NodeOf(path))
	if node != nil && record.IsUndo(path) {
		return g.Node(node.Undo)
	}
	return node
}

// checkUndos returns why this worker could not undo what the job has done, or nil.
func (l *loop) checkUndos() error {
	u := &unwinding{loop: l, loaded: map[string]*frame{}}
	all, _ := l.records.Undos() // damage is no graph's doing
	for _, w := range all {
		if !w.Due() && len(w.Open) == 0 {
			continue
		}
		f, node, o := u.undoOf(w.Undo)
		if o.status == Missing {
			return o.err
		} else if o.ends() {
			continue
		}
		if err := l.checkChild(f, &task{group: &group{node: node}, path: record.UndoPath(w.Path), index: w.Index}); err != nil {
			return err
		}
	}
	return nil
}
