package idempotency_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cairn/cairn/cairntest"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/pipeline"
)

type Order struct {
	Receipt string `json:"receipt"`
}

type (
	graph   = pipeline.Graph[Order]
	work    = func(context.Context, *Order) error
	options = []idempotency.Option
)

// reply is what a provider does with one call: whether it acts, and what the caller hears.
type reply struct {
	acts bool
	err  error
}

var (
	lost       = reply{true, syscall.ECONNRESET}
	broken     = reply{false, failure.HTTP(500, nil, nil)}
	refused    = reply{false, syscall.ECONNREFUSED}
	limited    = reply{false, failure.HTTP(429, nil, nil)}
	declined   = reply{false, failure.HTTP(402, nil, nil)}
	forbidden  = reply{false, failure.HTTP(403, nil, nil)}
	inProgress = reply{false, failure.HTTP(409, nil, nil)}
)

// provider gives its replies in turn, and then succeeds.
type provider struct {
	replies  []reply
	acted    bool
	askFails int
	heard    []string
}

func (p *provider) call(context.Context, string) (string, error) {
	r := reply{acts: true}
	if len(p.replies) > 0 {
		r, p.replies = p.replies[0], p.replies[1:]
	}
	p.heard, p.acted = append(p.heard, "call"), p.acted || r.acts
	return "receipt", r.err
}

func (p *provider) ask(context.Context, string) (string, bool, error) {
	p.heard = append(p.heard, "ask")
	if p.askFails--; p.askFails >= 0 {
		return "", false, broken.err
	}
	return "found", p.acted, nil
}

func (p *provider) charge(with ...idempotency.Option) work {
	return func(ctx context.Context, o *Order) (err error) {
		o.Receipt, err = idempotency.Do(ctx, "charge", p.call, with...)
		return err
	}
}

func single(run work, with ...pipeline.NodeOption) *graph {
	g := pipeline.New[Order]("order", pipeline.Retry(failure.Policy{Attempts: 3}))
	g.Start(g.Node("pay", run, with...))
	return g
}

func subgraph(g, child *graph, with ...pipeline.NodeOption) *pipeline.Node[Order] {
	return pipeline.Subgraph(g, "sub", child, func(o Order) Order { return o }, func(o *Order, result Order) { *o = result }, with...)
}

// ending is the receipt, or else the failure's class and whether it is uncertain.
func ending(r cairntest.Result[Order]) string {
	switch {
	case r.Failure == nil:
		return r.State.Receipt
	case r.Failure.Uncertain:
		return string(r.Failure.Class) + ", uncertain"
	}
	return string(r.Failure.Class)
}

func TestModes(t *testing.T) {
	const lifetime = 2 * time.Second // passes between the second try and the third
	modes := map[string]func(*provider) options{
		"keyed":        func(*provider) options { return nil },
		"at most once": func(*provider) options { return options{idempotency.AtMostOnce()} },
		"reconcile":    func(p *provider) options { return options{idempotency.Reconcile(p.ask)} },
		"lifetime":     func(*provider) options { return options{idempotency.KeyLifetime(lifetime)} },
		"lifetime, then reconcile": func(p *provider) options {
			return options{idempotency.KeyLifetime(lifetime), idempotency.Reconcile(p.ask)}
		},
	}
	for _, c := range []struct {
		mode          string
		replies       []reply
		askFails      int
		heard, ending string
	}{
		{"keyed", []reply{lost, inProgress}, 0, "call call call", "receipt"},
		{"keyed", []reply{lost, broken, broken}, 0, "call call call", "transient, uncertain"},
		{"keyed", []reply{refused, limited, refused}, 0, "call call call", "transient"},
		{"keyed", []reply{lost, declined}, 0, "call call", "quota"},
		{"keyed", []reply{lost, forbidden}, 0, "call call", "auth, uncertain"},

		{"at most once", []reply{refused, limited}, 0, "call call call", "receipt"},
		{"at most once", []reply{lost}, 0, "call", "in_doubt, uncertain"},
		{"at most once", []reply{limited, broken}, 0, "call call", "in_doubt, uncertain"},
		{"at most once", []reply{inProgress}, 0, "call", "invalid"},

		{"reconcile", []reply{refused, limited}, 0, "call call call", "receipt"},
		{"reconcile", []reply{lost}, 0, "call ask", "found"},
		{"reconcile", []reply{broken}, 0, "call ask call", "receipt"},
		{"reconcile", []reply{broken, broken, broken}, 0, "call ask call ask call ask", "transient"},
		{"reconcile", []reply{lost}, 2, "call ask ask ask", "found"},
		{"reconcile", []reply{lost}, 3, "call ask ask ask", "in_doubt, uncertain"},

		{"lifetime", []reply{lost}, 0, "call call", "receipt"},
		{"lifetime", []reply{lost, lost}, 0, "call call", "in_doubt, uncertain"},
		{"lifetime", []reply{refused, refused}, 0, "call call call", "receipt"},
		{"lifetime, then reconcile", []reply{lost, lost}, 0, "call call ask", "found"},
		{"lifetime, then reconcile", []reply{broken, broken}, 0, "call call ask call", "receipt"},
	} {
		for _, business := range []options{nil, {idempotency.BusinessKey("order-1", 0)}} {
			t.Run(fmt.Sprint(c.mode, c.replies, c.askFails, len(business)), func(t *testing.T) {
				p := &provider{replies: c.replies, askFails: c.askFails}
				r := cairntest.Run(t, single(p.charge(append(modes[c.mode](p), business...)...)), Order{})
				if heard := strings.Join(p.heard, " "); heard != c.heard || ending(r) != c.ending {
					t.Errorf("got %q and %q (%v), want %q and %q", heard, ending(r), r.Err, c.heard, c.ending)
				}
				if len(slices.Compact(r.Calls)) != 1 {
					t.Errorf("the key changed: %v", r.Calls)
				}
			})
		}
	}
}

func TestReconcileWaitsOutTheCallsDeadline(t *testing.T) {
	for limit, want := range map[time.Duration]time.Duration{0: 5 * time.Minute, time.Hour: time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			p := &provider{replies: []reply{lost}}
			r := cairntest.Run(t, single(p.charge(idempotency.Reconcile(p.ask)), pipeline.Timeout(limit)), Order{})
			if ending(r) != "found" || r.Elapsed != want {
				t.Errorf("got %q after %s, want %s", ending(r), r.Elapsed, want)
			}
		})
	}
}

func TestARecordedEffectIsNotRepeated(t *testing.T) {
	first, second := &provider{}, &provider{replies: []reply{broken, broken}}
	r := cairntest.Run(t, single(func(ctx context.Context, o *Order) error {
		if _, err := idempotency.Do(ctx, "reserve", first.call); err != nil {
			return err
		}
		return second.charge()(ctx, o)
	}), Order{})
	if r.Err != nil || len(first.heard) != 1 || len(second.heard) != 3 {
		t.Errorf("got %v after the calls %v", r.Err, r.Calls)
	}
}

func TestAnEffectInDoubtOutranksEverything(t *testing.T) {
	always := pipeline.Retry(failure.Policy{If: failure.Always})
	then := func(charge work, err error) work {
		return func(ctx context.Context, o *Order) error {
			_ = charge(ctx, o)
			return err
		}
	}
	for name, wire := range map[string]func(g *graph, charge work){
		"a policy":            func(g *graph, charge work) { g.Start(g.Node("pay", then(charge, broken.err), always)) },
		"a node that goes on": func(g *graph, charge work) { g.Start(g.Node("pay", then(charge, nil))) },
		"a handler": func(g *graph, charge work) {
			g.Start(g.Node("pay", then(charge, declined.err)))
			g.OnError(g.Node("undo", nil), failure.Quota)
		},
		"a fresh start": func(g *graph, charge work) {
			g.Start(g.Node("pay", then(charge, failure.New(failure.Wedged, "stuck"))))
			g.FreshStart(3, nil)
		},
		"a sub-agent": func(g *graph, charge work) {
			g.Start(subgraph(g, single(charge), pipeline.Fresh(), always).OnError(g.Node("undo", nil)))
		},
		"tolerance": func(g *graph, charge work) {
			g.Start(pipeline.Each(g, "pay", func(Order) []int { return []int{1} },
				func(ctx context.Context, _ int) (Order, error) { return Order{}, charge(ctx, &Order{}) }, pipeline.Tolerate(1)))
		},
		"a pause and the deadline": func(g *graph, charge work) {
			g.Start(g.Node("pay", func(ctx context.Context, o *Order) error {
				_ = charge(ctx, o)
				return pipeline.Sleep(ctx, 48*time.Hour)
			}))
		},
	} {
		p := &provider{replies: []reply{lost}}
		g := pipeline.New[Order]("order", pipeline.Limits{Time: time.Hour})
		wire(g, p.charge(idempotency.AtMostOnce()))
		r := cairntest.Run(t, g, Order{})
		if ending(r) != "in_doubt, uncertain" || len(p.heard) != 1 || !strings.Contains(r.Failure.Message, `effect "charge"`) {
			t.Errorf("%s: got %q (%v) after %v", name, ending(r), r.Err, p.heard)
		}
	}
}

func TestACallInFlightOutlivesASiblingsFailure(t *testing.T) {
	for want, err := range map[failure.Class]error{failure.Quota: nil, failure.InDoubt: lost.err} {
		synctest.Test(t, func(t *testing.T) {
			finished := false
			g := single(func(ctx context.Context, _ *Order) error {
				_, err := idempotency.Do(ctx, "charge", func(ctx context.Context, _ string) (bool, error) {
					time.Sleep(time.Minute)
					finished = ctx.Err() == nil
					return true, err
				}, idempotency.AtMostOnce())
				return err
			})
			g.Start(g.Node("sibling", func(context.Context, *Order) error { time.Sleep(time.Second); return declined.err }))
			if _, err := g.Run(t.Context(), Order{}); failure.Classify(err).Class != want || !finished {
				t.Errorf("got %v, want %s; the call finished: %v", err, want, finished)
			}
		})
	}
}

func TestACallWithNoReplyMayHaveHappened(t *testing.T) {
	for name, c := range map[string]struct {
		call          func(context.Context, string) (float64, error)
		keyed, single string
	}{
		"it hangs": {
			func(context.Context, string) (float64, error) { time.Sleep(time.Hour); return 0, lost.err },
			"timeout, uncertain", "in_doubt, uncertain",
		},
		"it panics": {
			func(context.Context, string) (float64, error) { panic("x") },
			"panic, uncertain", "in_doubt, uncertain",
		},
		"its result cannot be stored": {
			func(context.Context, string) (float64, error) { return math.NaN(), nil },
			"invalid, uncertain", "in_doubt, uncertain",
		},
	} {
		for want, mode := range map[string]options{c.keyed: nil, c.single: {idempotency.AtMostOnce()}} {
			synctest.Test(t, func(t *testing.T) {
				r := cairntest.Run(t, single(func(ctx context.Context, _ *Order) error {
					_, err := idempotency.Do(ctx, "charge", c.call, mode...)
					return err
				}, pipeline.Timeout(time.Minute)), Order{})
				if ending(r) != want {
					t.Errorf("%s: got %q (%v), want %q", name, ending(r), r.Err, want)
				}
				time.Sleep(time.Hour) // for the abandoned calls
			})
		}
	}
}

func TestABusinessKeyOutlivesAFreshStart(t *testing.T) {
	for calls, with := range map[int]options{3: nil, 1: {idempotency.BusinessKey("order-1", 0)}} {
		p := &provider{}
		g := single(func(ctx context.Context, o *Order) error {
			return errors.Join(p.charge(with...)(ctx, o), failure.New(failure.Wedged, "stuck"))
		})
		g.FreshStart(3, nil)
		if r := cairntest.Run(t, g, Order{}); len(r.Calls) != calls {
			t.Errorf("got the calls %v, want %d", r.Calls, calls)
		}
	}
}

func TestMisuseIsStructural(t *testing.T) {
	p := &provider{}
	key := idempotency.BusinessKey("order-1", 0)
	for want, run := range map[string]work{
		"its call returns string, but Reconcile's function returns int": p.charge(
			idempotency.Reconcile(func(context.Context, string) (int, bool, error) { return 1, true, nil })),
		`effect "charge" is used twice in one try`: func(ctx context.Context, o *Order) error {
			return errors.Join(p.charge()(ctx, o), p.charge()(ctx, o))
		},
		`its business key is also that of effect "reserve"`: func(ctx context.Context, o *Order) error {
			_, err := idempotency.Do(ctx, "reserve", p.call, key)
			return errors.Join(err, p.charge(key)(ctx, o))
		},
		"needs the context of a running node": func(_ context.Context, o *Order) error { return p.charge()(context.Background(), o) },
		"AtMostOnce goes with neither":        p.charge(idempotency.AtMostOnce(), idempotency.Reconcile(p.ask)),
		"Reconcile needs a function":          p.charge(idempotency.Reconcile[string](nil)),
		"KeyLifetime must be above zero":      p.charge(idempotency.KeyLifetime(0)),
		"BusinessKey needs a key":             p.charge(idempotency.BusinessKey("", 0)),
		"Do needs a function": func(ctx context.Context, _ *Order) error {
			_, err := idempotency.Do[int](ctx, "charge", nil, idempotency.AtMostOnce())
			return err
		},
	} {
		if r := cairntest.Run(t, single(run), Order{}); ending(r) != "structural" || !strings.Contains(r.Failure.Message, want) {
			t.Errorf("got %q (%v), want %q", ending(r), r.Err, want)
		}
	}
}

// Keys are a stored format: if one changes, every job under way repeats its effect.
// Each value is the first 16 bytes of SHA-256 over "cairn-key-1" and the parts
// beside it, each after its length as 8 big-endian bytes.
func TestKeysNeverChange(t *testing.T) {
	charge := new(provider).charge()
	each, parent, fresh := pipeline.New[Order]("order"), pipeline.New[Order]("order"), single(func(ctx context.Context, o *Order) error {
		return errors.Join(charge(ctx, o), failure.New(failure.Wedged, "stuck"))
	})
	each.Start(pipeline.Each(each, "pay", func(Order) []int { return []int{7, 7} },
		func(ctx context.Context, _ int) (Order, error) { return Order{}, charge(ctx, &Order{}) }))
	parent.Start(subgraph(parent, single(charge)))
	fresh.FreshStart(2, nil)
	renamed := pipeline.New[Order]("order", pipeline.Version(2))
	renamed.Start(renamed.Node("collect", charge, pipeline.Was("pay", "bill")))

	// The keys of a job in format 1, and in format 2.
	for want, g := range map[[2]string]*graph{
		{"9f152616c15595ef9add15db547f06aa", "585f5b5d19887b61710c833d20b0167f"}: single(charge), // effect test order order-42 /0:pay#1 charge
		{"ceecb715101558c3da2e8084c8692548", "801f7b5c55dff71afe43d9664fa6901e"}: each,           // effect test order order-42 /0:pay#1.1 charge
		{"f711b10d3d0d05fe5aff174178a46c46", "58fa03223d7b9464088efdf395ccd485"}: parent,         // effect test order order-42 /0:sub#1/0:pay#1 charge
		{"b2465f04cc66e27db6f588ca47a21a98", "1c7f4c7f5e33ce534acc13b3b6c28dd7"}: fresh,          // effect test order order-42 /1:pay#1 charge

		// business test refund:42
		{"d58713954bf0af0c6a536602a6cb9c8b", "d58713954bf0af0c6a536602a6cb9c8b"}: single(new(provider).charge(idempotency.BusinessKey("refund:42", 0))),
	} {
		old := cairntest.Replay(t, g, []byte(`{"namespace": "test", "id": "order-42", "graph": "order", "input": {}}`)).Calls
		calls := cairntest.Run(t, g, Order{}, cairntest.JobID("order-42")).Calls
		if got := [2]string{old[len(old)-1].Key, calls[len(calls)-1].Key}; got != want {
			t.Errorf("got the keys %s, want %s", got, want)
		}
	}
	if a, b := cairntest.Run(t, renamed, Order{}), cairntest.Run(t, single(charge), Order{}); a.Calls[0].Key != b.Calls[0].Key {
		t.Error("a new name or version changed the key")
	}
}

// writeOnly stands for any result that is on record in a form that the node cannot read.
type writeOnly struct{}

func (*writeOnly) UnmarshalJSON([]byte) error { return errors.New("unreadable") }

func TestNoHandlerUndoesAnEffectWhoseResultIsUnreadable(t *testing.T) {
	for name, swallow := range map[string]bool{"returned": false, "swallowed": true} {
		g := pipeline.New[Order]("order", pipeline.Retry(failure.Policy{If: failure.Always}))
		void := g.Node("void", func(context.Context, *Order) error { return nil })
		g.Start(g.Node("pay", func(ctx context.Context, _ *Order) error {
			_, err := idempotency.Do(ctx, "charge", func(context.Context, string) (writeOnly, error) { return writeOnly{}, nil })
			if swallow {
				return nil
			}
			return err
		}).OnError(void, failure.Invalid))
		r := cairntest.Run(t, g, Order{})
		if ending(r) != "invalid" || r.Failure.Node != "pay" || len(r.Calls) != 1 || len(r.Nodes) > 0 {
			t.Errorf("%s: ended as %q (%v), after the calls %v and the nodes %q", name, ending(r), r.Err, r.Calls, r.Nodes)
		}
	}
}

func TestNoEffectStartsWhileTheNodeShouldWait(t *testing.T) {
	for name, wait := range map[string]func(context.Context){
		"sleep": func(ctx context.Context) { _ = pipeline.Sleep(ctx, time.Hour) },
		"ask": func(ctx context.Context) {
			_, _ = pipeline.Ask(ctx, pipeline.Question[bool]{Expires: time.Hour, Default: new(true)})
		},
	} {
		tries, calledIn := 0, 0
		r := cairntest.Run(t, single(func(ctx context.Context, _ *Order) error {
			tries++
			wait(ctx)
			_, err := idempotency.Do(ctx, "charge", func(context.Context, string) (int, error) { calledIn = tries; return 0, nil })
			return err
		}), Order{})
		if r.Err != nil || calledIn != 2 {
			t.Errorf("%s: the call was made in try %d (%v); want the one after the wait", name, calledIn, r.Err)
		}
	}
}
