package takers

import (
	"cmp"
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/store"
)

const (
	sweepEvery = 500 * time.Millisecond
	// idleRounds is how many rounds pass between looks while no task is listed.
	idleRounds = 4
	sweepPage  = 256
	// A name that nobody has asked for in this time may be misspelt.
	unasked = time.Minute
)

// Sweep takes tasks from takers that have died or run out of time, and makes up for each step that a crash has cut short.
// overHTTP says that this process takes beats by that door too. It returns when ctx ends.
func (s *Service) Sweep(ctx context.Context, overHTTP bool) {
	defer s.dropLines(0)
	door := store.NATS
	if overHTTP {
		door = store.HTTP
	}
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { s.witness.watch(ctx) })
	ticker := time.NewTicker(sweepEvery)
	defer ticker.Stop()
	for round, listed := 0, false; ; round++ {
		if s.dropLines(keepLine); s.used.Swap(false) || listed || round%idleRounds == 0 {
			var err error
			if listed, err = s.sweep(ctx, door); err != nil && ctx.Err() == nil {
				s.report(err)
			}
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// sweep looks at each offer that is due before the next round, at its time.
func (s *Service) sweep(ctx context.Context, door store.Door) (listed bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, workLimit)
	defer cancel()
	db := s.client.Store
	// The list and the turns lie in one shard, and the others may be up.
	offered, err := db.OfferedTasks(ctx)
	if err == nil && len(offered) == 0 {
		return false, nil
	} else if own, err := db.TakeTurn(ctx, "offers:"+string(door), sweepEvery-sweepEvery/10); err == nil && !own { // by door, since a worker does nothing for takers over HTTP
		return true, nil
	}
	now, err := db.Now(ctx)
	if err != nil {
		return true, err
	}
	began, asked := time.Now(), sync.OnceValues(func() (map[string]time.Time, error) { return db.AskedTasks(ctx) })
	due, err := db.DueOffers(ctx, now.Add(sweepEvery), sweepPage)
	var all errgroup.Group
	all.SetLimit(64)
	for _, ref := range due {
		if clock.Sleep(ctx, ref.At.Sub(now)-time.Since(began)+time.Millisecond) != nil {
			break
		}
		all.Go(func() error {
			o, err := db.CheckOffer(ctx, ref, s.witness.steady(door == store.HTTP))
			if err == nil && o.Verdict == store.OfferWaiting {
				// Only a run can tell whether a deploy has given it another name.
				if last, err := asked(); err == nil && now.Sub(last[ref.Name]) > unasked {
					return s.client.OfferEnded(ctx, ref.Job)
				}
			} else if err == nil {
				s.checked(ctx, o)
			}
			return err
		})
	}
	return true, cmp.Or(all.Wait(), err, db.UnlistTasks(ctx, offered, now))
}

func (s *Service) checked(ctx context.Context, o *store.Offer) {
	if o.Verdict == store.OfferLost {
		s.emit(o, events.Event{Kind: events.TaskLost, Message: o.Name})
		s.client.NoticeOffer(o.Name)
	}
	if o.Kind != "" {
		s.ended(ctx, o)
	}
}
