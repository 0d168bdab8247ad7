// Package modelfile adds the node kinds model and agent to graph files. It
// stands apart so that package graphfile does not link the providers' SDKs.
package modelfile

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/internal/agent"
	"github.com/cairn/cairn/internal/agent/llm"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graphfile"
)

var (
	providerKeys = []string{"api", "model", "url", "key", "headers", "max_tokens", "params"}
	fallbackKeys = slices.Concat(providerKeys, []string{"uses"})
	modelKeys    = slices.Concat(providerKeys, []string{"fallback", "system", "messages", "prompt", "files", "schema", "stream", "retry_streamed"})
	agentKeys    = slices.Concat(modelKeys, []string{"tools", "mcp", "limits", "summarize"})
)

// Kinds returns the value for [graphfile.Options.Kinds].
func Kinds() map[string]graphfile.Kind {
	return map[string]graphfile.Kind{"model": compileModel, "agent": compileAgent}
}

func compileModel(c *graphfile.Compiler, n *yaml.Node, node *graph.Node) graphfile.Action {
	return install(c, n, fields(c, n, "model", modelKeys), node, agent.Spec{})
}

func compileAgent(c *graphfile.Compiler, n *yaml.Node, node *graph.Node) graphfile.Action {
	f := fields(c, n, "agent", agentKeys)
	limits := c.Fields(f.Get("limits"), "an agent's limits", "turns", "tokens")
	spec := agent.Spec{Turns: c.Int(limits.Get("turns"), 1), Tokens: c.Int(limits.Get("tokens"), 1)}
	if summarize := f.Get("summarize"); summarize != nil && summarize.Kind == yaml.MappingNode {
		spec.Summarize, spec.SummarizeAfter = true, c.Int(c.Fields(summarize, "summarize", "after").Need("after"), 1)
	} else {
		spec.Summarize = c.Bool(summarize)
	}
	for name, tool := range c.Pairs(f.Get("tools"), "tools") {
		spec.Tools = append(spec.Tools, compileTool(c, name, tool))
	}
	for _, server := range c.List(f.Get("mcp")) {
		spec.Tools = append(spec.Tools, compileServer(c, server)...)
	}
	if len(spec.Tools) == 0 {
		c.Failf(n, "an agent needs tools or mcp; use a model node for a lone call")
	}
	return install(c, n, f, node, spec)
}

func fields(c *graphfile.Compiler, n *yaml.Node, kind string, keys []string) graphfile.Fields {
	for key := range c.Pairs(n, kind) {
		switch key.Value {
		case "uses", "retry", "timeout", "set", "next":
			c.Failf(key, "%q belongs to the node, so indent it less", key.Value)
		case "temperature", "top_p", "thinking", "reasoning_effort":
			c.Failf(key, "%q belongs under params", key.Value)
		}
	}
	return c.Fields(n, kind, keys...)
}

func install(c *graphfile.Compiler, n *yaml.Node, f graphfile.Fields, node *graph.Node, spec agent.Spec) graphfile.Action {
	spec.Providers = []agent.Provider{provider(c, n, f)}
	for _, fallback := range c.List(f.Get("fallback")) {
		spec.Providers = append(spec.Providers, provider(c, fallback, c.Fields(fallback, "a fallback", fallbackKeys...)))
	}
	retry := f.Get("retry_streamed")
	spec.Stream, spec.StreamOnce = c.Bool(f.Get("stream")), retry != nil && !c.Bool(retry)
	if spec.Stream {
		c.Streams(f.Get("stream"))
	}
	if c.Bool(retry) && !spec.Stream {
		c.Failf(retry, `"retry_streamed" goes only with stream: true`)
	}
	c.NotForUndo("messages")
	spec.Answer, spec.Redact = shape(c, f.Get("schema")), c.Redact
	if f.Get("messages") == nil && f.Get("files") == nil {
		f.Need("prompt")
	}
	system, prompt, messages, files := c.Text(f.Get("system")), c.Text(f.Get("prompt")), list(c, f, "messages"), list(c, f, "files")
	if c.Failed() {
		return nil
	}
	run, err := agent.Install(node, spec)
	if err != nil {
		c.Failf(n, "%v", err)
	}
	return func(ctx context.Context, s *graphfile.Scope) (_ json.RawMessage, err error) {
		var in agent.Input
		if in.System, err = system.Render(ctx, s); err != nil {
			return nil, err
		}
		if in.Prompt, err = prompt.Render(ctx, s); err != nil {
			return nil, err
		}
		if in.Messages, err = messages.Render(ctx, s); err != nil {
			return nil, err
		}
		if in.Files, err = files.Render(ctx, s); err != nil {
			return nil, err
		}
		return run(context.WithValue(ctx, scopeKey{}, s), s.Try, in)
	}
}

// list compiles a list, or an expression that gives one.
func list(c *graphfile.Compiler, f graphfile.Fields, key string) *graphfile.Value {
	n := f.Get(key)
	if n != nil && n.Kind != yaml.SequenceNode && !strings.HasPrefix(strings.TrimSpace(n.Value), "${") {
		c.Failf(n, "%s takes a list, or an expression that gives one, such as ${.%[1]s}", key)
	}
	return c.Value(n)
}

// toolScope has the agent node's state and variables, with the effects and questions of a try of the inner graph.
func toolScope(ctx context.Context, t *graph.Try, args json.RawMessage) *graphfile.Scope {
	s := ctx.Value(scopeKey{}).(*graphfile.Scope).With("$args", args)
	s.Try = t
	return s
}

// scopeKey finds the scope of the agent node, in which its tools' templates run.
type scopeKey struct{}

func provider(c *graphfile.Compiler, n *yaml.Node, f graphfile.Fields) agent.Provider {
	config := llm.Config{
		API: c.Choice(f.Need("api"), "an API", llm.APIs()...), Model: c.Setting(f.Need("model")),
		URL: c.Setting(f.Get("url")), Key: c.Under("key").Setting(f.Get("key")), MaxTokens: c.Int(f.Get("max_tokens"), 1),
		Headers: map[string]string{}, Params: map[string]json.RawMessage{},
	}
	switch url := f.Get("url"); {
	case url == nil:
		f.Need("key")
	case c.WithoutEnv() && strings.Contains(url.Value, "${"):
		config.URL = "http://unknown.invalid"
	case config.URL == "":
		c.Failf(url, "the URL is empty; leave the key out to call the maker's own API")
	}
	for name, value := range c.Pairs(f.Get("headers"), "headers") {
		config.Headers[name.Value] = strings.TrimSpace(c.Under(name.Value).Setting(value))
	}
	for name, value := range c.Pairs(f.Get("params"), "params") {
		if config.Params[name.Value] = c.JSON(value); strings.Contains(string(config.Params[name.Value]), "${") {
			c.Failf(value, "params are sent as they are written, and take no expressions")
		}
	}
	client, err := llm.New(config)
	if err != nil {
		c.Failf(n, "%v", err)
	} else if c.StandIn() != nil {
		client.StandIn(modelStandIn(c.StandIn(), config.Model))
	}
	return agent.Provider{Client: client, Uses: c.Uses(f.Get("uses"))}
}

func shape(c *graphfile.Compiler, n *yaml.Node) *agent.Shape {
	text := c.JSON(n)
	if n == nil || c.Failed() {
		return nil
	}
	compiled, err := agent.NewShape(text)
	if err != nil {
		c.Failf(n, "%v", err)
	}
	return compiled
}
