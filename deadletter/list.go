package deadletter

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/cairn/cairn/internal/base/label"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/jobs"
)

// Entry is a dead letter with its job's record. EndedAt is the time of death.
// Status is [jobs.Dead], unless a change was interrupted and left the entry behind.
type Entry struct {
	jobs.Record
	Group string `json:"group"`
	// CheckpointMissing means that Redis has lost the job. Only a fresh replay can run it.
	CheckpointMissing bool `json:"checkpoint_missing,omitempty"`
}

// List yields the selected entries, oldest first, without their inputs, states,
// effects and histories. An error, if there is one, comes last.
func (c *Client) List(ctx context.Context, s Selection) iter.Seq2[Entry, error] {
	return readAll(ctx, c, s, func(l letter) (Entry, error) { return c.brief(ctx, l) })
}

func (c *Client) brief(ctx context.Context, l letter) (Entry, error) {
	e := Entry{Group: l.group(), Record: jobs.Record{
		ID: l.ID, Graph: l.Graph, Queue: l.Queue, Status: jobs.Dead, Failure: &l.Failure, Labels: label.Shown(l.Labels),
		EnqueuedAt: l.Enqueued.Truncate(time.Millisecond), EndedAt: l.Died.Truncate(time.Millisecond),
		Priority: jobs.Level(l.Priority), Schedule: l.Schedule, ScheduledAt: l.ScheduledAt,
	}}
	if l.absent != nil || l.unreadable != nil {
		return e, l.absent
	}
	j, err := c.load(ctx, l, record.KeyFailure)
	if errors.Is(err, jobs.ErrRefused) {
		return e, nil // a later release stored the job, but its entry says enough
	} else if err != nil {
		return e, err
	}
	switch standingOf(l, j) {
	case current, early:
		if f, _ := j.Records.Failure(); f != nil { // else the entry's summary stands
			e.Failure = &f.Summary
		}
		e.Version = j.Version
	case stale:
		e.Status = j.Status
	case orphaned, superseded:
		e.CheckpointMissing = true
	}
	return e, nil
}

// Doubts is [Client.List] for the jobs that died with a call that may have happened. Each has those of its
// effects that are uncertain, or whose results an operator gave.
func (c *Client) Doubts(ctx context.Context) iter.Seq2[Entry, error] {
	doubted := func(yield func(letter, error) bool) {
		s, err := c.pin(ctx, Selection{})
		if err != nil {
			yield(letter{}, err)
			return
		}
		for l, err := range c.letters(ctx, s) {
			if (err != nil || l.doubted()) && !yield(l, err) {
				return
			}
		}
	}
	return ordered(doubted, func(l letter) (Entry, error) {
		e, err := c.brief(ctx, l)
		if err == nil && !e.CheckpointMissing {
			var whole jobs.Record
			if whole, err = c.operator().Get(ctx, l.ID); errors.Is(err, jobs.ErrUnknown) {
				err = nil
			}
			e.Effects = slices.DeleteFunc(whole.Effects, func(e jobs.Effect) bool { return e.State != jobs.StateUncertain && !e.Correctable })
		}
		return e, err
	})
}

// Show returns all that is known of one dead job.
func (c *Client) Show(ctx context.Context, id string) (Entry, error) {
	if err := (Selection{IDs: []string{id}}).validate(); err != nil {
		return Entry{}, err
	}
	l, err := c.find(ctx, id)
	if err != nil {
		return Entry{}, err
	}
	e, j, err := c.whole(ctx, l)
	if err == nil && !e.CheckpointMissing {
		e.Record, err = c.operator().Explain(ctx, j)
	}
	return e, err
}

func (c *Client) whole(ctx context.Context, l letter) (Entry, *store.Job, error) {
	if l.absent != nil {
		return Entry{}, nil, l.absent
	}
	j, err := c.load(ctx, l)
	if err != nil {
		return Entry{}, nil, err
	}
	e := Entry{Group: l.group()}
	switch standingOf(l, j) {
	case orphaned, superseded:
		if j, err = c.revive(ctx, l); err != nil {
			return Entry{}, nil, err
		}
		e.CheckpointMissing = true
	case early:
		j.Status, j.Due = jobs.Dead, l.Died
	case current, stale:
	}
	if e.Record = j.Describe(); e.CheckpointMissing {
		e.State = nil // Describe takes the input for it
	}
	return e, j, nil
}
