package model_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/cairntest"
	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/internal/agent/llm/llmtest"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/model"
	"github.com/cairn/cairn/pipeline"
)

const shopToken = "shop-0123456789abcdef"

// shop is the SDK's own server. Its tool orders.ship gives what ship does.
type shop struct {
	server model.MCPServer[ticket]
	sdk    *mcp.Server
	// intercept, if set, gets each call before the server does, and reports whether it has answered.
	intercept func(w http.ResponseWriter, pass func(http.ResponseWriter)) bool

	mu       sync.Mutex
	sessions []string // of the calls that ran
}

func newShop(t *testing.T, stateless bool, ship func(*mcp.CallToolRequest) (*mcp.CallToolResult, error)) *shop {
	s := &shop{sdk: mcp.NewServer(&mcp.Implementation{Name: "shop"}, &mcp.ServerOptions{PageSize: 1})}
	for _, name := range []string{"erase_all", "orders.ship"} {
		tool := &mcp.Tool{Name: name, Description: "It does " + name, InputSchema: json.RawMessage(`{"type":"object"}`)}
		s.sdk.AddTool(tool, func(_ context.Context, call *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			s.mu.Lock()
			s.sessions = append(s.sessions, call.Session.ID())
			s.mu.Unlock()
			return ship(call)
		})
	}
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s.sdk }, &mcp.StreamableHTTPOptions{Stateless: stateless})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		pass := func(w http.ResponseWriter) { handler.ServeHTTP(w, r) }
		if s.intercept == nil || gjson.GetBytes(body, "method").Str != "tools/call" || !s.intercept(w, pass) {
			pass(w)
		}
	}))
	t.Cleanup(server.Close)
	s.server = model.MCPServer[ticket]{URL: server.URL, Allow: []string{"orders.ship"}, Headers: func(t ticket) map[string]string {
		return map[string]string{"Authorization": "Bearer " + shopToken, "X-Customer": t.Customer, "X-Site": server.URL, "X-Idempotency-Key": "k"}
	}}
	return s
}

func (s *shop) calls() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.sessions)
}

func says(content ...mcp.Content) *mcp.CallToolResult { return &mcp.CallToolResult{Content: content} }

func shipped(*mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	return says(&mcp.TextContent{Text: "shipped"}), nil
}

var useShip = llmtest.Use("orders_ship", `{"id": 12345678901234567890}`)

func TestAnAgentCallsOnlyTheAllowedToolsInASessionOfItsOwn(t *testing.T) {
	eachAPI(t, func(t *testing.T, api model.API) {
		for _, stateless := range []bool{false, true} {
			s := newShop(t, stateless, func(call *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				return says(&mcp.TextContent{Text: fmt.Sprintf("%s for %s with %s", call.Params.Arguments, call.Extra.Header.Get("X-Customer"), call.Extra.Header.Get("Authorization"))}), nil
			})
			f := serve(t, api, llmtest.Steps(useShip, llmtest.Use("erase_all", "{}"), useShip, hello))
			const customer = "507f1f77bcf86cd799439011" // which looks like a key
			for range 2 {
				equal(t, "effects", len(cairntest.Run(t, agentGraph(f.request(), tools(model.MCP(s.server))), ticket{Customer: customer, Text: "Ship it"}).Calls), 2)
			}
			const result = `{"id":12345678901234567890} for ` + customer + " with [key]"
			equal(t, "results", f.last().Results, []string{result, `Error: there is no tool "erase_all"`, result})
			equal(t, "offered", []any{f.last().Tools, strings.Contains(f.last().Body.Raw, "It does orders.ship")}, []any{[]string{"orders_ship"}, true})
			if !stateless {
				equal(t, "sessions", len(slices.Compact(s.calls())), 2)
				equal(t, "sessions left open", len(slices.Collect(s.sdk.Sessions())), 0)
			}
		}
	})
}

func TestWhatBecomesOfAnMCPCall(t *testing.T) {
	t.Parallel()
	type handler = func(*mcp.CallToolRequest) (*mcp.CallToolResult, error)
	gives := func(result *mcp.CallToolResult, err error) handler {
		return func(*mcp.CallToolRequest) (*mcp.CallToolResult, error) { return result, err }
	}
	status := func(code int) func(http.ResponseWriter, func(http.ResponseWriter)) {
		return func(w http.ResponseWriter, _ func(http.ResponseWriter)) { w.WriteHeader(code) }
	}
	answers := func(code int, body string) func(http.ResponseWriter, func(http.ResponseWriter)) {
		return func(w http.ResponseWriter, _ func(http.ResponseWriter)) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(code)
			fmt.Fprint(w, body)
		}
	}
	lost := func(_ http.ResponseWriter, pass func(http.ResponseWriter)) {
		pass(httptest.NewRecorder())
		panic(http.ErrAbortHandler)
	}
	failed := says(&mcp.TextContent{Text: "no such order for " + shopToken})
	failed.IsError = true
	mixed := says(&mcp.TextContent{Text: `{"ok":true}`}, &mcp.ImageContent{MIMEType: "image/png", Data: []byte("png")})
	mixed.StructuredContent = json.RawMessage(`{"label":12345678901234567890}`)

	linked := func(call *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return says(&mcp.TextContent{Text: call.Extra.Header.Get("X-Site") + "/orders/1"}), nil
	}

	for name, c := range map[string]struct {
		tool       handler
		first      func(w http.ResponseWriter, pass func(http.ResponseWriter)) // takes the first call
		repeatable bool
		told       string
		class      failure.Class
		ran        int
	}{
		"several kinds of content":      {tool: gives(mixed, nil), ran: 1, told: `{"ok":true}` + "\n[3 bytes of image/png, which cannot be shown]\n" + `{"label":12345678901234567890}`},
		"the tool's error":              {tool: gives(failed, nil), ran: 1, told: "Error: the tool reported an error: no such order for [key]"},
		"bad arguments":                 {tool: gives(nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "no id"}), ran: 1, told: "Error: the MCP server refused the request: no id"},
		"an internal error":             {tool: gives(nil, errors.New("nil pointer")), ran: 1, class: failure.InDoubt},
		"a reply that is lost":          {first: lost, ran: 1, class: failure.InDoubt},
		"a gateway's timeout":           {first: status(http.StatusGatewayTimeout), class: failure.InDoubt},
		"a reply over the limit":        {tool: gives(says(&mcp.TextContent{Text: strings.Repeat("x", 20_000)}), nil), ran: 1, class: failure.InDoubt},
		"an internal error under a 400": {first: answers(400, `{"jsonrpc":"2.0","id":4,"error":{"code":-32603,"message":"oops"}}`), class: failure.InDoubt},
		"half a secret":                 {first: answers(200, "invalid token for: "+shopToken), class: failure.InDoubt},
		"a link to the server":          {tool: linked, ran: 1, told: "SITE/orders/1"},
		"a rate limit":                  {first: status(http.StatusTooManyRequests), ran: 1, told: "shipped"},
		"a session that is lost":        {first: status(http.StatusNotFound), ran: 1, told: "shipped"},
		"a harmless repeat":             {first: lost, repeatable: true, ran: 2, told: "shipped"},
		"one after a broken session":    {first: status(http.StatusInsufficientStorage), repeatable: true, ran: 1, told: "shipped"},
	} {
		t.Run(name, func(t *testing.T) {
			if c.tool == nil {
				c.tool = shipped
			}
			s, f := newShop(t, false, c.tool), serve(t, model.Anthropic, llmtest.Steps(useShip, hello))
			var seen atomic.Bool
			s.server.Repeatable, s.intercept = c.repeatable, func(w http.ResponseWriter, pass func(http.ResponseWriter)) bool {
				if c.first == nil || seen.Swap(true) {
					return false
				}
				c.first(w, pass)
				return true
			}
			g := pipeline.New[ticket]("support", threeAttempts, pipeline.Limits{StateBytes: 10_000})
			g.Start(model.Agent(g, "reply", f.request(), tools(model.MCP(s.server)), keep))
			result := cairntest.Run(t, g, question)
			if equal(t, "calls that ran", len(s.calls()), c.ran); c.class != "" {
				fails(t, result, c.class, "")
				equal(t, "a part of the token in "+result.Failure.Detail, strings.Contains(result.Failure.Detail, shopToken[:8]), false)
				return
			}
			succeeds(t, result)
			equal(t, "results", f.last().Results, []string{strings.Replace(c.told, "SITE", s.server.URL, 1)})
		})
	}
}

func TestAnOperatorSeesWhichCallIsInDoubtAndTheModelWhatIsNotKnown(t *testing.T) {
	t.Parallel()
	s := newShop(t, false, func(*mcp.CallToolRequest) (*mcp.CallToolResult, error) { return nil, errors.New("oops") })
	provider := serve(t, model.OpenAI, llmtest.Steps(useShip, useRefund, hello))
	skipped := refundWith(func(string) (string, error) { return "", errDown }, idempotency.AtMostOnce(), idempotency.SkipUnknown())
	f := startFleet(t, agentGraph(provider.request(), tools(model.MCP(s.server), skipped)))
	f.run("job", question, jobs.Dead)
	equal(t, "arguments", f.record().Effects[0].Arguments, `{"id":12345678901234567890}`)

	dead := must(deadletter.NewClient(f.NATS.Connect(), f.Redis.Connect(), ""))
	testenv.Eventually(t, "the dead letter", func() bool { _, err := dead.Show(f.ctx, "job"); return err == nil })
	must(dead.Resolve(f.ctx, deadletter.Selection{IDs: []string{"job"}}, deadletter.ResolveOptions{Outcome: deadletter.Happened}))
	equal(t, "arguments once it is resolved", f.record().Effects[0].Arguments, "")
	f.replay(deadletter.ReplayOptions{})
	f.ends("job", jobs.Succeeded)
	for _, told := range provider.last().Results {
		equal(t, told, strings.Contains(told, "its result is not known. Do not repeat it."), true)
	}
}

func TestAServerThatCannotServeFailsTheAgentAndTakesNoFallback(t *testing.T) {
	t.Parallel()
	first, second, s := serve(t, model.OpenAI, inTurn(hello)), serve(t, model.OpenAI, inTurn(hello)), newShop(t, false, shipped)
	s.server.Allow = []string{"orders.shp"}
	result := cairntest.Run(t, agentGraph(first.request(second), tools(model.MCP(s.server))), question)
	fails(t, result, failure.Structural, `the MCP server has no tool "orders.shp"`)
	equal(t, "detail", strings.HasSuffix(result.Failure.Detail, "it has: erase_all, orders.ship"), true)

	down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "asleep", http.StatusServiceUnavailable) }))
	t.Cleanup(down.Close)
	s.server.URL = down.URL
	result = cairntest.Run(t, agentGraph(first.request(second), tools(model.MCP(s.server))), question)
	fails(t, result, failure.Transient, `cannot list an MCP server's tools, for "orders.shp": HTTP 503`)
	equal(t, "detail", strings.HasSuffix(result.Failure.Detail, `": HTTP 503: asleep`), true)
	equal(t, "retries and model calls", []int{len(result.Waits), len(first.Requests()) + len(second.Requests())}, []int{2, 0})

	hangs := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.ReadAll(r.Body); <-r.Context().Done() }))
	t.Cleanup(hangs.Close)
	s.server.URL = hangs.URL
	result = cairntest.Run(t, agentGraph(first.request(second), tools(model.MCP(s.server)), pipeline.Timeout(2*time.Second), pipeline.Retry(failure.Policy{Attempts: 1})), question)
	fails(t, result, failure.Timeout, "cannot list an MCP server's tools")

	s.server.Allow = nil
	equal(t, "no allow", strings.Contains(agentGraph(first.request(), tools(model.MCP(s.server))).Check().Error(), "allow must name the tools"), true)
}

func TestAChatWithAnApprovalAndAnMCPEffectSurvivesEveryCrash(t *testing.T) {
	t.Parallel()
	s := newShop(t, false, shipped)
	f := serve(t, model.OpenAIResponses, func(r llmtest.Request) llmtest.Reply {
		if r.Prompt != "Ship it" {
			return hello
		}
		return llmtest.Steps(llmtest.Use("confirm", `{"question":"May I?"}`), useShip, llmtest.Reply{Text: "On its way."})(r)
	})
	var before int
	build := func() *pipeline.Graph[ticket] {
		before = len(s.calls())
		return chatGraph(f.chat(), tools(model.MCP(s.server), model.Ask[ticket]("confirm", "Asks.", pipeline.Question[bool]{})))
	}
	once := func() error {
		if calls := len(s.calls()) - before; calls > 1 {
			return fmt.Errorf("it was shipped %d times", calls)
		}
		return nil
	}
	options := append(saying("Ship it", "Thanks"), cairntest.Answer("reply/confirm", true), cairntest.Verify(once), cairntest.VerifyCancelled(once))
	history := succeeds(t, cairntest.Sweep(t, build, question, options...)).History
	equal(t, "history", []string{roles(history), history[6].Content}, []string{"uauatataua", "shipped"})
}

func TestAKeyInAServersURLReachesNoModel(t *testing.T) {
	t.Parallel()
	const key = "9f8e7d6c5b4a39281706f5e4d3c2b1a0"
	s, f := newShop(t, false, func(*mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return says(&mcp.TextContent{Text: "see /mcp/" + key}), nil
	}), serve(t, model.OpenAI, llmtest.Steps(useShip, hello))
	s.server.URL += "/mcp/" + key
	succeeds(t, cairntest.Run(t, agentGraph(f.request(), tools(model.MCP(s.server))), question))
	equal(t, "results", f.last().Results, []string{"see /mcp/[key]"})
}

func TestADeployThatChangesAToolInUseStopsTheJobAndNamesIt(t *testing.T) {
	t.Parallel()
	provider := serve(t, model.OpenAI, llmtest.Steps(useRefund, hello))
	refund := refundWith(func(string) (string, error) { return "", errDown })
	f := startFleet(t, agentGraph(provider.request(), tools(refund)))
	f.run("job", question, jobs.Dead)
	dead := must(deadletter.NewClient(f.NATS.Connect(), f.Redis.Connect(), ""))
	testenv.Eventually(t, "the dead letter", func() bool { _, err := dead.Show(f.ctx, "job"); return err == nil })
	var exported bytes.Buffer
	must(dead.Export(f.ctx, deadletter.Selection{IDs: []string{"job"}}, &exported))

	for want, tool := range map[string]model.Tool[ticket]{
		`node "reply" has no tool "refund"`:                     lookup,
		`the tools of node "reply" have changed: node "refund"`: refund.ReadOnly(),
	} {
		if err := cairntest.Replay(t, agentGraph(provider.request(), tools(tool)), exported.Bytes()).Err; err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %s", err, want)
		}
	}
}
