package graphfile

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graph/policy"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/sim"
)

type env map[string]string

func (e env) options() Options {
	return Options{LookupEnv: func(name string) (string, bool) { value, ok := e[name]; return value, ok }}
}

func write(t testing.TB, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func readFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// oneNode is a graph whose only node, n, has the given lines.
func oneNode(lines ...string) string {
	return "name: g\nstart: n\nnodes:\n  n:\n    " + strings.Join(lines, "\n    ") + "\n"
}

// job runs the first of some graphs in memory, on a clock that skips waits.
type job struct {
	secret []string
	engine.Result
	t       testing.TB
	graphs  []*graph.Graph
	store   sim.Memory
	input   string
	replays int

	mu     sync.Mutex
	now    time.Time
	events []events.Event
}

func load(t testing.TB, o Options, files ...string) []*graph.Graph {
	t.Helper()
	dir := t.TempDir()
	for i, text := range files {
		write(t, dir, fmt.Sprintf("g%d.yaml", i), text)
	}
	graphs, err := Load([]string{dir}, o)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range files {
		if err := editorsComplaint(t, parse(t, text)); err != nil && o.Kinds == nil {
			t.Errorf("%s refuses a file that loads: %v\n%s", schemaPath, err, text)
		}
	}
	return graphs
}

func run(t testing.TB, o Options, input string, files ...string) *job {
	t.Helper()
	return start(t, load(t, o, files...), input)
}

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func start(t testing.TB, graphs []*graph.Graph, input string) *job {
	return (&job{t: t, graphs: graphs, input: input, secret: graphs[0].Secret, now: epoch}).resume()
}

func (j *job) resume() *job {
	o := engine.Options{
		Graphs: graph.Registry{}, Retry: policy.Default(),
		Clock: clock.Func(func() time.Time { j.mu.Lock(); defer j.mu.Unlock(); return j.now }),
		Observe: func(e events.Event) {
			j.mu.Lock()
			defer j.mu.Unlock()
			j.events = append(j.events, e)
		},
	}
	for _, g := range j.graphs {
		if err := o.Graphs.Add(g); err != nil {
			j.t.Fatal(err)
		}
	}
	skip := func(_ context.Context, until time.Time) error { j.now = until; return nil }
	d := sim.Driver{Graph: j.graphs[0], Job: engine.Job{ID: "job-1", Input: []byte(j.input), Secret: j.secret, Started: epoch}, Memory: &j.store, Options: o, Wait: skip}
	j.Result, _ = d.Run(j.t.Context())
	return j
}

func (j *job) question() record.Question {
	j.t.Helper()
	open, err := j.Records.Questions()
	if j.Status != engine.Paused || err != nil || len(open) == 0 {
		j.t.Fatalf("the job asks nothing: status %d, %v, %v", j.Status, j.Err, err)
	}
	return open[0]
}

func (j *job) answer(answer string) *job {
	j.t.Helper()
	q := j.question()
	if err := j.store.Commit(j.t.Context(), record.Command{Question: &q, Answer: json.RawMessage(answer)}.Batch()); err != nil {
		j.t.Fatal(err)
	}
	return j.resume()
}

func (j *job) replay() *job {
	j.t.Helper()
	j.replays++
	if err := j.store.Commit(j.t.Context(), record.Command{N: j.replays, At: j.now, Replay: true}.Batch()); err != nil {
		j.t.Fatal(err)
	}
	return j.resume()
}

func (j *job) wantOutput(want string) {
	j.t.Helper()
	if j.Status != engine.Succeeded || string(j.Output) != want {
		j.t.Errorf("got status %d, output %s, error %v\nwant output %s", j.Status, j.Output, j.Err, want)
	}
}

func (j *job) wantFailure(class failure.Class, message string) *job {
	j.t.Helper()
	if j.Status != engine.Failed {
		j.t.Fatalf("got status %d, output %s, error %v; want a failure", j.Status, j.Output, j.Err)
	}
	if j.Failure.Class != class || !strings.Contains(j.Failure.Message, message) {
		j.t.Errorf("got %s: %s (%s)\nwant %s: %s", j.Failure.Class, j.Failure.Message, j.Failure.Detail, class, message)
	}
	return j
}

func (j *job) waits() []time.Duration {
	var waits []time.Duration
	for _, e := range j.events {
		if e.Kind == events.Retry {
			waits = append(waits, e.Wait)
		}
	}
	return waits
}

// everything is all that the job has stored, announced or returned.
func (j *job) everything() string {
	return fmt.Sprintf("%s %s %s %v", j.store.Records(), jsonx.Must(j.events), j.Output, j.Err)
}

// provider is a server that notes each request.
type provider struct {
	*httptest.Server
	mu   sync.Mutex
	seen []seen
}

type seen struct {
	line, body string // line is the method and the URI as sent
	header     http.Header
}

// serve's handler gets the number of the call, from 1.
func serve(t testing.TB, handle func(w http.ResponseWriter, r *http.Request, call int)) *provider {
	p := &provider{}
	p.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		p.mu.Lock()
		p.seen = append(p.seen, seen{r.Method + " " + r.RequestURI, string(body), r.Header})
		call := len(p.seen)
		p.mu.Unlock()
		if w.Header()["Content-Type"] = nil; handle != nil { // so that Go declares none of its own
			handle(w, r, call)
		}
	}))
	t.Cleanup(p.Close)
	return p
}

func (p *provider) options() Options { return env{"API": p.URL}.options() }

func (p *provider) calls() []seen {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.seen)
}

// keys returns the Idempotency-Key of each call that had one.
func (p *provider) keys() []string {
	var keys []string
	for _, s := range p.calls() {
		keys = append(keys, s.header.Values(keyHeader)...)
	}
	return keys
}

func (p *provider) wantCalls(t testing.TB, want ...string) []seen {
	t.Helper()
	var got []string
	for _, s := range p.calls() {
		got = append(got, s.line)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got calls %q\nwant %q", got, want)
	}
	return p.calls()
}

// hangUp closes the connection with no reply.
func hangUp() { panic(http.ErrAbortHandler) }
