package failure

import "time"

// Policy says which failures are retried, how often and how soon. A field left
// at zero is inherited: a node's from its graph, a graph's from the worker.
type Policy struct {
	Attempts   int           // the node gives up at this many failures; default 10
	Backoff    time.Duration // the first wait; default 1s
	Factor     float64       // multiplies the wait after each failure; default 2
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
