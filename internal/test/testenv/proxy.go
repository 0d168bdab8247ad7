package testenv

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// Proxy stands between a client and one of the test's servers.
type Proxy struct {
	Addr string
	// Cut drops connections as soon as they are used. Flaky drops every other one at once, the first included.
	Cut, Flaky atomic.Bool
	hung       sync.RWMutex // locked to stall them
}

// StartProxy listens on loopback until the test ends.
func StartProxy(t testing.TB, server string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	p := &Proxy{Addr: listener.Addr().String()}
	go func() {
		for odd := true; ; odd = !odd {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			if odd && p.Flaky.Load() {
				_ = client.Close()
				continue
			}
			upstream, err := net.Dial("tcp", server)
			if err != nil {
				_ = client.Close()
				continue
			}
			go p.relay(client, upstream)
			go p.relay(upstream, client)
		}
	}()
	return p
}

func (p *Proxy) relay(from, to net.Conn) {
	defer func() { _, _ = from.Close(), to.Close() }()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if err != nil || p.Cut.Load() {
			return
		}
		p.hung.RLock()
		_, err = to.Write(buffer[:n])
		p.hung.RUnlock()
		if err != nil {
			return
		}
	}
}

// Hang makes the server look frozen: connections stay open, and nothing passes.
func (p *Proxy) Hang() (resume func()) {
	p.hung.Lock()
	return p.hung.Unlock
}
