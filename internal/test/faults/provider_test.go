package faults

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/pipeline"
)

// call is one request that a node made.
type call struct {
	Job, Node, Key, Worker string
	Attempt                int
}

// provider is the outside world. It logs each call, and can hold or fail it.
type provider struct {
	t   *testing.T
	url string

	mu    sync.Mutex
	log   []call
	rules []func(call) (status int)
}

func newProvider(t *testing.T) *provider {
	p := &provider{t: t}
	server := httptest.NewServer(p)
	t.Cleanup(server.Close)
	p.url = server.URL
	return p
}

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var c call
	if json.NewDecoder(r.Body).Decode(&c) != nil {
		return // its worker died in mid-request
	}
	p.mu.Lock()
	p.log = append(p.log, c)
	rules := p.rules
	p.mu.Unlock()
	for _, rule := range rules {
		if status := rule(c); status != 0 {
			w.WriteHeader(status)
			return
		}
	}
}

// answer adds a rule, which returns a status or 0 for none.
func (p *provider) answer(rule func(call) int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rules = append(p.rules, rule)
}

// hold keeps the matching calls waiting until release is called or the test ends.
func (p *provider) hold(matches func(call) bool) (release func()) {
	ctx, release := context.WithCancel(p.t.Context())
	p.answer(func(c call) int {
		if matches(c) {
			<-ctx.Done()
		}
		return 0
	})
	return release
}

func (p *provider) calls(matches func(call) bool) []call {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.log), func(c call) bool { return !matches(c) })
}

func (p *provider) await(n int, matches func(call) bool) {
	p.t.Helper()
	testenv.Eventually(p.t, "calls to reach the provider", func() bool { return len(p.calls(matches)) >= n })
}

func at(node string) func(call) bool   { return func(c call) bool { return c.Node == node } }
func ofJob(id string) func(call) bool  { return func(c call) bool { return c.Job == id } }
func by(worker string) func(call) bool { return func(c call) bool { return c.Worker == worker } }

// order is the state of the tests' graphs. Trail names the nodes whose work was committed.
type order struct {
	Trail []string `json:"trail" merge:"append"`
	By    []string `json:"by" merge:"append"`
}

// caller builds nodes that call a provider under a worker's name.
type caller struct{ url, worker string }

func (c caller) call(ctx context.Context, key string) (bool, error) {
	task := pipeline.Current(ctx)
	body := jsonx.Must(call{task.JobID, task.Node, key, c.worker, task.Attempt})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return false, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false, err
	}
	defer response.Body.Close()
	if reply, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusOK {
		return false, failure.HTTP(response.StatusCode, response.Header, reply)
	}
	return true, nil
}

func (c caller) note(ctx context.Context, o *order) {
	o.Trail, o.By = append(o.Trail, pipeline.Current(ctx).Node), append(o.By, c.worker)
}

func (c caller) plain(ctx context.Context, o *order) error {
	c.note(ctx, o)
	_, err := c.call(ctx, "")
	return err
}

func (c caller) effect(options ...idempotency.Option) func(context.Context, *order) error {
	return func(ctx context.Context, o *order) error {
		c.note(ctx, o)
		_, err := idempotency.Do(ctx, "call", c.call, options...)
		return err
	}
}

// steps are the nodes of the graph "order".
var steps = []string{"reserve", "charge", "notify", "close"}

// newGraph gives each node one attempt, so a fault that spends it kills the job.
func newGraph(name string) *pipeline.Graph[order] {
	return pipeline.New[order](name, pipeline.Retry(failure.Policy{Attempts: 1}))
}

func (c caller) order() *pipeline.Graph[order] {
	g := newGraph("order")
	g.Start(g.Node("reserve", c.plain)).
		Then(g.Node("charge", c.effect())).
		Then(g.Node("notify", c.effect(idempotency.AtMostOnce()))).
		Then(g.Node("close", c.plain))
	return g
}

// single is a graph of one node, named alike.
func single(name string, node func(context.Context, *order) error, options ...pipeline.NodeOption) *pipeline.Graph[order] {
	g := newGraph(name)
	g.Start(g.Node(name, node, options...))
	return g
}
