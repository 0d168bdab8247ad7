package engine

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
)

var (
	errNextSkipped = structural("a middleware returned nil before next had run the node; to hold a node back, return an error")
	errNextTwice   = structural("a middleware called next twice; to run a node again, return its error and give it a retry policy")
)

// workWithin is work inside the user's middleware. That can fail a try and reword a failure. It cannot pass
// off a node that failed or never ran as done, nor make a failure of a wait.
func (t *try) workWithin(ctx context.Context, middleware []graph.Middleware) ([]graph.Write, error) {
	if len(middleware) == 0 {
		return t.work(ctx)
	}
	type returned struct {
		writes []graph.Write
		err    error
		stands bool
	}
	// Atomics, since middleware may call next on another goroutine and not wait for it.
	var called atomic.Bool
	var inner atomic.Pointer[returned]
	err := middleware[0](ctx, func(ctx context.Context) error {
		if called.Swap(true) {
			return errNextTwice
		}
		var r returned
		r.err = guard(func() (err error) {
			r.writes, err = t.workWithin(graph.WithTry(ctx, &t.info), middleware[1:])
			return err
		})
		o := t.outcomeSoFar(r.err)
		r.stands = o.interrupts()
		// An abandoned try may return long after its step has ended, so only a deadline above it outranks its own.
		if t.timer != nil && errors.Is(t.timer.Err(), context.DeadlineExceeded) && !errors.Is(t.stepCtx.Err(), context.DeadlineExceeded) {
			o, r.stands = timedOut(o, t.limit), true
		}
		inner.Store(&r)
		return t.run.seal(t.shown(o))
	})
	r := inner.Load()
	if r == nil {
		return nil, cmp.Or(err, errNextSkipped)
	} else if _, untouched := err.(*sealedError); untouched || r.stands || err == nil { //nolint:errorlint // a wrapped one is the middleware's
		return r.writes, r.err
	}
	return nil, err
}

// outcomeSoFar is what a node's error means. The node may have dropped an interrupt, or
// have returned only the error of a context that a drain or a cancel ended.
func (t *try) outcomeSoFar(err error) outcome {
	o := outcomeOf(err)
	t.update(func(r *tried) {
		if r.ends() {
			o = r.outcome
		} else if r.overran && o.status == Failed {
			o = goesNoFurther
		}
	})
	if cut := cutOffBy(t.stepCtx); cut.ends() && o.status == Failed {
		return cut
	}
	return o
}

// shown is an outcome as middleware sees it. An abort is a failure, though no code may handle it.
func (t *try) shown(o outcome) error {
	if o.status != aborted {
		return o.asError()
	} else if own, ok := o.err.(*failure.NodeError); ok && own.Node == t.node.Name { //nolint:errorlint // only a subgraph's failure names its node
		return own.Err
	}
	return o.err
}

// sealedError is for middleware, which may hand it to a reporter that prints every error in the chain. So it unwraps
// only to its class. Its causes are there for whoever asks for one, with errors.Is or errors.As.
type sealedError struct {
	text  string
	class *failure.Error
	cause error
}

func (e *sealedError) Error() string        { return e.text }
func (e *sealedError) Unwrap() error        { return e.class }
func (e *sealedError) Is(target error) bool { return errors.Is(e.cause, target) }
func (e *sealedError) As(target any) bool   { return errors.As(e.cause, target) }

// seal leaves the error of a job with no secrets as it is.
func (r *run) seal(err error) error {
	m := r.mask.Load()
	if m == nil || err == nil || graph.IsInterrupt(err) {
		return err
	}
	class := failure.Classify(err)
	class.Message, class.Err = m.Text(failure.Summarize(err).Message), nil
	return &sealedError{m.Text(err.Error()), &class, err}
}
