package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/cairn/cairn/internal/graph"
)

// carryOver takes a stored frame on under this worker's graph, unless a deploy has changed what its position means.
func (l *loop) carryOver(f *frame) outcome {
	if digest, _ := f.graph.Outline(); digest == f.Cursor.Outline {
		return outcome{}
	}
	drift, o := l.drift(f)
	switch {
	case o.ends():
		return o
	case drift.Problem != "" && f.graph.Inner:
		return unfit(f, fmt.Sprintf("the tools of node %q have changed: %s, or has gained or lost read_only", f.caller(), drift.Problem))
	case drift.Problem != "":
		return unfit(f, fmt.Sprintf("graph %q has changed: %s", f.graph.Name, drift.Problem))
	}
	f.Cursor.Moved, f.Cursor.Lacks = drift.Moved, drift.Lacks
	l.ride(l.records.Adopt(&f.Frame, f.graph)...)
	l.ride(f.Position())
	return outcome{}
}

// drift compares the frame's graph with the one under which it last ran.
func (l *loop) drift(f *frame) (graph.Drift, outcome) {
	c := f.Cursor
	old, err := l.records.Outline(c)
	if err != nil {
		return graph.Drift{}, failedWith(err)
	}
	p := graph.Position{Outline: old, Visits: c.Visits, Excused: c.Excused, Drift: graph.Drift{Moved: c.Moved, Lacks: c.Lacks}}
	p.Done, p.Finished = l.records.Finished(&f.Frame)
	for i, d := range slices.Concat(c.Due, c.Joins) {
		needed := []string{d.ID}
		t, _, _ := l.records.Task(f.TaskPath(d), "") // planning reports any damage
		if choice := cmp.Or(d.Choice, t.Choice); choice != nil {
			needed = append(needed, choice.To...)
		}
		for _, name := range needed {
			if f.graph.Node(name) == nil {
				return graph.Drift{}, missingNode(f, name)
			}
		}
		if p.Handling = p.Handling || d.Error != nil || t.Handled(); i < len(c.Due) {
			p.Due = append(p.Due, d.ID)
		} else {
			p.Joins = append(p.Joins, d.ID)
		}
		if !c.Routing && l.ledger.acted(f.TaskPath(d)) {
			p.Acted = append(p.Acted, d.ID)
		}
	}
	return f.graph.DriftFrom(p), outcome{}
}

// Check returns why a worker with these graphs could not carry a job on, or nil. It runs no node and stores nothing.
func Check(ctx context.Context, g *graph.Graph, job Job, o Options) error {
	l := newLoop(ctx, g, &job, &o)
	defer l.close()
	if err := l.index(); err != nil {
		return nil //nolint:nilerr // damage is no graph's doing
	}
	if err := l.checkUndos(); err != nil || l.records.Ends() != "" {
		return err
	}
	root, opened := l.openRoot()
	if opened.status == Missing {
		return opened.err
	} else if opened.ends() {
		return l.checkInput()
	}
	for _, name := range l.Graphs.Subgraphs(g, root.Cursor.Ahead(), job.Subgraphs) {
		if version := job.Subgraphs[name]; l.Graphs.Find(name, version) == nil {
			return MissingGraph(name, version)
		}
	}
	return l.check(root)
}

// checkInput finds an input that this graph refuses, in a job that has yet to begin.
func (l *loop) checkInput() error {
	f, err := l.loadRoot()
	if failed, _ := l.records.Failure(); err != nil || failed != nil {
		return nil //nolint:nilerr // it is damaged or dead already, under any graph
	}
	_, err = f.parseInput(l.job.Input)
	return err
}

func (l *loop) check(f *frame) error {
	if err := check(f.graph.CheckEdit, f.State); err != nil {
		return explain(fmt.Sprintf("its state does not fit graph %q", f.graph.Name), err)
	}
	if f.Cursor.Routing {
		return nil
	}
	s, o := l.plan(l.ctx, f)
	if o.ends() {
		return o.err
	}
	for _, g := range s.groups {
		for _, t := range g.tasks {
			if err := l.checkChild(f, t); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkChild checks the subgraph that a task has begun, if it has.
func (l *loop) checkChild(f *frame, t *task) error {
	sub := t.group.node.Sub()
	if sub.Name == "" || t.record.Done || !l.records.HasFrame(t.path) {
		return nil
	}
	child, o := l.loadChild(&try{scope: f.scope, path: t.path, name: f.label + t.name(), info: graph.Try{Attempt: t.record.Attempts + 1}}, sub)
	if !o.ends() {
		o = l.carryOver(child)
	}
	if o.ends() {
		return o.err
	}
	return l.check(child)
}
