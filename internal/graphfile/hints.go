package graphfile

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/internal/base/names"
	"github.com/cairn/cairn/internal/graphfile/template"
	"github.com/cairn/cairn/internal/graphfile/yamldoc"
)

// This file guesses what an author meant. Each hint is empty, or continues a message with "; ".

// nearest returns the one of known that name may be a misspelling of, or "".
func nearest(name string, known []string) string {
	if len(name) > 128 {
		return ""
	}
	best, least := "", min(len(name)/3+2, len(name), 4)
	for _, candidate := range known {
		if d := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(candidate)); d < least {
			best, least = candidate, d
		}
	}
	return best
}

func didYouMean(name string) string {
	if name == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", name)
}

func suggest(name string, known []string) string { return didYouMean(nearest(name, known)) }

// otherWords gives, for each of Cairn's words, those that other tools have for it.
var otherWords = map[string][]string{
	"nodes":    {"steps", "tasks", "states", "jobs"},
	"next":     {"then", "goto", "to"},
	"to":       {"then", "goto", "next"},
	"if":       {"when", "condition"},
	"each":     {"for_each", "foreach", "items", "map"},
	"parallel": {"concurrency"},
	"on_error": {"catch", "on_failure"},
	"sleep":    {"delay"},
	"undo":     {"compensate", "compensation", "rollback"},
	"signal":   {"signals", "event", "name"},
	"expires":  {"timeout"},
	"graph":    {"subgraph"},
	"attempts": {"max_attempts", "retries", "max_retries"},
	"backoff":  {"delay", "interval"},
	"factor":   {"multiplier"},
	"body":     {"json", "data", "payload"},
	"query":    {"params"},
	"sum":      {"add"},
	"dead":     {"failed", "failure", "error"},
}

// suggestOrList is suggest for a short, fixed set of words.
func suggestOrList(word string, known []string) string {
	for _, own := range known {
		if slices.Contains(otherWords[own], word) {
			return didYouMean(own)
		}
	}
	if hint := suggest(word, known); hint != "" {
		return hint
	}
	return "; use one of " + strings.Join(known, ", ")
}

// Hint continues a message about a word that is not among known.
func Hint(word string, known []string) string { return suggestOrList(word, known) }

const spaceAfterColon = "; put a space after the colon"

// keyHint is for a key that is not among keys, which also tell what mapping this is.
func keyHint(key string, keys []string) string {
	inNode, inGraph := slices.Contains(keys, "join"), slices.Contains(keys, "nodes")
	inCall := slices.Contains(keys, "headers") && slices.Contains(keys, "body") && slices.Contains(keys, "statuses")
	switch {
	case strings.Contains(key, ":"):
		return spaceAfterColon
	case inNode && slices.Contains(httpKeys, key):
		return "; it belongs under http, indented further"
	case (inNode || inGraph) && slices.Contains(retryKeys, key):
		return "; it belongs under retry"
	case inCall && slices.Contains(nodeKeys, key):
		return "; it belongs to the node, so indent it less"
	case inCall && (key == "http" || key == "nats"):
		return "; write the request's own keys here"
	case inGraph && key == "timeout":
		return "; a node takes timeout, and the whole job takes limits: {time: …}"
	}
	return suggestOrList(key, keys)
}

var examples = map[string]string{
	"nodes":    "{charge: {…}, ship: {…}}",
	"retry":    "{attempts: 3}",
	"headers":  "{Accept: text/plain}",
	"nats":     "{subject: orders.get}",
	"merge":    "{lines: append}",
	"statuses": "{404: ok, 402: invalid}",
	"sign":     `{secret: "${env.HOOK_SECRET}"}`,
}

// mappingHint is for n, which should have been a mapping.
func mappingHint(what string, n *yaml.Node) string {
	switch key, _, found := strings.Cut(n.Value, ":"); {
	case found && names.Valid(key) && !strings.Contains(n.Value, "://"):
		return spaceAfterColon
	case examples[what] != "":
		return fmt.Sprintf("; write %s: %s", what, examples[what])
	}
	return ""
}

func numberHint(n *yaml.Node) string {
	switch {
	case strings.HasSuffix(n.Value, "%"):
		return "; write a share such as 0.2"
	case n.Tag == yamldoc.String && n.Style != 0 && bareNumber.MatchString(n.Value):
		return "; leave out the quotes"
	}
	return fixedHint(n)
}

// fixedHint is for a setting that was given a template.
func fixedHint(n *yaml.Node) string {
	if strings.Contains(n.Value, "${") {
		return "; this setting cannot be an expression"
	}
	return ""
}

func engineHint(problem string) string {
	if strings.HasPrefix(problem, "no path") {
		return "; name it in a next, route or on_error, or remove it"
	}
	return ""
}

// homes says where each variable exists.
var homes = map[string]string{
	"$result":   "only in the set of a node that does something, so set a field from it and read that",
	"$item":     "only in the call, set and on_item_error of a node with each",
	"$index":    "only in the call, set and on_item_error of a node with each",
	"$response": "only in the set of an http or nats node",
	"$key":      "only in a call whose effect is keyed or at_most_once, and in its reconcile",
}

var (
	dashedField = regexp.MustCompile(`\.([A-Za-z_]\w*(-[A-Za-z_]\w*)+)`)
	capitals    = regexp.MustCompile(`^[A-Z][A-Z0-9_]*$`)
)

// expressionHint is for an expression that did not compile.
func (c *Compiler) expressionHint(source string, err error) string {
	unknown, ok := errors.AsType[*template.UnknownError](err)
	if !ok {
		if strings.HasPrefix(source, "{") && strings.HasSuffix(source, "}") {
			return "; an expression has one pair of braces, as in ${.total}"
		}
		return ""
	}
	name, dashed := unknown.Name, dashedField.FindStringSubmatch(source)
	switch {
	case homes[name] != "":
		return "; it exists " + homes[name]
	case name[0] == '$':
		return suggestOrList(name, c.variables)
	case homes["$"+name] != "" || members["$"+name] != nil:
		return didYouMean("$" + name)
	case capitals.MatchString(name):
		return "; write env." + name + " for an environment variable"
	case dashed != nil && strings.Contains(dashed[1], "-"+name):
		return fmt.Sprintf("; a field with a dash needs quotes, as in .%q", dashed[1])
	}
	if function := nearest(name, template.Functions()); function != "" && !strings.HasPrefix(strings.TrimSpace(source), name) {
		return didYouMean(function)
	}
	return "; write ." + name + " for a field"
}

var headerRead = regexp.MustCompile(`\$response\.headers(?:\.([\w-]+)|\.?\[?"([\w-]+)")`)

// headerMistake finds a header that an expression would never get.
func headerMistake(source string) string {
	for _, m := range headerRead.FindAllStringSubmatch(source, -1) {
		if name := m[1] + m[2]; name != strings.ToLower(name) || strings.Contains(m[1], "-") {
			return fmt.Sprintf("a header's name is in lower case, and in quotes if it has a dash; write $response.headers[%q]", strings.ToLower(name))
		}
	}
	return ""
}

var bareNumber = regexp.MustCompile(`^[0-9.]{1,20}$`)
