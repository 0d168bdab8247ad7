package graphfile

import (
	"context"
	"time"

	"github.com/rs/zerolog"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/inflight"
	"github.com/cairn/cairn/internal/graph"
)

// room reserves the worker's memory for one reply.
type room struct {
	try     *graph.Try
	once    bool
	stalled bool // the reply has been left unread
}

// whileReading waits before more of the body is read. A provider that gave up on sending an unkeyed call's reply would
// leave the effect in doubt. So that is read once half of the room is there, and waits for the rest afterwards.
func (r *room) whileReading(ctx context.Context, bytes int) error {
	weight := inflight.PerByte * bytes
	if r.once {
		weight /= 2
	}
	waited, err := r.try.Reserve(ctx, weight)
	r.stalled = r.stalled || waited
	return err
}

// afterReading waits before a body is unpacked or decoded. It cannot fail, since the reply may be an effect's only proof.
func (r *room) afterReading(ctx context.Context, weight int) {
	if weight > inflight.Free {
		_, _ = r.try.Reserve(context.WithoutCancel(ctx), weight) // fails only for a try that is over
	}
}

// blame turns the loss of a reply that was left unread into a wait, since that is not the node's failure.
func (r *room) blame(ctx context.Context, err error) error {
	if !r.stalled || r.once || graph.IsInterrupt(err) {
		return err
	}
	if c := failure.Classify(err); c.Status != 0 || c.Class != failure.Transient && c.Class != failure.Timeout {
		return err
	}
	zerolog.Ctx(ctx).Warn().Msg("a reply was lost while it waited for memory; the call is made again")
	return r.try.Postpone(time.Second, "the worker had no memory for the reply")
}
