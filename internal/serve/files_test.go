package serve

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/cairn/cairn/internal/graphfile"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
)

// provider answers the calls of graph files. /STATUS/… gives that status, with the request's body and
// any ?retry= as Retry-After. /hold answers once the test is over. Other paths go to answer.
type provider struct {
	mu     sync.Mutex
	url    string
	over   <-chan struct{}
	answer func(path string) int
	calls  map[string]int
}

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, status := must(io.ReadAll(r.Body)), 200
	if r.URL.Path == "/hold" {
		<-p.over
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls[r.URL.Path]++
	if _, err := fmt.Sscanf(r.URL.Path, "/%d", &status); err != nil && p.answer != nil {
		status = p.answer(r.URL.Path)
	}
	if retry := r.URL.Query().Get("retry"); retry != "" && status != 200 {
		w.Header().Set("Retry-After", retry)
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	if len(body) == 0 {
		body = []byte("{}")
	}
	_, _ = w.Write(body)
}

func (p *provider) answers(answer func(path string) int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.answer = answer
}

func (p *provider) count(path string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.calls[path]
}

func (r *rig) provider() *provider {
	p := &provider{calls: map[string]int{}, over: r.t.Context().Done()}
	server := httptest.NewServer(p)
	r.t.Cleanup(server.Close)
	p.url = server.URL
	return p
}

// workOn runs graph files, in which API stands for the provider's address.
func (r *rig) workOn(p *provider, files ...string) (stop func()) {
	r.t.Helper()
	folder := r.t.TempDir()
	for i, text := range files {
		if err := os.WriteFile(filepath.Join(folder, fmt.Sprint(i, ".yaml")), []byte(strings.ReplaceAll(text, "API", p.url)), 0o600); err != nil {
			r.t.Fatal(err)
		}
	}
	var graphs []pipeline.AnyGraph
	for _, g := range must(graphfile.Load([]string{folder}, graphfile.Options{})) {
		graphs = append(graphs, g)
	}
	return r.work(graphs...)
}

// brings enqueues a job, and waits until it has a status.
func (r *rig) brings(graph, id, input string, to jobs.Status) {
	r.t.Helper()
	r.enqueue(graph, id, json.RawMessage(input))
	r.reaches(id, to)
}

func (b *browser) openJob(id string) {
	b.t.Helper()
	b.open("#/job?id=" + url.QueryEscape(id))
}
