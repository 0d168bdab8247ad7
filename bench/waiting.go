package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/cairn/cairn/jobs"
)

func waitingMeasurements() []measurement {
	return []measurement{
		beside("no job waits", 0), beside("100,000 jobs wait an hour", 100_000),
		{"storm of failures", storm},
	}
}

// beside is the rate of fresh three-step jobs while others wait for their retry.
func beside(name string, waiting int) measurement {
	const fresh = 40_000
	return measurement{name, func(ctx context.Context, r *rig) ([]figure, error) {
		c, err := warmCairn(ctx, r)
		if err != nil {
			return nil, err
		}
		if err := c.enqueue(ctx, "retry-in-an-hour", waiting); err != nil {
			return nil, err
		}
		if err := c.untilCount(ctx, jobs.Waiting, waiting); err != nil {
			return nil, err
		}
		c.worker.stop(syscall.SIGTERM)
		if err := c.enqueue(ctx, "steps3", fresh); err != nil {
			return nil, err
		}
		perSecond, err := timed(fresh, func() error {
			if err := c.start(ctx); err != nil {
				return err
			}
			return c.drainedTo(ctx, waiting, fresh+1)
		})
		return []figure{perSecond}, err
	}}
}

// The storm: 500 jobs a second for ten seconds, each of which fails three times
// and waits a second after each. Meanwhile a worker with 100 other jobs is killed.
const (
	stormBursts, stormBurst, stormGap = 1000, 5, 10 * time.Millisecond
	stormBackoff                      = time.Second
	stormLease                        = 2 * time.Second
	orphans                           = 100
)

func storm(ctx context.Context, r *rig) ([]figure, error) {
	c, err := newCairn(ctx, r, "slow")
	if err != nil {
		return nil, err
	}
	c.flags = []string{"--lease", stormLease.String()}
	if err := c.load(ctx, orphans); err != nil {
		return nil, err
	}
	if err := c.launch(c.command("--concurrency", fmt.Sprint(orphans))); err != nil {
		return nil, err
	}
	victim := c.worker
	if err := c.untilCount(ctx, jobs.Running, orphans); err != nil {
		return nil, err
	}
	tries, err := c.launchReporting()
	if err != nil {
		return nil, err
	}
	var killed time.Time
	ticker := time.NewTicker(stormGap)
	defer ticker.Stop()
	for burst := range stormBursts {
		<-ticker.C
		if err := c.enqueue(ctx, "storm", stormBurst); err != nil {
			return nil, err
		}
		if burst == stormBursts/3 {
			victim.stop(syscall.SIGKILL)
			killed = time.Now()
		}
	}
	if err := c.drainedTo(ctx, orphans, stormBursts*stormBurst); err != nil {
		return nil, err
	}
	return lateness(tries(), killed)
}

func lateness(tries map[try][]time.Time, killed time.Time) ([]figure, error) {
	var retries, takeovers []float64
	for job, times := range tries {
		if job.graph == "slow" {
			takeovers = append(takeovers, times[0].Sub(killed.Add(stormLease)).Seconds())
		}
		for i := 1; i < len(times); i++ {
			retries = append(retries, (times[i].Sub(times[i-1]) - stormBackoff).Seconds())
		}
	}
	if len(takeovers) != orphans {
		return nil, fmt.Errorf("%d of %d jobs were taken over", len(takeovers), orphans)
	}
	return []figure{{quantile(retries, 1), "s late, the latest retry"}, {quantile(takeovers, 1), "s late, the latest takeover"}}, nil
}

type try struct{ graph, job string }

// launchReporting starts a worker. The result ends it, and returns when each job's tries began.
func (c *cairn) launchReporting() (func() map[try][]time.Time, error) {
	read, write, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	c.atEnd(func() { _ = read.Close() })
	defer write.Close() //nolint:errcheck // the worker has its own copy
	cmd := c.command()
	cmd.Stdout = write
	if err := c.launch(cmd); err != nil {
		return nil, err
	}
	tries := map[try][]time.Time{}
	var reading sync.WaitGroup
	reading.Go(func() {
		for lines := bufio.NewReader(read); ; {
			var t try
			var at int64
			if _, err := fmt.Fscanln(lines, &t.graph, &t.job, &at); err != nil {
				return
			}
			tries[t] = append(tries[t], time.Unix(0, at))
		}
	})
	return func() map[try][]time.Time {
		c.worker.stop(syscall.SIGKILL)
		reading.Wait()
		return tries
	}, nil
}
