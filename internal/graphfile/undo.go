package graphfile

import (
	"encoding/json"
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
	for _, m := range c.mentions {
		if !m.expr.Uses("$undone") {
			continue
		}
		for _, n := range c.undos[m.node] {
			n.result = n.result || slices.Contains(m.expr.Members, [2]string{"$undone", "result"})
			n.fields = n.fields || indexesUndoneResult.MatchString(m.at.Value)
		}
	}
}

var indexesUndoneResult = regexp.MustCompile(`\$undone\.result(\.|\[[^:\]]*\])`)

// undoneValue is $undone. Its key is null unless the task had one effect of its own.
func undoneValue(u *graph.Undone) json.RawMessage {
	value := struct {
		Result json.RawMessage `json:"result"`
		Key    *string         `json:"key"`
		Item   json.RawMessage `json:"item"`
		Index  *int            `json:"index"`
	}{Result: u.Result, Item: u.Item}
	if len(u.Effects) == 1 {
		value.Key = &u.Effects[0].Key
	}
	if u.Index >= 0 {
		value.Index = &u.Index
	}
	return jsonx.Must(value)
}
