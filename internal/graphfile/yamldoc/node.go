package yamldoc

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"math/big"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/internal/jsonx"
)

var coreTags = map[string]bool{Null: true, Bool: true, Number: true, String: true, "!!int": true, "!!map": true, "!!seq": true}

// YAML 1.2's core schema. The library's own resolution keeps some of 1.1 (dates,
// 1_000, 010 as eight) and rounds long numbers.
var (
	decimal   = regexp.MustCompile(`^(?:\+|(-))?(?:0*([0-9]+)(?:\.([0-9]*))?|\.([0-9]+))([eE][-+]?[0-9]+)?$`)
	radix     = regexp.MustCompile(`^(0o[0-7]{1,256}|0x[0-9a-fA-F]{1,256})$`)
	nonFinite = regexp.MustCompile(`^([-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$`)
)

func tagOf(n *yaml.Node) string {
	if tagged := n.Style&yaml.TaggedStyle != 0; tagged && n.Tag == String || !tagged && n.Style != 0 {
		return String
	}
	switch n.Value {
	case "", "~", "null", "Null", "NULL":
		return Null
	case "true", "True", "TRUE", "false", "False", "FALSE":
		return Bool
	}
	if decimal.MatchString(n.Value) || radix.MatchString(n.Value) || nonFinite.MatchString(n.Value) {
		return Number
	}
	return String
}

// Scalar returns a scalar as JSON. A number keeps every digit.
func Scalar(n *yaml.Node) (json.RawMessage, error) {
	switch {
	case n.Tag == String:
		return jsonx.Must(n.Value), nil
	case n.Tag == Null:
		return json.RawMessage("null"), nil
	case n.Tag == Bool:
		return json.RawMessage(strings.ToLower(n.Value)), nil
	case radix.MatchString(n.Value):
		whole, _ := new(big.Int).SetString(n.Value, 0)
		return whole.Append(nil, 10), nil
	}
	parts := decimal.FindStringSubmatch(n.Value)
	if parts == nil {
		return nil, fmt.Errorf("JSON has no number %s; if this is text, put it in quotes", n.Value)
	}
	text := parts[1] + cmp.Or(parts[2], "0")
	if fraction := parts[3] + parts[4]; fraction != "" {
		text += "." + fraction
	}
	return json.RawMessage(text + parts[5]), nil
}

// Pairs yields a mapping's keys and values in the order written.
func Pairs(mapping *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; i+1 < len(mapping.Content) && yield(mapping.Content[i], mapping.Content[i+1]); i += 2 {
		}
	}
}

// Items returns a list's items, or any other node as a list of one. Nil has none.
func Items(n *yaml.Node) []*yaml.Node {
	switch {
	case n == nil:
		return nil
	case n.Kind == yaml.SequenceNode:
		return n.Content
	}
	return []*yaml.Node{n}
}

// Describe says what a node is, for an error that expected something else.
func Describe(n *yaml.Node) string {
	switch {
	case n.Kind == yaml.MappingNode:
		return "a mapping"
	case n.Kind == yaml.SequenceNode:
		return "a list"
	case n.Tag == Null:
		return "nothing"
	case n.Tag == String:
		return fmt.Sprintf("%.60q", n.Value)
	}
	return fmt.Sprintf("%.60s", n.Value)
}
