package e2e

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/test/testenv"
)

// runFrom continues a job whose first node is given. The program's proxy is a mock that
// forwards nothing, so no call leaves this machine even if the guard fails. proxied counts its requests.
func runFrom(t *testing.T, node string, flags ...string) (_ testenv.Command, proxied *atomic.Int64) {
	proxied = &atomic.Int64{}
	mock := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.IsAbs() || r.Method == http.MethodConnect:
			proxied.Add(1)
		case r.URL.Path == "/away":
			http.Redirect(w, r, "http://bank.invalid/", http.StatusTemporaryRedirect)
		case r.URL.Path == "/chat/completions":
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write([]byte(`{"choices": [{"finish_reason": "tool_calls", "message": {"role": "assistant",
				"tool_calls": [{"id": "1", "type": "function", "function": {"name": "refund", "arguments": "{}"}}]}}]}`))
		}
	}))
	t.Cleanup(mock.Close)
	dir := t.TempDir()
	graph := writeFile(t, filepath.Join(dir, "g.yaml"), `{name: g, start: pay, on_error: handler,
		dependencies: {bank: {oauth2: {token_url: "http://bank.invalid/token", client_id: a, client_secret: "${env.API_TOKEN}"}}},
		nodes: {pay: `+node+`, handler: {}}}`)
	export := writeFile(t, filepath.Join(dir, "dead.json"), string(jsonx.Must(record.Export{Namespace: "prod", ID: "order-42", Graph: "g", Input: []byte("{}")})))
	return testenv.Command{Program: "cairn", Args: append([]string{"graph", "run", graph, "--from", export}, flags...)}.With(
		"LOCAL="+mock.URL, "API_TOKEN=hunter2hunter2", "HTTP_PROXY="+mock.URL, "HTTPS_PROXY="+mock.URL, "NO_PROXY=none.invalid"), proxied
}

const remoteCharge = `{http: {method: POST, url: "http://bank.invalid/charges"}, effect: keyed}`

func TestRunFromCallsOnlyThisMachine(t *testing.T) {
	t.Parallel()
	const model = `api: openai, model: m, prompt: hi, url: "${env.LOCAL}"`
	for name, c := range map[string]struct{ node, want string }{
		"http":            {remoteCharge, `"pay" called bank.invalid,`},
		"tolerated items": {`{each: [1, 2], tolerate: 2, http: "http://bank.invalid/"}`, `"pay" called bank.invalid,`},
		"redirect":        {`{http: "${env.LOCAL}/away"}`, `"pay" called bank.invalid,`},
		"secret host":     {`{http: "http://${env.API_TOKEN}.invalid/"}`, `"pay" called ${env.API_TOKEN}.invalid,`},
		"oauth":           {`{http: "${env.LOCAL}/", uses: bank}`, `"pay" called bank.invalid,`},
		"openai":          {`{model: {api: openai, model: m, prompt: hi, url: "http://model.invalid"}}`, `called model.invalid,`},
		"anthropic":       {`{model: {api: anthropic, model: m, prompt: hi, url: "https://model.invalid"}}`, `called model.invalid,`},
		"tool":            {`{agent: {` + model + `, tools: {refund: {description: d, http: "http://bank.invalid/"}}}}`, `"pay/refund" called bank.invalid,`},
		"mcp":             {`{agent: {` + model + `, mcp: [{url: "http://mcp.invalid", allow: [refund]}]}}`, `called mcp.invalid,`},
	} {
		t.Run(name, func(t *testing.T) {
			command, proxied := runFrom(t, c.node, "--allow-real-calls-to", "other.invalid")
			result := command.Run(t)
			wantText(t, result.Stderr, `before node "pay`, c.want, `idempotency keys of job "order-42"`, "--allow-real-calls-to HOST")
			if result.Status != 1 || proxied.Load() != 0 || regexp.MustCompile("handler|hunter2|cancelled").MatchString(result.Stderr) {
				t.Errorf("%d requests left, and the run ended with %+v", proxied.Load(), result)
			}
		})
	}
}

func TestRunFromCallsAHostThatIsTyped(t *testing.T) {
	t.Parallel()
	command, proxied := runFrom(t, remoteCharge)
	wantRefusal(t, command.With("CAIRN_ALLOW_REAL_CALLS_TO=bank.invalid").Run(t), 2, "not read from the environment")
	command.Args = append(command.Args, "--allow-real-calls-to", "*.invalid")
	wantRefusal(t, command.Run(t), 2, "name one host")
	command.Args[len(command.Args)-1] = "bank.invalid"
	if command.Must(t); proxied.Load() != 1 {
		t.Errorf("the host got %d calls", proxied.Load())
	}
}

func TestRunFromChecksEveryNATSServer(t *testing.T) {
	t.Parallel()
	const publish = "{nats: {subject: pay, reply: false}, effect: keyed}"
	server := testenv.StartNATS(t, nil)
	command, _ := runFrom(t, publish, "--nats", server.URL())
	command.Must(t)

	// The variable is the one that the export used.
	command, _ = runFrom(t, publish)
	if result := command.With("NATS_URL=" + server.URL()).Run(t); result.Status != 1 || !strings.Contains(result.Stderr, "Name a test server with --nats") {
		t.Errorf("got %+v", result)
	}

	// The same server, by a name that the guard does not count as loopback.
	other := strings.Replace(server.Addr(), "127.0.0.1", "LOCALHOST", 1)
	command, _ = runFrom(t, publish, "--nats", server.URL()+","+other)
	wantText(t, command.Run(t).Stderr, `before node "pay" called `+other)
}
