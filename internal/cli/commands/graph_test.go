package commands

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/graphfile"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/sim"
	"github.com/cairn/cairn/internal/test/testenv"
)

func cairnGraph(t *testing.T, stdin string, args ...string) (stdout, stderr string, status int) {
	root := &cobra.Command{Use: "cairn"}
	cli.AddJSON(root)
	root.AddCommand(Graph(cli.AddNATS(root.PersistentFlags()), nil))
	var out, errs bytes.Buffer
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&out)
	root.SetErr(&errs)
	status = cli.Run(t.Context(), root, append([]string{"graph"}, args...))
	return out.String(), errs.String(), status
}

func inFolder(t *testing.T, files map[string]string) {
	t.Chdir(t.TempDir())
	for name, text := range files {
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestGraphCommands(t *testing.T) {
	const parent = `{name: parent, start: a, nodes: {a: {graph: child, set: "${$result}"}}}`
	inFolder(t, map[string]string{
		"both/parent.yaml": parent,
		"both/child.yaml":  `{name: child, start: a, nodes: {a: {set: {n: "${.n + 1}"}}}}`,
		"lone/parent.yaml": parent,
		"env.yaml":         `{name: e, start: a, nodes: {a: {http: "${env.CAIRN_TEST_UNSET}/x"}}}`,
		"empty.yaml":       "",
		"each.yaml":        `{name: l, start: a, nodes: {a: {each: [1, 2], set: {last: "${$item}"}}}}`,
		"ask.yaml": `{name: q, start: [a, b], nodes: {
			a: {ask: {question: "Sure?\e", schema: {type: boolean}}, set: {a: "${$result}"}},
			b: {ask: {question: Why?, expires: 3d, default: none}, set: {b: "${$result}"}}}}`,
		"slow.yaml": `{name: s, start: a, nodes: {a: {sleep: 30d, next: b}, b: {fail: {class: transient, message: "${.m}"}, retry: {attempts: 2, backoff: 1h, jitter: 0}}}}`,
	})
	for _, c := range []struct {
		args, stdin, stdout, stderr string
		status                      int
	}{
		{args: "check both", stdout: "child (version 1): ok\nparent (version 1): ok\n"},
		{args: "check both/child.yaml --json", stdout: `{"graph":"child","version":1,"nodes":1}` + "\n"},
		{args: "check lone", status: 1, stderr: `parent.yaml:1: no file defines the graph "child"`},
		{args: "check lone/parent.yaml", stdout: "parent (version 1): ok\n", stderr: `warning: lone/parent.yaml:1: no file defines the graph "child"`},
		{args: "check env.yaml", status: 1, stderr: "env.yaml:1: the environment variable CAIRN_TEST_UNSET is not set"},
		{args: "check env.yaml --no-env", stdout: "e (version 1): ok\n"},
		{args: "check each.yaml", stdout: "l (version 1): ok\n", stderr: `warning: each.yaml:1: every item writes "last"`},
		{args: "check empty.yaml env.yaml", status: 1, stderr: "empty.yaml:1: the file is empty\nenv.yaml:1: "},
		{args: "check empty.yaml --json", status: 1, stdout: `{"file":"empty.yaml","line":1,"problem":"the file is empty"}` + "\n"},
		{args: "check absent.yaml", status: 1, stderr: "absent.yaml: no such file"},
		{args: "check", status: 2, stderr: "PATH is missing"},
		{args: "chek x", status: 2, stderr: "did you mean check?"},
		{args: `run both {"n":9007199254740992}`, stdout: `{"n":9007199254740993}` + "\n", stderr: "node completed   a/a"},
		{args: "run both --graph child -", stdin: "\ufeff{\"n\": 1}\r\n", stdout: `{"n":2}` + "\n"},
		{args: "run both --graph nope", status: 1, stderr: "the files define child, parent"},
		{args: "run both --graphs ask.yaml", status: 2, stderr: "choose one of the graphs with --graph"},
		{args: "run lone/parent.yaml", status: 1, stderr: "add its file with --graphs"},
		{args: "run lone/parent.yaml --graphs both/child.yaml", stdout: `{"n":1}` + "\n"},
		{args: "run both []", status: 2, stderr: "the input is a list, not a JSON object"},
		{args: `run both {"s":"\u001b` + "\u009b\"}", stdout: `{"n":1,"s":"\u001b\u009b"}` + "\n"},
		{args: "run both --answer 1", stdout: `{"n":1}` + "\n", stderr: "warning: no question took the answer 1"},
		{args: "run ask.yaml", status: 1, stderr: `the job asks "Sure?\x1b"; answer with --answer a=JSON`},
		{args: `run ask.yaml --answer true --answer b="x=y"`, stdout: `{"a":true,"b":"x=y"}` + "\n"},
		{args: "run ask.yaml --answer false --skip-waits", stdout: `{"a":false,"b":"none"}` + "\n"},
		{args: "run ask.yaml --answer 1", status: 1, stderr: `the answer to "a" does not fit: got number, want boolean`},
		{args: "run ask.yaml --answer yes", status: 2, stderr: "text needs quotes"},
		{args: `run slow.yaml {"m":"\u001b[2J"} --skip-waits`, status: 1, stderr: `node "b" failed after 2 attempts: \x1b[2J (transient)`},
		{args: "run both {} --from x", status: 2, stderr: "--from supplies the input"},
		{args: "run both --from -", stdin: "{}", status: 1, stderr: "not one line of `cairn dlq export`"},
	} {
		stdout, stderr, status := cairnGraph(t, c.stdin, strings.Fields(c.args)...)
		if stdout != c.stdout || !strings.Contains(stderr, c.stderr) || status != c.status {
			t.Errorf("%s\nstdout %q\nstderr %q\nstatus %d", c.args, stdout, stderr, status)
		}
		if strings.ContainsAny(stdout+stderr, "\x1b\u009b") {
			t.Errorf("%s printed a control character", c.args)
		}
	}
}

func TestANATSNodeUsesTheCommandsCredentials(t *testing.T) {
	n := testenv.StartNATS(t, func(o *server.Options) { o.Authorization = "s3cret" })
	service := n.Connect(nats.Token("s3cret"))
	if _, err := service.Subscribe("stock", func(m *nats.Msg) { _ = m.Respond([]byte("3")) }); err != nil || service.Flush() != nil {
		t.Fatal(err)
	}
	inFolder(t, map[string]string{"g.yaml": `{name: g, start: a, nodes: {a: {nats: {subject: stock}, effect: repeatable, set: {n: "${$result}"}}}}`})
	if stdout, stderr, _ := cairnGraph(t, "", "run", "g.yaml", "--nats", n.URL(), "--nats-token", "s3cret"); stdout != `{"n":3}`+"\n" {
		t.Error(stdout, stderr)
	}
	if _, stderr, status := cairnGraph(t, "", "run", "g.yaml", "--nats", n.URL()); status != 1 || !strings.Contains(stderr, "refused the credentials") {
		t.Error(status, stderr)
	}
}

func TestEventsAsJSON(t *testing.T) {
	inFolder(t, map[string]string{"g.yaml": `{name: g, start: a, nodes: {a: {}}}`})
	_, stderr, status := cairnGraph(t, "", "run", "g.yaml", "--json", "--id", "j")
	var kinds []events.Kind
	for line := range strings.Lines(stderr) {
		var e events.Event
		if err := json.Unmarshal([]byte(line), &e); err != nil || e.Job != "j" || e.At.IsZero() {
			t.Errorf("%s: %v", line, err)
		}
		kinds = append(kinds, e.Kind)
	}
	if status != 0 || !slices.Equal(kinds, []events.Kind{events.JobStarted, events.NodeStarted, events.NodeCompleted, events.JobEnded}) {
		t.Error(kinds, status)
	}
}

func TestRunFromAnExport(t *testing.T) {
	var mu sync.Mutex
	var calls []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if calls = append(calls, r.URL.Path+" "+r.Header.Get("Idempotency-Key")); len(calls) == 2 {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer server.Close()
	t.Setenv("API", server.URL)
	inFolder(t, map[string]string{"g.yaml": `{name: g, start: a, nodes: {
		a: {http: "${env.API}/a", effect: keyed, set: {a: 1}, next: b}, b: {http: "${env.API}/b", effect: keyed}}}`})
	graphs, err := graphfile.Load([]string{"g.yaml"}, graphfile.Options{})
	if err != nil {
		t.Fatal(err)
	}
	export := record.Export{Namespace: "prod", ID: "j", Graph: "g", Input: []byte(`{}`), Checkpoint: map[string]json.RawMessage{}}
	dead := engine.Run(t.Context(), graphs[0], engine.Job{Namespace: "prod", ID: "j", Input: export.Input}, engine.Options{Store: &sim.Memory{}, Clock: clock.Func(time.Now)})
	for key, value := range dead.Records {
		export.Checkpoint[key] = value
	}
	line := string(jsonx.Must(export)) + "\n"

	if stdout, stderr, _ := cairnGraph(t, line, "run", "g.yaml", "--from", "-"); stdout != `{"a":1}`+"\n" {
		t.Errorf("got %q, %s", stdout, stderr)
	}
	if len(calls) != 3 || calls[2] != calls[1] {
		t.Errorf("only b should run again, under its key: %q", calls)
	}
	if _, stderr, _ := cairnGraph(t, line+line, "run", "g.yaml", "--from", "-"); !strings.Contains(stderr, "several jobs") {
		t.Error(stderr)
	}
}

func TestDraw(t *testing.T) {
	inFolder(t, map[string]string{"g.yaml": `
name: g
start: class
on_error: a--b
nodes:
  class:
    each: ${.items}
    http: ${env.CAIRN_TEST_UNSET}/x
    route: [{if: '${.s == "<b>|"}', to: sub}, {to: end}]
  sub: {graph: other, next: a--b}
  a--b: {join: true}
`, "other.yaml": `{name: other, start: class, nodes: {class: {}}}`})
	const want = `flowchart TD
  start([start])
  n_class["class (http for each)"]
  n_sub[["sub (graph other)"]]
  n_a_d_db["a--b (join)"]
  start --> n_class
  n_class -->|".s == #34;#60;b#62;#124;#34;"| n_sub
  n_sub --> n_a_d_db
  any([any node]) -.->|on error| n_a_d_db
  n_class --> done(["end"])
`
	if got, stderr, _ := cairnGraph(t, "", "draw", "g.yaml"); got != want {
		t.Errorf("got %s\n%s", stderr, got)
	}
	if got, stderr, _ := cairnGraph(t, "", "draw", "."); !strings.Contains(got, "subgraph g1 [\"other, version 1\"]\n  g1_start([start])\n  g1_n_class") {
		t.Errorf("got %s\n%s", stderr, got)
	}
}
