package graphfile

import (
	"context"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/inflight"
	"github.com/cairn/cairn/internal/graph"
)

// longestStall is how long the reply to an unkeyed call is left unread for want of memory.
// A provider that gave up on sending it would leave the effect in doubt.
const longestStall = 10 * time.Second

// room reserves the worker's memory for one reply.
type room struct {
	try     *graph.Try
	once    bool
	stalled time.Time // when the reply was first left unread
}

// whileReading waits before more of the body is read.
func (r *room) whileReading(ctx context.Context, bytes int) error {
	began := time.Now()
	if !r.stalled.IsZero() {
		began = r.stalled
	}
	if r.once {
		patience := longestStall
		if deadline, ok := ctx.Deadline(); ok {
			patience = min(patience, deadline.Sub(began)/2)
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, began.Add(patience))
		defer cancel()
	}
	waited, err := r.try.Reserve(ctx, inflight.PerByte*bytes)
	if waited {
		r.stalled = began
	}
	if r.once {
		return nil
	}
	return err
}

// afterReading waits before a body is unpacked or decoded. It cannot fail, since the reply may be an effect's only proof.
func (r *room) afterReading(ctx context.Context, weight int) {
	if weight > inflight.Free {
		_, _ = r.try.Reserve(context.WithoutCancel(ctx), weight) // fails only for a try that is over
	}
}

// blame turns the loss of a reply that was left unread into a wait, since that is not the node's failure.
func (r *room) blame(err error) error {
	if r.stalled.IsZero() || r.once || graph.IsInterrupt(err) {
		return err
	}
	if c := failure.Classify(err); c.Status != 0 || c.Class != failure.Transient && c.Class != failure.Timeout {
		return err
	}
	return r.try.Postpone(time.Second, "the worker had no memory for the reply")
}
