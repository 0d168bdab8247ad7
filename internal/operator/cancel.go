package operator

import (
	"context"
	"errors"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/jobs"
)

// Cancel ends a job for good, or keeps one that no worker has seen from
// starting. Cancelling twice is no error. by says who asked.
//
// The job only gets its status here. A worker closes it and starts its retention
// when it meets the job's message, so the cancellation outlives that message.
func (c *Client) Cancel(ctx context.Context, id, by string) (jobs.Record, error) {
	return c.CancelAnd(ctx, id, by, c.Get)
}

// CancelAnd is Cancel with a choice of what is returned.
func (c *Client) CancelAnd(ctx context.Context, id, by string, view View) (jobs.Record, error) {
	_, err := c.Store.Amend(ctx, store.Amendment{
		ID: id, Generation: store.AnyGeneration, Move: store.Cancel,
		Batch:  record.End(events.Cancelled, by, time.Now()),
		Create: &store.Job{},
	})
	if err != nil && !errors.Is(err, store.ErrChanged) {
		return jobs.Record{}, err
	}
	j, err := c.Store.Peek(ctx, id)
	switch {
	case err != nil:
		return jobs.Record{}, err
	case j.Status == jobs.Dead:
		return jobs.Record{}, Refuse("job %q is dead; an operator can drop it with `cairn dlq discard`", id)
	case j.Status != jobs.Cancelled:
		return jobs.Record{}, Refuse("job %q cannot be cancelled: it is %s", id, j.Status)
	}
	if j.Leased {
		// If this is lost, the worker's next heartbeat tells it.
		_ = c.Conn.Publish(c.Namespace.CancelNotice(), []byte(id))
		_ = c.Conn.FlushTimeout(time.Second)
	}
	defer c.Deliver(ctx, j) // after the reading, since the job's retention may be short
	return view(ctx, id)
}
