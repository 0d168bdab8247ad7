package graph

import (
	"cmp"
	"slices"

	"github.com/cairn/cairn/failure"
)

// Schedule splits the nodes that a step has reached into those that run next, and the
// joins that another of them can still reach. Both are in declared order, with no repeats.
func Schedule(reached []*Node) (due, joins []*Node) {
	slices.SortFunc(reached, func(a, b *Node) int { return cmp.Compare(a.order, b.order) })
	reached = slices.Compact(reached)
	for _, n := range reached {
		if n.Join && slices.ContainsFunc(reached, n.waitsFor) {
			joins = append(joins, n)
		} else {
			due = append(due, n)
		}
	}
	return due, joins
}

// waitsFor reports whether the join must wait for other. Two joins in one loop
// reach each other, so the one further from the start gives way.
func (n *Node) waitsFor(other *Node) bool {
	return n.upstreams[other] && (!other.upstreams[n] || other.rank < n.rank)
}

// MayStartFresh reports whether a failure begins a new thread, after so many fresh starts.
func (g *Graph) MayStartFresh(class failure.Class, freshStarts int) bool {
	return class == failure.Wedged && g.FreshStart != nil && freshStarts+1 < g.FreshStart.Attempts
}

// HandlerFor returns the node that takes a failure of n, or "" if none does. ofGraph
// says that it is the graph's own handler. That one is passed over once it has caught
// a failure, so that a compensation can end by failing the job.
func (g *Graph) HandlerFor(n *Node, cause failure.Summary, freshStarts int, caught bool) (handler string, ofGraph bool) {
	if cause.Class == failure.InDoubt {
		return "", false
	}
	takes := func(h Handler) bool {
		if len(h.On) > 0 {
			return slices.Contains(h.On, cause.Class)
		}
		return cause.Class != failure.Auth && cause.Class != failure.Quota && !cause.Uncertain && !g.MayStartFresh(cause.Class, freshStarts)
	}
	if i := slices.IndexFunc(n.OnError, takes); i >= 0 {
		return n.OnError[i].To, false
	}
	if i := slices.IndexFunc(g.OnError, takes); i >= 0 && !caught && g.byName[g.OnError[i].To] != n {
		return g.OnError[i].To, true
	}
	return "", false
}
