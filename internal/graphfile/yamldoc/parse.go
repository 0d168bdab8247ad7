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
	"strconv"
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
	decoder := yaml.NewDecoder(bytes.NewReader(hideQuestionMarks(versionDirective.ReplaceAll(text, []byte("${1}%YAML 1.1")))))
	var root *yaml.Node
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, errorf(1, "the file is empty")
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, explain(err, strings.Split(string(text), "\n"))
		case document.Content[0].Tag == Null: // a stray ---
		case root != nil:
			return nil, errorf(document.Line, "a second document begins here; put each graph in a file of its own")
		default:
			root = document.Content[0]
			showQuestionMarks(root)
		}
	}
}

var (
	libraryError = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)
	quoted       = regexp.MustCompile(`(^|[\s\[{,])("(\\.|[^"\\])*"|'[^']*'|#.*)`)
	unknownAlias = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
)

// explain places the library's error, and recognises the usual causes.
func explain(err error, lines []string) *Error {
	parts := libraryError.FindStringSubmatch(err.Error())
	if parts == nil {
		return errorf(1, "%v", err)
	}
	line, _ := strconv.Atoi(parts[1])
	line, problem := min(max(line, 1), len(lines)), parts[2]
	find := func(from, to int, matches func(bare string) bool) int {
		for i := from; i <= min(to, len(lines)); i++ {
			if matches(quoted.ReplaceAllString(lines[i-1], "$1")) {
				return i
			}
		}
		return 0
	}
	switch alias := unknownAlias.FindStringSubmatch(problem); {
	case alias != nil:
		line = max(find(1, len(lines), func(s string) bool { return strings.Contains(s, "*"+alias[1]) }), 1)
	case strings.Contains(problem, "expected ',' or"):
		// The library names the line before the one where the { or [ opened.
		open := 0
		if at := find(line, line+50, func(s string) bool {
			before, _, found := strings.Cut(s, "${")
			open += strings.Count(before, "{") + strings.Count(before, "[") - strings.Count(before, "}") - strings.Count(before, "]")
			return found && open > 0
		}); at > 0 {
			return errorf(at, `inside { } or [ ], a value with ${…} needs quotes, as in {total: "${.total}"}`)
		}
	case strings.Contains(problem, "mapping values are not allowed") && strings.Contains(lines[line-1], "${"):
		return errorf(line, `a value that holds ": " needs quotes, as in '${ {id: .id} }'; or this line is indented too far`)
	case strings.Contains(problem, "cannot start any token") && strings.HasPrefix(strings.TrimLeft(lines[line-1], " "), "\t"):
		return errorf(line, "YAML is indented with spaces, not tabs")
	}
	return errorf(line, "not valid YAML: %s", problem)
}
