package serve

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/cairn/cairn/internal/store/deps"
)

func (s *Server) dependencies(c *call) error {
	gates, err := s.deps.List(c.ctx)
	return replyAll(c, gates, err)
}

func (s *Server) hold(c *call) error {
	return s.switchDependency(c, "held", func(name, per string) (int, error) { return 0, s.deps.Hold(c.ctx, name, per, c.by()) })
}

// releaseLimit allows for a great many jobs to wake. Once the gate is open they all should, whatever becomes of the request.
const releaseLimit = 5 * time.Minute

func (s *Server) release(c *call) error {
	ctx, cancel := context.WithTimeout(s.stopping, releaseLimit)
	defer cancel()
	return s.switchDependency(c, "released", func(name, per string) (int, error) { return s.operator.Release(ctx, s.deps, name, per) })
}

// switched is a dependency's gates after a change.
type switched struct {
	listing[deps.Status]
	Woken int `json:"woken"`
}

func (s *Server) switchDependency(c *call, done string, set func(name, per string) (woken int, err error)) error {
	name, per := c.request.PathValue("name"), c.query.Get("per")
	if err := checkName("dependency", name); err != nil {
		return err
	}
	woken, err := set(name, per)
	if err != nil {
		return err
	}
	s.log.Info().Str("dependency", name).Str("per", per).Str("by", c.by()).Msg("dependency " + done)
	gates, err := s.deps.List(c.ctx)
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, switched{listing[deps.Status]{Items: slices.DeleteFunc(gates, func(gate deps.Status) bool { return gate.Name != name })}, woken})
}
