package sim

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
)

// Taker stands in for the function behind a task's name.
type Taker func(ctx context.Context, input json.RawMessage, key string) (json.RawMessage, error)

// Takers is an engine.Offers for one job. Each offer is taken and finished as it is stored.
type Takers struct {
	ByName map[string]Taker
	// Other, if set, gives the taker of a task that ByName lacks.
	Other func(name string) Taker
	// Missing words the error of a task that has no taker.
	Missing func(name string) string

	now func() time.Time
	// around, if set, wraps the call of each effect. store, if set, wraps the storing of each offer, which may not happen.
	around func(context.Context, record.Effect, func(context.Context) (graph.Result, error)) (graph.Result, error)
	store  func(apply func()) error

	mu    sync.Mutex
	ends  map[string]*record.OfferEnd
	fresh bool
}

// Put implements engine.Offers.
func (t *Takers) Put(ctx context.Context, e *record.Effect, _ record.Terms, input json.RawMessage) (err error) {
	stored := t.store == nil
	if !stored {
		err = t.store(func() { stored = true })
	}
	if stored { // and then a worker's crash does not stop the taker
		end := t.run(context.WithoutCancel(ctx), e, input)
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.ends == nil {
			t.ends = map[string]*record.OfferEnd{}
		}
		t.ends[e.Offer.ID], t.fresh = end, true
	}
	return err
}

func (t *Takers) run(ctx context.Context, e *record.Effect, input json.RawMessage) *record.OfferEnd {
	end, taker := &record.OfferEnd{Kind: record.EndResult, Takes: 1, First: t.now()}, t.ByName[e.Offer.Name]
	if taker == nil && t.Other != nil {
		taker = t.Other(e.Offer.Name)
	}
	call := func(ctx context.Context) (result graph.Result, err error) {
		result.Value, err = taker(ctx, input, e.Key())
		return result, err
	}
	var result graph.Result
	var err error
	switch {
	case taker == nil:
		err = &failure.Error{Class: failure.Structural, Message: t.Missing(e.Offer.Name), Outcome: failure.DidNotHappen}
	case t.around == nil || e.Repeatable:
		result, err = call(ctx)
	default:
		result, err = t.around(ctx, *e, call)
	}
	if end.Outcome, end.At, end.LandsBy = result.Value, t.now(), t.now(); err != nil {
		c := failure.Classify(err)
		end.Kind, end.Outcome = record.EndError, jsonx.Must(record.TakerError{Class: c.Class, Message: err.Error(), RetryAfter: c.RetryAfter, Outcome: c.Outcome})
	}
	return end
}

// Look implements engine.Offers.
func (t *Takers) Look(_ context.Context, e *record.Effect, _ record.Recall, _ func(int)) (*record.OfferEnd, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if end := t.ends[e.Offer.ID]; end != nil {
		return end, nil
	}
	return &record.OfferEnd{Kind: record.EndLeft, LandsBy: t.now()}, nil
}

// Ended implements engine.Offers.
func (*Takers) Ended(_ context.Context, ids []string) []string { return ids }

// Await implements engine.Offers. These have finished.
func (*Takers) Await(context.Context, []record.Effect) {}

// Drop implements engine.Offers.
func (t *Takers) Drop(_ context.Context, e *record.Effect) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.ends, e.Offer.ID)
}

// finished reports whether an offer has ended since it was last asked, as a store would by waking the job.
func (t *Takers) finished() (fresh bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	fresh, t.fresh = t.fresh, false
	return fresh
}
