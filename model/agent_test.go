package model_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cairn/cairn/cairntest"
	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/internal/agent/llm/llmtest"
	"github.com/cairn/cairn/model"
	"github.com/cairn/cairn/pipeline"
)

var (
	errDown   = &failure.Error{Class: failure.Transient, Message: "HTTP 503", Err: errors.New("db-7.internal is down")}
	useRefund = llmtest.Use("refund", `{"id": "A1"}`)
)

func refundWith(run func(key string) (string, error), options ...idempotency.Option) model.Tool[ticket] {
	return model.Effect("refund", "Refunds an order.", func(_ context.Context, _ ticket, _ order, key string) (string, error) {
		return run(key)
	}, options...)
}

func failing(err error) model.Tool[ticket] {
	return model.Func("refund", "Fails.", func(context.Context, ticket, order) (string, error) { return "", err })
}

// delegate is a tool whose graph is another agent's.
func delegate(child *pipeline.Graph[ticket]) model.Tool[ticket] {
	pipeline.Output(child, func(t ticket) string { return t.Result.Answer })
	return model.Subgraph("expert", "Asks an expert.", child, func(t ticket, o order) ticket {
		return ticket{Customer: t.Customer, Text: "About " + o.ID}
	})
}

var useExpert = llmtest.Use("expert", `{"id": "B2"}`)

func TestAnAgentRunsEveryKindOfTool(t *testing.T) {
	eachAPI(t, func(t *testing.T, api model.API) {
		for _, stream := range []bool{false, true} {
			several := llmtest.Reply{Text: "Let me see.", Thinking: "two at once", Calls: slices.Concat(useLookup.Calls, useRefund.Calls)}
			f := serve(t, api, inTurn(several, outage, llmtest.Use("confirm", `{"question": "May I?"}`), useExpert, hello))
			expert := serve(t, api, func(r llmtest.Request) llmtest.Reply { return llmtest.Reply{Text: r.Prompt + ": fine"} })
			r := f.request()
			r.Stream = stream
			result := cairntest.Run(t, agentGraph(r, tools(
				lookup, refundWith(func(string) (string, error) { return "", nil }),
				model.Ask[ticket]("confirm", "Asks a person.", pipeline.Question[bool]{}), delegate(callGraph(expert.request())),
			)), question, cairntest.Answer("reply/confirm", true))

			// The refused call counts for nothing, and the expert's does.
			equal(t, "result", succeeds(t, result).Result, model.Result[string]{Answer: "hello there", Model: r.Provider.Model, Turns: 4, Tokens: spent(4 + 1)})
			equal(t, "results", f.last().Results, []string{"A1 of c-7 is late", `""`, "true", "About B2: fine"})
			equal(t, "tools", f.last().Tools, []string{"lookup", "refund", "confirm", "expert"})
			equal(t, "the retried request", f.Requests()[2].Body.Raw, f.Requests()[1].Body.Raw)
			equal(t, "thinking sent back", strings.Contains(f.last().Body.Raw, "two at once"), true)
			equal(t, "schema sent", strings.Contains(f.last().Body.Get("tools.0").Raw, "The order's id"), true)
			equal(t, "first nodes", result.Nodes[:4], []string{"reply/model", "reply/lookup", "reply/refund", "reply/model"})
		}
	})
}

func TestACallThatCannotBeMadeGoesBackToTheModel(t *testing.T) {
	t.Parallel()
	calls := llmtest.Reply{Calls: []llmtest.Call{
		{Name: "teleport", Args: "{}", ID: "same"}, {Name: "lookup", Args: `{"id":`, ID: "same"},
		{Name: "lookup", Args: `{"id":7}`, ID: "functions.lookup:2"}, {Name: "find", Args: `{"id":"A1"}`},
	}}
	f := serve(t, model.OpenAI, llmtest.Steps(calls, hello))
	succeeds(t, cairntest.Run(t, agentGraph(f.request(), tools(lookup.With(pipeline.Was("find")))), question))
	equal(t, "results", f.last().Results, []string{
		`Error: there is no tool "teleport"`,
		"Error: the arguments are not valid JSON: unexpected end of JSON input",
		"Error: the arguments do not fit the schema: at /id: got number, want string",
		"A1 of c-7 is late",
	})
}

func TestWhatTheModelIsToldOfAToolsFailure(t *testing.T) {
	t.Parallel()
	effect := func(err error, options ...idempotency.Option) model.Tool[ticket] {
		return refundWith(func(string) (string, error) { return "", err }, options...)
	}
	hang := model.Func("refund", "Hangs.", func(ctx context.Context, _ ticket, _ order) (string, error) { <-ctx.Done(); return "", ctx.Err() })
	unencodable := model.Func("refund", "Works.", func(context.Context, ticket, order) (func(), error) { return func() {}, nil })
	for name, c := range map[string]struct {
		tool    model.Tool[ticket]
		told    string
		class   failure.Class
		retries int
	}{
		"its own words":         {tool: failing(errors.New("no such order")), told: "no such order"},
		"not an outage's":       {tool: failing(errDown), told: "HTTP 503", retries: 2},
		"under its own policy":  {tool: failing(errDown).With(pipeline.Retry(failure.Policy{Attempts: 2})), told: "HTTP 503", retries: 1},
		"a timeout":             {tool: hang.With(pipeline.Timeout(time.Millisecond)), told: "timed out after 1ms", retries: 2},
		"an effect's refusal":   {tool: effect(failure.New(failure.Invalid, "too late"), idempotency.AtMostOnce()), told: "too late"},
		"not a doubt":           {tool: effect(errDown, idempotency.AtMostOnce()), class: failure.InDoubt},
		"not an open keyed one": {tool: effect(errDown), class: failure.Transient, retries: 2},
		"not a panic":           {tool: refundWith(func(string) (string, error) { panic("bug") }), class: failure.Panic},
		"not a bug":             {tool: unencodable, class: failure.Structural},
	} {
		t.Run(name, func(t *testing.T) {
			f := serve(t, model.Anthropic, llmtest.Steps(useRefund, hello))
			loop := tools(c.tool)
			loop.Summarize = true
			result := cairntest.Run(t, agentGraph(f.request(), loop), question)
			equal(t, "retries", len(result.Waits), c.retries)
			if c.class != "" {
				fails(t, result, c.class, "")
				equal(t, "model calls", len(f.Requests()), 1)
				return
			}
			succeeds(t, result)
			equal(t, "results", f.last().Results, []string{"Error: " + c.told})
		})
	}
}

func TestASubAgentsProviderErrorReachesTheParentsPolicy(t *testing.T) {
	t.Parallel()
	for _, fresh := range []bool{false, true} {
		parent := serve(t, model.OpenAI, llmtest.Steps(useExpert, hello))
		expert := serve(t, model.Anthropic, inTurn(useLookup, outage, outage, outage, hello))
		tool := delegate(agentGraph(expert.request(), tools(lookup)))
		if fresh {
			tool = tool.With(pipeline.Fresh())
		}
		succeeds(t, cairntest.Run(t, agentGraph(parent.request(), tools(tool)), question))
		equal(t, "results", parent.last().Results, []string{"hello there"})
		equal(t, "the sub-agent began again", len(expert.last().Results) == 0, fresh)
	}

	parent, expert := serve(t, model.OpenAI, llmtest.Steps(useExpert, hello)), serve(t, model.Anthropic, inTurn(outage))
	result := cairntest.Run(t, agentGraph(parent.request(), tools(delegate(agentGraph(expert.request(), tools(lookup))))), question)
	fails(t, result, failure.Transient, `node "expert" failed after 3 attempts`)
	equal(t, "requests", []int{len(parent.Requests()), len(expert.Requests())}, []int{1, 9})
}

func TestASubAgentsOwnFailureGoesBackToTheModel(t *testing.T) {
	t.Parallel()
	parent, expert := serve(t, model.OpenAI, llmtest.Steps(useExpert, hello)), serve(t, model.OpenAI, llmtest.Steps(useLookup))
	child := agentGraph(expert.request(), model.Loop[ticket]{Tools: []model.Tool[ticket]{lookup}, Turns: 2})
	succeeds(t, cairntest.Run(t, agentGraph(parent.request(), tools(delegate(child))), question))
	equal(t, "told", strings.HasSuffix(parent.last().Results[0], "the agent reached its limit of 2 turns"), true)
}

func TestAnAgentThatCallsItselfStopsAtTheDepthLimit(t *testing.T) {
	t.Parallel()
	f := serve(t, model.OpenAI, llmtest.Steps(useExpert, hello))
	g := pipeline.New[ticket]("support", pipeline.Limits{Depth: 2})
	g.Start(model.Agent(g, "reply", f.request(), tools(delegate(g)), keep))
	succeeds(t, cairntest.Run(t, g, question))
	equal(t, "the third agent's result", f.Requests()[3].Results, []string{"Error: subgraphs reached the depth limit of 2"})
}

func TestLimits(t *testing.T) {
	t.Parallel()
	for message, c := range map[string]struct{ turns, tokens, calls int }{
		"the agent reached its limit of 20 turns":          {calls: 20},
		"the agent reached its limit of 4 turns":           {turns: 4, calls: 4},
		"the agent has spent 330 tokens; its limit is 300": {tokens: 300, calls: 3},
	} {
		f := serve(t, model.OpenAI, llmtest.Steps(useLookup))
		g := pipeline.New[ticket]("support", pipeline.Limits{Steps: 2, Visits: 1}) // an agent is one step of its graph
		g.Start(model.Agent(g, "reply", f.request(), model.Loop[ticket]{Tools: []model.Tool[ticket]{lookup}, Turns: c.turns, Tokens: c.tokens}, keep))
		fails(t, cairntest.Run(t, g, question), failure.Structural, message)
		equal(t, "calls", len(f.Requests()), c.calls)
	}
	f := serve(t, model.OpenAI, inTurn(llmtest.Reply{Calls: slices.Repeat(useLookup.Calls, 129)}))
	fails(t, cairntest.Run(t, agentGraph(f.request(), tools(lookup)), question), failure.Invalid, "129 tool calls in one turn; the limit is 128")
}

func TestAHugeResultIsCut(t *testing.T) {
	t.Parallel()
	f := serve(t, model.OpenAI, llmtest.Steps(useRefund, hello))
	huge := refundWith(func(string) (string, error) { return "<" + strings.Repeat("é", 200_000) + ">", nil })
	succeeds(t, cairntest.Run(t, agentGraph(f.request(), tools(huge)), question))
	if got := f.last().Results[0]; len(got) > 257<<10 || !strings.Contains(got, "é[… 137858 bytes cut …]é") || !strings.HasSuffix(got, "é>") {
		t.Errorf("got %d bytes", len(got))
	}
}

func TestAFallbackSharesTheTranscriptAndTheLedger(t *testing.T) {
	eachAPI(t, func(t *testing.T, api model.API) {
		other := map[model.API]model.API{model.OpenAI: model.Anthropic, model.Anthropic: model.OpenAIResponses, model.OpenAIResponses: model.OpenAI}[api]
		opening := llmtest.Reply{Thinking: "hm", Calls: useRefund.Calls}
		first, second := serve(t, api, llmtest.Steps(opening, outage)), serve(t, other, llmtest.Steps(useRefund, useLookup, hello))
		result := cairntest.Run(t, agentGraph(first.request(second), tools(lookup, refundWith(func(string) (string, error) { return "paid", nil }))), question)
		equal(t, "result", succeeds(t, result).Result, model.Result[string]{Answer: "hello there", Model: second.provider.Model, Turns: 3, Tokens: spent(3)})
		equal(t, "results", second.last().Results, []string{"paid", "A1 of c-7 is late"})
		equal(t, "refunds", len(result.Calls), 1)
		equal(t, "calls to the exhausted provider", len(first.Requests()), 1+3)
	})
}

// cramped is a model with a small window, which refunds once and then answers.
func cramped(window int) func(llmtest.Request) llmtest.Reply {
	return func(r llmtest.Request) llmtest.Reply {
		switch {
		case len(r.Prompt)+len(strings.Join(r.Results, "")) > window:
			return tooLong
		case len(r.Tools) == 0 && strings.Contains(r.Prompt, `Called refund {"id"`):
			return llmtest.Reply{Text: "A1 is refunded."}
		case strings.Contains(r.Prompt, "A1 is refunded."):
			return llmtest.Steps(useLookup, hello)(r)
		}
		return useRefund
	}
}

func wordyRefund() model.Tool[ticket] {
	return refundWith(func(string) (string, error) { return strings.Repeat("paid ", 2000), nil })
}

func TestAConversationThatIsTooLongIsSummarized(t *testing.T) {
	eachAPI(t, func(t *testing.T, api model.API) {
		f := serve(t, api, cramped(3000))
		f.provider.Params = map[string]any{"parallel_tool_calls": false} // refused in the summary's request
		loop := tools(lookup, wordyRefund())
		fails(t, cairntest.Run(t, agentGraph(f.request(), loop), question), failure.Wedged, "too long for the model")

		loop.Summarize = true
		result := cairntest.Run(t, agentGraph(f.request(), loop), question)
		equal(t, "tokens", succeeds(t, result).Result.Tokens, spent(4))
		equal(t, "refunds", len(result.Calls), 1)
		equal(t, "fresh starts, with the whole, a half and a quarter", len(eventData(result.Events, events.FreshStart)), 3)
		last := f.last()
		equal(t, "results", last.Results, []string{"A1 of c-7 is late"})
		equal(t, "the task is kept", last.System == "Be brief." && strings.HasPrefix(last.Prompt, question.Text), true)

		fails(t, cairntest.Run(t, agentGraph(serve(t, api, cramped(5)).request(), loop), question), failure.Wedged, "no conversation to summarize")
		fails(t, cairntest.Run(t, agentGraph(serve(t, api, cramped(50)).request(), loop), question), failure.Wedged, "even a short excerpt")
	})
}

func TestSummarizingAheadOfTheProvidersLimit(t *testing.T) {
	t.Parallel()
	f := serve(t, model.OpenAI, inTurn(useLookup, llmtest.Reply{Text: " "}, llmtest.Reply{Text: "A1 is late."}, hello))
	loop := tools(lookup)
	loop.SummarizeAfter = 100
	equal(t, "turns", succeeds(t, cairntest.Run(t, agentGraph(f.request(), loop), question)).Result.Turns, 3)
	equal(t, "record", f.Requests()[1].Prompt, "User: Where is my tea?\nCalled lookup {\"id\": \"A1\"}\nResult: A1 of c-7 is late\n")
	equal(t, "summary", strings.HasSuffix(f.last().Prompt, "\n\nA1 is late."), true)
}

func TestACrashAnywhereChangesNothing(t *testing.T) {
	t.Parallel()
	var answered atomic.Int64
	counted := func(script func(llmtest.Request) llmtest.Reply) func(llmtest.Request) llmtest.Reply {
		return func(r llmtest.Request) llmtest.Reply {
			reply := script(r)
			if reply.Status == 0 {
				answered.Add(1)
			}
			return reply
		}
	}
	// The first provider asks for the refund and goes down. The second needs a summary, and then does the rest.
	first := serve(t, model.OpenAI, counted(func(r llmtest.Request) llmtest.Reply {
		if r.Prompt != question.Text {
			return outage
		}
		return llmtest.Steps(useRefund, outage)(r)
	}))
	finish := llmtest.Steps(llmtest.Use("confirm", `{"question":"May I?"}`), llmtest.Use("email", "{}"), useExpert, llmtest.Use("lookup", "{}"), hello)
	second := serve(t, model.Anthropic, counted(func(r llmtest.Request) llmtest.Reply {
		if strings.Contains(r.Prompt, "A1 is refunded.") {
			return finish(r)
		}
		return cramped(6000)(r)
	}))
	expert := serve(t, model.OpenAI, counted(llmtest.Steps(useLookup, hello)))

	var refunds map[string]bool
	var emails int
	build := func() *pipeline.Graph[ticket] {
		refunds, emails = map[string]bool{}, 0
		answered.Store(0)
		email := model.Effect("email", "Mails the customer.", func(context.Context, ticket, struct{}, string) (string, error) {
			emails++
			return "sent", nil
		}, idempotency.AtMostOnce())
		refund := refundWith(func(key string) (string, error) {
			refunds[key] = true
			return strings.Repeat("paid ", 2000), nil
		})
		loop := tools(lookup, refund, email, model.Ask[ticket]("confirm", "Asks.", pipeline.Question[bool]{}), delegate(agentGraph(expert.request(), tools(lookup))))
		loop.Summarize = true
		return agentGraph(first.request(second), loop)
	}
	result := cairntest.Sweep(t, build, question, cairntest.Answer("reply/confirm", true), cairntest.Verify(func() error {
		const needed = 7 + 2 // a crash may add the one whose reply it lost
		if calls := answered.Load(); len(refunds) != 1 || emails != 1 || calls > needed+1 {
			return fmt.Errorf("%d refunds, %d emails and %d model calls", len(refunds), emails, calls)
		}
		return nil
	}))
	equal(t, "result", succeeds(t, result).Result, model.Result[string]{Answer: "hello there", Model: "anthropic-test", Turns: 7, Tokens: spent(7 + 2)})
}

func TestATaskIsAToolWhoseRefusalReachesTheModel(t *testing.T) {
	eachAPI(t, func(t *testing.T, api model.API) {
		f := serve(t, api, llmtest.Steps(llmtest.Use("scan", `{"id": "A1"}`), llmtest.Use("scan", `{"id": "B2"}`), llmtest.Reply{Text: "done"}))
		scan := model.Task("scan", "Scans an order.", "ocr", func(t ticket, o order) string { return t.Customer + "/" + o.ID })
		succeeds(t, cairntest.Run(t, agentGraph(f.request(), tools(scan)), question, cairntest.Task("ocr", func(_ context.Context, input, _ string) (map[string]string, error) {
			if input == "c-7/A1" {
				return nil, failure.New(failure.Invalid, "no such order")
			}
			return map[string]string{"read": input}, nil
		})))
		equal(t, "the results", f.last().Results[1], `{"read":"c-7/B2"}`)
		if refusal := f.last().Results[0]; !strings.Contains(refusal, "no such order") {
			t.Errorf("the model was told %q", refusal)
		}
	})
}
