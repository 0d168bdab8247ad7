package serve

import (
	"context"
	"net/http"
	"time"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/failure"
)

// selectors are the parameters that choose dead letters.
const selectors = "graph queue node class group since label"

// selection reads the selectors. Package deadletter checks their values.
func (c *call) selection() (s deadletter.Selection, err error) {
	s = deadletter.Selection{
		Graph: c.query.Get("graph"), Queue: c.query.Get("queue"), Node: c.query.Get("node"),
		Class: failure.Class(c.query.Get("class")), Group: c.query.Get("group"),
	}
	if s.Since, err = c.time("since"); err == nil {
		s.Labels, err = c.labels()
	}
	return s, err
}

// selecting adapts a handler that reads the selected dead letters.
func selecting(handle func(*call, deadletter.Selection) error) func(*call) error {
	return func(c *call) error {
		selection, err := c.selection()
		if err != nil {
			return err
		}
		return handle(c, selection)
	}
}

func (s *Server) listDead(c *call, selection deadletter.Selection) error {
	return replyList(c, s.dead.List(c.ctx, selection))
}

func (s *Server) groups(c *call, selection deadletter.Selection) error {
	groups, err := s.dead.Groups(c.ctx, selection)
	return replyAll(c, groups, err)
}

func (s *Server) showDead(c *call) error {
	id, err := c.id()
	if err != nil {
		return err
	}
	entry, err := s.dead.Show(c.ctx, id)
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, entry)
}

func (s *Server) doubts(c *call) error { return replyList(c, s.dead.Doubts(c.ctx)) }

func (s *Server) export(c *call, selection deadletter.Selection) error {
	lines := &lineStream{w: c.w}
	_, err := s.dead.Export(c.ctx, selection, lines)
	switch {
	case err == nil:
		lines.begin()
	case lines.begun:
		// The status has gone out. Only a broken connection keeps a part from passing for the whole.
		s.log.Warn().Err(err).Msg("an export was cut short")
		panic(http.ErrAbortHandler)
	}
	return err
}

// previewLimit allows for a read of every selected job's checkpoint.
const previewLimit = 5 * time.Minute

func (s *Server) preview(c *call) error {
	var request replayRequest
	if err := c.decode(&request); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(c.ctx, previewLimit)
	defer cancel()
	preview, err := s.dead.Preview(ctx, request.Select.Selection, request.options(deadletter.Options{}))
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, preview)
}
