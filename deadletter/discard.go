package deadletter

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
)

// defaultRetention is for a job that does not hold its worker's.
const defaultRetention = 24 * time.Hour

// Discard ends the selected jobs for good. Their inputs and states are deleted;
// their failures, effects and histories are kept as long as any finished job's.
//
// A job with an effect in doubt is refused, unless it is selected by its id, its
// group or the class in_doubt.
func (c *Client) Discard(ctx context.Context, s Selection, o Options) (Summary, error) {
	ch, err := c.begin(ctx, s, o)
	if err != nil {
		return Summary{}, err
	}
	return ch.applyToAll(ctx, ch.discard)
}

func (ch *change) discard(ctx context.Context, l letter, j *store.Job, at standing) (err error) {
	if l.Format.Newer() {
		return operator.Refuse("%s: %v", l.ID, l.unreadable)
	}
	inDoubt := l.Failure.Class == failure.InDoubt
	uncertain := inDoubt || l.Failure.Uncertain
	if at == current {
		effects, _ := j.Records.Effects() // what is readable
		inDoubt = slices.ContainsFunc(effects, record.Effect.InDoubt)
		uncertain = slices.ContainsFunc(effects, isOpen)
	}
	if inDoubt && !ch.selection.singlesOut(l) {
		return operator.Refuse("job %q has an effect in doubt; resolve it first, or discard the job by its id", l.ID)
	}
	if at == superseded || l.unreadable != nil {
		return ch.delete(ctx, l)
	}
	a := store.Amendment{
		Move:  store.Discard,
		Batch: record.End(events.Discarded, ch.options.By, time.Now()),
	}
	if at == orphaned {
		if j, err = ch.revive(ctx, l); err != nil {
			return err
		}
		a.Create = j
	}
	if err = ch.close(ctx, l, j, a); err == nil && uncertain {
		ch.update(func(s *Summary) { s.Uncertain++ })
	}
	return err
}

func isOpen(e record.Effect) bool { return e.State == record.EffectStarted }

// close amends a job, deletes its entry and starts its retention. If it gets no
// further than the amendment, the sweep has a worker do the rest.
func (c *Client) close(ctx context.Context, l letter, j *store.Job, a store.Amendment) error {
	a.ID, a.Queue, a.Generation, a.TakeLease = j.ID, j.Queue, j.Generation, true
	lease, err := c.handover.Store.Amend(ctx, a)
	if err != nil {
		return err
	}
	if err := c.delete(ctx, l); err != nil {
		return err
	}
	j.Records.Apply(a.Batch)
	status, _ := a.Move.From(j.Status)
	final := j.Stopped(status, time.Now())
	replies, err := lease.Finish(ctx, final, cmp.Or(j.Retention, j.Kept, defaultRetention))
	if errors.Is(err, store.ErrLost) {
		return nil // a worker or another operator is closing it
	} else if err != nil {
		return err
	}
	c.handover.Reply(replies, final.Record)
	c.handover.Emit(events.Event{Kind: events.JobEnded, At: final.EndedAt, Job: j.ID, Graph: j.Graph, Status: string(status)})
	return nil
}
