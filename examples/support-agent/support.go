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

type chat struct {
	Customer string `json:"customer"`
	// Message is the customer's latest, or empty once the chat is over.
	Message string          `json:"message"`
	History []model.Message `json:"history"`
}

type orderArgs struct {
	Order string `json:"order" jsonschema:"description=The order's id"`
}

func support(provider model.Provider, shop *shop, shopURL string) *pipeline.Graph[chat] {
	g := pipeline.New[chat]("support")
	g.Dependency(pipeline.Dependency[chat]{Name: "model", Failures: 5, Concurrency: 20})

	request := model.Request[chat]{
		Provider: provider,
		System:   "You help a tea shop's customers. Look an order up first, and refund it only if it was lost or broken.",
		Messages: func(c chat) []model.Message { return c.History },
		Prompt:   func(c chat) string { return c.Message },
		Stream:   true,
	}
	orders := model.MCPServer[chat]{
		URL: shopURL, Allow: []string{"find_order"},
		// The customer comes from the state, so no message can talk the model into another's orders.
		Headers: func(c chat) map[string]string { return map[string]string{customerHeader: c.Customer} },
	}
	loop := model.Loop[chat]{
		Tools: []model.Tool[chat]{model.MCP(orders).ReadOnly(), model.Func("refund", "Refunds an order in full.", shop.refundTool)},
		Turns: 10, Tokens: 100_000, Summarize: true,
	}
	store := func(c *chat, r model.Result[string]) { c.History = r.Messages() }
	answer := model.Agent(g, "answer", request, loop, store, pipeline.Uses("model"), pipeline.Timeout(2*time.Minute))
	listen, sorry := g.Node("listen", nextMessage), g.Node("sorry", apologize)

	g.Start(answer)
	// A message that is blank, refused, too long or no text at all does not end the chat.
	answer.OnError(sorry, failure.Invalid, failure.Wedged).Then(listen)
	listen.OnError(sorry, failure.Invalid).When(func(c chat) bool { return c.Message != "" }, answer).Else()
	sorry.Then(listen)
	pipeline.Output(g, transcript)
	return g
}

// nextMessage holds no worker while it waits. A message that came during the reply is there already.
func nextMessage(ctx context.Context, c *chat) error {
	signal, err := pipeline.Receive(ctx, pipeline.Wait[string]{Signals: []string{"message"}, Expires: 24 * time.Hour, Default: new("")})
	c.Message = signal.Data
	return err
}

func apologize(_ context.Context, c *chat) error {
	c.History = append(c.History, model.Message{Role: model.Assistant, Content: "Sorry, I cannot answer that."})
	return nil
}

// transcript is what the customer may see: no tool's result, and none of the model's reasoning.
func transcript(c chat) (lines []string) {
	for _, m := range c.History {
		if (m.Role == model.User || m.Role == model.Assistant) && m.Content != "" {
			lines = append(lines, string(m.Role)+": "+m.Content)
		}
	}
	return lines
}

// refundTool asks for approval itself, so the model cannot leave that out.
func (s *shop) refundTool(ctx context.Context, c chat, args orderArgs) (string, error) {
	o, err := s.find(c.Customer, args.Order)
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
	// With a business key, an order is refunded once, however often a model or a new chat asks.
	return idempotency.Do(ctx, "refund", func(_ context.Context, key string) (string, error) {
		return s.refund(args.Order, key), nil
	}, idempotency.BusinessKey("refund:"+args.Order, 0))
}
