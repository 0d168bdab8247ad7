package engine_test

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/engine"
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
			inner := &engine.Graph{Name: "inner", Inner: true, Start: []string{"first"}, Nodes: []*engine.Node{
				{Name: "first", Next: []string{"flaky"}}, // a second step, which the caller's limit would refuse
				{
					Name: "flaky",
					Run: func(_ context.Context, t *engine.Try) ([]engine.Write, error) {
						if tries++; c.last {
							t.Last()
						}
						return nil, failure.New(failure.Transient, "down")
					},
					Recover: func(_ engine.View, cause failure.Summary) ([]engine.Write, bool) {
						return []engine.Write{{Field: "class", Op: engine.Set, Value: json.RawMessage(`"` + cause.Class + `"`)}}, true
					},
				},
			}}
			var output json.RawMessage
			outer := &engine.Graph{
				Name: "outer", Start: []string{"call"}, Limits: engine.Limits{Steps: 1},
				Retry: failure.Policy{Attempts: 3, Backoff: time.Nanosecond},
				Nodes: []*engine.Node{{
					Name: "call", Retry: failure.Policy{Attempts: 1},
					Run: func(ctx context.Context, t *engine.Try) (_ []engine.Write, err error) {
						output, err = t.Call(ctx, engine.Sub{Name: "inner", Graph: inner}, json.RawMessage("{}"))
						return nil, err
					},
				}},
			}
			for _, g := range []*engine.Graph{inner, outer} {
				if err := g.Compile(); err != nil {
					t.Fatal(err)
				}
			}
			outcome := new(engine.Memory).Run(t.Context(), outer, engine.Job{ID: "job", Input: []byte("{}")}, engine.Options{}, engine.SleepUntil)
			if tries != c.tries || string(output) != c.output {
				t.Errorf("%d tries gave %s (%v); want %d and %s", tries, output, outcome.Err, c.tries, c.output)
			}
		})
	}
}
