package pipeline_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/cairn/cairn/cairntest"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/pipeline"
)

func TestLimitsNameTheSizeAndTheLimit(t *testing.T) {
	type limits = pipeline.Limits
	one := func(run work, options ...pipeline.NodeOption) func(*graph) {
		return func(g *graph) { g.Start(g.Node("a", run, options...)) }
	}
	loop := func(g *graph) { a := g.Node("a", nil); g.Start(a).Then(a) }
	each := func(g *graph) {
		g.Start(pipeline.Each(g, "a", items, func(context.Context, int) (State, error) { return State{}, unavailable }, attempts(5000)))
	}
	long := strings.Repeat("x", 1000)
	for _, c := range []struct {
		limits limits
		input  State
		wire   func(*graph)
		class  failure.Class
		want   string
	}{
		{limits{}, State{}, loop, failure.Structural, "reached its limit of 1000 steps"},
		{limits{Visits: 3}, State{}, loop, failure.Structural, `node "a" failed: it reached the limit of 3 visits`},
		{limits{}, State{}, func(g *graph) { g.Start(calls(g, "a", g)) }, failure.Structural, "depth limit of 16"},
		{limits{}, State{Items: make([]int, 10_001)}, each, failure.Structural, "it has 10001 items; the limit for one fan-out is 10000"},
		{limits{}, State{Items: make([]int, 2)}, each, failure.Expired, "budget of 1020 retries"},
		{limits{Time: time.Hour}, State{}, one(sleeps(day)), failure.Expired, "deadline passed"},
		{limits{Time: time.Hour}, State{}, one(asks(question)), failure.Expired, "deadline passed"},
		{limits{StateBytes: 500}, State{Text: long}, loop, failure.Invalid, "the input is 1057 bytes; the limit is 500"},
		{limits{StateBytes: 500}, State{}, one(func(_ context.Context, s *State) error {
			s.Text = long
			return nil
		}), failure.Invalid, "the state would be 1057 bytes; the limit is 500"},
		{limits{StateBytes: 500}, State{}, one(func(ctx context.Context, _ *State) error {
			_, err := idempotency.Do(ctx, "read", func(context.Context, string) (string, error) { return long, nil })
			return err
		}), failure.Invalid, `the result of effect "read" is 1002 bytes; the limit is 500`},
		{limits{}, State{}, one(func(ctx context.Context, _ *State) error {
			_, err := idempotency.Do(ctx, "read", func(context.Context, string) (json.RawMessage, error) { return nested(201), nil })
			return err
		}), failure.Invalid, `the result of effect "read" is nested 201 levels deep; the limit is 200`},
		{limits{StateBytes: 500}, State{}, func(g *graph) {
			g.Start(g.Node("a", nil))
			pipeline.Output(g, func(State) string { return long })
		}, failure.Invalid, "the output is 1002 bytes; the limit is 500"},
	} {
		t.Run(c.want, func(t *testing.T) {
			wantFailure(t, cairntest.Run(t, build(c.wire, c.limits), c.input), c.class, c.want)
		})
	}
}

func nested(levels int) json.RawMessage {
	return json.RawMessage(strings.Repeat("[", levels) + strings.Repeat("]", levels))
}

func TestNesting(t *testing.T) {
	type raw = map[string]json.RawMessage
	writes := func(levels int) *pipeline.Graph[raw] {
		g := pipeline.New[raw]("test")
		g.Start(g.Node("a", func(_ context.Context, s *raw) error { (*s)["deep"] = nested(levels); return nil }))
		return g
	}
	equal(t, "at the limit", cairntest.Run(t, writes(199), raw{"in": nested(199)}).Err, nil)
	wantFailure(t, cairntest.Run(t, writes(1), raw{"in": nested(200)}), failure.Invalid, "the input is nested 201 levels deep; the limit is 200")
	wantFailure(t, cairntest.Run(t, writes(200), nil), failure.Invalid, `with field "deep", the state would be nested 201 levels deep; the limit is 200`)
}

func TestTheStateLimitStopsAFanOutAsItsWritesArrive(t *testing.T) {
	ran := 0
	g := build(func(g *graph) {
		g.Start(pipeline.Each(g, "a", items, func(context.Context, int) (State, error) {
			ran++
			return State{Log: []string{strings.Repeat("x", 1000)}}, nil
		}))
	}, pipeline.Limits{StateBytes: 5000})
	wantFailure(t, cairntest.Run(t, g, State{Items: make([]int, 100)}), failure.Invalid, "the limit is 5000")
	equal(t, "items run", ran, 5+15) // the fifth fails, with 15 beside it
}

func TestErrorTextIsCutBetweenCharacters(t *testing.T) {
	detail := cairntest.Run(t, single(fails(errors.New(strings.Repeat("🪨", 5000)))), State{}).Failure.Detail
	if len(detail) > 4096 || len(detail) < 4090 || !utf8.ValidString(detail) || !strings.HasSuffix(detail, "[cut]") {
		t.Errorf("got %d bytes, ending in %q", len(detail), detail[len(detail)-20:])
	}
}

func TestTheJobsTimeLimitStopsARunningNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		g := build(func(g *graph) { g.Start(g.Node("a", waitsForCancel).OnError(logs(g, "handler"))) }, pipeline.Limits{Time: time.Hour})
		_, err := g.Run(t.Context(), State{})
		equal(t, "class", failure.Classify(err).Class, failure.Expired)
		equal(t, "time", time.Since(began), time.Hour)
	})
}
