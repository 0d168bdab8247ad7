package engine

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/names"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/progress"
)

// A wait is on record with its job before its mailbox has it. A signal is on record with the job before the mailbox
// lets it go. So a crash between any two steps leaves the signal in one of the two places, for the same wait.

// onItsWay is how soon a wait that is past its expiry looks again, if a signal that was sent in time may yet come.
const onItsWay = time.Second

func (t *try) Receive(w graph.Wait) (signal graph.Signal, err error) {
	w.Key = cmp.Or(w.Key, t.run.job.ID)
	if problem := waitProblem(w); problem != nil {
		return signal, problem
	} else if t.again("wait " + w.Name) {
		return signal, structural("it waits for a signal twice under the name %q; give each wait its own", w.Name)
	}
	var ended record.SignalWait
	if err := t.store(func() (err error) {
		ended, err = t.receive(w)
		return err
	}); err != nil {
		return signal, err
	}
	if ended.Signal != nil {
		return *ended.Signal, nil
	} else if w.Optional {
		return graph.Signal{Key: w.Key}, nil
	}
	err = failure.New(failure.Expired, "no signal "+strings.Join(w.Signals, " or ")+" came in time")
	t.update(func(*tried) { t.effectErrors = append(t.effectErrors, effectError{"wait " + w.Name, err}) })
	return signal, err
}

func waitProblem(w graph.Wait) error {
	if i := slices.IndexFunc(w.Signals, func(name string) bool { return !names.Valid(name) }); i >= 0 {
		return structural("bad signal name %.140q: %s", w.Signals[i], names.Rule)
	} else if len(w.Signals) == 0 {
		return structural("a wait needs the name of a signal")
	} else if timed := !w.Until.IsZero(); w.Expires < 0 || w.Expires > 0 && timed || w.Optional && w.Expires == 0 && !timed {
		return structural("a wait expires either after a length above zero or at a time, and its default needs one of them")
	} else if err := names.CheckText("signal key", w.Key); err != nil {
		return invalid("%v", err)
	}
	return nil
}

// receive returns the wait once it has ended, and otherwise an interrupt.
func (t *try) receive(spec graph.Wait) (record.SignalWait, error) {
	r, attempt := t.run, t.attempt()
	w := record.NewSignalWait(r.job.ID, t.path, spec, t.Now())
	var stored record.SignalWait
	if err := r.onLoop(func(l *loop) (err error) {
		w.Edits, w.Replays = l.budget.Edits, l.budget.Replays
		stored, err = l.records.SignalWait(w.At)
		return err
	}); err != nil {
		return w, err
	}
	// What came for a wait counts, whatever a deploy has said since. Only an edit can make it another order's.
	stands := stored.ID != "" && (stored.Key == w.Key || stored.Edits == w.Edits)
	// A try that failed of the expiry is followed by a new wait. Any other that saw it may have acted on it.
	waitsAgain := stored.Expired != attempt && slices.Contains(t.returnedBefore, "wait "+spec.Name)
	switch {
	case stands && stored.Signal != nil:
		return stored, t.withdraw(stored)
	case stands && stored.Expired != "" && !waitsAgain:
		return stored, nil
	case t.settling:
		return w, goesNoFurther.asError()
	case stands && stored.Open() && stored.ID != w.ID:
		if old, err := t.take(stored, ""); old.Signal != nil || outcomeOf(err).status != Paused {
			return old, err
		}
	}
	// A length counts from when the wait began. A replay renews it, as it does the job's deadline.
	if stands && stored.Open() && stored.Replays == w.Replays && spec.Expires > 0 && !stored.Expires.IsZero() {
		w.Expires = stored.Expires
	}
	if !bytes.Equal(w.Record().Value, stored.Record().Value) {
		if err := cmp.Or(t.storeWait(w, events.Event{}), t.withdrawReplaced(stored, w)); err != nil {
			return w, err
		}
	}
	return t.take(w, attempt)
}

// take looks into the mailbox. With no attempt, the wait cannot expire.
func (t *try) take(w record.SignalWait, attempt string) (_ record.SignalWait, err error) {
	r, due := t.run, attempt != "" && !w.Expires.IsZero() && !t.Now().Before(w.Expires)
	expired := due
	if r.Mail != nil {
		if w.Signal, expired, err = r.Mail.Take(r.ctx, r.job.ID, w, due); err != nil {
			return w, r.haltOn(err)
		}
	}
	switch now := t.Now(); {
	case w.Signal != nil:
		if err := t.storeWait(w, events.Event{Kind: events.Signalled, Node: t.name, Message: w.Signal.Name + ", with the id " + w.Signal.ID}); err != nil {
			return w, err
		}
		return w, cmp.Or(r.haltOn(r.Store.Sync(r.ctx, "")), t.withdraw(w))
	case expired:
		w.Expired = attempt
		return w, t.storeWait(w, events.Event{Kind: events.WaitExpired, Node: t.name})
	case due:
		return w, waitsFor(progress.Wait{Reason: progress.Outage, Until: now.Add(onItsWay)}, now).asError()
	}
	return w, outcome{status: Paused, until: w.Expires}.asError()
}

// storeWait commits a wait, with the event of its end if it has one.
func (t *try) storeWait(w record.SignalWait, e events.Event) error {
	return t.run.commitForTry(record.Batch{Put: []record.Record{w.Record()}}, func(l *loop) {
		if l.trackWait(w); e.Kind != "" {
			l.note(e)
		}
	})
}

func (t *try) withdraw(w record.SignalWait) error {
	if t.run.Mail == nil || t.run.ctx.Err() != nil {
		return cutOffBy(t.run.ctx).asError()
	}
	return t.run.haltOn(t.run.Mail.Withdraw(t.run.ctx, w))
}

// withdrawReplaced is for a wait whose key or names an edit or a deploy has changed.
func (t *try) withdrawReplaced(old, w record.SignalWait) error {
	if old.ID == "" || old.ID == w.ID {
		return nil
	}
	return t.withdraw(old)
}
