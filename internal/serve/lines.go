package serve

import (
	"net/http"

	"github.com/cairn/cairn/internal/operator"
)

func (s *Server) tenants(c *call) error {
	return replyFirst(c, func(int) ([]operator.TenantStats, error) { return s.operator.Tenants(c.ctx, c.query.Get("queue")) })
}

func (s *Server) lines(c *call) error {
	return replyFirst(c, func(most int) ([]operator.Line, error) { return s.operator.Lines(c.ctx, c.query.Get("graph"), most) })
}

func (s *Server) line(c *call) error {
	limit, err := c.limit()
	if err != nil {
		return err
	} else if !c.query.Has("key") {
		return badRequest("?key= is missing")
	}
	line, err := s.operator.Line(c.ctx, c.query.Get("graph"), c.query.Get("key"), limit)
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, line)
}
