package sdk

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cairn/cairn/internal/test/testenv"
)

const prefix = "/behind/a/proxy"

// front is a proxy with a path prefix, through which a driver makes every request. A case reads and spoils them there.
type front struct {
	url string

	mu       sync.Mutex
	upstream *url.URL
	bodies   map[string][]string
	hooks    map[string]hook
}

// hook takes a route's nth request, from 1. pass sends it on, and writes the reply to the writer that it is given.
type hook func(n int, w http.ResponseWriter, r *http.Request, pass func(http.ResponseWriter))

func newFront(t *testing.T, upstream string) *front {
	f := &front{bodies: map[string][]string{}, hooks: map[string]hook{}}
	f.point(t, upstream)
	server := httptest.NewServer(http.StripPrefix(prefix, f))
	t.Cleanup(server.Close)
	f.url = server.URL + prefix
	return f
}

func (f *front) point(t *testing.T, upstream string) {
	target, err := url.Parse(upstream)
	must(t, err)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.upstream = target
}

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		hangUp()
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	route := strings.TrimPrefix(r.URL.Path, "/api/v1/")
	f.mu.Lock()
	f.bodies[route] = append(f.bodies[route], string(body))
	n, hook, proxy := len(f.bodies[route]), f.hooks[route], httputil.NewSingleHostReverseProxy(f.upstream)
	f.mu.Unlock()
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { hangUp() }
	if hook == nil {
		proxy.ServeHTTP(w, r)
		return
	}
	hook(n, w, r, func(w http.ResponseWriter) { proxy.ServeHTTP(w, r) })
}

func hangUp() { panic(http.ErrAbortHandler) }

func (f *front) on(route string, h hook) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.hooks[route] = h
}

// sent returns the bodies of a route's requests so far.
func (f *front) sent(route string) []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.bodies[route])
}

// await waits for a request whose body holds all the parts.
func (f *front) await(t *testing.T, route string, parts ...string) {
	t.Helper()
	testenv.Eventually(t, route+" with "+strings.Join(parts, " and "), func() bool {
		return slices.ContainsFunc(f.sent(route), func(body string) bool {
			return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(body, part) })
		})
	})
}

// awaitMore waits for n more requests.
func (f *front) awaitMore(t *testing.T, route string, n int) {
	t.Helper()
	n += len(f.sent(route))
	testenv.Eventually(t, "more of "+route, func() bool { return len(f.sent(route)) >= n })
}

// unreliable loses the reply to the first request, which the server does get, and answers the second with a 503.
func unreliable(n int, w http.ResponseWriter, _ *http.Request, pass func(http.ResponseWriter)) {
	switch n {
	case 1:
		pass(httptest.NewRecorder())
		hangUp()
	case 2:
		http.Error(w, "<h1>No upstream</h1>", http.StatusServiceUnavailable)
	default:
		pass(w)
	}
}

// choppy ends an event stream after its first event, in the middle of a second that must not be believed.
type choppy struct {
	http.ResponseWriter
	seen []byte
}

func (c *choppy) Write(data []byte) (int, error) {
	c.seen = append(c.seen, data...)
	if _, rest, ok := bytes.Cut(c.seen, []byte("data:")); ok {
		if _, rest, ok = bytes.Cut(rest, []byte("\n\n")); ok {
			_, _ = c.ResponseWriter.Write(append(c.seen[:len(c.seen)-len(rest)], "id: torn\ndata: {\"kind\": \"torn\"}\n"...))
			c.ResponseWriter.(http.Flusher).Flush()
			hangUp()
		}
	}
	return len(data), nil
}
