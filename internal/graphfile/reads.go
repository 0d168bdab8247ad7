package graphfile

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graphfile/template"
)

// This file finds the expressions that can only give null.

// site is where in a graph an expression stands.
type site struct {
	node     string // empty outside the nodes
	hasError bool   // $error is always set there
	isList   bool   // the expression must give one
	shared   bool   // other graphs run it too, on their own states
}

type mention struct {
	site
	at    *yaml.Node
	shown string
	expr  *template.Expr
}

func (c *Compiler) checkReads(inputSchema json.RawMessage) {
	written, handling := c.written(), c.afterHandlers()
	for _, m := range c.mentions {
		switch {
		case m.shared, m.hasError, !m.expr.Uses("$error"), handling[m.node]:
		case m.node == "":
			c.doubtf(m.at, "%s: $error is always null here; let a handler set a field from it", m.shown)
		default:
			c.doubtf(m.at, "%s: $error is always null here, since no on_error leads to node %q", m.shown, m.node)
		}
		for _, path := range m.expr.Paths() {
			if m.shared || written.Has(path[0]) {
				continue
			}
			if depth, known := excluded(inputSchema, path); depth > 0 {
				if depth == 1 {
					known = append(known, written...)
				}
				c.doubtf(m.at, "%s: the field %q cannot exist: input_schema rules it out, and no node sets it%s",
					m.shown, strings.Join(path[:depth], "."), suggest(path[depth-1], known))
			}
		}
	}
}

// checkSecret looks for a misspelt name, which would leave the real field in plain sight.
func (c *Compiler) checkSecret(list *yaml.Node, inputSchema json.RawMessage) {
	written := c.written()
	known := slices.AppendSeq(slices.Clone([]string(written)), maps.Keys(gjson.GetBytes(inputSchema, "properties").Map()))
	for _, m := range c.mentions {
		for _, path := range m.expr.Paths() {
			known = append(known, path[0])
		}
	}
	for i, n := range c.List(list) {
		path := strings.Split(c.graph.Secret[i], ".")
		if slices.Contains(known, c.graph.Secret[i]) || written.Has(path[0]) {
			continue
		}
		if depth, siblings := excluded(inputSchema, path); depth > 0 {
			c.doubtf(n, "the secret field %q cannot exist%s", n.Value, suggest(path[depth-1], append(siblings, written...)))
		} else if hint := suggest(path[0], known); hint != "" && !slices.Contains(known, path[0]) {
			c.warnf(n, "nothing else names the secret field %q%s", path[0], hint)
		}
	}
}

func (c *Compiler) written() (fields graph.Fields) {
	for _, n := range c.graph.Nodes {
		fields.Add(n.Writes...)
	}
	return fields
}

// excluded returns how many names of the path lead to one that a closed schema lacks, and the names that it has there.
// It returns 0 if the path may exist.
func excluded(schema json.RawMessage, path []string) (depth int, known []string) {
	at := gjson.ParseBytes(schema)
	for i, name := range path {
		keywords := at.Map()
		properties := keywords["properties"].Map()
		has := func(keyword string) bool { return keywords[keyword].Exists() }
		// additionalProperties goes by the properties beside it, whatever other schemas apply.
		closed := keywords["additionalProperties"].Raw == "false" || keywords["unevaluatedProperties"].Raw == "false" &&
			!slices.ContainsFunc([]string{"additionalProperties", "allOf", "anyOf", "oneOf", "if", "dependentSchemas", "$dynamicRef"}, has)
		if at = properties[name]; has("$ref") || !at.Exists() && (!closed || has("patternProperties")) {
			return 0, nil
		} else if !at.Exists() {
			return i + 1, slices.Sorted(maps.Keys(properties))
		}
	}
	return 0, nil
}

// afterHandlers returns the names of the handlers, and of the nodes that can follow one.
func (c *Compiler) afterHandlers() map[string]bool {
	var queue []string
	handlers := slices.Clone(c.graph.OnError)
	for _, n := range c.graph.Nodes {
		handlers = append(handlers, n.OnError...)
	}
	for _, h := range handlers {
		queue = append(queue, h.To)
	}
	found := map[string]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		if n := c.graph.Node(queue[0]); !found[n.Name] {
			found[n.Name], queue = true, append(queue, n.Next...)
			for _, route := range n.Routes {
				queue = append(queue, route.To...)
			}
		}
	}
	return found
}
