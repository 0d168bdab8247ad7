package serve

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"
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

// maxDemandQueues bounds the work of a request that needs no token.
const maxDemandQueues = 32

type demand struct {
	Demand int64 `json:"demand"`
}

// demand fails in an outage rather than answer 0, on which an autoscaler would remove the fleet.
func (s *Server) demand(c *call) error {
	var queues []string
	if c.query.Has("queue") {
		queues = slices.Compact(slices.Sorted(strings.SplitSeq(c.query.Get("queue"), ",")))
	}
	if len(queues) > maxDemandQueues {
		return badRequest("%d queues are named; the limit is %d", len(queues), maxDemandQueues)
	}
	for _, queue := range queues {
		if err := checkName("queue", queue); err != nil {
			return err
		}
	}
	stats, err := s.operator.Stats(c.ctx, queues...)
	if err != nil {
		return err
	}
	var total demand
	for _, q := range stats {
		total.Demand += q.Demand
	}
	return c.reply(http.StatusOK, total)
}
