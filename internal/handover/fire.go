package handover

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/schedule"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

// A time fires in three steps, and any process may take each: its run is stored as open, its message is published
// under the run's id, and the run is marked as sent. A second message is dropped by the stream, or else by the claim.

const (
	// firePoll is how late the first time of a schedule can be that another process has just stored.
	firePoll = time.Second
	// fireLease is how long a due schedule is left to the process that found it. It is less than any time's grace.
	fireLease   = 1500 * time.Millisecond
	firesAtOnce = 128
)

// FireSchedules fires the times of all schedules until ctx ends. Every worker and every `cairn serve` does, with no leader.
func (c *Client) FireSchedules(ctx context.Context, log zerolog.Logger) {
	trouble := log.Sample(&zerolog.BurstSampler{Burst: 1, Period: 10 * time.Second})
	for wait := time.Duration(0); clock.Sleep(ctx, wait) == nil; {
		if wait = firePoll; !c.Conn.IsConnected() {
			continue // a run that could not be sent would only make the next times overlap it
		}
		// A round that has begun is finished, so that a deploy leaves no time to wait out its lease.
		round, cancel := context.WithTimeout(context.WithoutCancel(ctx), roundLimit)
		names, next, err := c.Store.DueSchedules(round, firesAtOnce, fireLease) // the sweep reports an outage
		if err == nil && next >= 0 {
			wait = min(next, firePoll)
		}
		var all sync.WaitGroup
		for _, name := range names {
			all.Go(func() {
				if _, err := c.ChangeSchedule(round, name, nil); err != nil && !errors.Is(err, store.ErrNoSchedule) {
					trouble.Warn().Err(err).Str("schedule", name).Msg("cannot fire a schedule; trying again")
				}
			})
		}
		all.Wait()
		cancel()
	}
}

// ErrUnsent means that a schedule was changed, and that a run which may start now has no message yet. Whoever fires schedules sends it.
var ErrUnsent = errors.New("a run could not be sent yet")

// ChangeSchedule applies a change, which may be nil, fires what is due, and returns the schedule as it is then.
// change is called again if another process was quicker.
func (c *Client) ChangeSchedule(ctx context.Context, name string, change func(*store.Schedule) error) (s store.Schedule, err error) {
	var unsent []schedule.Run
	err = store.RetryChanged(ctx, func(ctx context.Context) (err error) {
		if s, err = c.Store.ReadSchedule(ctx, name); err != nil {
			return err
		}
		before := s.Encode()
		// A skip for an overlap must rest on how the earlier run stands now.
		look := len(s.Open) > 0 && (!s.LookAt().After(s.Now) || s.Overlap == schedule.OverlapSkip && s.HasDue(s.Now))
		if change != nil {
			if err := change(&s); err != nil {
				return err
			}
		}
		if unsent = nil; look {
			if unsent, err = c.lookAtRuns(ctx, s); err != nil {
				return err
			}
		}
		open := len(s.Open)
		s.Advance(s.Now)
		if unsent = append(unsent, s.Open[open:]...); change != nil && bytes.Equal(before, s.Encode()) {
			return nil
		}
		return c.Store.SwapSchedule(ctx, s)
	})
	if err != nil || len(unsent) == 0 {
		return s, err
	} else if err := c.send(ctx, s.State, unsent); err != nil {
		return s, fmt.Errorf("%w: %w", ErrUnsent, err)
	}
	return s, nil
}

// lookAtRuns ends the open runs whose jobs have, and returns those that may have no message.
func (c *Client) lookAtRuns(ctx context.Context, s store.Schedule) (unsent []schedule.Run, err error) {
	open, statuses := s.Open, make([]jobs.Status, len(s.Open))
	var all errgroup.Group
	all.SetLimit(firesAtOnce)
	for i, r := range open {
		all.Go(func() (err error) {
			statuses[i], err = c.statusOfRun(ctx, s.ID(r), r.Sequence)
			return err
		})
	}
	if err := all.Wait(); err != nil {
		return nil, err
	}
	for i, r := range open {
		switch status := statuses[i]; {
		case status == "":
			unsent = append(unsent, r)
		case status.Settled() && status != jobs.Paused:
			s.End(s.ID(r), string(status), s.Now)
		case r.Sequence == 0:
			s.Sent(s.ID(r), seenInRedis)
		}
	}
	s.Looked = s.Now
	return unsent, nil
}

// seenInRedis stands for the sequence of a message that has done its work.
const seenInRedis = 1<<53 - 1

// statusOfRun is empty for one that may not have been sent.
func (c *Client) statusOfRun(ctx context.Context, id string, sequence uint64) (jobs.Status, error) {
	j, err := c.Store.Peek(ctx, id)
	switch {
	case errors.Is(err, store.ErrNewer):
		return jobs.Queued, nil
	case errors.Is(err, jobs.ErrUnknown) && sequence == 0:
		return "", nil
	case errors.Is(err, jobs.ErrUnknown):
		if c.holdsMessage(ctx, sequence, id) {
			return jobs.Queued, nil
		}
		// It may have gone from the stream to Redis in between.
		if j, err = c.Store.Peek(ctx, id); errors.Is(err, jobs.ErrUnknown) {
			return schedule.Unknown, nil
		}
	}
	if err != nil {
		return "", err
	} else if j.Leased { // even if it is cancelled, its run may not have stopped
		return jobs.Running, nil
	}
	return j.Status, nil
}

// holdsMessage reports true unless the job stream is known to lack a job's message.
func (c *Client) holdsMessage(ctx context.Context, sequence uint64, id string) bool {
	if sequence == seenInRedis {
		return false
	} else if c.mayNotRead.Load() {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, holds, err := c.messageOf(ctx, sequence, id)
	if errors.Is(wire.WithDenial(c.Conn, err), nats.ErrPermissionViolation) {
		c.mayNotRead.Store(true) // as with the permissions of release 1
	}
	return holds || err != nil && !errors.Is(err, jetstream.ErrStreamNotFound)
}

func (c *Client) send(ctx context.Context, s *schedule.State, runs []schedule.Run) error {
	priority, _ := wire.Priority(s.Priority).Parse() // the spec was checked
	sent := map[string]uint64{}
	var failed error
	for _, r := range runs {
		e := wire.Envelope{ID: s.ID(r), Queue: s.Queue, Graph: s.Graph, Input: s.Input, Priority: priority, Firing: wire.Firing{Schedule: s.Name, ScheduledAt: r.At}}
		once := jetstream.WithMsgID(wire.IDToken(e.ID) + "." + strconv.FormatInt(r.Started.UnixNano(), 36))
		ack, err := c.JS.PublishMsg(ctx, e.Message(c.Namespace), once)
		if errors.Is(err, jetstream.ErrNoStreamResponse) && c.Namespace.EnsureStreams(ctx, c.JS, wire.StreamOptions{}) == nil {
			ack, err = c.JS.PublishMsg(ctx, e.Message(c.Namespace), once)
		}
		if err != nil {
			failed = wire.StreamError(c.Namespace.JobsStream(), wire.WithDenial(c.Conn, err))
			break
		}
		sent[e.ID] = ack.Sequence
	}
	if len(sent) == 0 {
		return failed
	}
	// Where this fails, the next look finds the job, or sends its message again.
	_ = store.RetryChanged(ctx, func(ctx context.Context) error {
		current, err := c.Store.ReadSchedule(ctx, s.Name)
		if err != nil {
			return err
		}
		for id, sequence := range sent {
			current.Sent(id, sequence)
		}
		return c.Store.SwapSchedule(ctx, current)
	})
	return failed
}

// ReportRun tells a job's schedule, if it has one, how the job has ended, which may start the next run.
// If that fails, the schedule finds out by itself a little later.
func (c *Client) ReportRun(ctx context.Context, j *store.Job, status jobs.Status) {
	if j.Schedule == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	_, _ = c.ChangeSchedule(ctx, j.Schedule, func(s *store.Schedule) error {
		s.End(j.ID, string(status), s.Now)
		return nil
	})
}
