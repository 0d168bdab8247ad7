package graph

import "slices"

// ReadsFrom returns the fields that a job may still read when the nodes with these ids are due.
func (g *Graph) ReadsFrom(due []string) Fields {
	if g.FreshStart != nil {
		return Fields{AnyField} // its input is checked again
	}
	from := slices.Concat(due, handlerTargets(g.OnError))
	for _, n := range g.Nodes {
		if n.Undo != "" {
			from = append(from, n.Undo)
		}
	}
	from = slices.DeleteFunc(from, func(id string) bool { return g.Node(id) == nil }) // the run reports it
	fields := slices.Clone(g.Reads)
	for n := range reach(g.nodes(from), func(n *Node) []*Node { return g.nodes(n.successors()) }, nil) {
		fields.Add(n.Reads...)
	}
	return fields
}
