package graphtest

import (
	"encoding/json"
	"fmt"
	"iter"
	"regexp"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/internal/graphfile"
	"github.com/cairn/cairn/internal/graphfile/yamldoc"
	"github.com/cairn/cairn/internal/jsonx"
)

// compare lists the innermost places at which two values differ. A got that does not exist differs from null.
func compare(path string, want *yaml.Node, got gjson.Result) (problems []Problem) {
	switch {
	case want.Kind == yaml.MappingNode && got.IsObject():
		members := got.Map()
		for key, value := range pairs(want) {
			problems = append(problems, compare(member(path, key.Value), value, members[key.Value])...)
			delete(members, key.Value)
		}
		for key, value := range got.ForEach {
			if _, extra := members[key.Str]; extra {
				at := member(path, key.Str)
				problems = append(problems, Problem{Line: want.Line, Problem: at + " is not expected", Path: at, Got: json.RawMessage(value.Raw)})
			}
		}
	case want.Kind == yaml.SequenceNode && got.IsArray() && len(got.Array()) == len(want.Content):
		for i, item := range got.Array() {
			problems = append(problems, compare(fmt.Sprintf("%s[%d]", path, i), want.Content[i], item)...)
		}
	case !got.Exists():
		problems = append(problems, Problem{Line: want.Line, Problem: path + " is missing", Path: path, Want: graphfile.Literal(want)})
	default:
		problems = compareWhole(path, want, json.RawMessage(got.Raw))
	}
	return problems
}

// compareWhole takes numbers by their digits: 1.50 is 1.5, and no two of twenty digits are the same.
func compareWhole(path string, want *yaml.Node, got json.RawMessage) []Problem {
	if jsonx.Same(string(graphfile.Literal(want)), string(got)) {
		return nil
	}
	return []Problem{{Line: want.Line, Problem: path + " differs", Path: path, Want: graphfile.Literal(want), Got: got}}
}

// compareNamed is for a header or a field that a test picks out, where null is how it says that there is none.
func compareNamed(path string, want *yaml.Node, got gjson.Result) []Problem {
	if want.Tag == yamldoc.Null && !got.Exists() {
		return nil
	}
	return compare(path, want, got)
}

var plainKey = regexp.MustCompile(`^[A-Za-z_][\w-]*$`)

func member(path, key string) string {
	if plainKey.MatchString(key) {
		return path + "." + key
	}
	return fmt.Sprintf("%s[%q]", path, key)
}

// pairs yields nothing for nil.
func pairs(n *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	if n == nil {
		n = &yaml.Node{}
	}
	return yamldoc.Pairs(n)
}
