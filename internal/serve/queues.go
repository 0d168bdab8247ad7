package serve

import (
	"context"
	"net/http"
	"strconv"
)

func (s *Server) queues(c *call) error {
	stats, err := s.operator.Stats(c.ctx)
	return replyAll(c, stats, err)
}

func (s *Server) switchQueue(done string, set func(context.Context, string) error) func(*call) error {
	return func(c *call) error {
		queue := c.request.PathValue("queue")
		if err := set(c.ctx, queue); err != nil {
			return err
		}
		s.log.Info().Str("queue", queue).Str("by", c.by()).Msg("queue " + done)
		stats, err := s.operator.Stats(c.ctx, queue)
		if err != nil {
			return err
		}
		return c.reply(http.StatusOK, stats[0])
	}
}

func (s *Server) workers(c *call) error {
	workers, err := s.operator.Store.Workers(c.ctx)
	for i := range workers {
		workers[i].Format, workers[i].Outlines, workers[i].Subgraphs, workers[i].Schedules = 0, nil, nil, nil // these are for other workers
	}
	return replyAll(c, workers, err)
}

func (s *Server) shape(c *call) error {
	graph := c.request.PathValue("graph")
	if err := checkName("graph", graph); err != nil {
		return err
	}
	version, err := strconv.Atoi(c.request.PathValue("version"))
	if err != nil {
		return badRequest("the version is %.20q, not a whole number", c.request.PathValue("version"))
	}
	shape, err := s.operator.Store.Shape(c.ctx, graph, version)
	if err != nil {
		return err
	} else if shape == nil {
		return refuse(http.StatusNotFound, "no worker has published version %d of graph %q", version, graph)
	}
	return c.reply(http.StatusOK, shape)
}
