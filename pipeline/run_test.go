package pipeline_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/pipeline"
)

func TestEventsTellOneVisitHoweverManyTries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := build(func(g *graph) {
			report := g.Node("report", func(ctx context.Context, _ *State) error { return pipeline.Progress(ctx, 50) })
			g.Start(g.Node("flaky", succeedsAt(2))).Then(report).Then(g.Node("bad", fails(failure.HTTP(400, nil, []byte("raw")))))
		}, pipeline.Retry(failure.Policy{NoJitter: true}))
		var got []string
		for e := range g.Events(t.Context(), State{}) {
			got = append(got, strings.Join(strings.Fields(fmt.Sprintln(e.Kind, e.Node, e.Class, e.Wait, string(e.Data), e.Message)), " "))
		}
		equal(t, "events", got, []string{
			"job_started 0s",
			"node_started flaky 0s",
			"retry flaky transient 1s HTTP 503",
			"node_completed flaky 0s",
			"node_started report 0s",
			"progress report 0s 50",
			"node_completed report 0s",
			"node_started bad 0s",
			`node_failed bad invalid 0s node "bad" failed after 1 attempt: HTTP 400`,
			`job_ended bad invalid 0s node "bad" failed after 1 attempt: HTTP 400`,
		})
	})
}

// The bubble fails the test if the node is left running.
func TestLeavingTheLoopCancelsTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for e := range single(waitsForCancel).Events(t.Context(), State{}) {
			if e.Kind == events.NodeStarted {
				return
			}
		}
		t.Error("the node never started")
	})
}

func TestCancellationReachesNoPolicyOrHandler(t *testing.T) {
	for name, run := range map[string]work{"running": waitsForCancel, "sleeping": sleeps(day)} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(time.Minute, cancel)
			got, err := build(func(g *graph) {
				a := g.Node("a", run, pipeline.Retry(failure.Policy{If: failure.Always}))
				g.Start(logs(g, "first")).Then(a.OnError(logs(g, "handler")))
			}).Run(ctx, State{})
			equal(t, name+": cancelled", errors.Is(err, context.Canceled), true)
			equal(t, name+": log", got.Log, []string{"first"})
		})
	}
}
