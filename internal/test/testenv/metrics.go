package testenv

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
)

// Samples are a scrape's values by series, spelt as in the text format: name{a="x",b="y"}.
type Samples map[string]float64

// Scrape asks a handler for /metrics.
func Scrape(t testing.TB, h http.Handler) Samples {
	t.Helper()
	reply := httptest.NewRecorder()
	h.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	body := reply.Body.String()
	if reply.Code != http.StatusOK {
		t.Fatalf("/metrics answered %d: %s", reply.Code, body)
	}
	return ParseSamples(t, body)
}

// ParseSamples reads Prometheus's text format.
func ParseSamples(t testing.TB, body string) Samples {
	t.Helper()
	samples := Samples{}
	for line := range strings.Lines(body) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		gap := strings.LastIndexByte(line, ' ')
		value, err := strconv.ParseFloat(strings.TrimSpace(line[gap+1:]), 64)
		if err != nil {
			t.Fatalf("/metrics has the line %q: %v", line, err)
		}
		samples[line[:gap]] = value
	}
	return samples
}

// Want fails the test unless each of the series is there with its value.
func (s Samples) Want(t testing.TB, want Samples) {
	t.Helper()
	for series, value := range want {
		if got, ok := s[series]; !ok || got != value {
			t.Errorf("%s is %v (present: %t); want %v", series, got, ok, value)
		}
	}
}

// Containing returns the series whose name or labels hold a text.
func (s Samples) Containing(text string) []string {
	var found []string
	for series := range s {
		if strings.Contains(series, text) {
			found = append(found, series)
		}
	}
	return found
}
