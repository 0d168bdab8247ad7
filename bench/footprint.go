package main

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/cairn/cairn/jobs"
)

const slowJobs = 10_000

func footprintMeasurements() []measurement {
	return []measurement{
		{"finished three-step job", finishedJob},
		{"10,000 jobs in slow Go nodes", slowNodes},
		{"10,000 jobs in slow http nodes", slowRequests},
		largeReplies("replies of 5 MB of text", "5000000", 64), largeReplies("replies of 5 MB of text", "5000000", 640),
		largeReplies("replies of 5 MB of small objects", "rows", 64),
		idleQueues(1, 100), idleQueues(10, 100),
		idle("idle Go worker", false), idle("idle stock worker", true),
	}
}

func backlogMeasurements() []measurement {
	return []measurement{backlog("backlog of 100,000", 100_000), backlog("backlog of 1,000,000", 1_000_000)}
}

func finishedJob(ctx context.Context, r *rig) ([]figure, error) {
	const n = 20_000
	c, err := warmCairn(ctx, r)
	if err != nil {
		return nil, err
	}
	output, err := c.runOne(ctx, "steps3", input{n})
	if err != nil {
		return nil, err
	}
	used, err := growth(func() (float64, error) { return r.redisInfo(ctx, "used_memory") }, func() error {
		if err := c.enqueue(ctx, "steps3", n); err != nil {
			return err
		}
		return c.drained(ctx, n+2)
	})
	return []figure{{used/n - float64(len(output)), "bytes of Redis beside the output"}}, err
}

func slowNodes(ctx context.Context, r *rig) ([]figure, error) {
	c, err := newCairn(ctx, r, "slow")
	if err != nil {
		return nil, err
	}
	return c.holdSlow(ctx, "", func() (bool, error) {
		running, err := c.count(ctx, jobs.Running)
		return running == slowJobs, err
	})
}

func slowRequests(ctx context.Context, r *rig) ([]figure, error) {
	var open atomic.Int64
	provider := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		open.Add(1)
		<-request.Context().Done()
		open.Add(-1)
	}))
	r.atEnd(provider.Close)
	c, err := newCairn(ctx, r, "slow")
	if err != nil {
		return nil, err
	}
	c.stock = true
	return c.holdSlow(ctx, provider.URL, func() (bool, error) { return open.Load() == slowJobs, nil })
}

// holdSlow reports the worker's memory after all its jobs have been held for two heartbeats.
func (c *cairn) holdSlow(ctx context.Context, provider string, allHeld func() (bool, error)) ([]figure, error) {
	if err := c.load(ctx, slowJobs); err != nil {
		return nil, err
	}
	cmd := c.command("--concurrency", strconv.Itoa(slowJobs))
	cmd.Env = append(cmd.Env, "PROVIDER="+provider)
	if err := c.launch(cmd); err != nil {
		return nil, err
	}
	if err := until(ctx, allHeld); err != nil {
		return nil, err
	}
	if err := sleep(ctx, 11*time.Second); err != nil {
		return nil, err
	}
	peak, err := c.worker.peakMemory()
	return []figure{{peak, "MB at the peak"}}, err
}

func idle(name string, stock bool) measurement {
	const watch = 5 * time.Second
	return measurement{name, func(ctx context.Context, r *rig) ([]figure, error) {
		c, err := newCairn(ctx, r, "steps3")
		if err != nil {
			return nil, err
		}
		c.stock = stock
		if _, err := drainRate(ctx, c, 1); err != nil {
			return nil, err
		}
		spent, err := growth(c.worker.cpu, func() error { return sleep(ctx, watch) })
		if err != nil {
			return nil, err
		}
		peak, err := c.worker.peakMemory()
		mapped, errMapped := c.worker.memory("RssFile")
		return []figure{
			{peak, "MB at the peak"}, {mapped, "MB of it the program's file"}, {100 * spent.Seconds() / watch.Seconds(), "% of a core"},
		}, errors.Join(err, errMapped)
	}}
}

func backlog(name string, n int) measurement {
	return measurement{name, func(ctx context.Context, r *rig) ([]figure, error) {
		c, err := newCairn(ctx, r, "steps1")
		if err != nil {
			return nil, err
		}
		perSecond, err := drainRate(ctx, c, n)
		if err != nil {
			return nil, err
		}
		peak, err := c.worker.peakMemory()
		return []figure{perSecond, {peak, "MB at the peak"}}, err
	}}
}
