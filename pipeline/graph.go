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
// A field tagged secret:"true" is in no output, event, log, page or command.
//
// A node can run more than once: after a failure, a crash or a pause it starts
// again from its top. Put calls that change the world in package idempotency's Do.
//
// Mistakes in a graph are reported by [Graph.Check], which workers and
// [Graph.Run] call for you. A graph cannot be changed once it has been checked.
package pipeline

import (
	"context"
	"encoding/json"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/typed"
)

// AnyGraph is a [*Graph] of any state type.
type AnyGraph interface{ source }

type (
	source = graph.Source
	handle = typed.Handle
)

// Graph is a set of nodes over the state S. Once built, it is safe for concurrent use.
type Graph[S any] struct {
	handle
	def *typed.Definition
}

// New returns an empty graph. Its name uses A-Z a-z 0-9 _ and -.
func New[S any](name string, options ...GraphOption) *Graph[S] {
	d := typed.NewDefinition(name)
	if err := describeState[S](d.Graph); err != nil {
		d.Mistake("", "%v", err)
	}
	for _, option := range options {
		option.applyGraph(d.Graph)
	}
	return &Graph[S]{handle: d.Handle(), def: d}
}

// Check reports mistakes in the graph and its subgraphs, such as a missing
// start, a node that nothing reaches or a merge tag on the wrong type.
func (g *Graph[S]) Check() error {
	_, err := graph.Build(g)
	return err
}

// Start names the nodes that run first, side by side, and returns them.
func (g *Graph[S]) Start(nodes ...*Node[S]) Nodes[S] {
	edited := g.def.Edit()
	edited.Start = append(edited.Start, namesOf(g.def, "", nodes)...)
	return nodes
}

// OnError sends to handler the failures that no node's own handler gets, and
// drops the other branches. It happens once for each start, so the handler can undo
// earlier work and then fail the job. The classes work as in [Node.OnError].
func (g *Graph[S]) OnError(handler *Node[S], classes ...failure.Class) {
	edited := g.def.Edit()
	edited.OnError = append(edited.OnError, handlers(g.def, "", handler, classes)...)
}

// FreshStart lets the graph begin again when a node fails as [failure.Wedged].
// attempts counts the first run. input builds the new first state; nil keeps
// the last one. Effects get new keys, so they happen again unless they have a business key.
func (g *Graph[S]) FreshStart(attempts int, input func(last S, cause failure.Summary) S) {
	fresh := &graph.FreshStart{Attempts: attempts}
	g.def.Edit().FreshStart = fresh
	if input == nil {
		return
	}
	fresh.Input = func(_ context.Context, view graph.View) (json.RawMessage, error) {
		return typed.Rebuild(view.State, func(state *S) error {
			*state = input(*state, *view.Error)
			return nil
		})
	}
}

// Label gives each job a label by which operators can find it. value is called with the input, and then
// after each step until it returns other than "". A producer's label with the same key wins.
func (g *Graph[S]) Label(key string, value func(S) string) {
	g.def.Needs("", "Label", value != nil)
	edited := g.def.Edit()
	edited.Labels = append(edited.Labels, graph.Label{Key: key, Value: fromState(value)})
}

// Output makes the job's output from its last state. Without it, the output is
// the whole state, which producers then see.
func Output[S, O any](g *Graph[S], output func(S) O) {
	g.def.Needs("", "Output", output != nil)
	g.def.Edit().Reads.Add(graph.AnyField)
	g.def.Edit().Output = func(_ context.Context, view graph.View) (json.RawMessage, error) {
		state, err := typed.Decode[S](view.State)
		if err != nil {
			return nil, err
		}
		return typed.Encode("the output", new(output(state)))
	}
}
