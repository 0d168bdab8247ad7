package idempotency_test

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/pipeline"
)

// The node fails after its charge and runs again, but the bank is called once.
func ExampleDo() {
	g := pipeline.New[Order]("order", pipeline.Retry(failure.Policy{Backoff: time.Millisecond}))
	g.Start(g.Node("pay", func(ctx context.Context, o *Order) (err error) {
		fmt.Println("try", pipeline.Current(ctx).Attempt)
		o.Receipt, err = idempotency.Do(ctx, "charge", func(context.Context, string) (string, error) {
			fmt.Println("charging") // a real call would send the key, its second argument
			return "receipt-1", nil
		})
		if err == nil && pipeline.Current(ctx).Attempt == 1 {
			return failure.HTTP(503, nil, nil)
		}
		return err
	}))

	fmt.Println(g.Run(context.Background(), Order{}))
	// Output:
	// try 1
	// charging
	// try 2
	// {receipt-1} <nil>
}

// The reply is lost, so nobody knows whether the mail went. It is not sent again.
func ExampleAtMostOnce() {
	g := pipeline.New[Order]("order")
	g.Start(g.Node("notify", func(ctx context.Context, _ *Order) error {
		_, err := idempotency.Do(ctx, "mail", func(context.Context, string) (bool, error) {
			return false, syscall.ECONNRESET
		}, idempotency.AtMostOnce())
		return err
	}))

	_, err := g.Run(context.Background(), Order{})
	summary := failure.Summarize(err)
	fmt.Printf("%s: %s\n", summary.Class, summary.Message)
	// Output: in_doubt: node "notify" failed after 1 attempt: effect "mail" may or may not have happened
}

// The bank charges, and its reply is lost. Once the call's time is up, Cairn asks.
func ExampleReconcile() {
	receipts := map[string]string{}
	charge := func(_ context.Context, reference string) (string, error) {
		receipts[reference] = "receipt-1"
		return "", syscall.ECONNRESET
	}
	reconcile := idempotency.Reconcile(func(_ context.Context, reference string) (string, bool, error) {
		receipt, found := receipts[reference]
		return receipt, found, nil
	})

	g := pipeline.New[Order]("order")
	g.Start(g.Node("pay", func(ctx context.Context, o *Order) (err error) {
		o.Receipt, err = idempotency.Do(ctx, "charge", charge, reconcile)
		return err
	}, pipeline.Timeout(time.Second)))

	fmt.Println(g.Run(context.Background(), Order{}))
	// Output: {receipt-1} <nil>
}
