package main

import (
	"context"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cairn/cairn/jobs"
)

func orderMeasurements() []measurement {
	return []measurement{
		rate("plain", cairnWith(false), 1, 60_000), rate("in order over 5,000 keys", inOrder, 1, 60_000),
		rate("plain", cairnWith(false), 3, 40_000), rate("in order over 5,000 keys", inOrder, 3, 40_000),
		{"10 jobs behind another tenant's 20,000", behindBacklog},
	}
}

// admitted is Cairn with a graph whose jobs leave the stream before they run.
type admitted struct{ *cairn }

func (a admitted) drained(ctx context.Context, n int) error {
	return a.untilCount(ctx, jobs.Succeeded, n)
}

func inOrder(ctx context.Context, r *rig, steps int) (contestant, error) {
	c, err := newCairn(ctx, r, "ordered"+strconv.Itoa(steps))
	return admitted{c}, err
}

// behindBacklog times a small tenant's jobs, from when a big one's have all been admitted. Each job takes 20 ms, on 64 slots.
func behindBacklog(ctx context.Context, r *rig) ([]figure, error) {
	const big, small = 20_000, 10
	c, err := newCairn(ctx, r, "tenants")
	if err != nil {
		return nil, err
	}
	c.flags = []string{"--concurrency", defaultConcurrency}
	if err := c.load(ctx, big); err != nil {
		return nil, err
	}
	began := time.Now()
	if err := c.start(ctx); err != nil {
		return nil, err
	} else if err := c.untilStreamHolds(ctx, jobStream, 0); err != nil {
		return nil, err
	}
	admission := time.Since(began)
	var smalls errgroup.Group
	for range small {
		smalls.Go(func() error {
			_, err := c.runOne(ctx, c.graph, input{-1})
			return err
		})
	}
	if err := smalls.Wait(); err != nil {
		return nil, err
	}
	overtaking := time.Since(began) - admission
	err = c.untilCount(ctx, jobs.Succeeded, big+small)
	return []figure{
		{admission.Seconds(), "s to admit the backlog"}, {overtaking.Seconds(), "s for the 10"}, {(time.Since(began) - admission).Seconds(), "s for the rest of the backlog"},
	}, err
}
