package sim

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
)

// Moment is a point in a job's life. The zero Moment is just before its start.
type Moment struct {
	// Node is for when a visit of that node is committed, and Call for when an effect of that node or task has its call out.
	Node, Call string
	// After is on the job's clock, from its start.
	After time.Duration
	// Awaited is for when a wait would take the cue's signal.
	Awaited bool
}

func (m Moment) String() string {
	switch {
	case m.Node != "":
		return fmt.Sprintf("after node %q", m.Node)
	case m.Call != "":
		return fmt.Sprintf("during a call of node %q", m.Call)
	case m.Awaited:
		return "when the job waits for it"
	}
	return "after " + m.After.String()
}

// Cue is a signal that is sent at a moment or, with no signal, a cancel.
type Cue struct {
	At     Moment
	Signal *graph.Signal // under the job's id if it has no key
}

func (c Cue) String() string {
	if c.Signal == nil {
		return "the cancel " + c.At.String()
	}
	return fmt.Sprintf("signal %q under the key %q, to be sent %s,", c.Signal.Name, c.Signal.Key, c.At)
}

// SignalID is the id of the signal at an index of a job's cues, unless it has one of its own.
func SignalID(index int) string { return "signal-" + strconv.Itoa(index+1) }

// schedule takes the job's cues, and gives each signal its key and an id.
func (w *world) schedule(cues []Cue) {
	for i, c := range cues {
		if c.Signal != nil {
			c.Signal = &graph.Signal{Name: c.Signal.Name, Key: cmp.Or(c.Signal.Key, w.Job.ID), ID: cmp.Or(c.Signal.ID, SignalID(i)), Data: c.Signal.Data}
		}
		w.cues = append(w.cues, c)
	}
}

// cue carries out those that are due, in order, and reports whether there were any.
func (w *world) cue(due func(Cue) bool) bool {
	w.mu.Lock()
	var now []Cue
	w.cues = slices.DeleteFunc(w.cues, func(c Cue) bool {
		if due(c) {
			now = append(now, c)
			return true
		}
		return false
	})
	w.mu.Unlock()
	for _, c := range now {
		if c.Signal == nil {
			w.cancel()
			continue
		}
		c.Signal.SentAt = w.readClock()
		w.mail.Send(*c.Signal)
		w.mu.Lock()
		w.sent, w.newMail = append(w.sent, *c.Signal), true
		w.mu.Unlock()
	}
	return len(now) > 0
}

func (m Moment) timed() bool { return m == Moment{After: m.After} }

// cueTimed carries out the cues whose time has come.
func (w *world) cueTimed() {
	elapsed := w.readClock().Sub(w.Job.Started)
	w.cue(func(c Cue) bool { return c.At.timed() && c.At.After <= elapsed })
}

// nextTimed is when the next such cue is due, or zero.
func (w *world) nextTimed() (next time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, c := range w.cues {
		if c.At.timed() {
			next = clock.Earlier(next, w.Job.Started.Add(c.At.After))
		}
	}
	return next
}

// cueAwaited sends the first signal that an open wait would take, after those that stand before it.
func (w *world) cueAwaited(waits []record.SignalWait) bool {
	w.mu.Lock()
	cues := slices.Clone(w.cues)
	w.mu.Unlock()
	last := slices.IndexFunc(cues, func(c Cue) bool {
		return c.At.Awaited && slices.ContainsFunc(waits, func(wait record.SignalWait) bool { return Ends(*c.Signal, wait) })
	})
	return w.cue(func(c Cue) bool { return c.At.Awaited && slices.Contains(cues[:last+1], c) })
}

// signalEarly sends the signals that are still to be awaited, and every signal so far again under its id.
func (w *world) signalEarly() {
	w.cue(func(c Cue) bool { return c.At.Awaited })
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range w.sent {
		w.mail.Send(s)
	}
}

// takeNews reports whether a signal has been sent since it was last asked, as a store would by waking the job.
func (w *world) takeNews() (news bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	news, w.newMail = w.newMail, false
	return news
}

// cancel does what a store does: it stops the run, and leaves the job either ended or to be undone.
func (w *world) cancel() {
	records := w.Memory.Records()
	if records.Ends() != "" {
		return
	} else if records[record.KeyUndoes] != nil {
		w.Memory.Apply(record.End(events.Cancelled, "", w.readClock()))
	} else {
		w.cancelled.Store(true)
	}
	if stop := w.stopShift.Load(); stop != nil {
		w.store.cancelled.Store(true)
		(*stop)(record.ErrCancelled)
	}
}

// enqueue is an engine.Enqueue that only notes the child.
func (w *world) enqueue(ctx context.Context, _, _ string, child graph.Child) error {
	if w.admit != nil {
		if err := w.admit(ctx, child); err != nil {
			return err
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.ContainsFunc(w.children, func(other graph.Child) bool { return other.ID == child.ID }) {
		w.children = append(w.children, child)
	}
	return nil
}
