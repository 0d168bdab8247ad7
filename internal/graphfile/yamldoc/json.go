package yamldoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"
)

func parseJSON(text []byte) (*yaml.Node, *Error) {
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage))); ok {
		return nil, errorf(1+bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n")), "not valid JSON: %v", syntax)
	}
	r := jsonReader{text: text, tokens: json.NewDecoder(bytes.NewReader(text)), line: 1}
	r.tokens.UseNumber()
	return r.value(), nil
}

// jsonReader turns JSON that is known to be valid into nodes.
type jsonReader struct {
	text    []byte
	tokens  *json.Decoder
	line    int
	counted int64 // the offset up to which line is counted
}

func (r *jsonReader) value() *yaml.Node {
	token, _ := r.tokens.Token()
	r.line += bytes.Count(r.text[r.counted:r.tokens.InputOffset()], []byte("\n"))
	r.counted = r.tokens.InputOffset()

	n := &yaml.Node{Kind: yaml.ScalarNode, Line: r.line, Value: fmt.Sprint(token)}
	switch token := token.(type) {
	case nil:
		n.Value = "null"
	case string:
		n.Style = yaml.DoubleQuotedStyle
	case json.Delim:
		n.Kind, n.Value = yaml.SequenceNode, ""
		if token == '{' {
			n.Kind = yaml.MappingNode
		}
		for r.tokens.More() {
			n.Content = append(n.Content, r.value())
		}
		_, _ = r.tokens.Token() // the closing bracket
	}
	return n
}
