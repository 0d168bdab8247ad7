package pipeline

import (
	"context"
	"errors"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/typed"
)

// Subgraph adds a node that runs child, which may be g itself. input makes the
// child's first state, and output puts its result into g's. O is the child's
// state type, or that of its [Output].
//
// The child's nodes use up their own attempts before the failure reaches this
// node's policy. A retry then resumes the child where it stopped, unless the node is [Fresh].
func Subgraph[S, C, O any](g *Graph[S], name string, child *Graph[C], input func(S) C, output func(state *S, result O), options ...NodeOption) *Node[S] {
	return g.add(name, typed.SubgraphNode, typed.With(options, func(d *typed.Draft) error {
		if child == nil || input == nil || output == nil {
			return errors.New("a subgraph needs a graph, an input function and an output function")
		}
		d.Node.Run = callSubgraph(d.Calls(child), input, output)
		return nil
	}))
}

func callSubgraph[S, C, O any](sub graph.Sub, input func(S) C, output func(*S, O)) func(context.Context, *graph.Try) ([]graph.Write, error) {
	return func(ctx context.Context, t *graph.Try) ([]graph.Write, error) {
		return typed.Edit(t, func(state *S) error {
			first, err := typed.EncodeState(new(input(*state)))
			if err != nil {
				return err
			}
			data, err := t.Call(ctx, sub, first)
			if err != nil {
				return err
			}
			result, err := typed.DecodeValue[O]("the subgraph's output", data)
			if err != nil {
				return t.Misread(err)
			}
			output(state, result)
			return nil
		})
	}
}

// Fresh makes each retry of a [Subgraph] start the child from its input, with
// new effect keys. It suits a sub-agent whose own history may be what failed.
func Fresh() NodeOption {
	return typed.Setting{Fits: typed.SubgraphNode, Rule: "Fresh is only for Subgraph", Set: func(d *typed.Draft) { d.Node.Fresh = true }}
}
