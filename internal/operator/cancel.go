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
// A job with work to undo gets that status from the worker which has undone it.
func (c *Client) Cancel(ctx context.Context, id, by string) (jobs.Record, error) {
	return c.CancelAnd(ctx, id, by, c.Get)
}

// CancelAnd is Cancel with a choice of what is returned.
func (c *Client) CancelAnd(ctx context.Context, id, by string, view View) (jobs.Record, error) {
	return c.cancel(ctx, id, by, true, view)
}

// CancelWithoutUndo is Cancel that leaves the job's work standing. It also stops a job that is being undone.
func (c *Client) CancelWithoutUndo(ctx context.Context, id, by string) (jobs.Record, error) {
	return c.cancel(ctx, id, by, false, c.Get)
}

func (c *Client) cancel(ctx context.Context, id, by string, undoes bool, view View) (jobs.Record, error) {
	_, err := c.Store.Amend(ctx, store.Amendment{
		ID: id, Generation: store.AnyGeneration, Move: store.Cancel, Undoes: undoes,
		Batch:  record.End(events.Cancelled, by, time.Now()),
		Create: &store.Job{},
	})
	if err != nil && !errors.Is(err, store.ErrChanged) {
		return jobs.Record{}, err
	}
	j, err := c.Store.Peek(ctx, id, record.KeyEnding, record.KeyUndoing)
	if err != nil {
		return jobs.Record{}, err
	} else if err := checkCancelled(id, j.Status, j.Undoing()); err != nil {
		return jobs.Record{}, err
	}
	if j.Leased {
		// If this is lost, the worker's next heartbeat tells it.
		_ = c.Conn.Publish(c.Namespace.CancelNotice(), []byte(id))
		_ = c.Conn.FlushTimeout(time.Second)
	}
	defer c.Deliver(ctx, j) // after the reading, since the job's retention may be short
	return view(ctx, id)
}

// checkCancelled takes a job as a cancel has left it, and says why that has not cancelled it.
func checkCancelled(id string, status, undoing jobs.Status) error {
	switch {
	case status == jobs.Dead && undoing != "":
		return Refuse("job %q died while it was being undone; an operator can go on with `cairn dlq replay`, or discard it with --no-undo", id)
	case status == jobs.Dead:
		return Refuse("job %q is dead; an operator can drop it with `cairn dlq discard`", id)
	case status == jobs.Cancelled, undoing == jobs.Cancelled:
		return nil
	case undoing != "" && status != jobs.Discarded:
		return Refuse("job %q cannot be cancelled: it is being undone already, and will end %s", id, undoing)
	}
	return Refuse("job %q cannot be cancelled: it is %s", id, status)
}

// PreviewCancel returns the job's record, whose Undos say what a cancel would undo. It fails as that would.
func (c *Client) PreviewCancel(ctx context.Context, id string, undoes bool) (jobs.Record, error) {
	j, err := c.Store.Load(ctx, id)
	if err != nil {
		return jobs.Record{}, err
	}
	_, live := store.Cancel.From(j.Status)
	undoable := undoes && j.Records[record.KeyUndoes] != nil
	if undoable && j.Undoing() != "" || !live && (!undoable || j.Status != jobs.Dead) {
		err = checkCancelled(id, j.Status, j.Undoing())
	}
	return j.Describe(), err
}
