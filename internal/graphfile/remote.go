package graphfile

import (
	"context"
	"encoding/json"
	"net/http"

	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/internal/graphfile/reply"
)

// Send is a request that another package makes over HTTP, with some headers. It gives JSON.
type Send = func(context.Context, http.Header) (json.RawMessage, error)

// RemoteCall makes a Send as an http request is made: under its effect, with its dependency's token, and with no secret in its result.
type RemoteCall func(ctx context.Context, s *Scope, name string, send Send) (json.RawMessage, error)

type sendKey struct{}

// Remote compiles the way to a server whose protocol another package speaks. Its URL is fixed at load, and effect may be nil.
func (c *Compiler) Remote(url, headers, effect *yaml.Node) (address string, _ RemoteCall) {
	address = c.Setting(url)
	k := c.call(url, effect, &needs{result: true}, func(c *Compiler, _ *yaml.Node) request {
		firstUse := len(c.envUses)
		target, headers := c.url(url), c.headers(headers)
		c.sentTo(target.origin, firstUse)
		return request{form: reply.JSON, authorized: headers.has("Authorization"), prepare: func(ctx context.Context, s *Scope) (prepared, error) {
			s, header := s.toward(target.origin, &c.vault), http.Header{"User-Agent": {"cairn"}}
			if s.token != nil {
				header.Set("Authorization", s.token.Authorization)
			}
			return prepared{s.secrets, func(ctx context.Context, _ delivery) (reply.Reply, error) {
				body, err := ctx.Value(sendKey{}).(Send)(ctx, header)
				return reply.Reply{Status: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: body}, err
			}}, headers.render(ctx, s, header.Set)
		}}
	})
	return address, func(ctx context.Context, s *Scope, name string, send Send) (json.RawMessage, error) {
		return k.asCall(context.WithValue(ctx, sendKey{}, send), s, name)
	}
}
