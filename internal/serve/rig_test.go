package serve

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/worker"
)

var tokens = Access{ProducerToken: "producer-token", OperatorToken: "operator-token", TaskToken: "task-token"}

// rig is a server on a NATS and a Redis of its own.
type rig struct {
	testenv.Env
	t                  *testing.T
	server             *Server
	stop               func()
	producer, operator caller
}

func newRig(t *testing.T, access Access) *rig {
	t.Helper()
	t.Parallel()
	r := &rig{Env: testenv.New(t), t: t}
	r.server = must(Listen(Config{
		Address: "127.0.0.1:0", NATS: r.NATS.Connect(), Redis: r.Redis.Connect(), Access: access, Logger: zerolog.Nop(),
	}))
	r.stop = r.background("the server", r.server.Run)
	r.producer, r.operator = r.as(access.ProducerToken), r.as(access.OperatorToken)
	return r
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// background runs something until stop is called or the test ends.
func (r *rig) background(what string, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := testenv.Receive(r.t, what+" to stop", done); err != nil {
			r.t.Errorf("%s: %v", what, err)
		}
	})
	r.t.Cleanup(stop)
	return stop
}

func (r *rig) work(graphs ...pipeline.AnyGraph) (stop func()) {
	config := worker.Config{NATS: r.NATS.Connect(), Redis: r.Redis.Connect(), Retry: failure.Policy{Backoff: time.Millisecond}}
	return r.background("the worker", must(worker.New(config, graphs...)).Run)
}

func (r *rig) enqueue(graph, id string, input any) {
	r.t.Helper()
	r.producer.post("/api/v1/jobs", string(jsonx.Must(map[string]any{"graph": graph, "id": id, "input": input}))).want(http.StatusAccepted)
}

// reaches waits until an operator sees the status.
func (r *rig) reaches(id string, want jobs.Status) {
	r.t.Helper()
	testenv.Eventually(r.t, "job "+id+" to be "+string(want), func() bool {
		record, _ := r.server.operator.Get(r.t.Context(), id)
		return record.Status == want
	})
}

func byID(path, id string) string { return path + "?id=" + url.QueryEscape(id) }

// caller makes requests with one token, and holds every exchange to openapi.yaml.
type caller struct {
	t      *testing.T
	base   string
	header http.Header
}

func (r *rig) as(token string) caller {
	c := caller{r.t, r.server.URL(), http.Header{"Content-Type": {"application/json"}}}
	if token != "" {
		return c.with("Authorization", "Bearer "+token)
	}
	return c
}

func (c caller) with(name, value string) caller {
	c.header = c.header.Clone()
	c.header.Set(name, value)
	return c
}

func (c caller) get(path string) response {
	c.t.Helper()
	return c.do(http.MethodGet, path, "")
}

func (c caller) post(path, body string) response {
	c.t.Helper()
	return c.do(http.MethodPost, path, body)
}

func (c caller) request(method, path, body string) *http.Request {
	request := must(http.NewRequestWithContext(c.t.Context(), method, c.base+path, strings.NewReader(body)))
	request.Header, request.Host = c.header, c.header.Get("Host")
	return request
}

func (c caller) do(method, path, body string) response {
	c.t.Helper()
	answer, err := (&http.Client{Timeout: testenv.Patience}).Do(c.request(method, path, body))
	if err != nil {
		c.t.Fatal(err)
	}
	defer answer.Body.Close()
	r := response{c.t, method + " " + path, answer.StatusCode, answer.Header, string(must(io.ReadAll(answer.Body)))}
	holdToSpec(c.t, c.request(method, path, body), r)
	return r
}

type response struct {
	t      *testing.T
	to     string
	status int
	header http.Header
	body   string
}

// want fails unless the response has the status and holds each text.
func (r response) want(status int, texts ...string) response {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("%.200s: status %d, want %d: %.500s", r.to, r.status, status, r.body)
	}
	for _, text := range texts {
		if !strings.Contains(r.body, text) {
			r.t.Errorf("%.200s: %q is not in %.2000s", r.to, text, r.body)
		}
	}
	return r
}

func (r response) lacks(texts ...string) {
	r.t.Helper()
	for _, text := range texts {
		if strings.Contains(r.body, text) {
			r.t.Errorf("%s: %q is in %s", r.to, text, r.body)
		}
	}
}

func read[T any](r response) (value T) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.want(http.StatusOK).body), &value); err != nil {
		r.t.Fatalf("%s: %v", r.to, err)
	}
	return value
}
