package failure

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/sethvargo/go-retry"
)

// Policy says which failures are retried, how often and how soon. A field left
// at zero is inherited: a node's from its graph, a graph's from the worker.
type Policy struct {
	Attempts   int           // failures at most, the last included; default 10
	Backoff    time.Duration // the first wait; default 1s
	Factor     float64       // each wait over the one before; default 2
	MaxBackoff time.Duration // the longest wait; default 5m
	Jitter     float64       // each wait varies by this share either way; default 0.2
	NoJitter   bool          // exact waits, since a zero Jitter is inherited
	For        time.Duration // no retry starts later than this after the first failure; default none

	// On lists the classes to retry; default Transient, RateLimited and Timeout.
	// Structural, Panic, Crash and InDoubt are never retried.
	On []Class
	// If chooses the failures to retry in place of On.
	If func(error) bool
}

// Always is a [Policy.If] that retries every failure that can be retried.
func Always(error) bool { return true }

// DefaultPolicy returns what applies where nothing else is said.
func DefaultPolicy() Policy {
	return Policy{Attempts: 10, Backoff: time.Second, Factor: 2, MaxBackoff: 5 * time.Minute, Jitter: 0.2}
}

// Validate refuses values that make no sense.
func (p Policy) Validate() error {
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
		if !class.known() {
			return fmt.Errorf("%q is not a failure class", class)
		}
		if class.final() {
			return fmt.Errorf("%s failures are never retried", class)
		}
	}
	return nil
}

// Inherit fills the fields that p leaves out from parent.
func (p Policy) Inherit(parent Policy) Policy {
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
func (p Policy) Next(err error, n int, first, now time.Time, random float64) (time.Duration, bool) {
	p = p.Inherit(DefaultPolicy())
	c := Classify(err)
	if !p.retries(c) {
		return 0, false
	}
	backoff := retry.WithMaxRetries(uint64(max(p.Attempts-1, 0)), retry.WithCappedDuration(p.MaxBackoff, p.growth))
	wait, stop := backoff(uint64(max(n-1, 0)))
	if stop {
		return 0, false
	}
	wait = max(p.jittered(wait, random), min(max(c.RetryAfter, c.RetryAt.Sub(now)), longestHint))
	if p.For > 0 && wait > p.For-now.Sub(first) {
		return 0, false
	}
	return wait, true
}

func (p Policy) retries(c Error) bool {
	switch {
	case c.Class.final():
		return false
	case p.If != nil:
		return p.If(c.Err)
	case p.On != nil:
		return slices.Contains(p.On, c.Class)
	}
	return c.Class.retriedByDefault()
}

// growth stands in for retry.NewExponential, whose factor is fixed at 2.
func (p Policy) growth(retries uint64) (wait time.Duration, stop bool) {
	const ceiling = float64(1 << 61) // leaves room for jitter
	return time.Duration(min(float64(p.Backoff)*math.Pow(p.Factor, float64(retries)), ceiling)), false
}

// jittered spreads waits at the cap too, downwards only. go-retry's own jitter
// either passes the cap or vanishes at it, and cannot be seeded.
func (p Policy) jittered(wait time.Duration, random float64) time.Duration {
	spread := time.Duration(float64(wait) * p.Jitter)
	low, high := wait-spread, min(wait+spread, p.MaxBackoff)
	return low + time.Duration(float64(high-low)*random)
}
