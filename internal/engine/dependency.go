package engine

import (
	"context"
	"errors"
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
	// Enter returns a permit, or nil and the time at which to ask again. caller
	// names the task, and is the same on every try and worker.
	Enter(ctx context.Context, d *Dependency, per, caller string) (Permit, time.Time, error)
}

// Permit is the right to make one call.
type Permit interface {
	// Leave reports how the call went; a signal says nothing about the provider.
	// If it returns a time, the failure is put down to an outage: the task waits
	// until then and spends no attempt.
	Leave(ctx context.Context, result error) time.Time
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
	var later time.Time
	if err := t.store(func() error {
		if permit, later, err = r.Gate.Enter(r.outer, d, per, r.job.ID+t.path); err != nil {
			return r.stop(err)
		}
		return nil
	}); err != nil {
		return err
	}
	if permit == nil {
		return &parked{until: later}
	}
	_, err = guard(func() (struct{}, error) { return struct{}{}, call() })
	result := err
	if err != nil && errors.Is(ctx.Err(), context.Canceled) {
		result = interruption(ctx)
	}
	later = permit.Leave(context.WithoutCancel(ctx), result)
	if _, inDoubt := r.doubt(t.path); !later.IsZero() && err != nil && !inDoubt {
		return &parked{until: later, outage: true}
	}
	return err
}

// dependency finds the nearest declaration. A name that none declares still
// obeys an operator's hold and a Retry-After.
func (f *frame) dependency(name string) *Dependency {
	for ; f != nil; f = f.parent {
		if d := f.graph.Dependencies[name]; d != nil {
			return d
		}
	}
	return &Dependency{Name: name}
}
