package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
)

// callLimit is the time for a call whose node has no time limit.
const callLimit = 5 * time.Minute

// Effect follows effect_table.go from event to event, until a move gives the node something.
func (t *try) Effect(ctx context.Context, spec graph.Effect, call graph.Call) (json.RawMessage, error) {
	s, err := t.openSlot(spec)
	if err != nil {
		return nil, err
	}
	k := &knowledge{spec: spec, foreign: s.foreign, deferred: t.deferred}
	var limit context.Context // ends at the call's deadline, and no sooner
	for on := reached; ; {
		k.now, k.draining, k.tryError = t.Now(), t.run.draining(), ctx.Err()
		d := decideEffect(on, s.record, k)
		taken, err := s.write(d)
		switch {
		case err != nil:
			return nil, err
		case taken:
			on = keyTaken
		case d.ends.ends():
			return t.effectEnded(d)
		case d.action == askProvider:
			on = answered
			t.reconcile(ctx, s.record, k)
		case d.action == checkLease:
			var cancel context.CancelFunc
			limit, cancel = t.callLimit(ctx)
			defer cancel() // this action comes once
			on, k.earlierCall = leaseChecked, s.record.State == record.EffectStarted || t.takenOver && spec.Mode == graph.Keyed
			k.err = t.checkLease()
			deadline, _ := limit.Deadline()
			k.callTime = t.run.Clock.Until(deadline)
		case d.action == syncIntent:
			on = intentSynced
			if k.err = s.sync(); k.err == nil {
				k.err = t.checkLease()
			}
		case d.action == send:
			on = callReturned
			defer t.calling(limit)() // likewise, and it lasts until the outcome is recorded
			t.send(ctx, limit, s, k, call)
		}
	}
}

func (t *try) effectEnded(d effectDecision) (json.RawMessage, error) {
	if d.ends.interrupts() {
		return nil, t.raise(d.ends)
	}
	if d.action == useRecord {
		t.run.emit(events.Event{Kind: events.EffectSkipped, Node: t.name, Message: d.record.Name})
	}
	if d.ends.status == Succeeded {
		t.mu.Lock()
		t.acted = true
		t.mu.Unlock()
	}
	return d.ends.output, d.ends.err
}

// checkLease may wait out an outage, so whatever must hold at the call is checked after it.
func (t *try) checkLease() error {
	return t.store(func() error { return t.run.haltOn(t.run.Store.CheckLease(t.run.ctx)) })
}

func (t *try) reconcile(ctx context.Context, e record.Effect, k *knowledge) {
	k.result, k.happened, k.err = k.spec.Reconcile(ctx, e.Key())
	if k.err == nil && k.happened {
		k.err = checkResult(e.Name, k.result, t.scope.limits)
	}
	if k.err != nil {
		k.err = fmt.Errorf("asking whether effect %q happened: %w", e.Name, k.err)
	}
}

// callLimit returns a context with the values and the deadline of ctx, which nothing cancels early.
func (t *try) callLimit(ctx context.Context) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		return context.WithDeadline(context.WithoutCancel(ctx), deadline)
	}
	return t.run.Clock.WithTimeout(context.WithoutCancel(ctx), callLimit, nil)
}

// calling keeps the try from being abandoned before limit ends, or done is called.
func (t *try) calling(limit context.Context) (done func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.calls = append(t.calls, limit)
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.calls = slices.DeleteFunc(t.calls, func(other context.Context) bool { return other == limit })
	}
}

// send makes the call, and leaves what it gave in k.
func (t *try) send(tryCtx, limit context.Context, s *slot, k *knowledge, call graph.Call) {
	ctx, cancel := context.WithCancel(limit)
	defer cancel()
	for _, cut := range [...]struct {
		by         context.Context
		runStopped bool
	}{{tryCtx, false}, {t.run.ctx, true}} {
		if decideEffect(callCutOff, s.record, &knowledge{spec: k.spec, runStopped: cut.runStopped}).action == cancelCall {
			defer context.AfterFunc(cut.by, cancel)()
		}
	}

	s.setOpen(true)
	key := s.record.Key()
	if around := t.run.AroundCall; around != nil {
		k.result, k.err = around(s.record, func() (json.RawMessage, error) { return call(ctx, key) })
	} else {
		k.result, k.err = call(ctx, key)
	}
	if k.err == nil {
		k.err = checkResult(k.spec.Name, k.result, t.scope.limits)
	} else if k.spec.Mode == graph.Keyed {
		k.err = underKey(k.err)
	}
}

// recordOpenCalls deals with the calls that a try left without an outcome. It
// returns the time after which those that can be reconciled can no longer land.
func (t *try) recordOpenCalls(open map[string]record.Effect) (landsBy time.Time, _ error) {
	for _, e := range open {
		d := decideEffect(tryLeftCall, e, &knowledge{spec: graph.Effect{Mode: e.Mode}})
		if d.ends.until.After(landsBy) {
			landsBy = d.ends.until
		}
		if d.write != keep {
			if err := t.run.commitEffect(d.record, d.record.Record()); err != nil {
				return landsBy, err
			}
		}
	}
	return landsBy, nil
}
