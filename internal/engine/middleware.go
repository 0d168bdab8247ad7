package engine

import (
	"cmp"
	"context"
	"sync/atomic"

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
		inner.Store(&r)
		if o.status == aborted { // which is a failure, though no code may handle it
			return t.run.hide(o.err)
		}
		return t.run.hide(o.asError())
	})
	switch r := inner.Load(); {
	case r == nil:
		return nil, cmp.Or(err, errNextSkipped)
	case r.stands || err == nil:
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
		}
	})
	if cut := cutOffBy(t.stepCtx); cut.ends() && o.status == Failed {
		return cut
	}
	return o
}
