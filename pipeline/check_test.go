package pipeline_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/pipeline"
)

func wantMistake(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestMistakesInAGraph(t *testing.T) {
	always := func(State) bool { return true }
	item := func(context.Context, int) (State, error) { return State{}, nil }
	pick := func(context.Context, State) (pipeline.Nodes[State], error) { return nil, nil }
	for want, wire := range map[string]func(g *graph, a *node){
		`graph "test": node "b": no path from the start reaches it`: func(g *graph, _ *node) { logs(g, "b") },

		`the name "a" is used twice`:       func(g *graph, a *node) { a.Then(logs(g, "b", pipeline.Was("a"))) },
		`bad name "b c"`:                   func(g *graph, a *node) { a.Then(logs(g, "b c")) },
		`"end" is reserved`:                func(g *graph, a *node) { a.Then(logs(g, "end")) },
		"an edge leads to a nil node":      func(_ *graph, a *node) { a.Then(nil) },
		`"b" of another graph, "other"`:    func(_ *graph, a *node) { a.Then(logs(pipeline.New[State]("other"), "b")) },
		"must end with one Else":           func(_ *graph, a *node) { a.When(always, a) },
		"both When and Then":               func(_ *graph, a *node) { a.When(always, a).Then(a) },
		"a Route but no Targets":           func(_ *graph, a *node) { a.Route(pick) },
		"both a router and fixed edges":    func(_ *graph, a *node) { a.Route(pick).Targets(a).Then(a) },
		"Join is for nodes":                func(_ *graph, a *node) { a.Route(pick, pipeline.Join()).Targets(a) },
		"When needs a function":            func(_ *graph, a *node) { a.When(nil, a).Else() },
		"Route needs a function":           func(_ *graph, a *node) { a.Route(nil).Targets(a) },
		"Output needs a function":          func(g *graph, _ *node) { pipeline.Output[State, int](g, nil) },
		"Each needs a function":            func(g *graph, a *node) { a.Then(pipeline.Each(g, "b", nil, item)) },
		"Parallel is only for Each":        func(g *graph, a *node) { a.Then(logs(g, "b", pipeline.Parallel(2))) },
		"Fresh is only for Subgraph":       func(g *graph, a *node) { a.Then(logs(g, "b", pipeline.Fresh())) },
		"retry: attempts is -1":            func(g *graph, a *node) { a.Then(logs(g, "b", attempts(-1))) },
		"the timeout cannot be negative":   func(g *graph, a *node) { a.Then(logs(g, "b", pipeline.Timeout(-time.Second))) },
		"no handler can take in_doubt":     func(_ *graph, a *node) { a.OnError(a, failure.InDoubt) },
		`"flaky" is not a failure class`:   func(g *graph, a *node) { g.OnError(a, "flaky") },
		"a fresh start needs 1 or more":    func(g *graph, _ *node) { g.FreshStart(0, nil) },
		`graph "child": no start node`:     func(g *graph, a *node) { a.Then(calls(g, "b", pipeline.New[State]("child"))) },
		"a subgraph needs a graph":         func(g *graph, a *node) { a.Then(calls(g, "b", nil)) },
		`dependency "bank" has a negative`: func(g *graph, _ *node) { g.Dependency(pipeline.Dependency[State]{Name: "bank", Rate: -1}) },
		"a dependency needs a name":        func(g *graph, _ *node) { g.Dependency(pipeline.Dependency[State]{Rate: 1}) },
		"OnItemError needs Tolerate": func(g *graph, a *node) {
			a.Then(pipeline.Each(g, "b", items, item, pipeline.OnItemError(func(int, failure.Summary) State { return State{} })))
		},
		"OnItemError has a func(string": func(g *graph, a *node) {
			a.Then(pipeline.Each(g, "b", items, item, pipeline.OnItemError(func(string, failure.Summary) State { return State{} })))
		},
	} {
		g := pipeline.New[State]("test")
		wire(g, g.Start(logs(g, "a"))[0])
		wantMistake(t, g.Check(), want)
		_, err := g.Run(t.Context(), State{})
		wantMistake(t, err, want)
	}
}

func checkState[S any]() error {
	g := pipeline.New[S]("test")
	g.Start(g.Node("a", nil))
	return g.Check()
}

func TestMistakesInAState(t *testing.T) {
	wantMistake(t, checkState[*State](), "the state must be a struct or a map, not *pipeline_test.State")
	wantMistake(t, checkState[struct{ C chan int }](), "cannot be encoded as JSON")
	wantMistake(t, checkState[struct{ total int }](), "has no exported field")
	wantMistake(t, checkState[struct {
		N int `merge:"add"`
	}](), `field N: there is no merge rule "add"`)
	wantMistake(t, checkState[struct {
		N string `merge:"sum"`
	}](), `merge:"sum" needs a number`)
	wantMistake(t, checkState[struct {
		N []byte `merge:"append"`
	}](), "encoded as a JSON string")
	wantMistake(t, checkState[struct {
		N []int `json:"-" merge:"append"`
	}](), "is not a field of the state's JSON")
	equal(t, "an empty struct", checkState[struct{}](), nil)
}

func TestACheckedGraphCannotChange(t *testing.T) {
	g := single(nil)
	equal(t, "Check", g.Check(), nil)
	defer func() { wantMistake(t, fmt.Errorf("%v", recover()), "changed after it was checked") }()
	logs(g, "late")
}

func TestNodeFunctionsRefuseAnotherContext(t *testing.T) {
	ctx := t.Context()
	_, asked := pipeline.Ask(ctx, pipeline.Question[bool]{})
	for _, err := range []error{asked, pipeline.Sleep(ctx, 0), pipeline.Goto[State](ctx), pipeline.Progress(ctx, 1)} {
		wantMistake(t, err, "needs the context of a running node")
	}
	equal(t, "Current", pipeline.Current(ctx), pipeline.Task{})
	equal(t, "Caught", pipeline.Caught(ctx), nil)
}
