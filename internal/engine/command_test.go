package engine_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/pipeline"
)

var goodCard = record.Command{Set: []byte(`{"card":"good"}`)}

func TestAReplayRunsOnlyWhatIsLeftAndSeesTheEdit(t *testing.T) {
	runs := 0
	g := build(func(g *testGraph) {
		done := g.Node("done", func(_ context.Context, s *State) error { runs++; s.Log = append(s.Log, "done"); return nil })
		pay := g.Node("pay", needsGoodCard)
		later := g.Node("later", func(ctx context.Context, s *State) error {
			s.Log = append(s.Log, "later")
			return needsGoodCard(ctx, s)
		})
		g.Start(logs(g, "first")).Then(done, pay, later)
	})
	j := newJob(t, `{}`)
	wantFailure(t, j.run(g), failure.Invalid, `node "pay"`)
	if p := j.position(); fmt.Sprint(p.Done, p.Due) != "[done first] [pay later]" {
		t.Errorf("done %v, due %v", p.Done, p.Due)
	}
	wantFailure(t, j.run(g), failure.Invalid, `node "pay"`) // a second delivery is no replay
	wantFailure(t, j.replay(g, record.Command{}), failure.Invalid, "after 1 attempt")
	wantLog(t, j.replay(g, record.Command{Set: goodCard.Set, Merge: []byte(`{"log":["edit"]}`)}), "first edit done later")
	if runs != 1 {
		t.Errorf("the finished branch ran %d times", runs)
	}
}

func TestAnEditReachesTheSubgraphThatFailed(t *testing.T) {
	child := build(func(g *testGraph) { g.Start(logs(g, "inner")).Then(g.Node("pay", needsGoodCard)) })
	g := build(func(g *testGraph) { g.Start(calls(g, "sub", child)).Then(g.Node("again", needsGoodCard)) })
	j := newJob(t, `{}`)
	wantFailure(t, j.run(g), failure.Invalid, `node "pay"`)
	wantLog(t, j.replay(g, goodCard), "inner")
}

func TestABadEditChangesNothing(t *testing.T) {
	g := build(func(g *testGraph) {
		g.Start(logs(g, "first")).Then(pipeline.Each(g, "each", func(s State) []int { return s.Items }, func(_ context.Context, n int) (State, error) {
			if n < 0 {
				return State{}, rejected
			}
			return State{Log: []string{fmt.Sprint(n)}}, nil
		}))
	}, pipeline.Limits{StateBytes: 200})
	j := newJob(t, `{"items":[1,-2]}`)
	wantFailure(t, j.run(g), failure.Invalid, "HTTP 400")
	before := string(j.position().State)
	for want, order := range map[string]record.Command{
		`graph "test" has no field "crad"`:     {Set: []byte(`{"crad":"good"}`)},
		`field "total" must be a whole number`: {Set: []byte(`{"total":"ten"}`)},
		"append takes a list, not a string":    {Merge: []byte(`{"log":"x"}`)},
		"the limit is 200":                     {Set: []byte(`{"card":"` + strings.Repeat("x", 200) + `"}`)},
		"item 0 has finished":                  {Set: []byte(`{"items":[2,3]}`)},
	} {
		wantFailure(t, j.replay(g, order), failure.Invalid, want)
		if after := string(j.position().State); after != before {
			t.Errorf("%s: the state went from %s to %s", want, before, after)
		}
	}
	wantLog(t, j.replay(g, record.Command{Set: []byte(`{"items":[1,2]}`)}), "first 1 2")
}

func TestAnEditMendsAnInputThatDidNotFit(t *testing.T) {
	g := build(func(g *testGraph) { g.Start(logs(g, "a")) })
	j := newJob(t, `{"card":4242}`)
	wantFailure(t, j.run(g), failure.Invalid, `field "card" must be a string, not a number`)
	wantLog(t, j.replay(g, goodCard), "a")
}

func TestAReplayRenewsEveryAllowanceButNoKey(t *testing.T) {
	var keys []string
	failing := charges(func(_ context.Context, key string) (string, error) { keys = append(keys, key); return "", unavailable })
	steps := 0
	loop := func(g *testGraph) {
		a := g.Node("a", func(context.Context, *State) error { steps++; return nil })
		g.Start(a).Then(a)
	}
	retry := func(p failure.Policy) func(*testGraph) {
		p.NoJitter = true
		return func(g *testGraph) { g.Start(g.Node("a", failing, pipeline.Retry(p))) }
	}
	for name, g := range map[string]*testGraph{
		"attempts": build(retry(failure.Policy{Attempts: 3})),
		"a child's": build(func(g *testGraph) {
			g.Start(calls(g, "a", build(retry(failure.Policy{Attempts: 3})), pipeline.Retry(failure.Policy{Attempts: 1})))
		}),
		"for":        build(retry(failure.Policy{Backoff: time.Hour, Factor: 1, For: 150 * time.Minute})),
		"the budget": build(retry(failure.Policy{}), pipeline.Limits{Retries: 2}),
		"the time":   build(retry(failure.Policy{Backoff: time.Hour, Factor: 1}), pipeline.Limits{Time: 150 * time.Minute}),
		"steps":      build(loop, pipeline.Limits{Steps: 3}),
		"visits":     build(loop, pipeline.Limits{Visits: 3}),
	} {
		keys, steps = nil, 0
		j := newJob(t, `{}`)
		j.run(g)
		j.replay(g, record.Command{})
		j.replay(g, record.Command{})
		if tries := len(keys) + steps; tries != 9 || len(slices.Compact(keys)) > 1 {
			t.Errorf("%s: %d tries in three runs, under the keys %v", name, tries, slices.Compact(keys))
		}
	}
}

func TestAFreshReplayBeginsAgainUnderNewKeys(t *testing.T) {
	var keys []string
	g := build(func(g *testGraph) {
		charge := charges(func(_ context.Context, key string) (string, error) { keys = append(keys, key); return "paid", nil })
		g.Start(g.Node("charge", charge)).Then(g.Node("pay", needsGoodCard))
	})
	j := newJob(t, `{}`)
	j.run(g)
	wantLog(t, j.replay(g, record.Command{Fresh: true, Set: goodCard.Set}), "paid")
	if len(keys) != 2 || keys[0] == keys[1] {
		t.Errorf("keys: %v", keys)
	}
}

func TestOnlyAnOperatorEndsADoubt(t *testing.T) {
	for want, happened := range map[string]bool{"found": true, "second": false} {
		var keys []string
		g := single(charges(func(_ context.Context, key string) (string, error) {
			if keys = append(keys, key); len(keys) == 1 {
				return "", unavailable
			}
			return "second", nil
		}, idempotency.AtMostOnce()))
		j := newJob(t, `{}`)
		wantFailure(t, j.run(g), failure.InDoubt, `effect "charge"`)
		wantFailure(t, j.replay(g, record.Command{}), failure.InDoubt, `effect "charge"`)
		wantFailure(t, j.replay(g, record.Command{Fresh: true}), failure.InDoubt, `effect "charge"`)

		j.commit(record.Batch{Put: []record.Record{j.position().Effects[0].Resolved(happened, []byte(`"found"`)).Record()}})
		wantLog(t, j.replay(g, record.Command{}), want)
		if distinct := len(slices.Compact(slices.Clone(keys))); distinct != len(keys) || (distinct == 1) != happened {
			t.Errorf("%s: keys %v", want, keys)
		}
	}
}

func TestASiblingsFailureLeavesAnUnreconciledCallToTheReplay(t *testing.T) {
	lost := charges(func(context.Context, string) (string, error) { return "", unavailable },
		idempotency.Reconcile(func(context.Context, string) (string, bool, error) { return "found", true, nil }))
	beside := func(pay work) *testGraph {
		return build(func(g *testGraph) { g.Start(g.Node("charge", lost), g.Node("pay", pay)) })
	}
	j := newJob(t, `{}`)
	got := j.run(beside(needsGoodCard))
	wantFailure(t, got, failure.InDoubt, `effect "charge"`)
	if !strings.Contains(got.Failure.Detail, `node "pay" failed after 1 attempt: HTTP 400`) {
		t.Errorf("the detail must keep the other failure: %s", got.Failure.Detail)
	}
	wantLog(t, j.replay(beside(func(context.Context, *State) error { return nil }), record.Command{}), "found")
}

func TestAResumeWithABadEditLeavesTheQuestionOpen(t *testing.T) {
	g := single(func(ctx context.Context, s *State) error {
		answer, err := pipeline.Ask(ctx, pipeline.Question[string]{})
		s.Log = []string{answer, s.Card}
		return err
	})
	j := newJob(t, `{}`)
	j.run(g)
	j.command(record.Command{Question: &j.position().Questions[0], Answer: []byte(`"first"`), Set: []byte(`{"card":1}`)})
	if got := j.run(g); got.Status != engine.Paused {
		t.Fatalf("got %+v", got)
	}
	j.command(record.Command{Question: &j.position().Questions[0], Answer: []byte(`"second"`), Set: goodCard.Set})
	wantLog(t, j.run(g), "second good")
}

func TestHistoryKeepsTheLatestEvents(t *testing.T) {
	g := single(func(_ context.Context, s *State) error {
		if s.Card == "" {
			return unavailable
		}
		return nil
	}, pipeline.Retry(failure.Policy{Attempts: 300}))
	j := newJob(t, `{}`)
	j.run(g)
	j.replay(g, record.Command{By: "operator", Set: goodCard.Set})
	var history []events.Event
	text, cut := j.store.Records().History()
	if err := json.Unmarshal(text, &history); err != nil || len(history) != 200 || !cut {
		t.Fatalf("got %d events, %v", len(history), err)
	}
	var last []string
	for _, e := range history[195:] {
		last = append(last, fmt.Sprintf("%s/%d/%s", e.Kind, e.Attempt, e.By))
	}
	want := []string{"retry/299/", "node_failed/300/", "replayed/0/operator", "edited/0/operator", "node_completed/0/"}
	if !slices.Equal(last, want) {
		t.Errorf("got %v, want %v", last, want)
	}
}
