package main

import (
	"context"
	"fmt"
	"time"
)

func stateMeasurements() []measurement {
	return []measurement{
		conversation(200), conversation(800),
		stepCost("1 KB", 1_000), stepCost("100 KB", 100_000), stepCost("1 MB", 1_000_000),
	}
}

// loop is the input of the Go worker's looping graphs.
type loop struct {
	Steps int `json:"steps"`
	Bytes int `json:"bytes,omitempty"`
}

// warmCairn is a Go worker that has run a job, and so has loaded its scripts.
func warmCairn(ctx context.Context, r *rig) (*cairn, error) {
	c, err := newCairn(ctx, r, "steps1")
	if err != nil {
		return nil, err
	}
	_, err = drainRate(ctx, c, 1)
	return c, err
}

// conversation counts what Redis receives for a job that appends a message in each step.
func conversation(steps int) measurement {
	return measurement{fmt.Sprintf("conversation of %d steps", steps), func(ctx context.Context, r *rig) ([]figure, error) {
		c, err := warmCairn(ctx, r)
		if err != nil {
			return nil, err
		}
		sent, err := growth(
			func() (float64, error) { return r.redisInfo(ctx, "total_net_input_bytes") },
			func() error { _, err := c.runOne(ctx, "conversation", loop{Steps: steps}); return err })
		return []figure{{sent / 1000, "KB sent to Redis"}}, err
	}}
}

// stepCost is the worker's CPU for a step that changes one number beside a large field.
func stepCost(name string, bytes int) measurement {
	const steps = 200
	return measurement{"state of " + name, func(ctx context.Context, r *rig) ([]figure, error) {
		c, err := warmCairn(ctx, r)
		if err != nil {
			return nil, err
		}
		spent, err := growth(c.worker.cpu, func() error { _, err := c.runOne(ctx, "carry", loop{steps, bytes}); return err })
		return []figure{{float64(spent/time.Microsecond) / steps, "µs of CPU a step"}}, err
	}}
}

// growth is how far a gauge moves during work.
func growth[N float64 | time.Duration](gauge func() (N, error), work func() error) (N, error) {
	before, err := gauge()
	if err != nil {
		return 0, err
	}
	if err := work(); err != nil {
		return 0, err
	}
	after, err := gauge()
	return after - before, err
}
