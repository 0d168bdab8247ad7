package wire

import (
	"context"
	"encoding/json"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cairn/cairn/events"
)

// recheck is how often a follower asks, since events are best effort.
const recheck = time.Second

// Follow waits for a job to settle. It calls settled at once, whenever an event
// suggests that it has, and every so often. watch, if set, gets the job's events,
// its nodes' included, and ends the wait by returning false.
func (n Namespace) Follow(ctx context.Context, conn *nats.Conn, id string, settled func() (bool, error), watch func(events.Event) bool) error {
	inbox := make(chan *nats.Msg, 1024)
	subscription, err := conn.ChanSubscribe(n.Event("*", IDToken(id), "*"), inbox)
	if err != nil {
		return err
	}
	defer subscription.Unsubscribe() //nolint:errcheck // fails only on a closed connection

	ticker := time.NewTicker(recheck)
	defer ticker.Stop()
	for ask, done := true, false; ; {
		if ask && !done {
			if watch != nil {
				_ = conn.Publish(n.WatchNotice(), []byte(id)) // if it is lost, so are some events
			}
			if done, err = settled(); err != nil {
				return err
			}
		}
		if done && (watch == nil || len(inbox) == 0) {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
			ask = true
		case msg := <-inbox:
			var e events.Event
			valid := json.Unmarshal(msg.Data, &e) == nil // anyone may publish here
			if valid && watch != nil && !watch(e) {
				return nil
			}
			ask = e.Kind == events.JobEnded || e.Kind == events.JobPaused
		}
	}
}
