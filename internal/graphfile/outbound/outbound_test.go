package outbound

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/httpurl"
)

// internet is a network in memory, on which every address has the same server. It opens no socket.
type internet struct {
	names    map[string][]string
	accepted chan net.Conn

	mu      sync.Mutex
	dialled []string
}

func newInternet(t *testing.T, handler http.HandlerFunc) (*internet, *Client) {
	n := &internet{accepted: make(chan net.Conn), names: map[string][]string{
		"public.test": {"93.184.216.34"}, "inner.test": {"10.0.0.1"}, "both.test": {"127.0.0.1", "93.184.216.35"},
		"home.test": {"10.0.0.2"}, "link.test": {"169.254.0.1"}, "proxy.test": {"10.0.0.3"},
	}}
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(n) }()
	t.Cleanup(func() { _ = server.Close() })
	return n, NewClient(Network{Dial: n.dial, Lookup: n.lookup, Proxy: noProxy})
}

// noProxy holds whatever the machine's environment says.
func noProxy(*http.Request) (*url.URL, error) { return nil, nil }

func (n *internet) Accept() (net.Conn, error) {
	if conn, open := <-n.accepted; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (n *internet) Close() error   { close(n.accepted); return nil }
func (n *internet) Addr() net.Addr { return &net.TCPAddr{} }

func (n *internet) dial(_ context.Context, _, address string) (net.Conn, error) {
	n.mu.Lock()
	n.dialled = append(n.dialled, address)
	n.mu.Unlock()
	near, far := net.Pipe()
	n.accepted <- far
	host, _, _ := net.SplitHostPort(address)
	if addresses := n.names[host]; addresses != nil {
		host = addresses[0]
	}
	return connTo{near, &net.TCPAddr{IP: net.ParseIP(host)}}, nil
}

type connTo struct {
	net.Conn
	peer net.Addr
}

func (c connTo) RemoteAddr() net.Addr { return c.peer }

func (n *internet) lookup(_ context.Context, _, host string) (addresses []netip.Addr, _ error) {
	for _, text := range n.names[host] {
		addresses = append(addresses, netip.MustParseAddr(text))
	}
	return addresses, nil
}

func (n *internet) dials() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.dialled)
}

// get is a request for a URL that its author wrote, unless hosts are given.
func get(t *testing.T, url string, hosts ...string) Request {
	u, err := httpurl.Parse(url)
	if err != nil {
		t.Fatal(url, err)
	}
	r := Request{Method: http.MethodGet, URL: u, Header: http.Header{}, Limit: 1 << 10, Trusted: hosts == nil}
	for _, host := range hosts {
		if r.Hosts = cmp.Or(r.Hosts, &Hosts{}); r.Hosts.Add(host) != nil {
			t.Fatal(host)
		}
	}
	return r
}

// redirect sends a request with ?to= there, and describes any other.
func redirect(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	status, _ := strconv.Atoi(r.URL.Query().Get("status"))
	switch to := r.URL.Query().Get("to"); {
	case r.URL.Path == "/loop":
		http.Redirect(w, r, "/loop", http.StatusFound)
	case r.URL.Path == "/missing":
		http.NotFound(w, r)
	case to != "":
		http.Redirect(w, r, to, cmp.Or(status, http.StatusFound))
	default:
		fmt.Fprintf(w, "%s %s [%s%s] %s", r.Method, r.Host, r.Header.Get("Authorization"), r.Header.Get("X-Key"), body)
	}
}

func TestTheGuard(t *testing.T) {
	for _, c := range []struct{ hosts, url, dials string }{
		{"public", "http://public.test", "93.184.216.34:80"},
		{"public", "http://both.test:81", "93.184.216.35:81"},
		{"public", "http://[2606:4700::1]", "[2606:4700::1]:80"},
		{"api.test", "http://API.test.:8080/x", "API.test.:8080"},
		{"api.test:81", "http://api.test:81", "api.test:81"},
		{"*.api.test", "http://a.b.api.test", "a.b.api.test:80"},
		{"10.0.0.1", "http://10.0.0.1", "10.0.0.1:80"},
		{"public inner.test", "http://inner.test", "inner.test:80"},
	} {
		n, client := newInternet(t, redirect)
		if _, err := client.Do(t.Context(), get(t, c.url, strings.Fields(c.hosts)...)); err != nil || !slices.Equal(n.dials(), []string{c.dials}) {
			t.Errorf("%s under %s: dialled %v, %v", c.url, c.hosts, n.dials(), err)
		}
	}
	for hosts, refused := range map[string][]string{
		"public": {
			"inner.test", "127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.0.1", "169.254.0.1", "100.64.0.1", "224.0.0.1",
			"[::1]", "[::]", "[::ffff:10.0.0.1]", "[fd00::1]", "[fe80::1%25eth0]", "[64:ff9b::a00:1]", "[2002:a00:1::]", "public.test@10.0.0.1",
		},
		"api.test":    {"xapi.test", "a.api.test", "api.test.evil.test", "api.test@evil.test", "evil.test/api.test", "evil.test#@api.test"},
		"api.test:81": {"api.test", "api.test:82"},
		"*.api.test":  {"api.test", "xapi.test", "[::1%25.api.test]"},
	} {
		for _, host := range refused {
			n, client := newInternet(t, redirect)
			_, err := client.Do(t.Context(), get(t, "http://"+host, hosts))
			if c := failure.Classify(err); err == nil || c.Class != failure.Invalid || c.Outcome != failure.DidNotHappen || len(n.dials()) > 0 {
				t.Errorf("%s under %s: dialled %v, %v", host, hosts, n.dials(), err)
			}
		}
	}
}

func TestAGuardedCallGetsNoTrustedConnection(t *testing.T) {
	_, client := newInternet(t, redirect)
	if _, err := client.Do(t.Context(), get(t, "http://inner.test")); err != nil {
		t.Fatal(err)
	}
	if _, err := client.Do(t.Context(), get(t, "http://inner.test", "public")); err == nil {
		t.Error("it was let through")
	}
}

func TestRedirects(t *testing.T) {
	post := func(r *Request) { r.Method, r.Body = http.MethodPost, []byte("pay") }
	held := func(r *Request) { r.Hosts = &Hosts{public: true} }
	for _, c := range []struct {
		target string
		adjust func(*Request)
		want   string
	}{
		{"?to=/b", nil, "GET home.test [ak] "},
		{"?to=/b", held, "GET home.test [ak] "},
		{"?to=http://inner.test", nil, "GET inner.test [] "},
		{"?to=http://home.test:81", nil, "GET home.test:81 [] "},
		{"?to=http://public.test", held, "GET public.test [] "},
		{"?to=http://inner.test", held, "hosts do not allow"},
		{"?to=http://public.test/?to=http://inner.test", held, "hosts do not allow"},
		{"?to=file:///x", nil, "not valid"},
		{"loop", nil, "more than 10 redirects"},
		{"?to=/b&status=307", post, "POST home.test [ak] pay"},
		{"?to=/b&status=303", post, "GET home.test [ak] "},
		{"?to=/b&status=302", post, "would turn the POST into a GET"},
		{"?to=http://public.test&status=308", func(r *Request) { post(r); r.SecretBody = true }, "a body that holds env values"},
	} {
		_, client := newInternet(t, redirect)
		r := get(t, "http://home.test/"+c.target)
		r.Header, r.SecretHeaders = http.Header{"Authorization": {"a"}, "X-Key": {"k"}}, []string{"x-key"}
		if c.adjust != nil {
			c.adjust(&r)
		}
		if got, err := client.Do(t.Context(), r); string(got.Body) != c.want && !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %q, %v; want %s", c.target, got.Body, err, c.want)
		}
	}
}

func TestRedirectsWithoutHosts(t *testing.T) {
	private := []string{"inner.test", "127.0.0.1", "[::1]", "0.0.0.0", "10.1.2.3", "[::ffff:192.168.0.1]", "100.64.0.1"}
	linkLocal := []string{"link.test", "169.254.0.1", "[fe80::1%25eth0]", "[::ffff:169.254.0.1]", "[64:ff9b::a9fe:1]", "[fd00:ec2::254]"}
	for _, proxied := range []bool{false, true} {
		for from, c := range map[string]struct{ allowed, refused []string }{
			"http://public.test/?to=":                        {[]string{"93.184.216.36", "public.test/b"}, slices.Concat(private, linkLocal)},
			"http://home.test/?to=":                          {append(private, "public.test"), linkLocal},
			"http://home.test/?to=http://public.test/%3Fto=": {nil, private[:2]},
		} {
			for _, to := range slices.Concat(c.allowed, c.refused) {
				var requests atomic.Int32
				n, client := newInternet(t, func(w http.ResponseWriter, r *http.Request) { requests.Add(1); redirect(w, r) })
				if proxied {
					client = NewClient(Network{Dial: n.dial, Lookup: n.lookup, Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: "proxy.test"})})
				}
				_, err := client.Do(t.Context(), get(t, from+url.QueryEscape("http://"+to)))
				hops := int32(strings.Count(from, "to="))
				if slices.Contains(c.allowed, to) && err != nil {
					t.Errorf("proxied %v, %s%s: %v", proxied, from, to, err)
				} else if slices.Contains(c.refused, to) && (failure.Classify(err).Class != failure.Invalid || requests.Load() != hops || len(n.dials()) > int(hops)) {
					t.Errorf("proxied %v, %s%s: %d requests, dialled %v, %v", proxied, from, to, requests.Load(), n.dials(), err)
				}
			}
		}
	}
}

func TestANameThatTurnsPrivateAfterItsRedirect(t *testing.T) {
	n, _ := newInternet(t, redirect)
	client := NewClient(Network{Dial: n.dial, Proxy: noProxy, Lookup: func(context.Context, string, string) ([]netip.Addr, error) {
		return []netip.Addr{netip.MustParseAddr("10.0.0.1")}, nil
	}})
	if _, err := client.Do(t.Context(), get(t, "http://public.test/?to=/b")); err == nil || len(n.dials()) != 1 {
		t.Errorf("dialled %v, %v", n.dials(), err)
	}
}

// A provider that redirects a POST has seen it, and often acted on it.
func TestAFailedRedirectDoesNotProveThatNothingHappened(t *testing.T) {
	for _, query := range []string{"status=303&to=/missing", "status=303&to=http://inner.test", "status=302&to=/b"} {
		_, client := newInternet(t, redirect)
		r := get(t, "http://public.test/?"+query, "public")
		r.Method = http.MethodPost
		_, err := client.Do(t.Context(), r)
		if c := failure.Classify(err); c.Outcome != failure.MayHaveHappened || c.Status != 0 {
			t.Errorf("%s: %+v", query, c)
		}
	}
}

func TestAFailedDialProvesThatNothingHappened(t *testing.T) {
	client := NewClient(Network{Dial: func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("no route") }})
	_, err := client.Do(t.Context(), get(t, "http://api.test/secret-path"))
	if c := failure.Classify(err); c.Class != failure.Transient || c.Outcome != failure.DidNotHappen || strings.Contains(err.Error(), "secret-path") {
		t.Errorf("%+v", c)
	}
}

func TestThousandsOfCallsKeepTheirConnections(t *testing.T) {
	for once, calls := range map[bool]int{false: 2100, true: 100} {
		synctest.Test(t, func(t *testing.T) {
			// The clock moves only when every call is in flight.
			n, client := newInternet(t, func(w http.ResponseWriter, _ *http.Request) { time.Sleep(time.Millisecond); fmt.Fprint(w, "ok") })
			r := get(t, "http://api.test")
			r.Once = once
			for range 2 {
				var wave sync.WaitGroup
				for range calls {
					wave.Go(func() {
						if _, err := client.Do(t.Context(), r); err != nil {
							t.Error(err)
						}
					})
				}
				wave.Wait()
			}
			if dials := len(n.dials()); dials != calls {
				t.Errorf("once %v: %d connections for %d calls at a time", once, dials, calls)
			}
		})
	}
}

func TestAnAtMostOnceCallAvoidsAConnectionThatMayBeClosing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, client := newInternet(t, redirect)
		r := get(t, "http://api.test")
		r.Once = true
		for range 2 {
			if _, err := client.Do(t.Context(), r); err != nil {
				t.Fatal(err)
			}
			time.Sleep(2 * time.Second)
		}
		if len(n.dials()) != 2 {
			t.Error(n.dials())
		}
	})
}
