package schedules

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cairn/cairn/internal/base/span"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/schedule"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/jobs"
)

// Status is whether a schedule fires.
type Status string

// The statuses.
const (
	Active  Status = "active"
	Paused  Status = "paused"
	Removed Status = "removed" // its graph no longer declares it
)

// Info is a schedule as it stands. A listing leaves out Input and Skipped, and has one of Next and of Runs.
type Info struct {
	Name     string `json:"name"`
	Graph    string `json:"graph"`
	Status   Status `json:"status"`
	PausedBy string `json:"paused_by,omitempty"`
	// Failing says that its last run died, or that two times have come with no run succeeding.
	Failing bool `json:"failing"`

	Cron string `json:"cron,omitempty"`
	Zone string `json:"zone,omitempty"`
	// Every and Jitter are as a graph file has them, such as "10m".
	Every    string     `json:"every,omitempty"`
	Jitter   string     `json:"jitter,omitempty"`
	Overlap  string     `json:"overlap"`
	CatchUp  string     `json:"catch_up"`
	Queue    string     `json:"queue"`
	Priority jobs.Level `json:"priority"`
	// Input has its graph's secret fields hidden. It is nil while no worker has said which those are.
	Input json.RawMessage `json:"input,omitempty"`

	CreatedAt     time.Time `json:"created_at"`
	LastSuccessAt time.Time `json:"last_success_at,omitzero"`
	// Next has the coming times, unless it is removed.
	Next []time.Time `json:"next"`
	// Waiting counts the runs that have yet to start. Runs has up to 20 unfinished ones and the last 20 to end, and
	// Skipped the last 100 stretches of times that got none. In both, the latest come first.
	Waiting int    `json:"waiting"`
	Runs    []Run  `json:"runs"`
	Skipped []Skip `json:"skipped,omitempty"`
}

// Run is the job that a schedule starts for one of its times.
type Run struct {
	ID          string    `json:"id"`
	ScheduledAt time.Time `json:"scheduled_at"`
	// Status is "pending" until its job is enqueued, and "started" until that has ended or died. It is
	// then the job's, or "unknown" if that had expired when the schedule looked.
	Status string `json:"status"`
	// Cause is "catch_up", "backfill" or "run", unless its time simply came.
	Cause   string    `json:"cause,omitempty"`
	EndedAt time.Time `json:"ended_at,omitzero"`
}

// Skip is a range of scheduled times that got no run.
type Skip struct {
	From  time.Time `json:"from"`
	To    time.Time `json:"to"`
	Count int64     `json:"count"`
	// Reason is "overlap", "missed", "paused", "removed" or "changed". For an overlap, Job is the run that was unfinished.
	Reason string `json:"reason"`
	Job    string `json:"job,omitempty"`
}

const (
	nextShown = 5
	openShown = 20
)

// Get returns a schedule, or [ErrUnknown].
func (c *Client) Get(ctx context.Context, name string) (Info, error) {
	s, err := c.read(ctx, name)
	return c.describe(ctx, s, err)
}

// describe passes on the error of whatever gave the schedule.
func (c *Client) describe(ctx context.Context, s store.Schedule, err error) (Info, error) {
	if err != nil {
		return Info{}, err
	}
	s.Settle(s.Now)
	info := summary(s, nextShown)
	for _, k := range slices.Backward(s.Skips) {
		info.Skipped = append(info.Skipped, Skip(k))
	}
	_, known := schedule.Declared(s.Name)
	secret := s.Secret
	shapes, err := c.handover.Store.Shapes(ctx)
	for _, shape := range shapes {
		if shape.Name == s.Graph {
			known, secret = true, append(secret, shape.Secret...)
		}
	}
	if known {
		info.Input = record.Records{}.Mask(secret, s.Input).JSON(s.Input)
	}
	return info, err
}

func summary(s store.Schedule, next int) Info {
	failing := s.FailingFrom()
	info := Info{
		Name: s.Name, Graph: s.Graph, Status: Active, PausedBy: s.PausedBy, Failing: !failing.IsZero() && !failing.After(s.Now),
		Cron: s.Cron, Zone: s.Zone, Every: span.Format(s.Every), Jitter: span.Format(s.Jitter), Overlap: s.Overlap, CatchUp: s.CatchUp,
		Queue: s.Queue, Priority: jobs.Level(s.Priority), CreatedAt: s.Created, LastSuccessAt: s.LastSuccess, Next: []time.Time{}, Waiting: len(s.Waiting),
		Runs: standing(s, slices.Concat(s.Ended, s.Open[max(len(s.Open)-openShown, 0):])...),
	}
	if why := s.Stopped(); why != "" {
		info.Status = Status(why)
	}
	if slices.Reverse(info.Runs); !s.Removed {
		info.Next = s.Upcoming(s.Now, next)
	}
	return info
}

// standing says where some runs of a schedule stand.
func standing(s store.Schedule, runs ...schedule.Run) []Run {
	open, shown := map[string]bool{}, []Run{}
	for _, r := range s.Open {
		open[s.ID(r)] = true
	}
	for _, r := range runs {
		run := Run{ID: s.ID(r), ScheduledAt: r.At, Status: r.Status, Cause: r.Cause, EndedAt: r.Ended}
		if open[run.ID] {
			run.Status = "started"
		} else if r.Status == "" {
			run.Status = "pending"
		}
		shown = append(shown, run)
	}
	return shown
}

// Query chooses the schedules that match every field that is set.
type Query struct {
	Graph string
	// Search is a part of the name, in any case.
	Search  string
	Failing bool
	// After continues an earlier listing. Set it to the last name in that listing.
	After string
}

// List yields schedules in the order of their names. An error, if there is one, comes last.
func (c *Client) List(ctx context.Context, q Query) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		for names, err := range c.names(ctx, q) {
			names = slices.DeleteFunc(names, func(name string) bool { return !strings.Contains(strings.ToLower(name), strings.ToLower(q.Search)) })
			page, errs := make([]store.Schedule, len(names)), make([]error, len(names))
			var reads errgroup.Group
			reads.SetLimit(8)
			for i, name := range names {
				reads.Go(func() error {
					page[i], errs[i] = c.handover.Store.ReadSchedule(ctx, name)
					return nil
				})
			}
			_ = reads.Wait() // each has its own error
			for i, s := range page {
				if s.State == nil {
					err = errors.Join(err, unlessDeleted(errs[i]))
					continue
				}
				info := summary(s, 1)
				if info.Runs = info.Runs[:min(len(info.Runs), 1)]; (q.Graph == "" || q.Graph == s.Graph) && !yield(info, nil) {
					return
				}
			}
			if err != nil {
				yield(Info{}, err)
				return
			}
		}
	}
}

func unlessDeleted(err error) error {
	if errors.Is(err, ErrUnknown) {
		return nil
	}
	return err
}

// names yields the candidates of a query, some at a time.
func (c *Client) names(ctx context.Context, q Query) iter.Seq2[[]string, error] {
	const page = 128
	return func(yield func([]string, error) bool) {
		if q.Failing {
			byGraph, _, err := c.handover.Store.FailingSchedules(ctx)
			names := slices.DeleteFunc(slices.Concat(slices.Collect(maps.Values(byGraph))...), func(name string) bool { return name <= q.After })
			slices.Sort(names)
			for some := range slices.Chunk(names, page) {
				if !yield(some, nil) {
					return
				}
			}
			yield(nil, err)
			return
		}
		for after, more := q.After, true; more; {
			names, err := c.handover.Store.ScheduleNames(ctx, after, page)
			if more = len(names) == page; more {
				after = names[page-1]
			}
			more = yield(names, err) && more
		}
	}
}
