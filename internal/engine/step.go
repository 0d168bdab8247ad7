package engine

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
)

const defaultParallel = 16

// step is the tasks that run side by side on one state.
type step struct {
	frame   *frame
	routing bool // its tasks are the nodes' routers
	// In a job that is being undone, the step's one task either settles its open calls or is an undo.
	settling bool
	undone   *graph.Undone
	groups   []*group
	tasks    int
	items    int
	growth   int // of the state, by the writes so far
	// needsClearing is set once a task may have stored something that the merge must delete.
	needsClearing bool

	// numbering has the fan-outs' records that are new, and withdrawn the questions and waits of tasks that are gone.
	numbering []record.Record
	withdrawn []string

	dispatcher
}

// group is one visit of one node: a task, or one for each item.
type group struct {
	node      *graph.Node
	due       *record.Due
	tasks     []*task
	parallel  int
	tolerated int
	// passedOver is set for a node that has run already, in the place from which a deploy moved it.
	passedOver bool

	ready      []*task
	running    int
	holding    int // see task
	unfinished int
	announced  bool
	began      time.Time
}

type task struct {
	group  *group
	path   string
	index  int // -1 outside a fan-out
	item   json.RawMessage
	record record.Task
	stored bool
	wake   time.Time
	// behind says that the stored record has an earlier wait, since this one was not worth a commit.
	behind bool
	// holds says that it has work with takers, and so keeps its place among its node's parallel items while it waits.
	holds bool
}

// name is the node's name, with the item's index in a fan-out.
func (t *task) name() string {
	if t.index < 0 {
		return t.group.node.Name
	}
	return t.group.node.Name + "[" + strconv.Itoa(t.index) + "]"
}

// loneStep lets a step of one task, as most are, be one allocation.
type loneStep struct {
	step         step
	group        group
	task         task
	groups       [1]*group
	tasks, ready [1]*task
}

// plan lists the tasks of the due nodes, with what is stored about each.
func (l *loop) plan(ctx context.Context, f *frame) (*step, outcome) {
	lone := &loneStep{}
	s := &lone.step
	s.frame, s.groups, lone.group.tasks, lone.group.ready = f, lone.groups[:0], lone.tasks[:0], lone.ready[:0]
	for i := range f.Cursor.Due {
		d, g, t := &f.Cursor.Due[i], &lone.group, &lone.task
		if i > 0 {
			g, t = new(group), new(task)
		}
		g.node, g.due, g.parallel = f.graph.Node(d.ID), d, 1
		s.groups = append(s.groups, g)
		switch {
		case g.node == nil:
			return nil, missingNode(f, d.ID)
		case f.Cursor.Moved[d.ID] > 0 && d.Visit > f.Cursor.Moved[d.ID]:
			g.passedOver = true
		case g.node.Each != nil:
			if o := l.addItems(ctx, s, g); o.ends() {
				return nil, l.blame(f, *d, o)
			}
		default:
			t.path, t.index = f.TaskPath(*d), -1
			if err := l.addTask(s, g, t); err != nil {
				return nil, l.blame(f, *d, failedWith(err))
			}
		}
		if l.inherited != nil {
			s.withdrawn = append(s.withdrawn, l.reshapedWaits(f.TaskPath(*d), g.node)...)
		}
	}
	return s, outcome{}
}

func (l *loop) addTask(s *step, g *group, t *task) (err error) {
	if t.record, t.stored, err = l.records.Task(t.path, s.frame.round); err != nil {
		return err
	}
	if t.stored || l.records.HasFrame(t.path) {
		g.announced, s.needsClearing = true, true
	}
	if t.record.Tolerated {
		g.tolerated++
	}
	s.growth += s.frame.State.Growth(t.record.Writes)
	if t.group = g; !l.records.Released(t.record.Wait) {
		t.wake = t.record.NotBefore
	}
	if t.record.Rest != nil {
		if l.released == nil {
			l.released = new(l.records.LastRelease())
		}
		if end := t.record.Rest.End(l.budget.Changes(), *l.released); end.After(t.wake) {
			t.wake = end
		}
	}
	g.tasks = append(g.tasks, t)
	s.tasks++
	return nil
}

// fit checks a task's writes as they arrive, so that the task is blamed for them.
func (s *step) fit(writes []graph.Write) error {
	f := s.frame
	for _, w := range writes {
		if err := w.Fits(f.State.Field(w.Field)); err != nil {
			return structural("field %q: %v", w.Field, err)
		}
		if jsonx.CheckNesting(w.Value, f.limits.Nesting-1) != nil {
			inState := slices.Concat([]byte("{"), w.Value) // so that the message counts the state's own level
			return invalid("with field %q, the state would be %v", w.Field, jsonx.CheckNesting(inState, f.limits.Nesting))
		}
	}
	growth := f.State.Growth(writes)
	if size := f.State.Size() + s.growth + growth; size > f.limits.StateBytes && growth > 0 {
		return invalid("the state would be %d bytes; the limit is %d", size, f.limits.StateBytes)
	}
	return nil
}

// shrink returns smaller writes that mean the same, for a task's record. Only a field with no merge rule has one writer a step.
func (l *loop) shrink(f *frame, writes []graph.Write) []graph.Write {
	small, written := make([]graph.Write, 0, len(writes)), map[string]int{}
	for _, w := range writes {
		written[w.Field]++
	}
	for _, w := range writes {
		_, ruled := f.graph.Merge[w.Field]
		if !l.job.Format.SavesSpace() {
			w = f.graph.Shrink(f.State, w)
		} else if w.Op == graph.Set && !ruled && written[w.Field] == 1 {
			// A set that changes nothing must still conflict with another.
			if changes, _ := graph.Changes(w.Field, f.State.Field(w.Field), string(w.Value), false); len(changes) > 0 {
				small = append(small, changes...)
				continue
			}
		}
		small = append(small, w)
	}
	return small
}

// merge folds the tasks' writes into the frame in declared order.
func (l *loop) merge(s *step) outcome {
	f := s.frame
	var writes []graph.Write
	for _, g := range s.groups {
		g.countTolerated()
		for _, t := range g.tasks {
			if writes == nil {
				writes = slices.Clip(t.record.Writes) // most steps have one task, and need no copy
			} else {
				writes = append(writes, t.record.Writes...)
			}
		}
	}
	if g, conflict := s.conflict(); conflict != nil {
		return l.blame(f, *g.due, failedWith(conflict))
	}
	next, err := f.State.Apply(writes)
	if err != nil {
		return l.blameStep(f, failedWith(structural("%v", err)))
	}
	l.learnWritten(f.graph, writes) // those of a tolerated item came from no try
	f.Advance(next, writes, l.job.Format)
	f.Cursor.Step++
	f.Cursor.Routing, f.unrecorded = true, false
	for _, g := range s.groups {
		if g.due.Choice = g.choice(); g.passedOver {
			delete(f.Cursor.Moved, g.due.ID)
		} else {
			f.Cursor.Ended(g.due.ID, g.end())
		}
	}
	l.clear(s)
	if s.items > 0 {
		l.budget.Items += s.items
		l.budgetChanged = true
	}
	return outcome{}
}

// clear deletes the step's task records and large results with the frame's next commit.
func (l *loop) clear(s *step) {
	if !s.needsClearing {
		return
	}
	l.dropTasks(s.frame)
	for _, g := range s.groups {
		for _, t := range g.tasks {
			if t.stored && s.frame.parent != nil {
				s.frame.DropTask(t.path)
			}
			s.frame.Put(l.dropResults(t.path)...)
		}
	}
}

// countTolerated decides what the tolerated items count as. If a fan-out went
// past its tolerance, timing chose them, so all failed items are treated alike:
// none writes, and the handler gets the first in item order.
func (g *group) countTolerated() {
	if g.tolerated == 0 {
		return
	}
	exceeded := slices.ContainsFunc(g.tasks, func(t *task) bool { return t.record.Handled() && !t.record.Tolerated })
	for _, t := range g.tasks {
		if t.record.Tolerated && exceeded {
			t.record.Writes = nil
		} else if t.record.Tolerated {
			t.record.Choice = nil
		}
	}
}

// choice is the first handler that a task went to, or else every Goto together.
func (g *group) choice() *record.Choice {
	var all *record.Choice
	for _, t := range g.tasks {
		switch c := t.record.Choice; {
		case c == nil:
		case c.Error != nil:
			return c
		case all == nil:
			all = &record.Choice{To: c.To}
		default:
			all.To = append(all.To, c.To...)
		}
	}
	return all
}

// end says how the visit ended, once its choice is made.
func (g *group) end() record.VisitEnd {
	end := record.VisitEnd{Handled: g.due.Choice != nil && g.due.Choice.Error != nil}
	for _, t := range g.tasks {
		switch {
		case t.index < 0:
			return end
		case t.record.Tolerated || t.record.Handled():
			end.Items.Failed++
		default:
			end.Items.Done++
		}
	}
	end.Items.Total = len(g.tasks)
	return end
}

// sole reports whether a write passes no merge rule, so that no other task of its step may write that field.
func (f *frame) sole(w graph.Write) bool { return w.Op != f.graph.Merge[w.Field] }

// conflict finds two tasks that write one field without a merge rule, and returns the later one's group.
func (s *step) conflict() (*group, *record.Failure) {
	if s.tasks < 2 {
		return nil, nil
	}
	type writer struct {
		task *task
		sole bool
	}
	writers := map[string]writer{}
	for _, g := range s.groups {
		for _, t := range g.tasks {
			for _, w := range t.record.Writes {
				sole := s.frame.sole(w)
				if other, ok := writers[w.Field]; ok && other.task != t && (sole || other.sole) {
					conflict := record.NewFailure(structural("merge conflict: %s and %s both write field %q in one step; write it through a merge rule, or from one node",
						other.task.name(), t.name(), w.Field), s.frame.limits.ErrorBytes)
					conflict.Conflict = w.Field
					return g, conflict
				}
				writers[w.Field] = writer{t, sole}
			}
		}
	}
	return nil, nil
}
