package typed

import (
	"slices"

	"github.com/cairn/cairn/internal/graph"
)

// Kinds is a set of the things that take a node's options.
type Kinds int

// The kinds.
const (
	PlainNode Kinds = 1 << iota
	EachNode
	SubgraphNode
	Router
	AnyNode = PlainNode | EachNode | SubgraphNode
)

// Draft is a node while it is being made.
type Draft struct {
	Node  *graph.Node
	Owner *Definition

	// These two are for the body of an EachNode.
	Each        graph.Each
	OnItemError any // a func(I, failure.Summary) S

	kind Kinds
	body Body
}

// Option is what pipeline.NodeOption is made of: a [Setting] or a [Body].
type Option interface{ applyNode(*Draft) }

// Setting is an option that users give.
type Setting struct {
	Fits Kinds
	Rule string // the mistake, on any other kind
	Set  func(*Draft)
}

func (s Setting) applyNode(d *Draft) {
	if d.kind&s.Fits == 0 {
		d.Owner.Mistake(d.Node.Name, "%s", s.Rule)
		return
	}
	s.Set(d)
}

// Body is the option that says what a node does. It runs after every Setting, and its
// error is a mistake in the graph. Another package adds a kind of node by passing one:
//
//	g.Node(name, nil, typed.With(options, body)...)
type Body func(*Draft) error

func (b Body) applyNode(d *Draft) { d.body = b }

// With returns users' options and a body. O is pipeline.NodeOption.
func With[O Option](options []O, body Body) []O {
	return append(slices.Clip(options), Option(body).(O))
}

// Make makes every node of a Go graph, and every router and tool too. Its mistakes go
// to owner. The caller puts the node in the graph, or inside another node.
func Make[O Option](owner *Definition, name string, kind Kinds, options []O) *graph.Node {
	d := &Draft{Node: &graph.Node{Name: name}, Owner: owner, kind: kind}
	for _, option := range options {
		option.applyNode(d)
	}
	if d.body != nil {
		if err := d.body(d); err != nil {
			owner.Mistake(name, "%v", err)
		}
	}
	// Go code shows nobody which fields it uses. Even a node with none may have a condition.
	if d.Node.Reads.Add(graph.AnyField); d.Node.Run != nil {
		d.Node.Writes.Add(graph.AnyField)
	}
	return d.Node
}

// Calls makes the node call child, which is then compiled with the node's own graph.
func (d *Draft) Calls(child Graph) graph.Sub {
	c := child.definition()
	d.Owner.children = append(d.Owner.children, c)
	d.Node.Kind, d.Node.Subgraph, d.Node.Child = "graph", c.Graph.Name, c.Graph
	return graph.Sub{Name: c.Graph.Name, Graph: c.Graph, Fresh: d.Node.Fresh}
}
