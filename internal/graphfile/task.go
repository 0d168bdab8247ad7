package graphfile

import (
	"context"
	"encoding/json"

	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/internal/graph"
)

// Task compiles a task and its effect. The Call gives the taker's result.
func (c *Compiler) Task(spec, effect *yaml.Node) Call {
	return c.task(spec, effect, &needs{result: true}).asCall
}

// task compiles a call that a taker makes. A bare name has an empty input. Its reconcile is an http request.
func (c *Compiler) task(spec, effect *yaml.Node, needs *needs) *call {
	name, f := spec, c.Fields(nil, "task")
	if spec.Kind == yaml.MappingNode {
		f = c.Fields(spec, "task", "name", "input")
		name = f.Need("name")
	}
	// Neither may read env: an offer is stored, and a taker has an environment of its own.
	nameText, input := c.nameText(name), c.Value(f.Get("input"))
	k := c.call(spec, effect, needs, func(c *Compiler, n *yaml.Node) request {
		if n == spec {
			return request{}
		}
		return c.httpRequest(n)
	})
	if effect == nil {
		c.Failf(spec, "a task must state its effect, beside task; add effect: keyed (the function passes its key on, or honours it), at_most_once (never run twice) or repeatable (a repeat is harmless)")
	}
	k.offer = func(ctx context.Context, s *Scope) (_ *graph.Offer, err error) {
		offer := &graph.Offer{Input: json.RawMessage("{}")}
		if offer.Name, err = nameText.render(ctx, s, keyPart); err == nil && input != nil {
			offer.Input, err = input.Render(ctx, s)
		}
		return offer, err
	}
	return k
}
