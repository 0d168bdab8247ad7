package cairntest_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cairn/cairn/cairntest"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/pipeline"
)

// reporter is an error reporter, as docs/service.md has it.
func reporter(reports *[]error) cairntest.Option {
	return cairntest.Middleware(func(ctx context.Context, next func(context.Context) error) error {
		err := next(ctx)
		if _, inner := errors.AsType[*failure.NodeError](err); err != nil && !inner && !pipeline.IsInterrupt(err) {
			*reports = append(*reports, err)
		}
		return err
	})
}

func TestAReporterHearsOfFailuresAndOfNoWait(t *testing.T) {
	for name, c := range map[string]struct {
		node    func(context.Context, *Order) error
		options []cairntest.Option
		limit   time.Duration
		want    []failure.Class
	}{
		"a question": {node: func(ctx context.Context, _ *Order) error {
			_, err := pipeline.Ask(ctx, pipeline.Question[bool]{})
			return fmt.Errorf("asking: %s", fmt.Sprint(err)) // a node that loses the interrupt has still paused
		}},
		"a sleep": {node: func(ctx context.Context, _ *Order) error { return pipeline.Sleep(ctx, time.Hour) }},
		"a cancel": {
			node: func(ctx context.Context, _ *Order) error {
				if _, err := idempotency.Do(ctx, "pay", func(context.Context, string) (int, error) { return 1, nil }); err != nil {
					return err
				}
				<-ctx.Done()
				return ctx.Err()
			},
			options: []cairntest.Option{cairntest.Cancel(cairntest.DuringCall("charge"))},
		},
		"a panic": {node: func(context.Context, *Order) error { panic("oops") }, want: []failure.Class{failure.Panic}},
		"each failed try": {
			node: func(ctx context.Context, _ *Order) error {
				if pipeline.Current(ctx).Attempt < 3 {
					return failure.HTTP(503, nil, nil)
				}
				return nil
			},
			want: []failure.Class{failure.Transient, failure.Transient},
		},
		"a timeout that the node ignores": {
			node:  func(ctx context.Context, _ *Order) error { <-ctx.Done(); return nil },
			limit: time.Millisecond,
			want:  []failure.Class{failure.Timeout},
		},
		"a result that cannot be stored": {
			node: func(ctx context.Context, o *Order) (err error) {
				_, err = idempotency.Do(ctx, "pay", func(context.Context, string) (int, error) { return 1, nil })
				o.Receipt = "\xff"
				return err
			},
			want: []failure.Class{failure.Invalid},
		},
		"a call in doubt": {node: cutOffCharge, want: []failure.Class{failure.InDoubt}},
	} {
		t.Run(name, func(t *testing.T) {
			var reports []error
			g := pipeline.New[Order]("order")
			charge := g.Node("charge", c.node)
			if c.limit > 0 {
				g = pipeline.New[Order]("order", pipeline.Retry(failure.Policy{Attempts: 1}))
				charge = g.Node("charge", c.node, pipeline.Timeout(c.limit))
			}
			g.Start(charge)
			cairntest.Run(t, g, Order{}, append(c.options, reporter(&reports))...)
			var classes []failure.Class
			for _, err := range reports {
				classes = append(classes, failure.Classify(err).Class)
			}
			if !slices.Equal(classes, c.want) {
				t.Errorf("reported %q, of the classes %q; want %q", reports, classes, c.want)
			}
		})
	}
}

func cutOffCharge(ctx context.Context, o *Order) (err error) {
	o.Receipt, err = idempotency.Do(ctx, "charge", func(context.Context, string) (string, error) {
		return "", failure.New(failure.Timeout, "no reply")
	}, idempotency.AtMostOnce())
	return err
}

func TestMiddlewareCannotChangeWhatANodeDid(t *testing.T) {
	type next = func(context.Context) error
	declined := func(context.Context, *Order) error { return failure.New(failure.Invalid, "declined") }
	pays := func(_ context.Context, o *Order) error { o.Receipt = "paid"; return nil }
	sleeps := func(ctx context.Context, o *Order) error { o.Receipt = "paid"; return pipeline.Sleep(ctx, time.Hour) }
	for name, c := range map[string]struct {
		node       func(context.Context, *Order) error
		middleware pipeline.Middleware
		want       string // in the job's error, or empty if it succeeds
	}{
		"drop a failure":  {declined, func(ctx context.Context, n next) error { _ = n(ctx); return nil }, "declined"},
		"skip a node":     {pays, func(context.Context, next) error { return nil }, "before next had run"},
		"run a node anew": {declined, func(ctx context.Context, n next) error { _ = n(ctx); return n(ctx) }, "called next twice"},
		"refuse a node":   {pays, func(context.Context, next) error { return errors.New("no tenant") }, "no tenant"},
		"fail a success":  {pays, func(ctx context.Context, n next) error { return errors.Join(n(ctx), errors.New("no commit")) }, "no commit"},
		"panic":           {pays, func(context.Context, next) error { panic("mine") }, "mine"},
		"hide a doubt":    {cutOffCharge, func(ctx context.Context, n next) error { return failure.Mark(failure.Invalid, n(ctx)) }, "may or may not have happened"},
		"reword a sleep": {sleeps, func(ctx context.Context, n next) error {
			if err := n(ctx); err != nil {
				return errors.New(err.Error())
			}
			return nil
		}, ""},
		"pass another context": {sleeps, func(_ context.Context, n next) error { return n(context.Background()) }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			r := cairntest.Run(t, chargeThenShip(c.node), Order{}, cairntest.Middleware(c.middleware))
			if c.want == "" && (r.Err != nil || r.State.Receipt != "paid") {
				t.Errorf("got %+v", r)
			} else if c.want != "" && (r.Err == nil || !strings.Contains(r.Err.Error(), c.want) || r.State.Receipt != "") {
				t.Errorf("error %v and state %+v; want %q", r.Err, r.State, c.want)
			}
		})
	}
}

func TestMiddlewareNestsInOrderAndSurvivesASweep(t *testing.T) {
	type key struct{}
	mark := func(name string) pipeline.Middleware {
		return func(ctx context.Context, next func(context.Context) error) error {
			outer, _ := ctx.Value(key{}).(string)
			return next(context.WithValue(ctx, key{}, outer+name))
		}
	}
	r := cairntest.Sweep(t, func() *pipeline.Graph[Order] {
		bank := &cairntest.Provider{}
		return chargeThenShip(func(ctx context.Context, o *Order) (err error) {
			o.Stamp, _ = ctx.Value(key{}).(string)
			o.Receipt, err = idempotency.Do(ctx, "charge", func(ctx context.Context, key string) (string, error) {
				return bank.Pay(ctx, key, cairntest.Payment{To: "shop", Cents: 1})
			})
			return err
		})
	}, Order{}, cairntest.Middleware(mark("a"), mark("b")))
	if r.Err != nil || r.State.Stamp != "ab" {
		t.Errorf("got %+v", r)
	}
}

func TestAReporterHearsOnceOfAFailureInASubgraphAndOfItsTimeout(t *testing.T) {
	for class, inner := range map[failure.Class]func(context.Context, *Order) error{
		failure.Invalid: func(context.Context, *Order) error { return failure.New(failure.Invalid, "declined") },
		failure.Timeout: func(ctx context.Context, _ *Order) error { <-ctx.Done(); return ctx.Err() },
	} {
		synctest.Test(t, func(t *testing.T) {
			g := pipeline.New[Order]("outer", pipeline.Retry(failure.Policy{Attempts: 1}))
			g.Start(pipeline.Subgraph(g, "sub", chargeThenShip(inner), func(o Order) Order { return o }, func(*Order, Order) {}, pipeline.Timeout(time.Minute)))
			var reports []error
			cairntest.Run(t, g, Order{}, reporter(&reports))
			if len(reports) != 1 || failure.Classify(reports[0]).Class != class {
				t.Errorf("reported %q; want one of the class %s", reports, class)
			}
		})
	}
}

func TestNoSecretReachesMiddlewareALabelOrTheFailure(t *testing.T) {
	type card struct {
		Token string `json:"token" secret:"true"`
	}
	errBank := errors.New("the bank")
	refusal := func(c *card) error {
		return fmt.Errorf("%w: %w", errBank, failure.HTTP(402, nil, []byte("refused "+c.Token)))
	}
	for name, node := range map[string]func(*card) error{
		"from the input":         refusal,
		"set by the failing try": func(c *card) error { c.Token = "tok_new4242"; return refusal(c) },
		"set before a panic":     func(c *card) error { c.Token = "tok_new4242"; panic(c.Token) },
	} {
		t.Run(name, func(t *testing.T) {
			g := pipeline.New[card]("pay")
			var shown []any
			g.Start(g.Node("pay", func(ctx context.Context, c *card) error {
				shown = append(shown, pipeline.Current(ctx).Labels())
				return node(c)
			}))
			bare := cairntest.Run(t, g, card{"tok_4242424242"})
			var reports []error
			r := cairntest.Run(t, g, card{"tok_4242424242"}, reporter(&reports), reporter(&reports), cairntest.Label("card", "tok_4242424242"))
			for _, err := range reports {
				if class := failure.Classify(err).Class; class != bare.Failure.Class || errors.Is(err, errBank) != (class != failure.Panic) {
					t.Errorf("%v has lost its class or its cause", err)
				}
				for ; err != nil; err = errors.Unwrap(err) {
					shown = append(shown, err)
				}
			}
			if text := fmt.Sprint(shown, r.Failure.Detail, bare.Failure.Detail); len(reports) != 2 || strings.Contains(text, "tok_") {
				t.Error(text)
			}
			if r.Failure.Message != bare.Failure.Message {
				t.Errorf("the failure is %q; with no middleware, %q", r.Failure.Message, bare.Failure.Message)
			}
		})
	}
}

func TestCurrentNamesTheJobInASubgraph(t *testing.T) {
	var tasks []pipeline.Task
	note := func(ctx context.Context, o *Order) error {
		tasks, o.Receipt = append(tasks, pipeline.Current(ctx)), "r-1"
		return nil
	}
	child := pipeline.New[Order]("child")
	child.Start(child.Node("inner", note))
	g := pipeline.New[Order]("order", pipeline.Version(3))
	g.Label("stamp", func(o Order) string { return o.Stamp })
	g.Label("receipt", func(o Order) string { return o.Receipt })
	g.Start(g.Node("first", note)).Then(pipeline.Subgraph(g, "sub", child, func(o Order) Order { return o }, func(*Order, Order) {}))
	cairntest.Run(t, g, Order{Stamp: "s"}, cairntest.Queue("eu"), cairntest.Label("by", "shop"))

	first, inner := tasks[0], tasks[1]
	if inner.Graph != "order" || inner.Version != 3 || inner.Queue != "eu" || inner.Node != "sub/inner" {
		t.Errorf("got %+v", inner)
	}
	first.Labels()["by"] = "changed"
	if got := first.Labels(); !maps.Equal(got, map[string]string{"by": "shop", "stamp": "s"}) {
		t.Errorf("the first node's labels: %v", got)
	}
	if got := inner.Labels(); !maps.Equal(got, map[string]string{"by": "shop", "stamp": "s", "receipt": "r-1"}) {
		t.Errorf("the later node's labels: %v", got)
	}
}
