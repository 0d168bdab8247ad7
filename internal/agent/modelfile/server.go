package modelfile

import (
	"context"
	"encoding/json"

	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/internal/agent"
	"github.com/cairn/cairn/internal/agent/mcp"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graphfile"
)

var serverKeys = []string{"url", "headers", "allow", "prefix", "effect", "read_only", "retry", "timeout", "uses"}

func compileServer(c *graphfile.Compiler, n *yaml.Node) []agent.Tool {
	f := c.Fields(n, "an MCP server", serverKeys...)
	server := &agent.MCP{
		Prefix: c.String(f.Get("prefix")), ReadOnly: c.Bool(f.Get("read_only")),
		Node: graph.Node{Retry: c.Retry(f.Get("retry")), Timeout: c.Duration(f.Get("timeout")), Uses: c.Uses(f.Get("uses"))},
	}
	for _, name := range c.List(f.Get("allow")) {
		server.Allow = append(server.Allow, c.String(name))
	}
	url, effect := f.Need("url"), effectOf(c, f)
	if effect == nil {
		effect = mode(string(graph.AtMostOnce), n)
	}
	checkMode(c, effect)
	if c.Failed() {
		return nil
	}
	c = c.Using(server.Node.Uses)
	_, list := c.Remote(url, f.Get("headers"), nil)
	address, call := c.With("$args").Remote(url, f.Get("headers"), effect)
	server.URL = address
	server.List = func(ctx context.Context, t *graph.Try, send mcp.Send) (json.RawMessage, error) {
		if c.StandIn() != nil {
			send = listStandIn(server.Allow)
		}
		return list(ctx, toolScope(ctx, t, nil), "", send)
	}
	server.Call = func(ctx context.Context, t *graph.Try, args json.RawMessage, send mcp.Send) (json.RawMessage, error) {
		if c.StandIn() != nil {
			send = callStandIn(c.StandIn(), args)
		}
		return call(ctx, toolScope(ctx, t, args), "call", send)
	}
	tools, err := server.Tools()
	if err != nil {
		c.Failf(n, "%v", err)
	}
	checkKey(c, effect, len(tools))
	return tools
}

// checkMode refuses the modes that need the server to know a key.
func checkMode(c *graphfile.Compiler, effect *yaml.Node) {
	words := []*yaml.Node{effect}
	if effect.Kind == yaml.MappingNode {
		words = effect.Content
	}
	for _, word := range words {
		if word.Value == string(graph.Keyed) || word.Value == string(graph.Reconcile) {
			c.Failf(word, "MCP has no idempotency keys, so the effect is at_most_once or repeatable")
		}
	}
}

// checkKey refuses a business key that several tools would share, since one's result would stand in for another's call.
func checkKey(c *graphfile.Compiler, effect *yaml.Node, tools int) {
	for i := 0; i < len(effect.Content); i += 2 {
		if effect.Content[i].Value == "key" && tools > 1 {
			c.Failf(effect.Content[i], "a business key is for one tool; list the server again with only that one in allow")
		}
	}
}
