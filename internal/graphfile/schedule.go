package graphfile

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/schedule"
)

func (c *Compiler) schedules(n *yaml.Node) (specs []schedule.Spec) {
	for name, value := range c.Pairs(n, "schedules") {
		f := c.Fields(value, "a schedule", "cron", "zone", "every", "input", "overlap", "catch_up", "jitter", "queue", "priority")
		spec := schedule.Spec{
			Name: c.graph.Name + "/" + c.Name(name), Graph: c.graph.Name, Cron: c.String(f.Get("cron")), Zone: c.String(f.Get("zone")),
			Every: c.Duration(f.Get("every")), Jitter: c.wait(f.Get("jitter")), Queue: c.Name(f.Get("queue")), Input: c.JSON(f.Get("input")),
			Overlap:  c.Choice(f.Get("overlap"), "a choice for overlap", schedule.OverlapSkip, schedule.OverlapQueue, schedule.OverlapAllow),
			CatchUp:  c.Choice(f.Get("catch_up"), "a choice for catch_up", schedule.CatchUpLatest, schedule.CatchUpAll, schedule.CatchUpNone),
			Priority: c.Choice(f.Get("priority"), "a priority", "high", "normal", "low"),
		}.WithDefaults()
		for _, key := range []string{"cron", "zone", "input"} {
			c.refuseExpressions(f.Get(key))
		}
		if c.Failed() {
			return nil
		} else if m, ok := errors.AsType[*schedule.Mistake](c.graph.ScheduleProblem(spec)); ok {
			c.Failf(cmp.Or(f.Get(m.Field), name), "schedule %q: %s", name.Value, m.Problem)
		} else if err := c.keyOfRuns(spec); err != nil {
			c.Failf(cmp.Or(f.Get("input"), name), "schedule %q: its runs would have no order key: %v", name.Value, err)
		}
		specs = append(specs, spec)
	}
	return specs
}

func (c *Compiler) keyOfRuns(spec schedule.Spec) error {
	state, err := graph.ParseState(spec.Input)
	if err == nil && c.graph.Order != nil {
		_, err = c.graph.Order.Key(context.Background(), graph.View{JobID: spec.Name, ScheduledAt: new(time.Unix(0, 0).UTC()), State: state})
	}
	return err
}

// refuseExpressions keeps one from being stored as text. The environment is ruled out too, since a schedule is kept in Redis.
func (c *Compiler) refuseExpressions(n *yaml.Node) {
	switch {
	case n == nil:
	case n.Alias != nil:
		c.refuseExpressions(n.Alias)
	case strings.Contains(n.Value, "${"):
		c.Failf(n, "a schedule takes no ${…}; a node can read the run's time as ${$job.scheduled_at}")
	default:
		for _, part := range n.Content {
			c.refuseExpressions(part)
		}
	}
}
