package pipeline_test

import (
	"context"
	"fmt"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/pipeline"
)

func Example() {
	type Order struct {
		Items   []string `json:"items"`
		Total   int64    `json:"total" merge:"sum"`
		Receipt string   `json:"receipt"`
	}
	prices := map[string]int64{"tea": 450, "pot": 2900}

	g := pipeline.New[Order]("order")
	price := pipeline.Each(g, "price",
		func(o Order) []string { return o.Items },
		func(_ context.Context, item string) (Order, error) { return Order{Total: prices[item]}, nil })
	charge := g.Node("charge", func(ctx context.Context, o *Order) (err error) {
		o.Receipt, err = idempotency.Do(ctx, "charge", func(ctx context.Context, _ string) (string, error) {
			if pipeline.Current(ctx).Attempt == 1 {
				return "", failure.HTTP(503, nil, nil)
			}
			return fmt.Sprintf("paid %d", o.Total), nil
		})
		return err
	}, pipeline.Retry(failure.Policy{Attempts: 3, Backoff: time.Millisecond}))
	g.Start(price).Then(charge)

	order, err := g.Run(context.Background(), Order{Items: []string{"tea", "pot"}})
	fmt.Println(order.Receipt, err)
	// Output: paid 3350 <nil>
}

// The join waits for the longer branch, and the notes merge in the order of the nodes.
func ExampleJoin() {
	type Order struct {
		Notes []string `json:"notes" merge:"append"`
	}
	note := func(ctx context.Context, o *Order) error {
		o.Notes = append(o.Notes, pipeline.Current(ctx).Node)
		return nil
	}

	g := pipeline.New[Order]("order")
	email, pack, ship := g.Node("email", note), g.Node("pack", note), g.Node("ship", note)
	closeOrder := g.Node("close", note, pipeline.Join())
	g.Start(email).Then(closeOrder)
	g.Start(pack).Then(ship).Then(closeOrder)

	fmt.Println(g.Run(context.Background(), Order{}))
	// Output: {[email pack ship close]} <nil>
}

func ExampleNode_OnError() {
	type Order struct {
		Note string `json:"note"`
	}
	g := pipeline.New[Order]("order")
	charge := g.Node("charge", func(context.Context, *Order) error {
		return failure.New(failure.Invalid, "the card has expired")
	})
	charge.OnError(g.Node("apologise", func(ctx context.Context, o *Order) error {
		o.Note = pipeline.Caught(ctx).Message
		return nil
	}))
	g.Start(charge)

	order, err := g.Run(context.Background(), Order{})
	fmt.Println(order.Note, err)
	// Output: node "charge" failed after 1 attempt: the card has expired <nil>
}

func ExampleGraph_Events() {
	type Counter struct {
		N int `json:"n"`
	}
	g := pipeline.New[Counter]("count")
	add := g.Node("add", func(_ context.Context, c *Counter) error {
		c.N++
		return nil
	})
	g.Start(add)
	add.When(func(c Counter) bool { return c.N < 2 }, add).Else()

	for e := range g.Events(context.Background(), Counter{}) {
		fmt.Printf("%s %q %q\n", e.Kind, e.Node, e.Status)
	}
	// Output:
	// job_started "" ""
	// node_started "add" ""
	// node_completed "add" ""
	// node_started "add" ""
	// node_completed "add" ""
	// job_ended "" "succeeded"
}
