package pipeline

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/typed"
)

// Each adds a node that calls run once for each item, several at a time. Every
// item has its own attempts and effects, and is stored as it finishes.
//
// items must depend on the state alone, order included, so never range over a
// map in it. Items travel as JSON. run returns its contribution as a state with
// only the fields that it writes; these merge in item order, through their merge tags.
func Each[S, I any](g *Graph[S], name string, items func(S) []I, run func(ctx context.Context, item I) (S, error), options ...NodeOption) *Node[S] {
	return g.add(name, typed.EachNode, typed.With(options, func(d *typed.Draft) error { return defineEach(d, items, run) }))
}

func defineEach[S, I any](d *typed.Draft, items func(S) []I, run func(context.Context, I) (S, error)) error {
	d.Owner.Needs(d.Node.Name, "Each", items != nil && run != nil)
	owner := d.Owner.Graph
	zero, _ := typed.StateText(new(S)) // New has reported any error
	contribute := func(data json.RawMessage, from func(I) (S, error)) ([]graph.Write, error) {
		item, err := typed.DecodeValue[I]("the item", data)
		if err != nil {
			return nil, err
		}
		part, err := from(item)
		if err != nil {
			return nil, err
		}
		encoded, err := typed.StateText(&part)
		if err != nil {
			return nil, err
		}
		return owner.Diff(zero, encoded), nil
	}

	d.Node.Each = &d.Each
	d.Node.Each.Items = func(_ context.Context, view graph.View) ([]json.RawMessage, error) {
		return encodeItems(view.State, items)
	}
	d.Node.Run = func(ctx context.Context, t *graph.Try) ([]graph.Write, error) {
		return contribute(t.Item, func(item I) (S, error) { return run(ctx, item) })
	}
	switch onError, ok := d.OnItemError.(func(I, failure.Summary) S); {
	case d.OnItemError == nil:
	case !ok:
		return fmt.Errorf("OnItemError has a %T; this node needs a %T", d.OnItemError, onError)
	case d.Each.Tolerate == 0:
		return errors.New("OnItemError needs Tolerate")
	default:
		d.Node.Each.OnItemError = func(_ context.Context, view graph.View, item json.RawMessage, _ int) ([]graph.Write, error) {
			return contribute(item, func(item I) (S, error) { return onError(item, *view.Error), nil })
		}
	}
	return nil
}

func encodeItems[S, I any](from *graph.State, items func(S) []I) ([]json.RawMessage, error) {
	state, err := typed.Decode[S](from)
	if err != nil {
		return nil, err
	}
	list := items(state)
	encoded := make([]json.RawMessage, len(list))
	for i := range list {
		if encoded[i], err = typed.Encode("an item", &list[i]); err != nil {
			return nil, err
		}
	}
	return encoded, nil
}

// Parallel sets how many items of an [Each] run at once. The default is 16.
func Parallel(items int) NodeOption {
	return typed.Setting{Fits: typed.EachNode, Rule: "Parallel is only for Each", Set: func(d *typed.Draft) { d.Each.Parallel = items }}
}

// Tolerate lets this many items of an [Each] fail, after their retries, without failing the node.
func Tolerate(items int) NodeOption {
	return typed.Setting{Fits: typed.EachNode, Rule: "Tolerate is only for Each", Set: func(d *typed.Draft) { d.Each.Tolerate = items }}
}

// OnItemError gives the contribution of an item whose failure is tolerated. If
// too many fail and a handler takes over, no failed item contributes.
func OnItemError[S, I any](contribution func(item I, cause failure.Summary) S) NodeOption {
	return typed.Setting{Fits: typed.EachNode, Rule: "OnItemError is only for Each", Set: func(d *typed.Draft) { d.OnItemError = contribution }}
}
