package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/record"
)

func structural(format string, args ...any) error {
	return failure.New(failure.Structural, fmt.Sprintf(format, args...))
}

func invalid(format string, args ...any) error {
	return failure.New(failure.Invalid, fmt.Sprintf(format, args...))
}

// explain returns an invalid failure that gives reason after what. A reason
// with a class has its raw part kept from producers; any other is Cairn's own text.
func explain(what string, reason error) error {
	if classified, ok := errors.AsType[*failure.Error](reason); ok {
		return &failure.Error{Class: failure.Invalid, Message: what + ": " + failure.Summarize(reason).Message, Err: classified.Err}
	}
	return invalid("%s: %v", what, reason)
}

// failureOf summarises err, unless it is a summary already.
func failureOf(err error, limit int) *record.Failure {
	if f, ok := err.(*record.Failure); ok { //nolint:errorlint // a wrapped one needs a new summary
		return f
	}
	return record.NewFailure(err, limit)
}

// guard calls users' code and turns a panic into a failure.
func guard(call func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = &failure.Error{Class: failure.Panic, Message: "panic", Err: fmt.Errorf("%v\n%s", p, debug.Stack())}
		}
	}()
	if err = call(); err != nil {
		// An error's methods are users' code too: a nil pointer in an error panics here, not in the worker.
		_ = failure.Summarize(err)
	}
	return err
}

// evaluate calls users' pure code, such as a condition, outside any try. The outcome is zero if it succeeds.
func evaluate[T any](ctx context.Context, call func() (T, error)) (result T, _ outcome) {
	err := guard(func() (err error) {
		result, err = call()
		return err
	})
	if err == nil {
		return result, outcome{}
	}
	if o := cutOffBy(ctx); o.ends() {
		return result, o
	}
	return result, outcomeOf(err)
}
