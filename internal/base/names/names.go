// Package names has the one rule for the names of namespaces, queues, graphs, nodes, signals and dependencies.
// A name that follows it is safe as a subject's token, in a Redis key and in a task's path.
// Ids and keys, which come from users' data, have a looser one.
package names

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Rule tells a user what Valid accepts.
const Rule = "use 1 to 128 of A-Z a-z 0-9 _ -"

// Valid reports whether name follows the rule.
func Valid(name string) bool {
	return name != "" && len(name) <= 128 && !strings.ContainsFunc(name, forbidden)
}

// TextBytes is the most that CheckText takes.
const TextBytes = 256

// CheckText refuses an id or a key that is empty, too long or not printable. what names it.
func CheckText(what, text string) error {
	switch {
	case text == "":
		return fmt.Errorf("the %s is empty", what)
	case len(text) > TextBytes:
		return fmt.Errorf("the %s is %d bytes; the limit is %d", what, len(text), TextBytes)
	case !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl):
		return fmt.Errorf("the %s %q is not printable text", what, text)
	}
	return nil
}

func forbidden(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '_' && r != '-'
}
