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

var toolKeys = []string{"description", "args", "http", "task", "effect", "ask", "graph", "version", "input", "fresh", "retry", "timeout", "uses", "was"}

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
	if tool.Args == nil && f.Get("ask") != nil {
		tool.Args = agent.QuestionArgs()
	} else if tool.Args == nil {
		tool.Args = agent.NoArgs()
	}
	tool.Run = func(ctx context.Context, t *graph.Try, args json.RawMessage) (json.RawMessage, error) {
		// The agent node's state and variables, with the tool's own effects and questions.
		s := ctx.Value(scopeKey{}).(*graphfile.Scope).With("$args", args)
		s.Try = t
		return run(ctx, s, args)
	}
	return tool
}

func compileWork(c *graphfile.Compiler, name *yaml.Node, f graphfile.Fields, node *graph.Node) work {
	kind, spec := f.OneOf("http", graph.TaskKind, "ask", "graph")
	if n := f.Get("effect"); n != nil && kind != "http" && kind != graph.TaskKind {
		c.Failf(n, `"effect" goes only with http or task`)
	}
	for _, rule := range [][2]string{{"version", "graph"}, {"input", "graph"}, {"fresh", "graph"}} {
		if n := f.Get(rule[0]); n != nil && kind != rule[1] {
			c.Failf(n, "%q goes only with %s", rule[0], rule[1])
		}
	}
	switch kind {
	case "http":
		return named(c.HTTP(spec, f.Get("effect")), "call") // part of the effect's key, so it can never change
	case graph.TaskKind:
		node.Kind = kind
		return named(c.Task(spec, f.Get("effect")), "call")
	case "ask":
		return named(c.Ask(spec), "")
	case "graph":
		return subgraph(c.Subgraph(spec, f, node), c.Value(f.Get("input")))
	}
	c.Failf(name, "tool %q needs one of http, task, ask and graph", name.Value)
	return nil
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
