package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
)

// Sub names a graph to call.
type Sub struct {
	Name string
	// Graph, if set, is used in place of the worker's highest version of Name.
	Graph *Graph
	// Fresh starts a new thread after each failure, in place of resuming.
	Fresh bool
}

// Call runs a subgraph from its own checkpoint and returns its output. input is
// used when a thread begins. A node can call one subgraph.
func (t *Try) Call(ctx context.Context, sub Sub, input json.RawMessage) (output json.RawMessage, err error) {
	if t.again("subgraph") {
		return nil, structural("a node can call one subgraph")
	}
	err = t.enter(func() error {
		child, err := t.openChild(sub, input)
		if err == nil {
			output, err = child.run(ctx)
		}
		return err
	})
	return output, err
}

func (t *Try) openChild(sub Sub, input json.RawMessage) (*frame, error) {
	parent := t.step.f
	r := parent.r
	inner := sub.Graph != nil && sub.Graph.Inner
	if !inner && parent.depth >= parent.limits.Depth {
		return nil, structural("subgraphs reached the depth limit of %d", parent.limits.Depth)
	}
	var stored cursor
	if _, err := r.read(prefixCursor+t.path, &stored); err != nil {
		return nil, err
	}
	g := r.child(sub, stored.Version)
	if g == nil {
		return nil, MissingGraph(sub.Name, stored.Version)
	}
	f := &frame{
		r: r, graph: g, parent: parent, path: t.path, label: t.name + "/", depth: parent.depth + 1,
		round: parent.round + "." + strconv.Itoa(t.record.Attempts),
		retry: g.Retry.Inherit(r.Retry), limits: g.Limits.Inherit(parent.limits),
	}
	if inner {
		f.depth, f.retry = parent.depth, g.Retry.Inherit(parent.retry)
	}
	found, err := f.load()
	if err != nil {
		return nil, err
	}
	next := cursor{Restarts: t.record.Restarts}
	if found {
		if !sub.Fresh || f.cursor.Restarts == t.record.Restarts {
			f.interrupted = t.interrupted // a thread that begins now has made no call
			return f, nil
		}
		next.Thread = f.cursor.Thread + 1
	}
	state, err := f.parseInput(input)
	if err != nil {
		return nil, err
	}
	if err := f.begin(state, next); err != nil {
		return nil, err
	}
	// Stored at once: it pins the version and the input before any effect uses them.
	b := f.take()
	b.Progress = false
	return f, r.commit(b)
}

// child finds a subgraph at the version that it began with, if it has begun.
func (r *run) child(sub Sub, version int) *Graph {
	if g := sub.Graph; g != nil && (version == 0 || version == g.Version) {
		return g
	}
	return r.Graphs.Find(sub.Name, version)
}

// MissingGraph is the error for a graph that a worker lacks. Version 0 means any.
func MissingGraph(name string, version int) error {
	if version == 0 {
		return &missing{fmt.Sprintf("graph %q", name)}
	}
	return &missing{fmt.Sprintf("version %d of graph %q", version, name)}
}
