package cairntest_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cairn/cairn/cairntest"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/pipeline"
)

type bill struct {
	Net   int64 `json:"net"`
	Gross int64 `json:"gross"`
}

// billing prices a bill, asks, and pays what cents says.
func billing(bank *cairntest.Provider, price func(*bill), cents func(*bill) int64, options ...idempotency.Option) *pipeline.Graph[bill] {
	g := pipeline.New[bill]("bill")
	g.Start(g.Node("price", func(_ context.Context, b *bill) error { price(b); return nil })).
		Then(g.Node("approve", func(ctx context.Context, _ *bill) error {
			_, err := pipeline.Ask(ctx, pipeline.Question[bool]{})
			return err
		})).
		Then(g.Node("pay", func(ctx context.Context, b *bill) error {
			_, err := idempotency.Do(ctx, "pay", func(ctx context.Context, key string) (string, error) {
				return bank.Pay(ctx, key, cairntest.Payment{To: "ann", Cents: cents(b)})
			}, options...)
			return err
		}))
	return g
}

func TestSweepCountsTheMoney(t *testing.T) {
	var bank *cairntest.Provider
	setNet, net := func(b *bill) { b.Net = 100 }, func(b *bill) int64 { return b.Net }
	with := func(options ...idempotency.Option) func() *pipeline.Graph[bill] {
		return func() *pipeline.Graph[bill] {
			bank = &cairntest.Provider{}
			return billing(bank, setNet, net, options...)
		}
	}
	next := func(price func(*bill), cents func(*bill) int64) cairntest.Option {
		return cairntest.NextRelease(func() *pipeline.Graph[bill] { return billing(bank, price, cents) })
	}
	for name, c := range map[string]struct {
		build  func() *pipeline.Graph[bill]
		option cairntest.Option
		want   []string
	}{
		"a sound graph": {with(), cairntest.Option{}, nil},
		"a new fee":     {with(), next(setNet, func(b *bill) int64 { return b.Net + 1 }), nil},
		"a key that is kept too long": {with(idempotency.KeyLifetime(48 * time.Hour)), cairntest.Option{},
			[]string{"a day's outage before write", `effect "pay" of node "pay" paid "ann" twice`}},
		"a renamed field": {with(), next(func(b *bill) { b.Gross = 100 }, func(b *bill) int64 { return b.Gross }),
			[]string{"a deploy after write", `it pays 0 to "ann", which no undisturbed run does`, "a higher version"}},
	} {
		report := failureOf(func(t testing.TB) { cairntest.Sweep(t, c.build, bill{}, cairntest.Answer("approve", true), c.option) })
		if c.want == nil && report != "" || slices.ContainsFunc(c.want, func(part string) bool { return !strings.Contains(report, part) }) {
			t.Errorf("%s: got %q, want %q", name, report, c.want)
		}
	}
}

func TestSweepFindsAPaymentThatADeployForgets(t *testing.T) {
	var bank *cairntest.Provider
	paysIn := func(payer string) *pipeline.Graph[bill] {
		g := pipeline.New[bill]("bill")
		node := func(name string) *pipeline.Node[bill] {
			return g.Node(name, func(ctx context.Context, _ *bill) (err error) {
				if name == payer {
					_, err = idempotency.Do(ctx, "pay", func(ctx context.Context, key string) (string, error) {
						return bank.Pay(ctx, key, cairntest.Payment{To: "ann", Cents: 1})
					})
				}
				return err
			})
		}
		g.Start(node("first")).Then(node("second"))
		return g
	}
	report := failureOf(func(t testing.TB) {
		cairntest.Sweep(t, func() *pipeline.Graph[bill] { bank = &cairntest.Provider{}; return paysIn("second") }, bill{},
			cairntest.NextRelease(func() *pipeline.Graph[bill] { return paysIn("first") }))
	})
	if !strings.Contains(report, `it pays "ann" 0 times`) {
		t.Errorf("got %q", report)
	}
}
