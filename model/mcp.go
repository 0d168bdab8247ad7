package model

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/internal/agent"
	"github.com/cairn/cairn/internal/agent/mcp"
	"github.com/cairn/cairn/internal/base/httpurl"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/typed"
)

// MCPServer is a Model Context Protocol server that speaks streamable HTTP.
type MCPServer[S any] struct {
	URL string
	// Headers may take a customer's own credentials from the state. Secrets among them are cut out of results and errors.
	Headers func(S) map[string]string
	// Allow names the tools that the agent may call. It is required.
	Allow []string
	// Prefix goes before each name, for servers whose names collide.
	Prefix string
	// Repeatable says that a repeat of any of the tools is harmless. Otherwise each call is an effect, made at most once.
	Repeatable bool
}

// MCP gives an agent the tools of an MCP server that [MCPServer.Allow] names. Their descriptions come from the server.
func MCP[S any](server MCPServer[S]) Tool[S] {
	return Tool[S]{name: strings.Join(server.Allow, ", "), server: &server}
}

func (s *MCPServer[S]) tools(node *graph.Node, readOnly bool) ([]agent.Tool, error) {
	if _, err := httpurl.Parse(s.URL); err != nil {
		return nil, errors.New("the MCP server's URL must start with http:// or https:// and a host")
	}
	m := &agent.MCP{URL: s.URL, Allow: s.Allow, Prefix: s.Prefix, Node: *node, ReadOnly: readOnly}
	m.List = func(ctx context.Context, _ *graph.Try, send mcp.Send) (json.RawMessage, error) {
		header, err := s.header(ctx)
		if err != nil {
			return nil, err
		}
		return send(ctx, header)
	}
	m.Call = func(ctx context.Context, t *graph.Try, _ json.RawMessage, send mcp.Send) (json.RawMessage, error) {
		header, err := s.header(ctx)
		if err != nil {
			return nil, err
		} else if (s.Repeatable || readOnly) && !t.Acted { // a call that is on record from before a deploy is settled as it was made
			return send(ctx, header)
		}
		return idempotency.Do(ctx, "call", func(ctx context.Context, _ string) (json.RawMessage, error) {
			return send(ctx, header)
		}, idempotency.AtMostOnce())
	}
	return m.Tools()
}

func (s *MCPServer[S]) header(ctx context.Context) (http.Header, error) {
	header := http.Header{"User-Agent": {"cairn"}}
	if s.Headers == nil {
		return header, nil
	}
	state, err := typed.Decode[S](agent.Owner(ctx).State)
	if err != nil {
		return nil, err
	}
	for name, value := range s.Headers(state) {
		if value = strings.TrimSpace(value); !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, failure.New(failure.Invalid, fmt.Sprintf("header %.60q has a character that HTTP does not allow", name))
		}
		header.Set(name, value)
	}
	return header, nil
}
