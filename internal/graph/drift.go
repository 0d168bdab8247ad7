package graph

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// Position is where a job stands in a graph that a deploy may have changed. It names nodes by the ids that they had.
type Position struct {
	// Outline is that of the graph under which the job last ran. It is nil for a job that release 1 left.
	Outline    Outline
	Due, Joins []string // the new graph must have them all
	Visits     map[string]int
	Excused    []string        // the nodes that an operator has let the job go on without
	Acted      []string        // those of Due whose visits have made effects
	Done       map[string]bool // the nodes whose latest visit has finished
	Finished   map[string]bool // the nodes that have finished a visit
	Handling   bool            // a handler has taken a failure, so a finished node may have failed
	Drift                      // from earlier deploys
}

// Drift is how a job's past differs from what a new graph would have done.
type Drift struct {
	// Moved has the nodes that the job has visited and that now lie ahead too, with their visits so far. It passes over the next.
	Moved map[string]int
	// Lacks has the fields that the job would have had written by now, each with the node that writes it.
	Lacks map[string]string
	// Problem says why the job cannot go on, if it cannot. Missed has the nodes that an operator could let it go on without.
	Problem string
	Missed  []string
}

// comparison is a position, with its ids resolved in the new graph.
type comparison struct {
	Position
	g        *Graph
	due      []*Node
	finished map[*Node]bool
	was      map[*Node]OutlineNode // for the nodes that the old graph had
}

// DriftFrom works out what the graph means for a job that came to p under another.
func (g *Graph) DriftFrom(p Position) Drift {
	c := comparison{Position: p, g: g, due: g.nodes(slices.Concat(p.Due, p.Joins)), finished: map[*Node]bool{}, was: map[*Node]OutlineNode{}}
	for id, finished := range p.Finished {
		if n := g.byName[id]; n != nil && finished {
			c.finished[n] = true
		}
	}
	for id, old := range p.Outline {
		if n := g.byName[id]; n != nil {
			c.was[n] = old
		}
	}
	for _, n := range g.nodes(p.Acted) {
		if old, known := c.was[n]; known && old.Form != n.Form() {
			return Drift{Problem: fmt.Sprintf("node %q has made an effect, and is now of another kind", n.Name)}
		}
	}
	var d Drift
	if g.Inner {
		return d
	}
	passable, impassable := c.moved()
	if len(impassable) > 0 {
		return Drift{Problem: fmt.Sprintf("node %q has run, and now comes later, where the job cannot pass over it", impassable[0].Name)}
	}
	d.Moved = map[string]int{}
	for _, n := range passable {
		d.Moved[n.ID()] = cmp.Or(c.Moved[n.ID()], c.Visits[n.ID()])
	}
	passed, owed := c.passed(), c.before(c.Due, c.Joins)
	for _, n := range g.Nodes {
		if passed[n] && owed[n] && !c.skippable(n) { // both graphs run it, whatever it writes
			d.Problem, d.Missed = fmt.Sprintf("node %q has yet to run, and now comes before the job's position", n.Name), append(d.Missed, n.ID())
		}
	}
	d.Lacks = c.lacks(passed)
	for _, field := range slices.Sorted(maps.Keys(d.Lacks)) {
		writer := g.byName[d.Lacks[field]]
		if reader := c.readerOf(field, writer, d.Moved); reader != "" {
			what := fmt.Sprintf("field %q", field)
			if field == AnyField {
				what = "the state"
			}
			d.Problem = cmp.Or(d.Problem, fmt.Sprintf("the job has passed the place where node %q now writes %s, which %s reads", writer.Name, what, reader))
			d.Missed = append(d.Missed, writer.ID())
		}
	}
	return d
}

func (c *comparison) isDue(n *Node) bool { return slices.Contains(c.due, n) }

func (c *comparison) skippable(n *Node) bool {
	return n.Skippable || slices.Contains(c.Excused, n.ID())
}

// nodes finds the nodes with some names, and leaves out those that the graph lacks.
func (g *Graph) nodes(names []string) []*Node {
	var found []*Node
	for _, name := range names {
		if n := g.byName[name]; n != nil {
			found = append(found, n)
		}
	}
	return found
}

// edges gives the successors of a node that a search follows.
type edges func(*Node) []*Node

func (c *comparison) anyEdge(n *Node) []*Node     { return c.g.nodes(n.successors()) }
func (c *comparison) forwardEdge(n *Node) []*Node { return c.g.nodes(c.g.outline[n.ID()].Next) }

// normalEdge leaves out the edges to handlers.
func (c *comparison) normalEdge(n *Node) []*Node {
	normal := *n
	normal.OnError = nil
	return c.anyEdge(&normal)
}

// reach returns the nodes that can be reached from some, themselves included. It goes no further than a node for which stop holds.
func reach(from []*Node, next edges, stop func(*Node) bool) map[*Node]bool {
	found := map[*Node]bool{}
	for queue := slices.Clone(from); len(queue) > 0; queue = queue[1:] {
		if n := queue[0]; !found[n] {
			if found[n] = true; stop == nil || !stop(n) {
				queue = append(queue, next(n)...)
			}
		}
	}
	return found
}

// roots are the nodes that need no edge to be reached.
func (c *comparison) roots() []*Node {
	return c.g.nodes(slices.Concat(c.g.Start, handlerTargets(c.g.OnError)))
}

// moved finds the visited nodes that lie ahead of the job now, and did not before. A new loop around them moves nothing.
func (c *comparison) moved() (passable, impassable []*Node) {
	var next []*Node
	var oldNext []string
	for _, id := range slices.Concat(c.Due, c.Joins) {
		next, oldNext = append(next, c.forwardEdge(c.g.byName[id])...), append(oldNext, c.Outline[id].Next...)
	}
	ahead, rightly := reach(next, c.forwardEdge, nil), c.before(oldNext)
	if c.Outline == nil { // a node may then have run before, if a way leads to it that avoids the position
		rightly = reach(c.roots(), c.anyEdge, func(n *Node) bool { return c.isDue(n) && c.Visits[n.ID()] < 2 })
	}
	reachable := reach(c.due, c.anyEdge, nil)
	for _, n := range c.g.Nodes {
		visits, earlier := c.Visits[n.ID()], c.Moved[n.ID()] > 0
		switch {
		case visits == 0 || !reachable[n]:
		case earlier, ahead[n] && !rightly[n]:
			if c.Handling || len(n.Targets) > 0 && n.Router == nil || reach(c.anyEdge(n), c.anyEdge, nil)[n] {
				impassable = append(impassable, n)
			} else {
				passable = append(passable, n)
			}
		// It led to the position, and no longer does. So the edge back that reaches it is no loop around it.
		case !ahead[n] && !c.isDue(n) && !slices.ContainsFunc(c.due, has(reach([]*Node{n}, c.forwardEdge, nil))) &&
			slices.ContainsFunc(c.due, has(c.before([]string{n.ID()}))):
			impassable = append(impassable, n)
		}
	}
	return passable, impassable
}

func has(set map[*Node]bool) func(*Node) bool { return func(n *Node) bool { return set[n] } }

// before returns the nodes that some could reach in the old graph, by no edge back. They are among them.
func (c *comparison) before(from ...[]string) map[*Node]bool {
	seen, found := map[string]bool{}, map[*Node]bool{}
	for queue := slices.Concat(from...); len(queue) > 0; queue = queue[1:] {
		if id := queue[0]; !seen[id] {
			seen[id], found[c.g.byName[id]] = true, true
			queue = append(queue, c.Outline[id].Next...)
		}
	}
	return found
}

// lacks finds the fields that the job has gone without: those of the nodes that it has passed, and those that a finished node has begun to write.
func (c *comparison) lacks(passed map[*Node]bool) map[string]string {
	lacks := map[string]string{}
	add := func(n *Node, field string) {
		if !c.skippable(n) {
			lacks[field] = n.Name
		}
	}
	for field, name := range c.Lacks {
		if n := c.g.byName[name]; n != nil && n.Writes.Has(field) && (field != AnyField || !c.finished[n]) {
			add(n, field)
		}
	}
	for _, n := range c.g.Nodes {
		old, known := c.was[n]
		for _, field := range n.Writes {
			if passed[n] || c.finished[n] && known && !slices.Contains(old.Writes, field) && !slices.Contains(old.Writes, AnyField) {
				add(n, field)
			}
		}
	}
	return lacks
}

// passed finds the nodes that the job has never visited, and that could have come before its position had it begun under this graph.
func (c *comparison) passed() map[*Node]bool {
	unvisited := func(n *Node) bool { return !c.finished[n] && !c.isDue(n) }
	isNew := func(n *Node) bool { _, known := c.was[n]; return c.Outline != nil && !known && unvisited(n) }
	// What the job has left behind leads, through new nodes alone, to those that it has missed.
	behind := c.g.nodes(c.g.Start)
	for n := range c.finished {
		if !c.isDue(n) {
			behind = append(behind, c.normalEdge(n)...)
		}
	}
	passed := reach(behind, c.normalEdge, func(n *Node) bool { return !isNew(n) })
	maps.DeleteFunc(passed, func(n *Node, _ bool) bool { return !isNew(n) })
	// An old node counts too if it has moved up, so that no way leads to the position without it.
	bars := func(barrier func(*Node) bool) bool {
		reached := reach(c.roots(), c.anyEdge, barrier)
		return slices.ContainsFunc(c.due, func(due *Node) bool { return !reached[due] })
	}
	if !bars(unvisited) {
		return passed // as after most deploys
	}
	for _, n := range c.g.Nodes {
		passed[n] = passed[n] || unvisited(n) && bars(func(other *Node) bool { return other == n })
	}
	return passed
}

// readerOf names what may read a field before its writer has run, or another node has set it. It is empty if nothing does.
func (c *comparison) readerOf(field string, writer *Node, moved map[string]int) string {
	_, merged := c.g.Merge[field]
	sets := func(n *Node) bool {
		ran := c.isDue(n) && c.Done[n.ID()] || moved[n.ID()] > 0
		return !ran && (n == writer || field != AnyField && !merged && slices.Contains(n.Writes, field))
	}
	ahead := reach(append(c.g.nodes(handlerTargets(c.g.OnError)), c.due...), c.anyEdge, sets)
	for _, n := range c.g.Nodes {
		if ahead[n] && n != writer && n.Reads.Has(field) {
			return fmt.Sprintf("node %q", n.Name)
		}
	}
	if c.g.Reads.Has(field) {
		return "its output"
	}
	return ""
}
