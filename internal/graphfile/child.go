package graphfile

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
)

// enqueue compiles the start of a child job. A bare name starts that graph with an empty input.
func (c *Compiler) enqueue(n *yaml.Node) Action {
	name, f := n, c.Fields(nil, "enqueue")
	if n.Kind == yaml.MappingNode {
		f = c.Fields(n, "enqueue", "graph", "input", "id", "queue", "delay", "priority")
		name = f.Need("graph")
	}
	if id := f.Get("id"); id != nil && forgottenBraces.MatchString(id.Value) {
		c.Failf(id, "every child would have the id %.60q; write ${%.60[1]s} for its value", id.Value)
	}
	graphName, queue, id := c.nameText(name), c.nameText(f.Get("queue")), c.Text(f.Get("id"))
	if level := f.Get("priority"); level != nil && !strings.Contains(level.Value, "${") {
		c.Choice(level, "a priority", "high", "normal", "low")
	}
	priority := c.Text(f.Get("priority"))
	input, delay := c.object(f.Get("input"), "input"), c.length(f.Get("delay"), "delay")
	return func(ctx context.Context, s *Scope) (json.RawMessage, error) {
		var child graph.Child
		var errs [6]error
		child.Graph, errs[0] = graphName.render(ctx, s, keyPart)
		child.Queue, errs[1] = queue.render(ctx, s, keyPart)
		child.ID, errs[2] = id.render(ctx, s, keyPart)
		child.Input, errs[3] = input.Render(ctx, s)
		child.Delay, _, errs[4] = delay(ctx, s)
		child.Priority, errs[5] = priority.render(ctx, s, keyPart)
		if err := cmp.Or(errs[:]...); err != nil {
			return nil, err
		} else if input == nil {
			child.Input = json.RawMessage("{}")
		}
		// The name is part of the effect's key, so it can never change.
		id, err := s.Try.Enqueue(ctx, "enqueue", child)
		return jsonx.Must(map[string]string{"id": id}), err
	}
}

// nameText compiles a name that an expression may give.
func (c *Compiler) nameText(n *yaml.Node) *Text {
	if n != nil && !strings.Contains(n.Value, "${") {
		c.Name(n)
	}
	return c.Text(n)
}
