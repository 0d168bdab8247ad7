package cairntest_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cairn/cairn/cairntest"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/pipeline"
)

func TestAFailureDoesNotKeepBackWhatAWorkerStartsBesideIt(t *testing.T) {
	type (
		graph = pipeline.Graph[basket]
		node  = pipeline.Node[basket]
	)
	var bank *cairntest.Provider
	refused, down := failure.New(failure.Invalid, "refused"), failure.HTTP(503, nil, nil)
	fails := func(g *graph, name string, err error) *node {
		return g.Node(name, func(context.Context, *basket) error { return err })
	}
	pays := func(g *graph, name string, options ...idempotency.Option) *node {
		return g.Node(name, func(ctx context.Context, _ *basket) error {
			_, err := paying(bank, name, options...)(ctx)
			return err
		})
	}
	// An item is refused if it has an x, and its first attempt fails if it has a ?.
	each := func(g *graph, items string, options ...pipeline.NodeOption) *node {
		return pipeline.Each(g, "each", func(basket) []string { return strings.Fields(items) }, func(ctx context.Context, item string) (basket, error) {
			if strings.Contains(item, "?") && pipeline.Current(ctx).Attempt == 1 {
				return basket{}, down
			} else if strings.Contains(item, "x") {
				return basket{}, refused
			}
			_, err := paying(bank, item)(ctx)
			return basket{}, err
		}, options...)
	}
	sub := func(g *graph, wire func(*graph)) *node {
		child := pipeline.New[basket]("child")
		wire(child)
		return pipeline.Subgraph(g, "sub", child, func(basket) basket { return basket{} }, func(*basket, basket) {})
	}
	reconciled := idempotency.Reconcile(func(context.Context, string) (string, bool, error) { return "found", len(bank.Payments()) > 0, nil })
	two := pipeline.Parallel(2)

	for name, c := range map[string]struct {
		wire        func(*graph)
		options     []pipeline.GraphOption
		called, err string
	}{
		"a node": {called: "pay", err: `"check" failed`, wire: func(g *graph) {
			g.Start(fails(g, "check", refused), fails(g, "second", refused))
			g.Start(pays(g, "pay")).Then(pays(g, "next"))
		}},
		"a reconciled call": {called: "pay", err: "refused", wire: func(g *graph) { g.Start(fails(g, "check", refused), pays(g, "pay", reconciled)) }},
		"items":             {called: "each[1] each[2]", err: "refused", wire: func(g *graph) { g.Start(each(g, "x a b c d", pipeline.Parallel(3))) }},
		"items one by one":  {called: "each[0]", err: "refused", wire: func(g *graph) { g.Start(each(g, "a x b", pipeline.Parallel(1))) }},
		"items that retry":  {called: "each[1] each[2] each[3]", err: "refused", wire: func(g *graph) { g.Start(each(g, "x? a b c? d?", two)) }},
		"past the tolerance": {called: "each[1] each[3]", err: "refused", wire: func(g *graph) {
			g.Start(each(g, "x1 a x2 b c", two, pipeline.Tolerate(1)))
		}},
		"items beside a node": {called: "each[0] each[1]", err: "refused", wire: func(g *graph) { g.Start(fails(g, "check", refused), each(g, "a b c", two)) }},
		"a handler": {called: "pay handler", err: "<nil>", wire: func(g *graph) {
			g.Start(fails(g, "check", refused).OnError(pays(g, "handler"), failure.Invalid), pays(g, "pay"))
		}},
		"undone": {called: "each[1] refund[1]", err: "refused", options: []pipeline.GraphOption{pipeline.UndoOn(failure.Invalid)}, wire: func(g *graph) {
			g.Start(each(g, "x a b", two).Undo(g.Node("refund", refundNode(bank))))
		}},
		"a subgraph": {called: "sub/a sub/b", err: "refused", wire: func(g *graph) {
			g.Start(fails(g, "check", refused), sub(g, func(g *graph) { g.Start(pays(g, "a")).Then(pays(g, "b")) }))
		}},
		"from a subgraph": {called: "sub/a pay", err: "refused", wire: func(g *graph) {
			g.Start(sub(g, func(g *graph) { g.Start(fails(g, "check", refused), pays(g, "a")) }), pays(g, "pay"))
		}},
		"nodes that wait": {called: "pay", err: "refused", wire: func(g *graph) {
			thenPays := func(name string, wait func(context.Context) error) *node {
				return g.Node(name, func(ctx context.Context, b *basket) error {
					if err := wait(ctx); err != nil {
						return err
					}
					return payNode(bank, name)(ctx, b)
				})
			}
			g.Start(fails(g, "check", refused), each(g, "a?"),
				thenPays("sleeps", func(ctx context.Context) error { return pipeline.Sleep(ctx, time.Minute) }),
				thenPays("asks", func(ctx context.Context) error {
					_, err := pipeline.Ask(ctx, pipeline.Question[string]{Text: "Pay?"})
					return err
				}), pays(g, "pay"))
		}},
		"an abort": {called: "pay", err: "budget of 1 retries", options: []pipeline.GraphOption{pipeline.Limits{Retries: 1}}, wire: func(g *graph) {
			g.Start(fails(g, "first", down), fails(g, "second", down), pays(g, "pay"))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			result := cairntest.Sweep(t, func() *graph {
				bank = &cairntest.Provider{}
				g := pipeline.New[basket]("siblings", c.options...)
				c.wire(g)
				return g
			}, basket{})
			var called []string
			for _, call := range result.Calls {
				called = append(called, call.Node)
			}
			if !slices.Equal(called, strings.Fields(c.called)) || !strings.Contains(fmt.Sprint(result.Err), c.err) {
				t.Errorf("got calls by %v and the error %v; want %s, and %s", called, result.Err, c.called, c.err)
			}
		})
	}
}
