package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/base/inflight"
	"github.com/cairn/cairn/internal/base/names"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
)

// An intent names its offer before that is stored, and the offer stays until the record has its end.
// So an offer that is named and missing was never stored, and nobody has taken it.

// withTakers ends a try whose call a taker makes.
var withTakers = outcome{status: Paused, err: errors.New("parked until a taker has finished the task")}

// checkOffer also gives the effect the digest of its request.
func (t *try) checkOffer(spec *graph.Effect) error {
	o, limits := spec.Offer, t.scope.limits
	if !names.Valid(o.Name) {
		return invalid("bad task name %.140q: %s", o.Name, names.Rule)
	} else if len(o.Input) > limits.StateBytes {
		return invalid("the input of task %q is %d bytes; the limit is %d", o.Name, len(o.Input), limits.StateBytes)
	} else if err := jsonx.CheckNesting(o.Input, limits.Nesting); err != nil {
		return invalid("the input of task %q is %v", o.Name, err)
	} else if t.run.Offers == nil {
		return structural("a run in memory has no taker for task %q; package cairntest can stand in for one", o.Name)
	}
	spec.Request = jsonx.InputDigest(o.Name, o.Input)
	return nil
}

// renewRepeatable keeps a result from any attempt but the one that first saw it.
func (s *slot) renewRepeatable() error {
	switch e, attempt := &s.record, s.try.attempt(); {
	case e.State != record.EffectDone, e.Attempt == attempt:
	case e.Attempt == "":
		e.Attempt = attempt
		return s.commit()
	default:
		e.State, e.Result, e.Dropped = record.EffectClear, nil, 0
	}
	return nil
}

func (t *try) newOffer(spec *graph.Effect) *record.Offer {
	if spec.Offer == nil {
		return nil
	}
	return &record.Offer{ID: rand.Text(), Name: spec.Offer.Name, Undoing: t.scope.undoing}
}

// putOffer always returns an interrupt.
func (t *try) putOffer(ctx context.Context, e *record.Effect, spec *graph.Effect) error {
	r, offer := t.run, spec.Offer
	terms := record.Terms{
		Graph: r.graph.Name, Node: t.name, Attempt: t.info.Attempt, Key: e.Key(), TimeLimit: t.node.Timeout,
		Bytes: t.scope.limits.StateBytes, Nesting: t.scope.limits.Nesting, Hidden: e.Secret, Mask: r.mask.Load().Known(),
	}
	if !t.scope.undoing {
		terms.Until = t.scope.deadline
	}
	if gate := t.offerGate(); gate != nil {
		terms.Gate = &gate.Gate
		gate.offered.Store(true)
	}
	if t.info.Keeps {
		t.Keep(graph.TaskKind, jsonx.Begin(nil).Text("name", offer.Name).Raw("input", offer.Input).End())
	}
	return t.store(func() error {
		// The try's values, for its trace, under the run's end.
		putting, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
		defer cancel(nil)
		defer context.AfterFunc(r.ctx, func() { cancel(context.Cause(r.ctx)) })()
		r.post(func(l *loop) { l.note(events.Event{Kind: events.TaskOffered, Node: t.name, Message: offer.Name}) })
		if err := r.Offers.Put(putting, e, terms, offer.Input); err != nil {
			return r.haltOn(err)
		}
		return withTakers.asError()
	})
}

// readOffer leaves the offer's end, if it has one, in k and in the slot's record.
func (t *try) readOffer(ctx context.Context, s *slot, k *knowledge) error {
	r, e, recall := t.run, &s.record, record.RecallNone
	if r.Offers == nil {
		return structural("a run in memory has no taker for task %q; package cairntest can stand in for one", e.Offer.Name)
	}
	// A deploy that mends a misspelt name must reach the tasks that wait under it.
	if k.spec.Offer == nil || k.spec.Offer.Name != e.Offer.Name {
		recall = record.RecallUntaken
	}
	var end *record.OfferEnd
	if err := t.store(func() (err error) {
		end, err = r.Offers.Look(r.ctx, e, recall, func(bytes int) { _, _ = t.Reserve(ctx, inflight.PerByte*bytes) }) // a try that is cut off still stores the result
		return r.haltOn(err)
	}); err != nil || end == nil {
		return err
	}
	s.ended, k.ended, k.result, k.err = new(*e), end.Kind, graph.Result{Value: end.Outcome}, end.Err(e.Offer.Name)
	if k.earlierCall = e.CloseOffer(end); end.Kind == record.EndResult {
		k.err = checkResult(e.Name, end.Outcome, t.scope.limits)
	}
	if gate, verdict := t.offerGate(), end.TakerError(); gate != nil && verdict.Outage > 0 {
		gate.verdict.Store(&verdict)
	}
	if end.Lost > 0 {
		lost := events.Event{Kind: events.TaskLost, At: t.Now(), Node: t.name, Message: fmt.Sprintf("%d of its %d takers went silent", end.Lost, end.Takes)}
		r.post(func(l *loop) { l.journal.Add(lost) }) // watchers have been told of each
	}
	return nil
}

// dropOffer follows the decision about an offer's end. If that has stored nothing, the call counts as open, as one of the worker's own would.
func (s *slot) dropOffer(ctx context.Context, wrote effectWrite) error {
	if wrote == keep {
		if err := s.replaceIntent(); err != nil {
			return err
		}
		s.setOpen(true)
	}
	ended := s.ended
	s.ended = nil
	return s.try.store(func() error {
		s.try.run.Offers.Drop(context.WithoutCancel(ctx), ended)
		return nil
	})
}

// offerGate is the dependency under which a try runs. An offer takes it along, since the call leaves when a taker takes that.
type offerGate struct {
	record.Gate
	offered atomic.Bool
	verdict atomic.Pointer[record.TakerError]
}

// Leave implements graph.Permit, with what the dependency said when the taker finished.
func (g *offerGate) Leave(context.Context, error) (wait time.Duration, probed bool) {
	if v := g.verdict.Load(); v != nil {
		return v.Outage, v.Probed
	}
	return 0, false
}

func (t *try) offerGate() *offerGate {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.gate
}

// gateOffers gives a dependency to the offers of the try that ctx belongs to, which for an agent's tool is not t.
// It returns a permit if that try is there only to make an offer or to read one.
func (t *try) gateOffers(ctx context.Context, d *graph.Dependency, per string) (*offerGate, graph.Permit) {
	caller := t
	if inner, ok := graph.TryFrom(ctx).Runtime.(*try); ok {
		caller = inner
	}
	gate := &offerGate{Gate: record.Gate{
		Name: d.Name, Per: per, Failures: d.Failures, Cooldown: d.Cooldown, Concurrency: d.Concurrency, Rate: d.Rate, RatePer: d.RatePer, Probes: t.probes,
	}}
	caller.mu.Lock()
	defer caller.mu.Unlock()
	if caller.gate = gate; caller.node.Kind == graph.TaskKind || slices.ContainsFunc(caller.earlier, func(e trace) bool { return e.offered }) {
		return gate, gate
	}
	return gate, nil
}
