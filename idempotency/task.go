package idempotency

import (
	"context"
	"fmt"
	"reflect"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/typed"
)

// Task is [Do] for a call that a taker makes: a program in any language that asks Cairn for tasks by name. name is
// the effect's, as for Do, and task is what takers ask for. input is sent as JSON, and must depend on the state alone.
//
// Until the taker has finished, Task returns an error, which the node must return. The job then holds no worker, and the
// node later runs again from its top. The node's time limit starts when a taker
// takes the task. The node's dependency, if it has one, limits how takers get tasks as it would limit calls.
// For a task that is harmless to repeat, pass KeyLifetime(Forever).
func Task[T any](ctx context.Context, name, task string, input any, options ...Option) (T, error) {
	var none T
	try := graph.TryFrom(ctx)
	if try == nil {
		return none, misuse(name, "idempotency.Task needs the context of a running node")
	}
	effect, err := describe(name, reflect.TypeFor[T](), options)
	if err != nil {
		return none, err
	}
	effect.Offer = &graph.Offer{Name: task}
	if effect.Offer.Input, err = typed.Encode(fmt.Sprintf("the input of task %q", task), &input); err != nil {
		return none, err
	}
	return perform[T](ctx, try, effect, nil)
}
