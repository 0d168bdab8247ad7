package graphfile

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graphfile/template"
	"github.com/cairn/cairn/internal/jsonx"
)

// order compiles a graph's. A bare text is its key.
func (c *Compiler) order(n *yaml.Node) *graph.Order {
	if n == nil {
		return nil
	}
	key, f := n, c.Fields(nil, "order")
	if n.Kind == yaml.MappingNode {
		f = c.Fields(n, "order", "key", "busy", "debounce", "on_dead")
		key = f.Need("key")
	}
	o := &graph.Order{Key: c.grouping(key, "key")}
	o.Busy = graph.Busy(c.Choice(f.Get("busy"), "a choice for busy", "queue", "skip", "latest"))
	o.Continues = c.Choice(f.Get("on_dead"), "a choice for on_dead", "block", "continue") == "continue"
	if quiet := f.Get("debounce"); quiet != nil && quiet.Kind == yaml.MappingNode {
		debounce := c.Fields(quiet, "debounce", "for", "at_most")
		o.Debounce, o.AtMost = c.Duration(debounce.Need("for")), c.Duration(debounce.Get("at_most"))
	} else {
		o.Debounce = c.Duration(quiet)
	}
	if !c.Failed() && o.Problem() != "" {
		c.Failf(f.Get("debounce"), "%s", o.Problem())
	}
	return o
}

func (c *Compiler) tenant(n *yaml.Node) func(context.Context, graph.View) (string, error) {
	if n == nil {
		return nil
	} else if n.Kind == yaml.ScalarNode && !strings.Contains(n.Value, "${") && !forgottenBraces.MatchString(n.Value) {
		c.Name(n) // all of the graph's jobs are one tenant, beside those of other graphs
	}
	return c.grouping(n, "tenant")
}

// grouping compiles the text by which jobs are told apart.
func (c *Compiler) grouping(n *yaml.Node, what string) func(context.Context, graph.View) (string, error) {
	if n != nil && forgottenBraces.MatchString(n.Value) {
		c.Failf(n, "every job would have the %s %.60q; write ${%.60[2]s} for its value", what, n.Value)
	}
	text := c.Text(n)
	return func(ctx context.Context, view graph.View) (string, error) {
		return text.render(ctx, &Scope{view: &view}, orderPart)
	}
}

// orderPart takes text or a number. 7, 7.0 and "7" are one key, since producers in different languages mean the same by them.
func orderPart(_ int, value any) (string, error) {
	switch value := value.(type) {
	case nil:
		return "", errors.New("is missing from the input")
	case string:
		if value == "" {
			return "", errors.New("is empty")
		}
		return value, nil
	case bool, []any, map[string]any:
		return "", errors.New("is " + jsonx.Kind([]byte(template.Text(value))) + ", not text or a number")
	}
	return jsonx.PlainNumber(json.Number(template.Text(value))), nil
}
