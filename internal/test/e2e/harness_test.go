package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
)

// order has three nodes, each a keyed call to the provider's path of the same name.
const order = `
name: order
start: reserve
retry: {attempts: 3, backoff: 10ms}
nodes:
  reserve:
    http: {method: POST, url: "${env.PROVIDER}/reserve", body: "${.}"}
    effect: keyed
    next: charge
  charge:
    http: {method: POST, url: "${env.PROVIDER}/charge", body: "${.}"}
    effect: keyed
    set: {receipt: "${$result.id}"}
    next: ship
  ship:
    http: {method: POST, url: "${env.PROVIDER}/ship", body: "${.}"}
    effect: keyed
`

// echo's output is its input.
const echo = "{name: echo, start: a, nodes: {a: {}}}"

// site is one test's servers, provider and graph files.
type site struct {
	testenv.Env
	t        *testing.T
	provider *provider
	graphs   string
}

func newSite(t *testing.T, graphs ...string) *site {
	t.Helper()
	t.Parallel()
	s := &site{Env: testenv.New(t), t: t, provider: newProvider(t), graphs: t.TempDir()}
	for i, graph := range graphs {
		writeFile(t, filepath.Join(s.graphs, fmt.Sprint(i, ".yaml")), graph)
	}
	return s
}

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (s *site) worker(flags ...string) *testenv.Process {
	s.t.Helper()
	command := s.Command("worker", append([]string{"--graphs", s.graphs}, flags...)...)
	p := command.With("PROVIDER=" + s.provider.URL).Start(s.t)
	p.Await("worker started")
	return p
}

func (s *site) enqueue(args ...string) string {
	s.t.Helper()
	return strings.TrimSuffix(s.Command("enqueue", args...).Must(s.t), "\n")
}

func (s *site) cairn(args ...string) string {
	s.t.Helper()
	return s.Command("cairn", args...).Must(s.t)
}

// settled waits for a job with `cairn job wait`, and checks its status and the exit status.
func (s *site) settled(id string, want jobs.Status) jobs.Record {
	s.t.Helper()
	result := s.Command("cairn", "job", "wait", "--json", "--", id).Run(s.t)
	r := decode[jobs.Record](s.t, result.Stdout)
	if r.Status != want || (result.Status == 0) != (want == jobs.Succeeded) {
		s.t.Fatalf("job %q is %s, want %s; exit status %d; failure %+v", id, r.Status, want, result.Status, r.Failure)
	}
	return r
}

func (s *site) show(id string) jobs.Record {
	s.t.Helper()
	return decode[jobs.Record](s.t, s.cairn("job", "show", "--json", "--", id))
}

func (s *site) jetStream() jetstream.JetStream {
	s.t.Helper()
	js, err := jetstream.New(s.NATS.Connect())
	must(s.t, err)
	return js
}

// publish enqueues as a producer in any language would, with no code of Cairn's.
func (s *site) publish(graph, body string, header nats.Header) {
	s.t.Helper()
	s.cairn("setup")
	_, err := s.jetStream().PublishMsg(s.t.Context(), &nats.Msg{Subject: "cairn.jobs.default." + graph, Header: header, Data: []byte(body)})
	must(s.t, err)
}

func (s *site) stream(name string) jetstream.Stream {
	s.t.Helper()
	stream, err := s.jetStream().Stream(s.t.Context(), name)
	must(s.t, err)
	return stream
}

func (s *site) messages(stream string) int {
	s.t.Helper()
	return int(s.stream(stream).CachedInfo().State.Msgs)
}

// drained waits until every job's message has been dealt with.
func (s *site) drained() {
	s.t.Helper()
	stream := s.stream("CAIRN_JOBS")
	testenv.Eventually(s.t, "the job stream to empty", func() bool {
		info, err := stream.Info(s.t.Context())
		return err == nil && info.State.Msgs == 0
	})
}

// provider records its calls, and answers 200 unless a path has a handler.
type provider struct {
	*httptest.Server
	t        *testing.T
	mu       sync.Mutex
	log      map[string][]call
	handlers map[string]func(n int, r *http.Request) int
}

type call struct{ key, body string }

// secret is in the body of each of the provider's errors.
const secret = "card 4242 declined by acquirer 17"

func newProvider(t *testing.T) *provider {
	p := &provider{t: t, log: map[string][]call{}, handlers: map[string]func(int, *http.Request) int{}}
	p.Server = httptest.NewServer(p)
	t.Cleanup(p.Close)
	return p
}

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // a short one fails the test that reads it
	path := strings.TrimPrefix(r.URL.Path, "/")
	p.mu.Lock()
	p.log[path] = append(p.log[path], call{r.Header.Get("Idempotency-Key"), string(body)})
	n, handler := len(p.log[path]), p.handlers[path]
	p.mu.Unlock()
	if handler != nil {
		if status := handler(n, r); status != http.StatusOK {
			http.Error(w, secret, status)
			return
		}
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"id": "%s-%d", "got": %s}`, path, n, cmp.Or(string(body), "null"))
}

// on sets a path's handler, which gets the call's number, from 1, and returns the status.
func (p *provider) on(path string, handler func(n int, r *http.Request) int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.handlers[path] = handler
}

// fail answers a path's first calls with the statuses.
func (p *provider) fail(path string, statuses ...int) {
	p.on(path, func(n int, _ *http.Request) int {
		if n <= len(statuses) {
			return statuses[n-1]
		}
		return http.StatusOK
	})
}

// hold keeps a path's first call open until release is called or the caller hangs up.
func (p *provider) hold(path string) (release func()) {
	released := make(chan struct{})
	p.on(path, func(n int, r *http.Request) int {
		if n == 1 {
			select {
			case <-released:
			case <-r.Context().Done():
			}
		}
		return http.StatusOK
	})
	return func() { close(released) }
}

func (p *provider) calls(path string) []call {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.log[path])
}

func (p *provider) await(path string, n int) {
	p.t.Helper()
	testenv.Eventually(p.t, fmt.Sprint("call ", n, " of ", path), func() bool { return len(p.calls(path)) >= n })
}

// want checks the calls of one order, which reserves once, and that each node kept to one key.
func (p *provider) want(charge, ship int) {
	p.t.Helper()
	for path, want := range map[string]int{"reserve": 1, "charge": charge, "ship": ship} {
		calls := p.calls(path)
		if len(calls) != want {
			p.t.Errorf("%s got %d calls, want %d", path, len(calls), want)
		}
		if slices.ContainsFunc(calls, func(c call) bool { return c.key == "" || c.key != calls[0].key }) {
			p.t.Errorf("%s did not keep to one key: %q", path, calls)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := jsonx.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %.300q", err, text)
	}
	return value
}

func decodeLines[T any](t *testing.T, text string) (values []T) {
	t.Helper()
	for line := range strings.Lines(text) {
		values = append(values, decode[T](t, line))
	}
	return values
}

// wantJSON compares numbers by their digits.
func wantJSON(t *testing.T, what string, got json.RawMessage, want string) {
	t.Helper()
	if !reflect.DeepEqual(decode[any](t, string(got)), decode[any](t, want)) {
		t.Errorf("%s is\n%s\nwant\n%s", what, got, want)
	}
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%.2000s", part, text)
		}
	}
}

// wantRefusal checks for an exit status, no results, and one line that holds the parts.
func wantRefusal(t *testing.T, result testenv.Result, status int, parts ...string) {
	t.Helper()
	if result.Status != status || result.Stdout != "" || strings.Count(result.Stderr, "\n") != 1 {
		t.Errorf("want exit status %d and one line on standard error, got %+v", status, result)
	}
	wantText(t, result.Stderr, parts...)
}
