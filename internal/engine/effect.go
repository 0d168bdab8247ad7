package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graph/policy"
	"github.com/cairn/cairn/internal/record"
)

// callLimit is the time for a call whose node has no time limit.
const callLimit = 5 * time.Minute

// Effect follows effect_table.go from event to event, until a move gives the node something.
func (t *try) Effect(ctx context.Context, spec graph.Effect, call graph.Call) (graph.Result, error) {
	if spec.Offer != nil {
		if err := t.checkOffer(&spec); err != nil {
			return graph.Result{}, err
		}
	}
	s, err := t.openSlot(spec, t.run.inputDigest())
	if err == nil && s.record.Repeatable {
		err = s.renewRepeatable()
	}
	if err != nil {
		return graph.Result{}, err
	}
	spec.KeyTTL = cmp.Or(spec.KeyTTL, max(graph.DefaultKeyTTL, policy.Inherit(t.node.Retry, t.scope.retry).For))
	k := &knowledge{spec: spec, program: t.run.Program, changes: t.changes, foreign: s.foreign, deferred: t.deferred}
	k.attempt = t.attempt()
	k.settling, k.uncalled = t.settling, t.settling && !slices.ContainsFunc(t.earlier, func(e trace) bool { return e.name == spec.Name && e.open })
	if k.settling && !k.uncalled {
		defer t.limitSettling()
	}
	if s.record.State == record.EffectClear || s.own == nil {
		skipped, otherBuild := t.skippedEffect()
		// The last failure says nothing about a refusal that has come since.
		k.overtaken = skipped != "" && (s.record.Attempt == k.attempt || !slices.Contains(t.returnedBefore, spec.Name))
		k.failedOnEffect = len(t.returnedBefore) > 0
		k.renamed = otherBuild && s.own == nil && s.shared == nil && spec.Request == ""
	}
	for on := reached; ; {
		k.now, k.draining, k.tryError, k.callTime = t.Now(), t.run.draining(), cmp.Or(ctx.Err(), t.stepCtx.Err()), t.callTime(ctx)
		if on == leaseChecked {
			k.leftAt, k.offer = k.now, t.newOffer(&spec)
		}
		d := decideEffect(on, &s.record, k)
		taken, err := s.write(d.write)
		if s.ended != nil && err == nil && d.action != takeOutcome {
			err = s.dropOffer(ctx, d.write)
		}
		switch {
		case err != nil:
			return graph.Result{}, err
		case taken:
			on = keyTaken
		case s.record.Erased && !spec.Unread && !s.record.Undoing:
			return graph.Result{}, t.raise(abortedBy(&failure.NodeError{Node: t.node.Name, Attempts: t.info.Attempt, Err: resultErased(spec.Name)}))
		case s.record.Dropped > 0 && !spec.Unread:
			return graph.Result{}, t.raise(abortedBy(&failure.NodeError{Node: t.node.Name, Attempts: t.info.Attempt,
				Err: misread{invalid("effect %q happened, and its result of %d bytes went when its step ended", spec.Name, s.record.Dropped)}}))
		case d.ends.ends():
			return t.effectEnded(s, &d)
		case d.action == askProvider:
			on = answered
			t.reconcile(ctx, &s.record, k)
		case d.action == checkLease:
			on, k.earlierCall = leaseChecked, s.record.State == record.EffectStarted || t.unrecorded && s.own == nil && spec.Mode == graph.Keyed
			k.err = t.checkLease()
		case d.action == syncIntent:
			on, k.err = intentStored, s.sync()
			if k.err == nil {
				k.err = t.checkLease()
			}
		case d.action == offer:
			return graph.Result{}, t.putOffer(ctx, &s.record, &spec)
		case d.action == readOffer:
			if on, err = offerSeen, t.readOffer(ctx, s, k); err != nil {
				return graph.Result{}, err
			}
		case d.action == takeOutcome:
			on = callReturned
		case d.action == reachAgain:
			on = reached
		case d.action == send:
			on = callReturned
			// It lands by the deadline on record or never, and nothing cancels it early.
			limit, cancel := t.limitCall(ctx, &spec, min(k.callTime, s.record.Deadline.Sub(k.now)))
			defer cancel()           // this action comes once
			defer t.calling(limit)() // and lasts until the outcome is recorded
			t.send(limit, cancel, s, k, call)
			if k.err != nil && limit.Err() != nil && !t.run.givenUp() && !graph.IsInterrupt(k.err) {
				t.callRanOut(ctx)
			}
		}
	}
}

var errErased = errors.New("someone has run `cairn job erase` on a job with that key")

// resultErased passes every handler, as the error of Misread does, and undoes no job.
func resultErased(effect string) error {
	message := fmt.Sprintf("effect %q happened under its business key, and its result has been erased; give it one with `cairn dlq resolve`", effect)
	return &failure.Error{Class: failure.Invalid, Message: message, Err: errErased}
}

// attempt names the try's attempt among all that its task has had, in any round.
func (t *try) attempt() string { return t.info.Round + "/" + strconv.Itoa(t.info.Attempt) }

// skippedEffect names an effect of the task that happened, or may have, and that this try has yet to come to.
// otherBuild says that there is one, and that this program has recorded none of the task's effects.
func (t *try) skippedEffect() (name string, otherBuild bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	otherBuild = true
	for _, e := range t.earlier {
		if e.acted && !slices.Contains(t.used, "effect "+e.name) {
			name = max(name, e.name)
		}
		otherBuild = otherBuild && e.request != programRequest(t.run.Program)
	}
	return name, name != "" && otherBuild
}

// effectError is an effect's error, as its node got it.
type effectError struct {
	effect string
	err    error
}

// returnedErrors names the effects whose errors are in a try's.
func (t *try) returnedErrors(err error) (names []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, d := range t.effectErrors {
		if errors.Is(err, d.err) {
			names = append(names, d.effect)
		}
	}
	return names
}

func (t *try) effectEnded(s *slot, d *effectDecision) (graph.Result, error) {
	if d.action == returnCrash {
		d.ends.err = &failure.NodeError{Node: t.node.Name, Attempts: t.info.Attempt - 1, Err: d.ends.err}
	}
	if d.ends.interrupts() {
		return graph.Result{}, t.raise(d.ends)
	}
	if d.action == useRecord {
		t.run.emit(events.Event{Kind: events.EffectSkipped, Node: t.name, Message: s.record.Name})
	}
	if d.action == returnNull || s.record.ByOperator && string(d.ends.output) == "null" {
		t.update(func(r *tried) { r.lacksResult = true })
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.skippable = t.skippable && d.action == returnNull
	if t.acted = t.acted || d.ends.status == Succeeded && !s.record.Repeatable; d.ends.err != nil {
		t.effectErrors = append(t.effectErrors, effectError{s.record.Name, d.ends.err})
	}
	return graph.Result{Value: d.ends.output, Reply: s.record.Reply}, d.ends.err
}

// checkLease may wait out an outage, so whatever must hold at the call is checked after it.
func (t *try) checkLease() error {
	return t.store(func() error { return t.run.haltOn(t.run.Store.CheckLease(t.run.ctx)) })
}

func (t *try) reconcile(ctx context.Context, e *record.Effect, k *knowledge) {
	k.result, k.happened, k.err = k.spec.Reconcile(ctx, e.Key())
	if k.err == nil && k.happened {
		k.err = checkResult(e.Name, k.result.Value, t.scope.limits)
	}
	if k.err != nil {
		k.err = fmt.Errorf("asking whether effect %q happened: %w", e.Name, k.err)
	}
}

// callTime is how long a call that leaves now may take.
func (t *try) callTime(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return t.run.Clock.Until(deadline)
	}
	return callLimit
}

// limitCall returns a call's context. If Cairn makes the request, its time stands still while the reply
// waits for memory. That keeps to the deadline on record, since a call that is being answered has landed.
func (t *try) limitCall(ctx context.Context, spec *graph.Effect, limit time.Duration) (context.Context, context.CancelFunc) {
	if spec.Request == "" {
		return t.run.Clock.WithTimeout(context.WithoutCancel(ctx), limit, nil)
	}
	ctx, timer := t.run.Clock.WithLimit(context.WithoutCancel(ctx), limit)
	t.callTimer.Store(timer)
	return ctx, timer.Release
}

// callRanOut ends the try's time with that of its call, which may be a little shorter. Otherwise
// the class of the failure would hang on which of the two ended first.
func (t *try) callRanOut(ctx context.Context) {
	if t.timer == nil {
		return
	}
	own, _ := t.timer.Deadline()
	if deadline, ok := ctx.Deadline(); ok && !deadline.Before(own) { // the node may have given the call less
		t.timer.Expire()
	}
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
func (t *try) send(ctx context.Context, cancel context.CancelFunc, s *slot, k *knowledge, call graph.Call) {
	key, mode := s.record.Key(), s.record.Mode
	defer context.AfterFunc(t.run.ctx, func() {
		if decideEffect(callCutOff, &record.Effect{State: record.EffectStarted, Mode: mode}, &knowledge{givenUp: t.run.givenUp()}).action == cancelCall {
			cancel()
		}
	})()
	s.setOpen(true)
	if k.spec.SkipUnknown {
		t.update(func(*tried) { t.skippable = true })
	}
	if t.run.AroundCall != nil {
		k.result, k.err = t.callAround(ctx, &s.record, call)
	} else {
		k.result, k.err = call(ctx, key, mode)
	}
	if k.err == nil {
		k.err = checkResult(k.spec.Name, k.result.Value, t.scope.limits)
	} else if mode == graph.Keyed && !k.spec.ConflictStated {
		k.err = underKey(k.err)
	}
}

func (t *try) callAround(ctx context.Context, intent *record.Effect, call graph.Call) (graph.Result, error) {
	return t.run.AroundCall(ctx, *intent, func(ctx context.Context) (graph.Result, error) { return call(ctx, intent.Key(), intent.Mode) })
}

// landsBy takes the calls that a try left without an outcome. It returns the
// time after which those that can be reconciled can no longer land.
func landsBy(open []openCall) (last time.Time) {
	for _, c := range open {
		e := &record.Effect{State: record.EffectStarted, Mode: c.mode, Deadline: c.deadline}
		if until := decideEffect(tryLeftCall, e, &knowledge{}).ends.until; until.After(last) {
			last = until
		}
	}
	return last
}
