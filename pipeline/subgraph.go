package pipeline

import (
	"context"

	"github.com/cairn/cairn/internal/bridge"
	"github.com/cairn/cairn/internal/engine"
)

// Subgraph adds a node that runs child, which may be g itself. input makes the
// child's first state, and output puts its result into g's. O is the child's
// state type, or that of its [Output].
//
// The child's nodes use up their own attempts before the failure reaches this
// node's policy. A retry then resumes the child where it stopped, unless the node is [Fresh].
func Subgraph[S, C, O any](g *Graph[S], name string, child *Graph[C], input func(S) C, output func(state *S, result O), options ...NodeOption) *Node[S] {
	n, s := g.add(name, subgraphNode, options)
	if child == nil || input == nil || output == nil {
		g.def.mistake(name, "a subgraph needs a graph, an input function and an output function")
		return n
	}
	g.def.children = append(g.def.children, child.def)
	sub := engine.Sub{Name: child.def.graph.Name, Graph: child.def.graph, Fresh: s.fresh}
	n.node.Kind, n.node.Subgraph, n.node.Child, n.node.Fresh = "graph", sub.Name, sub.Graph, sub.Fresh
	n.node.Run = func(ctx context.Context, t *engine.Try) ([]engine.Write, error) {
		return bridge.Edit(t, func(state *S) error {
			first, err := bridge.EncodeState(new(input(*state)))
			if err != nil {
				return err
			}
			data, err := t.Call(ctx, sub, first)
			if err != nil {
				return err
			}
			result, err := bridge.DecodeValue[O]("the subgraph's output", data)
			if err == nil {
				output(state, result)
			}
			return err
		})
	}
	return n
}

// Fresh makes each retry of a [Subgraph] start the child from its input, with
// new effect keys. It suits a sub-agent whose own history may be what failed.
func Fresh() NodeOption {
	return nodeOption{subgraphNode, "Fresh is only for Subgraph", func(s *settings) { s.fresh = true }}
}
