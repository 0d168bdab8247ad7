package failure

import (
	"fmt"
	"time"
)

// Outcome says what a failed call proves about its effect.
type Outcome int

const (
	// ByClass leaves it to the class: RateLimited, Invalid, Auth and Quota are
	// refusals, so nothing happened. After any other class, something may have.
	ByClass Outcome = iota
	// DidNotHappen means that the call never reached the provider, or was refused.
	DidNotHappen
	// MayHaveHappened means that the provider may have acted.
	MayHaveHappened
)

// Error is a classified error. The outermost one in a chain decides.
type Error struct {
	Class Class
	// Message is shown to producers and in events, so it must hold no secret
	// and nothing from the provider. Empty means a stock phrase for the class.
	Message string
	// Status is the HTTP status, if there was one.
	Status int
	// RetryAfter and RetryAt hold the next try back. The later one wins.
	RetryAfter time.Duration
	RetryAt    time.Time
	Outcome    Outcome
	// KeyUsed says that the provider refused an idempotency key which it knows from another request.
	// That one may have gone through, so the effect is in doubt. [HTTP] sets it for Stripe's idempotency_error.
	KeyUsed bool
	// Err is the raw cause. Only operators see it.
	Err error
}

// New returns an error of a class with a message that producers may see.
// The classes are fixed: one of your own counts as [Unclassified].
func New(class Class, message string) error {
	return &Error{Class: class, Message: message}
}

// Mark gives err a class. Its text stays with operators. Mark(class, nil) is nil.
func Mark(class Class, err error) error {
	if err == nil {
		return nil
	}
	inner := Classify(err)
	marked := &Error{Class: class, Status: inner.Status, RetryAfter: inner.RetryAfter, RetryAt: inner.RetryAt, KeyUsed: inner.KeyUsed, Err: err}
	// A new class changes what is retried, not what is known about the call.
	if inner.Class != Unclassified {
		marked.Outcome = inner.Outcome
	}
	return marked
}

func (e *Error) Error() string {
	switch {
	case e.Err == nil:
		return e.safeMessage()
	case e.Message == "":
		return e.Err.Error()
	}
	return e.Message + ": " + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

func (e *Error) safeMessage() string {
	switch {
	case e.Message != "":
		return e.Message
	case e.Status != 0:
		return fmt.Sprintf("HTTP %d", e.Status)
	case e.Class == Unclassified:
		return "unrecognised error"
	}
	return string(e.Class) + " error"
}

// NodeError is the error of a node that has failed and will not be retried.
type NodeError struct {
	Node     string
	Attempts int
	Err      error
	// Index is the position of the item whose failure failed a fan-out. It is nil for any other node.
	Index *int
}

func (e *NodeError) Error() string { return e.prefix() + e.Err.Error() }

func (e *NodeError) Unwrap() error { return e.Err }

func (e *NodeError) prefix() string {
	text := fmt.Sprintf("node %q failed after %d attempts: ", e.Node, e.Attempts)
	switch e.Attempts {
	case 0:
		text = fmt.Sprintf("node %q failed: ", e.Node)
	case 1:
		text = fmt.Sprintf("node %q failed after 1 attempt: ", e.Node)
	}
	if e.Index != nil {
		text += fmt.Sprintf("item %d: ", *e.Index)
	}
	return text
}

// Summary is a failure as it appears in a job's record.
type Summary struct {
	Class    Class  `json:"class"`
	Node     string `json:"node,omitempty"`
	Index    *int   `json:"index,omitempty"` // as in a [NodeError]
	Attempts int    `json:"attempts,omitempty"`
	Status   int    `json:"status,omitempty"`
	// Uncertain is set when an effect of the node may have happened.
	Uncertain bool `json:"uncertain,omitempty"`
	// Message is safe for producers.
	Message string `json:"message"`
	// Detail is the raw error. Producers never get it.
	Detail string `json:"detail,omitempty"`
}

// Error returns the safe message.
func (s *Summary) Error() string { return s.Message }

// Summarize classifies err and splits its text into the safe and the raw.
func Summarize(err error) Summary {
	c := Classify(err)
	s := Summary{Class: c.Class, Status: c.Status, Detail: err.Error()}
	walk(err, func(e error) bool {
		if node, ok := e.(*NodeError); ok { //nolint:errorlint // walk unwraps
			if s.Node == "" {
				s.Node, s.Index, s.Attempts = node.Node, node.Index, node.Attempts
			}
			s.Message += node.prefix()
		}
		_, classified := e.(*Error) //nolint:errorlint // walk unwraps
		return classified
	})
	s.Message += c.Message
	return s
}
