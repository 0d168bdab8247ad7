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
