package idempotency

import (
	"context"
	"fmt"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/typed"
)

// Effect is a call that happened, as the undo of its node sees it.
type Effect[T any] struct {
	Result T
	Key    string // as the provider saw it
}

// Undone returns an effect of the visit or item that the running node undoes, by the name that [Do] was given.
// An undo runs if any of its node's effects happened, so the effect is nil only where the node has several.
func Undone[T any](ctx context.Context, name string) (*Effect[T], error) {
	try := graph.TryFrom(ctx)
	if try == nil || try.Undone == nil {
		return nil, misuse(name, "idempotency.Undone needs the context of a node that runs as an undo")
	}
	for _, e := range try.Undone.Effects {
		if e.Name == name {
			result, err := typed.DecodeValue[T](fmt.Sprintf("the recorded result of effect %q", name), e.Result)
			if err != nil {
				return nil, err
			}
			return &Effect[T]{result, e.Key}, nil
		}
	}
	return nil, nil
}
