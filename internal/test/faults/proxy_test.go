package faults

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// proxy stands between a client and one of the test's servers.
type proxy struct {
	addr string
	// cut drops connections as soon as they are used. hung is locked to stall them.
	cut  atomic.Bool
	hung sync.RWMutex
}

func newProxy(t *testing.T, server string) *proxy {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	p := &proxy{addr: listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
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

func (p *proxy) relay(from, to net.Conn) {
	defer func() { _, _ = from.Close(), to.Close() }()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if err != nil || p.cut.Load() {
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

// hang makes the server look frozen: connections stay open, and nothing passes.
func (p *proxy) hang() (resume func()) {
	p.hung.Lock()
	return p.hung.Unlock
}
