package graphfile

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/base/inflight"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/sim"
	"github.com/cairn/cairn/internal/test/testenv"
)

// A worker's want of memory is not the node's failure, uses none of its time, and leaves no effect in doubt.
func TestAReplyWaitsForMemory(t *testing.T) {
	const timeout = 4 * time.Second
	for name, c := range map[string]struct {
		effect    string
		hangsUp   bool
		wantCalls int
	}{
		"repeatable":                {"repeatable", false, 1},
		"keyed":                     {"keyed", false, 1},
		"at most once":              {"at_most_once", false, 1},
		"repeatable, and then lost": {"repeatable", true, 2},
		"keyed, and then lost":      {"keyed", true, 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			budget, body := inflight.NewBudget(1), strings.Repeat("x", 1<<20)
			p := serve(t, func(w http.ResponseWriter, _ *http.Request, call int) {
				if w.Header().Set("Content-Length", fmt.Sprint(len(body))); call == 1 && c.hangsUp {
					fmt.Fprint(w, body[:len(body)/2])
					hangUp()
				}
				fmt.Fprint(w, body)
			})
			g := load(t, p.options(), oneNode(`http: {method: POST, url: "${env.API}/"}`, "effect: "+c.effect, "retry: {attempts: 1}", "timeout: "+timeout.String(), `set: {size: "${$result | length}"}`))[0]
			other := budget.Open()
			if _, err := other.Reserve(t.Context(), new(inflight.Hold), 1<<30); err != nil {
				t.Fatal(err)
			}
			done := make(chan engine.Result)
			go func() {
				var skipped time.Duration
				now := func() time.Time { return time.Now().Add(skipped) }
				d := sim.Driver{
					Graph: g, Job: engine.Job{ID: "job", Input: []byte("{}")}, Memory: &sim.Memory{},
					Options: engine.Options{Clock: clock.Func(now), Account: budget.Open()},
					Wait:    func(_ context.Context, until time.Time) error { skipped += until.Sub(now()); return nil },
				}
				result, _ := d.Run(t.Context())
				done <- result
			}()
			testenv.Eventually(t, "the reply to wait", func() bool { _, waiting := budget.Used(); return waiting == 1 })
			<-time.After(timeout) // which only the real clock can pass
			other.Close()
			if got := testenv.Receive(t, "the job to end", done); string(got.Output) != `{"size":1048576}` || len(p.calls()) != c.wantCalls {
				t.Errorf("the output %s and the error %v, after %d calls", got.Output, got.Err, len(p.calls()))
			}
		})
	}
}
