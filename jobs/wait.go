package jobs

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/cairn/cairn/events"
)

// Wait returns the job's record once it has ended or paused. It goes on waiting
// while the job is queued or no worker is running, so give ctx a deadline.
func (c *Client) Wait(ctx context.Context, id string) (Record, error) {
	return c.follow(ctx, id, nil)
}

// Watch yields the job's events from now until it has ended or paused. Events
// are best effort. An error, if there is one, comes last.
func (c *Client) Watch(ctx context.Context, id string) iter.Seq2[events.Event, error] {
	return func(yield func(events.Event, error) bool) {
		if _, err := c.follow(ctx, id, func(e events.Event) bool { return yield(e, nil) }); err != nil {
			yield(events.Event{}, err)
		}
	}
}

// follow waits for the job to settle. watch, if set, gets its events until it returns false.
func (c *Client) follow(ctx context.Context, id string, watch func(events.Event) bool) (record Record, err error) {
	standing := "no worker has claimed it; check that one serves its namespace and queue"
	err = c.namespace.Follow(ctx, c.conn, id, func() (bool, error) {
		latest, err := c.Get(ctx, id)
		if errors.Is(err, ErrUnknown) || errors.Is(err, ErrUnavailable) {
			return false, nil
		} else if err != nil {
			return false, err
		} else if !latest.Status.Settled() {
			standing = "it is " + string(latest.Status)
			return false, nil
		}
		record = latest
		return true, nil
	}, watch)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("waiting for job %q: %w; %s", id, err, standing)
	}
	return record, err
}
