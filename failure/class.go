// Package failure sorts errors into classes and decides which are retried.
//
// Most nodes return their errors as they are: [Classify] recognises network
// errors and timeouts through any wrapping. [HTTP] turns a response into an
// error, and [New] and [Mark] state a class outright. An error that nothing
// recognises is not retried, because repeating an unknown failure is a guess.
package failure

import "slices"

// Class is the kind of a failure. It decides whether the failure is retried,
// and it is safe to show to producers.
type Class string

// The classes. Transient, RateLimited and Timeout are retried by default.
const (
	Transient    Class = "transient"     // a connection error, or a status that may pass
	RateLimited  Class = "rate_limited"  // the provider asked for a pause
	Timeout      Class = "timeout"       // the node's time limit, or a network timeout
	Invalid      Class = "invalid"       // bad input, or output over a limit
	Auth         Class = "auth"          // the provider refused the credentials
	Quota        Class = "quota"         // the account is out of credit
	Wedged       Class = "wedged"        // the state is unusable; asks for a fresh start
	InDoubt      Class = "in_doubt"      // an effect has no known outcome and is unsafe to repeat
	Structural   Class = "structural"    // a bad route, a merge conflict, a step limit
	Panic        Class = "panic"         // the node panicked
	Crash        Class = "crash"         // the job keeps killing its worker
	UnknownGraph Class = "unknown_graph" // no worker had the graph within the grace period
	Expired      Class = "expired"       // a deadline or the retry budget ran out
	Conflict     Class = "conflict"      // the id belongs to a job of another graph
	Unclassified Class = "error"         // anything else
)

// Classes lists every class.
func Classes() []Class {
	return []Class{
		Transient, RateLimited, Timeout, Invalid, Auth, Quota, Wedged, InDoubt,
		Structural, Panic, Crash, UnknownGraph, Expired, Conflict, Unclassified,
	}
}

func (c Class) known() bool { return slices.Contains(Classes(), c) }
