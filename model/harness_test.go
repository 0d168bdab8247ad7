package model_test

import (
	"context"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/cairn/cairn/cairntest"
	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/agent/llm/llmtest"
	"github.com/cairn/cairn/model"
	"github.com/cairn/cairn/pipeline"
)

const apiKey = "sk-test/0123456789"

var (
	hello   = llmtest.Reply{Text: "hello there"}
	outage  = llmtest.Reply{Status: http.StatusServiceUnavailable, Body: `{"error":{"message":"try later"}}`}
	tooLong = llmtest.Reply{Status: http.StatusBadRequest, Body: `{"error":{"type":"invalid_request_error","code":"context_length_exceeded"}}`}

	threeAttempts = pipeline.Retry(failure.Policy{Attempts: 3})
)

type ticket struct {
	Customer string               `json:"customer"`
	Text     string               `json:"text"`
	Result   model.Result[string] `json:"result"`
	History  []model.Message      `json:"history,omitempty"`
}

var question = ticket{Customer: "c-7", Text: "Where is my tea?"}

func keep(t *ticket, r model.Result[string]) { t.Result = r }

// fake is a provider on loopback.
type fake struct {
	*llmtest.Server
	provider model.Provider
}

func serve(t *testing.T, api model.API, script func(llmtest.Request) llmtest.Reply) fake {
	s := llmtest.Start(script)
	t.Cleanup(s.Close)
	return fake{s, model.Provider{API: api, Model: string(api) + "-test", URL: s.BaseURL(string(api)), Key: apiKey}}
}

func (f fake) request(fallback ...fake) model.Request[ticket] {
	r := model.Request[ticket]{Provider: f.provider, System: "Be brief.", Prompt: func(t ticket) string { return t.Text }}
	for _, other := range fallback {
		r.Fallback = append(r.Fallback, other.provider)
	}
	return r
}

func (f fake) last() llmtest.Request {
	requests := f.Requests()
	return requests[len(requests)-1]
}

// inTurn gives each reply once, and then the last for ever.
func inTurn(replies ...llmtest.Reply) func(llmtest.Request) llmtest.Reply {
	queue := make(chan llmtest.Reply, len(replies))
	for _, reply := range replies {
		queue <- reply
	}
	return func(llmtest.Request) llmtest.Reply {
		select {
		case reply := <-queue:
			return reply
		default:
			return replies[len(replies)-1]
		}
	}
}

func eachAPI(t *testing.T, test func(*testing.T, model.API)) {
	t.Parallel()
	for _, api := range []model.API{model.OpenAI, model.OpenAIResponses, model.Anthropic} {
		t.Run(string(api), func(t *testing.T) { test(t, api) })
	}
}

func callGraph(r model.Request[ticket], options ...pipeline.NodeOption) *pipeline.Graph[ticket] {
	g := pipeline.New[ticket]("support", threeAttempts)
	g.Start(model.Call(g, "reply", r, keep, options...))
	return g
}

func agentGraph(r model.Request[ticket], loop model.Loop[ticket], options ...pipeline.NodeOption) *pipeline.Graph[ticket] {
	g := pipeline.New[ticket]("support", threeAttempts)
	g.Start(model.Agent(g, "reply", r, loop, keep, options...))
	return g
}

func tools(list ...model.Tool[ticket]) model.Loop[ticket] { return model.Loop[ticket]{Tools: list} }

type order struct {
	ID string `json:"id" jsonschema:"description=The order's id"`
}

var (
	lookup = model.Func("lookup", "Finds an order.", func(_ context.Context, t ticket, o order) (string, error) {
		return o.ID + " of " + t.Customer + " is late", nil
	})
	useLookup = llmtest.Use("lookup", `{"id": "A1"}`)
)

func spent(calls int) model.Tokens {
	in, out := calls*llmtest.InputTokens, calls*llmtest.OutputTokens
	return model.Tokens{Input: in, Output: out, Total: in + out, Cached: calls * llmtest.CachedTokens}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func succeeds[S any](t *testing.T, r cairntest.Result[S]) S {
	t.Helper()
	if r.Err != nil {
		t.Fatalf("the job failed: %v", r.Err)
	}
	return r.State
}

func fails[S any](t *testing.T, r cairntest.Result[S], class failure.Class, message string) {
	t.Helper()
	if r.Failure == nil || r.Failure.Class != class || !strings.Contains(r.Failure.Message, message) {
		t.Fatalf("got failure %+v; want %s with %q", r.Failure, class, message)
	}
}

// eventData lists the data of each event of a kind.
func eventData(list []events.Event, kind events.Kind) (data []string) {
	for _, e := range list {
		if e.Kind == kind {
			data = append(data, string(e.Data))
		}
	}
	return data
}
