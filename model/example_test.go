package model_test

import (
	"context"
	"fmt"

	"github.com/cairn/cairn/internal/agent/llm/llmtest"
	"github.com/cairn/cairn/model"
	"github.com/cairn/cairn/pipeline"
)

// scripted stands in for a provider in these examples.
func scripted(replies ...llmtest.Reply) (provider model.Provider, stop func()) {
	server := llmtest.Start(llmtest.Steps(replies...))
	return model.Provider{API: model.OpenAI, Model: "scripted", URL: server.URL + "/v1"}, server.Close
}

func ExampleCall() {
	provider, stop := scripted(llmtest.Reply{Text: `{"mood": "angry"}`})
	defer stop()

	type Review struct{ Text, Mood string }
	type Answer struct {
		Mood string `json:"mood" jsonschema:"enum=happy,enum=angry"`
	}
	g := pipeline.New[Review]("review")
	g.Start(model.Call(g, "judge", model.Request[Review]{
		Provider: provider,
		System:   "Judge the mood of a review.",
		Prompt:   func(r Review) string { return r.Text },
	}, func(r *Review, result model.Result[Answer]) { r.Mood = result.Answer.Mood }))

	review, err := g.Run(context.Background(), Review{Text: "The tea never came."})
	fmt.Println(review.Mood, err)
	// Output: angry <nil>
}

func ExampleAgent() {
	provider, stop := scripted(llmtest.Use("refund", `{"order": "A1"}`), llmtest.Reply{Text: "You have your money back."})
	defer stop()

	type Ticket struct{ Customer, Message, Reply string }
	type Args struct {
		Order string `json:"order"`
	}
	refund := model.Effect("refund", "Refunds an order.", func(_ context.Context, t Ticket, args Args, key string) (string, error) {
		fmt.Printf("refunding %s of %s, under a key of %d characters\n", args.Order, t.Customer, len(key))
		return "done", nil
	})

	g := pipeline.New[Ticket]("support")
	g.Start(model.Agent(g, "answer",
		model.Request[Ticket]{Provider: provider, Prompt: func(t Ticket) string { return t.Message }},
		model.Loop[Ticket]{Tools: []model.Tool[Ticket]{refund}, Turns: 5},
		func(t *Ticket, result model.Result[string]) { t.Reply = result.Answer }))

	ticket, err := g.Run(context.Background(), Ticket{Customer: "c-7", Message: "Order A1 never came."})
	fmt.Println(ticket.Reply, err)
	// Output:
	// refunding A1 of c-7, under a key of 32 characters
	// You have your money back. <nil>
}
