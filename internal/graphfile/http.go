package graphfile

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graphfile/outbound"
	"github.com/cairn/cairn/internal/graphfile/reply"
	"github.com/cairn/cairn/internal/graphfile/vault"
)

var httpKeys = []string{"method", "url", "query", "headers", "body", "form", "text", "bytes", "response", "statuses", "sign"}

// HTTP compiles an http request and its effect, which may be nil for a GET or HEAD.
// The Call gives the reply's body, and has no time limit but its context's.
func (c *Compiler) HTTP(spec, effect *yaml.Node) Call {
	return c.http(spec, effect, &needs{result: true}).asCall
}

func (c *Compiler) http(spec, effect *yaml.Node, needs *needs) *call {
	call := c.call(spec, effect, needs, (*Compiler).httpRequest)
	if method := c.method(c.httpFields(spec)); effect == nil && method != http.MethodGet && method != http.MethodHead {
		c.Failf(spec, "a %s must state its effect, beside http; add %s", method, effectHint)
	}
	return call
}

// httpFields takes a bare URL for a GET.
func (c *Compiler) httpFields(n *yaml.Node) Fields {
	if n.Kind == yaml.ScalarNode {
		n = &yaml.Node{Kind: yaml.MappingNode, Line: n.Line, Content: []*yaml.Node{{Value: "url"}, n}}
	}
	return c.Fields(n, "http", httpKeys...)
}

func (c *Compiler) method(f Fields) string {
	n := f.Get("method")
	if n != nil {
		upper := *n
		upper.Value = strings.ToUpper(n.Value)
		n = &upper
	}
	return cmp.Or(c.Choice(n, "an HTTP method", "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY"), http.MethodGet)
}

// httpTemplate is a compiled http request.
type httpTemplate struct {
	*common
	base    outbound.Request
	target  urlTemplate
	query   *Value
	headers headers
	body    body
	signers signers
}

func (c *Compiler) httpRequest(n *yaml.Node) request {
	f, firstUse := c.httpFields(n), len(c.envUses)
	h := &httpTemplate{
		common: c.common, target: c.url(f.Need("url")), query: c.object(asWritten(f.Get("query")), "query"),
		headers: c.headers(f.Get("headers")), body: c.body(f),
	}
	c.sentTo(h.target.origin, firstUse)
	h.signers = c.signers(f.Get("sign"))
	h.base = outbound.Request{Method: c.method(f), Hosts: c.hosts, Trusted: h.target.trusted, SecretBody: h.body.hasEnv, Statuses: c.statuses(f.Get("statuses"))}
	f.onlyWith(f.Get("method") != nil, "a method, such as method: POST", "body", "form", "text", "bytes")
	for _, header := range h.headers {
		if header.value.hasEnv {
			h.base.SecretHeaders = append(h.base.SecretHeaders, header.name)
		}
	}
	return request{
		prepare: h.prepare, statuses: h.base.Statuses, form: c.form(f.Get("response")), authorized: h.headers.has("Authorization"),
		meaning: []renderer{
			func(context.Context, *Scope) ([]byte, error) { return []byte(h.base.Method), nil },
			func(ctx context.Context, s *Scope) ([]byte, error) { return h.query.Render(ctx, s) },
			h.target.text.bytes, h.headers.find(keyHeader).bytes, h.body.meaning,
		},
		shown: shown{kind: "http", method: h.base.Method, target: h.target.text, query: h.query, body: h.body},
	}
}

// sentTo notes where the values of env go that a request has read.
func (c *Compiler) sentTo(origin string, firstUse int) {
	for _, use := range c.envUses[firstUse:] {
		use.SentTo(origin)
	}
}

func (h *httpTemplate) prepare(ctx context.Context, s *Scope) (_ prepared, err error) {
	r := h.base
	r.Limit, r.Header = s.Try.Limits.StateBytes, http.Header{"User-Agent": {"cairn"}}
	if r.URL, s, err = h.locate(ctx, s); err != nil {
		return prepared{}, err
	}
	s.secrets.Opened = false // a redirect takes nothing from the URL
	if err := h.headers.render(ctx, s, r.Header.Set); err != nil {
		return prepared{}, err
	}
	if s.secrets.Opened {
		r.SecretHeaders = slices.Collect(maps.Keys(r.Header))
	}
	declared := r.Header.Get("Content-Type")
	if r.Body, err = h.body.render(ctx, s, declared); err != nil {
		return prepared{}, err
	}
	if r.SecretBody = r.SecretBody || s.secrets.Opened && len(r.Body) > 0; declared == "" && h.body.contentType != "" {
		r.Header.Set("Content-Type", h.body.contentType)
	}
	if s.token != nil && !r.Trusted && !r.Hosts.Lists(r.URL) {
		return prepared{}, &failure.Error{Class: failure.Invalid, Message: "a token goes only to a host that hosts lists by name", Err: fmt.Errorf("%s is not listed", r.URL.Host)}
	} else if s.token != nil {
		r.Header.Set("Authorization", s.token.Authorization)
	}
	sign, err := h.signers.prepare(ctx, s)
	return prepared{s.secrets, func(ctx context.Context, d delivery) (reply.Reply, error) {
		if r.Once, r.Room = d.once, d.room; d.sendsKey && r.Header.Get(keyHeader) == "" {
			r.Header.Set(keyHeader, d.key)
		}
		sign(r.Header, d.key, time.Now(), r.Body) // the receiver compares it with its own clock, which no run in memory moves
		return h.client.Do(ctx, r)
	}}, err
}

// locate renders the URL, and returns the scope for a request to it.
func (h *httpTemplate) locate(ctx context.Context, s *Scope) (*url.URL, *Scope, error) {
	u, err := h.target.render(ctx, s)
	if err != nil {
		return nil, nil, err
	}
	// Which secrets may go into the URL is known only once its host is.
	origin := vault.Origin(u)
	if s = s.toward(origin, &h.vault); vault.Sealed(u.String()) {
		link := *s
		link.fetchesLink = h.base.Method == http.MethodGet && h.base.Hosts.Lists(u)
		if u, err = h.target.render(ctx, &link); err != nil {
			return nil, nil, err
		}
	}
	more, err := renderForm(ctx, s, h.query, "query")
	if more != "" {
		u.RawQuery = strings.Trim(u.RawQuery+"&"+more, "&")
	}
	return u, s, err
}
