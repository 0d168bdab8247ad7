package main

import (
	"context"
	"fmt"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/model"
	"github.com/cairn/cairn/pipeline"
)

// approvalAbove is the largest refund, in cents, that needs no person.
const approvalAbove = 5000

type ticket struct {
	Customer string `json:"customer"`
	Message  string `json:"message"`

	Resolution resolution `json:"resolution"`
	Tokens     int        `json:"tokens"`
}

// resolution is the form that the agent's answer must take.
type resolution struct {
	Reply    string `json:"reply" jsonschema:"description=What to write to the customer"`
	Escalate bool   `json:"escalate" jsonschema:"description=Whether a person should follow up"`
}

type orderArgs struct {
	Order string `json:"order" jsonschema:"description=The order's id"`
}

func support(provider model.Provider, shop *shop) *pipeline.Graph[ticket] {
	g := pipeline.New[ticket]("support")
	g.Dependency(pipeline.Dependency[ticket]{Name: "model", Failures: 5, Concurrency: 20})

	request := model.Request[ticket]{
		Provider: provider,
		System:   "You answer a tea shop's support tickets. Look an order up first, and refund it only if it was lost or broken.",
		Prompt:   func(t ticket) string { return t.Message },
	}
	loop := model.Loop[ticket]{
		Tools: []model.Tool[ticket]{
			model.Func("find_order", "Finds one of the customer's orders.", shop.findTool),
			model.Func("refund", "Refunds an order in full.", shop.refundTool),
		},
		Turns: 10, Tokens: 100_000, Summarize: true,
	}
	store := func(t *ticket, r model.Result[resolution]) { t.Resolution, t.Tokens = r.Answer, r.Tokens.Total }
	g.Start(model.Agent(g, "answer", request, loop, store, pipeline.Uses("model"), pipeline.Timeout(2*time.Minute)))
	return g
}

// findTool takes the customer from the ticket, so no message can talk the model into another's orders.
func (s *shop) findTool(_ context.Context, t ticket, args orderArgs) (order, error) {
	return s.find(t.Customer, args.Order)
}

// refundTool asks for approval itself, so the model cannot leave that out.
func (s *shop) refundTool(ctx context.Context, t ticket, args orderArgs) (string, error) {
	o, err := s.find(t.Customer, args.Order)
	if err != nil {
		return "", err
	}
	if o.Cents > approvalAbove {
		text := fmt.Sprintf("Refund %d cents for order %s (%s)?", o.Cents, args.Order, o.Status)
		approved, err := pipeline.Ask(ctx, pipeline.Question[bool]{Text: text, Expires: 72 * time.Hour, Default: new(false)})
		if err != nil {
			return "", err
		}
		if !approved {
			return "", failure.New(failure.Invalid, "the refund was not approved")
		}
	}
	// With a business key, an order is refunded once, however often a model or a new ticket asks.
	return idempotency.Do(ctx, "refund", func(_ context.Context, key string) (string, error) {
		return s.refund(args.Order, key), nil
	}, idempotency.BusinessKey("refund:"+args.Order, 0))
}
