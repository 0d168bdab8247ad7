package outbound

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"sync/atomic"
	"time"
)

const (
	dialLimit = 10 * time.Second
	// idleConnections lets every call of a busy worker keep its connection.
	idleConnections = 16 << 10
	// bufferSize holds most heads, and bodies pass it by. Each slow call keeps two.
	bufferSize = 512
	idleLimit  = 30 * time.Second
	// A connection that the server closes just as it is used leaves an at-most-once
	// effect in doubt for nothing. Servers keep one open for 2s or more.
	idleLimitOnce = time.Second
)

// Network is how a Client reaches servers. Each field left nil is the system's own.
type Network struct {
	Dial   func(ctx context.Context, network, address string) (net.Conn, error)
	Lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)
	Proxy  func(*http.Request) (*url.URL, error)
	TLS    *tls.Config

	standIn http.RoundTripper
}

// Offline is a Network in which standIn answers every request, and no name has an address.
func Offline(standIn http.RoundTripper) Network {
	return Network{
		standIn: standIn,
		Lookup:  func(context.Context, string, string) ([]netip.Addr, error) { return nil, nil },
		Proxy:   func(*http.Request) (*url.URL, error) { return nil, nil },
	}
}

// lane picks a transport. Each has its own pool, so a guarded request never gets
// a connection that the guard did not see.
type lane struct {
	reach reach
	once  bool
}

func (n Network) transport(l lane) *http.Transport {
	t := &http.Transport{
		DialContext:         n.Dial,
		TLSClientConfig:     n.TLS.Clone(),
		TLSHandshakeTimeout: dialLimit,
		MaxIdleConns:        idleConnections,
		MaxIdleConnsPerHost: idleConnections,
		IdleConnTimeout:     idleLimit,
		ReadBufferSize:      bufferSize,
		WriteBufferSize:     bufferSize,
		ForceAttemptHTTP2:   !l.once, // HTTP/2 sends some requests again by itself
		DisableCompression:  true,    // package reply does that, and can tell bad data from a lost connection
	}
	if l.once {
		t.IdleConnTimeout = idleLimitOnce
	}
	if l.reach != anywhere {
		t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			return n.dialWithin(ctx, l.reach, network, address)
		}
	}
	// When a pooled connection breaks, net/http silently repeats a GET or a request
	// with an Idempotency-Key. It asks for the proxy before each go, which is the
	// one place to stop it: every call must be an attempt that the policy counted.
	t.Proxy = func(r *http.Request) (*url.URL, error) {
		if p, _ := r.Context().Value(progressKey{}).(*progress); p != nil && p.sent.Load() {
			return nil, errors.New("the server closed the connection without a reply")
		}
		if l.reach != anywhere {
			return nil, nil // a proxy would resolve the name, out of the guard's sight
		}
		return n.Proxy(r)
	}
	return t
}

// progress is how far one request got.
type progress struct {
	connected, sent atomic.Bool
	peer            atomic.Pointer[net.TCPAddr]
}

type progressKey struct{}
