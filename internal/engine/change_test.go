package engine_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cairn/cairn/cairntest"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/pipeline"
)

// These tests change something between two runs of a job, and count the money.

func pays(bank *cairntest.Provider, name, to string) work {
	return func(ctx context.Context, s *State) error {
		receipt, err := idempotency.Do(ctx, name, func(ctx context.Context, key string) (string, error) {
			return bank.Pay(ctx, key, cairntest.Payment{To: to, Cents: int64(s.Total), Details: s.Card})
		})
		if err == nil {
			s.Log = append(s.Log, receipt)
		}
		return err
	}
}

func asks(ctx context.Context, _ *State) error {
	_, err := pipeline.Ask(ctx, pipeline.Question[bool]{})
	return err
}

func inTurn(works ...work) work {
	return func(ctx context.Context, s *State) error {
		for _, w := range works {
			if err := w(ctx, s); err != nil {
				return err
			}
		}
		return nil
	}
}

func (j *job) answer() {
	j.command(record.Command{Question: &j.position().Questions[0], Answer: []byte("true")})
}

func wantPaid(t *testing.T, bank *cairntest.Provider, want string) {
	t.Helper()
	var paid []string
	for _, p := range bank.Payments() {
		paid = append(paid, fmt.Sprint(p.To, ":", p.Cents))
	}
	if got := strings.Join(paid, " "); got != want {
		t.Errorf("paid %q, want %q", got, want)
	}
}

func wantPutBack(t *testing.T, got engine.Result, reason string) {
	t.Helper()
	if got.Status != engine.Missing || !strings.Contains(got.Err.Error(), reason) {
		t.Fatalf("got %s (%v); want the job put back, because %s", got.Status, got.Err, reason)
	}
}

func TestKeysFollowTheInputAsAJSONValue(t *testing.T) {
	bank := &cairntest.Provider{}
	g := single(pays(bank, "charge", "ann"))
	for _, input := range []string{`{"total":500,"card":"é","x":1.5}`, `{ "x": 15e-1, "card": "\u00e9", "total": 500 }`, `{"total":900,"card":"é","x":1.5}`} {
		if got := newJob(t, input).run(g); got.Status != engine.Succeeded {
			t.Fatal(got.Err)
		}
	}
	wantPaid(t, bank, "ann:500 ann:900")
}

func TestAKeyLastsAsLongAsItsNodeRetriesOrForEver(t *testing.T) {
	for name, c := range map[string]struct {
		node   pipeline.NodeOption
		effect idempotency.Option
		want   failure.Class
	}{
		"by default": {pipeline.Retry(failure.Policy{}), idempotency.Option{}, failure.InDoubt},
		"retry.for":  {pipeline.Retry(failure.Policy{For: 96 * time.Hour}), idempotency.Option{}, failure.Transient},
		"for ever":   {pipeline.Retry(failure.Policy{}), idempotency.KeyLifetime(idempotency.Forever), failure.Transient},
	} {
		g := single(charges(func(context.Context, string) (string, error) { return "", unavailable }, c.effect), c.node)
		j := newJob(t, `{}`)
		j.run(g)
		j.skipped += 72 * time.Hour
		if got := j.replay(g, record.Command{}); got.Failure.Class != c.want {
			t.Errorf("%s: got %v, want %s", name, got.Err, c.want)
		}
	}
}

func TestADeployCannotLengthenTheLifeOfAKeyThatWasUsed(t *testing.T) {
	down := func(context.Context, string) (string, error) { return "", unavailable }
	j := newJob(t, `{}`)
	j.run(single(charges(down)))
	j.skipped += 72 * time.Hour
	wantFailure(t, j.replay(single(charges(down, idempotency.KeyLifetime(idempotency.Forever))), record.Command{}), failure.InDoubt, "too old")
}

func TestADeclinedCardCanBeReplaced(t *testing.T) {
	bank := &cairntest.Provider{Declines: func(p cairntest.Payment) bool { return p.Details != "good" }}
	g := single(pays(bank, "charge", "ann"))
	j := newJob(t, `{"total":500}`)
	wantFailure(t, j.run(g), failure.Invalid, "declined")
	wantLog(t, j.replay(g, goodCard), "500 to ann")
	if keys := slices.Collect(j.position().Effects[0].ByKey); len(keys) != 2 || keys[0].State != record.EffectClear || keys[0].Key() == keys[1].Key() {
		t.Errorf("the record must keep both keys: %+v", keys)
	}
}

func TestADeclineThatTheNodeWentOnFromKeepsItsKey(t *testing.T) {
	broke, shipped := true, rejected
	bank := &cairntest.Provider{Declines: func(p cairntest.Payment) bool { return p.To == "first card" && broke }}
	g := single(func(ctx context.Context, s *State) error {
		if pays(bank, "first", "first card")(ctx, s) != nil {
			if err := pays(bank, "second", "second card")(ctx, s); err != nil {
				return err
			}
		}
		return shipped
	})
	j := newJob(t, `{"total":500}`)
	j.run(g)
	broke = false
	j.replay(g, record.Command{})
	shipped = nil
	wantLog(t, j.replay(g, record.Command{}), "500 to second card")
	wantPaid(t, bank, "second card:500")
}

func TestAnEditWaitsForAnOpenCallOnlyWhileItsTaskIsUnfinished(t *testing.T) {
	made := 0
	lost := charges(func(context.Context, string) (string, error) { made++; return "", unavailable })
	once := pipeline.Retry(failure.Policy{Attempts: 1})
	j, child := newJob(t, `{}`), single(lost, once)
	g := build(func(g *testGraph) { g.Start(calls(g, "sub", child, once)) })
	j.run(g)
	wantFailure(t, j.replay(g, goodCard), failure.Invalid, "an edit must wait")
	if made != 1 {
		t.Errorf("%d calls", made)
	}

	j, g = newJob(t, `{}`), build(func(g *testGraph) {
		g.Start(g.Node("charge", lost, once).OnError(g.Node("other", needsGoodCard), failure.Transient))
	})
	j.run(g)
	wantLog(t, j.replay(g, goodCard), "")
}

func TestAnEffectThatANewBuildRenamesIsInDoubt(t *testing.T) {
	bank := &cairntest.Provider{}
	j := newJob(t, `{"total":500}`)
	j.run(single(inTurn(pays(bank, "charge", "ann"), asks)))
	j.answer()
	j.options.Program = "next"
	next := single(inTurn(pays(bank, "pay", "ann"), asks, pays(bank, "tip", "bob")))
	wantFailure(t, j.run(next), failure.InDoubt, `effect "pay" may or may not have happened, under the name`)
	j.commit(record.Batch{Put: []record.Record{j.position().Effects[1].Resolved(true, []byte(`"paid"`)).Record()}})
	wantLog(t, j.replay(next, record.Command{}), "paid 500 to bob")
	wantPaid(t, bank, "ann:500 bob:500")
}

// payroll pays each item once, and stops at the first below zero.
func payroll(paid *[]int) *testGraph {
	return build(func(g *testGraph) {
		g.Start(pipeline.Each(g, "pay", func(s State) []int { return s.Items }, func(ctx context.Context, n int) (State, error) {
			_, err := idempotency.Do(ctx, "pay", func(context.Context, string) (bool, error) {
				if n < 0 {
					return false, rejected
				}
				*paid = append(*paid, n)
				return true, nil
			}, idempotency.AtMostOnce())
			if err == nil && n == 99 {
				err = rejected // after its payment
			}
			return State{Log: []string{fmt.Sprint(n)}}, err
		}, pipeline.Parallel(1)))
	})
}

func TestAnItemKeepsItsKeyAndResultWhateverHappensToItsList(t *testing.T) {
	for _, c := range []struct{ first, edit, paid, log, refusal string }{
		{"[1,-2,3]", "[1,3]", "[1 3]", "1 3", ""},
		{"[1,3,-2]", "[3,4,1]", "[1 3 4]", "3 4 1", ""},
		{"[1,-2,3]", "[2,1,3]", "[1 2 3]", "2 1 3", ""},
		{"[1,1,-2]", "[1,1,1]", "[1 1 1]", "1 1 1", ""},
		{"[1,-2,1]", "[1]", "[1]", "1", ""},
		{"[1,1,-2]", "[1]", "[1 1]", "", "item 1 has finished"},
		{"[1,-2]", "[5,2]", "[1]", "", "item 0 has finished"},
		{"[1,99]", "[1,98]", "[1 99]", "", "item 1 has finished or made an effect"},
	} {
		for _, format := range []record.Format{1, 2} {
			var paid []int
			j, g := newJob(t, `{"items":`+c.first+`}`), payroll(&paid)
			j.Format = format
			j.run(g)
			if format == 1 { // as release 1 left it
				j.commit(record.Batch{Delete: []string{"i:/0:pay#1", "c:"}})
			}
			if got := j.replay(g, record.Command{Set: []byte(`{"items":` + c.edit + `}`)}); c.refusal != "" {
				wantFailure(t, got, failure.Invalid, c.refusal)
			} else {
				wantLog(t, got, c.log)
			}
			if fmt.Sprint(paid) != c.paid {
				t.Errorf("%s, then %s, in format %d: paid %v, want %s", c.first, c.edit, format, paid, c.paid)
			}
		}
	}
}

func TestAnItemThatLeavesItsListTakesItsQuestionAlong(t *testing.T) {
	g := build(func(g *testGraph) {
		g.Start(pipeline.Each(g, "check", func(s State) []int { return s.Items }, func(ctx context.Context, n int) (State, error) {
			_, err := pipeline.Ask(ctx, pipeline.Question[bool]{Text: fmt.Sprint("Pay ", n, "?")})
			return State{}, err
		}))
	})
	j := newJob(t, `{"items":[5,7]}`)
	j.run(g)
	j.command(record.Command{Set: []byte(`{"items":[90000,7]}`)})
	j.run(g)
	var open []string
	for _, q := range j.position().Questions {
		open = append(open, q.Name+" "+q.Text)
	}
	if want := []string{"check[0]#2 Pay 90000?", "check[1] Pay 7?"}; !slices.Equal(open, want) {
		t.Errorf("got %q, want %q", open, want)
	}
}

func TestADeclineThatTheNodeFailedWithTakesANewKey(t *testing.T) {
	bank := &cairntest.Provider{Declines: func(p cairntest.Payment) bool { return p.To == "ann" && p.Details != "good" }}
	g := single(func(ctx context.Context, s *State) error {
		if err := pays(bank, "charge", "ann")(ctx, s); err != nil {
			return errors.Join(err, pays(bank, "notice", "post")(ctx, s))
		}
		return nil
	})
	j := newJob(t, `{"total":500}`)
	wantFailure(t, j.run(g), failure.Invalid, "declined")
	wantLog(t, j.replay(g, goodCard), "500 to ann")
}

func TestADeclineStandsOnceTheProviderHasForgottenIt(t *testing.T) {
	tries := 0
	bank := &cairntest.Provider{Declines: func(p cairntest.Payment) bool { tries++; return tries == 1 }}
	g := single(func(ctx context.Context, s *State) error {
		if pays(bank, "first", "first card")(ctx, s) != nil {
			if err := pays(bank, "second", "second card")(ctx, s); err != nil {
				return err
			}
		}
		return pipeline.Sleep(ctx, 48*time.Hour)
	})
	if r := cairntest.Run(t, g, State{Total: 500}); r.Err != nil {
		t.Fatal(r.Err)
	}
	wantPaid(t, bank, "second card:500")
}

func TestAFreshSubgraphDoesNotRepeatAnOpenCallUnderANewKey(t *testing.T) {
	keys := map[string]bool{}
	child := single(charges(func(_ context.Context, key string) (string, error) { keys[key] = true; return "", unavailable }), pipeline.Retry(failure.Policy{Attempts: 1}))
	g := build(func(g *testGraph) {
		g.Start(calls(g, "sub", child, pipeline.Fresh(), pipeline.Retry(failure.Policy{Attempts: 3})))
	})
	if r := cairntest.Run(t, g, State{}); len(r.Calls) != 3 || len(keys) != 1 {
		t.Errorf("%d calls under %d keys (%v)", len(r.Calls), len(keys), r.Err)
	}
}

// busyAtFirst refuses a node's first calls to a payee with a 429, and pays the others.
func busyAtFirst(bank *cairntest.Provider, name string, refusals int) work {
	return func(ctx context.Context, _ *State) error {
		_, err := idempotency.Do(ctx, name, func(ctx context.Context, key string) (string, error) {
			if refusals--; refusals >= 0 {
				return "", failure.HTTP(429, nil, nil)
			}
			return bank.Pay(ctx, key, cairntest.Payment{To: name, Cents: 1})
		})
		return err
	}
}

func TestARefusalThatTheNodeFellBackFromIsCalledAgainOnlyIfTheNodeMayHaveFailedForIt(t *testing.T) {
	fallsBack := func(first, second work) work {
		return func(ctx context.Context, s *State) error {
			if first(ctx, s) != nil {
				return second(ctx, s)
			}
			return nil
		}
	}
	naps := func(ctx context.Context, _ *State) error { return pipeline.Sleep(ctx, time.Hour) }
	for name, c := range map[string]struct {
		node func(*cairntest.Provider) work
		paid string
	}{
		"a later effect fails": {func(b *cairntest.Provider) work {
			return inTurn(fallsBack(busyAtFirst(b, "first", 1), busyAtFirst(b, "second", 0)), busyAtFirst(b, "ship", 2))
		}, "second:1 ship:1"},
		"it falls back on its second attempt, and sleeps": {func(b *cairntest.Provider) work {
			first, second := busyAtFirst(b, "first", 2), busyAtFirst(b, "second", 0)
			return func(ctx context.Context, s *State) error {
				if pipeline.Current(ctx).Attempt == 1 {
					return first(ctx, s)
				}
				return inTurn(fallsBack(first, second), naps)(ctx, s)
			}
		}, "second:1"},
		"it needs all three, and reports the last error": {func(b *cairntest.Provider) work {
			x, y, z := busyAtFirst(b, "x", 1), busyAtFirst(b, "y", 0), busyAtFirst(b, "z", 1)
			return func(ctx context.Context, s *State) error {
				errX, errY := x(ctx, s), y(ctx, s)
				return cmp.Or(z(ctx, s), errY, errX)
			}
		}, "y:1 z:1 x:1"},
		"it sends a notice, and fails in its own words": {func(b *cairntest.Provider) work {
			return fallsBack(busyAtFirst(b, "card", 1), inTurn(busyAtFirst(b, "notice", 0), func(context.Context, *State) error { return unavailable }))
		}, "notice:1 card:1"},
	} {
		t.Run(name, func(t *testing.T) {
			bank := &cairntest.Provider{}
			if r := cairntest.Run(t, single(c.node(bank)), State{}); r.Err != nil {
				t.Error(r.Err)
			}
			wantPaid(t, bank, c.paid)
		})
	}
}
