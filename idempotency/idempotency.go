// Package idempotency makes a node's calls to the outside world safe to retry.
//
// [Do] records a call before it leaves, and its result as soon as that is known. It
// returns the record in place of calling again. What happens when a call is cut off before its
// result is known depends on what the provider offers:
//
//   - By default the call is repeated under the same key, for a day. Send that
//     key to a provider that honours idempotency keys.
//   - With [Reconcile], Cairn asks the provider, and calls again only if nothing happened.
//   - With [AtMostOnce], the job stops as in doubt until an operator says what happened.
package idempotency

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/typed"
)

// Do makes a call once, and returns its result as decoded from the record. ctx
// must be a node's. name must be unique within the node and the same on every
// try: it is part of the key. The node must return Do's errors, wrapped or not.
//
// call must use the context it is given. Its error decides what follows; see
// [failure.Outcome] for how an error proves that nothing happened.
func Do[T any](ctx context.Context, name string, call func(ctx context.Context, key string) (T, error), options ...Option) (T, error) {
	var none T
	try := graph.TryFrom(ctx)
	if try == nil {
		return none, misuse(name, "idempotency.Do needs the context of a running node")
	}
	if call == nil {
		return none, misuse(name, "idempotency.Do needs a function")
	}
	effect, err := describe(name, reflect.TypeFor[T](), options)
	if err != nil {
		return none, err
	}
	return perform[T](ctx, try, effect, func(ctx context.Context, key string, _ graph.Mode) (graph.Result, error) {
		result, err := call(ctx, key)
		if err != nil {
			return graph.Result{}, err
		}
		return encode(name, &result)
	})
}

func perform[T any](ctx context.Context, try *graph.Try, effect graph.Effect, call graph.Call) (none T, _ error) {
	recorded, err := try.Effect(ctx, effect, call)
	if err != nil {
		return none, err
	}
	result, err := typed.DecodeValue[T](fmt.Sprintf("the recorded result of effect %q", effect.Name), recorded.Value)
	if err != nil {
		return none, try.Misread(err)
	}
	return result, nil
}

func encode[T any](name string, result *T) (graph.Result, error) {
	data, err := typed.Encode("the result of effect "+strconv.Quote(name), result)
	if refusal, ok := errors.AsType[*failure.Error](err); ok {
		refusal.Outcome = failure.MayHaveHappened // the call itself went through
	}
	return graph.Result{Value: data}, err
}

func misuse(name, problem string) error {
	return failure.New(failure.Structural, fmt.Sprintf("effect %q: %s", name, problem))
}

// Option is a setting for [Do].
type Option struct {
	apply func(*graph.Effect) (problem string)
	finds reflect.Type // the result of a Reconcile
}

func describe(name string, result reflect.Type, options []Option) (graph.Effect, error) {
	e := graph.Effect{Name: name, Mode: graph.Keyed, Unread: result.Size() == 0}
	for _, option := range options {
		if option.apply == nil {
			continue
		}
		if problem := option.apply(&e); problem != "" {
			return e, misuse(name, problem)
		}
		if option.finds != nil && !option.finds.AssignableTo(result) {
			return e, misuse(name, fmt.Sprintf("its call returns %s, but Reconcile's function returns %s", result, option.finds))
		}
	}
	if e.Mode == graph.AtMostOnce && (e.Reconcile != nil || e.KeyTTL > 0) {
		return e, misuse(name, "AtMostOnce goes with neither Reconcile nor KeyLifetime")
	}
	if e.SkipUnknown && e.Mode != graph.AtMostOnce {
		return e, misuse(name, "SkipUnknown goes only with AtMostOnce")
	}
	if e.Reconcile != nil && e.KeyTTL == 0 {
		e.Mode = graph.Reconcile
	}
	return e, nil
}

// AtMostOnce is for a provider that neither honours keys nor can be asked. A
// call with no known outcome is never repeated: the job fails as [failure.InDoubt].
func AtMostOnce() Option {
	return Option{apply: func(e *graph.Effect) string {
		e.Mode = graph.AtMostOnce
		return ""
	}}
}

// SkipUnknown is used together with [AtMostOnce], for a call that is not worth a person's time, such as an e-mail. Where the job
// would be in doubt, Do returns the zero result and no error. The call stays on record as uncertain.
func SkipUnknown() Option {
	return Option{apply: func(e *graph.Effect) string {
		e.SkipUnknown = true
		return ""
	}}
}

// Reconcile is for a provider that can be asked whether a call happened. After
// a call with no known outcome, Cairn waits until the call's deadline has
// passed, and then asks. That deadline is the node's time limit, or 5 minutes.
func Reconcile[T any](ask func(ctx context.Context, key string) (result T, happened bool, err error)) Option {
	return Option{finds: reflect.TypeFor[T](), apply: func(e *graph.Effect) string {
		if ask == nil {
			return "Reconcile needs a function"
		}
		e.Reconcile = func(ctx context.Context, key string) (graph.Result, bool, error) {
			result, happened, err := ask(ctx, key)
			if err != nil || !happened {
				return graph.Result{}, false, err
			}
			data, err := encode(e.Name, &result)
			return data, true, err
		}
		return ""
	}}
}

// Forever is the [KeyLifetime] of a call that is harmless to repeat under its key at any time.
const Forever time.Duration = graph.Forever

// KeyLifetime says how long the provider remembers a key. Within that time a
// call with no known outcome is repeated. After it, the effect is reconciled if
// it has [Reconcile] too, and is otherwise in doubt.
//
// The default is 24 hours, or the For of the node's retry policy if that is longer.
func KeyLifetime(lifetime time.Duration) Option {
	return Option{apply: func(e *graph.Effect) string {
		if lifetime <= 0 {
			return "KeyLifetime must be above zero"
		}
		e.KeyTTL = lifetime
		return ""
	}}
}

// BusinessKey makes the effect happen once for key, such as "refund:order-42",
// across all jobs and fresh starts in the namespace. A job that comes second
// waits for the first one's result and gets it too. The result is kept for
// retention, or for 30 days if that is zero.
func BusinessKey(key string, retention time.Duration) Option {
	return Option{apply: func(e *graph.Effect) string {
		if key == "" || retention < 0 {
			return "BusinessKey needs a key, and a retention that is not negative"
		}
		e.BusinessKey, e.Retention = key, retention
		return ""
	}}
}
