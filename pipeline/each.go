package pipeline

import (
	"context"
	"encoding/json"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/bridge"
	"github.com/cairn/cairn/internal/engine"
)

// Each adds a node that calls run once for each item, several at a time. Every
// item has its own attempts and effects, and is stored as it finishes.
//
// items must depend on the state alone, order included, so never range over a
// map in it. Items travel as JSON. run returns its contribution as a state with
// only the fields that it writes; these merge in item order, through their merge tags.
func Each[S, I any](g *Graph[S], name string, items func(S) []I, run func(ctx context.Context, item I) (S, error), options ...NodeOption) *Node[S] {
	n, s := g.add(name, eachNode, options)
	g.def.needs(name, "Each", items != nil && run != nil)
	graph := g.def.graph
	zero, _ := bridge.EncodeState(new(S)) // New has reported any error
	contribute := func(data json.RawMessage, from func(I) (S, error)) ([]engine.Write, error) {
		item, err := bridge.DecodeValue[I]("the item", data)
		if err != nil {
			return nil, err
		}
		part, err := from(item)
		if err != nil {
			return nil, err
		}
		encoded, err := bridge.EncodeState(&part)
		if err != nil {
			return nil, err
		}
		return graph.Diff(zero, encoded), nil
	}

	n.node.Each = &s.each
	n.node.Each.Items = func(_ context.Context, view engine.View) ([]json.RawMessage, error) {
		return encodeItems(view.State, items)
	}
	n.node.Run = func(ctx context.Context, t *engine.Try) ([]engine.Write, error) {
		return contribute(t.Item, func(item I) (S, error) { return run(ctx, item) })
	}
	switch onError, ok := s.onItemError.(func(I, failure.Summary) S); {
	case s.onItemError == nil:
	case !ok:
		g.def.mistake(name, "OnItemError has a %T; this node needs a %T", s.onItemError, onError)
	case s.each.Tolerate == 0:
		g.def.mistake(name, "OnItemError needs Tolerate")
	default:
		n.node.Each.OnItemError = func(_ context.Context, view engine.View, item json.RawMessage, _ int) ([]engine.Write, error) {
			return contribute(item, func(item I) (S, error) { return onError(item, *view.Error), nil })
		}
	}
	return n
}

func encodeItems[S, I any](from *engine.State, items func(S) []I) ([]json.RawMessage, error) {
	state, err := bridge.Decode[S](from)
	if err != nil {
		return nil, err
	}
	list := items(state)
	encoded := make([]json.RawMessage, len(list))
	for i := range list {
		if encoded[i], err = bridge.Encode("an item", &list[i]); err != nil {
			return nil, err
		}
	}
	return encoded, nil
}

// Parallel sets how many items of an [Each] run at once. The default is 16.
func Parallel(items int) NodeOption {
	return nodeOption{eachNode, "Parallel is only for Each", func(s *settings) { s.each.Parallel = items }}
}

// Tolerate lets this many items of an [Each] fail for good without failing the node.
func Tolerate(items int) NodeOption {
	return nodeOption{eachNode, "Tolerate is only for Each", func(s *settings) { s.each.Tolerate = items }}
}

// OnItemError gives the contribution of an item whose failure is tolerated. If
// too many fail and a handler takes over, no failed item contributes.
func OnItemError[S, I any](contribution func(item I, cause failure.Summary) S) NodeOption {
	return nodeOption{eachNode, "OnItemError is only for Each", func(s *settings) { s.onItemError = contribution }}
}
