package pipeline_test

import (
	"context"
	"reflect"
	"strings"
	"testing"

	"github.com/cairn/cairn/cairntest"
	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/pipeline"
)

type State struct {
	Items []int          `json:"items"`
	Log   []string       `json:"log" merge:"append"`
	Total int64          `json:"total" merge:"sum"`
	Seen  map[string]int `json:"seen" merge:"merge"`
	Text  string         `json:"text"`
}

type (
	graph = pipeline.Graph[State]
	node  = pipeline.Node[State]
	work  = func(context.Context, *State) error
)

var (
	unavailable = failure.HTTP(503, nil, []byte("raw reply"))
	rejected    = failure.HTTP(400, nil, nil)
)

func attempts(n int) pipeline.Option { return pipeline.Retry(failure.Policy{Attempts: n}) }

// logs adds a node that writes its name in the log.
func logs(g *graph, name string, options ...pipeline.NodeOption) *node {
	return g.Node(name, func(_ context.Context, s *State) error {
		s.Log = append(s.Log, name)
		return nil
	}, options...)
}

func fails(err error) work { return func(context.Context, *State) error { return err } }

func build(wire func(*graph), options ...pipeline.GraphOption) *graph {
	g := pipeline.New[State]("test", options...)
	wire(g)
	return g
}

// single is a graph of one node, named "a".
func single(run work, options ...pipeline.NodeOption) *graph {
	return build(func(g *graph) { g.Start(g.Node("a", run, options...)) })
}

// sweep runs a graph undisturbed, and checks that no crash changes its outcome.
func sweep(t *testing.T, input State, wire func(*graph), options ...cairntest.Option) cairntest.Result[State] {
	t.Helper()
	return cairntest.Sweep(t, func() *graph { return build(wire) }, input, options...)
}

// calls adds a node that runs child on a copy of the text, and takes over its log.
func calls(g *graph, name string, child *graph, options ...pipeline.NodeOption) *node {
	return pipeline.Subgraph(g, name, child,
		func(s State) State { return State{Text: s.Text} },
		func(s *State, result State) { s.Log = append(s.Log, result.Log...) }, options...)
}

func items(s State) []int { return s.Items }

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func wantLog(t *testing.T, r cairntest.Result[State], want string) {
	t.Helper()
	if got := strings.Join(r.State.Log, " "); r.Err != nil || got != want {
		t.Errorf("got the log %q and the error %v, want %q", got, r.Err, want)
	}
}

func wantFailure[S any](t *testing.T, r cairntest.Result[S], class failure.Class, message string) {
	t.Helper()
	if r.Failure == nil || r.Failure.Class != class || !strings.Contains(r.Failure.Message, message) {
		t.Fatalf("got the failure %+v (%v), want %s: %s", r.Failure, r.Err, class, message)
	}
}

func count(list []events.Event, kind events.Kind) int {
	n := 0
	for _, e := range list {
		if e.Kind == kind {
			n++
		}
	}
	return n
}
