package worker

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
)

const (
	// lookEvery is how late a worker learns of a ticket that another has made ready, or whose time has come.
	lookEvery = 100 * time.Millisecond
	// A worker with no graph that admits looks seldom, for the jobs of an earlier deploy.
	lookSeldom = 2 * time.Second
	// settlePatience is how long a message that holds tickets up is left to the worker that has fetched it.
	settlePatience = 100 * time.Millisecond
	// settleFor bounds the time spent on one graph, so that the others and the timers get theirs.
	settleFor = 50 * time.Millisecond
)

// admission is a worker's view of the tickets.
type admission struct {
	w *Worker
	// takers has those of this worker's lanes. It never changes once the worker runs.
	takers   map[wire.Lane]*taker
	backlogs atomic.Pointer[store.Backlogs]
	applied  chan struct{}
	// stale says that the job stream may have been made anew.
	stale atomic.Bool

	stream    jetstream.Stream
	frontiers map[string]*frontier
}

// frontier is how far a graph's messages are known to be admitted.
type frontier struct {
	through uint64
	moved   time.Time // zero while no ticket is held up
	helping bool      // the last message was admitted early
	// lacking has the versions that no worker had when their messages were passed. Once one has, those may yet join lines.
	lacking []int
}

func (a *admission) backlog(lane wire.Lane) store.Backlog {
	if all := a.backlogs.Load(); all != nil {
		return (*all)[lane]
	}
	return store.Backlog{}
}

func (a *admission) forget() { a.stale.Store(true) }

func (a *admission) settleSoon() { nudge(a.applied) }

func (a *admission) ready(lane wire.Lane) {
	if t := a.takers[lane]; t != nil {
		nudge(t.ready)
	}
}

func nudge(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// watch settles pending tickets, and tells the takers of ready ones, until ctx ends.
func (a *admission) watch(ctx context.Context) {
	var settled store.Sequences
	for pause := time.Duration(0); ctx.Err() == nil; {
		backlogs, pending, err := a.w.store.Look(ctx, settled)
		if a.w.stopIfLasting("", err); err != nil {
			return
		}
		a.backlogs.Store(&backlogs)
		for lane, b := range backlogs {
			if b.Ready > 0 {
				a.ready(lane)
			}
		}
		var moved bool
		if settled, moved, err = a.advance(ctx, pending); err != nil && ctx.Err() == nil && a.w.config.NATS.IsConnected() {
			a.w.outageLog.Warn().Err(err).Msg("cannot tell whose turn it is from the job stream; jobs with an order wait")
		}
		idle, applied := lookSeldom, a.applied
		switch {
		case moved:
			pause = 0
			continue
		case len(pending) > 0:
			// An ack takes a moment to reach the stream.
			pause, applied = min(max(2*pause, time.Millisecond/2), lookEvery/4), nil
			idle = pause
		case a.w.admits || len(backlogs) > 0:
			idle = lookEvery
		}
		select {
		case <-applied:
		case <-time.After(idle):
		case <-ctx.Done():
		}
	}
}

// advance returns the sequences up to which some pending tickets can be settled, and whether that is news.
func (a *admission) advance(ctx context.Context, pending store.Sequences) (settled store.Sequences, moved bool, failed error) {
	if a.stale.Swap(false) {
		a.stream, a.frontiers = nil, map[string]*frontier{}
	}
	settled = store.Sequences{}
	for graph, f := range a.frontiers {
		if pending[graph] == 0 {
			f.moved, f.helping = time.Time{}, false
		}
	}
	for graph, last := range pending {
		f := a.frontiers[graph]
		if f == nil || slices.ContainsFunc(f.lacking, func(version int) bool { return a.w.anyoneHas(graph, version, true) }) {
			f = &frontier{}
			a.frontiers[graph] = f
		}
		before := f.through
		failed = errors.Join(failed, a.walk(ctx, graph, f, last))
		settled[graph], moved = f.through, moved || f.through > before || f.through >= last
	}
	return settled, moved, failed
}

// walk moves a frontier towards a sequence that was in the stream before it was called.
func (a *admission) walk(ctx context.Context, graph string, f *frontier, last uint64) (err error) {
	h, began := a.w.handover, time.Now()
	if !h.Conn.IsConnected() {
		return nats.ErrDisconnected
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if a.stream == nil {
		if a.stream, err = h.JS.Stream(ctx, h.Namespace.JobsStream()); err != nil {
			return wire.StreamError(h.Namespace.JobsStream(), err)
		}
	}
	for f.through < last && time.Since(began) < settleFor {
		msg, err := h.NextOfGraph(ctx, a.stream, graph, f.through+1)
		switch {
		case err != nil:
			return wire.WithDenial(h.Conn, err)
		case msg == nil || msg.Sequence > last:
			*f = frontier{through: last, lacking: f.lacking}
			return nil
		case f.moved.IsZero():
			f.moved = began
		}
		// Patience begins anew when others admit messages, but not for a gap that lies among those which nobody does.
		if f.through < msg.Sequence-1 && !f.helping {
			f.moved = began
		}
		f.through, f.helping = msg.Sequence-1, time.Since(f.moved) >= settlePatience
		if !f.helping {
			return nil
		}
		if passed, err := a.w.admitEarly(a.stream, msg, f); !passed || err != nil {
			return wire.WithDenial(h.Conn, err)
		}
		f.through = msg.Sequence
	}
	return nil
}
