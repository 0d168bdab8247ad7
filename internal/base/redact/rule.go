package redact

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// This file is the rule that tells a secret from a setting. docs/security.md states it, and must change with it.

var (
	camelHump  = regexp.MustCompile(`([a-z])([A-Z])`)
	separators = regexp.MustCompile(`[^a-z]+`)

	// These match a name's words, in lower case and with a space between them.
	secretName = regexp.MustCompile(`\b((api|access|secret|private|app|auth)?key|\w*(token|secret|password|passwd|passphrase)|pass|pwd|pat|jwt|bearer|` +
		`credentials?|auth|authorization|cookie|signature|sig)( (old|new|next|live|test|prod|v))*$|^secret `)
	settingName = regexp.MustCompile(`\b(url|uri|endpoint|host|domain|region|path|id|sid|name|user|username|account|version|sha|commit|` +
		`(idempotency|partition|sort|project|issue|object|cache|public|publishable) key|(page|next|continuation) token)$`)

	unbroken = regexp.MustCompile(`[A-Za-z0-9]{20,}`)
)

func words(name string) string {
	return strings.TrimSpace(separators.ReplaceAllString(strings.ToLower(camelHump.ReplaceAllString(name, "$1 $2")), " "))
}

// NamesSecret reports whether a variable, header, parameter or field is named for a secret.
func NamesSecret(name string) bool { return secretName.MatchString(words(name)) && !NamesSetting(name) }

// NamesSetting reports whether a name says that its value is no secret.
func NamesSetting(name string) bool {
	return settingName.MatchString(words(name)) && !strings.HasSuffix(words(name), "session id")
}

// IsSecret judges a variable, header or parameter by its name and its value.
func IsSecret(name, value string) bool {
	return NamesSecret(name) || !NamesSetting(name) && !strings.Contains(value, "://") && slices.ContainsFunc(unbroken.FindAllString(value, -1), LooksRandom)
}

// LooksRandom reports whether text has a digit, and changes between digits, capitals and small letters more often than words do.
func LooksRandom(text string) bool {
	const fewestChanges = 6
	changes, last := 0, -1
	for _, r := range text {
		kind := slices.IndexFunc([]*unicode.RangeTable{unicode.Digit, unicode.Upper, unicode.Lower}, func(t *unicode.RangeTable) bool { return unicode.Is(t, r) })
		if kind >= 0 && last >= 0 && kind != last {
			changes++
		}
		last = kind
	}
	return changes >= fewestChanges && strings.ContainsFunc(text, unicode.IsDigit)
}
