// Package names has the one rule for the names of namespaces, queues, graphs, nodes and dependencies.
// A name that follows it is safe as a subject's token, in a Redis key and in a task's path.
package names

import "strings"

// Rule tells a user what Valid accepts.
const Rule = "use 1 to 128 of A-Z a-z 0-9 _ -"

// Valid reports whether name follows the rule.
func Valid(name string) bool {
	return name != "" && len(name) <= 128 && !strings.ContainsFunc(name, forbidden)
}

func forbidden(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '_' && r != '-'
}
