package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
)

// edit is the change to the frames that a command asks for, or why it cannot be made.
type edit struct {
	batch   record.Batch
	refusal error
}

// prepare works a command's edit out. Its error is the job's own failure, which no other edit would avoid.
func (l *loop) prepare(c record.Command, previous *record.Failure) (edit, error) {
	if !c.Fresh && len(c.Fields()) == 0 {
		return edit{}, nil
	}
	root, err := l.loadRoot()
	switch {
	case c.Fresh:
		return l.restart(root, c)
	case err != nil:
		return edit{}, err
	case root.State == nil:
		// No step has merged yet, but a subgraph or a fan-out may be under way.
		state, err := root.parseInput(l.job.Input)
		if err != nil {
			return l.restart(root, c)
		}
		l.begin(root, state, record.Cursor{})
	}
	frames, refusal, err := l.framesOfEdit(root, c, previous)
	if refusal != nil || err != nil {
		return edit{refusal: refusal}, err
	}
	if previous != nil {
		l.excuse(frames, previous)
	}
	return l.editFrames(frames, c), nil
}

// restart begins the root frame from the job's input, as edited.
func (l *loop) restart(root *frame, c record.Command) (edit, error) {
	var next record.Cursor
	if c.Fresh {
		next.Thread = max(root.Cursor.Thread+1, c.Thread)
		root.Cursor = record.Cursor{}
		root.Drop(l.records.OfThread()...)
	}
	input, edited := l.job.Input, len(c.Fields()) > 0
	if edited {
		var refusal error
		if input, refusal = editInput(l.graph, input, c); refusal != nil {
			return edit{refusal: refusal}, nil
		}
	}
	state, err := root.parseInput(input)
	if err != nil && edited {
		return edit{refusal: err}, nil
	} else if err != nil {
		return edit{}, err
	}
	l.begin(root, state, next)
	if !root.Cursor.Base {
		root.Rebase()
	}
	return edit{batch: root.Take()}, nil
}

func editInput(g *graph.Graph, input []byte, c record.Command) ([]byte, error) {
	state, err := graph.ParseState(input)
	if err != nil {
		state = graph.SplitState("{}") // the edit replaces an input that was never usable
	}
	for _, name := range c.Fields() {
		if g.Fields != nil && !g.Knows(state, name) {
			return nil, unknownField(name, g)
		}
	}
	if state, err = g.Adopt(state).Apply(c.Writes(g, func(string) bool { return true })); err != nil {
		return nil, err
	}
	return state.JSON(), nil
}

// unknownField refuses an edit that no node could see, which is most likely misspelt.
func unknownField(name string, g *graph.Graph) error {
	return fmt.Errorf("graph %q has no field %q; it has %s", g.Name, name, strings.Join(g.Fields, ", "))
}

// opaque stands in for a subgraph that only its caller's code knows. Its state is edited without merge rules or checks.
var opaque = &graph.Graph{}

// framesTo returns the job's frame and those of the subgraphs down to the task at path.
func (l *loop) framesTo(root *frame, path string) ([]*frame, error) {
	frames := []*frame{root}
	for _, path := range record.FramesAbove(path) {
		parent := frames[len(frames)-1].scope
		s := &scope{job: parent.job, graph: opaque, parent: parent, limits: parent.limits}
		if n := nodeAt(parent.graph, path); n != nil {
			stored, _ := l.records.Cursor(path) // load reports the damage
			s.graph = cmp.Or(l.Graphs.Child(n.Sub(), stored.Version), opaque)
		}
		child, err := l.load(path, s)
		if err != nil || child.State == nil {
			return frames, err
		}
		frames = append(frames, child)
	}
	return frames, nil
}

// has reports whether an edit of a field is for this frame. The fields of an inner graph are Cairn's own, whatever their names.
func (f *frame) has(name string) bool { return !f.graph.Inner && f.graph.Knows(f.State, name) }

// editFrames gives a field to each of the frames that has it, or to all if none does.
func (l *loop) editFrames(frames []*frame, c record.Command) (e edit) {
	known := map[string]bool{}
	for _, name := range c.Fields() {
		known[name] = slices.ContainsFunc(frames, func(f *frame) bool { return f.has(name) })
		if !known[name] && !slices.ContainsFunc(frames, func(f *frame) bool { return f.graph.Fields == nil && !f.graph.Inner }) {
			return edit{refusal: unknownField(name, frames[len(frames)-1].graph)}
		}
	}
	for _, f := range frames {
		writes := c.Writes(f.graph, func(name string) bool { return f.has(name) || !known[name] && !f.graph.Inner })
		if err := l.editFrame(f, writes); err != nil {
			return edit{refusal: err}
		}
		e.batch.Add(f.Take())
	}
	e.batch.Progress = false
	return e
}

// excuse takes the edit of a job that died of a deploy as the operator's word that it may go on.
func (l *loop) excuse(frames []*frame, previous *record.Failure) {
	if previous.Dropped {
		last := frames[len(frames)-1]
		last.Cursor.Excused = append(last.Cursor.Excused, record.NodeOf(previous.Path))
	}
	for _, f := range frames {
		if previous.Class == failure.UnknownGraph && f.graph != opaque {
			drift, _ := l.drift(f) // the run reports what no edit mends
			f.Cursor.Excused = append(f.Cursor.Excused, drift.Missed...)
		}
	}
}

// framesOfEdit returns the frames that a command's edit reaches: those above the task that it is for.
func (l *loop) framesOfEdit(root *frame, c record.Command, previous *record.Failure) (frames []*frame, refusal, err error) {
	var tasks []string
	switch {
	case c.Question != nil:
		tasks = []string{record.AskedBy(c.Question.Key)}
	case c.For != "":
		tasks = []string{c.For}
	case previous != nil:
		tasks = []string{previous.Path}
	default:
		for key := range l.questions {
			tasks = append(tasks, record.AskedBy(key))
		}
	}
	if len(tasks) == 1 {
		frames, err = l.framesTo(root, tasks[0])
		return frames, nil, err
	}
	for _, task := range tasks {
		if frames, err = l.framesTo(root, task); err != nil {
			return nil, nil, err
		}
		for _, f := range frames[1:] {
			if i := slices.IndexFunc(c.Fields(), f.has); i >= 0 {
				return nil, fmt.Errorf("a subgraph that waits has field %q too; name the question that the edit is for", c.Fields()[i]), nil
			}
		}
	}
	return []*frame{root}, nil, nil
}

func (l *loop) editFrame(f *frame, writes []graph.Write) error {
	plans := f.graph != opaque && !f.Cursor.Routing && l.records[record.KeyUndoing] == nil
	var plannedBefore bool // so that a graph which cannot go on anyway is not blamed on the edit
	if plans {
		// A fan-out that release 1 began has no numbers on record, and only the list as it was can give them.
		s, o := l.plan(l.ctx, f)
		if plannedBefore = !o.ends(); plannedBefore && len(s.withdrawn) == 0 {
			l.ride(s.numbering...)
		}
	}
	l.learnWritten(f.graph, writes)
	next, err := f.State.Apply(writes)
	if err != nil {
		return err
	}
	if next.Size() > f.limits.StateBytes {
		return fmt.Errorf("the state would be %d bytes; the limit is %d", next.Size(), f.limits.StateBytes)
	}
	if err := jsonx.CheckNesting(next.JSON(), f.limits.Nesting); err != nil {
		return err
	}
	if err := check(f.graph.CheckEdit, next); err != nil {
		return err
	}
	f.Advance(next, writes, l.job.Format)
	// Planning finds an edit that takes away an item which a fan-out has done already.
	if plans {
		if _, o := l.plan(l.ctx, f); o.status == Failed || o.ends() && plannedBefore {
			return o.err
		}
	}
	return nil
}
