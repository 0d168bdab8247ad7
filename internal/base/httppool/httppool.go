// Package httppool keeps HTTP requests off a connection that has gone silent.
//
// HTTP/1 closes the connection of a request that is given up. HTTP/2 keeps it and sends
// the next request there too, so one that a firewall has dropped would take every retry.
package httppool

import (
	"crypto/tls"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"
)

const (
	pingAfter = 15 * time.Second
	pingLimit = 10 * time.Second
	// detourTime is long enough for a ping to have closed the connection, if it is dead.
	detourTime = 2 * (pingAfter + pingLimit)
)

// Transport pings quiet connections. A request's time limit may be much shorter than that takes, so once one
// is given up, its host gets a new pool for a while. The old connection stays open: it may only be slow, and in use.
type Transport struct {
	build func() *http.Transport
	usual *http.Transport

	mu      sync.Mutex
	detours map[string]*http.Transport // by host
}

// New returns a Transport whose pools come from build. Each must close its idle connections in time.
func New(build func() *http.Transport) *Transport {
	t := &Transport{detours: map[string]*http.Transport{}, build: func() *http.Transport {
		pool := build()
		pool.HTTP2 = &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: pingLimit}
		return pool
	}}
	t.usual = t.build()
	return t
}

// RoundTrip implements http.RoundTripper.
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Scheme != "https" {
		return t.usual.RoundTrip(r)
	}
	t.mu.Lock()
	pool := t.poolFor(r.URL.Host)
	t.mu.Unlock()

	var shared atomic.Bool
	ctx := httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) {
		conn, ok := info.Conn.(*tls.Conn)
		shared.Store(ok && conn.ConnectionState().NegotiatedProtocol == "h2")
	}})
	failed := func() {
		if shared.Load() && ctx.Err() != nil {
			t.avoid(r.URL.Host, pool)
		}
	}
	response, err := pool.RoundTrip(r.WithContext(ctx))
	if err != nil {
		failed()
		return nil, err
	}
	response.Body = watchedBody{response.Body, failed}
	return response, nil
}

func (t *Transport) poolFor(host string) *http.Transport {
	if detour := t.detours[host]; detour != nil {
		return detour
	}
	return t.usual
}

func (t *Transport) avoid(host string, suspect *http.Transport) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.poolFor(host) != suspect {
		return // another request on it was given up first
	}
	detour := t.build()
	t.detours[host] = detour
	time.AfterFunc(detourTime, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.detours[host] == detour {
			delete(t.detours, host)
		}
	})
}

type watchedBody struct {
	io.ReadCloser
	failed func()
}

func (b watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && err != io.EOF {
		b.failed()
	}
	return n, err
}
