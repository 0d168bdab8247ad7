// Package yamldoc reads one YAML 1.2 or JSON document into nodes that know
// their lines. In the tree it returns, aliases and merge keys are expanded, no
// key is repeated, and each scalar's tag is one of the four below.
package yamldoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// The tags of scalars.
const (
	Null   = "!!null"
	Bool   = "!!bool"
	Number = "!!float"
	String = "!!str"
)

// Error is a mistake on a line.
type Error struct {
	Line    int
	Problem string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Problem) }

func errorf(line int, format string, args ...any) *Error {
	return &Error{line, fmt.Sprintf(format, args...)}
}

// Parse reads text, which must be JSON if onlyJSON is set.
func Parse(text []byte, onlyJSON bool) (*yaml.Node, *Error) {
	for i, line := range bytes.Split(text, []byte("\n")) {
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, errorf(i+1, "this is not UTF-8 text; save the file as UTF-8")
		}
		// Pasted from a web page, they would become part of a key, even one in a body.
		if noBreakSpace.Match(line) {
			return nil, errorf(i+1, "this line has a no-break space (U+00A0) beside its key; use an ordinary one")
		}
	}
	parse := parseYAML
	// The YAML library refuses some JSON: tabs, long keys, surrogate pairs.
	if onlyJSON || json.Valid(text) {
		parse = parseJSON
	}
	root, err := parse(text)
	if err != nil {
		return nil, err
	}
	return (&expander{left: maxExpanded}).expand(root, 0)
}

var noBreakSpace = regexp.MustCompile(`^ *(\x{A0}[ \x{A0}]*[\w-]+:|[\w-]+:\x{A0})`)

// The library reads 1.2 documents but refuses the directive that says so.
var versionDirective = regexp.MustCompile(`(?m)\A((?:\s*#.*\n)*\s*)%YAML 1\.2`)

// Inside { } and [ ] the library ends a value at a question mark, as YAML 1.2 does
// not, which would refuse {url: http://host/?a=1}. So each ? that follows text is
// hidden from it as a code point that Unicode sets aside for a program's own use.
var innerQuestionMarks = regexp.MustCompile(`[^\s\[{,?]\?+`)

const hiddenQuestionMark = "\uFDD0"

func hideQuestionMarks(text []byte) []byte {
	return innerQuestionMarks.ReplaceAllFunc(text, func(match []byte) []byte {
		return bytes.ReplaceAll(match, []byte("?"), []byte(hiddenQuestionMark))
	})
}

func showQuestionMarks(n *yaml.Node) {
	n.Value = strings.ReplaceAll(n.Value, hiddenQuestionMark, "?")
	for _, child := range n.Content {
		showQuestionMarks(child)
	}
}

func parseYAML(text []byte) (*yaml.Node, *Error) {
	text = hideQuestionMarks(versionDirective.ReplaceAll(text, []byte("${1}%YAML 1.1")))
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	var root *yaml.Node
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, errorf(1, "the file is empty")
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, explain(err, text)
		case document.Content[0].Tag == Null: // a stray ---
		case root != nil:
			return nil, errorf(document.Line, "a second document begins here; put each graph in a file of its own")
		default:
			root = document.Content[0]
			showQuestionMarks(root)
		}
	}
}
