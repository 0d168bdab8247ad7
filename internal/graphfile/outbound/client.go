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
	"github.com/cairn/cairn/internal/telemetry/tracing"
)

const (
	maxRedirects = 10
	errorBytes   = 64 << 10
)

// Client is safe for concurrent use.
type Client struct{ lanes map[lane]*http.Transport }

// NewClient returns a client with connection pools of its own.
func NewClient(n Network) *Client {
	if n.Dial == nil {
		n.Dial = (&net.Dialer{Timeout: dialLimit}).DialContext
	}
	if n.Lookup == nil {
		n.Lookup = net.DefaultResolver.LookupNetIP
	}
	c := &Client{lanes: map[lane]*http.Transport{}}
	for _, l := range []lane{{false, false}, {false, true}, {true, false}, {true, true}} {
		c.lanes[l] = n.transport(l)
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
	// Trusted. With no Hosts, a redirect may lead anywhere.
	Hosts   *Hosts
	Trusted bool
	// SecretHeaders and a SecretBody do not follow a redirect to another origin.
	SecretHeaders []string
	SecretBody    bool
	// Once marks a call that must never arrive twice.
	Once bool
	// Limit is the size of the largest reply.
	Limit int
}

// ParseURL accepts an absolute http or https URL. Its error does not quote the text.
func ParseURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil && strings.Contains(text, "://"):
		return nil, errors.New("the URL is malformed")
	case err != nil || u.Scheme != "http" && u.Scheme != "https":
		return nil, errors.New("the URL must begin with http:// or https://")
	case u.Hostname() == "":
		return nil, errors.New("the URL has no host")
	}
	return u, nil
}

// Do returns the body of a 2xx reply.
func (c *Client) Do(ctx context.Context, r Request) ([]byte, error) {
	acted := false // the server has handled the call, and sent us elsewhere for the result
	for redirects := 0; ; redirects++ {
		reply, err := c.send(ctx, r)
		if err == nil && !reply.redirects() {
			if err = failure.HTTP(reply.status, reply.header, reply.body); err == nil {
				return reply.body, nil
			}
		}
		if err == nil {
			acted = acted || !r.reads() && !reply.keepsMethod()
			r, err = r.follow(reply)
		}
		if err == nil && redirects == maxRedirects {
			err = failure.New(failure.Invalid, fmt.Sprintf("more than %d redirects", maxRedirects))
		}
		if err != nil && acted {
			// The status is not the call's own, and a 404 or 409 would be misread as such.
			return nil, &failure.Error{Class: failure.Classify(err).Class, Message: "the call was redirected, and its result could not be fetched", Outcome: failure.MayHaveHappened, Err: err}
		} else if err != nil {
			return nil, err
		}
	}
}

func (r Request) reads() bool { return r.Method == http.MethodGet || r.Method == http.MethodHead }

type reply struct {
	status int
	header http.Header
	body   []byte
}

func (r reply) keepsMethod() bool {
	return r.status == http.StatusTemporaryRedirect || r.status == http.StatusPermanentRedirect
}

func (r reply) redirects() bool {
	return r.header.Get("Location") != "" && (r.keepsMethod() || r.status >= http.StatusMovedPermanently && r.status <= http.StatusSeeOther)
}

// follow returns the request that a redirect asks for.
func (r Request) follow(redirect reply) (Request, error) {
	to, err := r.URL.Parse(redirect.header.Get("Location"))
	if err == nil {
		to, err = ParseURL(to.String())
	}
	if err != nil {
		return r, failure.New(failure.Invalid, "redirected to a URL that is not valid")
	}
	r.Header = r.Header.Clone()
	switch {
	case r.reads() || redirect.keepsMethod():
	case redirect.status == http.StatusSeeOther:
		r.Method, r.Body, r.SecretBody = http.MethodGet, nil, false
		r.Header.Del("Content-Type")
		r.Header.Del("Idempotency-Key")
	default:
		// Browsers would send a GET, whose 200 would pass for the effect's success.
		return r, failure.New(failure.Invalid, fmt.Sprintf("HTTP %d would turn the %s into a GET; call the final URL", redirect.status, r.Method))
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

// send makes one request and reads its reply.
func (c *Client) send(ctx context.Context, r Request) (reply, error) {
	guarded := !r.Trusted && !r.Hosts.lists(r.URL)
	if guarded && !r.Hosts.public {
		return reply{}, refused(fmt.Errorf("%s is not listed", r.URL.Host))
	}
	p := &progress{}
	ctx = httptrace.WithClientTrace(context.WithValue(ctx, progressKey{}, p), &httptrace.ClientTrace{
		GotConn:      func(httptrace.GotConnInfo) { p.connected.Store(true) },
		WroteHeaders: func() { p.sent.Store(true) },
	})
	request, err := http.NewRequestWithContext(ctx, r.Method, r.URL.String(), bytes.NewReader(r.Body))
	if err != nil {
		return reply{}, failure.New(failure.Invalid, "the URL is malformed")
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
	response, err := c.lanes[lane{guarded, r.Once}].RoundTrip(request)
	if err != nil {
		return reply{}, broken(err, p.connected.Load())
	}
	defer response.Body.Close()

	got := reply{status: response.StatusCode, header: response.Header}
	if got.status >= 300 {
		got.body, _ = io.ReadAll(io.LimitReader(response.Body, errorBytes)) // the status is what counts
		return got, nil
	}
	if response.ContentLength > int64(r.Limit) && r.Method != http.MethodHead {
		return got, TooLarge(fmt.Sprint(response.ContentLength), r.Limit)
	}
	if got.body, err = io.ReadAll(io.LimitReader(response.Body, int64(r.Limit)+1)); err != nil {
		return got, broken(err, true)
	}
	if len(got.body) > r.Limit {
		return got, TooLarge(fmt.Sprint("over ", r.Limit), r.Limit)
	}
	return got, nil
}

// TooLarge is the error for a reply over the limit. The call itself went through.
func TooLarge(size string, limit int) error {
	message := fmt.Sprintf("the reply is %s bytes; the limit is %d", size, limit)
	return &failure.Error{Class: failure.Invalid, Message: message, Outcome: failure.MayHaveHappened}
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
