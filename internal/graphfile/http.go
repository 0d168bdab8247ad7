package graphfile

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/internal/graphfile/outbound"
)

var httpKeys = []string{"method", "url", "query", "headers", "body", "form", "text"}

// HTTP compiles an http request and its effect, which may be nil for a GET or HEAD.
// The Call has no time limit but its context's.
func (c *Compiler) HTTP(spec, effect *yaml.Node) Call {
	if spec == nil {
		return nil
	}
	call := c.call(spec, effect, (*Compiler).httpRequest)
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

func (c *Compiler) httpRequest(n *yaml.Node) request {
	f := c.httpFields(n)
	target, query := c.url(f.Need("url")), c.object(asWritten(f.Get("query")), "query")
	headers, body := c.headers(f.Get("headers")), c.body(f)
	base := outbound.Request{Method: c.method(f), Hosts: c.hosts, Trusted: target.trusted, SecretBody: body.secret}
	f.onlyWith(f.Get("method") != nil, "a method, such as method: POST", "body", "form", "text")
	for _, h := range headers {
		if h.value.secret {
			base.SecretHeaders = append(base.SecretHeaders, h.name)
		}
	}
	prepare := func(ctx context.Context, s *Scope) (_ sender, err error) {
		r := base
		r.Limit, r.Header = s.Try.Limits.StateBytes, http.Header{"User-Agent": {"cairn"}}
		if r.URL, err = target.render(ctx, s); err != nil {
			return nil, err
		}
		if query != nil {
			more, err := renderForm(ctx, s, query, "query")
			if err != nil {
				return nil, err
			}
			r.URL.RawQuery = strings.Trim(r.URL.RawQuery+"&"+more, "&")
		}
		if r.Body, err = body.render(ctx, s); err != nil {
			return nil, err
		}
		if body.contentType != "" {
			r.Header.Set("Content-Type", body.contentType)
		}
		if err := headers.render(ctx, s, r.Header.Set); err != nil {
			return nil, err
		}
		return func(ctx context.Context, d delivery) ([]byte, error) {
			if r.Once = d.once; d.key != "" && r.Header.Get(keyHeader) == "" {
				r.Header.Set(keyHeader, d.key)
			}
			return c.client.Do(ctx, r)
		}, nil
	}
	return request{prepare, []renderer{
		func(context.Context, *Scope) ([]byte, error) { return []byte(base.Method), nil },
		func(ctx context.Context, s *Scope) ([]byte, error) { return query.Render(ctx, s) },
		target.text.bytes, headers.find(keyHeader).bytes, body.render,
	}}
}
