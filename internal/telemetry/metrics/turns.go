package metrics

import (
	"context"
	"time"

	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/schedule"
	"github.com/cairn/cairn/internal/store"
)

// turns counts lines and tenants and does not name them, since their names come from jobs' inputs.
func (g gauges) turns(queues []operator.QueueStats, tenants []operator.TenantStats) {
	var (
		ready   = g.vec("cairn_queue_ready_jobs", "Ready jobs by priority.", "queue", "priority")
		inLine  = g.vec("cairn_queue_jobs_in_line", "Jobs that wait for earlier ones of their order key.", "queue")
		blocked = g.vec("cairn_queue_blocked_lines", "Lines that a dead job blocks.", "queue")
		backlog = g.vec("cairn_queue_backlog_bytes", "The size of the jobs that wait in Redis for their first turn, in the priority with the most.", "queue")
		active  = g.vec("cairn_queue_tenants", "Tenants that have a job ready or running.", "queue")
	)
	count := map[string]int{}
	for _, t := range tenants {
		if t.Tenant != "" {
			count[t.Queue]++
		}
	}
	for _, q := range queues {
		name := queueLabel(q)
		for priority, n := range map[string]int64{"high": q.ReadyHigh, "normal": max(q.Ready-q.ReadyHigh-q.ReadyLow, 0), "low": q.ReadyLow} {
			ready.WithLabelValues(name, priority).Add(float64(n))
		}
		inLine.WithLabelValues(name).Add(float64(q.InLine))
		blocked.WithLabelValues(name).Add(float64(q.BlockedLines))
		backlog.WithLabelValues(name).Add(float64(q.BacklogBytes))
		active.WithLabelValues(name).Add(float64(count[q.Queue]))
	}
}

type scheduleHealth struct {
	count   int64
	failing map[string][]string // names by graph
	// succeeded has each declared one that is not removed, with the time of its last success, if it has had one.
	succeeded map[string]time.Time
}

func readSchedules(ctx context.Context, s *store.Store) (h scheduleHealth, err error) {
	if h.failing, h.count, err = s.FailingSchedules(ctx); err != nil || h.count == 0 {
		return h, err
	}
	declared, err := s.DeclaredSchedules(ctx)
	h.succeeded = map[string]time.Time{}
	for name, digest := range declared {
		if read, _ := s.ReadSchedule(ctx, name); read.State != nil && digest != store.RemovedDigest { // whoever fires it logs any damage
			h.succeeded[name] = read.LastSuccess
		}
	}
	return h, err
}

// schedules names only the declared ones. There can be any number of the others, so they are counted by graph.
func (g gauges) schedules(h scheduleHealth) {
	g.vec("cairn_schedules", "Schedules, in any status.").WithLabelValues().Set(float64(h.count))
	failing := g.vec("cairn_schedules_failing", "Schedules that have stopped succeeding. Those that no graph declares count together, with no name.", "graph", "schedule")
	succeeded := g.vec("cairn_schedule_last_success_timestamp_seconds", "When a run of a declared schedule last succeeded, or 0.", "graph", "schedule")
	for name, at := range h.succeeded {
		graph, _ := schedule.Declared(name)
		failing.WithLabelValues(graph, name).Set(0)
		succeeded.WithLabelValues(graph, name).Set(float64(max(at.Unix(), 0)))
	}
	for graph, names := range h.failing {
		for _, name := range names {
			if _, declared := schedule.Declared(name); !declared {
				name = ""
			}
			failing.WithLabelValues(graph, name).Inc()
		}
	}
}
