package engine

import (
	"errors"
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/jsonx"
)

// failed carries a task's Failure up through frames and their callers.
type failed struct{ *Failure }

func (f *failed) Error() string { return f.Detail }
func (f *failed) Unwrap() error { return f.err() }

// committed is a failure that an earlier run stored already.
type committed struct{ failure *Failure }

func (*committed) Error() string { return "the job has failed" }

// err returns the original error, or one rebuilt from the record that
// summarises to the same class and texts.
func (f *Failure) err() error {
	if f.cause != nil {
		return f.cause
	}
	return restore(f.Summary)
}

type restored struct {
	detail string
	inner  error
}

func (r *restored) Error() string { return r.detail }
func (r *restored) Unwrap() error { return r.inner }

func restore(s failure.Summary) error {
	classified := &failure.Error{Class: s.Class, Status: s.Status, Message: s.Message}
	if s.Node == "" {
		return &restored{s.Detail, classified}
	}
	node := &failure.NodeError{Node: s.Node, Attempts: s.Attempts, Err: errors.New("")}
	prefix := node.Error()
	classified.Message = strings.TrimPrefix(s.Message, prefix)
	node.Err = &restored{strings.TrimPrefix(s.Detail, prefix), classified}
	return node
}

// NewFailure summarises err, with each text cut to limit bytes.
func NewFailure(err error, limit int) *Failure {
	f := &Failure{Summary: failure.Summarize(err), cause: err}
	f.Message, f.Detail = cut(f.Message, limit), cut(f.Detail, limit)
	if inner, ok := errors.AsType[*failed](err); ok {
		f.Path, f.Uncertain = inner.Path, inner.Uncertain
	}
	return f
}

func (r *run) failureOf(err error) *Failure {
	if f, ok := err.(*failed); ok { //nolint:errorlint // a wrapped one needs a new summary
		return f.Failure
	}
	return NewFailure(err, r.Limits.ErrorBytes)
}

func cut(text string, limit int) string {
	const mark = " [cut]"
	if len(text) <= limit {
		return strings.ToValidUTF8(text, "?")
	}
	return strings.ToValidUTF8(text[:max(limit-len(mark), 0)], "") + mark
}

// Failure returns the committed failure, or nil.
func (r Records) Failure() (*Failure, error) {
	var f Failure
	if found, err := r.read(keyFailure, &f); !found || err != nil {
		return nil, err
	}
	if f.Class == "" {
		return nil, damaged("record %q is incomplete", keyFailure)
	}
	return &f, nil
}

// Fail returns the batch that commits a failure. It drops orders that were not
// carried out, or the next run would take them for a new replay.
func (r Records) Fail(f *Failure) Batch {
	b := Batch{Delete: r.keys(prefixOrder)}
	b.put(keyFailure, jsonx.Must(f))
	return b
}

func (r *run) failureBatch(f *Failure) Batch {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.records.Fail(f)
}

func (r Records) keys(prefix string) []string {
	var keys []string
	for key := range r {
		if strings.HasPrefix(key, prefix) {
			keys = append(keys, key)
		}
	}
	return keys
}

// safe returns a failure as handlers and events may see it.
func (f *Failure) safe() *failure.Summary {
	s := f.Summary
	s.Detail = ""
	return &s
}

func (f *Failure) event(kind events.Kind, node string) events.Event {
	return events.Event{Kind: kind, Node: node, Attempt: f.Attempts, Class: f.Class, Message: f.Message}
}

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

// guard calls users' code and turns a panic into a failure.
func guard[T any](call func() (T, error)) (result T, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = &failure.Error{Class: failure.Panic, Message: "panic", Err: fmt.Errorf("%v\n%s", p, debug.Stack())}
		}
	}()
	result, err = call()
	if err != nil {
		// An error's methods are users' code too: a nil pointer in an error panics here, not in the worker.
		_ = failure.Summarize(err)
	}
	return result, err
}
