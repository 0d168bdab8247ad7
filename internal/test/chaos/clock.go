//go:build unix

package main

import (
	"context"
	"fmt"
	"time"

	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/schedules"
)

const tickName = "clock/tick"

func clockGraph() *pipeline.Graph[struct{}] {
	g := pipeline.New[struct{}]("clock")
	g.Start(g.Node("tick", nil))
	g.Schedule("tick", pipeline.Schedule{Every: time.Second, Overlap: "allow", CatchUp: "all"}, struct{}{})
	return g
}

func tickID(at time.Time) string { return tickName + "@" + at.UTC().Format(time.RFC3339) }

// stopClock pauses the schedule once it has come to the present, and returns the ids of the runs that it owes.
func (r *run) stopClock(ctx context.Context) (ids []string, err error) {
	client, err := schedules.NewClient(r.operator.Conn, r.redisClient, "")
	if err != nil {
		return nil, err
	}
	last := time.Now().Truncate(time.Second)
	_ = r.await(ctx, r.linger, func() bool { _, err := r.operator.Get(ctx, tickID(last)); return err == nil }) // else the judge misses it
	info, err := client.Pause(ctx, tickName, "chaos")
	if err != nil {
		return nil, fmt.Errorf("pausing the schedule: %w", err)
	}
	for at := last; at.After(info.CreatedAt); at = at.Add(-time.Second) {
		ids = append(ids, tickID(at))
	}
	return ids, nil
}

func (r *run) judgeClock(ctx context.Context, v *verdict, ids []string) {
	for _, id := range ids {
		if record, err := r.operator.Get(ctx, id); record.Status != jobs.Succeeded {
			v.violations = append(v.violations, violation{noRun, fmt.Sprintf("%s is %q (%v)", id, record.Status, err)})
		}
	}
	v.ticks = len(ids)
}
