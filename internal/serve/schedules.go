package serve

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/cairn/cairn/internal/base/span"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/schedules"
)

// length is a duration as a graph file has it.
type length time.Duration

func (l *length) UnmarshalText(text []byte) error {
	d, err := span.Parse(string(text))
	if *l = length(d); err != nil {
		return fmt.Errorf("%.40q %w", text, err)
	}
	return nil
}

func (s *Server) listSchedules(c *call) error {
	failing := c.query.Get("failing")
	if failing != "" && failing != "true" && failing != "false" {
		return badRequest("failing is %.20q; use true or false", failing)
	}
	q := schedules.Query{Graph: c.query.Get("graph"), Search: c.query.Get("search"), After: c.query.Get("after"), Failing: failing == "true"}
	return replyList(c, s.schedules.List(c.ctx, q))
}

func (s *Server) createSchedule(c *call) error {
	r := struct {
		Name     string          `json:"name"`
		Graph    string          `json:"graph"`
		Input    json.RawMessage `json:"input"`
		Cron     string          `json:"cron"`
		Zone     string          `json:"zone"`
		Every    length          `json:"every"`
		Jitter   length          `json:"jitter"`
		Overlap  string          `json:"overlap"`
		CatchUp  string          `json:"catch_up"`
		Queue    string          `json:"queue"`
		Priority jobs.Level      `json:"priority"`
		Replace  bool            `json:"replace"`
	}{Input: json.RawMessage("{}")}
	if err := c.decode(&r); err != nil {
		return err
	}
	put := s.schedules.Create
	if r.Replace {
		put = s.schedules.Replace
	}
	info, err := put(c.ctx, schedules.Schedule{
		Name: r.Name, Graph: r.Graph, Input: r.Input, Cron: r.Cron, Zone: r.Zone, Every: time.Duration(r.Every), Jitter: time.Duration(r.Jitter),
		Overlap: r.Overlap, CatchUp: r.CatchUp, Queue: r.Queue, Priority: r.Priority,
	})
	return s.changedSchedule(c, r.Name, "stored", info, err)
}

func (s *Server) changedSchedule(c *call, name, done string, reply any, err error) error {
	if err != nil {
		return err
	}
	s.log.Info().Str("schedule", name).Str("by", c.by()).Msg("schedule " + done)
	return c.reply(http.StatusOK, reply)
}

// name is in the query for the same reason as a job's id.
func (c *call) name() string { return c.query.Get("name") }

func (s *Server) showSchedule(c *call) error {
	info, err := s.schedules.Get(c.ctx, c.name())
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, info)
}

func (s *Server) deleteSchedule(c *call) error {
	return s.changedSchedule(c, c.name(), "deleted", map[string]string{"name": c.name()}, s.schedules.Delete(c.ctx, c.name()))
}

func (s *Server) pauseSchedule(c *call) error {
	info, err := s.schedules.Pause(c.ctx, c.name(), c.by())
	return s.changedSchedule(c, c.name(), "paused", info, err)
}

func (s *Server) resumeSchedule(c *call) error {
	info, err := s.schedules.Resume(c.ctx, c.name())
	return s.changedSchedule(c, c.name(), "resumed", info, err)
}

func (s *Server) runSchedule(c *call) error {
	run, err := s.schedules.Run(c.ctx, c.name())
	return s.changedSchedule(c, c.name(), "run", run, err)
}

func (s *Server) backfill(c *call) error {
	var r struct {
		From   time.Time `json:"from"`
		To     time.Time `json:"to"`
		Again  bool      `json:"again"`
		DryRun bool      `json:"dry_run"`
	}
	if err := c.decode(&r); err != nil {
		return err
	}
	done, err := s.schedules.Backfill(c.ctx, c.name(), schedules.Backfill(r))
	if r.DryRun && err == nil {
		return c.reply(http.StatusOK, done)
	}
	return s.changedSchedule(c, c.name(), "backfilled", done, err)
}
