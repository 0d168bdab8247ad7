package pipeline_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cairn/cairn/cairntest"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/pipeline"
)

func shorterThan(n int) func(State) bool { return func(s State) bool { return len(s.Log) < n } }

func TestShapes(t *testing.T) {
	for name, c := range map[string]struct {
		wire func(*graph)
		log  string
	}{
		"a diamond runs its last node once": {func(g *graph) {
			g.Start(logs(g, "a")).Then(logs(g, "b"), logs(g, "c")).Then(logs(g, "d"))
		}, "a b c d"},
		"uneven branches with no join": {func(g *graph) {
			short, long, longer, last := logs(g, "short"), logs(g, "long"), logs(g, "longer"), logs(g, "last")
			g.Start(short).Then(last)
			g.Start(long).Then(longer).Then(last)
		}, "short long longer last last"},
		"uneven branches with a join": {func(g *graph) {
			join := logs(g, "join", pipeline.Join())
			g.Start(logs(g, "short")).Then(join)
			g.Start(logs(g, "long")).Then(logs(g, "longer")).Then(join)
		}, "short long longer join"},
		"a branch that is not taken": {func(g *graph) {
			join, maybe, skipped := logs(g, "join", pipeline.Join()), logs(g, "maybe"), logs(g, "skipped")
			g.Start(logs(g, "a")).Then(join)
			g.Start(logs(g, "b")).Then(maybe)
			maybe.When(shorterThan(0), skipped).Else()
			skipped.Then(join)
		}, "a b maybe join"},
		"a join in a loop": {func(g *graph) {
			top, join := logs(g, "top"), logs(g, "join", pipeline.Join())
			g.Start(top).Then(logs(g, "short")).Then(join)
			top.Then(logs(g, "long")).Then(logs(g, "longer")).Then(join)
			join.When(shorterThan(6), top).Else()
		}, "top short long longer join top short long longer join"},
		"a join waits for a loop": {func(g *graph) {
			join, loop := logs(g, "join", pipeline.Join()), logs(g, "loop")
			g.Start(logs(g, "a"), loop)[0].Then(join)
			loop.When(shorterThan(4), loop).Else(join)
		}, "loop a loop loop join"},
		"two joins in one loop": {func(g *graph) {
			outer, inner, top := logs(g, "outer", pipeline.Join()), logs(g, "inner", pipeline.Join()), logs(g, "top")
			g.Start(top).Then(outer, inner, logs(g, "slow"))[2].Then(inner).Then(outer)
			outer.When(shorterThan(5), top).Else()
		}, "top slow inner outer top slow inner outer"},
		"the first condition that holds": {func(g *graph) {
			a := g.Start(logs(g, "a"))[0]
			a.When(shorterThan(1), logs(g, "b")).When(shorterThan(2), logs(g, "c")).When(shorterThan(3), logs(g, "d")).Else()
		}, "a c"},
		"a node picks its successors": {func(g *graph) {
			b, c, d := logs(g, "b"), logs(g, "c"), logs(g, "d")
			a := g.Node("a", func(ctx context.Context, _ *State) error { return pipeline.Goto(ctx, d, c) })
			g.Start(a.Targets(c, d)).Then(b)
		}, "c d"},
		"a failed try's choice is dropped": {func(g *graph) {
			wrong := logs(g, "wrong")
			g.Start(g.Node("a", func(ctx context.Context, _ *State) error {
				if pipeline.Current(ctx).Attempt > 1 {
					return nil
				}
				return fmt.Errorf("%w, after Goto said %w", unavailable, pipeline.Goto(ctx, wrong))
			}).Targets(wrong)).Then(logs(g, "right"))
		}, "right"},
	} {
		t.Run(name, func(t *testing.T) { wantLog(t, sweep(t, State{}, c.wire), c.log) })
	}
}

func TestBranchesRunTogetherAndMergeInDeclaredOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := pipeline.New[State]("test")
		for i, name := range []string{"slow", "medium", "quick"} {
			g.Start(g.Node(name, func(_ context.Context, s *State) error {
				time.Sleep(time.Duration(3-i) * time.Second)
				s.Log = append(s.Log, fmt.Sprint(name, " saw ", s.Total))
				s.Total++
				s.Seen[name] = i
				return nil
			}))
		}
		began := time.Now()
		got, err := g.Run(t.Context(), State{Log: []string{"input"}, Total: 10, Seen: map[string]int{"input": 9}})
		equal(t, "error", err, nil)
		equal(t, "time", time.Since(began), 3*time.Second)
		equal(t, "state", got, State{
			Log:   []string{"input", "slow saw 10", "medium saw 10", "quick saw 10"},
			Total: 13, Seen: map[string]int{"input": 9, "slow": 0, "medium": 1, "quick": 2},
		})
	})
}

func TestMergeConflicts(t *testing.T) {
	edit := func(change func(*State)) work {
		return func(_ context.Context, s *State) error { change(s); return nil }
	}
	for field, c := range map[string][2]work{
		"text": {edit(func(s *State) { s.Text = "a" }), edit(func(s *State) { s.Text = "b" })},
		"log":  {edit(func(s *State) { s.Log[0] = "rewritten" }), edit(func(s *State) { s.Log = append(s.Log, "b") })},
		"seen": {edit(func(s *State) { s.Seen["a"] = 1 }), edit(func(s *State) { delete(s.Seen, "old") })},
	} {
		input := State{Log: []string{"old"}, Seen: map[string]int{"old": 1}}
		r := sweep(t, input, func(g *graph) { g.Start(g.Node("a", c[0]), g.Node("b", c[1])) })
		wantFailure(t, r, failure.Structural, fmt.Sprintf("merge conflict: a and b both write field %q", field))
		equal(t, "state", r.State, input)
	}
}

func TestRoutingIsRetriedWithoutItsNode(t *testing.T) {
	var runs int
	wire := func(g *graph) {
		runs = 0
		b := logs(g, "b")
		a := g.Node("a", func(_ context.Context, s *State) error { runs++; s.Text = "from a"; return nil })
		g.Start(a.Targets(b, logs(g, "c")).Route(func(ctx context.Context, s State) (pipeline.Nodes[State], error) {
			if pipeline.Current(ctx).Attempt < 3 || s.Text != "from a" {
				return nil, unavailable
			}
			return pipeline.Nodes[State]{b}, nil
		}, pipeline.Retry(failure.Policy{Backoff: time.Minute})))
	}
	r := cairntest.Run(t, build(wire), State{})
	wantLog(t, r, "b")
	equal(t, "runs of the node", runs, 1)
	equal(t, "waits", r.Waits, []time.Duration{time.Minute, 2 * time.Minute})
	sweep(t, State{}, wire)
}

func TestARouteOutsideTheTargetsIsNeverRetried(t *testing.T) {
	r := sweep(t, State{}, func(g *graph) {
		b := logs(g, "b")
		g.Start(g.Node("a", func(ctx context.Context, _ *State) error { return pipeline.Goto(ctx, b) },
			pipeline.Retry(failure.Policy{If: failure.Always}))).Then(b)
	})
	wantFailure(t, r, failure.Structural, `after 1 attempt: no such route: "b"`)
}

func TestOutputHidesTheState(t *testing.T) {
	r := sweep(t, State{Text: "private"}, func(g *graph) {
		g.Start(logs(g, "a"))
		pipeline.Output(g, func(s State) []string { return s.Log })
	})
	equal(t, "output", string(r.Output), `["a"]`)
}
