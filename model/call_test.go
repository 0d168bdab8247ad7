package model_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/cairntest"
	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/agent/llm/llmtest"
	"github.com/cairn/cairn/model"
	"github.com/cairn/cairn/pipeline"
)

func TestACallSendsItsSettingsAndCountsTokens(t *testing.T) {
	eachAPI(t, func(t *testing.T, api model.API) {
		f := serve(t, api, inTurn(outage, hello))
		f.provider.Key, f.provider.MaxTokens = apiKey+"\n", 64_000 // more than the Anthropic SDK would send unstreamed
		f.provider.Headers = map[string]string{"X-Team": "tea"}
		f.provider.Params = map[string]any{"temperature": 0.25, "metadata.user_id": "u"}
		if api != model.OpenAIResponses { // where it would make the call return at once
			f.provider.Params["background"] = true
		}
		got := succeeds(t, cairntest.Run(t, callGraph(f.request()), question))
		equal(t, "result", got.Result, model.Result[string]{Answer: "hello there", Model: f.provider.Model, Turns: 1, Tokens: spent(1)})

		sent := f.last()
		equal(t, "text", []string{sent.System, sent.Prompt}, []string{"Be brief.", question.Text})
		equal(t, "headers", []string{sent.Header.Get("Authorization"), sent.Header.Get("X-Team")}, []string{"Bearer " + apiKey, "tea"})
		equal(t, "params", sent.Body.Get("[temperature,metadata,max_tokens,max_completion_tokens,max_output_tokens]").Raw, `[0.25,{"user_id":"u"},64000]`)
	})
}

func TestAzuresVersionGoesWithEachCall(t *testing.T) {
	t.Parallel()
	f := serve(t, model.OpenAI, inTurn(hello))
	f.provider.URL += "?api-version=2024-10-21"
	succeeds(t, cairntest.Run(t, callGraph(f.request()), question))
	equal(t, "query", f.last().Query, "api-version=2024-10-21")
}

func TestTheEnvironmentAddsNothing(t *testing.T) {
	elsewhere := serve(t, model.OpenAI, inTurn(hello))
	for _, maker := range []string{"OPENAI", "ANTHROPIC"} {
		t.Setenv(maker+"_API_KEY", "sk-ambient")
		t.Setenv(maker+"_BASE_URL", elsewhere.URL)
		t.Setenv(maker+"_CUSTOM_HEADERS", "X-Secret: sk-ambient")
	}
	for _, api := range []model.API{model.OpenAI, model.OpenAIResponses, model.Anthropic} {
		f := serve(t, api, inTurn(hello))
		f.provider.Key = ""
		succeeds(t, cairntest.Run(t, callGraph(f.request()), question))
		if header := fmt.Sprint(f.last().Header); strings.Contains(header, "sk-ambient") {
			t.Errorf("%s got %s", api, header)
		}
	}
}

func TestOnlyTheNodesPolicyRetries(t *testing.T) {
	eachAPI(t, func(t *testing.T, api model.API) {
		f := serve(t, api, inTurn(llmtest.Reply{Status: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"40"}}}, outage))
		result := cairntest.Run(t, callGraph(f.request()), question)
		fails(t, result, failure.Transient, `node "reply" failed after 3 attempts: HTTP 503`)
		equal(t, "requests", len(f.Requests()), 3)
		equal(t, "waits", result.Waits, []time.Duration{40 * time.Second, 2 * time.Second})
	})
}

func TestAKeyThatAProviderRepeatsReachesNoFailure(t *testing.T) {
	eachAPI(t, func(t *testing.T, api model.API) {
		echo := `{"error":{"message":"bad key ` + apiKey + ` or sk-test\/0123456789 or gateway-secret"}}`
		for _, reply := range []llmtest.Reply{{Status: http.StatusUnauthorized, Body: echo}, {StreamError: echo}} {
			f := serve(t, api, inTurn(reply))
			f.provider.Headers = map[string]string{"X-Gateway": "Bearer gateway-secret"}
			r := f.request()
			r.Stream = true
			result := cairntest.Run(t, agentGraph(r, tools(lookup)), question)
			all := fmt.Sprintf("%+v %#v %+v", *result.Failure, result.Err, result.Events)
			if strings.Contains(all, "0123456789") || strings.Contains(all, "gateway-secret") || !strings.Contains(result.Failure.Detail, "bad key [key]") {
				t.Errorf("got %s", all)
			}
		}
	})
}

func TestRepliesOfNoUse(t *testing.T) {
	eachAPI(t, func(t *testing.T, api model.API) {
		elsewhere := serve(t, api, inTurn(hello))
		stop := func(openAI, anthropic string) llmtest.Reply {
			return llmtest.Reply{Text: "half", Stop: map[model.API]string{model.OpenAI: openAI, model.OpenAIResponses: strings.Replace(openAI, "length", "max_output_tokens", 1), model.Anthropic: anthropic}[api]}
		}
		html := http.Header{"Content-Type": {"text/html"}}
		for name, c := range map[string]struct {
			reply   llmtest.Reply
			class   failure.Class
			message string
		}{
			"cut off":        {stop("length", "max_tokens"), failure.Invalid, "raise max_tokens"},
			"refused":        {stop("content_filter", "refusal"), failure.Invalid, "refused to answer"},
			"too large":      {llmtest.Reply{Text: strings.Repeat("x", 5000)}, failure.Invalid, "over the limit of 4096 bytes"},
			"empty":          {llmtest.Reply{Status: 200, Body: "{}"}, failure.Transient, "broke off"},
			"null":           {llmtest.Reply{Status: 200, Body: "null"}, failure.Transient, "broke off"},
			"half a body":    {llmtest.Reply{Status: 200, Body: `{"id":`}, failure.Transient, ""},
			"no body":        {llmtest.Reply{Status: 200}, failure.Transient, ""},
			"a web page":     {llmtest.Reply{Status: 200, Header: html, Body: "<html>"}, failure.Invalid, "check the URL"},
			"a proxy's page": {llmtest.Reply{Status: 502, Header: html, Body: "<html>"}, failure.Transient, "HTTP 502"},
			"a bare error":   {llmtest.Reply{Status: 500, Body: `{"error":"oops"}`}, failure.Transient, "HTTP 500"},
			"a redirect":     {llmtest.Reply{Status: 307, Header: http.Header{"Location": {elsewhere.URL + "/v1/messages"}}}, failure.Unclassified, "HTTP 307"},
		} {
			t.Run(name, func(t *testing.T) {
				g := pipeline.New[ticket]("support", threeAttempts, pipeline.Limits{StateBytes: 4096})
				g.Start(model.Call(g, "reply", serve(t, api, inTurn(c.reply)).request(), keep))
				fails(t, cairntest.Run(t, g, question), c.class, c.message)
			})
		}
		fails(t, cairntest.Run(t, callGraph(elsewhere.request()), ticket{Text: " "}), failure.Invalid, "the prompt is empty")
		equal(t, "requests elsewhere", len(elsewhere.Requests()), 0)
	})
}

type verdict struct {
	Kind    string `json:"kind" jsonschema:"enum=refund,enum=other"`
	Urgency int    `json:"urgency" jsonschema:"maximum=5"`
}

func triage[T any](t *testing.T, r model.Request[ticket]) (answer T, result cairntest.Result[ticket]) {
	g := pipeline.New[ticket]("triage")
	g.Start(model.Call(g, "sort", r, func(_ *ticket, r model.Result[T]) { answer = r.Answer }))
	result = cairntest.Run(t, g, question)
	return answer, result
}

func TestAJSONAnswerIsChecked(t *testing.T) {
	eachAPI(t, func(t *testing.T, api model.API) {
		for _, text := range []string{`{"kind": "refund", "urgency": 2}`, "```json\n{\"kind\":\"refund\",\"urgency\":2}\n```\n"} {
			answer, result := triage[verdict](t, serve(t, api, inTurn(llmtest.Reply{Text: text})).request())
			succeeds(t, result)
			equal(t, "answer", answer, verdict{"refund", 2})
		}
		for _, text := range []string{`{"kind":"refund","urgency":9}`, `{"kind":"refund"}`, "Sure!", ""} {
			f := serve(t, api, inTurn(llmtest.Reply{Text: text}))
			_, result := triage[verdict](t, f.request())
			fails(t, result, failure.Invalid, "does not fit the schema")
			// Anthropic refuses a maximum, and OpenAI's strict mode is not risked with one.
			sent := f.last().Body.Get("[text.format.strict,response_format.json_schema.strict,output_config.format.schema.properties.urgency]").Raw
			equal(t, "schema", sent, map[model.API]string{model.OpenAI: `[false]`, model.OpenAIResponses: `[false]`, model.Anthropic: `[{"type":"integer","description":"{maximum: 5}"}]`}[api])
		}
	})
}

func TestSchemasReachTheProvider(t *testing.T) {
	t.Parallel()
	f := serve(t, model.OpenAI, inTurn(llmtest.Reply{Text: `{"id":"A1"}`}))
	triage[order](t, f.request())
	equal(t, "format", f.last().Body.Get("response_format.[type,json_schema.strict,json_schema.schema.required]").Raw, `["json_schema",true,["id"]]`)

	r := serve(t, model.Anthropic, func(r llmtest.Request) llmtest.Reply {
		return llmtest.Reply{Text: `{"id":` + r.Body.Get("output_config.format.schema.properties.id.type.1").Raw + `}`}
	}).request()
	r.Schema = json.RawMessage(`{"type": "object", "properties": {"id": {"type": ["string", "null"]}}}`)
	answer, _ := triage[map[string]string](t, r)
	equal(t, "answer", answer, map[string]string{"id": "null"})
}

const overloaded = `{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}`

func TestStreaming(t *testing.T) {
	eachAPI(t, func(t *testing.T, api model.API) {
		const half, hello0, hello1 = `{"turn":1,"offset":0,"text":"half"}`, `{"turn":1,"offset":0,"text":"hello "}`, `{"turn":1,"offset":6,"text":"there"}`
		const again = `{"turn":1,"offset":0,"text":""}`
		for name, c := range map[string]struct {
			first  llmtest.Reply
			once   bool
			pieces []string
			class  failure.Class
		}{
			"whole":                       {first: hello, pieces: []string{hello0, hello1}},
			"overload before any text":    {first: llmtest.Reply{StreamError: overloaded}, pieces: []string{hello0, hello1}},
			"overload after text":         {first: llmtest.Reply{Text: "half", StreamError: overloaded}, pieces: []string{half, again, hello0, hello1}},
			"a stream that just stops":    {first: llmtest.Reply{Text: "half", BreakOff: true}, pieces: []string{half, again, hello0, hello1}},
			"one that cannot begin again": {first: llmtest.Reply{Text: "half", BreakOff: true}, once: true, pieces: []string{half}, class: failure.Transient},
		} {
			t.Run(name, func(t *testing.T) {
				spare := serve(t, api, inTurn(hello))
				r := serve(t, api, inTurn(c.first, hello)).request(spare)
				r.Stream, r.StreamOnce = true, c.once
				result := cairntest.Run(t, callGraph(r, pipeline.Retry(failure.Policy{If: failure.Always})), question)
				equal(t, "pieces", eventData(result.Events, events.Progress), c.pieces)
				equal(t, "calls to the fallback", len(spare.Requests()), 0)
				if c.class != "" {
					fails(t, result, c.class, "")
					return
				}
				equal(t, "answer", succeeds(t, result).Result.Answer, "hello there")
			})
		}
	})
}

func TestASecretIsHiddenAcrossThePiecesOfAStream(t *testing.T) {
	type payer struct {
		Card string `json:"card" secret:"true"`
	}
	for _, c := range []struct{ secret, reply, want string }{
		{"4242 4242 4242", "It is 4242 4242 4242 and not 4242 1 or 4242", "It is [secret] and not 4242 1 or 4242"},
		{"48 21", "48 21", "[secret]"},
	} {
		provider := serve(t, model.OpenAI, inTurn(llmtest.Reply{Text: c.reply})).request().Provider
		g := pipeline.New[payer]("pay")
		g.Start(model.Call(g, "say", model.Request[payer]{Provider: provider, Stream: true, Prompt: func(payer) string { return "Which card?" }}, func(*payer, model.Result[string]) {}))
		text := ""
		for _, data := range eventData(cairntest.Run(t, g, payer{c.secret}).Events, events.Progress) {
			equal(t, "offset", int(gjson.Get(data, "offset").Int()), len(text))
			text += gjson.Get(data, "text").Str
		}
		equal(t, "text", text, c.want)
	}
}

func TestASecretIsHiddenInThePiecesThatANodeSendsItself(t *testing.T) {
	type payer struct {
		Card string `json:"card" secret:"true"`
	}
	g := pipeline.New[payer]("pay")
	g.Start(g.Node("say", func(ctx context.Context, p *payer) (err error) {
		for i, letter := range "It is " + p.Card + ", not 4242" {
			err = errors.Join(err, pipeline.Progress(ctx, events.Piece{Turn: 1, Offset: i, Text: string(letter)}))
		}
		return err
	}))
	text := ""
	for _, data := range eventData(cairntest.Run(t, g, payer{"4242 4242 4242"}).Events, events.Progress) {
		equal(t, "offset", int(gjson.Get(data, "offset").Int()), len(text))
		text += gjson.Get(data, "text").Str
	}
	equal(t, "text", text, "It is [secret], not 4242")
}

func TestFallback(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		reply         llmtest.Reply
		first, second int
	}{
		"after the attempts":        {outage, 3, 1},
		"at once for a bad key":     {llmtest.Reply{Status: 401}, 1, 1},
		"at once for spent credit":  {llmtest.Reply{Status: 429, Body: `{"error":{"code":"insufficient_quota"}}`}, 1, 1},
		"when told not to retry":    {llmtest.Reply{Status: 500, Header: http.Header{"X-Should-Retry": {"false"}}}, 1, 1},
		"never for a bad request":   {llmtest.Reply{Status: 400}, 1, 0},
		"never for a long question": {tooLong, 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			first, second := serve(t, model.OpenAI, inTurn(c.reply)), serve(t, model.Anthropic, inTurn(hello))
			result := cairntest.Run(t, callGraph(first.request(second)), question)
			equal(t, "requests", []int{len(first.Requests()), len(second.Requests())}, []int{c.first, c.second})
			equal(t, "answered by the fallback", result.State.Result.Model == "anthropic-test", c.second > 0)
		})
	}

	first, second := serve(t, model.OpenAI, inTurn(outage)), serve(t, model.Anthropic, inTurn(outage))
	fails(t, cairntest.Run(t, callGraph(first.request(second)), question), failure.Transient, "after 3 attempts: HTTP 503")
	equal(t, "requests when all fail", len(first.Requests())+len(second.Requests()), 6)
}

func TestTheTimeLimitIsThatOfEachCall(t *testing.T) {
	t.Parallel()
	first, second := serve(t, model.OpenAI, inTurn(llmtest.Reply{Hang: true})), serve(t, model.Anthropic, inTurn(llmtest.Reply{Hang: true}))
	result := cairntest.Run(t, callGraph(first.request(second), pipeline.Timeout(20*time.Millisecond)), question)
	fails(t, result, failure.Timeout, `node "model" failed after 3 attempts: timed out after 20ms`)
	equal(t, "retries", len(result.Waits), 4)
}

func TestMistakesAreFoundByCheck(t *testing.T) {
	t.Parallel()
	good := model.Request[ticket]{
		Provider: model.Provider{API: model.OpenAI, Model: "m", URL: "http://127.0.0.1:1/v1", Key: apiKey},
		Prompt:   func(ticket) string { return "" },
	}
	with := func(change func(*model.Request[ticket])) *pipeline.Graph[ticket] {
		r := good
		change(&r)
		return callGraph(r)
	}
	type tree struct{ Children []tree }
	type request = model.Request[ticket]
	for want, g := range map[string]*pipeline.Graph[ticket]{
		"the API must be":                   with(func(r *request) { r.Provider.API = "" }),
		"fallback 1: the model has no name": with(func(r *request) { r.Fallback = []model.Provider{{API: model.OpenAI}} }),
		"the key is empty":                  with(func(r *request) { r.Provider.URL, r.Provider.Key = "", "" }),
		"control character":                 with(func(r *request) { r.Provider.Key += "\nx" }),
		"must start with http":              with(func(r *request) { r.Provider.URL = apiKey }),
		"neither a user nor a query":        with(func(r *request) { r.Provider.URL += "?key=" + apiKey }),
		"leave /v1 off the URL":             with(func(r *request) { r.Provider.API = model.Anthropic }),
		`params cannot set "stream"`:        with(func(r *request) { r.Provider.Params = map[string]any{"stream": true} }),
		`params cannot set "input"`: with(func(r *request) {
			r.Provider.API, r.Provider.Params = model.OpenAIResponses, map[string]any{"input": ""}
		}),
		"needs a Prompt":               with(func(r *request) { r.Prompt = nil }),
		"StreamOnce needs Stream":      with(func(r *request) { r.StreamOnce = true }),
		"a string cannot hold":         with(func(r *request) { r.Schema = json.RawMessage("{}") }),
		"an agent needs tools":         agentGraph(good, tools()),
		"the same name":                agentGraph(good, tools(lookup, lookup)),
		"no function or graph":         agentGraph(good, tools(model.Tool[ticket]{})),
		`"model" is reserved`:          agentGraph(good, tools(noop[order]("model", "x"))),
		"needs a description":          agentGraph(good, tools(noop[order]("x", ""))),
		"string is not a struct":       agentGraph(good, tools(noop[string]("x", "x"))),
		"contains itself":              agentGraph(good, tools(noop[tree]("x", "x"))),
		"has no JSON form":             agentGraph(good, tools(noop[struct{ C chan int }]("x", "x"))),
		"Fresh is only for Subgraph":   agentGraph(good, tools(lookup.With(pipeline.Fresh()))),
		"attempts is -1":               agentGraph(good, tools(lookup), pipeline.Retry(failure.Policy{Attempts: -1})),
		`graph "empty": no start node`: agentGraph(good, tools(model.Subgraph("x", "x", pipeline.New[order]("empty"), func(_ ticket, o order) order { return o }))),
	} {
		if err := g.Check(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), apiKey) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
}

func noop[A any](name, description string) model.Tool[ticket] {
	return model.Func(name, description, func(context.Context, ticket, A) (string, error) { return "", nil })
}
