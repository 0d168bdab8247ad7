// Package outbound makes the HTTP calls of graph files: each sent once, to
// allowed hosts only, with a classified error that holds no URL.
package outbound

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/egress"
	"github.com/cairn/cairn/internal/base/httppool"
	"github.com/cairn/cairn/internal/base/httpurl"
	"github.com/cairn/cairn/internal/graphfile/reply"
	"github.com/cairn/cairn/internal/telemetry/tracing"
)

const maxRedirects = 10

// Client is safe for concurrent use.
type Client struct {
	network Network
	lanes   map[lane]*httppool.Transport
}

// NewClient returns a client with connection pools of its own.
func NewClient(n Network) *Client {
	if n.Dial == nil {
		n.Dial = (&net.Dialer{Timeout: dialLimit}).DialContext
	}
	if n.Lookup == nil {
		n.Lookup = net.DefaultResolver.LookupNetIP
	}
	if n.Proxy == nil {
		n.Proxy = http.ProxyFromEnvironment
	}
	c := &Client{network: n, lanes: map[lane]*httppool.Transport{}}
	for r := anywhere; r <= fromPrivate; r++ {
		for _, l := range []lane{{r, false}, {r, true}} {
			c.lanes[l] = httppool.New(func() *http.Transport { return n.transport(l) })
		}
	}
	return c
}

// Request is one call.
type Request struct {
	Method string
	URL    *url.URL
	Header http.Header
	Body   []byte

	// Hosts holds redirects that leave the first host, and URL itself unless it is
	// Trusted. With no Hosts, a redirect is held by the address that it came from.
	Hosts   *Hosts
	Trusted bool
	// SecretHeaders and a SecretBody do not follow a redirect to another origin.
	SecretHeaders []string
	SecretBody    bool
	// Once marks a call that must never arrive twice.
	Once bool
	// Limit is the size of the largest reply.
	Limit    int
	Room     reply.Room
	Statuses reply.Statuses

	reach reach
}

// Do returns a reply whose status is no failure. Its body is still in its Content-Encoding.
func (c *Client) Do(ctx context.Context, r Request) (reply.Reply, error) {
	acted := false // the server has handled the call, and sent us elsewhere for the result
	for redirects := 0; ; redirects++ {
		got, peer, err := c.send(ctx, r)
		if err == nil && !r.redirectedBy(got) {
			if err = r.Statuses.Judge(got); err == nil {
				return got, nil
			}
		}
		if err == nil {
			if r.Hosts == nil && r.reach != fromPublic {
				r.reach = c.network.reachAfter(ctx, r.URL.Hostname(), peer)
			}
			acted = acted || !r.reads() && !keepsMethod(got)
			r, err = r.follow(got)
		}
		if err == nil && redirects == maxRedirects {
			err = failure.New(failure.Invalid, fmt.Sprintf("more than %d redirects", maxRedirects))
		}
		if err != nil && acted {
			// The status is not the call's own, and a 404 or 409 would be misread as such.
			return got, &failure.Error{Class: failure.Classify(err).Class, Message: "the call was redirected, and its result could not be fetched", Outcome: failure.MayHaveHappened, Err: err}
		} else if err != nil {
			return got, err
		}
	}
}

func (r Request) reads() bool { return r.Method == http.MethodGet || r.Method == http.MethodHead }

func keepsMethod(r reply.Reply) bool {
	return r.Status == http.StatusTemporaryRedirect || r.Status == http.StatusPermanentRedirect
}

func (r Request) redirectedBy(got reply.Reply) bool {
	return got.Header.Get("Location") != "" && r.Statuses.Stated(got.Status) == "" &&
		(keepsMethod(got) || got.Status >= http.StatusMovedPermanently && got.Status <= http.StatusSeeOther)
}

// follow returns the request that a redirect asks for.
func (r Request) follow(redirect reply.Reply) (Request, error) {
	to, err := r.URL.Parse(redirect.Header.Get("Location"))
	if err == nil {
		to, err = httpurl.Parse(to.String())
	}
	if err != nil {
		return r, failure.New(failure.Invalid, "redirected to a URL that is not valid")
	}
	r.Header = r.Header.Clone()
	switch {
	case r.reads() || keepsMethod(redirect):
	case redirect.Status == http.StatusSeeOther:
		r.Method, r.Body, r.SecretBody = http.MethodGet, nil, false
		r.Header.Del("Content-Type")
		r.Header.Del("Idempotency-Key")
	default:
		// Browsers would send a GET, whose 200 would pass for the effect's success.
		return r, failure.New(failure.Invalid, fmt.Sprintf("HTTP %d would turn the %s into a GET; call the final URL", redirect.Status, r.Method))
	}
	if !staysHome(r.URL, to) {
		if r.SecretBody {
			return r, failure.New(failure.Invalid, "redirected to another host with a body that holds env values")
		}
		r.Trusted = r.Trusted && r.Hosts == nil
		for _, name := range append([]string{"Authorization", "Cookie", "Host"}, r.SecretHeaders...) {
			r.Header.Del(name)
		}
	}
	r.URL = to
	return r, nil
}

// staysHome reports whether to has from's origin, or is its move to https.
func staysHome(from, to *url.URL) bool {
	same := from.Scheme == to.Scheme && portOf(from) == portOf(to)
	upgrade := to.Scheme == "https" && portOf(from) == "80" && portOf(to) == "443"
	return (same || upgrade) && strings.EqualFold(from.Hostname(), to.Hostname())
}

// send makes one request and reads its reply. peer is the address that answered, unless a proxy did.
func (c *Client) send(ctx context.Context, r Request) (got reply.Reply, peer *net.TCPAddr, err error) {
	if err := egress.Of(ctx)(r.URL); err != nil {
		return got, nil, err
	}
	p := &progress{}
	request, err := r.build(httptrace.WithClientTrace(context.WithValue(ctx, progressKey{}, p), &httptrace.ClientTrace{
		GotConn: func(info httptrace.GotConnInfo) {
			address, _ := info.Conn.RemoteAddr().(*net.TCPAddr)
			p.peer.Store(address)
			p.connected.Store(true)
		},
		WroteHeaders: func() { p.sent.Store(true) },
	}))
	if err != nil {
		return got, nil, err
	}
	l := lane{r.reach, r.Once}
	proxy, _ := c.network.Proxy(request) // the transport reports a bad setting
	switch {
	case !r.Trusted && !r.Hosts.Lists(r.URL):
		if l.reach = publicHosts; !r.Hosts.public {
			return got, nil, refused(fmt.Errorf("%s is not listed", r.URL.Host))
		}
	case r.reach != anywhere && proxy != nil:
		if err := c.network.checkForProxy(ctx, r.reach, r.URL.Hostname()); err != nil {
			return got, nil, err
		}
		l.reach = anywhere
	}
	response, err := c.roundTrip(l, request)
	if err != nil {
		return got, nil, broken(err, p.connected.Load())
	}
	defer response.Body.Close()
	if proxy == nil {
		peer = p.peer.Load()
	}
	got, err = r.read(response)
	return got, peer, err
}

func (c *Client) roundTrip(l lane, request *http.Request) (*http.Response, error) {
	if c.network.standIn == nil {
		return c.lanes[l].RoundTrip(request)
	}
	if l.reach != anywhere { // nothing is dialled, as with a proxy, so the dialer's guard would not see it
		if err := c.network.checkForProxy(request.Context(), l.reach, request.URL.Hostname()); err != nil {
			return nil, err
		}
	}
	return c.network.standIn.RoundTrip(request)
}

func (r Request) build(ctx context.Context) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, r.Method, r.URL.String(), bytes.NewReader(r.Body))
	if err != nil {
		return nil, failure.New(failure.Invalid, "the URL is malformed")
	}
	request.Header = r.Header.Clone()
	if parent := tracing.Parent(ctx); parent != "" && r.Header.Get(tracing.Header) == "" {
		request.Header.Set(tracing.Header, parent)
	}
	if host := r.Header.Get("Host"); host != "" {
		request.Host = host
	}
	if user := r.URL.User; user != nil && r.Header.Get("Authorization") == "" {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	// A range of a compressed body cannot be read.
	if r.Header.Get("Accept-Encoding") == "" && r.Header.Get("Range") == "" && r.Method != http.MethodHead {
		request.Header.Set("Accept-Encoding", "gzip")
	}
	return request, nil
}

func (r Request) read(response *http.Response) (got reply.Reply, err error) {
	got = reply.Reply{Status: response.StatusCode, Header: response.Header, URL: r.URL}
	if !r.Statuses.Accepts(got.Status) {
		got.Body, _ = io.ReadAll(io.LimitReader(response.Body, reply.ErrorBytes)) // the status is what counts
		return got, nil
	}
	if response.ContentLength > int64(r.Limit) && r.Method != http.MethodHead {
		return got, reply.TooLarge(fmt.Sprint(response.ContentLength), r.Limit)
	}
	if got.Body, err = reply.ReadAll(response.Body, response.ContentLength, r.Limit, r.Room); err != nil {
		return got, broken(err, true)
	}
	if len(got.Body) > r.Limit {
		return got, reply.TooLarge(fmt.Sprint("over ", r.Limit), r.Limit)
	}
	return got, nil
}

// broken classifies a transport's error. Many of net/http's have no type.
func broken(err error, connected bool) error {
	if own, ok := errors.AsType[*failure.Error](err); ok {
		return own
	}
	c := failure.Classify(err)
	if c.Class == failure.Unclassified || c.Class == failure.Transient {
		c.Class, c.Message = failure.Transient, "connection lost"
		if !connected {
			c.Message = "could not connect"
		}
	}
	if c.Outcome = failure.MayHaveHappened; !connected {
		c.Outcome = failure.DidNotHappen
	}
	return &c
}
