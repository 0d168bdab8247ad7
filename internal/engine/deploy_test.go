package engine_test

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cairn/cairn/cairntest"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/sim"
	"github.com/cairn/cairn/pipeline"
)

// These tests carry a job on under another graph, and count the money.

// chain is a graph of nodes in a row. One whose name begins with "ask" asks, and any other pays under its name.
func chain(bank *cairntest.Provider, names string, skippable ...string) *testGraph {
	return build(func(g *testGraph) {
		var last pipeline.Nodes[State]
		for name := range strings.FieldsSeq(names) {
			run := pays(bank, "charge", name)
			if strings.HasPrefix(name, "ask") {
				run = asks
			}
			var options []pipeline.NodeOption
			if slices.Contains(skippable, name) {
				options = append(options, pipeline.Skippable())
			}
			if n := g.Node(name, run, options...); last == nil {
				last = g.Start(n)
			} else {
				last = last.Then(n)
			}
		}
	})
}

func TestARenamedFirstNodeIsPutBack(t *testing.T) {
	for _, format := range []record.Format{1, 2} {
		bank := &cairntest.Provider{}
		named := func(name string, options ...pipeline.NodeOption) *testGraph {
			return build(func(g *testGraph) {
				g.Start(g.Node(name, inTurn(pays(bank, "charge", "ann"), asks), options...))
			})
		}
		j := newJob(t, `{"total":500}`)
		j.Format = format
		if j.run(named("pay")); format == 1 {
			j.commit(record.Batch{Delete: []string{"c:"}})
		} else if due := j.position().Due; !slices.Equal(due, []string{"pay"}) {
			t.Errorf("due: %q", due)
		}
		j.answer()
		wantPutBack(t, j.run(named("charge")), `no node "pay"`)
		wantLog(t, j.run(named("charge", pipeline.Was("pay"))), "500 to ann")
		wantPaid(t, bank, "ann:500")
	}
}

func TestAJobFollowsADeployOrStops(t *testing.T) {
	for _, c := range []struct {
		next, paid, reason, skippable string
	}{
		{next: "a ask b c", paid: "a:1 b:1 c:1"},
		{next: "a ask c b", paid: "a:1 c:1 b:1"},
		{next: "ask b", paid: "a:1 b:1"},
		{next: "ask a b", paid: "a:1 b:1"},
		{next: "ask b a", paid: "a:1 b:1"},
		{next: "a tax ask b", paid: "a:1", reason: `node "tax" now writes the state`},
		{next: "tax a ask b", paid: "a:1", reason: `node "tax"`},
		{next: "a b ask", paid: "a:1", reason: `node "b"`},
		{next: "a tax ask b", paid: "a:1 b:1", skippable: "tax"},
	} {
		for _, format := range []record.Format{1, 2} {
			bank := &cairntest.Provider{}
			j := newJob(t, `{"total":1}`)
			j.Format = format
			if j.run(chain(bank, "a ask b")); format == 1 { // release 1 stored no outline
				cursor := regexp.MustCompile(`"outline":"\w+",?`).ReplaceAll(j.store.Records()["c:"], nil)
				j.load(record.Records{"c:": cursor})
			}
			j.answer()
			if got := j.run(chain(bank, c.next, c.skippable)); c.reason != "" {
				wantPutBack(t, got, c.reason)
			} else if got.Status != engine.Succeeded {
				t.Errorf("%s in format %d: %s, %v", c.next, format, got.Status, got.Err)
			}
			wantPaid(t, bank, c.paid)
		}
	}
}

func TestANodeMovedWithinALoopStopsTheJob(t *testing.T) {
	bank := &cairntest.Provider{}
	loop := func(askFirst bool) *testGraph {
		return build(func(g *testGraph) {
			first, second := g.Node("pay", pays(bank, "charge", "ann")), g.Node("ask", asks)
			if askFirst {
				first, second = second, first
			}
			g.Start(first).Then(second).Then(first)
		})
	}
	j := newJob(t, `{"total":1}`)
	j.run(loop(false))
	j.answer()
	wantPutBack(t, j.run(loop(true)), `node "pay" has run, and now comes later`)
	wantPaid(t, bank, "ann:1")
}

func TestANodeThatHasActedCannotBecomeASubgraph(t *testing.T) {
	bank := &cairntest.Provider{}
	pay := inTurn(pays(bank, "charge", "ann"), asks)
	j := newJob(t, `{"total":1}`)
	j.run(single(pay))
	j.answer()
	wantPutBack(t, j.run(build(func(g *testGraph) { g.Start(calls(g, "a", single(pay))) })), `node "a" has made an effect`)
}

func TestNoRearrangementOfAChainPaysTwiceOrForgetsToPay(t *testing.T) {
	for seed := range uint64(*seeds) {
		random := rand.New(rand.NewPCG(seed, 3))
		pick := func() string {
			names := []string{"a", "b", "c", "d", "ask"}
			random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
			return strings.Join(names[:3+random.IntN(3)], " ")
		}
		old, next := pick(), pick()
		added := slices.DeleteFunc(strings.Fields(next), func(name string) bool { return slices.Contains(strings.Fields(old), name) })
		var bank *cairntest.Provider
		if _, _, err := (sim.Sweep{
			Job:   sim.Job{Input: []byte(`{"total":1}`), Answers: map[string][]json.RawMessage{"ask": {[]byte("true")}}},
			Build: func() graph.Source { bank = &cairntest.Provider{}; return chain(bank, old) },
			Next:  func() graph.Source { return chain(bank, next, added...) },
		}).Run(t.Context()); err != nil {
			t.Fatalf("from %q to %q: %v", old, next, err)
		}
	}
}

func TestABranchThatHasPaidIsPassedOverOnceItComesLater(t *testing.T) {
	bank := &cairntest.Provider{}
	j := newJob(t, `{"total":500}`)
	j.run(build(func(g *testGraph) { g.Start(g.Node("pay", pays(bank, "charge", "pay")), g.Node("ask", asks)) }))
	j.answer()
	wantLog(t, j.run(chain(bank, "ask pay")), "500 to pay")
	wantPaid(t, bank, "pay:500")
}

func TestANodeMovedBehindAnEdgeBackStopsTheJob(t *testing.T) {
	bank := &cairntest.Provider{}
	idle := func(context.Context, *State) error { return nil }
	j := newJob(t, `{"total":1}`)
	j.run(build(func(g *testGraph) {
		g.Start(g.Node("check", idle)).Then(g.Node("pay", pays(bank, "charge", "ann"))).Then(g.Node("ask", asks))
	}))
	j.answer()
	wantPutBack(t, j.run(build(func(g *testGraph) {
		check, ask := g.Node("check", idle), g.Node("ask", asks)
		g.Start(check)
		check.When(func(s State) bool { return len(s.Log) > 0 }, g.Node("pay", pays(bank, "charge", "ann"))).Else(ask)
		ask.Then(check)
	})), `node "pay" has run`)
}

func TestANodeThatNoLongerMakesItsEffectFailsUntilAnEditExcusesIt(t *testing.T) {
	bank := &cairntest.Provider{}
	j := newJob(t, `{"total":1}`)
	j.run(build(func(g *testGraph) { g.Start(g.Node("ask", inTurn(pays(bank, "charge", "ann"), asks))) }))
	j.answer()
	j.options.Program = "next"
	wantFailure(t, j.run(chain(bank, "ask ann")), failure.Structural, `"charge"`)
	wantFailure(t, j.replay(chain(bank, "ask ann"), record.Command{}), failure.Structural, `"charge"`)
	wantLog(t, j.replay(chain(bank, "ask"), goodCard), "")
	wantPaid(t, bank, "ann:1")
}

func TestAnEffectThatIsRenamedAndGivenABusinessKeyIsInDoubt(t *testing.T) {
	bank := &cairntest.Provider{}
	j := newJob(t, `{"total":500}`)
	j.run(single(inTurn(pays(bank, "charge", "ann"), asks)))
	j.answer()
	j.options.Program = "next"
	wantFailure(t, j.run(single(func(ctx context.Context, _ *State) error {
		_, err := idempotency.Do(ctx, "pay", func(ctx context.Context, key string) (string, error) {
			return bank.Pay(ctx, key, cairntest.Payment{To: "ann", Cents: 500})
		}, idempotency.BusinessKey("order-1", 0))
		return err
	})), failure.InDoubt, "before a deploy")
	wantPaid(t, bank, "ann:500")
}

func TestAnExcuseOutlastsTheNextDeploy(t *testing.T) {
	bank := &cairntest.Provider{}
	j := newJob(t, `{"total":1}`)
	j.run(chain(bank, "a ask ask2 b"))
	j.answer()
	got := j.run(chain(bank, "a tax ask ask2 b"))
	wantPutBack(t, got, `"tax"`)
	j.commit(j.store.Records().Fail(record.NewFailure(failure.New(failure.UnknownGraph, got.Err.Error()), 100)))
	j.replay(chain(bank, "a tax ask ask2 b"), goodCard)
	j.answer()
	wantLog(t, j.run(chain(bank, "a tax ask ask2 b c")), "1 to a 1 to b 1 to c")
}

func paysLines[L any](bank *cairntest.Provider, payee func(L) string) *pipeline.Graph[struct{ Lines []L }] {
	type state = struct{ Lines []L }
	g := pipeline.New[state]("test")
	g.Start(pipeline.Each(g, "pay", func(s state) []L { return s.Lines }, func(ctx context.Context, line L) (state, error) {
		if payee(line) == "bob" {
			return state{}, inTurn(asks, pays(bank, "pay", "bob"))(ctx, &State{Total: 1})
		}
		return state{}, pays(bank, "pay", payee(line))(ctx, &State{Total: 1})
	}))
	return g
}

func TestAnItemIsTheSameOnceItsTypeGainsAField(t *testing.T) {
	bank := &cairntest.Provider{}
	j := newJob(t, `{"Lines":[{"To":"ann","Memo":"x"},{"To":"bob","Memo":"y"}]}`)
	j.run(paysLines(bank, func(l struct{ To string }) string { return l.To }))
	j.answer()
	j.run(paysLines(bank, func(l struct{ To, Memo string }) string { return l.To }))
	wantPaid(t, bank, "ann:1 bob:1")
}
