package pipeline_test

import (
	"context"
	"errors"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cairn/cairn/cairntest"
	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/pipeline"
)

// succeedsAt logs each try, and fails before the given one.
func succeedsAt(attempt int) work {
	return func(ctx context.Context, s *State) error {
		s.Log = append(s.Log, pipeline.Current(ctx).Node)
		if pipeline.Current(ctx).Attempt < attempt {
			return unavailable
		}
		return nil
	}
}

func TestTriesHappenOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		var tries []float64
		_, err := single(func(context.Context, *State) error {
			tries = append(tries, time.Since(began).Seconds())
			return unavailable
		}, pipeline.Retry(failure.Policy{Attempts: 5, MaxBackoff: 3 * time.Second, NoJitter: true})).Run(t.Context(), State{})

		equal(t, "tries", tries, []float64{0, 1, 3, 6, 9})
		equal(t, "the end, with no wait after the last try", time.Since(began), 9*time.Second)
		failed, ok := errors.AsType[*failure.NodeError](err)
		if !ok || failed.Node != "a" || failed.Attempts != 5 || !errors.Is(err, unavailable) {
			t.Fatalf("got %#v", err)
		}
		equal(t, "text", err.Error(), `node "a" failed after 5 attempts: HTTP 503: raw reply`)
	})
}

func TestJitterStaysInBoundsForTwoHundredAttempts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var waits []time.Duration
		for e := range single(fails(unavailable), attempts(200)).Events(t.Context(), State{}) {
			if e.Kind == events.Retry {
				waits = append(waits, e.Wait)
			}
		}
		capped := waits[9:]
		if len(waits) != 199 || waits[0] < 800*time.Millisecond || waits[0] > 1200*time.Millisecond ||
			slices.Min(capped) < 4*time.Minute || slices.Max(capped) > 5*time.Minute || slices.Min(capped) == slices.Max(capped) {
			t.Errorf("waits: %v", waits)
		}
	})
}

func TestANodesPolicyOverridesTheGraphs(t *testing.T) {
	g := build(func(g *graph) { g.Start(g.Node("a", fails(unavailable), attempts(3))) },
		pipeline.Retry(failure.Policy{Attempts: 9, Backoff: time.Minute}))
	equal(t, "waits", cairntest.Run(t, g, State{}).Waits, []time.Duration{time.Minute, 2 * time.Minute})
}

func TestRetryAfterOutranksTheCap(t *testing.T) {
	limited := failure.HTTP(429, http.Header{"Retry-After": {"3600"}}, nil)
	equal(t, "time", cairntest.Run(t, single(fails(limited), attempts(2)), State{}).Elapsed, time.Hour)
}

func TestEachVisitHasAllItsAttemptsAndTriesAreNotSteps(t *testing.T) {
	r := cairntest.Sweep(t, func() *graph {
		return build(func(g *graph) {
			a := g.Node("a", succeedsAt(3), attempts(3))
			g.Start(a.When(shorterThan(2), a))[0].Else()
		}, pipeline.Limits{Steps: 2})
	}, State{})
	wantLog(t, r, "a a")
	equal(t, "waits", r.Waits, []time.Duration{time.Second, 2 * time.Second, time.Second, 2 * time.Second})
	equal(t, "started events", count(r.Events, events.NodeStarted), 2)
}

type nilError struct{ text string }

func (e *nilError) Error() string { return e.text }

func TestPanicsAreNeverRetried(t *testing.T) {
	for name, run := range map[string]work{
		"panic":                     func(context.Context, *State) error { panic("s3cret") },
		"a nil pointer as an error": fails((*nilError)(nil)),
		"Goexit":                    func(context.Context, *State) error { runtime.Goexit(); return nil },
	} {
		r := cairntest.Run(t, single(run, pipeline.Retry(failure.Policy{If: failure.Always})), State{})
		wantFailure(t, r, failure.Panic, "after 1 attempt")
		if strings.Contains(r.Failure.Message, "s3cret") || name == "panic" && !strings.Contains(r.Failure.Detail, "retry_test.go") {
			t.Errorf("%s: the value and the stack belong in the detail only: %+v", name, r.Failure)
		}
	}
}

func TestAPanicOutsideANodeFailsOnlyTheJob(t *testing.T) {
	for name, wire := range map[string]func(g *graph, a *node){
		"condition": func(_ *graph, a *node) { a.When(func(State) bool { panic("x") }).Else() },
		"output":    func(g *graph, _ *node) { pipeline.Output(g, func(State) int { panic("x") }) },
		"items":     func(g *graph, a *node) { a.Then(pipeline.Each(g, "b", func(State) []int { panic("x") }, logItem)) },
		"predicate": func(g *graph, a *node) {
			a.Then(g.Node("b", fails(unavailable), pipeline.Retry(failure.Policy{If: func(error) bool { panic("x") }})))
		},
		"fresh start": func(g *graph, a *node) {
			a.Then(g.Node("b", fails(wedged)))
			g.FreshStart(2, func(State, failure.Summary) State { panic("x") })
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := sweep(t, State{}, func(g *graph) { wire(g, g.Start(logs(g, "a"))[0]) })
			wantFailure(t, r, failure.Panic, "panic")
			equal(t, "the finished node's work", r.State.Log, []string{"a"})
		})
	}
}

func TestATryThatIgnoresItsLimitIsAbandoned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		got, err := single(func(ctx context.Context, s *State) error {
			if pipeline.Current(ctx).Attempt == 1 {
				time.Sleep(time.Hour)
				s.Text = "late"
			}
			s.Total++
			return nil
		}, pipeline.Timeout(10*time.Second)).Run(t.Context(), State{})
		if took := time.Since(began); err != nil || took > 12*time.Second {
			t.Errorf("got %v after %s", err, took)
		}
		time.Sleep(time.Hour)
		equal(t, "state", got, State{Total: 1})
	})
}

func waitsForCancel(ctx context.Context, _ *State) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestATimeLimitIsForOneTry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := cairntest.Run(t, single(waitsForCancel, pipeline.Timeout(time.Minute), attempts(2)), State{})
		wantFailure(t, r, failure.Timeout, `node "a" failed after 2 attempts: timed out after 1m0s`)
	})
}

func TestSiblingsGoOnWhileATaskWaits(t *testing.T) {
	r := sweep(t, State{}, func(g *graph) { g.Start(g.Node("flaky", succeedsAt(2)), logs(g, "steady")) })
	wantLog(t, r, "flaky steady")
	equal(t, "order of finishing", r.Nodes, []string{"steady", "flaky"})
}

func TestAFailureCancelsRunningSiblings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := build(func(g *graph) { g.Start(g.Node("slow", waitsForCancel), g.Node("bad", fails(rejected))) })
		_, err := g.Run(t.Context(), State{})
		equal(t, "error", err.Error(), `node "bad" failed after 1 attempt: HTTP 400`)
	})
}
