package serve

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

type health struct {
	Status string `json:"status"`
}

// live depends on no server, since a restart does not mend an outage.
func (s *Server) live(c *call) error { return c.reply(http.StatusOK, health{"ok"}) }

func (s *Server) ready(c *call) error {
	ctx, cancel := context.WithTimeout(c.ctx, 900*time.Millisecond) // under a probe's default timeout
	defer cancel()
	switch {
	case !s.config.NATS.IsConnected():
		return refuse(http.StatusServiceUnavailable, "NATS is unreachable")
	case s.config.Redis.Ping(ctx).Err() != nil:
		return refuse(http.StatusServiceUnavailable, "Redis is unreachable")
	}
	return s.live(c)
}

// maxDemandNames bounds the work of a request that needs no token.
const maxDemandNames = 32

type demand struct {
	Demand int64 `json:"demand"`
	// Tasks has each task's own, beside that of all queues.
	Tasks map[string]int64 `json:"tasks,omitempty"`
}

// demand fails in an outage rather than answer 0, on which an autoscaler would remove the fleet.
func (s *Server) demand(c *call) error {
	queues, errQueues := c.names("queue")
	tasks, errTasks := c.names("task")
	if err := cmp.Or(errQueues, errTasks); err != nil {
		return err
	} else if queues != nil && tasks != nil {
		return badRequest("workers and takers scale apart; name either queues or tasks")
	}
	var total demand
	if queues == nil {
		stats, err := s.operator.Tasks(c.ctx, tasks...)
		if err != nil {
			return err
		}
		total.Tasks = map[string]int64{}
		for _, t := range stats {
			if tasks != nil {
				total.Demand += t.Demand
			} else if t.Offered {
				total.Tasks[t.Task] = t.Demand
			}
		}
	}
	if tasks == nil {
		if !s.config.NATS.IsConnected() {
			return nats.ErrDisconnected
		}
		stats, err := s.operator.Stats(c.ctx, queues...)
		if err != nil {
			return err
		}
		for _, q := range stats {
			total.Demand += q.Demand
		}
	}
	return c.reply(http.StatusOK, total)
}

// names reads a parameter that lists some, with commas between.
func (c *call) names(what string) ([]string, error) {
	if !c.query.Has(what) {
		return nil, nil
	}
	names := slices.Compact(slices.Sorted(strings.SplitSeq(c.query.Get(what), ",")))
	if len(names) > maxDemandNames {
		return nil, badRequest("%d %ss are named; the limit is %d", len(names), what, maxDemandNames)
	}
	for _, name := range names {
		if err := checkName(what, name); err != nil {
			return nil, err
		}
	}
	return names, nil
}
