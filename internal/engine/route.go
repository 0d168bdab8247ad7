package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/cairn/cairn/failure"
)

// route replaces the nodes that have merged with their successors.
func (f *frame) route(ctx context.Context) error {
	if err := f.runRouters(ctx); err != nil {
		return err
	}
	choices := make([]choice, len(f.cursor.Due))
	for i, d := range f.cursor.Due {
		c, err := f.choose(ctx, d)
		if err != nil {
			return f.blameNode(d, err)
		}
		c.Error = cmp.Or(c.Error, d.Error)
		choices[i] = c
	}
	// The graph's handler takes over from every branch.
	if i := slices.IndexFunc(choices, func(c choice) bool { return c.Graph }); i >= 0 {
		choices = choices[i : i+1]
		f.cursor.Joins, f.cursor.Caught = nil, true
	}
	return f.schedule(choices)
}

func (f *frame) choose(ctx context.Context, d due) (choice, error) {
	if d.Choice != nil {
		return *d.Choice, nil
	}
	n, err := f.node(d.ID)
	if err != nil {
		return choice{}, err
	}
	for _, route := range n.Routes {
		holds := route.If == nil
		if !holds {
			if holds, err = pure(ctx, func() (bool, error) { return route.If(ctx, f.view(d.Error)) }); err != nil {
				return choice{}, err
			}
		}
		if holds {
			return choice{To: route.To}, nil
		}
	}
	if len(n.Routes) > 0 && len(n.Next) == 0 {
		return choice{}, structural("no route matches; add a last route with no condition")
	}
	return choice{To: n.Next}, nil
}

// runRouters runs the routers of the merged nodes as a step of their own.
func (f *frame) runRouters(ctx context.Context) error {
	var s *step
	for i, d := range f.cursor.Due {
		if n := f.graph.byName[d.ID]; n != nil && n.Router != nil && d.Choice == nil {
			if s == nil {
				s = &step{f: f, routing: true}
			}
			s.groups = append(s.groups, &group{node: n, due: &f.cursor.Due[i], parallel: 1})
		}
	}
	if s == nil {
		return nil
	}
	if len(f.unsaved.Put) > 0 {
		if err := f.save(); err != nil {
			return err
		}
	}
	for _, g := range s.groups {
		if err := s.add(g, &task{path: f.taskPath(*g.due) + ">", index: -1}); err != nil {
			return err
		}
	}
	if err := s.run(ctx); err != nil {
		return err
	}
	for _, g := range s.groups {
		g.due.Choice = g.tasks[0].record.Choice
	}
	s.clear()
	return nil
}

func (f *frame) node(name string) (*Node, error) {
	if n := f.graph.byName[name]; n != nil {
		return n, nil
	}
	return nil, missingNode(f.graph, name)
}

// schedule makes the chosen nodes due, holding back each join that something can still reach.
func (f *frame) schedule(choices []choice) error {
	var reached []*Node
	var errs map[*Node]*failure.Summary
	for _, waiting := range f.cursor.Joins {
		choices = append(choices, choice{To: []string{waiting.ID}, Error: waiting.Error})
	}
	for _, c := range choices {
		for _, name := range c.To {
			n, err := f.node(name)
			if err != nil {
				return err
			}
			reached = append(reached, n)
			if c.Error != nil && errs[n] == nil {
				if errs == nil {
					errs = map[*Node]*failure.Summary{}
				}
				errs[n] = c.Error
			}
		}
	}
	slices.SortFunc(reached, func(a, b *Node) int { return cmp.Compare(a.order, b.order) })
	reached = slices.Compact(reached)

	c := &f.cursor
	c.Due, c.Joins, c.Routing = nil, nil, false
	for _, n := range reached {
		d := due{ID: n.id(), Error: errs[n]}
		if n.Name != d.ID {
			d.Name = n.Name
		}
		if n.Join && slices.ContainsFunc(reached, n.waitsFor) {
			c.Joins = append(c.Joins, d)
			continue
		}
		c.Visits[d.ID]++
		d.Visit = c.Visits[d.ID]
		c.Due = append(c.Due, d)
	}
	return nil
}

// waitsFor reports whether the join must wait for other. Two joins in one loop
// reach each other, so the one further from the start gives way.
func (n *Node) waitsFor(other *Node) bool {
	return n.upstreams[other] && (!other.upstreams[n] || other.rank < n.rank)
}

// handlerFor returns where a node's failure goes, or nil if it fails the frame.
func (f *frame) handlerFor(n *Node, cause *Failure) *choice {
	if cause.Class == failure.InDoubt {
		return nil
	}
	takes := func(h Handler) bool {
		if len(h.On) > 0 {
			return slices.Contains(h.On, cause.Class)
		}
		return cause.Class != failure.Auth && cause.Class != failure.Quota && !cause.Uncertain && !f.mayStartFresh(cause)
	}
	if i := slices.IndexFunc(n.OnError, takes); i >= 0 {
		return &choice{To: []string{n.OnError[i].To}, Error: cause.safe()}
	}
	// One turn only, so that a compensation can end by failing the job.
	if i := slices.IndexFunc(f.graph.OnError, takes); i >= 0 && !f.cursor.Caught && f.graph.byName[f.graph.OnError[i].To] != n {
		return &choice{To: []string{f.graph.OnError[i].To}, Error: cause.safe(), Graph: true}
	}
	return nil
}
