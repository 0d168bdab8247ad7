package redact

import (
	"regexp"
	"slices"
	"strings"
)

// This file is the rule that tells a secret from a setting. docs/security.md states it, and must change with it.

var (
	camelHump  = regexp.MustCompile(`([a-z])([A-Z])`)
	separators = regexp.MustCompile(`[^a-z]+`)

	// These match a name's words, in lower case and with a space between them.
	secretWord = regexp.MustCompile(`\b((api|access|secret|private|app|auth)?key|\w*(token|secret|password|passwd|passphrase)|pass|pwd|pat|jwt|bearer|credentials?|authorization|cookie|signature|sig)\b|\b(auth|login)$`)
	plainWord  = regexp.MustCompile(`\b(url|uri|endpoint|host|domain|region|path|id|sid|name|user|username|account|type|header|version|sha|commit)$|\b(idempotency|partition|sort|project|object|cache|public|publishable) key\b`)

	unbroken = regexp.MustCompile(`[A-Za-z0-9]{20,}`)
)

func words(name string) string {
	return strings.TrimSpace(separators.ReplaceAllString(strings.ToLower(camelHump.ReplaceAllString(name, "$1 $2")), " "))
}

// NamesSecret reports whether a variable, header, parameter or field is named for a secret.
func NamesSecret(name string) bool {
	return secretWord.MatchString(words(name)) && !NamesSetting(name)
}

// NamesSetting reports whether a name says that its value is no secret.
func NamesSetting(name string) bool { return plainWord.MatchString(words(name)) }

// IsSecret judges a variable, header or parameter by its name and its value.
func IsSecret(name, value string) bool {
	return NamesSecret(name) || !NamesSetting(name) && !strings.Contains(value, "://") && looksRandom(value)
}

func looksRandom(value string) bool {
	return slices.ContainsFunc(unbroken.FindAllString(value, -1), func(run string) bool {
		return strings.ContainsAny(run, "0123456789") && strings.Trim(run, "0123456789") != ""
	})
}
