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

// Discard ends the selected jobs permanently. Their inputs and states are deleted;
// their failures, effects and histories are kept as long as any finished job's.
//
// A job with an effect in doubt is refused, unless it is selected by its id, its
// group or the class in_doubt. A job that has work to undo is always refused: use
// [Client.DiscardAndUndo] or [Client.DiscardWithoutUndo].
func (c *Client) Discard(ctx context.Context, s Selection, o Options) (Summary, error) {
	return c.discardAll(ctx, s, o, nil)
}

// DiscardAndUndo is like [Client.Discard], but a job with work to undo first goes back to the workers,
// which run its undos. If an undo fails and its retries do not help, the job is dead again.
func (c *Client) DiscardAndUndo(ctx context.Context, s Selection, o Options) (Summary, error) {
	return c.discardAll(ctx, s, o, new(true))
}

// DiscardWithoutUndo is like [Client.Discard], but also discards the jobs that have work to undo, and runs none of their undos.
func (c *Client) DiscardWithoutUndo(ctx context.Context, s Selection, o Options) (Summary, error) {
	return c.discardAll(ctx, s, o, new(false))
}

func (c *Client) discardAll(ctx context.Context, s Selection, o Options, undoes *bool) (Summary, error) {
	ch, err := c.begin(ctx, s, o)
	if err != nil {
		return Summary{}, err
	}
	ch.undoes = undoes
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
		uncertain = slices.ContainsFunc(effects, record.Effect.Unresolved)
	}
	if inDoubt && !ch.selection.singlesOut(l) {
		return operator.Refuse("job %q has an effect in doubt; resolve it first, or discard the job by its id", l.ID)
	}
	if at == current && (ch.undoes == nil || *ch.undoes) {
		if undos := j.Records.UndosToRun(); len(undos) > 0 && ch.undoes == nil {
			return operator.Refuse("job %q has the work of node %q to undo; discard it with --undo, or with --no-undo to leave that standing", l.ID, undos[0].Node)
		} else if len(undos) > 0 {
			return ch.undo(ctx, l, j)
		}
	} else if ch.undoes != nil && *ch.undoes && l.unreadable == nil {
		return operator.Refuse("job %q has lost its checkpoint, and with it the record of what to undo; look its effects up, then discard it with --no-undo", l.ID)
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

// undo hands a job over as a replay does, to go back and not forward.
func (ch *change) undo(ctx context.Context, l letter, j *store.Job) error {
	a := store.Amendment{ID: j.ID, Queue: j.Queue, Generation: j.Generation, Move: store.Replay, Batch: record.End(events.Discarded, ch.options.By, time.Now())}
	if j.Records[record.KeyUndoing] != nil {
		a.Batch = record.Command{N: j.Generation + 1, By: ch.options.By, At: time.Now(), Replay: true, Discard: true}.Batch()
	}
	if err := ch.checkUndoDoubts(ctx, j); err != nil {
		return err
	} else if _, err := ch.handover.Store.Amend(ctx, a); err != nil {
		return err
	}
	j.Generation++
	ch.update(func(s *Summary) { s.Undoing++ })
	return ch.wake(ctx, l, j)
}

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
	if err := c.handover.LetGo(ctx, j); err != nil {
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
