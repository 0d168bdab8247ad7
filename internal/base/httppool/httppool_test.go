package httppool

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
)

// muted drops what is written to it once it is told to, as a firewall does that has forgotten a connection.
type muted struct {
	net.Conn
	dropped atomic.Pointer[func()]
}

func (c *muted) Write(p []byte) (int, error) {
	if dropped := c.dropped.Load(); dropped != nil {
		(*dropped)()
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func TestASilentConnectionTakesOneRequest(t *testing.T) {
	begun, finish := make(chan struct{}), make(chan struct{})
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			close(begun)
			<-finish
		}
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	conns := make(chan *muted, 10)
	transport := New(func() *http.Transport {
		pool := server.Client().Transport.(*http.Transport).Clone()
		pool.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			c := &muted{Conn: conn}
			conns <- c
			return c, err
		}
		return pool
	})
	get := func(ctx context.Context, path string) error {
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, server.URL+path, nil)
		response, err := transport.RoundTrip(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.ProtoMajor != 2 {
			t.Error(response.Proto)
		}
		_, err = io.ReadAll(response.Body)
		return err
	}
	slow := make(chan error)
	go func() { slow <- get(t.Context(), "/slow") }()
	<-begun

	// Each try is given up as soon as the first connection has dropped anything of it.
	first := <-conns
	try := func() error {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		first.dropped.Store(new(func() { cancel() }))
		return get(ctx, "/")
	}
	if try() == nil {
		t.Fatal("the connection is not silent")
	}
	first.dropped.Store(new(func() {})) // the reset of that stream
	patience, cancel := context.WithTimeout(t.Context(), pingAfter)
	defer cancel()
	if err := get(patience, "/"); err != nil || len(conns) != 1 {
		t.Errorf("%d new connections, %v", len(conns), err)
	}
	close(finish)
	if err := <-slow; err != nil {
		t.Errorf("a request beside it was cut off: %v", err)
	}
	server.CloseClientConnections()
}
