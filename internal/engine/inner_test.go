package engine_test

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
)

func TestAnInnerGraphRetriesAsItsCallerAndMayRecover(t *testing.T) {
	for name, c := range map[string]struct {
		last   bool
		tries  int
		output string
	}{
		"it recovers once its attempts are spent":  {tries: 3, output: `{"class":"transient"}`},
		"a last try is not retried, nor recovered": {last: true, tries: 1},
	} {
		t.Run(name, func(t *testing.T) {
			tries := 0
			inner := &graph.Graph{Name: "inner", Inner: true, Start: []string{"first"}, Nodes: []*graph.Node{
				{Name: "first", Next: []string{"flaky"}}, // a second step, which the caller's limit would refuse
				{
					Name: "flaky",
					Run: func(_ context.Context, t *graph.Try) ([]graph.Write, error) {
						if tries++; c.last {
							t.Last()
						}
						return nil, failure.New(failure.Transient, "down")
					},
					Recover: func(_ graph.View, _ json.RawMessage, cause failure.Summary) ([]graph.Write, bool) {
						return []graph.Write{{Field: "class", Op: graph.Set, Value: json.RawMessage(`"` + cause.Class + `"`)}}, true
					},
				},
			}}
			var output json.RawMessage
			outer := &graph.Graph{
				Name: "outer", Start: []string{"call"}, Limits: graph.Limits{Steps: 1},
				Retry: failure.Policy{Attempts: 3, Backoff: time.Nanosecond},
				Nodes: []*graph.Node{{
					Name: "call", Retry: failure.Policy{Attempts: 1},
					Run: func(ctx context.Context, t *graph.Try) (_ []graph.Write, err error) {
						output, err = t.Call(ctx, graph.Sub{Name: "inner", Graph: inner}, json.RawMessage("{}"))
						return nil, err
					},
				}},
			}
			for _, g := range []*graph.Graph{inner, outer} {
				if err := g.Compile(); err != nil {
					t.Fatal(err)
				}
			}
			outcome := newJob(t, "{}").run(outer)
			if tries != c.tries || string(output) != c.output {
				t.Errorf("%d tries gave %s (%v); want %d and %s", tries, output, outcome.Err, c.tries, c.output)
			}
		})
	}
}
