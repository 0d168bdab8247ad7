package outbound

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/cairn/cairn/failure"
)

const (
	dialLimit = 10 * time.Second
	// idleConnections lets every call of a busy worker keep its connection.
	idleConnections = 16 << 10
	idleLimit       = 30 * time.Second
	// A connection that the server closes just as it is used leaves an at-most-once
	// effect in doubt for nothing. Servers keep one open for 2s or more.
	idleLimitOnce = time.Second
)

// Network is how a Client reaches servers. Each field left nil is the system's own.
type Network struct {
	Dial   func(ctx context.Context, network, address string) (net.Conn, error)
	Lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)
	TLS    *tls.Config
}

// lane picks a transport. Each has its own pool, so a guarded request never gets
// a connection that the guard did not see.
type lane struct{ guarded, once bool }

func (n Network) transport(l lane) *http.Transport {
	t := &http.Transport{
		DialContext:         n.Dial,
		TLSClientConfig:     n.TLS.Clone(),
		TLSHandshakeTimeout: dialLimit,
		MaxIdleConns:        idleConnections,
		MaxIdleConnsPerHost: idleConnections,
		IdleConnTimeout:     idleLimit,
		ForceAttemptHTTP2:   !l.once, // HTTP/2 sends some requests again by itself
	}
	if l.once {
		t.IdleConnTimeout = idleLimitOnce
	}
	if l.guarded {
		t.DialContext = n.dialPublic
	}
	// When a pooled connection breaks, net/http silently repeats a GET or a request
	// with an Idempotency-Key. It asks for the proxy before each go, which is the
	// one place to stop it: every call must be an attempt that the policy counted.
	t.Proxy = func(r *http.Request) (*url.URL, error) {
		if p, _ := r.Context().Value(progressKey{}).(*progress); p != nil && p.sent.Load() {
			return nil, errors.New("the server closed the connection without a reply")
		}
		if l.guarded {
			return nil, nil // a proxy would resolve the name, out of the guard's sight
		}
		return http.ProxyFromEnvironment(r)
	}
	return t
}

// progress is how far one request got.
type progress struct{ connected, sent atomic.Bool }

type progressKey struct{}

// dialPublic dials the very address it checked, so DNS cannot change its answer in between.
func (n Network) dialPublic(ctx context.Context, network, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	literal, err := netip.ParseAddr(host)
	addresses := []netip.Addr{literal}
	if err != nil {
		if addresses, err = n.Lookup(ctx, "ip", host); err != nil {
			return nil, err
		}
	}
	err = refused(fmt.Errorf("%s has no public address", host))
	for _, a := range addresses {
		if !isPublic(a) {
			continue
		}
		var conn net.Conn
		if conn, err = n.Dial(ctx, network, net.JoinHostPort(a.Unmap().String(), port)); err == nil {
			return conn, nil
		}
	}
	return nil, err
}

func refused(why error) error {
	return &failure.Error{Class: failure.Invalid, Message: "the graph's hosts do not allow this URL", Err: why}
}
