package serve

import (
	"bytes"
	"io"
	"net/http"
	"time"

	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/takers"
)

// largeBodyTime is how long a taker may take to send a result over bodyLimit.
const largeBodyTime = 5 * time.Minute

func (s *Server) take(c *call) error {
	var request takers.TakeRequest
	if err := c.decode(&request); err != nil {
		return err
	}
	got, err := s.takers.Take(c.ctx, request, store.HTTP)
	if err != nil {
		return err
	} else if c.request.Context().Err() != nil { // the taker has gone
		s.takers.GiveBack(c.ctx, got.Items...)
		return c.request.Context().Err()
	}
	return c.reply(http.StatusOK, got)
}

func (s *Server) beat(c *call) error {
	var request takers.BeatRequest
	if err := c.decode(&request); err != nil {
		return err
	}
	beaten, err := s.takers.Beat(c.ctx, request, store.HTTP)
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, beaten)
}

// finish takes a body as large as its task allows. The limit is its graph's, so the token must be read first.
func (s *Server) finish(c *call) error {
	start, err := io.ReadAll(io.LimitReader(c.request.Body, bodyLimit))
	if err != nil {
		return badRequest("reading the body: %v", err)
	}
	limit := bodyLimit
	if len(start) == bodyLimit {
		result := s.takers.ResultLimit(c.ctx, gjson.GetBytes(start, "token").Str)
		if limit += 2 * result; c.request.ContentLength > int64(limit) { // twice, for its white space
			return refuse(http.StatusRequestEntityTooLarge, "the body is %d bytes, and the limit of a result is %d", c.request.ContentLength, result)
		}
		_ = http.NewResponseController(c.w).SetReadDeadline(time.Now().Add(largeBodyTime)) // on a closed connection the read fails too
	}
	c.request.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), c.request.Body), c.request.Body}
	var request takers.FinishRequest
	if err := c.decodeUpTo(limit, &request); err != nil {
		return err
	} else if err := s.takers.Finish(c.ctx, request); err != nil {
		return err
	}
	return c.reply(http.StatusOK, struct{}{})
}

func (s *Server) tasks(c *call) error {
	stats, err := s.operator.Tasks(c.ctx)
	return replyAll(c, stats, err)
}
