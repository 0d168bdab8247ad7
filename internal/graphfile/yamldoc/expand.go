package yamldoc

import (
	"cmp"

	"go.yaml.in/yaml/v3"
)

const (
	// maxExpanded is the weight of a tree: its text, and nodeWeight for each node.
	// No file of 1 MiB reaches it without aliases.
	maxExpanded = 5 << 20
	nodeWeight  = 4
	maxDepth    = 200
)

// expander copies a tree without its aliases, within a budget.
type expander struct{ left int }

func (e *expander) expand(n *yaml.Node, depth int) (*yaml.Node, *Error) {
	if e.left -= nodeWeight + len(n.Value); e.left < 0 {
		return nil, errorf(n.Line, "aliases expand the file past the limit of %d MiB", maxExpanded>>20)
	}
	if depth > maxDepth {
		return nil, errorf(n.Line, "nested deeper than the limit of %d levels, or an alias refers to itself", maxDepth)
	}
	if n.Kind == yaml.AliasNode {
		return e.expand(n.Alias, depth+1)
	}
	if n.Style&yaml.TaggedStyle != 0 && !coreTags[n.Tag] {
		return nil, errorf(n.Line, "the tag %s is not supported; if this is text, put it in quotes", n.Tag)
	}
	if n.Kind == yaml.ScalarNode {
		n.Tag = tagOf(n)
		return n, nil
	}
	out := &yaml.Node{Kind: n.Kind, Line: n.Line, Content: make([]*yaml.Node, len(n.Content))}
	for i, child := range n.Content {
		var err *Error
		if out.Content[i], err = e.expand(child, depth+1); err != nil {
			return nil, err
		}
	}
	if n.Kind == yaml.MappingNode {
		return out, e.settleKeys(out)
	}
	return out, nil
}

// settleKeys refuses a repeated key, and replaces << by the keys it brings in.
func (e *expander) settleKeys(mapping *yaml.Node) *Error {
	lines := map[string]int{}
	var own, merged []*yaml.Node
	for key, value := range Pairs(mapping) {
		switch {
		case key.Kind != yaml.ScalarNode:
			return errorf(cmp.Or(key.Line, mapping.Line), "a key must be text; expressions are written ${…}, not {{…}}")
		case lines[key.Value] != 0:
			return errorf(key.Line, "the key %q is repeated; it is also on line %d", key.Value, lines[key.Value])
		case key.Value == "<<" && key.Style == 0:
			merged = Items(value)
		default:
			own = append(own, key, value)
		}
		lines[key.Value] = key.Line
	}
	for _, source := range merged {
		if source.Kind != yaml.MappingNode {
			return errorf(source.Line, "<< takes a mapping or a list of them")
		}
		for key, value := range Pairs(source) {
			if e.left--; lines[key.Value] == 0 {
				lines[key.Value] = key.Line
				own = append(own, key, value)
			}
		}
	}
	mapping.Content = own
	return nil
}
