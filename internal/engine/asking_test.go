package engine_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cairn/cairn/cairntest"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/pipeline"
)

func TestAnEditThatChangesAQuestionMakesANewAsking(t *testing.T) {
	g := single(asksAboutTotal(""))
	j := newJob(t, `{"total":5}`)
	j.run(g)
	for _, c := range [][2]string{{`{"card":"x"}`, "a Pay 5?"}, {`{"total":90000}`, "a#2 Pay 90000?"}} {
		j.command(record.Command{Set: []byte(c[0])})
		if j.run(g); j.position().Questions[0].Name+" "+j.position().Questions[0].Text != c[1] {
			t.Errorf("after %s: %+v, want %s", c[0], j.position().Questions, c[1])
		}
	}
}

func TestAnAnswerBelongsToOneAsking(t *testing.T) {
	child := build(func(g *testGraph) { g.Start(g.Node("approve", asks)) })
	g := build(func(g *testGraph) {
		first := calls(g, "order", child)
		g.Start(first).Then(calls(g, "refund", child)).Then(first)
	})
	j := newJob(t, `{}`)
	for _, c := range []struct {
		taken   []string
		refused map[string]string
	}{
		{[]string{"", "approve", "order/approve"}, map[string]string{"order/approve#2": "no open question"}},
		{[]string{"refund/approve"}, map[string]string{"": "must name its question", "approve": "full name", "order/approve": "was answered already"}},
		{[]string{"order/approve#2", "approve#2"}, map[string]string{"": "must name", "order/approve": "was answered already"}},
	} {
		j.run(g)
		records, open := j.store.Records(), j.position().Questions
		for _, name := range c.taken {
			if _, err := records.Pick(open, name); err != nil {
				t.Errorf("while %q is open, %q: %v", open[0].Name, name, err)
			}
		}
		for name, want := range c.refused {
			if _, err := records.Pick(open, name); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("while %q is open, %q: got %v, want %s", open[0].Name, name, err, want)
			}
		}
		j.answer()
	}
}

func TestAnAskingOfRelease1Counts(t *testing.T) {
	g := build(func(g *testGraph) { n := g.Node("approve", asks); g.Start(n).Then(n) })
	j := newJob(t, `{}`)
	j.Format = 1
	j.run(g)
	j.commit(record.Batch{Delete: []string{"n:approve"}})
	j.answer()
	if j.run(g); j.position().Questions[0].Name != "approve#2" {
		t.Errorf("got %+v", j.position().Questions)
	}
}

func asksAboutTotal(name string) work {
	return func(ctx context.Context, s *State) error {
		_, err := pipeline.Ask(ctx, pipeline.Question[bool]{Name: name, Text: fmt.Sprint("Pay ", s.Total, "?")})
		return err
	}
}

func TestAYesDoesNotStandForAnotherQuestion(t *testing.T) {
	bank := &cairntest.Provider{}
	pay, raise := pays(bank, "charge", "ann"), record.Command{Set: []byte(`{"total":90000}`)}
	one := single(inTurn(asksAboutTotal(""), pay))
	for name, change := range map[string]func(*job) *testGraph{
		"an edit that no worker has seen yet": func(j *job) *testGraph {
			j.run(one)
			j.command(raise)
			j.answer()
			return one
		},
		"an edit between two approvals": func(j *job) *testGraph {
			two := single(inTurn(asksAboutTotal("manager"), asksAboutTotal("finance"), pay))
			j.run(two)
			j.answer()
			j.run(two)
			j.command(raise)
			j.run(two)
			j.answer()
			return two
		},
		"a deploy": func(j *job) *testGraph {
			j.run(one)
			j.answer()
			j.options.Program = "next"
			return single(inTurn(func(_ context.Context, s *State) error { s.Total = 90000; return nil }, asksAboutTotal(""), pay))
		},
	} {
		j := newJob(t, `{"total":5}`)
		got := j.run(change(j))
		if got.Status != engine.Paused || !slices.ContainsFunc(j.position().Questions, func(q record.Question) bool { return q.Text == "Pay 90000?" }) {
			t.Errorf("%s: got %s (%v), asking %+v", name, got.Status, got.Err, j.position().Questions)
		}
	}
	wantPaid(t, bank, "")
}

func TestAnEditWithNoAnswerReachesTheSubgraphThatAsks(t *testing.T) {
	bank := &cairntest.Provider{}
	child := single(inTurn(asksAboutTotal(""), pays(bank, "charge", "ann")))
	g := build(func(g *testGraph) { g.Start(calls(g, "sub", child)) })
	j := newJob(t, `{"total":100}`)
	j.run(g)
	j.command(record.Command{Set: []byte(`{"total":5}`)})
	j.run(g)
	j.answer()
	j.run(g)
	wantPaid(t, bank, "ann:5")
}
