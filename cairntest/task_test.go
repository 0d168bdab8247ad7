package cairntest_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/cairn/cairn/cairntest"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/pipeline"
)

func taskGraph(options ...idempotency.Option) *pipeline.Graph[basket] {
	g := pipeline.New[basket]("tasks")
	refund := g.Node("refund", func(ctx context.Context, _ *basket) error {
		paid, err := idempotency.Undone[string](ctx, "pay")
		if err == nil {
			_, err = idempotency.Task[string](ctx, "refund", "bank-refund", paid.Key)
		}
		return err
	})
	g.Start(g.Node("charge", func(ctx context.Context, b *basket) (err error) {
		b.Receipt, err = idempotency.Task[string](ctx, "pay", "bank-pay", cairntest.Payment{To: "shop", Cents: 100}, options...)
		return err
	}).Undo(refund)).Then(g.Node("done", nil))
	return g
}

func TestASweepOfTasksPaysOnceAndUndoesOnACancel(t *testing.T) {
	for mode, options := range map[string][]idempotency.Option{
		"keyed": nil, "at most once": {idempotency.AtMostOnce()}, "business key": {idempotency.BusinessKey("order-1", 0)},
	} {
		t.Run(mode, func(t *testing.T) {
			var bank *cairntest.Provider
			cairntest.Sweep(t, func() *pipeline.Graph[basket] {
				bank = &cairntest.Provider{}
				return taskGraph(options...)
			}, basket{},
				cairntest.Task("bank-pay", func(ctx context.Context, p cairntest.Payment, key string) (string, error) {
					return bank.Pay(ctx, key, p)
				}),
				cairntest.Task("bank-refund", func(ctx context.Context, paid, key string) (string, error) { return bank.Refund(ctx, key, paid) }),
				cairntest.Verify(func() error { return wantBalance(bank, 100) }), cairntest.VerifyCancelled(func() error { return wantBalance(bank, 0) }))
		})
	}
}

func wantBalance(bank *cairntest.Provider, cents int64) error {
	if bank.Balance() != cents {
		return fmt.Errorf("the payments are %v; want a balance of %d", bank.Payments(), cents)
	}
	return nil
}

func TestATasksStandInIsRetriedUnderItsKeyAndAMissingOneIsNamed(t *testing.T) {
	keys := map[string]int{}
	r := cairntest.Run(t, taskGraph(), basket{}, cairntest.Task("bank-pay", func(_ context.Context, _ cairntest.Payment, key string) (string, error) {
		if keys[key]++; keys[key] < 3 {
			return "", failure.New(failure.Transient, "busy")
		}
		return "paid", nil
	}))
	if r.Err != nil || r.State.Receipt != "paid" || len(keys) != 1 {
		t.Errorf("error %v, state %+v, keys %v", r.Err, r.State, keys)
	}
	if err := cairntest.Run(t, taskGraph(), basket{}).Err; err == nil || !strings.Contains(err.Error(), `cairntest.Task("bank-pay"`) {
		t.Errorf("with no stand-in: %v", err)
	}
}
