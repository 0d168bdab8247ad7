package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cairn/cairn/failure"
)

// signal is an error that is no failure of the node it passes through. It
// spends no attempt, and no policy or handler sees it.
type signal interface {
	error
	signal()
}

// IsSignal reports whether err is the engine's own way of pausing or stopping a
// task. Code that turns errors into results must return these as they are.
func IsSignal(err error) bool {
	_, ok := errors.AsType[signal](err)
	return ok
}

// ErrCancelled is the cause with which to cancel a run's context when the job
// is cancelled. Unlike other stops, it waits for calls that are unsafe to cut off.
var ErrCancelled = errors.New("the job was cancelled")

var (
	errDraining = &stopped{errors.New("the worker is shutting down")}
	errSibling  = &stopped{errors.New("another task of the step failed")}
	errOver     = &stopped{errors.New("the try is over")}
	errDeadline = &exhausted{failure.New(failure.Expired, "the job's deadline passed")}
)

// parked means that the task goes on at until, or after an answer.
type parked struct {
	until time.Time // may be zero if asked
	asked bool
	// outage means that the try's dependency is known to be down.
	outage bool
}

func (*parked) signal() {}

func (p *parked) Error() string {
	if p.asked {
		return "paused for an answer"
	}
	return "waiting until " + p.until.Format(time.RFC3339)
}

func (p *parked) wakeBy(t time.Time) { p.until = earlier(p.until, t) }

// stopped means that the task was cut off, and will run again.
type stopped struct{ cause error }

func (*stopped) signal()         {}
func (s *stopped) Error() string { return s.cause.Error() }
func (s *stopped) Unwrap() error { return s.cause }

// missing means that this worker lacks code that the job needs.
type missing struct{ what string }

func (*missing) signal()         {}
func (m *missing) Error() string { return "this worker has no " + m.what }

func missingNode(g *Graph, name string) error {
	return &missing{fmt.Sprintf("node %q in graph %q", name, g.Name)}
}

// exhausted fails the whole job, past every policy and handler on the way up.
type exhausted struct{ err error }

func (*exhausted) signal()         {}
func (e *exhausted) Error() string { return e.err.Error() }

// interruption returns why ctx ended, as a signal, or nil if it has not.
func interruption(ctx context.Context) error {
	if ctx.Err() == nil {
		return nil
	}
	cause := context.Cause(ctx)
	if IsSignal(cause) {
		return cause
	}
	return &stopped{cause}
}
