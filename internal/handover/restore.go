package handover

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

// The whole fleet compares a queue's dead jobs with the stream once in restoreEvery, and in restorePerJob more for each of them.
const (
	restoreEvery  = 4 * time.Second
	restorePerJob = time.Millisecond
)

// restoreDead stores the dead letters that NATS has lost, or had no room for, and returns how many.
// It does nothing unless it is this caller's turn.
func (c *Client) restoreDead(ctx context.Context, queue string) (restored int, err error) {
	dead, err := c.Store.CountDead(ctx, queue)
	if err != nil || dead == 0 {
		return 0, err
	}
	if turn, err := c.Store.TakeTurn(ctx, "restore:"+queue, restoreEvery+time.Duration(dead)*restorePerJob); !turn {
		return 0, err
	}
	ids, err := c.Unlisted(ctx, queue)
	if err != nil {
		return 0, err
	}
	var count atomic.Int64
	all, ctx := errgroup.WithContext(ctx)
	all.SetLimit(32)
	for _, id := range ids {
		if ctx.Err() != nil {
			break
		}
		all.Go(func() error {
			stored, err := c.Relist(ctx, id)
			if stored {
				count.Add(1)
			}
			return err
		})
	}
	err = all.Wait()
	return int(count.Load()), err
}

// Unlisted returns the ids of a queue's dead jobs that have no dead letter.
func (c *Client) Unlisted(ctx context.Context, queue string) ([]string, error) {
	// Redis first, since an entry is stored before its job is dead.
	ids, err := c.Store.DeadIDs(ctx, queue)
	if err != nil || len(ids) == 0 {
		return nil, err
	}
	stream, err := c.JS.Stream(ctx, c.Namespace.DeadStream())
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return ids, nil
	}
	var info *jetstream.StreamInfo
	if err == nil {
		info, err = stream.Info(ctx, jetstream.WithSubjectFilter(c.Namespace.Dead(queue, "*", "*")))
	}
	if err != nil {
		return nil, wire.StreamError(c.Namespace.DeadStream(), err)
	}
	listed := make(map[string]bool, len(info.State.Subjects))
	for subject := range info.State.Subjects {
		listed[subject[strings.LastIndexByte(subject, '.')+1:]] = true
	}
	missing := map[string]bool{}
	for _, id := range ids {
		if !listed[wire.IDToken(id)] {
			missing[id] = true
		}
	}
	if len(missing) == 0 {
		return nil, nil
	}
	ids, err = c.Store.DeadIDs(ctx, queue) // some may have been replayed meanwhile
	return slices.DeleteFunc(ids, func(id string) bool { return !missing[id] }), err
}

// Relist stores the dead letter of a job, if that is dead, and reports whether it did.
func (c *Client) Relist(ctx context.Context, id string) (bool, error) {
	j, err := c.Store.Load(ctx, id)
	switch {
	case errors.Is(err, jobs.ErrUnknown), errors.Is(err, store.ErrNewer):
		return false, nil
	case err != nil || j.Status != jobs.Dead:
		return false, err
	}
	f, _ := j.Records.Failure() // `dlq show` reports the damage
	if j.Entry == 0 {
		j.Input = nil // or the letters would fill what their jobs' messages have just freed
	}
	entry, err := c.PublishDead(ctx, j, cmp.Or(f, &record.Failure{}), j.Due, true)
	if err != nil {
		return false, err
	}
	current, err := c.Store.NoteEntry(ctx, j, entry)
	if err == nil && !current {
		err = c.RetractDead(ctx, j, entry)
	}
	return current, err
}
