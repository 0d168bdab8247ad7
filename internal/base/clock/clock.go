// Package clock is how the engine tells the time, and how all of Cairn sleeps.
package clock

import (
	"context"
	"time"
)

// Clock tells a job's time, and measures its waits and time limits.
type Clock interface {
	// Now is the time that is stored and shown. On a worker it follows Redis.
	Now() time.Time
	After(d time.Duration) <-chan time.Time
	// WithTimeout is context.WithTimeoutCause. The cause may be nil.
	WithTimeout(ctx context.Context, d time.Duration, cause error) (context.Context, context.CancelFunc)
	// WithLimit is WithTimeout with a time limit that can be paused. The caller must release it.
	WithLimit(ctx context.Context, d time.Duration) (context.Context, *Limit)
	// Until is the time left before a context's deadline. That deadline is on the
	// machine's clock, so it must never be compared with Now.
	Until(deadline time.Time) time.Duration
}

// Func is a Clock that tells the time by calling itself, and measures on the machine's timers.
// Func(time.Now) is the machine's own clock.
type Func func() time.Time

// Now implements Clock.
func (f Func) Now() time.Time { return f() }

// After implements Clock.
func (Func) After(d time.Duration) <-chan time.Time { return time.After(d) }

// WithTimeout implements Clock.
func (Func) WithTimeout(ctx context.Context, d time.Duration, cause error) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, d, cause)
}

// Until implements Clock.
func (Func) Until(deadline time.Time) time.Duration { return time.Until(deadline) }

// Sleep waits for d. If ctx ends first, it returns the cause.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Earlier returns the earlier of two times, where zero means never.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
