package main

import (
	"context"
	"fmt"
	"time"
)

func rateMeasurements() []measurement {
	// The backlogs take each contestant a few seconds, which dwarfs its start.
	return []measurement{
		rate("floor", newFloor, 1, 60_000),
		rate("Cairn, Go graph", cairnWith(false), 1, 60_000),
		rate("Cairn, Go graph at the default concurrency", cairnWith(false, "--concurrency", defaultConcurrency), 1, 60_000),
		rate("asynq", newAsynq, 1, 30_000),
		rate("River", newRiver, 1, 60_000),
		rate("DBOS", newDBOS, 1, 10_000),

		rate("floor", newFloor, 3, 40_000),
		rate("Cairn, Go graph", cairnWith(false), 3, 40_000),
		rate("Cairn, Go graph with metrics", cairnWith(false, "--listen", "127.0.0.1:0"), 3, 40_000),
		rate("Cairn, Go graph with a Redis replica", cairnWithReplica, 3, 40_000),
		rate("Cairn, Go graph at the default concurrency", cairnWith(false, "--concurrency", defaultConcurrency), 3, 40_000),
		rate("Cairn, Go graph with keyed effects", cairnWithEffects, 3, 20_000),
		rate("Cairn, graph file", cairnWith(true), 3, 40_000),
		rate("asynq", newAsynq, 3, 10_000),
		rate("River", newRiver, 3, 10_000),
		rate("DBOS", newDBOS, 3, 10_000),
	}
}

// rate times a backlog from the workers' start until the store shows it done.
func rate(name string, set setUp, steps, jobs int) measurement {
	return measurement{fmt.Sprintf("%d-step: %s", steps, name), func(ctx context.Context, r *rig) ([]figure, error) {
		c, err := set(ctx, r, steps)
		if err != nil {
			return nil, err
		}
		perSecond, err := drainRate(ctx, c, jobs)
		return []figure{perSecond}, err
	}}
}

func cpuMeasurements() []measurement {
	return []measurement{
		cpuShares("floor", newFloor, 1), cpuShares("Cairn, Go graph", cairnWith(false), 1),
		cpuShares("Cairn, Go graph in order", inOrder, 1),
		cpuShares("floor", newFloor, 3), cpuShares("Cairn, Go graph", cairnWith(false), 3),
		cpuShares("Cairn, graph file", cairnWith(true), 3), cpuShares("Cairn, Go graph with keyed effects", cairnWithEffects, 3),
		cpuShares("Cairn, Go graph at the default concurrency", cairnWith(false, "--concurrency", defaultConcurrency), 3),
	}
}

// cpuShares says where a job's CPU goes.
func cpuShares(name string, set setUp, steps int) measurement {
	const jobs = 40_000
	return measurement{fmt.Sprintf("%d-step: %s", steps, name), func(ctx context.Context, r *rig) ([]figure, error) {
		c, err := set(ctx, r, steps)
		if err != nil {
			return nil, err
		}
		if err := c.load(ctx, jobs); err != nil {
			return nil, err
		}
		loading, err := r.children[1].cpu()
		if err != nil {
			return nil, err
		}
		if err := drain(ctx, c, jobs); err != nil {
			return nil, err
		}
		var figures []figure
		for i, who := range []string{"Redis", "NATS", "the worker"} { // the order of their start
			spent, err := r.children[i].cpu()
			if err != nil {
				return nil, err
			}
			if who == "NATS" {
				spent -= loading
			}
			figures = append(figures, figure{float64(spent.Microseconds()) / jobs, "µs a job in " + who})
		}
		return figures, nil
	}}
}

func drainRate(ctx context.Context, c contestant, jobs int) (figure, error) {
	if err := c.load(ctx, jobs); err != nil {
		return figure{}, err
	}
	return timed(jobs, func() error { return drain(ctx, c, jobs) })
}

func drain(ctx context.Context, c contestant, jobs int) error {
	if err := c.start(ctx); err != nil {
		return err
	}
	return c.drained(ctx, jobs)
}

func timed(jobs int, work func() error) (figure, error) {
	began := time.Now()
	err := work()
	return figure{float64(jobs) / time.Since(began).Seconds(), "jobs/s"}, err
}

func latencyMeasurements() []measurement {
	return []measurement{
		latency("floor", newFloor), latency("Cairn", cairnWith(false)),
		latency("asynq", newAsynq), latency("River", newRiver), latency("DBOS", newDBOS),
	}
}

// latency sends one-step jobs, one at a time, to idle workers.
func latency(name string, set setUp) measurement {
	const warmUp, samples = 20, 200
	return measurement{name, func(ctx context.Context, r *rig) ([]figure, error) {
		c, err := set(ctx, r, 1)
		if err != nil {
			return nil, err
		}
		if _, err := drainRate(ctx, c, 1); err != nil {
			return nil, err
		}
		var took []float64
		for i := range warmUp + samples {
			// Uneven gaps keep the jobs from falling into step with a peer's polling.
			if err := sleep(ctx, time.Duration(5000+i*3571%7000)*time.Microsecond); err != nil {
				return nil, err
			}
			began := time.Now()
			if err := c.roundTrip(ctx); err != nil {
				return nil, err
			}
			took = append(took, time.Since(began).Seconds()*1000)
		}
		took = took[warmUp:]
		return []figure{{quantile(took, 0.5), "ms, p50"}, {quantile(took, 0.99), "ms, p99"}}, nil
	}}
}
