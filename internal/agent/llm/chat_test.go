package llm

import (
	"context"
	"strings"
	"testing"

	"github.com/cairn/cairn/failure"
)

func TestOpenAIsOwnChatIsSentNoPDFByURL(t *testing.T) {
	client, err := New(Config{API: OpenAI, Model: "gpt", Key: "sk-test"})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel() // so nothing is dialled, even if the refusal is gone
	reply, err := client.Send(ctx, Request{Messages: []Message{{Role: User, Files: []File{{Type: PDF, URL: "https://files.example/a.pdf"}}}}})
	if err == nil || failure.Classify(err).Class != failure.Invalid || !strings.Contains(err.Error(), OpenAIResponses) || reply.Billed {
		t.Errorf("got %v, billed %t; want an unbilled refusal that names the other API", err, reply.Billed)
	}
}
