package main

import (
	"context"
	"fmt"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/schedules"
)

// manySchedules counts what an idle worker asks of Redis while none is due, and then times their runs when all are.
func manySchedules(n int) measurement {
	const watch = 10 * time.Second
	return measurement{fmt.Sprintf("%d schedules", n), func(ctx context.Context, r *rig) ([]figure, error) {
		c, err := warmCairn(ctx, r)
		if err != nil {
			return nil, err
		}
		client, err := schedules.NewClient(r.js.Conn(), r.redis, "")
		if err != nil {
			return nil, err
		}
		store := func(s schedules.Schedule) error {
			var all errgroup.Group
			all.SetLimit(64)
			for i := range n {
				s := s
				s.Name, s.Graph, s.Input = "customer-"+strconv.Itoa(i), c.graph, input{i}
				all.Go(func() error {
					_, err := client.Replace(ctx, s)
					return err
				})
			}
			return all.Wait()
		}
		info := func(name string) func() (float64, error) {
			return func() (float64, error) { return r.redisInfo(ctx, name) }
		}
		bytes, err := growth(info("used_memory"), func() error { return store(schedules.Schedule{Cron: "0 6 29 2 *", Zone: "Europe/Berlin"}) })
		if err != nil {
			return nil, err
		} else if err := sleep(ctx, watch/2); err != nil {
			return nil, err
		}
		commands, err := growth(info("total_commands_processed"), func() error { return sleep(ctx, watch) })
		figures := []figure{{commands / watch.Seconds(), "commands a second while idle"}}
		if err != nil || n == 1 {
			return figures, err
		}

		c.worker.stop(syscall.SIGKILL)
		due := time.Now().UTC().Add(90 * time.Second).Truncate(time.Minute)
		if err := store(schedules.Schedule{Cron: due.Format("4 15 * * *")}); err != nil {
			return nil, err
		} else if time.Now().After(due) {
			return nil, fmt.Errorf("storing the schedules took until after their time, %s", due)
		} else if err := sleep(ctx, time.Until(due)); err != nil {
			return nil, err
		}
		perSecond, err := timed(n, func() error {
			if err := c.start(ctx); err != nil {
				return err
			}
			return c.untilCount(ctx, jobs.Succeeded, n+1)
		})
		return append(figures, figure{bytes / float64(n), "bytes each"}, perSecond), err
	}}
}
