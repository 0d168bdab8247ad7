package graphfile

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graphfile/yamldoc"
)

const (
	end = "end"
	// endNode does nothing. It is added for `on_error: end`, as a handler must be a node.
	endNode = "_end"
)

// targetsOf returns the nodes that n names, leaving out end.
func (c *Compiler) targetsOf(n *yaml.Node) []string {
	var names []string
	for _, item := range c.List(n) {
		if strings.Contains(item.Value, "${") {
			c.Failf(item, "a node's name cannot be an expression; choose among nodes with route")
		}
		if strings.Contains(item.Value, ",") {
			c.Failf(item, "a list needs brackets, as in [%.60s]", item.Value)
		}
		if name := c.Name(item); name != end {
			c.targets, names = append(c.targets, item), append(names, name)
		}
	}
	return names
}

func (c *Compiler) routes(n *yaml.Node) []graph.Route {
	var routes []graph.Route
	for i, item := range c.List(n) {
		if i > 0 && routes[i-1].If == nil {
			c.Failf(item, "this route is never taken, because the one before it has no condition")
		}
		f := c.Fields(item, "a route", "if", "to")
		route := graph.Route{To: c.targetsOf(f.Need("to"))}
		if test := f.Get("if"); test != nil {
			route.If = c.condition(test)
			route.Label = strings.TrimSuffix(strings.TrimPrefix(strings.Join(strings.Fields(test.Value), " "), "${"), "}")
		}
		routes = append(routes, route)
	}
	return routes
}

func (c *Compiler) condition(n *yaml.Node) func(context.Context, graph.View) (bool, error) {
	var test part
	if n.Tag == yamldoc.Bool {
		test.value = c.Bool(n)
	} else {
		test = c.single(n, "if", `"${.total > 100}"`)
	}
	return func(ctx context.Context, view graph.View) (bool, error) {
		value, err := test.eval(ctx, &Scope{view: &view})
		holds, ok := value.(bool)
		if err == nil && !ok && value != nil {
			err = failure.New(failure.Structural, fmt.Sprintf("the condition %s is %s, not a boolean", test.where, kindOf(value)))
		}
		return holds, err
	}
}

func (c *Compiler) handlers(n *yaml.Node) []graph.Handler {
	var handlers []graph.Handler
	for _, to := range c.List(n) {
		var h graph.Handler
		if to.Kind == yaml.MappingNode {
			f := c.Fields(to, "a handler", "on", "to")
			if on := f.Get("on"); on != nil && on.Value == "any" {
				c.Failf(on, `a handler has no "any"; leave "on" out to take the usual classes, or list them`)
			} else if on != nil {
				if h.On = c.classes(on); len(h.On) == 0 {
					c.Failf(on, `"on" lists no class; leave it out to take the usual ones`)
				} else if slices.Contains(h.On, failure.InDoubt) {
					c.Failf(on, "no handler can take in_doubt; an operator resolves it")
				}
			}
			to = f.Need("to")
		}
		if h.To = c.String(to); h.To == end {
			h.To, c.needsEnd = endNode, true
		} else {
			c.targetsOf(to)
		}
		if len(h.On) == 0 && slices.ContainsFunc(handlers, func(h graph.Handler) bool { return len(h.On) == 0 }) {
			c.Failf(to, `this handler is never used, because an earlier one has no "on" either`)
		}
		handlers = append(handlers, h)
	}
	return handlers
}
