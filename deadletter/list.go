package deadletter

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/cairn/cairn/failure"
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
		ID: l.ID, Graph: l.Graph, Queue: l.Queue, Status: jobs.Dead, Failure: &l.Failure,
		EnqueuedAt: l.Enqueued.Truncate(time.Millisecond), EndedAt: l.Died.Truncate(time.Millisecond),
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

// Show returns all that is known of one dead job.
func (c *Client) Show(ctx context.Context, id string) (Entry, error) {
	if err := (Selection{IDs: []string{id}}).validate(); err != nil {
		return Entry{}, err
	}
	l, err := c.find(ctx, id)
	if err != nil {
		return Entry{}, err
	}
	e, _, err := c.whole(ctx, l)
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

// Group is the entries that share a graph, a node, a class and a cause. The cause
// is the raw error without its ids and numbers.
type Group struct {
	// ID depends on those four alone, so it is the same whenever and wherever it is computed.
	ID    string        `json:"id"`
	Graph string        `json:"graph"`
	Node  string        `json:"node"`
	Class failure.Class `json:"class"`

	Count int       `json:"count"`
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
	// Example is the newest entry, as [Client.List] gives it.
	Example Entry `json:"example"`
}

// Groups sorts the selected entries into groups, the largest first.
func (c *Client) Groups(ctx context.Context, s Selection) ([]Group, error) {
	s, err := c.pin(ctx, s)
	if err != nil {
		return nil, err
	}
	groups, newest := map[string]*Group{}, map[string]letter{}
	for l, err := range c.letters(ctx, s) {
		if err = cmp.Or(err, l.absent); err != nil {
			return nil, err
		}
		id := l.group()
		if groups[id] == nil {
			groups[id] = &Group{ID: id, Graph: l.Graph, Node: l.Failure.Node, Class: l.Failure.Class, First: l.Died}
		}
		g := groups[id]
		if g.Count++; l.Died.Before(g.First) {
			g.First = l.Died
		}
		if !l.Died.Before(g.Last) {
			g.Last, newest[id] = l.Died, l
		}
	}

	examples := func(yield func(letter, error) bool) {
		for _, l := range newest {
			if !yield(l, nil) {
				return
			}
		}
	}
	sorted := make([]Group, 0, len(groups))
	for example, err := range ordered(examples, func(l letter) (Entry, error) { return c.brief(ctx, l) }) {
		if err != nil {
			return nil, err
		}
		groups[example.Group].Example = example
		sorted = append(sorted, *groups[example.Group])
	}
	slices.SortFunc(sorted, func(a, b Group) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), b.Last.Compare(a.Last), cmp.Compare(a.ID, b.ID))
	})
	return sorted, nil
}
