package operator

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/wire"
)

// PauseQueue stops deliveries until ResumeQueue. Running jobs go on until they
// next wait. A queue can be paused before its first job or worker.
func (c *Client) PauseQueue(ctx context.Context, queue string) error {
	if err := wire.CheckName("queue", queue); err != nil {
		return badArgument(err.Error())
	}
	if err := c.Namespace.EnsureStreams(ctx, c.JS, wire.StreamOptions{}); err != nil {
		return err
	}
	if _, err := c.Namespace.EnsureConsumer(ctx, c.JS, wire.Lane(queue), 0); err != nil {
		return err
	}
	// The normal lane comes first, since another that is created from then on shares its pause. JetStream's needs an end.
	for _, lane := range wire.Lanes(queue) {
		_, err := c.JS.PauseConsumer(ctx, c.Namespace.JobsStream(), string(lane), time.Now().AddDate(100, 0, 0))
		if err != nil && !errors.Is(err, jetstream.ErrConsumerNotFound) {
			return fmt.Errorf("pausing queue %q, which needs NATS 2.11 or later: %w", queue, err)
		}
	}
	return clock.Sleep(ctx, wire.PauseFresh)
}

// ResumeQueue lets a paused queue deliver again.
func (c *Client) ResumeQueue(ctx context.Context, queue string) error {
	if err := wire.CheckName("queue", queue); err != nil {
		return badArgument(err.Error())
	}
	for _, lane := range wire.Lanes(queue) {
		_, err := c.JS.ResumeConsumer(ctx, c.Namespace.JobsStream(), string(lane))
		if missing := errors.Is(err, jetstream.ErrConsumerNotFound) || errors.Is(err, jetstream.ErrStreamNotFound); missing && lane.Priority() == "" {
			return Refuse("there is no queue %q; `cairn queue stats` lists them", queue)
		} else if err != nil && !missing {
			return err
		}
	}
	return nil
}
