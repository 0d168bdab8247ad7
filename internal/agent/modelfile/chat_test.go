package modelfile

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/nats-io/nats.go"
	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/internal/agent/llm/llmtest"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graphfile"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/sim"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
)

// agentFile writes a graph whose one node is an agent with more keys.
func agentFile(t *testing.T, top, keys string) string {
	path := filepath.Join(t.TempDir(), "g.yaml")
	text := "name: g\nstart: n\n" + top + "\nnodes:\n  n:\n    set: {result: '${$result}'}\n    agent: {api: openai, model: m, url: '${env.MAIN_URL}', " + keys + "}\n"
	must(0, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (w *world) load(path string, conn *nats.Conn) *graph.Graph {
	lookup := func(name string) (string, bool) { value, ok := w.env[name]; return value, ok }
	return must(graphfile.Load([]string{path}, graphfile.Options{Kinds: Kinds(), LookupEnv: lookup, NATS: func(context.Context) (*nats.Conn, error) { return conn, nil }}))[0]
}

func (w *world) run(t *testing.T, path, input string, conn *nats.Conn) *sim.Report {
	return must(sim.Run(t.Context(), w.load(path, conn), sim.Job{Input: []byte(input)}))
}

func TestMessagesComeBackAsTheyWereGiven(t *testing.T) {
	w := newWorld(t, llmtest.Steps(done), nil, nil)
	path := agentFile(t, "", "messages: '${.history}', files: '${.files}', tools: {t: {description: d, ask: q}}")
	const first = `{"role":"user","content":"Hi","at":1.50,"id":12345678901234567890}`
	result := w.run(t, path, `{"history":[`+first+`],"files":[{"type":"image/png","data":"cG5n\r\ncA==\n"}]}`, nil)
	equal(t, "messages", gjson.GetBytes(result.Output, "result.messages").Raw,
		`[`+first+`,{"role":"user","content":"","files":[{"type":"image/png","data":"cG5ncA=="}]},{"role":"assistant","content":"all done"}]`)
	equal(t, "sent", strings.Contains(w.main.Requests()[0].Body.Raw, "12345678901234567890"), false)

	for input, want := range map[string]string{
		`{}`:                 "the prompt is empty",
		`{"history":"Hi"}`:   "messages must be a list, not a string",
		`{"history":["Hi"]}`: "messages[0]: it is a string, not an object",
		`{"history":[{"role":"user","text":"Hi"}]}`:             "messages[0]: it has no content",
		`{"history":[{"role":"user","content":42}]}`:            "its content must be text, not a number",
		`{"history":[{"role":7,"content":"Hi"}]}`:               "its role cannot be a JSON number",
		`{"files":[{"type":"image/png","data":"not base64!"}]}`: "files[0]: its data is not base64",
	} {
		if err := w.run(t, path, input, nil).Err; err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v; want %s", input, err, want)
		}
	}
}

func TestMCPAndNATSTools(t *testing.T) {
	var tokens, shipments atomic.Int32
	server := mcp.NewServer(&mcp.Implementation{Name: "shop"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "ship", Description: "Ships."}, func(_ context.Context, call *mcp.CallToolRequest, _ map[string]string) (*mcp.CallToolResult, any, error) {
		text := fmt.Sprint(shipments.Add(1), " ", call.Extra.Header.Get("X-Customer"), " ", call.Extra.Header.Get("X-Site"), " ", call.Extra.Header.Get("Authorization"))
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil, nil
	})
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
	ship := func(order string) llmtest.Reply { return llmtest.Use("shop_ship", `{"order":"`+order+`"}`) }
	w := newWorld(t, llmtest.Steps(ship("A1"), ship("A1"), ship("B2"), llmtest.Use("stock", "{}"), done), nil, func(out http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/token":
			out.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(out, `{"access_token":"token-0123456789-%d"}`, tokens.Add(1))
		case shipments.Load() == 1 && tokens.Load() == 1: // the first token is revoked
			out.WriteHeader(http.StatusUnauthorized)
		default:
			handler.ServeHTTP(out, r)
		}
	})
	conn := testenv.StartNATS(t, nil).Connect()
	must(conn.Subscribe("stock.c-7", func(m *nats.Msg) { _ = m.Respond([]byte(`{"left":3}`)) }))
	path := agentFile(t, `dependencies: {shop: {oauth2: {token_url: "${env.SHOP}/token", client_id: id, client_secret: a-secret-0123456789}}}`, `prompt: go,
      tools: {stock: {description: d, nats: {subject: "stock.${.customer}"}, read_only: true}},
      mcp: [{url: "${env.SHOP}/mcp", uses: shop, headers: {X-Customer: "${.customer}", X-Site: "${env.SHOP_KEY}"}, allow: [ship], prefix: shop_,
             effect: {mode: at_most_once, key: "ship:${$args.order}"}}]`)
	equal(t, "error", w.run(t, path, ticket, conn).Err, nil)
	results := w.main.Requests()[4].Results
	if all := strings.Join(results, "|"); !strings.HasPrefix(all, "1 c-7 ~secret.") || results[1] != results[0] || !strings.HasPrefix(results[2], "2 c-7") ||
		results[3] != `{"left":3}` || strings.Contains(all, "0123456789") {
		t.Errorf("the model got %q", results)
	}
}

func TestAReplayedAgentGetsItsMendedPrompt(t *testing.T) {
	w := newWorld(t, func(r llmtest.Request) llmtest.Reply {
		if r.System == "Old." && len(r.Results) > 0 {
			return llmtest.Reply{Status: http.StatusBadRequest, Body: "{}"}
		}
		return llmtest.Steps(find, done)(r)
	}, nil, func(out http.ResponseWriter, _ *http.Request) { fmt.Fprint(out, "found") })
	env := testenv.Env{NATS: testenv.StartNATS(t, nil), Redis: testenv.StartRealRedis(t)}
	start := func(system string) *testenv.Process {
		path := agentFile(t, "", "system: "+system+", messages: '${.messages}', tools: {find: {description: d, http: '${env.SHOP}/find'}}")
		return env.Command("worker", "--graphs", path).With("MAIN_URL=" + w.env["MAIN_URL"]).With("SHOP=" + w.env["SHOP"]).Start(t)
	}
	old, client := start("Old."), must(jobs.NewClient(env.NATS.Connect(), ""))
	testenv.Eventually(t, "the worker's stream", func() bool {
		_, err := client.Enqueue(t.Context(), "g", json.RawMessage(`{"messages":[{"role":"user","content":"Typo"}]}`), jobs.ID("t-1"))
		return err == nil
	})
	equal(t, "status", must(client.Wait(t.Context(), "t-1")).Status, jobs.Dead)
	old.Stop(syscall.SIGTERM)

	start("Mended.")
	// The agent's own state has a field of this name too.
	replay := env.Command("cairn", "dlq", "replay", "t-1", "--yes", "--set", `{"messages":[{"role":"user","content":"Edited"}]}`).Run(t)
	equal(t, "replay "+replay.Stderr, replay.Status, 0)
	equal(t, "status", must(client.Wait(t.Context(), "t-1")).Status, jobs.Succeeded)
	last := w.main.Requests()[2]
	equal(t, "the last request", []any{last.System, last.Said, last.Results}, []any{"Mended.", []string{"user: Edited"}, []string{"found"}})
	equal(t, "the shop's calls", len(w.calls), 1)
	equal(t, "usage", gjson.Get(env.Command("cairn", "job", "show", "t-1", "--json").Run(t).Stdout, "usage.m.total").Raw, "220")
	shown := strings.Join(strings.Fields(env.Command("cairn", "job", "show", "t-1").Run(t).Stdout), " ")
	equal(t, shown, strings.Contains(shown, "TOTAL m 2 200 60 0 20 220"), true)
}

func TestAnAgentThatRelease1LeftGoesOn(t *testing.T) {
	w := newWorld(t, nil, llmtest.Steps(done), func(out http.ResponseWriter, r *http.Request) { fmt.Fprint(out, r.URL.Path) })
	export := must(record.ParseExport(must(os.ReadFile("testdata/release1/dead.json"))))
	// Within the lifetime of the open call's key.
	result := must(sim.Run(t.Context(), w.load("testdata/release1/agent.yaml", nil), sim.Job{Export: &export, Start: time.Date(2027, 1, 1, 6, 0, 0, 0, time.UTC)}))
	equal(t, "error", result.Err, nil)
	equal(t, "the shop's calls", w.calls, "[/refund /find]")
	sent := w.spare.Requests()[0]
	equal(t, "the request", []any{sent.Said, sent.Results, sent.Body.Get("messages.1.content.0.signature").Str}, []any{"[user: Refund it]", `[{"ok":true} /refund /find]`, "486d"})
	equal(t, "result", gjson.GetBytes(result.Output, "result.[turns,tokens.total,messages.#]").Raw, "[2,220,6]")
}

func TestTheManualsChatOutlivesBadMessages(t *testing.T) {
	server := mcp.NewServer(&mcp.Implementation{Name: "shop"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "find_order"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		return nil, nil, nil
	})
	w := newWorld(t, llmtest.Steps(done), nil, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil).ServeHTTP)
	w.env["OPENAI_MODEL"], w.env["SHOP_MCP"] = "m", w.env["SHOP"]
	_, chat, _ := strings.Cut(string(must(os.ReadFile(filepath.Join(testenv.Root(), "docs", "agents.md")))), "name: chat")
	chat, _, _ = strings.Cut(chat, "```")
	path := filepath.Join(t.TempDir(), "chat.yaml")
	must(0, os.WriteFile(path, []byte("name: chat"+strings.Replace(chat, "key: ${env.OPENAI_API_KEY}", "url: ${env.MAIN_URL}", 1)), 0o600))

	job := sim.Job{Input: []byte(ticket)}
	for _, data := range []string{`" "`, `"half \ud83d"`, `"Thanks"`} {
		job.Cues = append(job.Cues, sim.Cue{Signal: &graph.Signal{Name: "message", Data: []byte(data)}})
	}
	equal(t, "error", must(sim.Run(t.Context(), w.load(path, nil), job)).Err, nil)
	equal(t, "said", w.main.Requests()[1].Said, []string{"user: Where is my tea?", "assistant: all done", "user: Thanks"})
}

func TestAnUndoKeepsNoCopyOfTheChat(t *testing.T) {
	w := newWorld(t, llmtest.Steps(llmtest.Reply{Text: strings.Repeat("y", 1000)}), nil, nil)
	stored := func(exchanges int) (bytes int) {
		path := filepath.Join(t.TempDir(), "g.yaml")
		must(0, os.WriteFile(path, fmt.Appendf(nil, `
name: g
start: n
nodes:
  n:
    model: {api: openai, model: m, url: "${env.MAIN_URL}", messages: "${.history}", prompt: hi}
    set: {history: "${$result.messages}"}
    undo: back
    route: [{if: "${.history | length < %d}", to: n}, {to: stop}]
  stop: {ask: Well?}
  back: {set: {undone: true}}
`, 2*exchanges), 0o600))
		for _, value := range w.run(t, path, "{}", nil).Records {
			bytes += len(value)
		}
		return bytes
	}
	if short, long := stored(10), stored(40); long > 5*short {
		t.Errorf("10 exchanges take %d bytes, and 40 take %d", short, long)
	} else {
		t.Logf("bytes stored: %d and %d", short, long)
	}
}

func TestGETsAndHintedMCPToolsRunSideBySide(t *testing.T) {
	var all sync.WaitGroup
	all.Add(4)
	meet := func() { all.Done(); all.Wait() }
	server := mcp.NewServer(&mcp.Implementation{Name: "shop"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "look", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}},
		func(_ context.Context, _ *mcp.CallToolRequest, args map[string]string) (*mcp.CallToolResult, any, error) {
			meet()
			return nil, args, nil
		})
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
	calls := []llmtest.Call{{Name: "look", Args: `{"n":"1"}`}, {Name: "get", Args: `{"n":"2"}`}, {Name: "look", Args: `{"n":"3"}`}, {Name: "get", Args: `{"n":"4"}`}}
	w := newWorld(t, llmtest.Steps(llmtest.Reply{Calls: calls}, done), nil, func(out http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/mcp" {
			handler.ServeHTTP(out, r)
			return
		}
		meet()
		fmt.Fprint(out, r.URL.Path)
	})
	path := agentFile(t, "", `prompt: go, tools: {get: {description: d, http: "${env.SHOP}/${$args.n}"}}, mcp: {url: "${env.SHOP}/mcp", allow: look}`)
	equal(t, "error", must(sim.Run(t.Context(), w.load(path, nil), sim.Job{Input: []byte("{}"), Concurrent: true})).Err, nil)
	equal(t, "results", w.main.Requests()[1].Results, `[{"n":"1"} /2 {"n":"3"} /4]`)
}
