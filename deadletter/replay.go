package deadletter

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
)

// ErrHalted means that a replay stopped because jobs died again: a canary, or too
// many of the rest. The jobs that it had not come to are untouched.
var ErrHalted = errors.New("the replay was halted")

// ReplayOptions say how jobs are replayed. The zero value continues each from
// where it failed, as fast as the servers allow.
type ReplayOptions struct {
	Options
	// Set overwrites fields of the state, and Merge goes through the graph's merge
	// rules. Both are JSON objects. The worker checks the edit, and a job whose
	// edit is bad dies again with its state unchanged.
	Set, Merge json.RawMessage
	// Fresh begins again from the job's input under new keys, so effects that have
	// happened are repeated, unless they have a business key.
	Fresh bool

	// Canary replays so many jobs first, and waits until they have ended or paused.
	// The rest follow only if none of them died again.
	Canary int
	// Rate is in jobs a second. Default: no limit.
	Rate float64
	// HaltAfter halts the replay once so many jobs have died again. Default: 100,
	// or 20 if they are more than half of those replayed.
	HaltAfter int
}

// checked returns the options with their edits compact.
func (o ReplayOptions) checked() (ReplayOptions, error) {
	var errSet, errMerge error
	o.Set, errSet = operator.Argument("set", o.Set, jsonx.Object)
	o.Merge, errMerge = operator.Argument("merge", o.Merge, jsonx.Object)
	switch {
	case o.Canary < 0:
		return o, invalid("canary is %d; it cannot be negative", o.Canary)
	case o.HaltAfter < 0:
		return o, invalid("halt-after is %d; it cannot be negative", o.HaltAfter)
	case o.Rate < 0 || math.IsNaN(o.Rate) || math.IsInf(o.Rate, 0):
		return o, invalid("rate is %v; give a number of jobs a second", o.Rate)
	}
	return o, cmp.Or(errSet, errMerge)
}

// Replay gives the selected jobs back to the workers, oldest first, with their
// attempts, budgets and deadlines renewed. Finished nodes and recorded effects do
// not run again. It waits for no job but the canaries, and never replays one twice.
//
// It refuses a job with an effect in doubt, and an edit beside a call with no known outcome,
// until the effect is resolved. It refuses a job whose checkpoint is missing unless the
// replay is fresh. It can fail with [ErrHalted].
func (c *Client) Replay(ctx context.Context, s Selection, o ReplayOptions) (Summary, error) {
	o, err := o.checked()
	if err != nil {
		return Summary{}, err
	}
	ch, err := c.begin(ctx, s, o.Options)
	if err != nil {
		return Summary{}, err
	}
	return newRollout(ch, o).run(ctx)
}

// replay hands one job over: Redis, then the wake-up, then the entry. A stop after
// the first step leaves the rest to the next replay, or to the sweep and the worker.
func (r *rollout) replay(ctx context.Context, l letter, j *store.Job, at standing) error {
	if err := r.checkReplay(ctx, r.selection, l, j, at, r.plan); err != nil {
		return err
	}
	command := record.Command{By: r.plan.By, At: time.Now(), Replay: true, Fresh: r.plan.Fresh, Set: r.plan.Set, Merge: r.plan.Merge}
	if command.Fresh {
		command.Thread = l.Thread + 1 // the checkpoint, which also knows the thread, may be lost or damaged
	}
	a := store.Amendment{ID: l.ID, Move: store.Replay}
	if at == orphaned {
		var err error
		if j, err = r.revive(ctx, l); err != nil {
			return err
		}
		a.Create = j
	}
	command.N = j.Generation + 1
	a.Queue, a.Generation, a.Batch = j.Queue, j.Generation, command.Batch()
	if _, err := r.handover.Store.Amend(ctx, a); err != nil {
		return err
	}
	j.Generation++
	r.track(j)
	return r.wake(ctx, l, j)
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
func (c *Client) checkReplay(ctx context.Context, s Selection, l letter, j *store.Job, at standing, o ReplayOptions) error {
	switch {
	case l.unreadable != nil:
		return operator.Refuse("%s: %v", l.ID, l.unreadable)
	case at == superseded:
		return operator.Refuse("job %q has lost its checkpoint, and a later job has its id; export or discard the dead letter", l.ID)
	case at != orphaned:
		return cmp.Or(c.checkDoubts(ctx, j, o.Fresh), checkEdit(j, o))
	case l.InputLeftOut:
		return operator.Refuse("job %q has lost its checkpoint, and NATS had no room for its input in the dead letter; enqueue it again", l.ID)
	case !o.Fresh:
		return operator.Refuse("job %q has lost its checkpoint; only a fresh replay (--fresh) can run it, and that may repeat its effects", l.ID)
	case l.Failure.Class == failure.InDoubt && !s.singlesOut(l):
		return operator.Refuse("job %q has lost its checkpoint with an effect in doubt; look the effect up, then replay the job by its id", l.ID)
	}
	return nil
}

func checkEdit(j *store.Job, o ReplayOptions) error {
	return operator.CheckEdit(j, record.Command{Set: o.Set, Merge: o.Merge, Fresh: o.Fresh})
}

func (c *Client) checkDoubts(ctx context.Context, j *store.Job, fresh bool) error {
	effects, _ := j.Records.Effects() // the worker reports any damage
	for _, e := range effects {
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
			return operator.Refuse("job %q has effect %q in doubt; record its outcome with `cairn dlq resolve` first", j.ID, e.Name)
		}
	}
	return nil
}
