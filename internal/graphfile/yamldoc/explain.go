package yamldoc

import (
	"bytes"
	"cmp"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	libraryError = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)
	quoted       = regexp.MustCompile(`(^|[\s\[{,])("(\\.|[^"\\])*"|'[^']*'|#.*)`)
	unknownAlias = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
	// nestedQuotes matches "${.status == "paid"}" up to its second quote.
	nestedQuotes = regexp.MustCompile(`[\s\[{,]"[^"]*\$\{[^}"]*[^}"\\]"`)
)

// explain places the library's error, and recognises the usual causes. The library
// often names the line before the one where the enclosing mapping or list began.
func explain(err error, text []byte) *Error {
	parts := libraryError.FindStringSubmatch(err.Error())
	if parts == nil {
		return errorf(1, "%v", err)
	}
	lines := strings.Split(string(text), "\n")
	line, _ := strconv.Atoi(parts[1])
	line, problem := min(max(line, 1), len(lines)), parts[2]
	says := func(words string) bool { return strings.Contains(problem, words) }
	misaligned := says("expected key") || says("expected '-' indicator")
	if misaligned {
		line = firstBadLine(text, err)
	}
	here := lines[line-1]
	switch alias := unknownAlias.FindStringSubmatch(problem); {
	case alias != nil:
		line = find(lines, 1, func(s string) bool { return strings.Contains(unquoted(s), "*"+alias[1]) })
		return errorf(max(line, 1), "no &%s comes before this alias; if it is text, put it in quotes", alias[1])
	case nestedQuotes.MatchString(here):
		return errorf(line, nestedQuotesAdvice)
	case misaligned:
		return errorf(line, "this line is not indented like the others in its block, or has more after a closing quote or bracket")
	case says("expected ',' or"):
		return explainBrackets(lines, line)
	case says("mapping values are not allowed") && strings.Contains(here, "${"):
		return errorf(line, `a value that holds ": " needs quotes, as in '${ {id: .id} }'; or this line is indented too far`)
	case says("mapping values are not allowed"):
		return errorf(line, `a value that holds ": " needs quotes; or this line is indented too far`)
	case says("tab character"), says("cannot start any token") && strings.HasPrefix(strings.TrimLeft(here, " "), "\t"):
		return errorf(max(find(lines, line, func(s string) bool { return strings.HasPrefix(strings.TrimLeft(s, " "), "\t") }), line),
			"YAML is indented with spaces, not tabs")
	case says("alphabetic or numeric") && strings.Contains(here, "*"):
		return errorf(line, `a value that begins with * needs quotes, as in "*.example.com" or "*/5 * * * *"`)
	case says("cannot start any token") && strings.Contains(here, " @"):
		return errorf(line, `a value that begins with @ needs quotes, as in "@daily"`)
	case strings.HasPrefix(here, "```"):
		return errorf(line, "this line is a Markdown fence; remove it")
	case says("unexpected end of stream"):
		return errorf(line, "a quote on this line is never closed")
	}
	return errorf(line, "not valid YAML: %s", problem)
}

const nestedQuotesAdvice = `an expression with " in it needs single quotes around it, as in '${.status == "paid"}'`

// explainBrackets is for a mistake within a { or [ that opened on line or the next.
func explainBrackets(lines []string, line int) *Error {
	depth := func(s string) int {
		return strings.Count(s, "{") + strings.Count(s, "[") - strings.Count(s, "}") - strings.Count(s, "]")
	}
	near := lines[:min(line+50, len(lines))]
	if at := find(near, line, nestedQuotes.MatchString); at > 0 {
		return errorf(at, nestedQuotesAdvice)
	}
	open := 0
	if at := find(near, line, func(s string) bool {
		before, _, found := strings.Cut(unquoted(s), "${")
		open += depth(before)
		return found && open > 0
	}); at > 0 {
		return errorf(at, `inside { } or [ ], a value with ${…} needs quotes, as in {total: "${.total}"}`)
	}
	unclosed := find(near, line, func(s string) bool { return depth(unquoted(s)) > 0 })
	return errorf(cmp.Or(unclosed, min(line+1, len(lines))), "a { or [ is not closed, or a comma is missing within it")
}

// firstBadLine is the last line of the shortest beginning of text that gives err.
func firstBadLine(text []byte, err error) int {
	var ends []int
	end := 0
	for line := range bytes.Lines(text) {
		end += len(line)
		ends = append(ends, end)
	}
	return 1 + sort.Search(len(ends)-1, func(i int) bool {
		again := yaml.Unmarshal(text[:ends[i]], new(yaml.Node))
		return again != nil && again.Error() == err.Error()
	})
}

// find returns the number of the first line, from that one on, that matches; or 0.
func find(lines []string, from int, matches func(string) bool) int {
	for i := from; i <= len(lines); i++ {
		if matches(lines[i-1]) {
			return i
		}
	}
	return 0
}

func unquoted(line string) string { return quoted.ReplaceAllString(line, "$1") }
