package cairntest_test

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
	"github.com/cairn/cairn/pipeline"
)

type basket struct {
	Lines   []string `json:"lines"`
	Outcome string   `json:"outcome"`
	Round   int      `json:"round"`
	Receipt string   `json:"receipt"`
	Back    []string `json:"back" merge:"append"`
}

func paying(bank *cairntest.Provider, to string, options ...idempotency.Option) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		return idempotency.Do(ctx, "pay", func(ctx context.Context, key string) (string, error) {
			return bank.Pay(ctx, key, cairntest.Payment{To: to, Cents: 100})
		}, options...)
	}
}

func payNode(bank *cairntest.Provider, to string, options ...idempotency.Option) func(context.Context, *basket) error {
	return func(ctx context.Context, b *basket) (err error) {
		b.Receipt, err = paying(bank, to, options...)(ctx)
		return err
	}
}

func refundNode(bank *cairntest.Provider) func(context.Context, *basket) error {
	return func(ctx context.Context, b *basket) error {
		paid, err := idempotency.Undone[string](ctx, "pay")
		if err == nil {
			_, err = idempotency.Do(ctx, "refund", func(ctx context.Context, key string) (string, error) { return bank.Refund(ctx, key, paid.Key) })
		}
		b.Back = append(b.Back, b.Receipt)
		return err
	}
}

func waitNode(w pipeline.Wait[string]) func(context.Context, *basket) error {
	return func(ctx context.Context, b *basket) error {
		signal, err := pipeline.Receive(ctx, w)
		if b.Outcome += signal.Name + ":" + signal.Data + " "; signal.Name == "declined" {
			return failure.New(failure.Invalid, "declined")
		}
		return err
	}
}

// checkout pays in a subgraph, in a node, and for each line.
func checkout(bank *cairntest.Provider, options ...idempotency.Option) *pipeline.Graph[basket] {
	stock := pipeline.New[basket]("stock")
	stock.Start(stock.Node("hold", payNode(bank, "warehouse", options...)).Undo(stock.Node("release", refundNode(bank))))

	g := pipeline.New[basket]("checkout", pipeline.UndoOn(failure.Invalid, failure.Expired))
	refund := g.Node("refund", refundNode(bank))
	g.Start(pipeline.Subgraph(g, "reserve", stock, func(basket) basket { return basket{} }, func(*basket, basket) {})).
		Then(g.Node("charge", payNode(bank, "shop", options...)).Undo(refund)).
		Then(g.Node("paid", waitNode(pipeline.Wait[string]{Signals: []string{"paid", "declined"}, Expires: 72 * time.Hour}))).
		Then(pipeline.Each(g, "ship", func(b basket) []string { return b.Lines }, func(ctx context.Context, line string) (basket, error) {
			_, err := paying(bank, line, options...)(ctx)
			return basket{}, err
		}).Undo(refund)).
		Then(g.Node("invoice", func(ctx context.Context, _ *basket) error {
			_, err := pipeline.Enqueue(ctx, "invoice", pipeline.Child{Graph: "invoice"})
			return err
		}))
	return g
}

func TestACheckoutSurvivesEveryDisturbance(t *testing.T) {
	paid, all := cairntest.Signal("paid", "", "x"), []string{"ship[1]", "ship[0]", "charge", "reserve/hold"}
	for name, c := range map[string]struct {
		options []cairntest.Option
		undone  []string
		err     string
	}{
		"paid":                   {[]cairntest.Option{paid}, nil, "<nil>"},
		"paid before it starts":  {[]cairntest.Option{cairntest.SignalAt(cairntest.After(0), "paid", "", "x")}, nil, "<nil>"},
		"paid in mid-call":       {[]cairntest.Option{cairntest.SignalAt(cairntest.DuringCall("charge"), "paid", "", "x")}, nil, "<nil>"},
		"declined":               {[]cairntest.Option{cairntest.Signal("declined", "", "x")}, all[2:], "declined"},
		"never paid":             {nil, all[2:], "no signal paid or declined came in time"},
		"cancelled in mid-call":  {[]cairntest.Option{cairntest.Cancel(cairntest.DuringCall("charge"))}, all[2:], "cancelled"},
		"cancelled as it waits":  {[]cairntest.Option{cairntest.Cancel(cairntest.After(time.Hour))}, all[2:], "cancelled"},
		"cancelled once shipped": {[]cairntest.Option{paid, cairntest.Cancel(cairntest.AfterNode("ship"))}, all, "cancelled"},
	} {
		for _, mode := range []string{"keyed", "reconciled", "at most once"} {
			if mode != "keyed" && name != "declined" && name != "cancelled in mid-call" {
				continue
			}
			t.Run(name+", "+mode, func(t *testing.T) {
				var bank *cairntest.Provider
				want := int64(400)
				if c.undone != nil {
					want = 0
				}
				balance := func(want int64) func() error {
					return func() error {
						if bank.Balance() != want {
							return fmt.Errorf("the bank has paid %v", bank.Payments())
						}
						return nil
					}
				}
				result := cairntest.Sweep(t, func() *pipeline.Graph[basket] {
					bank = &cairntest.Provider{}
					return checkout(bank, map[string]idempotency.Option{"reconciled": idempotency.Reconcile(bank.Find), "at most once": idempotency.AtMostOnce()}[mode])
				}, basket{Lines: []string{"tea", "pot"}}, append(c.options, cairntest.Verify(balance(want)), cairntest.VerifyCancelled(balance(0)))...)
				if !slices.Equal(result.Undone, c.undone) || !strings.Contains(fmt.Sprint(result.Err), c.err) || len(result.Children) != int(want/400) {
					t.Errorf("undid %q, enqueued %v and ended with %v", result.Undone, result.Children, result.Err)
				}
			})
		}
	}
}

func TestEachVisitsUndoSeesWhatThatVisitSet(t *testing.T) {
	bank := &cairntest.Provider{}
	g := pipeline.New[basket]("loop")
	pay := g.Node("pay", func(ctx context.Context, b *basket) error {
		b.Round++
		return payNode(bank, fmt.Sprint("round ", b.Round))(ctx, b)
	}).Undo(g.Node("refund", refundNode(bank)))
	g.Start(pay)
	pay.When(func(b basket) bool { return b.Round < 3 }, pay).Else(g.Node("rest", rest))
	result := cairntest.Run(t, g, basket{}, cairntest.Cancel(cairntest.After(time.Hour)))
	if want := []string{"100 to round 3", "100 to round 2", "100 to round 1"}; !slices.Equal(result.State.Back, want) || bank.Balance() != 0 {
		t.Errorf("the undos saw %q, and the bank has paid %v", result.State.Back, bank.Payments())
	}
}

// A carrier answers 503 until the job has given it up. It has acted on the first call, or on none.
func TestAnUncertainCallIsSettledBeforeAnythingIsUndone(t *testing.T) {
	for name, c := range map[string]struct {
		acted, handled, recovers bool
		undone                   []string
	}{
		"it happened":                     {true, false, true, []string{"ship", "charge"}},
		"it happens on the repeat":        {false, false, true, []string{"ship", "charge"}},
		"a handler has changed the state": {true, true, true, []string{"ship", "charge"}},
		"the carrier stays down":          {true, false, false, nil},
	} {
		t.Run(name, func(t *testing.T) {
			bank, calls := &cairntest.Provider{}, 0
			g := pipeline.New[basket]("order", pipeline.UndoOn(failure.Transient, failure.Invalid), pipeline.Retry(failure.Policy{Attempts: 2}))
			refund := g.Node("refund", refundNode(bank))
			ship := g.Node("ship", func(ctx context.Context, b *basket) error {
				_, err := idempotency.Do(ctx, "pay", func(ctx context.Context, key string) (receipt string, err error) {
					calls++
					up := calls > 2 && c.recovers
					if up || c.acted {
						receipt, err = bank.Pay(ctx, key, cairntest.Payment{To: "carrier", Cents: 100, Details: b.Outcome})
					}
					if !up {
						err = failure.HTTP(503, nil, nil)
					}
					return receipt, err
				})
				return err
			}).Undo(refund)
			g.Start(g.Node("charge", payNode(bank, "shop")).Undo(refund)).Then(ship)
			if c.handled {
				note := g.Node("note", func(_ context.Context, b *basket) error { b.Outcome = "failed"; return nil })
				ship.OnError(note, failure.Transient)
				note.Then(g.Node("stop", func(context.Context, *basket) error { return failure.New(failure.Invalid, "no carrier") }))
			}
			result := cairntest.Run(t, g, basket{})
			if !slices.Equal(result.Undone, c.undone) || (bank.Balance() == 0) != c.recovers || !c.recovers && !result.Failure.Uncertain {
				t.Errorf("undid %q, ended with %v, and the bank has paid %v", result.Undone, result.Err, bank.Payments())
			}
		})
	}
}

func TestWhatIsUndone(t *testing.T) {
	fail := func(context.Context, *basket) error { return failure.New(failure.Invalid, "no") }
	for name, c := range map[string]struct {
		node  func(*cairntest.Provider) func(context.Context, *basket) error
		undos int
	}{
		"a call that was declined": {func(bank *cairntest.Provider) func(context.Context, *basket) error { return payNode(bank, "nobody") }, 0},
		"a decline that the node passed over": {func(bank *cairntest.Provider) func(context.Context, *basket) error {
			return func(ctx context.Context, _ *basket) error { _, _ = paying(bank, "nobody")(ctx); return nil }
		}, 0},
		"a call of a node that failed later": {func(bank *cairntest.Provider) func(context.Context, *basket) error {
			return func(ctx context.Context, b *basket) error { return cmp.Or(payNode(bank, "shop")(ctx, b), fail(ctx, b)) }
		}, 1},
		"a node with no effect that finished": {func(*cairntest.Provider) func(context.Context, *basket) error { return nil }, 1},
		"a node with no effect that failed":   {func(*cairntest.Provider) func(context.Context, *basket) error { return fail }, 0},
	} {
		undos, g := 0, pipeline.New[basket]("g", pipeline.UndoOn(failure.Invalid))
		bank := &cairntest.Provider{Declines: func(p cairntest.Payment) bool { return p.To == "nobody" }}
		g.Start(g.Node("work", c.node(bank)).Undo(g.Node("undo", func(context.Context, *basket) error { undos++; return nil }))).Then(g.Node("fail", fail))
		if result := cairntest.Run(t, g, basket{}); undos != c.undos || result.Events[len(result.Events)-1].Status != "undone" {
			t.Errorf("%s: %d undos, and the end %v", name, undos, result.Events[len(result.Events)-1])
		}
	}
}

var rest = waitNode(pipeline.Wait[string]{Signals: []string{"never"}})

func TestASubgraphsOwnUndoStandsForWorkThatHasNone(t *testing.T) {
	result := cairntest.Sweep(t, func() *pipeline.Graph[basket] {
		bank, inner := &cairntest.Provider{}, pipeline.New[basket]("inner")
		inner.Start(inner.Node("pay", payNode(bank, "shop"))).Then(inner.Node("rest", rest))
		g := pipeline.New[basket]("outer")
		g.Start(pipeline.Subgraph(g, "buy", inner, func(b basket) basket { return b }, func(*basket, basket) {}).Undo(g.Node("back", refundNode(bank))))
		return g
	}, basket{}, cairntest.Cancel(cairntest.After(time.Hour)))
	if !slices.Equal(result.Undone, []string{"buy"}) {
		t.Errorf("undid %q", result.Undone)
	}
}

func TestAnUndoThatAsksForAnEffectWhichDidNotHappen(t *testing.T) {
	for effect, want := range map[string]string{"": "cancelled", "charge": `has made no effect "pay", only ["charge"]`} {
		g := pipeline.New[basket]("g")
		g.Start(g.Node("charge", func(ctx context.Context, _ *basket) (err error) {
			if effect != "" { // the order is free otherwise
				_, err = idempotency.Do(ctx, effect, func(context.Context, string) (string, error) { return "", nil })
			}
			return err
		}).Undo(g.Node("refund", refundNode(&cairntest.Provider{})))).Then(g.Node("rest", rest))
		if result := cairntest.Run(t, g, basket{}, cairntest.Cancel(cairntest.After(time.Hour))); !strings.Contains(fmt.Sprint(result.Err), want) {
			t.Errorf("with the effect %q, it ended with %v", effect, result.Err)
		}
	}
}

// The first card is refused, and the second is charged.
func TestACancelSettlesAFallback(t *testing.T) {
	for _, status := range []int{400, 429} {
		for _, reconciles := range []bool{false, true} {
			bank := &cairntest.Provider{}
			g := pipeline.New[basket]("g", pipeline.Retry(failure.Policy{Backoff: time.Hour}))
			g.Start(g.Node("charge", func(ctx context.Context, _ *basket) error {
				_, err := idempotency.Do(ctx, "first", func(context.Context, string) (string, error) { return "", failure.HTTP(status, nil, nil) })
				if failure.Classify(err).Status != status {
					return err
				}
				_, err = idempotency.Do(ctx, "pay", func(ctx context.Context, key string) (string, error) {
					lost := bank.Balance() == 0
					receipt, err := bank.Pay(ctx, key, cairntest.Payment{To: "second card", Cents: 100})
					if lost {
						err = failure.HTTP(503, nil, nil)
					}
					return receipt, err
				}, map[bool]idempotency.Option{true: idempotency.Reconcile(bank.Find)}[reconciles])
				return err
			}).Undo(g.Node("refund", refundNode(bank))))
			if result := cairntest.Run(t, g, basket{}, cairntest.Cancel(cairntest.After(time.Minute))); !errors.Is(result.Err, cairntest.ErrCancelled) || len(bank.Payments()) != 2 {
				t.Errorf("after a %d, it ended with %v, and the bank has paid %v", status, result.Err, bank.Payments())
			}
		}
	}
}

func TestEveryThreadIsUndoneAndABusinessKeyOnce(t *testing.T) {
	for want, option := range map[int]idempotency.Option{2: {}, 1: idempotency.BusinessKey("order-1", 0)} {
		bank := &cairntest.Provider{}
		g := pipeline.New[basket]("g", pipeline.UndoOn(failure.Wedged))
		g.FreshStart(2, nil)
		g.Start(g.Node("pay", payNode(bank, "shop", option)).Undo(g.Node("refund", refundNode(bank)))).
			Then(g.Node("stuck", func(context.Context, *basket) error { return failure.New(failure.Wedged, "stuck") }))
		if result := cairntest.Run(t, g, basket{}); len(result.Undone) != want || bank.Balance() != 0 {
			t.Errorf("undid %q, and the bank has paid %v", result.Undone, bank.Payments())
		}
	}
}

func TestWaitsTakeSignalsInOrderAndALateOneIsKept(t *testing.T) {
	build := func() *pipeline.Graph[basket] {
		g := pipeline.New[basket]("g")
		hour := pipeline.Wait[string]{Signals: []string{"a", "b"}, Key: "k", Expires: time.Hour, Default: new("none")}
		listen := g.Node("listen", func(ctx context.Context, b *basket) error { b.Round++; return waitNode(hour)(ctx, b) })
		g.Start(listen)
		listen.When(func(b basket) bool { return b.Round < 4 }, listen).Else()
		return g
	}
	result := cairntest.Sweep(t, build, basket{},
		cairntest.SignalAt(cairntest.After(0), "b", "k", "1"), cairntest.SignalAt(cairntest.After(0), "a", "k", "2"),
		cairntest.SignalAt(cairntest.After(0), "a", "other", "3"), cairntest.SignalAt(cairntest.After(90*time.Minute), "a", "k", "4"))
	if result.State.Outcome != "b:1 a:2 :none a:4 " || !slices.Equal(result.Unread, []string{"a"}) {
		t.Errorf("took %q, and left %q", result.State.Outcome, result.Unread)
	}
}

func TestAnUnknownOutcomeCanBeSkipped(t *testing.T) {
	for name, call := range map[string]func(context.Context) error{
		"a 503":     func(context.Context) error { return failure.HTTP(503, nil, nil) },
		"a timeout": func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
	} {
		g := pipeline.New[basket]("g", pipeline.Retry(failure.Policy{Attempts: 1}))
		g.Start(g.Node("mail", func(ctx context.Context, b *basket) (err error) {
			b.Receipt, err = idempotency.Do(ctx, "mail", func(ctx context.Context, _ string) (string, error) { return "sent", call(ctx) }, idempotency.AtMostOnce(), idempotency.SkipUnknown())
			return err
		}, pipeline.Timeout(200*time.Millisecond)))
		if result := cairntest.Run(t, g, basket{Receipt: "old"}); result.Err != nil || result.State.Receipt != "" || len(result.Calls) != 1 {
			t.Errorf("%s: %v, with %+v after %d calls", name, result.Err, result.State, len(result.Calls))
		}
	}
}

func TestAChildIsHandedTheNextPeriodByTheJobsClock(t *testing.T) {
	start := time.Date(2030, 1, 31, 9, 0, 0, 0, time.UTC)
	g := pipeline.New[basket]("subscription")
	g.Start(g.Node("renew", func(ctx context.Context, b *basket) (err error) {
		if err = pipeline.Sleep(ctx, 24*time.Hour); err == nil {
			b.Receipt, err = pipeline.Enqueue(ctx, "next", pipeline.Child{Graph: "subscription", Input: basket{Round: 1}, At: pipeline.Now(ctx).Add(time.Hour)})
		}
		return err
	}))
	result := cairntest.Run(t, g, basket{}, cairntest.StartAt(start))
	if child := result.Children[0]; !child.At.Equal(start.Add(25*time.Hour)) || child.ID != result.State.Receipt || !strings.HasPrefix(child.ID, "subscription-") {
		t.Errorf("enqueued %+v, and got the id %q", child, result.State.Receipt)
	}
}

func TestASweepAllowsForACancelThatFindsADelayedJobElsewhere(t *testing.T) {
	cairntest.Sweep(t, func() *pipeline.Graph[basket] {
		bank, g := &cairntest.Provider{}, pipeline.New[basket]("g")
		g.Start(g.Node("charge", payNode(bank, "shop", idempotency.Reconcile(bank.Find))).Undo(g.Node("refund", refundNode(bank)))).Then(g.Node("rest", rest))
		return g
	}, basket{}, cairntest.Cancel(cairntest.After(time.Minute)))
}

func TestAnItemsUndoGetsThatItem(t *testing.T) {
	g := pipeline.New[basket]("g")
	g.Start(pipeline.Each(g, "ship", func(b basket) []string { return b.Lines }, func(context.Context, string) (basket, error) { return basket{}, nil }).
		Undo(g.Node("recall", func(ctx context.Context, b *basket) error {
			line, err := pipeline.UndoneItem[string](ctx)
			b.Back = append(b.Back, fmt.Sprint(line, pipeline.Current(ctx).Index))
			return err
		}))).Then(g.Node("rest", rest))
	result := cairntest.Run(t, g, basket{Lines: []string{"tea", "pot"}}, cairntest.Cancel(cairntest.After(time.Hour)))
	if !slices.Equal(result.State.Back, []string{"pot1", "tea0"}) {
		t.Errorf("the undos saw %q, and it ended with %v", result.State.Back, result.Err)
	}
}

func TestAResultThatANodeCannotReadUndoesNothing(t *testing.T) {
	bank := &cairntest.Provider{}
	g := pipeline.New[basket]("order", pipeline.UndoOn(failure.Invalid))
	g.Start(g.Node("charge", payNode(bank, "shop")).Undo(g.Node("refund", refundNode(bank)))).Then(g.Node("ship", func(ctx context.Context, b *basket) error {
		_, err := idempotency.Do(ctx, "ship", func(context.Context, string) (string, error) { return "parcel", nil })
		b.Outcome = "\xff"
		return err
	}))
	if r := cairntest.Run(t, g, basket{}); r.Failure == nil || r.Failure.Class != failure.Invalid || r.Undone != nil || bank.Balance() != 100 {
		t.Errorf("got %+v, and the bank has paid %v", r, bank.Payments())
	}
}
