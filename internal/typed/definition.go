package typed

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cairn/cairn/internal/graph"
)

// Definition is the part of a Go graph that does not depend on its state's type.
// It collects mistakes in place of returning them, so that calls can be chained.
type Definition struct {
	// Graph is for reading. Edit returns it for a change.
	Graph *graph.Graph

	children []*Definition
	mistakes []error
	checks   []func()

	sealed  atomic.Bool
	compile func() error
}

// NewDefinition returns that of an empty graph.
func NewDefinition(name string) *Definition {
	d := &Definition{Graph: &graph.Graph{Name: name}}
	d.compile = sync.OnceValue(func() error {
		for _, check := range d.checks {
			check()
		}
		d.sealed.Store(true)
		return cmp.Or(errors.Join(d.mistakes...), d.Graph.Compile())
	})
	return d
}

// Edit returns the graph to change. It panics once the graph is compiled, since changing one that runs is a data race.
func (d *Definition) Edit() *graph.Graph {
	if d.sealed.Load() {
		panic(fmt.Sprintf("pipeline: graph %q was changed after it was checked or run", d.Graph.Name))
	}
	return d.Graph
}

// Mistake keeps a mistake for when the graph is compiled. node is empty for one in the graph as a whole.
func (d *Definition) Mistake(node, format string, args ...any) {
	d.mistakes = append(d.mistakes, &graph.Error{Graph: d.Graph.Name, Node: node, Problem: fmt.Sprintf(format, args...)})
}

// Needs reports a function that is nil, which would otherwise panic in the middle of a job.
func (d *Definition) Needs(node, caller string, given bool) {
	if !given {
		d.Mistake(node, "%s needs a function, not nil", caller)
	}
}

// OnComplete adds a check for mistakes that show only when the graph is complete.
func (d *Definition) OnComplete(check func()) { d.checks = append(d.checks, check) }

// build compiles the graph and those that it calls, which may call it in turn.
func (d *Definition) build() (*graph.Graph, error) {
	all := []*Definition{d}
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
	return d.Graph, nil
}

// Graph is a *pipeline.Graph of any state type.
type Graph interface{ definition() *Definition }

type source = graph.Handle

// Handle makes the type that embeds it a Graph and a graph.Source. It shows users no name.
type Handle struct {
	source
	def *Definition
}

// Handle returns the definition's Handle.
func (d *Definition) Handle() Handle { return Handle{graph.NewHandle(sync.OnceValues(d.build)), d} }

func (h Handle) definition() *Definition { return h.def }
