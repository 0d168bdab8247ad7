package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/wire"
)

// recheck is how often a waiter asks, since events are best effort.
const recheck = time.Second

// Wait returns the job's record once it has ended or paused. It outlasts a job
// that is still queued and a time with no workers, so give ctx a deadline.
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
func (c *Client) follow(ctx context.Context, id string, watch func(events.Event) bool) (Record, error) {
	inbox := make(chan *nats.Msg, 256)
	subscription, err := c.conn.ChanSubscribe(c.namespace.Event("*", wire.IDToken(id), "*"), inbox)
	if err != nil {
		return Record{}, err
	}
	defer subscription.Unsubscribe() //nolint:errcheck // fails only on a closed connection

	ticker := time.NewTicker(recheck)
	defer ticker.Stop()
	for ask := true; ; {
		if ask && len(inbox) == 0 {
			ask = false
			if watch != nil {
				_ = c.conn.Publish(c.namespace.WatchNotice(), []byte(id)) // Get reports a broken connection
			}
			record, err := c.Get(ctx, id)
			switch {
			case err != nil && !errors.Is(err, ErrUnknown) && !errors.Is(err, ErrUnavailable):
				return Record{}, err
			case err == nil && record.Status.Settled() && (watch == nil || len(inbox) == 0):
				return record, nil
			}
		}
		select {
		case <-ctx.Done():
			return Record{}, ctx.Err()
		case <-ticker.C:
			ask = true
		case msg := <-inbox:
			var e events.Event
			if json.Unmarshal(msg.Data, &e) != nil {
				continue // anyone may publish here
			}
			if watch != nil && !watch(e) {
				return Record{}, nil
			}
			ask = ask || e.Kind == events.JobEnded || e.Kind == events.JobPaused
		}
	}
}
