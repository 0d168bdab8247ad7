package graphfile

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graphfile/yamldoc"
)

// checkWrites warns of a set that the merge rules will refuse.
func (c *Compiler) checkWrites(name string, node Fields) {
	set := node.Get("set")
	if set == nil || set.Kind != yaml.MappingNode {
		return
	}
	for field, value := range yamldoc.Pairs(set) {
		rule, merged := c.graph.Merge[field.Value]
		if !merged && !c.Bool(node.Get("join")) { // a join may wait for the other writer
			c.soleWrites[name] = append(c.soleWrites[name], field)
		}
		switch {
		case !merged && node.Get("each") != nil:
			c.warnf(field, "every item writes %q, so a second item will fail the job; give the field a rule under merge", field.Value)
		case !merged || value.Tag == yamldoc.Null || strings.Contains(value.Value, "${"):
		case rule == graph.Append && value.Kind != yaml.SequenceNode:
			c.warnf(value, "%q is merged by append, which takes a list; put the value in [ ]", field.Value)
		case rule == graph.Add && value.Tag != yamldoc.Number:
			c.warnf(value, "%q is merged by sum, which takes a number", field.Value)
		case rule == graph.Merge && value.Kind != yaml.MappingNode:
			c.warnf(value, "%q is merged by key, which takes a mapping", field.Value)
		}
	}
}

// checkBranches warns of two nodes that start together and write one field that has no merge rule.
func (c *Compiler) checkBranches() {
	forks := [][]string{c.graph.Start}
	for _, n := range c.graph.Nodes {
		forks = append(forks, n.Next)
		for _, route := range n.Routes {
			forks = append(forks, route.To)
		}
	}
	for _, fork := range slices.DeleteFunc(forks, func(fork []string) bool { return len(fork) < 2 }) {
		writer := map[string]string{}
		for _, node := range fork {
			for _, field := range c.soleWrites[node] {
				if other, ok := writer[field.Value]; ok && other != node {
					c.warnf(field, "%q and %q run side by side and both write %q, which will fail the job; give the field a rule under merge", other, node, field.Value)
				}
				writer[field.Value] = node
			}
		}
	}
}
