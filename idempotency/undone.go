package idempotency

import (
	"context"
	"fmt"
	"slices"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/typed"
)

// Effect is a call that happened, as the undo of its node sees it.
type Effect[T any] struct {
	Result T
	Key    string // as the provider saw it
}

// ErrDidNotHappen is wrapped in the error of [Undone] for an effect that was refused or never reached.
// If the undone node has several effects, test for it and skip the effect. If it has only one, the undo can
// just return the error: that fails the undo only if another effect of the node did happen.
var ErrDidNotHappen = graph.ErrNoSuchEffect

// Undone returns an effect of the visit or item that the running node undoes, by the name that [Do] was given.
// The undo of a subgraph gets those inside that have no undo of their own.
func Undone[T any](ctx context.Context, name string) (Effect[T], error) {
	try := graph.TryFrom(ctx)
	if try == nil || try.Undone == nil {
		return Effect[T]{}, misuse(name, "idempotency.Undone needs the context of a node that runs as an undo")
	}
	var names []string
	for _, e := range try.Undone.Effects {
		names = append(names, e.Name)
	}
	i := slices.Index(names, name)
	if i < 0 {
		message := fmt.Sprintf("node %q has made no effect %q, only %.200q", try.Undone.Node, name, names)
		return Effect[T]{}, &failure.Error{Class: failure.Structural, Message: message, Err: ErrDidNotHappen}
	} else if slices.Contains(names[i+1:], name) {
		return Effect[T]{}, misuse(name, "the subgraph has made it more than once; give the node that makes it an undo of its own")
	}
	e := try.Undone.Effects[i]
	result, err := typed.DecodeValue[T](fmt.Sprintf("the recorded result of effect %q", name), e.Result)
	return Effect[T]{result, e.Key}, err
}
