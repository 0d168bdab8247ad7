package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"hash/crc32"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/jsonx"
)

// step is the tasks that run side by side on one state.
type step struct {
	f       *frame
	routing bool
	groups  []*group
	tasks   int
	items   int
	growth  atomic.Int64 // of the state, by the writes so far
	// littered is set once a task has stored anything that the merge must clear away.
	littered atomic.Bool
}

// group is one visit of one node: a task, or one for each item.
type group struct {
	node      *Node
	due       *due
	tasks     []*task
	parallel  int
	tolerated atomic.Int64

	// The rest belongs to the scheduler.
	ready      []*task
	running    int
	unfinished int
	announced  bool
	began      time.Time
}

type task struct {
	group  *group
	path   string
	index  int // -1 outside a fan-out
	item   json.RawMessage
	record taskRecord
	stored bool
	wake   time.Time
}

// plan lists the tasks of the due nodes, with what is stored about each.
func (f *frame) plan(ctx context.Context) (*step, error) {
	s := &step{f: f}
	for i := range f.cursor.Due {
		d := &f.cursor.Due[i]
		n, err := f.node(d.ID)
		if err != nil {
			return nil, err
		}
		g := &group{node: n, due: d, parallel: 1}
		s.groups = append(s.groups, g)
		if n.Each == nil {
			err = s.add(g, &task{path: f.taskPath(*d), index: -1})
		} else {
			err = s.addItems(ctx, g)
		}
		if err != nil {
			return nil, f.blameNode(*d, err)
		}
	}
	return s, nil
}

func (s *step) addItems(ctx context.Context, g *group) error {
	f, each := s.f, g.node.Each
	items, err := pure(ctx, func() ([]json.RawMessage, error) { return each.Items(ctx, f.view(g.due.Error)) })
	if err != nil {
		return err
	}
	if len(items) > f.limits.Items {
		return structural("it has %d items; the limit for one fan-out is %d", len(items), f.limits.Items)
	}
	g.parallel = cmp.Or(each.Parallel, defaultParallel)
	s.items += len(items)
	path := f.taskPath(*g.due) + "."
	for i, item := range items {
		t := &task{path: path + strconv.Itoa(i), index: i, item: item}
		if err := s.add(g, t); err != nil {
			return err
		}
		// Keys go by position, so a list that shifted would pair items with other items' effects.
		if t.record.Done && t.record.Item != crc32.ChecksumIEEE(item) {
			return structural("item %d is not the item that was done in that place; the list must keep its order, so change an item rather than remove it", i)
		}
	}
	return nil
}

func (s *step) add(g *group, t *task) error {
	var err error
	if t.stored, err = s.f.r.read(prefixTask+t.path, &t.record); err != nil {
		return err
	}
	if old := t.record; !old.Done && old.Round != s.f.round {
		t.record = taskRecord{Round: s.f.round, Wake: old.Wake, Restarts: old.Restarts}
	}
	if t.stored || s.f.r.has(prefixCursor+t.path) {
		g.announced = true
		s.littered.Store(true)
	}
	if t.record.Tolerated {
		g.tolerated.Add(1)
	}
	s.growth.Add(s.grows(t.record.Writes))
	t.group, t.wake = g, t.record.NotBefore
	g.tasks = append(g.tasks, t)
	s.tasks++
	return nil
}

// admit checks a task's writes as they arrive, so that the task is blamed for them.
func (s *step) admit(writes []Write) error {
	f := s.f
	for i, w := range writes {
		if err := w.fits(f.state.Field(w.Field)); err != nil {
			return structural("field %q: %v", w.Field, err)
		}
		if jsonx.CheckNesting(w.Value, f.limits.Nesting-1) != nil {
			inState := slices.Concat([]byte("{"), w.Value) // so that the message counts the state's own level
			return invalid("with field %q, the state would be %v", w.Field, jsonx.CheckNesting(inState, f.limits.Nesting))
		}
		writes[i] = f.graph.shrink(f.state, w)
	}
	growth := s.grows(writes)
	if size := int64(f.state.bytes()) + s.growth.Add(growth); size > int64(f.limits.StateBytes) && growth > 0 {
		s.growth.Add(-growth)
		return invalid("the state would be %d bytes; the limit is %d", size, f.limits.StateBytes)
	}
	return nil
}

func (s *step) grows(writes []Write) int64 {
	growth := 0
	for _, w := range writes {
		growth += len(w.Value)
		if s.f.state.Field(w.Field) == "" {
			growth += len(w.Field) + len(`"":,`)
		}
		if w.Op == Set || w.Op == Delete {
			growth -= len(s.f.state.Field(w.Field))
		}
	}
	return int64(growth)
}

// merge folds the tasks' writes into the frame in declared order.
func (s *step) merge() error {
	f := s.f
	var writes []Write
	for _, g := range s.groups {
		g.settleTolerated()
		for _, t := range g.tasks {
			writes = append(writes, t.record.Writes...)
		}
	}
	if err := s.checkConflicts(); err != nil {
		return err
	}
	next, err := f.state.Apply(writes)
	if err != nil {
		return f.blame(structural("%v", err))
	}
	f.advance(next, writes)
	f.cursor.Step++
	f.cursor.Routing = true
	for _, g := range s.groups {
		g.due.Choice = g.choice()
	}
	s.clear()
	f.interrupted = false

	f.r.mu.Lock()
	defer f.r.mu.Unlock()
	if s.items > 0 {
		f.r.budget.Items += s.items
		f.r.budgetOwed = true
	}
	return nil
}

// clear deletes the step's task records with the frame's next commit.
func (s *step) clear() {
	if !s.littered.Load() {
		return
	}
	s.f.dropTasks()
	if s.f.parent == nil {
		return
	}
	for _, g := range s.groups {
		for _, t := range g.tasks {
			if t.stored {
				s.f.unsaved.Delete = append(s.f.unsaved.Delete, prefixTask+t.path)
			}
		}
	}
}

// settleTolerated decides what the tolerated items count as. If a fan-out went
// past its tolerance, timing chose them, so all failed items are treated alike:
// none writes, and the handler gets the first in item order.
func (g *group) settleTolerated() {
	if g.tolerated.Load() == 0 {
		return
	}
	exceeded := slices.ContainsFunc(g.tasks, func(t *task) bool { return t.record.handled() && !t.record.Tolerated })
	for _, t := range g.tasks {
		if t.record.Tolerated && exceeded {
			t.record.Writes = nil
		} else if t.record.Tolerated {
			t.record.Choice = nil
		}
	}
}

// choice is the first handler that a task went to, or else every Goto together.
func (g *group) choice() *choice {
	var all *choice
	for _, t := range g.tasks {
		switch c := t.record.Choice; {
		case c == nil:
		case c.Error != nil:
			return c
		case all == nil:
			all = &choice{To: c.To}
		default:
			all.To = append(all.To, c.To...)
		}
	}
	return all
}

func (s *step) checkConflicts() error {
	if s.tasks < 2 {
		return nil
	}
	type writer struct {
		task *task
		sole bool
	}
	writers := map[string]writer{}
	for _, g := range s.groups {
		for _, t := range g.tasks {
			for _, w := range t.record.Writes {
				sole := w.Op != s.f.graph.Merge[w.Field]
				if other, ok := writers[w.Field]; ok && other.task != t && (sole || other.sole) {
					return s.f.blameNode(*g.due, structural(
						"merge conflict: %s and %s both write field %q in one step; write it through a merge rule, or from one node",
						other.task.name(), t.name(), w.Field))
				}
				writers[w.Field] = writer{t, sole}
			}
		}
	}
	return nil
}

// name is the node's name, with the item's index in a fan-out.
func (t *task) name() string {
	if t.index < 0 {
		return t.group.node.Name
	}
	return t.group.node.Name + "[" + strconv.Itoa(t.index) + "]"
}

func (s *step) announce(g *group) {
	if g.began.IsZero() {
		g.began = s.f.r.Now()
	}
	if !g.announced && !s.routing {
		g.announced = true
		s.f.r.emit(events.Event{Kind: events.NodeStarted, Node: s.f.label + g.node.Name})
	}
}

func (s *step) completed(g *group) {
	g.settleTolerated()
	if c := g.choice(); s.routing || c != nil && c.Error != nil {
		return
	}
	now := s.f.r.Now()
	e := events.Event{Kind: events.NodeCompleted, At: now, Node: s.f.label + g.node.Name, Took: now.Sub(g.began)}
	if len(g.tasks) == 1 && g.tasks[0].record.Attempts > 0 {
		e.Attempt = g.tasks[0].record.Attempts + 1
	}
	s.f.r.note(e)
}
