package graphfile

import (
	"encoding/json"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/internal/base/names"
	"github.com/cairn/cairn/internal/base/span"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graphfile/yamldoc"
	"github.com/cairn/cairn/internal/jsonx/schema"
)

// Fields is a mapping whose keys have been checked.
type Fields struct {
	c       *Compiler
	mapping *yaml.Node
	what    string
}

// Fields checks that n is a mapping with none but the given keys. what names it in errors.
func (c *Compiler) Fields(n *yaml.Node, what string, keys ...string) Fields {
	for key := range c.Pairs(n, what) {
		if !slices.Contains(keys, key.Value) {
			c.Failf(key, "%s has no key %.60q%s", what, key.Value, keyHint(key.Value, keys))
		}
	}
	return Fields{c, n, what}
}

// Get returns a key's value, or nil.
func (f Fields) Get(key string) *yaml.Node {
	for k, value := range f.c.Pairs(f.mapping, f.what) {
		if k.Value == key {
			return value
		}
	}
	return nil
}

// Need is Get for a key that must be there if the mapping is.
func (f Fields) Need(key string) *yaml.Node {
	value := f.Get(key)
	if value == nil && f.mapping != nil {
		f.c.Failf(f.mapping, "%s needs %q", f.what, key)
	}
	return value
}

// OneOf returns the one of keys that is there, and its value; or "" and nil.
func (f Fields) OneOf(keys ...string) (chosen string, spec *yaml.Node) {
	for key, value := range f.c.Pairs(f.mapping, f.what) {
		if !slices.Contains(keys, key.Value) {
			continue
		}
		if chosen != "" {
			f.c.Failf(key, "%s has both %q and %q; it can have only one", f.what, chosen, key.Value)
		}
		chosen, spec = key.Value, value
	}
	return chosen, spec
}

// onlyWith refuses keys that mean nothing because a companion is absent.
func (f Fields) onlyWith(present bool, companion string, keys ...string) {
	for key := range f.c.Pairs(f.mapping, f.what) {
		if !present && slices.Contains(keys, key.Value) {
			f.c.Failf(key, "%q goes only with %s", key.Value, companion)
		}
	}
}

// Pairs yields the keys and values of a mapping whose keys the author chooses.
// A key with nothing after it counts as an empty mapping.
func (c *Compiler) Pairs(n *yaml.Node, what string) iter.Seq2[*yaml.Node, *yaml.Node] {
	if n != nil && n.Kind != yaml.MappingNode && n.Tag != yamldoc.Null {
		c.Failf(n, "%s must be a mapping of keys to values, not %s%s", what, yamldoc.Describe(n), mappingHint(what, n))
	}
	if n == nil || n.Kind != yaml.MappingNode {
		n = &yaml.Node{}
	}
	return yamldoc.Pairs(n)
}

// List returns a list's items, or a single value as a list of one.
func (c *Compiler) List(n *yaml.Node) []*yaml.Node { return yamldoc.Items(n) }

// String returns a scalar as it is written, with no templates.
func (c *Compiler) String(n *yaml.Node) string {
	if n == nil {
		return ""
	}
	if n.Tag == yamldoc.Null {
		c.Failf(n, "a value is missing here; give one, or leave the key out")
	} else if n.Kind != yaml.ScalarNode {
		c.Failf(n, "expected text, not %s", yamldoc.Describe(n))
	}
	return n.Value
}

// Name returns the name of a graph, node or dependency.
func (c *Compiler) Name(n *yaml.Node) string {
	name := c.String(n)
	if n != nil && !names.Valid(name) {
		c.Failf(n, "%.60q is not a valid name; %s", name, names.Rule)
	}
	return name
}

// Choice returns one of a fixed set of words. what names the set: "a merge rule".
func (c *Compiler) Choice(n *yaml.Node, what string, words ...string) string {
	word := c.String(n)
	if n != nil && !slices.Contains(words, word) {
		c.Failf(n, "%.60q is not %s%s", word, what, suggestOrList(word, words))
	}
	return word
}

// Bool returns true or false.
func (c *Compiler) Bool(n *yaml.Node) bool {
	if n != nil && n.Tag != yamldoc.Bool {
		c.Failf(n, "expected true or false, not %s", yamldoc.Describe(n))
	}
	return n != nil && strings.EqualFold(n.Value, "true")
}

// Float returns a number.
func (c *Compiler) Float(n *yaml.Node) float64 {
	if n == nil {
		return 0
	}
	if n.Tag == yamldoc.Number {
		text, _ := yamldoc.Scalar(n)
		if number, err := strconv.ParseFloat(string(text), 64); err == nil {
			return number
		}
	}
	c.Failf(n, "expected a number, not %s%s", yamldoc.Describe(n), numberHint(n))
	return 0
}

// Int returns a whole number that is least or more.
func (c *Compiler) Int(n *yaml.Node, least int) int {
	number := c.Float(n)
	if n != nil && (number != math.Trunc(number) || number < float64(least)) {
		c.Failf(n, "expected a whole number, %d or more, not %s", least, yamldoc.Describe(n))
	} else if number > math.MaxInt32 {
		c.Failf(n, "%s is too large; the limit is %d", yamldoc.Describe(n), math.MaxInt32)
	}
	return int(number)
}

// Duration returns a duration above zero.
func (c *Compiler) Duration(n *yaml.Node) time.Duration {
	d := c.wait(n)
	if n != nil && d == 0 {
		c.Failf(n, "this duration must be more than zero; leave it out for the default")
	}
	return d
}

// wait returns a duration that may be zero.
func (c *Compiler) wait(n *yaml.Node) time.Duration {
	if n == nil {
		return 0
	}
	d, err := span.Parse(c.String(n))
	if err != nil {
		c.Failf(n, "%s %v%s", yamldoc.Describe(n), err, fixedHint(n))
	}
	return d
}

// JSON returns n as it is written, with no templates.
func (c *Compiler) JSON(n *yaml.Node) json.RawMessage {
	if n == nil {
		return nil
	}
	v := &Value{}
	c.build(v, n, false)
	return v.tail
}

// Literal is [Compiler.JSON] for a value in which that has found no mistake.
func Literal(n *yaml.Node) json.RawMessage { return (&Compiler{file: &file{}}).JSON(n) }

// Schema compiles a JSON Schema, and returns its text too.
func (c *Compiler) Schema(n *yaml.Node) (*schema.Schema, json.RawMessage) {
	text := c.JSON(n)
	if n == nil || c.Failed() {
		return nil, nil
	}
	compiled, err := schema.Compile(text)
	if err != nil {
		c.Failf(n, "%v", err)
	}
	return compiled, text
}

// Subgraph reads which graph a node calls, and how. [Options.Complete] checks that there is one.
func (c *Compiler) Subgraph(name *yaml.Node, f Fields, node *graph.Node) graph.Sub {
	node.Subgraph, node.Version = c.Name(name), c.Int(f.Get("version"), 1)
	if name != nil {
		c.subgraphs = append(c.subgraphs, subgraphUse{name, node.Version})
	}
	return graph.Sub{Name: node.Subgraph, Version: node.Version, Fresh: c.Bool(f.Get("fresh"))}
}

// Uses returns the name of a dependency, which one of the files must declare.
func (c *Compiler) Uses(n *yaml.Node) string {
	if n != nil {
		c.uses = append(c.uses, n)
	}
	return c.Name(n)
}
