package engine

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
)

const defaultRetention = 30 * 24 * time.Hour

// slot is where one effect is stored: a record with the job and, for a business
// key, a shared one. The shared record decides; the job's own copy is how its operators find it.
type slot struct {
	try     *try
	record  record.Effect
	foreign bool // another job or thread made the call that record describes

	skipped     bool   // an earlier try has passed its call over
	own, shared []byte // the records as last read or written
	// ended is the record as it was with an offer that has ended, until that is dropped.
	ended *record.Effect
}

// admit refuses an effect that the try must not reach.
func (t *try) admit(spec graph.Effect) error {
	closed, interrupt := true, outcome{}
	t.update(func(r *tried) { closed, interrupt = false, r.outcome })
	switch {
	case closed:
		return errTryOver
	case interrupt.ends(): // the node dropped the error of an Ask or a Sleep, and must not act before either ends
		return interrupt.asError()
	case t.again("effect " + spec.Name):
		return structural("effect %q is used twice in one try; give each effect its own name", spec.Name)
	case spec.Mode == graph.Reconcile && spec.Reconcile == nil:
		return structural("effect %q has no way to reconcile", spec.Name)
	}
	return nil
}

// openSlot is given the input's digest, since working that out on top of its large frame would double the try's stack.
func (t *try) openSlot(spec graph.Effect, input string) (*slot, error) {
	if err := t.admit(spec); err != nil {
		return nil, err
	}
	r, s := t.run, &slot{try: t}
	id := record.EffectID(r.job.Namespace, r.graph.Name, r.job.ID, t.path, spec.Name)
	var err error
	if slices.ContainsFunc(t.earlier, func(e trace) bool { return e.name == spec.Name }) {
		// The loop may be in a commit, so even a read can wait for the store.
		err = t.store(func() error {
			return r.onLoop(func(l *loop) (err error) {
				s.record, s.own, err = l.records.Effect(id)
				return err
			})
		})
	}
	if err != nil {
		return nil, err
	}
	var sharedID string
	s.skipped = s.record.Skipped
	switch own := s.record; {
	case own.Erased: // an operator may have given it a result through another job
		sharedID = own.Shared
	case own.State == record.EffectDone:
	case own.State == record.EffectStarted: // an open call keeps its key, whatever the node says now
		sharedID = own.Shared
	case spec.BusinessKey != "":
		sharedID = record.SharedID(r.job.Namespace, spec.BusinessKey)
	case s.own == nil || own.Shared != "":
		s.record = record.Effect{Input: input}
	}
	if sharedID != "" {
		err = s.readShared(id, sharedID, spec)
	}
	s.record.ID, s.record.Name, s.record.Node, s.record.Path = id, spec.Name, t.name, t.path
	s.record.Secret = s.record.Secret || spec.Secret
	if err == nil && s.record.State == record.EffectDone && s.shared != nil && !s.record.Undoing {
		err = s.commit()
	}
	return s, err
}

func (s *slot) readShared(id, sharedID string, spec graph.Effect) error {
	t, r := s.try, s.try.run
	err := t.store(func() (err error) {
		s.shared, err = r.Store.SwapShared(r.ctx, sharedID, nil, nil, 0)
		return r.haltOn(err)
	})
	if err != nil {
		return err
	}
	var e record.Effect
	if s.record.State == record.EffectStarted || s.record.Erased {
		e = s.record // which stands if the shared record has expired, since it may have held this call's result
	}
	if s.shared != nil {
		if e, err = record.ParseShared(s.shared); err != nil {
			return err
		}
		s.foreign = e.ID != id || e.Input != r.inputDigest()
		e.Borrowed, e.Undoing = s.foreign, e.Undoing && s.foreign
		if own := s.record.Offer; e.Offer != nil && (own == nil || own.ID != e.Offer.ID) {
			if e.Offer = nil; !s.foreign { // the job that made it is gone, and had this one's id
				e.Deadline = t.Now()
			}
		}
		same := record.NodeOf(e.Path) == record.NodeOf(t.path) && e.Name == spec.Name && record.InUndo(e.Path) == record.InUndo(t.path)
		if e.Job == r.job.ID && !same {
			return structural("its business key is also that of effect %q in node %q; give each effect its own", e.Name, e.Node)
		}
		// Neither another undo nor a call from before this task's work can have taken that back.
		forOtherWork := record.InUndo(t.path) && (record.InUndo(e.Path) || e.First.Before(t.scope.undoneAt))
		if forOtherWork && s.foreign && e.State == record.EffectDone && s.record.State != record.EffectStarted {
			e = e.Freed()
		}
	}
	e.Shared, e.Input, e.Keep = sharedID, r.inputDigest(), cmp.Or(spec.Retention, defaultRetention)
	s.record = e
	return nil
}

// write stores what a decision asks for. taken means that an intent came too late for its business key.
func (s *slot) write(w effectWrite) (taken bool, err error) {
	if w == keep {
		return false, nil
	}
	if s.record.Arguments = ""; s.record.State == record.EffectStarted && !s.foreign {
		s.try.update(func(r *tried) { s.record.Arguments = r.arguments })
	}
	switch w {
	case storeIntent, storeNewKey, extendIntent:
		return s.claim()
	case markInDoubt, markRenamed, markToAsk, storeCopy:
		return false, s.commit()
	case markSkipped:
		return false, s.skip()
	}
	if s.record.Token == "" { // release 1 gave a keyed call none
		return false, s.commit()
	}
	return false, s.replaceIntent()
}

// commit stores the record with the job, under the lease.
func (s *slot) commit() error {
	return s.try.store(func() error {
		s.setOpen(false)
		next := s.record.Record()
		if bytes.Equal(next.Value, s.own) {
			return nil // writing it again could overwrite an outcome that the call's owner has just recorded
		}
		// The try waits meanwhile, so the loop may read the slot.
		if err := s.try.run.commitForTry(record.Batch{Put: []record.Record{next}}, func(l *loop) { l.ledger.track(&s.record) }); err != nil {
			return err
		}
		s.own = next.Value
		return nil
	})
}

// skip stores that an open call is passed over. A business key's record then expires as any other.
func (s *slot) skip() error {
	t, known := s.try, s.skipped
	if err := s.commit(); err != nil || known {
		return err
	}
	e := events.Event{Kind: events.EffectUnknown, Node: t.name, Message: s.record.Name}
	if t.run.post(func(l *loop) { l.note(e) }); s.record.Shared == "" || s.foreign {
		return nil
	}
	return t.store(func() error {
		_, err := s.swapShared(t.run.ctx)
		return t.run.haltOn(err)
	})
}

// claim stores an intent, with the job first, so that no shared intent lacks a job that shows it.
func (s *slot) claim() (taken bool, err error) {
	r := s.try.run
	s.record.Token = rand.Text()
	if s.record.Shared != "" {
		s.record.Job = r.job.ID
	}
	if err := s.commit(); err != nil || s.record.Shared == "" {
		return false, err
	}
	var won bool
	err = s.try.store(func() (err error) {
		won, err = s.swapShared(r.ctx)
		return r.haltOn(err)
	})
	return !won, err
}

// sync waits until an unkeyed intent is durable. If a keyed one is lost, its key still guards the call.
func (s *slot) sync() error {
	if s.record.Mode == graph.Keyed {
		return nil
	}
	r := s.try.run
	return s.try.store(func() error { return r.haltOn(r.Store.Sync(r.ctx, s.record.Shared)) })
}

func (s *slot) swapShared(ctx context.Context) (won bool, err error) {
	next := s.record.SharedValue()
	now, err := s.try.run.Store.SwapShared(ctx, s.record.Shared, s.shared, next, s.record.Retention())
	if won = bytes.Equal(now, next); won {
		s.shared = next
	}
	return won, err
}

// replaceIntent records a call's outcome. The intent's token shows who owns the call, so this
// needs no lease and no commit: it works when the try was abandoned, and after the run has ended.
func (s *slot) replaceIntent() error {
	entered := false
	err := s.try.store(func() error {
		entered = true
		return s.swapOutcome()
	})
	if !entered {
		if failed := s.swapOutcome(); failed != nil {
			return failed
		}
	}
	return err
}

func (s *slot) swapOutcome() error {
	r, e, intent := s.try.run, new(s.record), s.own
	next := e.Record()
	s.setOpen(false)
	ctx := context.WithoutCancel(r.ctx)
	if e.Shared != "" {
		if _, err := s.swapShared(ctx); err != nil {
			return r.haltOn(err)
		}
	}
	if err := r.Store.SwapEffect(ctx, next.Key, intent, next.Value); err != nil {
		return r.haltOn(err)
	}
	s.own = next.Value
	r.post(func(l *loop) {
		if bytes.Equal(l.records[next.Key], intent) {
			l.keep(record.Batch{Put: []record.Record{next}})
			l.ledger.track(e)
		}
	})
	return nil
}

// openCall has gone out, and has no outcome on record.
type openCall struct {
	slot     *slot
	mode     graph.Mode
	deadline time.Time
}

// setOpen tells the try whether this effect's call is out with no outcome recorded.
func (s *slot) setOpen(open bool) {
	t := s.try
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.open = slices.DeleteFunc(t.open, func(c openCall) bool { return c.slot == s }); open {
		t.open = append(t.open, openCall{s, s.record.Mode, s.record.Deadline})
	}
}
