// Package schedules creates schedules at run time, such as one for each customer, and does what an operator
// does to any schedule. Workers and `cairn serve` fire them. A graph declares its own with pipeline.Graph.Schedule.
package schedules

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/internal/handover"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/schedule"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/jobs"
)

// ErrUnknown means that there is no schedule of that name. A bad argument is [jobs.ErrInvalid], and a change that is ruled out [jobs.ErrRefused].
var ErrUnknown = store.ErrNoSchedule

// Client works on one namespace. It is safe for concurrent use.
type Client struct{ handover *handover.Client }

// NewClient returns a client for a namespace, "cairn" if empty. The caller keeps the connections and closes them.
func NewClient(conn *nats.Conn, client redis.UniversalClient, namespace string) (*Client, error) {
	return NewClientWithDomain(conn, client, namespace, "")
}

// NewClientWithDomain is [NewClient] for the JetStream of a domain, such as a hub's that conn reaches through a leaf node.
func NewClientWithDomain(conn *nats.Conn, client redis.UniversalClient, namespace, domain string) (*Client, error) {
	h, err := handover.New(conn, client, namespace, domain)
	if err != nil {
		return nil, err
	}
	return &Client{h}, nil
}

// Schedule is the settings of a schedule to create. Set Name, Graph, and Cron or Every. The other fields are as in pipeline.Schedule.
type Schedule struct {
	// Name is up to 200 bytes of text with no slash, such as "billing-customer-7". It begins the id of each run.
	Name, Graph string
	// Input must encode to a JSON object of up to 64 KiB. Nil is an empty one.
	Input            any
	Cron, Zone       string
	Every, Jitter    time.Duration
	Overlap, CatchUp string
	Queue            string
	Priority         jobs.Level
}

// Check reports what is wrong with the schedule, as [jobs.ErrInvalid].
func (s Schedule) Check() error {
	_, err := s.spec()
	return err
}

func (s Schedule) spec() (spec schedule.Spec, err error) {
	spec = schedule.Spec{
		Name: s.Name, Graph: s.Graph, Cron: s.Cron, Zone: s.Zone, Every: s.Every, Jitter: s.Jitter,
		Overlap: s.Overlap, CatchUp: s.CatchUp, Queue: s.Queue, Priority: string(s.Priority),
	}
	if s.Input != nil {
		if spec.Input, err = jsonx.MarshalWhole(s.Input); err != nil {
			return spec, operator.Invalid("the input is not JSON: %v", err)
		}
	}
	spec = spec.WithDefaults()
	if _, declared := schedule.Declared(s.Name); declared {
		return spec, operator.Invalid("the name %.60q has a slash, which only the schedules that graphs declare have", s.Name)
	} else if err := spec.Check(); err != nil {
		return spec, operator.Invalid("%v", err)
	}
	return spec, nil
}

// Create stores a schedule, whose first time is the next to come. Creating the same one again changes nothing.
// Another one under its name is refused.
func (c *Client) Create(ctx context.Context, s Schedule) (Info, error) { return c.put(ctx, s, false) }

// Replace is like [Client.Create], but overwrites a schedule that has the name already. The schedule keeps its history, and stays paused if it was.
func (c *Client) Replace(ctx context.Context, s Schedule) (Info, error) { return c.put(ctx, s, true) }

func (c *Client) put(ctx context.Context, wanted Schedule, replaces bool) (Info, error) {
	spec, err := wanted.spec()
	if err != nil {
		return Info{}, err
	}
	var s store.Schedule
	err = store.RetryChanged(ctx, func(ctx context.Context) (err error) {
		switch s, err = c.handover.Store.ReadSchedule(ctx, spec.Name); {
		case errors.Is(err, ErrUnknown):
			s.State, err = schedule.New(spec, s.Now)
		case err != nil, s.Digest() == spec.Digest():
			return err
		case !replaces:
			return operator.Refuse("there is a schedule %q already, with other settings; replace it, or choose another name", spec.Name)
		default:
			err = s.Replace(spec, s.Now)
		}
		if err != nil {
			return err
		}
		return c.handover.Store.SwapSchedule(ctx, s)
	})
	return c.describe(ctx, s, err)
}

func checkName(name string) error {
	if err := schedule.CheckName(name); err != nil {
		return operator.Invalid("%v", err)
	}
	return nil
}

// Delete forgets a schedule, and which of its times have fired. Its unfinished runs go on, and those that have not started never do.
// One that a live worker's graph declares is refused, since that would bring it back.
func (c *Client) Delete(ctx context.Context, name string) error {
	if err := checkName(name); err != nil {
		return err
	} else if _, declared := schedule.Declared(name); declared {
		live, err := c.handover.Store.Workers(ctx)
		if err != nil {
			return err
		} else if slices.ContainsFunc(live, func(p store.Presence) bool { return p.Schedules[name] != "" }) {
			return operator.Refuse("a live worker's graph declares the schedule %q; pause it, or take it out of the graph", name)
		}
	}
	return store.RetryChanged(ctx, func(ctx context.Context) error {
		s, err := c.handover.Store.ReadSchedule(ctx, name)
		if s.State = nil; !s.Stored() || errors.Is(err, schedule.ErrNewer) { // a damaged one can go
			return err
		}
		return c.handover.Store.SwapSchedule(ctx, s)
	})
}

// change counts a run that could not be sent as started: it is stored, and whoever fires schedules sends it.
func (c *Client) change(ctx context.Context, name string, change func(*store.Schedule) error) (store.Schedule, error) {
	if err := checkName(name); err != nil {
		return store.Schedule{}, err
	}
	s, err := c.handover.ChangeSchedule(ctx, name, change)
	if errors.Is(err, handover.ErrUnsent) {
		return s, nil
	}
	return s, err
}

// Pause stops a schedule until it is resumed, whatever is deployed meanwhile. A run that has started goes on. by says who asked.
func (c *Client) Pause(ctx context.Context, name, by string) (Info, error) {
	if by == "" {
		by = operator.Anonymous
	}
	return c.setPause(ctx, name, by)
}

// Resume lets a paused schedule go on from its next time. The times during the pause are skipped; [Client.Backfill] runs them.
func (c *Client) Resume(ctx context.Context, name string) (Info, error) {
	return c.setPause(ctx, name, "")
}

func (c *Client) setPause(ctx context.Context, name, by string) (Info, error) {
	s, err := c.change(ctx, name, func(s *store.Schedule) error {
		s.SetPause(by, s.Now)
		return nil
	})
	return c.describe(ctx, s, err)
}

// Run adds one run for the present moment, even if the schedule is paused, and returns at once.
// Unless overlaps are allowed, the run stays pending until the earlier runs have ended.
func (c *Client) Run(ctx context.Context, name string) (Run, error) {
	var added []schedule.Run
	s, err := c.change(ctx, name, func(s *store.Schedule) (err error) {
		added, err = c.addRuns(ctx, s, func(state *schedule.State) ([]schedule.Run, error) {
			run, err := state.RunNow(s.Now)
			return []schedule.Run{run}, err
		})
		return err
	})
	if err != nil {
		return Run{}, err
	}
	return standing(s, added...)[0], nil
}

// Backfill asks for the runs of past times.
type Backfill struct {
	// From and To are both included. To is by default now.
	From, To time.Time
	// Again runs the times that have had a run too, as new jobs. Their effects are repeated, unless they have a business key.
	Again bool
	// DryRun only says what would run.
	DryRun bool
}

// Backfilled is what a backfill has started. Fired counts the times that it left out, because they have had a run.
type Backfilled struct {
	Runs  []Run `json:"runs"`
	Fired int   `json:"already_fired"`
}

// Backfill gives a run to each past time that has had none, up to 1,000, the oldest first.
// Unless overlaps are allowed, they run one at a time. It is safe to repeat, unless b.Again is set.
func (c *Client) Backfill(ctx context.Context, name string, b Backfill) (done Backfilled, err error) {
	if b.To = cmp.Or(b.To, time.Now()); b.From.IsZero() || b.To.Before(b.From) {
		return done, operator.Invalid("a backfill needs a time to begin at, and one to end at that is no earlier")
	}
	var added []schedule.Run
	add := func(s *store.Schedule) (err error) {
		added, err = c.addRuns(ctx, s, func(state *schedule.State) (runs []schedule.Run, err error) {
			runs, done.Fired, err = state.Backfill(b.From, b.To, b.Again, s.Now)
			return runs, err
		})
		return err
	}
	var s store.Schedule
	if !b.DryRun {
		s, err = c.change(ctx, name, add)
	} else if s, err = c.read(ctx, name); err == nil {
		err = add(&s)
	}
	if err != nil {
		return Backfilled{}, err
	}
	done.Runs = standing(s, added...)
	return done, nil
}

// addRuns gives no run an id that a job has. A schedule that was deleted may have left such jobs, and the run would be dropped for one.
func (c *Client) addRuns(ctx context.Context, s *store.Schedule, add func(*schedule.State) ([]schedule.Run, error)) ([]schedule.Run, error) {
	for {
		trial, err := schedule.Parse(string(s.Encode()))
		if err != nil {
			return nil, err
		}
		runs, err := add(trial)
		if err != nil {
			return nil, operator.Refuse("schedule %q: %v", s.Name, err)
		}
		free := true
		for _, run := range runs {
			if _, err := c.handover.Store.Peek(ctx, s.ID(run)); err == nil {
				s.Taken(run)
				free = false
			} else if !errors.Is(err, jobs.ErrUnknown) {
				return nil, err
			}
		}
		if free {
			s.State = trial
			return runs, nil
		}
	}
}

func (c *Client) read(ctx context.Context, name string) (store.Schedule, error) {
	if err := checkName(name); err != nil {
		return store.Schedule{}, err
	}
	return c.handover.Store.ReadSchedule(ctx, name)
}
