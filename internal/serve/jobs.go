package serve

import (
	"cmp"
	"context"
	"encoding/json"
	"math"
	"net/http"
	"net/url"
	"time"

	"github.com/cairn/cairn/internal/handover"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/telemetry/tracing"
	"github.com/cairn/cairn/jobs"
)

const (
	defaultWait = 30 * time.Second
	maxWait     = 5 * time.Minute
)

type enqueueRequest struct {
	Graph     string          `json:"graph"`
	Input     json.RawMessage `json:"input"`
	ID        *string         `json:"id"` // an empty one is a mistake, not a wish for a random one
	Queue     string          `json:"queue"`
	Priority  jobs.Level      `json:"priority"`
	Version   int             `json:"version"`
	NotBefore time.Time       `json:"not_before"`
	Deadline  time.Time       `json:"deadline"`

	Labels map[string]string `json:"labels"`
}

type accepted struct {
	ID string `json:"id"`
}

func (s *Server) enqueue(c *call) error {
	request := enqueueRequest{Input: json.RawMessage("{}")}
	if err := c.decode(&request); err != nil {
		return err
	}
	options := []jobs.Option{jobs.At(request.NotBefore), jobs.Deadline(request.Deadline), jobs.Version(request.Version), jobs.Priority(request.Priority)}
	if request.ID != nil {
		options = append(options, jobs.ID(*request.ID))
	}
	if request.Queue != "" {
		options = append(options, jobs.Queue(request.Queue))
	}
	for key, value := range request.Labels {
		options = append(options, jobs.Label(key, value))
	}
	traced := tracing.Under(c.ctx, c.request.Header.Get(tracing.Header))
	id, err := s.producer.Enqueue(traced, request.Graph, request.Input, options...)
	if err != nil {
		return err
	}
	c.w.Header().Set("Location", "job?id="+url.QueryEscape(id)) // relative, so that it holds behind a proxy's prefix
	return c.reply(http.StatusAccepted, accepted{id})
}

// replyRecord is the only way a whole record leaves a route that producers may call.
func (c *call) replyRecord(record jobs.Record, err error) error {
	if err != nil {
		return err
	}
	if c.role != operatorRole {
		record = handover.ForProducer(record)
	}
	return c.reply(http.StatusOK, record)
}

// record spares a producer the work of what it would not be shown.
func (s *Server) record(ctx context.Context, reader role, id string) (jobs.Record, error) {
	if reader == operatorRole {
		return s.operator.Inspect(ctx, id)
	}
	return s.viewFor(reader)(ctx, id)
}

func (s *Server) viewFor(reader role) operator.View {
	if reader == operatorRole {
		return s.operator.Get
	}
	return func(ctx context.Context, id string) (jobs.Record, error) {
		return s.operator.ProducersView(ctx, id, math.MaxInt)
	}
}

func (s *Server) get(c *call) error {
	id, err := c.id()
	if err != nil {
		return err
	}
	return c.replyRecord(s.record(c.ctx, c.role, id))
}

// wait answers as get does, once the job has settled or the time is up.
func (s *Server) wait(c *call) error {
	id, err := c.id()
	if err != nil {
		return err
	}
	limit, err := time.ParseDuration(cmp.Or(c.query.Get("timeout"), defaultWait.String()))
	if err != nil || limit < 0 || limit > maxWait {
		return badRequest("timeout is %.20q; use a duration such as 30s, up to %s", c.query.Get("timeout"), maxWait)
	}
	waiting, cancel := context.WithTimeout(c.ctx, limit)
	defer cancel()
	// However the wait ends, the record says where the job stands.
	_ = s.operator.Namespace.Follow(waiting, s.operator.Conn, id, func() (bool, error) {
		j, err := s.operator.Store.Peek(waiting, id)
		return err == nil && j.Status.Settled(), nil
	}, nil)
	reading, cancel := context.WithTimeout(c.request.Context(), requestLimit)
	defer cancel()
	return c.replyRecord(s.record(reading, c.role, id))
}

func (s *Server) cancel(c *call) error {
	id, err := c.id()
	if err != nil {
		return err
	}
	switch undo := c.query.Get("undo"); {
	case undo == "false" && c.role != operatorRole:
		return refuse(http.StatusForbidden, "only an operator may cancel a job and leave its work standing")
	case undo == "false":
		return c.replyRecord(s.operator.CancelWithoutUndo(c.ctx, id, c.by()))
	case undo != "" && undo != "true":
		return badRequest("undo is %.20q; use true or false", undo)
	}
	return c.replyRecord(s.operator.CancelAnd(c.ctx, id, c.by(), s.viewFor(c.role)))
}

type resumeRequest struct {
	Question string          `json:"question"`
	Answer   json.RawMessage `json:"answer"`
	Set      json.RawMessage `json:"set"`
	Merge    json.RawMessage `json:"merge"`
}

func (s *Server) resume(c *call) error {
	id, err := c.id()
	if err != nil {
		return err
	}
	var request resumeRequest
	if err := c.decode(&request); err != nil {
		return err
	}
	if c.role != operatorRole && (request.Set != nil || request.Merge != nil) {
		return refuse(http.StatusForbidden, "only an operator may edit a job's state; a producer sends `answer` and `question`")
	}
	return c.replyRecord(s.operator.ResumeAnd(c.ctx, id, operator.Resumption{
		Question: request.Question, Answer: request.Answer, Set: request.Set, Merge: request.Merge, By: c.by(),
	}, s.viewFor(c.role)))
}
