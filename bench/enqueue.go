package main

import (
	"context"

	"github.com/cairn/cairn/jobs"
)

func enqueueMeasurements() []measurement {
	return []measurement{
		enqueueRate("bare asynchronous publish", false, 100_000, bareEnqueue),
		enqueueRate("Cairn", false, 100_000, cairnEnqueue),
		enqueueRate("bare asynchronous publish, sync always", true, 5_000, bareEnqueue),
		enqueueRate("Cairn, sync always", true, 5_000, cairnEnqueue),
	}
}

func enqueueRate(name string, syncAlways bool, n int, enqueue func(context.Context, *rig, int) error) measurement {
	return measurement{name, func(ctx context.Context, r *rig) ([]figure, error) {
		if err := r.startNATS(ctx, syncAlways); err != nil {
			return nil, err
		}
		perSecond, err := timed(n, func() error { return enqueue(ctx, r, n) })
		return []figure{perSecond}, err
	}}
}

func bareEnqueue(ctx context.Context, r *rig, n int) error {
	if err := r.createFloorStream(ctx); err != nil {
		return err
	}
	return r.publishBare(ctx, n)
}

func cairnEnqueue(ctx context.Context, r *rig, n int) error {
	client, err := jobs.NewClient(r.js.Conn(), "")
	if err != nil {
		return err
	}
	return (&cairn{client: client}).enqueue(ctx, "steps1", n)
}
