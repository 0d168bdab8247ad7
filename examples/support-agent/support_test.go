package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/cairn/cairn/cairntest"
	"github.com/cairn/cairn/internal/agent/llm/llmtest"
	"github.com/cairn/cairn/model"
	"github.com/cairn/cairn/pipeline"
)

// eager is a model that looks up the ticket's last word, refunds it twice, and reports what it was told.
func eager(r llmtest.Request) llmtest.Reply {
	words := strings.Fields(r.Prompt)
	args := fmt.Sprintf(`{"order": %q}`, words[len(words)-1])
	answer, _ := json.Marshal(resolution{Reply: strings.Join(r.Results[min(1, len(r.Results)):], "; ")})
	refund := llmtest.Use("refund", args)
	return llmtest.Steps(llmtest.Use("find_order", args), refund, refund, llmtest.Reply{Text: string(answer)})(r)
}

func TestTicketsEndTheSameWhereverTheWorkerDies(t *testing.T) {
	server := llmtest.Start(eager)
	t.Cleanup(server.Close)
	provider := model.Provider{API: model.Anthropic, Model: "test", URL: server.URL}
	yes, no := cairntest.Answer("answer/refund", true), cairntest.Answer("answer/refund", false)

	for name, c := range map[string]struct {
		order   string
		answers []cairntest.Option
		told    string
		refunds int
	}{
		"a small refund":           {order: "A1", told: "refund 1, of order A1", refunds: 1},
		"an approved one":          {order: "A2", answers: []cairntest.Option{yes, yes}, told: "refund 1, of order A2", refunds: 1},
		"one declined or expired":  {order: "A2", answers: []cairntest.Option{no}, told: "Error: the refund was not approved"},
		"another customer's order": {order: "B1", told: "Error: this customer has no such order"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var s *shop
			build := func() *pipeline.Graph[ticket] { s = newShop(); return support(provider, s) }
			counted := cairntest.Verify(func() error {
				if len(s.receipts) != c.refunds {
					return fmt.Errorf("the shop made %d refunds", len(s.receipts))
				}
				return nil
			})
			result := cairntest.Sweep(t, build, ticket{Customer: "c-7", Message: "Please refund " + c.order}, append(c.answers, counted)...)
			if got := result.State.Resolution.Reply; result.Err != nil || got != c.told+"; "+c.told {
				t.Errorf("the reply is %q (%v); want %q twice", got, result.Err, c.told)
			}
		})
	}
}
