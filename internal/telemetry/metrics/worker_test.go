package metrics

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/progress"
)

func TestNoTokenIsOfTwoKinds(t *testing.T) {
	none := func() int { return 0 }
	m := NewWorker(Subject{Running: none, Abandoned: none, InFlightBytes: none, MemoryWaits: none})
	m.Billed("g", graph.Bill{Asked: "m", Model: "m-2027", Reported: true, Tokens: progress.Tokens{Input: 1000, Cached: 700, CacheWritten: 200, Output: 50}})
	m.Billed("g", graph.Bill{Asked: "m"})
	scraped := httptest.NewRecorder()
	m.ServeHTTP(scraped, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
	for _, want := range []string{
		`kind="uncached_input",model="m"} 100`, `kind="cached",model="m"} 700`, `kind="cache_written",model="m"} 200`, `kind="output",model="m"} 50`,
		`model="m",tokens="reported"} 1`, `model="m",tokens="unreported"} 1`,
	} {
		if !strings.Contains(scraped.Body.String(), want+"\n") {
			t.Errorf("no sample ends in %s", want)
		}
	}
}
