package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"strconv"

	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graph/policy"
	"github.com/cairn/cairn/internal/record"
)

// Call has the loop run the subgraph's frame, and waits for it to end.
func (t *try) Call(ctx context.Context, sub graph.Sub, input json.RawMessage) (output json.RawMessage, err error) {
	if t.again("subgraph") {
		return nil, structural("a node can call one subgraph")
	}
	t.run.Account.Release(&t.hold) // or the subgraph's tries could wait for it for ever
	err = t.enter(func() error {
		var acted bool
		o := t.run.request(func(l *loop, reply func(outcome)) {
			l.startChild(ctx, t, sub, input, func(o outcome) {
				acted = l.ledger.acted(t.path)
				reply(o)
			})
		})
		t.mu.Lock()
		defer t.mu.Unlock()
		t.acted = t.acted || acted
		output = o.output
		return o.asError()
	})
	return output, err
}

func (l *loop) startChild(ctx context.Context, caller *try, sub graph.Sub, input json.RawMessage, ended func(outcome)) {
	f, o := l.loadChild(caller, sub)
	if !o.ends() && caller.settling && (f.State == nil || len(f.Cursor.Due) > 0) {
		o = goesNoFurther // its own tasks have been settled
	}
	if o.ends() {
		ended(o)
		return
	}
	next := record.Cursor{Restarts: caller.restarts}
	if f.State != nil {
		// A new thread would repeat an open call under a new key, so this retry resumes.
		if sub.Fresh && f.Cursor.Restarts != next.Restarts && l.unsettled(f.Path, "") {
			f.Cursor.Restarts = next.Restarts
			l.ride(f.Position())
		}
		if !sub.Fresh || f.Cursor.Restarts == next.Restarts || caller.settling {
			if o := l.carryOver(f); o.ends() {
				ended(o)
				return
			}
			f.unrecorded = caller.unrecorded // a thread that begins now has made no call
			l.start(ctx, f, ended)
			return
		}
		next.Thread = f.Cursor.Thread + 1
	}
	l.learnSecrets(f.graph, input)
	state, err := f.parseInput(input)
	if err != nil {
		ended(failedWith(err))
		return
	}
	l.begin(f, state, next)
	// Stored at once: it pins the version and the input before any effect uses them.
	b := f.Take()
	b.Progress = false
	l.write(b, func(err error) {
		if err != nil {
			ended(stoppedBy(err))
			return
		}
		l.start(ctx, f, ended)
	})
}

func (l *loop) loadChild(caller *try, sub graph.Sub) (*frame, outcome) {
	parent := caller.scope
	inner := sub.Graph != nil && sub.Graph.Inner
	if !inner && parent.depth >= parent.limits.Depth {
		return nil, failedWith(structural("subgraphs reached the depth limit of %d", parent.limits.Depth))
	}
	stored, err := l.records.Cursor(caller.path)
	if err != nil {
		return nil, failedWith(err)
	}
	version := cmp.Or(stored.Version, sub.Version)
	if sub.Graph == nil {
		version = cmp.Or(version, l.job.Subgraphs[sub.Name])
	}
	g := l.Graphs.Child(sub, version)
	if g == nil {
		return nil, missingGraph(sub.Name, version)
	}
	s := &scope{
		job: parent.job, graph: g, parent: parent, label: caller.name + "/", depth: parent.depth + 1,
		round: parent.round + "." + strconv.Itoa(caller.info.Attempt-1),
		retry: policy.Inherit(g.Retry, l.Retry), limits: g.Limits.Inherit(parent.limits), keeps: g.KeepSteps || parent.keeps,
		undoable: caller.info.Undoable, undoing: parent.undoing, undoneAt: parent.undoneAt, deadline: clock.Earlier(parent.deadline, caller.tried.deadline),
	}
	if inner {
		s.depth, s.retry = parent.depth, policy.Inherit(g.Retry, parent.retry)
	}
	f, err := l.load(caller.path, s)
	if err != nil {
		return nil, failedWith(err)
	}
	return f, outcome{}
}
