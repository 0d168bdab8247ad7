package engine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/cairn/cairn/internal/jsonx"
)

// settleLimit bounds how long the owner of a call tries to record its outcome.
const settleLimit = time.Hour

// slot is one effect's place in the ledger: a record with the job and, for a
// business key, a shared one. The shared record decides; the job's own copy is
// how its operators find it.
type slot struct {
	r      *run
	try    *Try
	effect Effect
	entry  Entry
	rival  bool // another job or thread made the call that entry describes

	own, shared []byte // the records as last read or written
}

func (t *Try) openSlot(e Effect) (*slot, error) {
	t.mu.Lock()
	closed, signal := t.closed, t.signal
	t.mu.Unlock()
	switch {
	case closed:
		return nil, errOver
	case signal != nil: // the node dropped the error of an Ask or a Sleep, and must not act before either ends
		return nil, signal
	case t.again(prefixEffect + e.Name):
		return nil, structural("effect %q is used twice in one try; give each effect its own name", e.Name)
	case e.Mode == Reconcile && e.Reconcile == nil:
		return nil, structural("effect %q has no way to reconcile", e.Name)
	}

	r := t.step.f.r
	s := &slot{r: r, try: t, effect: e}
	id := digest("effect", r.job.Namespace, r.graph.Name, r.job.ID, t.path, e.Name)
	var err error
	r.mu.Lock()
	s.own = r.records[prefixEffect+id]
	s.entry, err = r.records.entry(prefixEffect + id)
	r.mu.Unlock()
	if err != nil {
		return nil, err
	}
	if e.BusinessKey != "" && s.entry.State != EffectDone {
		err = s.readShared(id)
	}
	s.entry.ID, s.entry.Name, s.entry.Node, s.entry.Path = id, e.Name, t.name, t.path
	if err == nil && s.entry.State == EffectDone && s.shared != nil {
		err = s.note()
	}
	return s, err
}

func (s *slot) readShared(id string) error {
	r := s.r
	sharedID := digest("business", r.job.Namespace, s.effect.BusinessKey)
	if err := s.try.store(func() (err error) {
		s.shared, err = r.Store.SwapShared(r.outer, sharedID, nil, nil, 0)
		return s.storeError(err)
	}); err != nil {
		return err
	}
	s.entry = Entry{}
	if s.shared != nil {
		if err := json.Unmarshal(s.shared, &s.entry); err != nil {
			return damaged("the record of a business key: %v", err)
		}
		if !s.entry.complete() {
			return damaged("the record of a business key is incomplete")
		}
		s.rival = s.entry.ID != id
		if s.entry.Job == r.job.ID && nodeOf(s.entry.Path)+s.entry.Name != nodeOf(s.try.path)+s.effect.Name {
			return structural("its business key is also that of effect %q in node %q; give each effect its own", s.entry.Name, s.entry.Node)
		}
	}
	s.entry.Shared, s.entry.Keep = sharedID, cmp.Or(s.effect.Retention, defaultRetention)
	return nil
}

// nodeOf returns the id of the node at the end of a task's path.
func nodeOf(path string) string {
	id := []byte(path)
	id = id[bytes.LastIndexByte(id, ':')+1:]
	id, _, _ = bytes.Cut(id, []byte("#"))
	return string(id)
}

func (s *slot) storeError(err error) error {
	if err != nil {
		return s.r.stop(err)
	}
	return nil
}

// note stores the entry with the job, under the lease.
func (s *slot) note() error {
	return s.try.store(func() error {
		s.setOpen(false)
		raw := jsonx.Must(s.entry)
		if bytes.Equal(raw, s.own) {
			return nil // writing it again could bury an outcome that the call's owner has just recorded
		}
		if err := s.r.commit(Batch{Put: []Record{{prefixEffect + s.entry.ID, raw}}}); err != nil {
			return err
		}
		s.own = raw
		s.r.track(s.entry)
		return nil
	})
}

// claim stores an intent. It waits if another job took the business key first.
func (s *slot) claim() error {
	if s.entry.Shared != "" {
		s.entry.Job = s.r.job.ID
	}
	if err := s.note(); err != nil || s.entry.Shared == "" {
		return err
	}
	var won bool
	if err := s.try.store(func() (err error) {
		won, err = s.swapShared(s.r.outer)
		return s.storeError(err)
	}); err != nil || won {
		return err
	}
	s.entry.State = EffectClear
	return cmp.Or(s.note(), s.try.raise(&parked{until: s.r.Now().Add(rivalWait)}))
}

func (s *slot) swapShared(ctx context.Context) (won bool, err error) {
	next := jsonx.Must(s.entry)
	now, err := s.r.Store.SwapShared(ctx, s.entry.Shared, s.shared, next, s.entry.Retention())
	if won = bytes.Equal(now, next); won {
		s.shared = next
	}
	return won, err
}

// Retention is how long a business key's record is kept. One in doubt is kept for ever.
func (e Entry) Retention() time.Duration {
	if e.InDoubt() {
		return 0
	}
	return e.Keep
}

// conclude records what is now known. The owner of an intent may do so even
// when its try was abandoned or its lease is gone.
func (s *slot) conclude(state EffectState, result json.RawMessage) error {
	intent := s.entry.Token != "" && s.entry.State == EffectStarted
	s.entry.State, s.entry.Result = state, result
	if !intent {
		return s.note()
	}
	r, key, raw := s.r, prefixEffect+s.entry.ID, jsonx.Must(s.entry)
	ran := false
	settle := func() error {
		ran = true
		s.setOpen(false)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.outer), settleLimit)
		defer cancel()
		if s.entry.Shared != "" {
			if _, err := s.swapShared(ctx); err != nil {
				return r.stop(err)
			}
		}
		if err := r.Store.Settle(ctx, key, s.own, raw); err != nil {
			return r.stop(err)
		}
		r.mu.Lock()
		current := bytes.Equal(r.records[key], s.own)
		if current {
			r.records[key] = raw
		}
		r.mu.Unlock()
		if s.own = raw; current {
			r.track(s.entry)
		}
		return nil
	}
	err := s.try.store(settle)
	if !ran {
		err = cmp.Or(settle(), err)
	}
	return err
}

// setOpen tells the try whether this effect's call is out with no outcome recorded.
func (s *slot) setOpen(open bool) {
	t := s.try
	t.mu.Lock()
	defer t.mu.Unlock()
	if !open {
		delete(t.open, s.entry.ID)
		return
	}
	if t.open == nil {
		t.open = map[string]Entry{}
	}
	t.open[s.entry.ID] = s.entry
}

// leftOpen deals with the calls that a try left without an outcome, and returns
// when those that can be reconciled can no longer land. A keyed call that was
// abandoned or panicked has no record yet. It gets one, or a handler would
// compensate for a call that may have gone through.
func (r *run) leftOpen(open map[string]Entry) (unsettled time.Time, err error) {
	for _, e := range open {
		switch {
		case e.Mode == Reconcile && e.Deadline.After(unsettled):
			unsettled = e.Deadline
		case e.Mode == Keyed && e.State != EffectStarted:
			e.State = EffectStarted
			if err := r.commit(Batch{Put: []Record{e.Record()}}); err != nil {
				return unsettled, err
			}
			r.track(e)
		}
	}
	return unsettled, nil
}
