// Package policy applies retry policies: what a node inherits, and whether and when it tries again.
package policy

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/sethvargo/go-retry"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/span"
)

// Default returns what applies where nothing else is said.
func Default() failure.Policy {
	return failure.Policy{Attempts: 10, Backoff: time.Second, Factor: 2, MaxBackoff: 5 * time.Minute, Jitter: 0.2}
}

// Validate refuses values that make no sense.
func Validate(p failure.Policy) error {
	switch {
	case p.Attempts < 0:
		return fmt.Errorf("attempts is %d; it must be 1 or more", p.Attempts)
	case p.Backoff < 0, p.MaxBackoff < 0, p.For < 0:
		return fmt.Errorf("backoff (%s), max backoff (%s) and for (%s) cannot be negative", p.Backoff, p.MaxBackoff, p.For)
	case p.Factor != 0 && !(p.Factor >= 1 && p.Factor <= math.MaxFloat64):
		return fmt.Errorf("factor is %v; it must be 1 or more", p.Factor)
	case !(p.Jitter >= 0 && p.Jitter <= 1):
		return fmt.Errorf("jitter is %v; it must be between 0 and 1", p.Jitter)
	case p.Jitter > 0 && p.NoJitter:
		return fmt.Errorf("jitter is %v, but NoJitter is set; choose one", p.Jitter)
	case p.MaxBackoff > 0 && p.MaxBackoff < p.Backoff:
		return fmt.Errorf("max backoff (%s) is below backoff (%s)", p.MaxBackoff, p.Backoff)
	case p.On != nil && p.If != nil:
		return fmt.Errorf("both On (%v) and If are set; choose one", p.On)
	}
	for _, class := range p.On {
		if !slices.Contains(failure.Classes(), class) {
			return fmt.Errorf("%q is not a failure class", class)
		}
		if final(class) {
			return fmt.Errorf("%s failures are never retried", class)
		}
	}
	return nil
}

// Inherit fills the fields that p leaves out from parent.
func Inherit(p, parent failure.Policy) failure.Policy {
	p.Attempts = cmp.Or(p.Attempts, parent.Attempts)
	p.Backoff = cmp.Or(p.Backoff, parent.Backoff)
	p.Factor = cmp.Or(p.Factor, parent.Factor)
	if p.MaxBackoff == 0 && parent.MaxBackoff > 0 {
		// Someone who writes "backoff: 1h" means it, whatever cap is inherited.
		p.MaxBackoff = max(parent.MaxBackoff, p.Backoff)
	}
	p.For = cmp.Or(p.For, parent.For)
	if p.Jitter == 0 && !p.NoJitter {
		p.Jitter, p.NoJitter = parent.Jitter, parent.NoJitter
	}
	if p.On == nil && p.If == nil {
		p.On, p.If = parent.On, parent.If
	}
	return p
}

// Next decides what follows err, the nth failure since first. It returns the
// wait before the next try, or false to give up. random is a draw from [0, 1).
func Next(p failure.Policy, err error, n int, first, now time.Time, random float64) (time.Duration, bool) {
	p = Inherit(p, Default())
	c := failure.Classify(err)
	if !retries(p, c) {
		return 0, false
	}
	backoff := retry.WithMaxRetries(uint64(max(p.Attempts-1, 0)), retry.WithCappedDuration(min(p.MaxBackoff, ceiling), growth(p)))
	wait, stop := backoff(uint64(max(n-1, 0)))
	if stop {
		return 0, false
	}
	wait = max(jittered(p, wait, random), min(max(c.RetryAfter, c.RetryAt.Sub(now)), span.LongestHint))
	if p.For > 0 && wait > p.For-now.Sub(first) {
		return 0, false
	}
	return wait, true
}

func retries(p failure.Policy, c failure.Error) bool {
	switch {
	case final(c.Class):
		return false
	case p.If != nil:
		return p.If(c.Err)
	case p.On != nil:
		return slices.Contains(p.On, c.Class)
	}
	return c.Class == failure.Transient || c.Class == failure.RateLimited || c.Class == failure.Timeout
}

// final classes are beyond any policy: another try is unsafe or cannot differ.
func final(c failure.Class) bool {
	return c == failure.Structural || c == failure.Panic || c == failure.InDoubt || c == failure.Crash
}

// ceiling bounds a wait, and leaves room for its jitter.
const ceiling = time.Duration(1 << 61)

// growth is go-retry's own for the usual factor of 2, which is the only one that it has.
func growth(p failure.Policy) retry.Backoff {
	if p.Factor == 2 {
		return retry.NewExponential(p.Backoff)
	}
	return func(retries uint64) (wait time.Duration, stop bool) {
		return time.Duration(min(float64(p.Backoff)*math.Pow(p.Factor, float64(retries)), float64(ceiling))), false
	}
}

// jittered spreads waits at the cap too, downwards only. go-retry's own jitter
// either passes the cap or vanishes at it, and cannot be seeded.
func jittered(p failure.Policy, wait time.Duration, random float64) time.Duration {
	spread := time.Duration(float64(wait) * p.Jitter)
	low, high := wait-spread, min(wait+spread, p.MaxBackoff)
	return low + time.Duration(float64(high-low)*random)
}
