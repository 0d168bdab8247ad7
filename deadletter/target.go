package deadletter

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

// What a rollout does with one job.

// handOver replays a target, unless it has moved on from the death for which it was selected.
func (d *driver) handOver(ctx context.Context, t record.Target) (record.Mark, error) {
	l, err := d.letterOf(ctx, t)
	if err == nil {
		err = d.apply(ctx, l, d.replay)
	}
	if errors.Is(err, errAlready) {
		return d.markIfOurs(ctx, t.ID, record.Already)
	}
	return record.Retracing, err
}

// letterOf reads one entry at a time, since a worker's permissions allow no more.
func (d *driver) letterOf(ctx context.Context, t record.Target) (letter, error) {
	stream, err := d.handover.DeadStream(ctx)
	if err == nil && t.Sequence > 0 {
		var msg *jetstream.RawStreamMsg
		if msg, err = stream.GetMsg(ctx, t.Sequence); err == nil {
			if l := openLetter(msg.Header, msg.Sequence, msg.Time); l.ID == t.ID { // the stream may have been made anew
				return l, nil
			}
		}
	}
	if err != nil && !noStream(err) && !errors.Is(err, jetstream.ErrMsgNotFound) {
		return letter{}, err
	}
	l, err := d.find(ctx, t.ID) // NATS may have lost the entry
	if err == nil && (l.absent != nil || l.Generation != t.Generation) {
		err = errAlready
	}
	return l, err
}

// markIfOurs tells a job that this rollout has replayed, under an earlier driver, from any other.
func (d *driver) markIfOurs(ctx context.Context, id string, otherwise record.Mark) (record.Mark, error) {
	j, err := d.handover.Store.Peek(ctx, id, record.KeyRetrace)
	if err == nil && j.Final != nil {
		j, err = d.handover.Store.Load(ctx, id) // for its history
	}
	replayedHere := func(e events.Event) bool {
		return e.Kind == events.Replayed && strings.HasSuffix(e.Message, d.rollout.ID)
	}
	switch {
	case errors.Is(err, jobs.ErrUnknown), errors.Is(err, store.ErrNewer):
		return otherwise, nil
	case err != nil:
		return otherwise, err
	case j.Records.Retrace().Rollout == d.rollout.ID, j.Final != nil && slices.ContainsFunc(j.Final.History, replayedHere):
		return record.Retracing, nil
	}
	return otherwise, nil
}

// look says what has become of a job that was running.
func (d *driver) look(ctx context.Context, t record.Target, mark record.Mark) (record.Mark, error) {
	j, err := d.handover.Store.Peek(ctx, t.ID, record.KeyRetrace)
	var retrace record.Retrace
	if err == nil {
		retrace = j.Records.Retrace()
	}
	if retrace.Rollout != "" && mark == record.Retracing && j.Status != jobs.Dead && j.Status != jobs.Queued && !proving(d.rollout) {
		j, err = d.handover.Store.Peek(ctx, t.ID, retrace.Keys()...)
		if err == nil && j.Final == nil && j.Records.Retraced(retrace) {
			mark = record.Passed
		}
	}
	switch {
	case errors.Is(err, jobs.ErrUnknown), errors.Is(err, store.ErrNewer):
		return record.Ended, nil
	case err != nil:
		return mark, err
	case j.Undid && t.Undoing:
		return record.Undone, nil
	// Another operator may have discarded or replayed it since it died. One that is undone has failed again.
	case j.Status == jobs.Dead, j.Status == jobs.Discarded, j.Status == jobs.Undone, retrace.Rollout != "" && retrace.Rollout != d.rollout.ID:
		return record.DiedAgain, nil
	case j.Status == jobs.Succeeded:
		return record.Succeeded, nil
	case j.Status == jobs.Cancelled, j.Status == jobs.Skipped:
		return record.Ended, nil
	case j.Status == jobs.Paused, j.Status == jobs.Waiting && j.Parked(): // only a person or a signal can move it on
		return record.Passed, nil
	}
	return mark, nil
}

// replay hands one job over: Redis, then the wake-up, then the entry. A stop after
// the first step leaves the rest to the next replay, or to the sweep and the worker.
func (d *driver) replay(ctx context.Context, l letter, j *store.Job, at standing) error {
	r := d.rollout
	command := record.Command{By: r.By, At: time.Now(), Replay: true, Rollout: r.ID, Fresh: r.Fresh, Set: r.Set, Merge: r.Merge}
	if err := d.checkReplay(ctx, d.selection, l, j, at, command); err != nil {
		return err
	}
	if command.Fresh {
		command.Thread = l.Thread + 1 // the checkpoint, which also knows the thread, may be lost or damaged
	}
	a := store.Amendment{ID: l.ID, Move: store.Replay}
	if at == orphaned {
		var err error
		if j, err = d.revive(ctx, l); err != nil {
			return err
		}
		a.Create = j
	}
	command.N = j.Generation + 1
	a.Queue, a.Generation, a.Batch = j.Queue, j.Generation, command.Batch()
	a.Batch.Put = append(a.Batch.Put, j.Records.BeginRetrace(command))
	if _, err := d.handover.Store.Amend(ctx, a); err != nil {
		return err
	}
	j.Generation++
	d.keeping.Lock()
	r.Keep = max(r.Keep, cmp.Or(j.Retention, j.Kept, defaultRetention))
	d.keeping.Unlock()
	return d.wake(ctx, l, j)
}

// wake sends a replayed job to the workers, and deletes its entry.
func (c *Client) wake(ctx context.Context, l letter, j *store.Job) error {
	refusal := c.handover.Wake(ctx, j)
	if refusal != nil && !wire.IsFull(refusal) {
		return refusal
	}
	err := c.delete(ctx, l)
	if err == nil && refusal != nil {
		_ = c.handover.Wake(ctx, j) // the entry may have been what filled NATS; if not, the sweep tries again
	}
	return err
}

// checkReplay refuses a job that is unsafe or impossible to replay.
func (c *Client) checkReplay(ctx context.Context, s Selection, l letter, j *store.Job, at standing, o record.Command) error {
	switch {
	case l.unreadable != nil:
		return operator.Refuse("%s: %v", l.ID, l.unreadable)
	case at == superseded:
		return operator.Refuse("job %q has lost its checkpoint, and a later job has its id; export or discard the dead letter", l.ID)
	case l.Undoing && at == orphaned:
		return operator.Refuse("job %q has lost its checkpoint while it was being undone; look its effects up, then discard it with --no-undo", l.ID)
	case l.Undoing && o.Fresh:
		return operator.Refuse("job %q is being undone, and cannot start again; replay it without --fresh, to go on undoing", l.ID)
	case l.Undoing:
		return cmp.Or(c.checkUndoDoubts(ctx, j), operator.CheckEdit(j, o))
	case at != orphaned:
		return cmp.Or(c.checkDoubts(ctx, j, o.Fresh), operator.CheckEdit(j, o))
	case l.InputLeftOut:
		return operator.Refuse("job %q has lost its checkpoint, and NATS had no room for its input in the dead letter; enqueue it again", l.ID)
	case !o.Fresh:
		return operator.Refuse("job %q has lost its checkpoint; only a fresh replay (--fresh) can run it, and that may repeat its effects", l.ID)
	case l.Failure.Class == failure.InDoubt && !s.singlesOut(l):
		return operator.Refuse("job %q has lost its checkpoint with an effect in doubt; look the effect up, then replay the job by its id", l.ID)
	}
	return nil
}

func (c *Client) checkDoubts(ctx context.Context, j *store.Job, fresh bool) error {
	effects, _ := j.Records.Effects() // the worker reports any damage
	return c.checkResolved(ctx, j, effects, fresh)
}

// checkUndoDoubts is checkDoubts for the way back, which needs the outcomes only of undos and of what they undo.
func (c *Client) checkUndoDoubts(ctx context.Context, j *store.Job) error {
	effects, _ := j.Records.Effects() // the worker reports any damage
	effects = slices.DeleteFunc(effects, func(e record.Effect) bool { return !record.InUndo(e.Path) })
	all, _ := j.Records.Undos()
	for _, w := range all {
		effects = append(effects, w.Open...)
	}
	return c.checkResolved(ctx, j, effects, false)
}

func (c *Client) checkResolved(ctx context.Context, j *store.Job, effects []record.Effect, fresh bool) error {
	for _, e := range effects {
		if fresh && e.Offer != nil && e.Pending() {
			return operator.Refuse("job %q has %s still with a taker; let that end before a fresh replay, which would make it again", j.ID, e.Title())
		}
		// A replay asks the provider about an effect that can be reconciled. A fresh one would never come to it.
		open := e.NeedsResolving() || fresh && e.InDoubt()
		if open && !fresh && e.Shared != "" {
			shared, err := c.readShared(ctx, j, e)
			if err != nil {
				return err
			}
			open = shared.outcome(e) == "" // it may have been resolved through another job
		}
		if open {
			return operator.Refuse("job %q has %s in doubt; record its outcome with `cairn dlq resolve` first", j.ID, e.Title())
		}
	}
	return nil
}
