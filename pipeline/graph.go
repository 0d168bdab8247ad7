// Package pipeline builds graphs in Go.
//
// A graph's state is a struct that encodes as a JSON object, and a node is a
// function that edits a private copy of it. Cairn stores what the node changed.
// Nodes that run side by side may write the same field if its tag says how:
//
//	Notes []string       `json:"notes" merge:"append"` // each node's additions
//	Total int64          `json:"total" merge:"sum"`    // each node's change
//	Seen  map[string]int `json:"seen" merge:"merge"`   // each node's keys
//
// A node can run more than once: after a failure, a crash or a pause it starts
// again from its top. Put calls that change the world in package idempotency's Do.
//
// Mistakes in a graph are reported by [Graph.Check], which workers and
// [Graph.Run] call for you. A graph cannot be changed once it has been checked.
package pipeline

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/bridge"
	"github.com/cairn/cairn/internal/engine"
)

// AnyGraph is a [*Graph] of any state type.
type AnyGraph interface{ source }

type (
	source = engine.Source
	handle = engine.Handle
)

// Graph is a set of nodes over the state S. Once built, it is safe for concurrent use.
type Graph[S any] struct {
	handle
	def *definition
}

// definition is the part of a graph that does not depend on its state type.
type definition struct {
	graph    *engine.Graph
	children []*definition
	mistakes []error
	// checks find the mistakes that show only when the graph is complete.
	checks []func()

	sealed  atomic.Bool
	compile func() error
}

// New returns an empty graph. Its name uses A-Z a-z 0-9 _ and -.
func New[S any](name string, options ...GraphOption) *Graph[S] {
	d := &definition{graph: &engine.Graph{Name: name}}
	d.compile = sync.OnceValue(func() error {
		for _, check := range d.checks {
			check()
		}
		d.sealed.Store(true)
		return cmp.Or(errors.Join(d.mistakes...), d.graph.Compile())
	})
	if err := describeState[S](d.graph); err != nil {
		d.mistake("", "%v", err)
	}
	for _, option := range options {
		option.applyGraph(d.graph)
	}
	return &Graph[S]{handle: engine.NewHandle(sync.OnceValues(d.build)), def: d}
}

// build compiles the graph and those that it calls, which may call it in turn.
func (d *definition) build() (*engine.Graph, error) {
	all := []*definition{d}
	for i := 0; i < len(all); i++ {
		if err := all[i].compile(); err != nil {
			return nil, err
		}
		for _, child := range all[i].children {
			if !slices.Contains(all, child) {
				all = append(all, child)
			}
		}
	}
	return d.graph, nil
}

func (d *definition) mistake(node, format string, args ...any) {
	d.mistakes = append(d.mistakes, &engine.GraphError{Graph: d.graph.Name, Node: node, Problem: fmt.Sprintf(format, args...)})
}

// needs reports a function that is nil, which would otherwise panic in the middle of a job.
func (d *definition) needs(node, caller string, given bool) {
	if !given {
		d.mistake(node, "%s needs a function, not nil", caller)
	}
}

// edit returns the graph to change. Changing one that runs would be a data race.
func (d *definition) edit() *engine.Graph {
	if d.sealed.Load() {
		panic(fmt.Sprintf("pipeline: graph %q was changed after it was checked or run", d.graph.Name))
	}
	return d.graph
}

// Check reports mistakes in the graph and its subgraphs, such as a missing
// start, a node that nothing reaches or a merge tag on the wrong type.
func (g *Graph[S]) Check() error {
	_, err := engine.Build(g)
	return err
}

// Start names the nodes that run first, side by side, and returns them.
func (g *Graph[S]) Start(nodes ...*Node[S]) Nodes[S] {
	graph := g.def.edit()
	graph.Start = append(graph.Start, names(g.def, "", nodes)...)
	return nodes
}

// OnError sends to handler the failures that no node's own handler takes, and
// drops the other branches. It happens once for each start, so the handler can undo
// earlier work and then fail the job. The classes work as in [Node.OnError].
func (g *Graph[S]) OnError(handler *Node[S], classes ...failure.Class) {
	graph := g.def.edit()
	graph.OnError = append(graph.OnError, handlers(g.def, "", handler, classes)...)
}

// FreshStart lets the graph begin again when a node fails as [failure.Wedged].
// attempts counts the first run. input builds the new first state; nil keeps
// the last one. Effects get new keys, so they happen again unless they have a business key.
func (g *Graph[S]) FreshStart(attempts int, input func(last S, cause failure.Summary) S) {
	fresh := &engine.FreshStart{Attempts: attempts}
	g.def.edit().FreshStart = fresh
	if input == nil {
		return
	}
	fresh.Input = func(_ context.Context, view engine.View) (json.RawMessage, error) {
		last, err := bridge.Decode[S](view.State)
		if err != nil {
			return nil, err
		}
		return bridge.EncodeState(new(input(last, *view.Error)))
	}
}

// Output makes the job's output from its last state. Without it, the output is
// the whole state, which producers then see.
func Output[S, O any](g *Graph[S], output func(S) O) {
	g.def.needs("", "Output", output != nil)
	g.def.edit().Output = func(_ context.Context, view engine.View) (json.RawMessage, error) {
		state, err := bridge.Decode[S](view.State)
		if err != nil {
			return nil, err
		}
		return bridge.Encode("the output", new(output(state)))
	}
}
