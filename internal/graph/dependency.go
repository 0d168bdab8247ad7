package graph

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

// Gate admits calls to dependencies. It rides out outages of its own server: any error but [ErrDown] ends the run.
type Gate interface {
	// Enter returns a permit, or nil and how long to wait before asking again.
	// The wait comes with [ErrDown] if a breaker or a hold, and not a limit, is the reason.
	// probes is how many failed probes the job has made, by which jobs take turns at the next.
	Enter(ctx context.Context, d *Dependency, per string, probes int) (Permit, time.Duration, error)
}

// ErrDown says that a dependency's breaker is open, or that an operator holds it.
var ErrDown = errors.New("the dependency is down")

// Permit is the right to make one call.
type Permit interface {
	// Leave reports how the call went; an [Interrupt] says nothing about the provider.
	// If it returns a wait, the failure is put down to an outage, and spends no attempt.
	// probed says that the call was a breaker's probe.
	Leave(ctx context.Context, result error) (wait time.Duration, probed bool)
}
