package deadletter

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/jobs"
)

// RolloutState is where a rollout stands.
type RolloutState string

// The states. A rollout that is halted or stopped goes on counting what becomes of the jobs that it had replayed.
const (
	Replaying RolloutState = "replaying" // some of its jobs have not been replayed yet
	Settling  RolloutState = "settling"  // all have been replayed, and some are still running
	Finished  RolloutState = "finished"
	Halted    RolloutState = "halted"  // because jobs died again
	Stopped   RolloutState = "stopped" // by an operator
)

// Rollout is the stored progress of one call of [Client.Replay]. Any worker or `cairn serve` can continue it,
// so it does not depend on the process that began it. Once it has ended, it is kept for as long as its jobs.
type Rollout struct {
	ID string `json:"id"`
	Summary
	State RolloutState `json:"state"`
	// Reason says why it was halted, who stopped it, or what error keeps it from going on.
	Reason string `json:"reason,omitempty"`
	By     string `json:"by,omitempty"`
	// Select has only the first few of a selection's ids, and none of its labels' values.
	Select Selection `json:"select"`
	Fresh  bool      `json:"fresh,omitempty"`
	Edits  []string  `json:"edits,omitempty"` // the fields that it sets or merges

	StartedAt time.Time `json:"started_at"`
	ChangedAt time.Time `json:"changed_at"`        // when a count last changed
	EndedAt   time.Time `json:"ended_at,omitzero"` // from when the counts change no more
}

// listedRollouts is how many that have ended are listed.
const listedRollouts = 50

// Rollouts returns all that go on and the 50 that ended last, the newest first. They have no Deaths or Awaited.
func (c *Client) Rollouts(ctx context.Context) ([]Rollout, error) {
	ids, err := c.handover.Store.RolloutIDs(ctx, listedRollouts)
	if err != nil {
		return nil, err
	}
	var all []Rollout
	for _, id := range ids {
		r, err := c.readRollout(ctx, id)
		if err == nil {
			all = append(all, describeRollout(r))
		} else if !errors.Is(err, jobs.ErrUnknown) {
			return nil, err
		}
	}
	slices.SortFunc(all, func(a, b Rollout) int { return b.StartedAt.Compare(a.StartedAt) })
	return all, nil
}

// Rollout returns one rollout, or [jobs.ErrUnknown].
func (c *Client) Rollout(ctx context.Context, id string) (Rollout, error) {
	stored, err := c.readRollout(ctx, id)
	if err != nil {
		return Rollout{}, err
	}
	return c.withJobs(ctx, stored)
}

// Stop makes a rollout hand over no more jobs. Those that it has replayed go on. One that has no job left to hand
// over gives [jobs.ErrRefused], unless it has been stopped or halted already.
func (c *Client) Stop(ctx context.Context, id, by string) (Rollout, error) {
	r, err := c.readRollout(ctx, id)
	if err == nil && stateOf(r) == Replaying {
		if err = c.handover.Store.StopRollout(ctx, id, cmp.Or(by, operator.Anonymous)); errors.Is(err, store.ErrLost) {
			err = nil // it has ended meanwhile
		}
		// Jobs that are being handed over just now cannot be called back, and the counts should have them.
		for began := time.Now(); err == nil; err = clock.Sleep(ctx, tick/5) {
			if r, err = c.readRollout(ctx, id); err != nil || r.Counts[record.Handing] == 0 || time.Since(began) > time.Second {
				break
			}
		}
	}
	if err != nil {
		return Rollout{}, err
	} else if state := stateOf(r); state == Settling || state == Finished {
		return Rollout{}, operator.Refuse("rollout %s has handed over all its jobs; to stop those, pause their queue or cancel them", id)
	}
	return c.withJobs(ctx, r)
}

func (c *Client) readRollout(ctx context.Context, id string) (*record.Rollout, error) {
	if !groupIDForm.MatchString(id) {
		return nil, invalid("%.60q is no rollout's id, which is %d of 0-9 a-f; `cairn dlq rollouts` lists them", id, groupIDLength)
	}
	records, stoppedBy, err := c.handover.Store.ReadRollout(ctx, id, record.KeyRollout)
	if err != nil {
		return nil, err
	}
	r, err := records.Rollout()
	if err != nil {
		return nil, err
	} else if r == nil {
		return nil, worded{jobs.ErrUnknown, fmt.Sprintf("there is no rollout %s; one that has ended is kept for as long as its jobs", id)}
	}
	if stateOf(r) == Replaying {
		r.StoppedBy = stoppedBy // which holds before anybody has taken note of it
	}
	return r, nil
}

func describeRollout(r *record.Rollout) Rollout {
	c := r.Counts
	described := Rollout{
		ID: r.ID, State: stateOf(r), Reason: cmp.Or(r.Halt, r.Trouble), By: r.By, Fresh: r.Fresh, Edits: r.Edits, StartedAt: r.StartedAt, ChangedAt: r.ChangedAt, EndedAt: r.EndedAt,
		Summary: Summary{
			Rollout: r.ID, Selected: r.Jobs, Done: paceOf(r).replayed, Already: c[record.Already], Refused: c[record.Refused],
			Remaining: c[record.Untouched] + c[record.Handing],
			Succeeded: c[record.Succeeded], Running: c[record.Retracing] + c[record.Passed], DiedAgain: c[record.DiedAgain], Ended: c[record.Ended],
			Undone: c[record.Undone],
		},
	}
	if described.State == Stopped {
		described.Reason = "by " + r.StoppedBy
	} else if described.State != Halted && (proving(r) || described.State == Replaying && !r.AtOnce) {
		described.Canaries = c[record.Retracing]
	}
	for _, refusal := range r.Refusals {
		described.Refusals = append(described.Refusals, Refusal(refusal))
	}
	_ = json.Unmarshal(r.Select, &described.Select) // it is only shown
	return described
}

// withJobs describes a rollout with its first deaths, and the jobs that it waits for, as those are now.
func (c *Client) withJobs(ctx context.Context, r *record.Rollout) (Rollout, error) {
	described := describeRollout(r)
	for _, id := range r.Deaths {
		l, err := c.find(ctx, id)
		if err != nil {
			return described, err
		} else if l.absent != nil { // it has been replayed or discarded since
			continue
		}
		e, err := c.brief(ctx, l)
		if err != nil {
			return described, err
		}
		described.Deaths = append(described.Deaths, e)
	}
	for _, id := range r.Awaited {
		job, err := c.operator().Inspect(ctx, id)
		if err == nil && !job.Status.Settled() { // the counts may be a round behind
			listed := operator.Summary(job)
			listed.Due = job.Due
			described.Awaited = append(described.Awaited, listed)
		} else if err != nil && !errors.Is(err, jobs.ErrUnknown) {
			return described, err
		}
	}
	return described, nil
}
