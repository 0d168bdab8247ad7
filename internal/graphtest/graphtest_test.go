package graphtest

import (
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cairn/cairn/internal/agent/modelfile"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func runAll(t *testing.T, path string, sweep bool) (results []Result) {
	t.Helper()
	for _, name := range must(Find([]string{path})) {
		must(0, Run(t.Context(), name, Options{Kinds: modelfile.Kinds(), Sweep: sweep}, func(r Result) error {
			results = append(results, r)
			return nil
		}))
	}
	return results
}

func allPass(t *testing.T, path string, least int) {
	t.Helper()
	results := runAll(t, path, true)
	for _, r := range results {
		if !r.Passed || r.Disturbed == 0 {
			t.Errorf("%s: %s: %d disturbed runs, %+v", r.File, r.Case, r.Disturbed, r.Problems)
		}
	}
	if len(results) < least {
		t.Errorf("%d cases ran; want %d", len(results), least)
	}
}

func TestTheExamplesPassTheirTests(t *testing.T) {
	t.Parallel()
	allPass(t, "../../examples/refund-file", 6)
	allPass(t, "../../examples/checkout", 7)
}

// withServer copies the test data, with every URL of its environment at a server that counts connections.
func withServer(t *testing.T, edit func(string) string) (dir string) {
	var connections atomic.Int64
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ConnState = func(net.Conn, http.ConnState) { connections.Add(1) }
	server.Start()
	t.Cleanup(func() {
		if server.Close(); connections.Load() > 0 {
			t.Error("a real call was made")
		}
	})
	dir, urls := t.TempDir(), strings.NewReplacer("https://api.test", server.URL, "https://models.test", server.URL)
	for _, name := range must(filepath.Glob("testdata/*.yaml")) {
		must(0, os.WriteFile(filepath.Join(dir, filepath.Base(name)), []byte(urls.Replace(edit(string(must(os.ReadFile(name)))))), 0o600))
	}
	return dir
}

func TestEveryKindOfCallIsStubbed(t *testing.T) {
	t.Parallel()
	allPass(t, withServer(t, func(text string) string { return text }), 14)
}

func TestNoCallLeavesWithoutAStub(t *testing.T) {
	t.Parallel()
	for removed, want := range map[string]string{
		"pay/reconcile: {status: 404}":                "pay/reconcile: {status: 200, body: {}}",
		"pay: [{status: 401}, {body: {cents: 1.50}}]": "pay: {status: 200, body: {}}",
		"stock: [{status: 503}, {body: {left: 4}}]":   "stock: {body: {}}",
		"tell: {}": "tell: {}",
		"pack: [{error: transient, message: no tape}, ": "pack: {result: {}}",
		"bill: [{error: transient}, {}]":                "bill: {}",
		"parcels/label: {body: {id: any}}":              "parcels/label: {status: 200, body: {}}",
		"help/find: {result: {order: A1}}":              `help/find: {result: "…"}`,
		"help: [{status: 400":                           `help: {answer: "…"}`,
	} {
		var problems []Problem
		for _, r := range runAll(t, withServer(t, func(text string) string { return strings.Replace(text, removed, "# ", 1) }), false) {
			problems = append(problems, r.Problems...)
		}
		if len(problems) != 1 || !strings.HasSuffix(problems[0].Problem, "add one:\nstubs:\n  "+want) {
			t.Errorf("without %s: got %+v", removed, problems)
		}
	}
}

func TestACaseSeesTheCallsThatAWorkerMakesBesideAFailure(t *testing.T) {
	t.Parallel()
	allPass(t, "testdata/siblings", 2)
}
