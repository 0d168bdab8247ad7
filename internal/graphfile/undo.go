package graphfile

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
)

func (c *Compiler) undoOn(n *yaml.Node) []failure.Class {
	if n == nil {
		return nil
	}
	classes := c.classes(n)
	if problem := graph.UndoOnProblem(classes); problem != "" {
		c.Failf(n, "%s", problem)
	}
	return classes
}

// findUndos looks ahead, since an undo may stand before the node that names it.
func (c *Compiler) findUndos(nodes *yaml.Node) {
	c.undos = map[string][]*needs{}
	var names []string
	var mentions []*yaml.Node
	for key, spec := range c.Pairs(nodes, "nodes") {
		if names = append(names, key.Value); spec.Kind != yaml.MappingNode {
			continue
		}
		f := Fields{c, spec, "a node"}
		for _, old := range c.List(f.Get("was")) {
			names = append(names, old.Value)
		}
		if undo := f.Get("undo"); undo != nil {
			c.undos[c.Name(undo)], mentions = nil, append(mentions, undo)
		}
	}
	// Now, or a misspelt name would show as a $undone outside an undo.
	for _, undo := range mentions {
		if !slices.Contains(names, undo.Value) {
			c.Failf(undo, "there is no node %q%s", undo.Value, suggest(undo.Value, names))
			return
		}
	}
}

func (c *Compiler) isUndo(node string) bool {
	_, named := c.undos[node]
	return named
}

// followUndos has each call read its reply as its undo needs, as if its own set had those expressions.
func (c *Compiler) followUndos() {
	reads := map[[2]string]bool{} // by node and member
	for _, m := range c.mentions {
		if !m.expr.Uses("$undone") {
			continue
		}
		for _, member := range m.expr.Members {
			reads[[2]string{m.node, member[1]}] = reads[[2]string{m.node, member[1]}] || member[0] == "$undone"
		}
		for _, n := range c.undos[m.node] {
			n.result = n.result || slices.Contains(m.expr.Members, [2]string{"$undone", "result"})
			n.fields = n.fields || indexesUndoneResult.MatchString(m.at.Value)
		}
	}
	for _, n := range c.graph.Nodes {
		if reads[[2]string{n.Name, "result"}] && !reads[[2]string{n.Name, "effects"}] {
			needResult(n)
		}
	}
}

// needResult keeps an undo from sending null in place of a subgraph's output, and counting as done.
func needResult(n *graph.Node) {
	run := n.Run
	n.Run = func(ctx context.Context, t *graph.Try) ([]graph.Write, error) {
		if t.Undone.Partial {
			return nil, failure.New(failure.Structural, fmt.Sprintf("the subgraph of node %q had not finished, so there is no $undone.result; "+
				"let this undo read $undone.effects, and replay the job", t.Undone.Node))
		}
		return run(ctx, t)
	}
}

var indexesUndoneResult = regexp.MustCompile(`\$undone\.result(\.|\[[^:\]]*\])`)

// undoneValue is $undone. Its key is null unless there is just one effect.
func undoneValue(u *graph.Undone) json.RawMessage {
	type effect struct {
		Node   string          `json:"node"`
		Key    string          `json:"key"`
		Result json.RawMessage `json:"result"`
	}
	value := struct {
		Result  json.RawMessage `json:"result"`
		Key     *string         `json:"key"`
		Item    json.RawMessage `json:"item"`
		Index   *int            `json:"index"`
		Effects []effect        `json:"effects"`
	}{Result: u.Result, Item: u.Item, Effects: []effect{}}
	for _, e := range u.Effects {
		value.Effects = append(value.Effects, effect{e.Node, e.Key, e.Result})
	}
	if len(u.Effects) == 1 {
		value.Key = &u.Effects[0].Key
	}
	if u.Index >= 0 {
		value.Index = &u.Index
	}
	return jsonx.Must(value)
}
