// Package redact takes secrets out of text that will be stored or shown.
package redact

import (
	"cmp"
	"encoding/base64"
	"html"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/cairn/cairn/internal/jsonx"
)

// Shortest is the length below which a value is left alone, so that one such as "1" does not garble every error.
const Shortest = 4

// Secrets are values, each with a label to show in its place. The zero value holds none.
// Add them all before the first Replace, which is safe for concurrent use.
type Secrets struct {
	labels map[string]string

	once     sync.Once
	replacer *strings.Replacer
}

// Add takes in a value in its usual encodings, and in any other spellings given. A spelling that is known already keeps its label.
func (s *Secrets) Add(value, label string, otherSpellings ...string) {
	if len(value) < Shortest {
		return
	}
	for _, spelling := range append(spellings(value), otherSpellings...) {
		s.addExact(spelling, cmp.Or(s.labels[spelling], label))
	}
}

// spellings are the forms in which a provider or net/http may repeat a value.
func spellings(value string) []string {
	inJSON, inGo, inQuery := InJSON(value), strconv.Quote(value), url.QueryEscape(value)
	all := []string{
		value, inQuery, strings.ReplaceAll(inQuery, "+", "%20"), url.PathEscape(value), (&url.URL{Path: value}).EscapedPath(),
		inJSON, strings.ReplaceAll(inJSON, "/", `\/`), htmlSafeJSON.Replace(inJSON), html.EscapeString(value), inGo[1 : len(inGo)-1],
		base64.RawStdEncoding.EncodeToString([]byte(value)), base64.RawURLEncoding.EncodeToString([]byte(value)),
	}
	slices.Sort(all)
	return slices.Compact(all)
}

var htmlSafeJSON = strings.NewReplacer("&", `\u0026`, "<", `\u003c`, ">", `\u003e`)

const previewEnd = " ..."

// AddPreviews takes in the beginnings of a value that jq's errors quote.
func (s *Secrets) AddPreviews(value, label string) {
	const longestPreview = 32
	for n := Shortest; n < min(len(value), longestPreview); n++ {
		s.addExact(value[:n]+previewEnd, label)
	}
}

func (s *Secrets) addExact(text, label string) {
	if s.labels == nil {
		s.labels = map[string]string{}
	}
	s.labels[text] = label
}

// Replace puts each secret's label in its place.
func (s *Secrets) Replace(text string) string {
	s.once.Do(func() {
		var pairs []string
		// Longest first, so that a value is not left half shown by one that it begins with.
		for _, secret := range slices.SortedFunc(maps.Keys(s.labels), func(a, b string) int { return len(b) - len(a) }) {
			pairs = append(pairs, secret, s.labels[secret])
		}
		s.replacer = strings.NewReplacer(pairs...)
	})
	return s.replacer.Replace(text)
}

// InJSON is a value as it stands between the quotes of a JSON string.
func InJSON(value string) string {
	quoted := jsonx.Must(value)
	return string(quoted[1 : len(quoted)-1])
}
