package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"
)

// Dependency is a provider that all workers guard together, by name.
type Dependency struct {
	Name        string
	Failures    int // in a row that open the breaker; no breaker if zero
	Cooldown    time.Duration
	Concurrency int // calls at once; unlimited if zero
	Rate        int // calls in each RatePer; unlimited if zero
	RatePer     time.Duration
	// Per splits the breaker and the limits by a value, such as a tenant.
	Per func(context.Context, *Try) (string, error)
}

// Gate admits calls to dependencies. Like a Store, it rides out outages itself.
type Gate interface {
	// Enter returns a permit, or nil and how long to wait before asking again.
	// The wait comes with [ErrDown] if a breaker or a hold, and not a limit, is the reason.
	Enter(ctx context.Context, d *Dependency, per string) (Permit, time.Duration, error)
}

// ErrDown says that a dependency's breaker is open, or that an operator holds it.
var ErrDown = errors.New("the dependency is down")

// IsDown reports whether err is the signal of [Try.Use] for a dependency that is down.
func IsDown(err error) bool {
	wait, ok := errors.AsType[*parked](err)
	return ok && wait.outage
}

// Permit is the right to make one call.
type Permit interface {
	// Leave reports how the call went; a signal says nothing about the provider.
	// If it returns a wait, the failure is put down to an outage, and spends no attempt.
	Leave(ctx context.Context, result error) time.Duration
}

// Use makes a call under a dependency's breaker and limits. If it must wait, it
// returns a signal. Unlike the engine's other signals, the node may drop this
// one and do something else, such as call a fallback.
func (t *Try) Use(ctx context.Context, name string, call func() error) error {
	r := t.step.f.r
	if r.Gate == nil {
		return call()
	}
	d := t.step.f.dependency(name)
	var per string
	var err error
	if d.Per != nil {
		if per, err = d.Per(ctx, t); err != nil {
			return err
		}
	}
	var permit Permit
	var wait time.Duration
	if err := t.store(func() error {
		if permit, wait, err = r.Gate.Enter(r.outer, d, per); err != nil && !errors.Is(err, ErrDown) {
			return r.stop(err)
		}
		return nil
	}); err != nil {
		return err
	}
	if permit == nil {
		return &parked{until: r.Now().Add(wait), outage: err != nil}
	}
	_, err = guard(func() (struct{}, error) { return struct{}{}, call() })
	result := err
	if err != nil && errors.Is(ctx.Err(), context.Canceled) {
		result = interruption(ctx)
	}
	leave := func() error { wait = permit.Leave(context.WithoutCancel(ctx), result); return nil }
	if t.store(leave) != nil {
		_ = leave() // the try was abandoned, and the place is still taken
	}
	if _, inDoubt := r.doubt(t.path); wait > 0 && !inDoubt {
		return &parked{until: r.Now().Add(wait), outage: true}
	}
	return err
}

// dependency finds the nearest declaration, or else that of another graph on
// this worker. A name that none declares still obeys the breaker, an operator's
// hold and a Retry-After.
func (f *frame) dependency(name string) *Dependency {
	for up := f; up != nil; up = up.parent {
		if d := up.graph.Dependencies[name]; d != nil {
			return d
		}
	}
	for _, graph := range slices.Sorted(maps.Keys(f.r.Graphs)) {
		if d := f.r.Graphs[graph][0].Dependencies[name]; d != nil && d.Per == nil { // Per reads its own graph's state
			return d
		}
	}
	return &Dependency{Name: name}
}
