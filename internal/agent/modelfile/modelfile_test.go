package modelfile

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/internal/agent/llm/llmtest"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graphfile"
	"github.com/cairn/cairn/internal/jsonx/schema"
	"github.com/cairn/cairn/internal/sim"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
)

const (
	mainKey, shopKey = "sk-main-0123456789", "shop-0123456789"
	ticket           = `{"customer":"c-7","message":"Where is my tea?"}`
)

var (
	find, email, refund = llmtest.Use("find", `{"order":"A/1"}`), llmtest.Use("email", "{}"), llmtest.Use("refund", `{"order":"A1"}`)
	done                = llmtest.Reply{Text: "all done"}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if got, want := fmt.Sprintf("%q", fmt.Sprint(got)), fmt.Sprintf("%q", fmt.Sprint(want)); got != want {
		t.Errorf("%s: got %s, want %s", what, got, want)
	}
}

// world is the servers that testdata's graphs call.
type world struct {
	main, spare *llmtest.Server
	env         map[string]string

	mu    sync.Mutex
	calls []string // the shop's paths
	keys  []string // of refunds
}

func newWorld(t *testing.T, main, spare func(llmtest.Request) llmtest.Reply, shop http.HandlerFunc) *world {
	t.Parallel()
	w := &world{main: llmtest.Start(main), spare: llmtest.Start(spare)}
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		w.mu.Lock()
		w.calls = append(w.calls, r.URL.EscapedPath())
		if key := r.Header.Get("Idempotency-Key"); key != "" {
			w.keys = append(w.keys, key)
		}
		w.mu.Unlock()
		shop(out, r)
	}))
	t.Cleanup(func() { w.main.Close(); w.spare.Close(); server.Close() })
	w.env = map[string]string{
		"MAIN_URL": w.main.BaseURL("openai"), "MAIN_KEY": mainKey, "SPARE_URL": w.spare.URL, "SHOP": server.URL, "SHOP_KEY": shopKey,
	}
	return w
}

func TestAnAgentWithEveryKey(t *testing.T) {
	script := llmtest.Steps(find, email, llmtest.Use("confirm", `{"question":"May I?"}`), refund, llmtest.Use("judge", `{"text":"Grr"}`), done)
	w := newWorld(t, func(r llmtest.Request) llmtest.Reply {
		if len(r.Results) == 5 {
			return llmtest.Reply{Text: "half", BreakOff: true}
		}
		return script(r)
	}, func(r llmtest.Request) llmtest.Reply {
		if r.Tools == nil {
			return llmtest.Reply{Text: fmt.Sprintf(`{"mood": %q}`, r.Prompt)}
		}
		return script(r)
	}, func(out http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/email" {
			http.Error(out, "no mail for "+r.Header.Get("Authorization"), http.StatusBadRequest)
			return
		}
		out.Header().Set("Content-Type", "application/json")
		fmt.Fprint(out, `{"ok": true}`)
	})
	lookup := func(name string) (string, bool) { value, ok := w.env[name]; return value, ok }
	graphs := must(graphfile.Load([]string{"testdata/support.yaml", "testdata/judge.yaml"}, graphfile.Options{Kinds: Kinds(), LookupEnv: lookup, Complete: true}))
	result := must(sim.Run(t.Context(), graphs[0], sim.Job{
		Input: []byte(ticket), Graphs: graph.Registry{"judge": graphs[1:]}, Answers: map[string][]json.RawMessage{"answer/confirm": {[]byte(`"yes"`)}},
	}))
	if result.Err != nil {
		t.Fatal(result.Err)
	}
	equal(t, "output", gjson.GetBytes(result.Output, "[answer,model,turns,tokens]").Raw, `["all done","spare-model",6,{"input":700,"output":70,"total":770,"cached":210,"cache_written":0}]`)
	equal(t, "the shop's calls", w.calls, "[/find/c-7/A%2F1 /email /refund/A1]")
	equal(t, "results", w.spare.Requests()[1].Results, []string{
		`{"ok":true}`, "Error: HTTP 400: no mail for Bearer ${env.SHOP_KEY}", "yes", `{"ok":true}`, "Grr from c-7",
	})
	first := w.main.Requests()[0]
	equal(t, "settings", []string{first.System, first.Header.Get("Authorization"), first.Header.Get("X-Team"), first.Body.Get("[temperature,max_completion_tokens]").Raw},
		[]string{"You help c-7.", "Bearer " + mainKey, "tea", "[0,500]"})
	equal(t, "calls to the main provider", len(w.main.Requests()), 5+2)

	missing := must(sim.Run(t.Context(), graphs[1], sim.Job{Input: []byte("{}")}))
	equal(t, "a prompt from a missing field", missing.Err, `node "judge" failed after 1 attempt: ${.text} at judge.yaml:9 is null, where text is needed; `+
		`if the field may be missing, give it a default, as in ${.note // ""}`)
	empty := must(sim.Run(t.Context(), graphs[1], sim.Job{Input: []byte(`{"text":" "}`)}))
	equal(t, "an empty prompt", empty.Err, `node "judge" failed after 1 attempt: the prompt is empty`)
}

func TestAToolSendsItsTokenAndTheModelSeesNoSecret(t *testing.T) {
	const token = "token-0123456789"
	w := newWorld(t, llmtest.Steps(llmtest.Use("page", "{}"), llmtest.Use("scan", "{}"), done), nil, func(out http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/token":
			out.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(out, `{"access_token":%q}`, token)
		case "/page":
			out.Header().Set("Content-Type", "text/plain; charset=iso-8859-1")
			out.WriteHeader(http.StatusNotFound)
			fmt.Fprint(out, "Caf\xe9 ", r.Header.Get("Authorization"))
		default:
			fmt.Fprint(out, "%PDF-1.7\xe2")
		}
	})
	path := filepath.Join(t.TempDir(), "g.yaml")
	must(0, os.WriteFile(path, []byte(`
name: g
start: n
dependencies:
  shop: {oauth2: {token_url: "${env.SHOP}/token", client_id: id, client_secret: "${env.SHOP_KEY}"}}
nodes:
  n:
    agent:
      {api: openai, model: m, url: "${env.MAIN_URL}", prompt: go, tools: {
        page: {description: a, uses: shop, http: {url: "${env.SHOP}/page", statuses: {404: ok}}},
        scan: {description: b, http: "${env.SHOP}/scan"}}}
`), 0o600))
	lookup := func(name string) (string, bool) { value, ok := w.env[name]; return value, ok }
	graphs := must(graphfile.Load([]string{path}, graphfile.Options{Kinds: Kinds(), LookupEnv: lookup}))
	equal(t, "error", must(sim.Run(t.Context(), graphs[0], sim.Job{Input: []byte("{}")})).Err, nil)
	results := w.main.Requests()[2].Results
	if !strings.HasPrefix(results[0], "Café Bearer ~secret.oauth2-shop.") || !strings.Contains(results[1], `"application/pdf", which is neither JSON nor text`) {
		t.Errorf("the model got %q", results)
	}
}

func TestAnAgentKilledInItsThirdToolCallGoesOnElsewhere(t *testing.T) {
	reached := make(chan struct{})
	var once sync.Once
	w := newWorld(t, llmtest.Steps(find, email, refund, llmtest.Reply{Status: http.StatusUnauthorized, Body: "bad key " + mainKey}),
		llmtest.Steps(done), func(out http.ResponseWriter, r *http.Request) {
			if strings.HasPrefix(r.URL.Path, "/refund") {
				first := false
				if once.Do(func() { first = true }); first {
					close(reached)
					<-r.Context().Done()
				}
			}
			fmt.Fprint(out, `{"ok": true}`)
		})
	env := testenv.Env{NATS: testenv.StartNATS(t, nil), Redis: testenv.StartRealRedis(t)}
	command := env.Command("worker", "--graphs", "testdata", "--lease", "3s")
	for name, value := range w.env {
		command = command.With(name + "=" + value)
	}
	victim := command.Start(t)
	client := must(jobs.NewClient(env.NATS.Connect(), ""))
	testenv.Eventually(t, "the worker's stream", func() bool {
		_, err := client.Enqueue(t.Context(), "support", json.RawMessage(ticket), jobs.ID("t-1"))
		return err == nil
	})
	testenv.Receive(t, "the third tool call", reached)
	victim.Stop(syscall.SIGKILL)

	successor := command.Start(t)
	var record jobs.Record
	testenv.Eventually(t, "the job to end", func() bool {
		record, _ = client.Get(t.Context(), "t-1")
		return record.Status == jobs.Succeeded || record.Status == jobs.Dead
	})
	equal(t, "output", gjson.GetBytes(record.Output, "[answer,model,turns,tokens.total]").Raw, `["all done","spare-model",4,440]`)
	var turns []int
	for _, r := range w.main.Requests() {
		turns = append(turns, len(r.Results))
	}
	equal(t, "each turn is paid for once", turns, []int{0, 1, 2, 3})
	w.mu.Lock()
	defer w.mu.Unlock()
	equal(t, "the shop's calls", w.calls, "[/find/c-7/A%2F1 /email /refund/A1 /refund/A1]")
	equal(t, "the refund's keys", len(slices.Compact(w.keys)), 1)
	if logs := victim.Stderr() + successor.Stop(syscall.SIGTERM).Stderr; strings.Contains(logs, mainKey) {
		t.Errorf("the key is in the logs: %s", logs)
	}
}

func TestMistakesNameTheirLine(t *testing.T) {
	t.Parallel()
	const good = "api: openai|model: m|url: http://127.0.0.1:1|prompt: hi|"
	for lines, want := range map[string]string{
		"model:|api: opnai|model: m|key: k|prompt: hi":                                                            `:6: "opnai" is not an API; did you mean "openai"?`,
		"model:|api: openai|model: m|prompt: hi":                                                                  `:6: model needs "key"`,
		"model:|api: openai|model: m|key: k|url: ''|prompt: hi":                                                   ":9: the URL is empty",
		"model:|api: openai|model: ${.name}|key: k|prompt: hi":                                                    ":7: this value is fixed at load",
		"model:|" + good + "temperature: 1":                                                                       `:10: "temperature" belongs under params`,
		"model:|" + good + "uses: openai":                                                                         `:10: "uses" belongs to the node`,
		"model:|" + good + "system: ${env.KEY}":                                                                   ":10: ${env.KEY} cannot be used here",
		"model:|" + good + "params: {seed: '${.n}'}":                                                              ":10: params are sent as they are written",
		"model:|" + good + "schema: {type: string}":                                                               ":10: the schema must have type: object",
		"model:|" + good + "retry_streamed: true":                                                                 `:10: "retry_streamed" goes only with stream`,
		"model:|" + good + "fallback: {api: openai, model: m, key: k, uses: nobody}":                              `:10: no file declares "nobody"`,
		"model:|" + good + "messages: history":                                                                    ":10: messages takes a list",
		"agent:|" + good + "mcp: [{url: 'http://a/'}]":                                                            ":10: allow must name the tools",
		"agent:|" + good + "mcp: [{url: 'http://a/${.x}', allow: [a]}]":                                           ":10: this value is fixed at load",
		"agent:|" + good + "mcp: [{url: 'http://a/', allow: ['*']}]":                                              `:10: allow has "*"`,
		"agent:|" + good + "mcp: [{url: 'http://a/', allow: [a], effect: keyed}]":                                 ":10: MCP has no idempotency keys",
		"agent:|" + good + "mcp: [{url: 'http://a/', allow: [a], effect: at_most_once, read_only: true}]":         ":10: a tool that is read_only has no effect",
		"agent:|" + good + "mcp: [{url: 'http://a/', allow: [a, b], effect: {mode: at_most_once, key: '${.k}'}}]": ":10: a business key is for one tool",
		"agent:|" + good + "mcp: [{url: 'http://a/', allow: [a]}, {url: 'http://b/', allow: [a]}]":                "an MCP server's can have a prefix",
		"agent:|" + good + "summarize: true":                                                                      ":6: an agent needs tools",
		"agent:|" + good + "tools: {model: {description: d, ask: q}}":                                             `:10: the name "model" is reserved`,
		"agent:|" + good + "tools: {t: {ask: q}}":                                                                 `:10: tool "t" needs "description"`,
		"agent:|" + good + "tools: {t: {description: d}}":                                                         `:10: tool "t" needs one of http, nats, task, ask and graph`,
		"agent:|" + good + "tools: {t: {description: d, ask: q, fresh: true}}":                                    `:10: "fresh" goes only with graph`,
		"agent:|" + good + "tools: {t: {description: d, graph: absent}}":                                          `:10: no file defines the graph "absent"`,
		"agent:|" + good + "tools: {t: {description: d, http: {method: POST, url: 'http://a/'}}}":                 ":10: a POST must state its effect",
	} {
		path := filepath.Join(t.TempDir(), "g.yaml")
		text := "name: g\nstart: n\nnodes:\n  n:\n    " + strings.ReplaceAll(lines, "|", "\n      ") + "\n"
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := graphfile.Load([]string{path}, graphfile.Options{Kinds: Kinds(), Complete: true, WithoutEnv: true})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v; want %s", lines, err, want)
		}
	}
}

func TestANodeThatSetsASecretCannotStream(t *testing.T) {
	path := filepath.Join(t.TempDir(), "g.yaml")
	must(0, os.WriteFile(path, []byte(`{name: g, start: n, secret: [pin], nodes: {n: {set: {pin: "${$result.answer}"}, model: {api: openai, model: m, key: k, prompt: hi, stream: true}}}}`), 0o600))
	if _, err := graphfile.Load([]string{path}, graphfile.Options{Kinds: Kinds()}); err == nil || !strings.Contains(err.Error(), "sets a secret field") {
		t.Errorf("got %v", err)
	}
}

func TestTheEditorsSchemaAgreesWithTheLoader(t *testing.T) {
	t.Parallel()
	text := must(os.ReadFile(filepath.Join(testenv.Root(), "docs", "graph.schema.json")))
	for name, keys := range map[string][]string{"model": modelKeys, "model_fallback": fallbackKeys, "agent": agentKeys, "agent_tool": toolKeys, "agent_mcp": serverKeys} {
		offered := gjson.GetBytes(text, "definitions."+name+".properties").Map()
		equal(t, name, slices.Sorted(maps.Keys(offered)), slices.Sorted(slices.Values(keys)))
	}
	for _, path := range []string{"testdata/support.yaml", "testdata/judge.yaml"} {
		var file any
		equal(t, "parsing", yaml.Unmarshal(must(os.ReadFile(path)), &file), nil)
		equal(t, path, must(schema.Compile(text)).Validate(must(json.Marshal(file))), nil)
	}
}
