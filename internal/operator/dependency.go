package operator

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/store/deps"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/progress"
)

// Release releases a dependency, or one value of its per, and wakes the jobs and the tasks that wait for it. It returns how many jobs those were.
func (c *Client) Release(ctx context.Context, d *deps.Deps, name, per string) (int, error) {
	if err := d.Release(ctx, name, per); err != nil {
		return 0, err
	}
	now, errNow := c.Store.Now(ctx)
	gates, errGates := d.List(ctx)
	queues, errQueues := c.Queues(ctx)
	if err := errors.Join(errNow, errGates, errQueues); err != nil {
		return 0, err
	}
	if err := c.Store.ReleaseOffers(ctx, name, now); err != nil {
		return 0, err
	}
	held, gatesOfPer := map[string]bool{}, deps.GatesOf(per)
	for _, gate := range gates {
		held[gate.Per] = held[gate.Per] || gate.Name == name && gate.State == deps.Held
	}
	freed := func(w progress.Wait) bool {
		return w.Dependency == name && !held[deps.Shorten(w.Per)] && (per == "" || w.Per == record.Cut(per, record.MessageBytes) || slices.Contains(gatesOfPer, deps.Shorten(w.Per)))
	}
	var woken atomic.Int64
	var all errgroup.Group
	all.SetLimit(64)
	for _, queue := range queues {
		// The running first, since one of them may begin its wait meanwhile.
		for _, status := range []jobs.Status{jobs.Running, jobs.Queued, jobs.Waiting, jobs.Paused} {
			ids, err := c.Store.Having(ctx, queue, status, record.KeyHeldBack, time.Time{})
			for _, id := range ids {
				all.Go(func() error {
					woke, err := c.endWait(ctx, id, record.Release(name, now.Truncate(time.Millisecond)), freed)
					if woke {
						woken.Add(1)
					}
					return err
				})
			}
			if err = errors.Join(err, all.Wait()); err != nil {
				return int(woken.Load()), err
			}
		}
	}
	return int(woken.Load()), nil
}

// endWait stores a release with a job and wakes it, if it has a wait that is freed.
func (c *Client) endWait(ctx context.Context, id string, release record.Batch, freed func(progress.Wait) bool) (woke bool, err error) {
	j, err := c.Store.Load(ctx, id)
	if err == nil && slices.ContainsFunc(j.Inspect(nil, time.Now()).Waits, freed) {
		_, err = c.Store.Amend(ctx, store.Amendment{ID: id, Queue: j.Queue, Generation: store.AnyGeneration, Move: store.Resume, Batch: release})
		if woke = err == nil; woke {
			j, err = c.Store.Load(ctx, id)
		}
	}
	switch {
	case errors.Is(err, jobs.ErrUnknown), errors.Is(err, store.ErrChanged), errors.Is(err, store.ErrNewer): // it has ended meanwhile
		return woke, nil
	case err == nil && woke:
		c.Deliver(ctx, j)
	}
	return woke, err
}
