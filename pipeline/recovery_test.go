package pipeline_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/cairn/cairn/cairntest"
	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/pipeline"
)

var wedged = failure.New(failure.Wedged, "the history is unusable")

// effect makes one keyed call, which ends with err.
func effect(err error) work {
	return func(ctx context.Context, _ *State) error {
		_, err := idempotency.Do(ctx, "call", func(context.Context, string) (bool, error) { return true, err })
		return err
	}
}

func distinctKeys(list []cairntest.Call) int {
	keys := map[string]bool{}
	for _, c := range list {
		keys[c.Key] = true
	}
	return len(keys)
}

func TestWhatAHandlerTakes(t *testing.T) {
	for name, c := range map[string]struct {
		run     work
		classes []failure.Class
		taken   bool
	}{
		"invalid":                      {fails(rejected), nil, true},
		"spent attempts":               {fails(unavailable), nil, true},
		"a refused effect":             {effect(rejected), nil, true},
		"not auth":                     {fails(failure.HTTP(401, nil, nil)), nil, false},
		"not quota":                    {fails(failure.HTTP(402, nil, nil)), nil, false},
		"not an effect that may stand": {effect(unavailable), nil, false},
		"not another class":            {fails(rejected), []failure.Class{failure.Timeout}, false},
		"auth, by name":                {fails(failure.HTTP(401, nil, nil)), []failure.Class{failure.Auth}, true},
		"such an effect, by name":      {effect(unavailable), []failure.Class{failure.Transient}, true},
	} {
		r := sweep(t, State{}, func(g *graph) { g.Start(g.Node("a", c.run, attempts(2)).OnError(logs(g, "handler"), c.classes...)) })
		equal(t, name, r.Err == nil && len(r.State.Log) == 1, c.taken)
	}
}

func TestAHandlerSeesTheFailureButNotItsRawText(t *testing.T) {
	var caught *failure.Summary
	r := sweep(t, State{}, func(g *graph) {
		handler := logs(g, "handler")
		handler.Then(g.Node("after", func(ctx context.Context, _ *State) error { caught = pipeline.Caught(ctx); return nil }))
		a := g.Node("a", effect(unavailable), attempts(2)).OnError(handler, failure.Transient)
		g.Start(a, logs(g, "sibling"))[0].Then(logs(g, "skipped"))
	})
	wantLog(t, r, "sibling handler")
	equal(t, "caught", caught, &failure.Summary{
		Class: failure.Transient, Node: "a", Attempts: 2, Status: 503, Uncertain: true,
		Message: `node "a" failed after 2 attempts: HTTP 503`,
	})
}

func TestTheGraphsHandlerCompensatesAndThenFailsTheJob(t *testing.T) {
	r := sweep(t, State{}, func(g *graph) {
		g.Start(logs(g, "reserve")).Then(g.Node("charge", fails(rejected)), logs(g, "sibling")).Then(logs(g, "dropped"))
		release := logs(g, "release")
		release.Then(g.Node("give-up", func(ctx context.Context, _ *State) error { return pipeline.Caught(ctx) }))
		g.OnError(release)
	})
	wantFailure(t, r, failure.Invalid, `node "give-up" failed after 1 attempt: node "charge" failed after 1 attempt: HTTP 400`)
	equal(t, "log", r.State.Log, []string{"reserve", "sibling", "release"})
}

func TestANodesHandlerComesBeforeTheGraphs(t *testing.T) {
	wantLog(t, sweep(t, State{}, func(g *graph) {
		g.OnError(logs(g, "general"))
		g.Start(g.Node("a", fails(rejected)).OnError(logs(g, "own")))
	}), "own")
}

func TestFreshStart(t *testing.T) {
	// Each thread makes a call, retries once, and is wedged until the text has grown.
	wire := func(threads int) func(*graph) {
		return func(g *graph) {
			g.Start(g.Node("call", effect(nil))).Then(g.Node("flaky", succeedsAt(2))).Then(g.Node("think", func(_ context.Context, s *State) error {
				if len(s.Text) < len("wedged wedged") {
					return wedged
				}
				return nil
			}))
			g.FreshStart(threads, func(last State, cause failure.Summary) State {
				return State{Text: fmt.Sprint(last.Text, " ", cause.Class)}
			})
		}
	}
	r := sweep(t, State{}, wire(3))
	wantLog(t, r, "flaky")
	equal(t, "keys, one for each thread", distinctKeys(r.Calls), 3)
	equal(t, "fresh starts", count(r.Events, events.FreshStart), 2)
	equal(t, "waits", r.Waits, []time.Duration{time.Second, time.Second, time.Second})

	wantFailure(t, sweep(t, State{}, wire(2)), failure.Wedged, `node "think" failed after 1 attempt: the history is unusable`)
}

func TestAHandlerGetsAWedgedStateAfterTheLastFreshStart(t *testing.T) {
	wantLog(t, sweep(t, State{}, func(g *graph) {
		g.Start(logs(g, "a")).Then(g.Node("b", fails(wedged)))
		g.FreshStart(2, nil)
		g.OnError(logs(g, "handler"))
	}), "a a handler")
}

func brokenChild() *graph {
	return build(func(g *graph) {
		g.Start(g.Node("first", effect(nil))).Then(g.Node("second", fails(unavailable), attempts(2)))
	})
}

func TestASubgraphResumesAndASubAgentStartsAgain(t *testing.T) {
	const message = `node "sub" failed after 3 attempts: node "second" failed after 2 attempts: HTTP 503`
	resumed := sweep(t, State{}, func(g *graph) { g.Start(calls(g, "sub", brokenChild(), attempts(3))) })
	wantFailure(t, resumed, failure.Transient, message)
	equal(t, "visits", resumed.Nodes, []string{"sub/first"})
	equal(t, "retries, the child's and the parent's", len(resumed.Waits), 3+2)

	fresh := sweep(t, State{}, func(g *graph) { g.Start(calls(g, "sub", brokenChild(), attempts(3), pipeline.Fresh())) })
	wantFailure(t, fresh, failure.Transient, message)
	equal(t, "keys, one for each thread", distinctKeys(fresh.Calls), 3)
}

func TestASubgraphInALoopBeginsAnewEachVisit(t *testing.T) {
	r := sweep(t, State{}, func(g *graph) {
		sub := calls(g, "sub", build(func(g *graph) { g.Start(g.Node("call", effect(nil))).Then(logs(g, "child")) }))
		g.Start(sub.When(shorterThan(2), sub))[0].Else()
	})
	wantLog(t, r, "child child")
	equal(t, "keys", distinctKeys(r.Calls), 2)
}

func TestASubgraphsTimeLimitSpansItsWaits(t *testing.T) {
	r := sweep(t, State{}, func(g *graph) {
		g.Start(calls(g, "sub", single(sleeps(day)), pipeline.Timeout(time.Hour), attempts(1)))
	})
	wantFailure(t, r, failure.Timeout, `node "sub" failed after 1 attempt: timed out after 1h0m0s`)
	equal(t, "time", r.Elapsed, time.Hour)
}

func TestOneBudgetCoversChildrenAndFreshStarts(t *testing.T) {
	for name, wire := range map[string]func(*graph){
		"children": func(g *graph) { g.Start(calls(g, "sub", brokenChild()).OnError(logs(g, "handler"))) },
		"fresh starts": func(g *graph) {
			g.Start(g.Node("flaky", succeedsAt(2))).Then(g.Node("b", fails(wedged)))
			g.FreshStart(100, nil)
		},
	} {
		r := cairntest.Sweep(t, func() *graph { return build(wire, pipeline.Limits{Retries: 5}) }, State{})
		wantFailure(t, r, failure.Expired, "the job's budget of 5 retries is spent")
		equal(t, name, len(r.Waits)+count(r.Events, events.FreshStart), 5)
	}
}
