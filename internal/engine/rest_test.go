package engine_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/pipeline"
)

func upTo(n int) func(State) []int {
	return func(State) (items []int) {
		for i := range n {
			items = append(items, i)
		}
		return items
	}
}

func TestAnItemThatSleepsIsNotTriedWhenAnotherWakes(t *testing.T) {
	const items = 100
	tries := 0
	g := build(func(g *testGraph) {
		g.Start(pipeline.Each(g, "nap", upTo(items), func(ctx context.Context, i int) (State, error) {
			tries++
			return State{Total: 1}, pipeline.Sleep(ctx, time.Duration(i+1)*time.Minute)
		}))
	})
	if got := newJob(t, `{}`).run(g); got.Status != engine.Succeeded || tries != 2*items {
		t.Errorf("status %s after %d tries; want two for each of %d items", got.Status, tries, items)
	}
}

func TestASubgraphThatWaitsIsNotEnteredWhenAnotherWakes(t *testing.T) {
	tries := 0
	long := single(func(ctx context.Context, _ *State) error {
		tries++
		return pipeline.Sleep(ctx, 24*time.Hour)
	})
	g := build(func(g *testGraph) {
		g.Start(calls(g, "long", long), pipeline.Each(g, "nap", upTo(10), func(ctx context.Context, i int) (State, error) {
			return State{}, pipeline.Sleep(ctx, time.Duration(i+1)*time.Minute)
		}))
	})
	if got := newJob(t, `{}`).run(g); got.Status != engine.Succeeded || tries != 2 {
		t.Errorf("status %s after %d tries", got.Status, tries)
	}
}

func TestAnEditWakesATaskAtRest(t *testing.T) {
	g := build(func(g *testGraph) {
		g.Start(logs(g, "other"), g.Node("nap", func(ctx context.Context, s *State) error {
			if s.Card == "good" {
				return nil
			}
			return pipeline.Sleep(ctx, time.Hour)
		}))
	})
	j := newJob(t, `{}`)
	j.runOnce(g)
	j.command(record.Command{Set: []byte(`{"card":"good"}`)})
	wantLog(t, j.runOnce(g), "other")
}

var megabyte = strings.Repeat("x", 1<<20)

func fetch(ctx context.Context, calls *int) (string, error) {
	return idempotency.Do(ctx, "fetch", func(context.Context, string) (string, error) { *calls++; return megabyte, nil })
}

func TestALargeResultGoesWithItsStep(t *testing.T) {
	const n = 6
	var calls int
	loop := func() *testGraph {
		return build(func(g *testGraph) {
			turn := g.Node("turn", func(ctx context.Context, s *State) error {
				s.Total++
				_, err := fetch(ctx, &calls)
				return err
			})
			g.Start(turn)
			turn.When(func(s State) bool { return s.Total < n }, turn).Else()
		}, pipeline.Limits{JobBytes: 3 << 19})
	}
	for name, g := range map[string]*testGraph{
		"a loop": loop(),
		"a loop in a subgraph": build(func(g *testGraph) {
			g.Start(pipeline.Subgraph(g, "loop", loop(), func(s State) State { return s }, func(*State, State) {}))
		}, pipeline.Limits{JobBytes: 3 << 19}),
		"items": build(func(g *testGraph) {
			g.Start(pipeline.Each(g, "each", upTo(n), func(ctx context.Context, _ int) (State, error) {
				_, err := fetch(ctx, &calls)
				return State{Total: 1}, err
			}))
		}, pipeline.Limits{JobBytes: 3 << 19}),
	} {
		calls = 0
		j := newJob(t, `{}`)
		if got := j.run(g); got.Status != engine.Succeeded || calls != n || len(j.position().Effects) != n {
			t.Errorf("%s: status %s (%v) after %d calls, with %d on record", name, got.Status, got.Err, calls, len(j.position().Effects))
		}
	}
}

func TestATaskThatRunsAgainAfterAConflictStillHasItsResult(t *testing.T) {
	calls := 0
	graph := func(conflicts bool) *testGraph {
		return build(func(g *testGraph) {
			g.Start(g.Node("a", func(ctx context.Context, s *State) error {
				result, err := fetch(ctx, &calls)
				if s.Total += len(result); conflicts {
					s.Card = "a"
				}
				return err
			}), g.Node("b", func(_ context.Context, s *State) error { s.Card = "b"; return nil }))
		})
	}
	j := newJob(t, `{}`)
	wantFailure(t, j.run(graph(true)), failure.Structural, "merge conflict")
	if got := j.replay(graph(false), record.Command{}); calls != 1 || !strings.Contains(string(got.Output), `"total":1048576`) {
		t.Errorf("%d calls, the output %s and the error %v", calls, got.Output, got.Err)
	}
}

func TestAJobStopsAtItsLimitOnBytesAndLosesNothing(t *testing.T) {
	tries := 0
	graph := func(limit int) *testGraph {
		return build(func(g *testGraph) {
			g.Start(pipeline.Each(g, "each", upTo(5), func(context.Context, int) (State, error) {
				tries++
				return State{Log: []string{megabyte}}, nil
			}))
		}, pipeline.Limits{JobBytes: limit})
	}
	j := newJob(t, `{}`)
	wantFailure(t, j.run(graph(2<<20)), failure.Invalid, "bytes in Redis; the limit is 2097152")
	if got := j.replay(graph(0), record.Command{}); got.Status != engine.Succeeded || tries != 5 {
		t.Errorf("status %s (%v) after %d tries", got.Status, got.Err, tries)
	}
}
