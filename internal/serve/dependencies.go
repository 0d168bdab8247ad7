package serve

import (
	"context"
	"slices"

	"github.com/cairn/cairn/internal/store/deps"
)

func (s *Server) dependencies(c *call) error {
	gates, err := s.deps.List(c.ctx)
	return replyAll(c, gates, err)
}

func (s *Server) hold(c *call) error {
	return s.switchDependency(c, "held", func(ctx context.Context, name, per string) error {
		return s.deps.Hold(ctx, name, per, c.by())
	})
}

func (s *Server) release(c *call) error { return s.switchDependency(c, "released", s.deps.Release) }

// switchDependency answers with the dependency's gates as they are afterwards.
func (s *Server) switchDependency(c *call, done string, set func(ctx context.Context, name, per string) error) error {
	name, per := c.request.PathValue("name"), c.query.Get("per")
	if err := checkName("dependency", name); err != nil {
		return err
	}
	if err := set(c.ctx, name, per); err != nil {
		return err
	}
	s.log.Info().Str("dependency", name).Str("per", per).Str("by", c.by()).Msg("dependency " + done)
	gates, err := s.deps.List(c.ctx)
	return replyAll(c, slices.DeleteFunc(gates, func(gate deps.Status) bool { return gate.Name != name }), err)
}
