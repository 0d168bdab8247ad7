package main

import (
	"context"
	"strconv"

	"github.com/nats-io/nats.go"

	"github.com/cairn/cairn/jobs"
)

func signalMeasurements() []measurement {
	return []measurement{woken(1), woken(3)}
}

// woken times a signal for each of many jobs that wait, from the first publish until all have succeeded.
func woken(workers int) measurement {
	const waiting = 20_000
	return measurement{"jobs woken, with workers: " + strconv.Itoa(workers), func(ctx context.Context, r *rig) ([]figure, error) {
		c, err := newCairn(ctx, r, "listen")
		if err != nil {
			return nil, err
		}
		c.stock = true
		for range workers {
			if err := c.start(ctx); err != nil {
				return nil, err
			}
		}
		if err := c.load(ctx, waiting); err != nil {
			return nil, err
		} else if err := c.untilCount(ctx, jobs.Waiting, waiting); err != nil {
			return nil, err
		}
		perSecond, err := timed(waiting, func() error {
			for n := range waiting {
				if _, err := r.js.PublishMsg(ctx, &nats.Msg{Subject: "cairn.signals.go", Header: nats.Header{"Cairn-Key": {strconv.Itoa(n)}}}); err != nil {
					return err
				}
			}
			return c.untilCount(ctx, jobs.Succeeded, waiting)
		})
		return []figure{perSecond}, err
	}}
}
