package takers

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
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
	w := newWitness(s, overHTTP)
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { w.watch(ctx) })
	ticker := time.NewTicker(sweepEvery)
	defer ticker.Stop()
	for round, listed := 0, false; ; round++ {
		if s.dropLines(keepLine); s.used.Swap(false) || listed || round%idleRounds == 0 {
			var err error
			if listed, err = s.sweep(ctx, w); err != nil && ctx.Err() == nil {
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
func (s *Service) sweep(ctx context.Context, w *witness) (listed bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, workLimit)
	defer cancel()
	db := s.client.Store
	// The list and the turns lie in one shard, and the others may be up.
	offered, err := db.OfferedTasks(ctx)
	if err == nil && len(offered) == 0 {
		return false, nil
	} else if own, err := db.TakeTurn(ctx, w.chore(), sweepEvery-sweepEvery/10); err == nil && !own {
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
			o, err := db.CheckOffer(ctx, ref, w.steady())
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

// witness knows for how long this process could have had every beat. A taker is not to blame for the time in which
// `cairn serve` was being deployed, or a server was away.
type witness struct {
	service  *Service
	overHTTP bool
	// These are when it last saw the time move on evenly, since when that has been so, and since when NATS has been connected.
	seen, running, connected atomic.Pointer[time.Time]
}

// frozen is the shortest stop of the process that it tells from a busy machine.
const frozen = 2 * sweepEvery

func newWitness(s *Service, overHTTP bool) *witness {
	w, now := &witness{service: s, overHTTP: overHTTP}, time.Now()
	w.seen.Store(&now)
	w.running.Store(&now)
	w.connected.Store(&now)
	return w
}

// chore differs by door, since a worker's turn does nothing for the takers over HTTP.
func (w *witness) chore() string {
	if w.overHTTP {
		return "offers:" + string(store.HTTP)
	}
	return "offers:" + string(store.NATS)
}

func (w *witness) watch(ctx context.Context) {
	conn := w.service.client.Conn
	for reconnects := conn.Stats().Reconnects; clock.Sleep(ctx, sweepEvery) == nil; {
		now, was := time.Now(), reconnects
		if now.Sub(*w.seen.Load()) > sweepEvery+frozen {
			w.running.Store(&now)
		}
		if reconnects = conn.Stats().Reconnects; reconnects != was || !conn.IsConnected() {
			w.connected.Store(&now)
		}
		w.seen.Store(&now)
	}
}

func (w *witness) steady() (steady store.Steady) {
	if time.Since(*w.seen.Load()) > sweepEvery+frozen {
		return steady
	}
	all := min(time.Since(*w.running.Load()), time.Since(w.service.client.Store.LastTrouble()))
	if w.service.client.Conn.IsConnected() {
		steady.NATS = min(all, time.Since(*w.connected.Load()))
	}
	if w.overHTTP {
		steady.HTTP = all
	}
	return steady
}
