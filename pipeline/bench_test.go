package pipeline_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	core "github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/pipeline"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// step runs a node as the engine does, and returns the next state.
func step(ctx context.Context, try *core.Try, n *core.Node, state *core.State) *core.State {
	try.State = state
	state = must(state.Apply(must(n.Run(ctx, try))))
	if len(n.Routes) > 0 && n.Routes[0].If != nil {
		must(n.Routes[0].If(ctx, core.View{State: state}))
	}
	return state
}

// BenchmarkLargeState is a step, with a condition, that changes one number beside 1 MB.
func BenchmarkLargeState(b *testing.B) {
	type message struct {
		ID   int      `json:"id"`
		Text string   `json:"text"`
		Tags []string `json:"tags"`
	}
	list, structs, texts, untyped := []message{}, map[string]message{}, map[string]string{}, map[string]any{}
	for i := range 10_000 {
		key, m := fmt.Sprintf("key%05d", i), message{i, strings.Repeat("x", 55), []string{"one", "two"}}
		list, texts[key] = append(list, m), strings.Repeat("x", 86)
		if i < 9000 {
			structs[key], untyped[key] = m, m
		}
	}
	b.Run("string", carry(strings.Repeat("x", 1_000_000)))
	b.Run("escaped string", carry(strings.Repeat(strings.Repeat("x", 48)+"\n", 20_000)))
	b.Run("list of structs", carry(list))
	b.Run("map of strings", carry(texts))
	b.Run("map of structs", carry(structs))
	b.Run("untyped map", carry(untyped))
}

func carry[T any](bulk T) func(*testing.B) {
	type loop struct {
		Steps int `json:"steps"`
		Bulk  T   `json:"bulk"`
	}
	return func(b *testing.B) {
		g := pipeline.New[loop]("carry")
		n := g.Node("step", func(_ context.Context, l *loop) error { l.Steps++; return nil })
		g.Start(n)
		n.When(func(l loop) bool { return l.Steps > 0 }, n).Else()
		try := &core.Try{Graph: must(core.Build(g))}
		state := step(b.Context(), try, try.Graph.Nodes[0], must(core.ParseState(jsonx.Must(loop{Bulk: bulk}))))
		b.ReportAllocs()
		for b.Loop() {
			state = step(b.Context(), try, try.Graph.Nodes[0], state)
		}
	}
}

// BenchmarkTinyJob is the check of the input and the nodes of bench/goworker's steps1 and steps3.
func BenchmarkTinyJob(b *testing.B) {
	type results struct {
		N int    `json:"n"`
		A string `json:"a,omitempty"`
		B string `json:"b,omitempty"`
		C string `json:"c,omitempty"`
	}
	text := strings.Repeat("x", 200)
	g := pipeline.New[results]("steps")
	g.Start(g.Node("a", func(_ context.Context, r *results) error { r.A = text; return nil })).
		Then(g.Node("b", func(_ context.Context, r *results) error { r.B = text; return nil })).
		Then(g.Node("c", func(_ context.Context, r *results) error { r.C = text; return nil }))
	try := &core.Try{Graph: must(core.Build(g))}
	for _, steps := range []int{1, 3} {
		b.Run(fmt.Sprint("steps", steps), func(b *testing.B) {
			states := []*core.State{core.SplitState(`{"n":12345}`)}
			for i, n := range try.Graph.Nodes {
				states = append(states, step(b.Context(), try, n, states[i]))
			}
			b.ReportAllocs()
			for b.Loop() {
				if err := try.Graph.CheckInput(states[0]); err != nil {
					b.Fatal(err)
				}
				for i, n := range try.Graph.Nodes[:steps] {
					try.State = states[i]
					must(n.Run(b.Context(), try))
				}
			}
		})
	}
}
