package takers

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/base/span"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
)

const (
	mostItems   = 1000
	defaultWait = 20 * time.Second
	longestWait = 5 * time.Minute
	// itemBytes is more than an item has beside its input and progress.
	itemBytes = 2 << 10
	// replyBytes is where a reply over HTTP takes no further task.
	replyBytes = 32 << 20
	// A take that finds only tasks which others get first goes on for this long, however short its wait.
	contestFor = time.Second
)

// TakeRequest is the body of a take.
type TakeRequest struct {
	Name string  `json:"name"`
	Max  *int    `json:"max"`
	Wait *string `json:"wait"`
}

// Items is its reply.
type Items struct {
	Items []Item `json:"items"`
}

// Item is a task as its taker gets it.
type Item struct {
	Token     string          `json:"token"`
	Job       string          `json:"job"`
	Node      string          `json:"node"`
	Input     json.RawMessage `json:"input"`
	Key       string          `json:"key"`
	Attempt   int             `json:"attempt"`
	BeatMS    int64           `json:"beat_ms"`
	TimeoutMS int64           `json:"timeout_ms,omitempty"`
	Progress  json.RawMessage `json:"progress"`
	Trace     string          `json:"traceparent,omitempty"`
}

func (r TakeRequest) check() (most int, wait time.Duration, err error) {
	if err := wire.CheckName("task", r.Name); err != nil {
		return 0, 0, refuse(http.StatusBadRequest, "%v", err)
	} else if most = *cmp.Or(r.Max, new(1)); most < 1 || most > mostItems {
		return 0, 0, refuse(http.StatusBadRequest, `"max" is %d; use 1 to %d`, most, mostItems)
	} else if r.Wait == nil {
		return most, defaultWait, nil
	} else if wait, err = span.Parse(*r.Wait); err != nil || wait > longestWait {
		return 0, 0, refuse(http.StatusBadRequest, `"wait" is %.20q; use a duration such as "20s", up to %s`, *r.Wait, span.Format(longestWait))
	}
	return most, wait, nil
}

// Take returns as soon as it has a task. It has none if the wait or ctx ends first.
// The caller must GiveBack what it cannot deliver.
func (s *Service) Take(ctx context.Context, r TakeRequest, door store.Door) (Items, error) {
	got, began := Items{Items: []Item{}}, time.Now()
	most, wait, err := r.check()
	if err != nil {
		return got, err
	}
	l := s.join(lineKey{r.Name, door})
	defer s.leave(l)
	for fresh := true; len(got.Items) == 0 && err == nil && ctx.Err() == nil; {
		if time.Since(began) > wait+contestFor { // by now its taker may have given up
			break
		}
		var picked []store.OfferRef
		if picked, err = l.pick(ctx, most, fresh); len(picked) > 0 {
			got.Items, err = s.claimAll(ctx, picked, l)
		} else if err == nil && !l.await(ctx, wait-time.Since(began)) {
			return got, l.oversize()
		}
		fresh = len(picked) > 0
	}
	if len(got.Items) > 0 || ctx.Err() != nil {
		err = nil
	}
	return got, err
}

func (s *Service) claimAll(ctx context.Context, picked []store.OfferRef, l *line) ([]Item, error) {
	ctx, cancel := detach(ctx)
	defer cancel()
	offers, errs := make([]*store.Offer, len(picked)), make([]error, len(picked))
	var all sync.WaitGroup
	for i, ref := range picked {
		all.Go(func() { offers[i], errs[i] = s.claim(ctx, take{ref, rand.Text()}, l.door) })
	}
	all.Wait()
	items, room := []Item{}, l.room()
	for _, o := range offers {
		if o == nil {
			continue
		}
		item := Item{
			Token: take{o.OfferRef, o.Secret}.token(), Job: o.Job, Node: o.Node, Input: o.Input, Key: o.Key, Attempt: o.Attempt,
			BeatMS: (o.Lease / 3).Milliseconds(), TimeoutMS: o.Limit.Milliseconds(), Progress: o.Progress, Trace: o.Trace,
		}
		// The size of its progress was not known when it was picked.
		if room -= len(o.Input) + len(o.Progress) + itemBytes; room < 0 && len(items) > 0 {
			s.GiveBack(ctx, item)
			continue
		}
		s.used.Store(true)
		s.emit(o, events.Event{Kind: events.TaskTaken, Message: o.Name})
		items = append(items, item)
	}
	return items, cmp.Or(errs...)
}

// claim returns nil if the offer is another's, or not to be had just now.
func (s *Service) claim(ctx context.Context, t take, door store.Door) (*store.Offer, error) {
	db := s.client.Store
	o, err := db.TakeOffer(ctx, t.OfferRef, t.secret, door, false)
	if err == nil && o.Verdict == store.OfferGuarded {
		guarded := o
		if delay, err := s.admit(ctx, o, t.secret); err != nil {
			return nil, err
		} else if delay.For > 0 {
			return nil, db.HoldOffer(ctx, t.OfferRef, delay)
		}
		o, err = db.TakeOffer(ctx, t.OfferRef, t.secret, door, true)
		if err == nil && o.Verdict != store.OfferTaken {
			s.letGo(ctx, guarded, t.secret, graph.ErrUnused)
		}
	}
	if err != nil {
		// It may have gone through, and nobody would beat for it.
		_, _ = db.FinishOffer(ctx, t.OfferRef, t.secret, store.Unstarted, nil, nil)
		return nil, err
	} else if o.Verdict == store.OfferEnded {
		s.ended(ctx, o)
	}
	if o.Verdict != store.OfferTaken {
		return nil, nil
	}
	return o, nil
}

// A task that kills its taker takes others with it. So suspects run one at a time, for their first isolatedLeases, and the others are not blamed for long.
const isolatedLeases = 20

func suspectsTurn(o *store.Offer) (chore string, length time.Duration) {
	return "suspect:" + o.Name, o.Lease * 3 / 4
}

// admit returns how long an offer must wait for its dependency, or for its turn among the suspects.
func (s *Service) admit(ctx context.Context, o *store.Offer, secret string) (graph.Delay, error) {
	if o.Losses >= store.SuspectLosses {
		chore, length := suspectsTurn(o)
		if own, err := s.client.Store.TakeTurn(ctx, chore, length); !own {
			return graph.Delay{For: min(length/4, time.Second)}, err
		}
	}
	if p := s.permit(o, secret); p != nil {
		return p.Enter(ctx, graph.Caller{Probes: o.Gate.Probes, InLine: o.InLine})
	}
	return graph.Delay{}, nil
}

// letGo gives up what admit has taken, and returns what graph.Permit's Leave does.
func (s *Service) letGo(ctx context.Context, o *store.Offer, secret string, result error) (wait time.Duration, probed bool) {
	if chore, _ := suspectsTurn(o); o.Losses >= store.SuspectLosses {
		_ = s.client.Store.KeepTurn(ctx, chore, time.Millisecond) // or it runs out
	}
	if p := s.permit(o, secret); p != nil {
		return p.Leave(ctx, result)
	}
	return 0, false
}

// GiveBack returns tasks that never reached their taker. If that fails, their leases run out.
func (s *Service) GiveBack(ctx context.Context, items ...Item) {
	for _, item := range items {
		_ = s.Finish(ctx, FinishRequest{Token: item.Token, Unstarted: true})
	}
}
