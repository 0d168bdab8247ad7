package engine

import (
	"cmp"
	"slices"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
)

// route replaces the nodes that have merged with their successors. Routers can fail and
// wait, so they run first, as a step of their own, once their nodes' writes are stored.
func (l *loop) route(f *frame) {
	var routers []*group
	for i, d := range f.Cursor.Due {
		if n := f.graph.Node(d.ID); n != nil && n.Router != nil && d.Choice == nil {
			routers = append(routers, &group{node: n, due: &f.Cursor.Due[i], parallel: 1})
		}
	}
	if routers == nil {
		l.follow(f)
		return
	}
	l.saveIfChanged(f, func() { l.runRouters(&step{frame: f, routing: true, groups: routers}) })
}

func (l *loop) runRouters(s *step) {
	f := s.frame
	for _, g := range s.groups {
		if err := l.addTask(s, g, &task{path: record.RouterPath(f.TaskPath(*g.due)), index: -1}); err != nil {
			l.stepFailed(f, failedWith(err))
			return
		}
	}
	l.startStep(s, func(o outcome) {
		if o.status != Succeeded {
			l.stepFailed(f, o)
			return
		}
		for _, g := range s.groups {
			g.due.Choice = g.tasks[0].record.Choice
		}
		l.clear(s)
		l.follow(f)
	})
}

// follow makes the successors due, and commits the step.
func (l *loop) follow(f *frame) {
	switch o := l.pickSuccessors(f); {
	case o.ends():
		// The nodes are done. Only their routing is left to try again.
		l.saveIfChanged(f, func() { l.stepFailed(f, o) })
	case len(f.Cursor.Due) == 0 && f.parent == nil:
		l.advance(f) // the caller of Run stores the output, which commits the last step
	default:
		l.save(f, func() { l.advance(f) })
	}
}

func (l *loop) pickSuccessors(f *frame) outcome {
	choices := make([]record.Choice, 0, 2)
	for _, d := range f.Cursor.Due {
		c, o := f.choose(d)
		if o.ends() {
			return l.blame(f, d, o)
		}
		c.Error = cmp.Or(c.Error, d.Error)
		choices = append(choices, c)
	}
	// The graph's handler takes over from every branch.
	if i := slices.IndexFunc(choices, func(c record.Choice) bool { return c.Graph }); i >= 0 {
		choices = choices[i : i+1]
		f.Cursor.Joins, f.Cursor.Caught = nil, true
	}
	return f.schedule(choices)
}

func (f *frame) choose(d record.Due) (record.Choice, outcome) {
	if d.Choice != nil {
		return *d.Choice, outcome{}
	}
	n := f.graph.Node(d.ID)
	if n == nil {
		return record.Choice{}, missingNode(f, d.ID)
	}
	for _, route := range n.Routes {
		if route.Among != nil {
			to, o := evaluate(f.ctx, func() ([]string, error) { return route.Among(f.view(d.Error)) })
			return record.Choice{To: to}, o
		}
		holds, o := route.If == nil, outcome{}
		if !holds {
			holds, o = evaluate(f.ctx, func() (bool, error) { return route.If(f.ctx, f.view(d.Error)) })
		}
		if holds || o.ends() {
			return record.Choice{To: route.To}, o
		}
	}
	if len(n.Routes) > 0 && len(n.Next) == 0 {
		return record.Choice{}, failedWith(structural("no route matches; add a last route with no condition"))
	}
	return record.Choice{To: n.Next}, outcome{}
}

// schedule makes the chosen nodes due, holding back each join that something can still reach.
func (f *frame) schedule(choices []record.Choice) outcome {
	c := &f.Cursor
	for _, waiting := range c.Joins {
		choices = append(choices, record.Choice{To: []string{waiting.ID}, Error: waiting.Error})
	}
	var reached []*graph.Node
	var caught map[*graph.Node]*failure.Summary
	for _, choice := range choices {
		for _, name := range choice.To {
			n := f.graph.Node(name)
			if n == nil {
				return missingNode(f, name)
			}
			reached = append(reached, n)
			if choice.Error != nil && caught[n] == nil {
				if caught == nil {
					caught = map[*graph.Node]*failure.Summary{}
				}
				caught[n] = choice.Error
			}
		}
	}
	visit := func(n *graph.Node, count int) record.Due {
		d := record.Due{ID: n.ID(), Visit: count, Error: caught[n]}
		if n.Name != d.ID {
			d.Name = n.Name
		}
		return d
	}
	due, joins := graph.Schedule(reached)
	c.Due, c.Joins, c.Routing = nil, nil, false
	for _, n := range due {
		c.Visits[n.ID()]++
		c.Due = append(c.Due, visit(n, c.Visits[n.ID()]))
	}
	for _, n := range joins {
		c.Joins = append(c.Joins, visit(n, 0))
	}
	return outcome{}
}
