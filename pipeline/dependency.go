package pipeline

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"
	"weak"

	"github.com/cairn/cairn/internal/bridge"
	"github.com/cairn/cairn/internal/engine"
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
	graph := g.def.edit()
	switch {
	case d.Name == "":
		g.def.mistake("", "a dependency needs a name")
	case graph.Dependencies[d.Name] != nil:
		g.def.mistake("", "dependency %q is declared twice", d.Name)
	case min(d.Failures, d.Concurrency, d.Rate) < 0 || min(d.Cooldown, d.RatePer) < 0:
		g.def.mistake("", "dependency %q has a negative setting", d.Name)
	case graph.Dependencies == nil:
		graph.Dependencies = map[string]*engine.Dependency{}
	}
	declared := &engine.Dependency{
		Name: d.Name, Failures: d.Failures, Cooldown: cmp.Or(d.Cooldown, defaultCooldown),
		Concurrency: d.Concurrency, Rate: d.Rate, RatePer: cmp.Or(d.RatePer, time.Second),
	}
	if d.Per != nil {
		declared.Per = oncePerState(d.Per)
	}
	if graph.Dependencies != nil {
		graph.Dependencies[d.Name] = declared
	}
}

// oncePerState remembers the last answer, since every item of a fan-out asks about one state.
func oncePerState[S any](per func(S) string) func(context.Context, *engine.Try) (string, error) {
	type answer struct {
		state weak.Pointer[engine.State]
		value string
	}
	var last atomic.Pointer[answer]
	return func(_ context.Context, t *engine.Try) (string, error) {
		if known := last.Load(); known != nil && known.state.Value() == t.State {
			return known.value, nil
		}
		state, err := bridge.Decode[S](t.State)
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
