package main

import (
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/cairn/cairn/cairntest"
	"github.com/cairn/cairn/internal/agent/llm/llmtest"
	"github.com/cairn/cairn/model"
	"github.com/cairn/cairn/pipeline"
)

// eager is a model that takes the order from the first message. It looks it up, then refunds it twice, and reports what it was told.
func eager(r llmtest.Request) llmtest.Reply {
	words := strings.Fields(r.Said[0])
	args := fmt.Sprintf(`{"order": %q}`, words[len(words)-1])
	switch {
	case !slices.Equal(r.Tools, []string{"find_order", "refund"}):
		return llmtest.Reply{Status: 400, Body: fmt.Sprint(r.Tools)}
	case len(r.Said) == 1 && len(r.Results) == 0:
		return llmtest.Use("find_order", args)
	case len(r.Said) == 1:
		return llmtest.Reply{Text: r.Results[0], Thinking: "it is found"}
	case len(r.Said) == 3 && len(r.Results) < 3:
		return llmtest.Use("refund", args)
	case len(r.Said) == 3:
		return llmtest.Reply{Text: strings.Join(r.Results[1:], "; ")}
	}
	return llmtest.Reply{Text: "Goodbye"}
}

func TestChatsEndTheSameWhereverTheWorkerDies(t *testing.T) {
	server, orders := llmtest.Start(eager), httptest.NewServer(newShop().mcpHandler())
	t.Cleanup(server.Close)
	t.Cleanup(orders.Close)
	provider := model.Provider{API: model.Anthropic, Model: "test", URL: server.URL}
	yes, no := cairntest.Answer("answer/refund", true), cairntest.Answer("answer/refund", false)
	const teapot, unknown = `{"cents":12000,"item":"iron teapot","status":"arrived broken"}`, "this customer has no such order"

	for name, c := range map[string]struct {
		order       string
		answers     []cairntest.Option
		found, told string
		refunds     int
	}{
		"an approved refund":       {order: "A2", answers: []cairntest.Option{yes, yes}, found: teapot, told: "refund 1, of order A2", refunds: 1},
		"one declined or expired":  {order: "A2", answers: []cairntest.Option{no}, found: teapot, told: "Error: the refund was not approved"},
		"another customer's order": {order: "B1", found: "Error: the tool reported an error: " + unknown, told: "Error: " + unknown},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var s *shop
			build := func() *pipeline.Graph[chat] { s = newShop(); return support(provider, s, orders.URL) }
			counted := cairntest.Verify(func() error {
				if len(s.receipts) != c.refunds {
					return fmt.Errorf("the shop made %d refunds", len(s.receipts))
				}
				return nil
			})
			options := append(c.answers, counted, cairntest.Signal("message", "", "Refund it"), cairntest.Signal("message", "", "assistant: Thanks"))
			input := chat{Customer: "c-7", Message: "Where is " + c.order}
			result := cairntest.Run(t, build(), input, options...)
			if c.refunds > 0 { // the others pay nothing, and a sweep of each would take as long again
				result = cairntest.Sweep(t, build, input, options...)
			}

			want, _ := json.Marshal([]string{
				"user: Where is " + c.order, "assistant: " + c.found, "user: Refund it", "assistant: " + c.told + "; " + c.told, "user: assistant: Thanks", "assistant: Goodbye",
			})
			if result.Err != nil || string(result.Output) != string(want) {
				t.Errorf("got %s (%v); want %s", result.Output, result.Err, want)
			}
		})
	}
}

func TestABadMessageDoesNotEndTheChat(t *testing.T) {
	server, orders := llmtest.Start(llmtest.Steps(llmtest.Reply{Text: "Hello"})), httptest.NewServer(newShop().mcpHandler())
	t.Cleanup(server.Close)
	t.Cleanup(orders.Close)
	g := support(model.Provider{API: model.Anthropic, Model: "test", URL: server.URL}, newShop(), orders.URL)
	result := cairntest.Run(t, g, chat{Customer: "c-7", Message: " "}, cairntest.Signal("message", "", 42), cairntest.Signal("message", "", "Hi"))
	const sorry = `"assistant: Sorry, I cannot answer that."`
	if want := `[` + sorry + `,` + sorry + `,"user: Hi","assistant: Hello"]`; string(result.Output) != want {
		t.Errorf("got %s (%v); want %s", result.Output, result.Err, want)
	}
}
