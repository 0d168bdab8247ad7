package engine

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/cairn/cairn/internal/jsonx"
)

// prepare returns the changes to the frames that an order asks for.
func (r *run) prepare(o Order, previous *Failure) (Batch, error) {
	if !o.Fresh && len(o.fields()) == 0 {
		return Batch{}, nil
	}
	root := r.rootFrame()
	found, err := root.load()
	if err != nil && !o.Fresh {
		return Batch{}, err
	}
	if o.Fresh {
		return r.restart(root, o)
	}
	if !found {
		// No step has merged yet, but a subgraph or a fan-out may be under way.
		if root, err = r.openRoot(); err != nil {
			return r.restart(r.rootFrame(), o)
		}
	}
	var at string
	if o.Question != nil {
		at, _, _ = strings.Cut(strings.TrimPrefix(o.Question.Key, prefixQuestion), "?")
	} else if previous != nil {
		at = previous.Path
	}
	return r.edit(root, at, o)
}

// restart begins the root frame from the job's input, as edited.
func (r *run) restart(root *frame, o Order) (Batch, error) {
	next := cursor{}
	if o.Fresh {
		next.Thread = max(root.cursor.Thread+1, o.Thread)
		root.cursor = cursor{}
		for key := range r.records {
			if _, err := r.records.entry(key); strings.HasPrefix(key, prefixHistory) || strings.HasPrefix(key, prefixEffect) && err == nil {
				continue
			}
			root.unsaved.Delete = append(root.unsaved.Delete, key)
		}
	}
	input := r.job.Input
	if len(o.fields()) > 0 {
		state, err := ParseState(input)
		if err != nil {
			state = splitState("{}") // the edit replaces an input that was never usable
		}
		for _, name := range o.fields() {
			if r.graph.Fields != nil && !r.graph.knows(state, name) {
				return Batch{}, unknownField(name, r.graph)
			}
		}
		if state, err = r.graph.adopt(state).Apply(o.writes(r.graph, func(string) bool { return true })); err != nil {
			return Batch{}, &refused{err}
		}
		input = state.JSON()
	}
	state, err := root.parseInput(input)
	if err != nil && len(o.fields()) > 0 {
		return Batch{}, &refused{err}
	} else if err != nil {
		return Batch{}, err
	}
	if err := root.begin(state, next); err != nil {
		return Batch{}, err
	}
	if !root.cursor.Base {
		root.rebase()
	}
	return root.take(), nil
}

// edit changes the job's state and those of the subgraphs down to the task at
// path. A field goes to each of them that has it, or to all if none does.
func (r *run) edit(root *frame, path string, o Order) (Batch, error) {
	frames, err := r.framesTo(root, path)
	if err != nil {
		return Batch{}, err
	}
	has := func(f *frame, name string) bool { return f.graph.knows(f.state, name) }
	known := map[string]bool{}
	for _, name := range o.fields() {
		known[name] = slices.ContainsFunc(frames, func(f *frame) bool { return has(f, name) })
		if !known[name] && !slices.ContainsFunc(frames, func(f *frame) bool { return f.graph.Fields == nil }) {
			return Batch{}, unknownField(name, frames[len(frames)-1].graph)
		}
	}
	var all Batch
	for _, f := range frames {
		if err := f.applyEdit(o.writes(f.graph, func(name string) bool { return has(f, name) || !known[name] })); err != nil {
			return Batch{}, &refused{err}
		}
		b := f.take()
		all.Put, all.Delete = append(all.Put, b.Put...), append(all.Delete, b.Delete...)
	}
	return all, nil
}

// knows reports whether the state or the graph's Go type has the field.
func (g *Graph) knows(s *State, name string) bool {
	name = g.spelling(name)
	return s.Field(name) != "" || slices.Contains(g.Fields, name)
}

// unknownField refuses an edit that no node could see, which is most likely misspelt.
func unknownField(name string, g *Graph) error {
	return &refused{fmt.Errorf("graph %q has no field %q; it has %s", g.Name, name, strings.Join(g.Fields, ", "))}
}

func (r *run) framesTo(root *frame, path string) ([]*frame, error) {
	frames := []*frame{root}
	for i := 1; i < len(path); i++ {
		if path[i] != '/' {
			continue
		}
		parent := frames[len(frames)-1]
		child := &frame{r: r, graph: &Graph{}, parent: parent, path: path[:i], limits: parent.limits}
		// A graph that only its caller knows is edited without its merge rules and checks.
		if n := parent.graph.byName[nodeOf(child.path)]; n != nil {
			var stored cursor
			_, _ = r.read(prefixCursor+child.path, &stored) // load reports the damage
			child.graph = cmp.Or(r.child(Sub{Name: n.Subgraph, Graph: n.Child}, stored.Version), child.graph)
		}
		if found, err := child.load(); err != nil || !found {
			return frames, err
		}
		frames = append(frames, child)
	}
	return frames, nil
}

func (f *frame) applyEdit(writes []Write) error {
	next, err := f.state.Apply(writes)
	if err != nil {
		return err
	}
	if next.bytes() > f.limits.StateBytes {
		return fmt.Errorf("the state would be %d bytes; the limit is %d", next.bytes(), f.limits.StateBytes)
	}
	if err := cmp.Or(jsonx.CheckNesting(next.JSON(), f.limits.Nesting), check(f.graph.CheckEdit, next)); err != nil {
		return err
	}
	f.advance(next, writes)
	// Planning finds an edit that moves items which a fan-out has done already.
	if f.graph.byName != nil && !f.cursor.Routing {
		if _, err := f.plan(f.r.outer); err != nil && !IsSignal(err) {
			return err
		}
	}
	return nil
}

func (o Order) fields() []string {
	var names []string
	for _, object := range []json.RawMessage{o.Set, o.Merge} {
		if len(object) > 0 {
			names = append(names, splitState(string(object)).names()...)
		}
	}
	return names
}

func (o Order) writes(g *Graph, wanted func(field string) bool) []Write {
	var writes []Write
	for i, object := range []json.RawMessage{o.Set, o.Merge} {
		if len(object) == 0 {
			continue
		}
		edit := splitState(string(object))
		for _, name := range edit.names() {
			w := g.Write(g.spelling(name), json.RawMessage(edit.Field(name)))
			if i == 0 {
				w.Op = Set
			}
			if wanted(name) {
				writes = append(writes, w)
			}
		}
	}
	return writes
}
