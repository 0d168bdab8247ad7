package serve

import "net/http"

func (s *Server) rollouts(c *call) error {
	all, err := s.dead.Rollouts(c.ctx)
	return replyAll(c, all, err)
}

func (s *Server) rollout(c *call) error {
	r, err := s.dead.Rollout(c.ctx, c.request.PathValue("id"))
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, r)
}

func (s *Server) stopRollout(c *call) error {
	r, err := s.dead.Stop(c.ctx, c.request.PathValue("id"), c.by())
	if err != nil {
		return err
	}
	s.log.Info().Str("rollout", r.ID).Str("by", c.by()).Msg("rollout stopped")
	return c.reply(http.StatusOK, r)
}
