package graph

import (
	"context"
	"errors"
	"time"

	"github.com/cairn/cairn/failure"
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

// Gate admits calls to dependencies. It rides out outages of its own server: any error ends the run.
type Gate interface {
	// Enter returns a permit, or nil and when to ask again.
	Enter(ctx context.Context, d *Dependency, per string, c Caller) (Permit, Delay, error)
}

// Caller is what a gate needs to know of whoever asks.
type Caller struct {
	Probes int  // that the job has made and that failed, by which jobs take turns at the next
	InLine bool // as its last Delay said
}

// Delay is a gate's refusal.
type Delay struct {
	For    time.Duration
	Down   bool // a breaker or a hold, and not a limit, is the reason
	InLine bool // the caller has a place in the line for the rate
}

// ErrUnused is the result of a permit under which no call was made. Its place in the rate is given back.
var ErrUnused = errors.New("no call was made")

// Permit is the right to make one call.
type Permit interface {
	// Leave reports how the call went; an [Interrupt] says nothing about the provider.
	// If it returns a wait, the failure is put down to an outage, and spends no attempt.
	// probed says that the call was a breaker's probe.
	Leave(ctx context.Context, result error) (wait time.Duration, probed bool)
}

// ProvidersClasses names the classes that a provider's answer can have. The others are Cairn's own verdicts.
func ProvidersClasses() (names []string) {
	for _, class := range []failure.Class{
		failure.Transient, failure.RateLimited, failure.Timeout, failure.Invalid, failure.Auth, failure.Quota, failure.Wedged, failure.Conflict, failure.Expired, failure.Unclassified,
	} {
		names = append(names, string(class))
	}
	return names
}
