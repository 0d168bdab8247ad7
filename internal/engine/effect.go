package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/jsonx"
)

const (
	// callLimit is the deadline of a call whose node has no time limit.
	callLimit = 5 * time.Minute
	// rivalWait is how often a job looks whether another has finished with a business key.
	rivalWait        = 250 * time.Millisecond
	defaultRetention = 30 * 24 * time.Hour
)

// Effect describes a call that changes something outside Cairn.
type Effect struct {
	Name string
	Mode Mode
	// Reconcile asks the provider. It is required in that mode, and serves a keyed
	// effect once KeyTTL has passed.
	Reconcile func(ctx context.Context, key string) (result json.RawMessage, happened bool, err error)
	KeyTTL    time.Duration
	// BusinessKey makes the effect happen once across the namespace's jobs and
	// threads. Its record is kept for Retention, 30 days by default.
	BusinessKey string
	Retention   time.Duration
}

// Call is an effect's call. Its result must be valid JSON.
type Call func(ctx context.Context, key string) (json.RawMessage, error)

// Effect returns the effect's recorded result, or makes the call and records it.
func (t *Try) Effect(ctx context.Context, e Effect, call Call) (_ json.RawMessage, err error) {
	s, err := t.openSlot(e)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err == nil {
			t.acted.Store(true)
		}
	}()
	if s.entry.State == EffectStarted {
		if err := s.resume(ctx); err != nil {
			return nil, err
		}
	}
	if s.entry.State == EffectDone {
		s.r.emit(events.Event{Kind: events.EffectSkipped, Node: t.name, Message: e.Name})
		return s.entry.Result, nil
	}
	return s.call(ctx, call)
}

// Misread reports that the node cannot use a result. If that is an effect's, the job fails
// past every handler, which would take the error for a refusal and undo work that is paid for.
func (t *Try) Misread(err error) error {
	if !t.acted.Load() {
		return err
	}
	return t.raise(&exhausted{&failure.NodeError{Node: t.node.Name, Attempts: t.Attempt, Err: err}})
}

// resume deals with an earlier call that has no outcome. It returns nil if the
// effect is now known to be done, or is safe to call.
func (s *slot) resume(ctx context.Context) error {
	t, e, now := s.try, s.effect, s.r.Now()
	landed := !now.Before(s.entry.Deadline)
	switch {
	case s.rival && !landed:
		return t.raise(&parked{until: now.Add(min(max(rivalWait, now.Sub(s.entry.First)/4), 10*time.Second))})
	case s.entry.Mode == Keyed && e.Mode == Keyed && (e.KeyTTL == 0 || now.Sub(s.entry.First) < e.KeyTTL):
		return nil
	case e.Reconcile == nil:
		s.entry.Mode = AtMostOnce
		return cmp.Or(s.note(), s.entry.err(nil))
	case !landed:
		return t.raise(&parked{until: s.entry.Deadline})
	}
	if s.entry.Mode != Reconcile || s.rival {
		s.entry.Mode = Reconcile
		if err := s.note(); err != nil {
			return err
		}
	}
	result, happened, err := e.Reconcile(ctx, s.entry.Key())
	if err == nil && happened {
		err = s.checkResult(result)
	}
	if err != nil {
		return fmt.Errorf("asking whether effect %q happened: %w", e.Name, err)
	}
	if happened {
		return s.conclude(EffectDone, result)
	}
	if err := s.conclude(EffectClear, nil); err != nil {
		return err
	}
	if deferred := t.record.Deferred; deferred != nil {
		return restore(*deferred) // now it counts as an attempt
	}
	return nil
}

func (s *slot) call(ctx context.Context, call Call) (json.RawMessage, error) {
	t, e, r := s.try, s.effect, s.r
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = time.Now().Add(callLimit)
	}
	earlierCall := s.entry.State == EffectStarted || t.interrupted && e.Mode == Keyed
	if err := s.intend(ctx, deadline); err != nil {
		return nil, err
	}

	// The call outlives a sibling's failure, so that its outcome gets recorded. One
	// that is safe to repeat still ends when the worker gives the job up.
	callCtx, cancel := context.WithDeadline(context.WithoutCancel(ctx), deadline)
	defer cancel()
	if e.Mode == Keyed {
		defer context.AfterFunc(r.outer, cancel)()
	}
	t.mu.Lock()
	t.calls++
	if deadline.After(t.callsEnd) {
		t.callsEnd = deadline
	}
	t.mu.Unlock()
	defer func() {
		t.mu.Lock()
		t.calls--
		t.mu.Unlock()
	}()

	s.setOpen(true)
	result, err := r.send(s.entry, func() (json.RawMessage, error) { return call(callCtx, s.entry.Key()) })
	if err == nil {
		err = s.checkResult(result)
	}
	if err == nil {
		return result, s.conclude(EffectDone, result)
	}
	return nil, s.failed(err, earlierCall)
}

func (r *run) send(e Entry, call func() (json.RawMessage, error)) (json.RawMessage, error) {
	if r.AroundCall == nil {
		return call()
	}
	return r.AroundCall(e, call)
}

// intend stores the intent of a call that could not otherwise be repeated safely.
func (s *slot) intend(ctx context.Context, deadline time.Time) error {
	t, e, r := s.try, s.effect, s.r
	mayStart := func() error {
		// Hold comes first, since it may wait out an outage.
		if err := t.store(func() error { return s.storeError(r.Store.Hold(r.outer)) }); err != nil {
			return err
		}
		if e.Mode != Keyed && r.draining() {
			return t.raise(errDraining)
		}
		return ctx.Err()
	}
	if err := mayStart(); err != nil {
		return err
	}
	now := r.Now()
	if s.entry.State != EffectStarted {
		s.entry.First = now
	}
	s.entry.Mode, s.entry.Deadline = e.Mode, now.Add(time.Until(deadline))
	if e.Mode == Keyed && e.KeyTTL == 0 && e.BusinessKey == "" {
		return nil
	}
	s.entry.State, s.entry.Token = EffectStarted, rand.Text()
	if err := s.claim(); err != nil || e.Mode == Keyed {
		return err
	}
	err := t.store(func() error { return s.storeError(r.Store.Sync(r.outer, s.entry.Shared)) })
	// Storing may have taken long. A call that never left must not be held in doubt,
	// and no earlier one is open: in these modes, resume lets no call follow one that is.
	if err = cmp.Or(err, mayStart()); err != nil {
		return cmp.Or(s.conclude(EffectClear, nil), err)
	}
	return nil
}

// failed records what a failed call proves.
func (s *slot) failed(err error, earlierCall bool) error {
	c := failure.Classify(err)
	keyed := s.effect.Mode == Keyed
	if keyed && c.Status == http.StatusConflict && c.Class == failure.Invalid {
		// Under a key, 409 means that an earlier request is still running.
		c.Class, c.Outcome = failure.Transient, failure.MayHaveHappened
		c.Message, c.Err = "", err
		err = &c
	}
	// A refusal says nothing about an earlier call, unless the provider weighed the key and declined.
	declined := c.Class == failure.Invalid || c.Class == failure.Quota
	switch {
	case c.Outcome == failure.DidNotHappen && (!earlierCall || declined):
		if s.entry.State != EffectStarted {
			s.setOpen(false)
			return err
		}
		return cmp.Or(s.conclude(EffectClear, nil), err)
	case s.effect.Mode == Reconcile:
		return err
	}
	if s.effect.Reconcile == nil {
		s.entry.Deadline = s.r.Now() // no rival need wait any longer
	}
	if !keyed {
		err = s.entry.err(err)
	}
	return cmp.Or(s.conclude(EffectStarted, nil), err)
}

func (s *slot) checkResult(result json.RawMessage) error {
	limits := s.try.Limits
	var excess error
	if len(result) > limits.StateBytes {
		excess = fmt.Errorf("%d bytes; the limit is %d", len(result), limits.StateBytes)
	} else if excess = jsonx.CheckNesting(result, limits.Nesting); excess == nil {
		return nil
	}
	message := fmt.Sprintf("the result of effect %q is %v", s.effect.Name, excess)
	return &failure.Error{Class: failure.Invalid, Message: message, Outcome: failure.MayHaveHappened}
}
