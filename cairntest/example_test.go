package cairntest_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/cairn/cairn/cairntest"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/pipeline"
)

func ExampleRun() {
	var t testing.TB = &spy{} // in a test, its own t

	g := pipeline.New[Order]("order")
	approve := g.Node("approve", func(ctx context.Context, o *Order) (err error) {
		o.Approved, err = pipeline.Ask(ctx, pipeline.Question[bool]{Text: "Ship it?"})
		return err
	})
	ship := g.Node("ship", func(context.Context, *Order) error {
		return failure.HTTP(503, nil, nil)
	}, pipeline.Retry(failure.Policy{Attempts: 3, Backoff: time.Minute}))
	g.Start(approve).Then(ship)

	result := cairntest.Run(t, g, Order{}, cairntest.Answer("approve", true))
	fmt.Println(result.State.Approved, result.Nodes, result.Waits)
	fmt.Println(result.Err)
	// Output:
	// true [approve] [1m0s 2m0s]
	// node "ship" failed after 3 attempts: HTTP 503
}

// This node calls the bank outside idempotency.Do, and the sweep finds the crash that charges twice.
func ExampleSweep() {
	test := func(t testing.TB) {
		cairntest.Sweep(t, func() *pipeline.Graph[Order] {
			b := &bank{}
			g := pipeline.New[Order]("order")
			charge := g.Node("charge", func(ctx context.Context, o *Order) (err error) {
				o.Receipt, err = b.charge(ctx, "")
				return err
			})
			g.Start(charge).Then(g.Node("ship", nil))
			return g
		}, Order{})
	}
	fmt.Println(failureOf(test))
	// Output:
	// cairntest: a crash before write 1 of 2 (the checkpoint after node "charge") changes the outcome:
	//   - state field "receipt" is "receipt-2"; undisturbed, it is "receipt-1"
	// the run: charge > CRASH > charge > ship > succeeded
	// A node runs again after a crash. Put each call that changes something in idempotency.Do, under a
	// fixed name, and pass its key to the provider. Let fakes fail by attempt, not by count of calls.
}
