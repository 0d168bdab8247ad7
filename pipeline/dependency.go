package pipeline

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"
	"weak"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/typed"
)

const defaultCooldown = 30 * time.Second

// Dependency is a provider that all graphs and workers guard together, by name.
// A node that [Uses] it waits for its turn and spends no attempt on waiting.
// Runs in memory hold nothing back.
type Dependency[S any] struct {
	Name string

	Failures int           // in a row that open the breaker; no breaker if zero
	Cooldown time.Duration // how long it stays open; default 30s

	Concurrency int           // calls at once; unlimited if zero
	Rate        int           // calls in each RatePer; unlimited if zero
	RatePer     time.Duration // default 1s

	// Per gives each value, such as a tenant, a breaker and limits of its own.
	// It must depend on the state alone.
	Per func(S) string
}

// Dependency declares a dependency for the graph and its subgraphs.
func (g *Graph[S]) Dependency(d Dependency[S]) {
	edited := g.def.Edit()
	switch {
	case d.Name == "":
		g.def.Mistake("", "a dependency needs a name")
	case edited.Dependencies[d.Name] != nil:
		g.def.Mistake("", "dependency %q is declared twice", d.Name)
	case min(d.Failures, d.Concurrency, d.Rate) < 0 || min(d.Cooldown, d.RatePer) < 0:
		g.def.Mistake("", "dependency %q has a negative setting", d.Name)
	case edited.Dependencies == nil:
		edited.Dependencies = map[string]*graph.Dependency{}
	}
	declared := &graph.Dependency{
		Name: d.Name, Failures: d.Failures, Cooldown: cmp.Or(d.Cooldown, defaultCooldown),
		Concurrency: d.Concurrency, Rate: d.Rate, RatePer: cmp.Or(d.RatePer, time.Second),
	}
	if d.Per != nil {
		declared.Per = oncePerState(d.Per)
	}
	if edited.Dependencies != nil {
		edited.Dependencies[d.Name] = declared
	}
}

// oncePerState remembers the last answer, since every item of a fan-out asks about one state.
func oncePerState[S any](per func(S) string) func(context.Context, *graph.Try) (string, error) {
	type answer struct {
		state weak.Pointer[graph.State]
		value string
	}
	var last atomic.Pointer[answer]
	return func(_ context.Context, t *graph.Try) (string, error) {
		if known := last.Load(); known != nil && known.state.Value() == t.State {
			return known.value, nil
		}
		state, err := typed.Decode[S](t.State)
		if err != nil {
			return "", err
		}
		value := per(state)
		if t.Index >= 0 {
			last.Store(&answer{weak.Make(t.State), value})
		}
		return value, nil
	}
}
