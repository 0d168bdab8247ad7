package pipeline_test

import (
	"context"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/cairn/cairn/cairntest"
	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/pipeline"
)

const day = 24 * time.Hour

func sleeps(d time.Duration) work {
	return func(ctx context.Context, _ *State) error { return pipeline.Sleep(ctx, d) }
}

// asks puts each question in turn, and logs the answers.
func asks(questions ...pipeline.Question[string]) work {
	return func(ctx context.Context, s *State) error {
		for _, q := range questions {
			answer, err := pipeline.Ask(ctx, q)
			if err != nil {
				return err
			}
			s.Log = append(s.Log, answer)
		}
		return nil
	}
}

var question = pipeline.Question[string]{Text: "Which?"}

func TestSleepsRunSideBySideAndSpendNoAttempt(t *testing.T) {
	r := sweep(t, State{}, func(g *graph) {
		g.Start(g.Node("day", sleeps(day), attempts(1)), calls(g, "week", single(sleeps(7*day)), attempts(1))).Then(logs(g, "awake"))
	})
	wantLog(t, r, "awake")
	equal(t, "time", r.Elapsed, 7*day)
	equal(t, "started events", count(r.Events, events.NodeStarted), 4)
}

func TestQuestionsInBranchesItemsAndSubgraphsAreOpenAtOnce(t *testing.T) {
	wire := func(g *graph) {
		each := pipeline.Each(g, "each", items, func(ctx context.Context, _ int) (s State, err error) {
			err = asks(question)(ctx, &s)
			return s, err
		}, pipeline.Parallel(1))
		g.Start(g.Node("branch", asks(question)), each, calls(g, "sub", single(asks(question))))
	}
	input := State{Items: []int{0, 0}}
	equal(t, "open", sweep(t, input, wire).Questions, []string{"branch", "each[0]", "each[1]", "sub/a"})
	equal(t, "left open", sweep(t, input, wire, cairntest.Answer("each[1]", "x")).Questions, []string{"branch", "each[0]", "sub/a"})
	wantLog(t, sweep(t, input, wire,
		cairntest.Answer("sub/a", "4"), cairntest.Answer("each[1]", "3"), cairntest.Answer("each[0]", "2"), cairntest.Answer("branch", "1"),
	), "2 3 1 4")
}

func TestAnAnswerIsUsedOnce(t *testing.T) {
	wantLog(t, sweep(t, State{}, func(g *graph) {
		a := g.Node("a", asks(question, pipeline.Question[string]{Name: "why"}))
		g.Start(a.When(shorterThan(4), a))[0].Else()
	}, cairntest.Answer("a", "1"), cairntest.Answer("a/why", "2"), cairntest.Answer("a", "3"), cairntest.Answer("a/why", "4")), "1 2 3 4")
}

func TestTwoQuestionsOfOneNodeNeedNames(t *testing.T) {
	r := cairntest.Run(t, single(asks(question, pipeline.Question[string]{Text: "And why?"})), State{}, cairntest.Answer("a", "yes"))
	wantFailure(t, r, failure.Structural, "give each question its own name")
}

func TestAQuestionExpires(t *testing.T) {
	r := sweep(t, State{}, func(g *graph) {
		g.Start(g.Node("a", asks(pipeline.Question[string]{Expires: day, Default: new("no")})))
	})
	wantLog(t, r, "no")
	equal(t, "time", r.Elapsed, day)

	wantLog(t, sweep(t, State{}, func(g *graph) {
		g.Start(g.Node("a", asks(pipeline.Question[string]{Expires: day})).OnError(logs(g, "escalate"), failure.Expired))
	}), "escalate")
}

func TestAnAnswerThatDoesNotFitItsTypeIsAskedAgain(t *testing.T) {
	r := sweep(t, State{}, func(g *graph) {
		g.Start(g.Node("a", func(ctx context.Context, s *State) error {
			answer, err := pipeline.Ask(ctx, pipeline.Question[struct{ N int8 }]{})
			s.Total = int64(answer.N)
			return err
		}))
	}, cairntest.Answer("a", json.RawMessage(`{"N":1000}`)), cairntest.Answer("a", json.RawMessage(`{"N":10}`)))
	equal(t, "total", r.State.Total, 10)
	equal(t, "refusals", count(r.Events, events.EditRefused), 1)
}

func TestAPauseStandsEvenIfTheNodeSwallowsIt(t *testing.T) {
	got, err := single(func(ctx context.Context, s *State) error {
		_, _ = pipeline.Ask(ctx, question)
		s.Text = "went on"
		return nil
	}).Run(t.Context(), State{})
	if !errors.Is(err, pipeline.ErrPaused) || got.Text != "" {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestASecondSleepIsRefused(t *testing.T) {
	r := cairntest.Run(t, single(func(ctx context.Context, _ *State) error {
		if err := pipeline.Sleep(ctx, time.Hour); err != nil {
			return err
		}
		return pipeline.Sleep(ctx, day)
	}), State{})
	wantFailure(t, r, failure.Structural, "can sleep once")
}
