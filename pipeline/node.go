package pipeline

import (
	"context"
	"slices"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/typed"
)

// Node is one unit of work in a graph. A node with no edges ends its branch.
type Node[S any] struct {
	def  *typed.Definition
	node *graph.Node
}

// Nodes run side by side.
type Nodes[S any] []*Node[S]

// Node adds a node. Each try of run gets its own copy of the state, and the
// changes of a try that fails are dropped. A nil run does nothing.
func (g *Graph[S]) Node(name string, run func(ctx context.Context, state *S) error, options ...NodeOption) *Node[S] {
	if run != nil {
		options = typed.With(options, func(d *typed.Draft) error {
			d.Node.Run = func(ctx context.Context, t *graph.Try) ([]graph.Write, error) {
				return typed.Edit(t, func(state *S) error { return run(ctx, state) })
			}
			return nil
		})
	}
	return g.add(name, typed.PlainNode, options)
}

func (g *Graph[S]) add(name string, kind typed.Kinds, options []NodeOption) *Node[S] {
	edited := g.def.Edit()
	n := &Node[S]{def: g.def, node: typed.Make(g.def, name, kind, options)}
	edited.Nodes = append(edited.Nodes, n.node)
	g.def.OnComplete(n.checkEdges)
	return n
}

func (n *Node[S]) checkEdges() {
	node := n.node
	unconditional := slices.IndexFunc(node.Routes, func(r graph.Route) bool { return r.If == nil })
	switch {
	case len(node.Routes) > 0 && len(node.Next) > 0:
		n.def.Mistake(node.Name, "it has both When and Then; use Else for the way that is left")
	case unconditional != len(node.Routes)-1:
		n.def.Mistake(node.Name, "its When must end with one Else; Else() with no nodes ends the branch")
	case node.Router != nil && len(node.Targets) == 0:
		n.def.Mistake(node.Name, "it has a Route but no Targets")
	}
}

func (n *Node[S]) edit() *graph.Node {
	n.def.Edit()
	return n.node
}

// Then makes next follow n, side by side, and returns them.
func (n *Node[S]) Then(next ...*Node[S]) Nodes[S] {
	node := n.edit()
	node.Next = append(node.Next, namesOf(n.def, node.Name, next)...)
	return next
}

// Then makes next follow each of the nodes, and returns them. Where branches of
// different lengths meet, mark the node with [Join] so that it runs once.
func (nodes Nodes[S]) Then(next ...*Node[S]) Nodes[S] {
	for _, n := range nodes {
		if n != nil { // reported by the call that returned it
			n.Then(next...)
		}
	}
	return next
}

// When makes next follow n if holds is true of the state after n's step. The
// first When that holds wins, and [Node.Else] must come last. holds must depend
// on the state alone. It returns n.
func (n *Node[S]) When(holds func(S) bool, next ...*Node[S]) *Node[S] {
	node := n.edit()
	n.def.Needs(node.Name, "When", holds != nil)
	node.Routes = append(node.Routes, graph.Route{
		To: namesOf(n.def, node.Name, next),
		If: func(_ context.Context, view graph.View) (bool, error) {
			state, err := typed.Decode[S](view.State)
			return err == nil && holds(state), err
		},
	})
	return n
}

// Else makes next follow n if no [Node.When] holds, and returns them. With no
// nodes, the branch ends.
func (n *Node[S]) Else(next ...*Node[S]) Nodes[S] {
	node := n.edit()
	node.Routes = append(node.Routes, graph.Route{Label: "else", To: namesOf(n.def, node.Name, next)})
	return next
}

// Route lets pick choose n's successors among its [Node.Targets], by work that
// can fail. It runs after n's changes are stored, so retrying it does not run n
// again. It takes the options [Retry] and [Timeout], and returns n.
func (n *Node[S]) Route(pick func(ctx context.Context, state S) (Nodes[S], error), options ...NodeOption) *Node[S] {
	node := n.edit()
	n.def.Needs(node.Name, "Route", pick != nil)
	own := typed.Make(n.def, node.Name, typed.Router, options)
	node.Router = &graph.Router{
		Retry: own.Retry, Timeout: own.Timeout,
		Pick: func(ctx context.Context, view graph.View) ([]string, error) {
			state, err := typed.Decode[S](view.State)
			if err != nil {
				return nil, err
			}
			next, err := pick(ctx, state)
			if err != nil {
				return nil, err
			}
			return chosen(next)
		},
	}
	return n
}

// Targets lists the nodes that n may choose with [Goto] or [Node.Route], so
// that the graph can be checked and joins know what to wait for. It returns n.
func (n *Node[S]) Targets(targets ...*Node[S]) *Node[S] {
	node := n.edit()
	node.Targets = append(node.Targets, namesOf(n.def, node.Name, targets)...)
	return n
}

// OnError makes handler follow n when n fails with one of the classes and will not be retried.
// With no classes it handles every failure except [failure.Auth], [failure.Quota], one whose effect may have happened,
// and [failure.Wedged] while a fresh start remains. No handler runs for [failure.InDoubt].
// The handler reads the failure with [Caught]. It returns n.
func (n *Node[S]) OnError(handler *Node[S], classes ...failure.Class) *Node[S] {
	node := n.edit()
	node.OnError = append(node.OnError, handlers(n.def, node.Name, handler, classes)...)
	return n
}

func handlers[S any](d *typed.Definition, from string, handler *Node[S], classes []failure.Class) []graph.Handler {
	var list []graph.Handler
	for _, name := range namesOf(d, from, Nodes[S]{handler}) {
		list = append(list, graph.Handler{On: classes, To: name})
	}
	return list
}

// namesOf returns the names of an edge's targets, and reports those that d does not own.
func namesOf[S any](d *typed.Definition, from string, nodes []*Node[S]) []string {
	var list []string
	for _, n := range nodes {
		switch {
		case n == nil:
			d.Mistake(from, "an edge leads to a nil node; add the node before its edges")
		case n.def != d:
			d.Mistake(from, "an edge leads to node %q of another graph, %q", n.node.Name, n.def.Graph.Name)
		default:
			list = append(list, n.node.Name)
		}
	}
	return list
}

// chosen returns the names of the successors that a running node picked.
func chosen[S any](nodes []*Node[S]) ([]string, error) {
	list := make([]string, len(nodes))
	for i, n := range nodes {
		if n == nil {
			return nil, failure.New(failure.Structural, "no such route: a nil node was chosen")
		}
		list[i] = n.node.Name
	}
	return list, nil
}
