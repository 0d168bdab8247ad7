package modelfile

import (
	"context"
	"encoding/json"
	"fmt"

	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/internal/agent"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graphfile"
)

var toolKeys = []string{"description", "args", "http", "nats", "task", "effect", "read_only", "ask", "graph", "version", "input", "fresh", "retry", "timeout", "uses", "was"}

// work is one try of a tool.
type work func(ctx context.Context, s *graphfile.Scope, args json.RawMessage) (json.RawMessage, error)

func compileTool(c *graphfile.Compiler, name, n *yaml.Node) agent.Tool {
	if err := agent.CheckToolName(name.Value); err != nil {
		c.Failf(name, "%v", err)
	}
	f := c.Fields(n, fmt.Sprintf("tool %q", name.Value), toolKeys...)
	node := &graph.Node{Name: name.Value, Retry: c.Retry(f.Get("retry")), Timeout: c.Duration(f.Get("timeout")), Uses: c.Uses(f.Get("uses"))}
	for _, old := range c.List(f.Get("was")) {
		node.Was = append(node.Was, c.Name(old))
	}
	run := compileWork(c.With("$args").Using(node.Uses), name, f, node)
	tool := agent.Tool{Node: node, Description: c.String(f.Need("description")), Args: shape(c, f.Get("args"))}
	if tool.ReadOnly = c.Bool(f.Get("read_only")); f.Get("read_only") == nil {
		tool.ReadOnly = f.Get("http") != nil && f.Get("effect") == nil // only a GET or a HEAD can do without one
	}
	if tool.Args == nil && f.Get("ask") != nil {
		tool.Args = agent.QuestionArgs()
	} else if tool.Args == nil {
		tool.Args = agent.NoArgs()
	}
	tool.Run = func(ctx context.Context, t *graph.Try, args json.RawMessage) (json.RawMessage, error) {
		return run(ctx, toolScope(ctx, t, args), args)
	}
	return tool
}

func compileWork(c *graphfile.Compiler, name *yaml.Node, f graphfile.Fields, node *graph.Node) work {
	kind, spec := f.OneOf("http", "nats", graph.TaskKind, "ask", "graph")
	if n := f.Get("effect"); n != nil && (kind == "ask" || kind == "graph") {
		c.Failf(n, `"effect" goes only with http, nats or task`)
	} else if n := f.Get("read_only"); n != nil && kind == "ask" {
		c.Failf(n, `"read_only" does not go with ask`)
	}
	for _, rule := range [][2]string{{"version", "graph"}, {"input", "graph"}, {"fresh", "graph"}} {
		if n := f.Get(rule[0]); n != nil && kind != rule[1] {
			c.Failf(n, "%q goes only with %s", rule[0], rule[1])
		}
	}
	switch kind {
	case "http":
		return named(c.HTTP(spec, effectOf(c, f)), "call") // part of the effect's key, so it can never change
	case "nats":
		return named(c.NATS(spec, effectOf(c, f)), "call")
	case graph.TaskKind:
		node.Kind = kind
		return named(c.Task(spec, effectOf(c, f)), "call")
	case "ask":
		return named(c.Ask(spec), "")
	case "graph":
		return subgraph(c.Subgraph(spec, f, node), c.Value(f.Get("input")))
	}
	c.Failf(name, "tool %q needs one of http, nats, task, ask and graph", name.Value)
	return nil
}

const repeatable = "repeatable"

// effectOf returns a tool's effect, or nil. One that only reads is harmless to repeat.
func effectOf(c *graphfile.Compiler, f graphfile.Fields) *yaml.Node {
	effect, reads := f.Get("effect"), f.Get("read_only")
	switch {
	case !c.Bool(reads):
		return effect
	case effect != nil && effect.Value != repeatable:
		c.Failf(effect, "a tool that is read_only has no effect; drop one of the two")
	}
	return mode(repeatable, reads)
}

func mode(name string, at *yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: name, Line: at.Line}
}

func named(call graphfile.Call, name string) work {
	return func(ctx context.Context, s *graphfile.Scope, _ json.RawMessage) (json.RawMessage, error) {
		return call(ctx, s, name)
	}
}

// subgraph gives the graph the model's arguments, unless there is an input.
func subgraph(sub graph.Sub, input *graphfile.Value) work {
	return func(ctx context.Context, s *graphfile.Scope, first json.RawMessage) (_ json.RawMessage, err error) {
		if input != nil {
			if first, err = input.Render(ctx, s); err != nil {
				return nil, err
			}
		}
		return s.Try.Call(ctx, sub, first)
	}
}
