// Package redact takes secrets out of text that will be stored or shown.
package redact

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
)

// Shortest is the length below which a value is left alone, so that one such as "1" does not garble every error.
const Shortest = 4

// Secrets are values, each with a label to show in its place. The zero value holds none.
// Add them all before the first Replace, which is safe for concurrent use.
type Secrets struct {
	values []string
	labels map[string]string // by spelling

	once     sync.Once
	replacer *strings.Replacer
}

// Add takes in a value. A spelling that is known already keeps its label.
func (s *Secrets) Add(value, label string) {
	if len(value) < Shortest {
		return
	}
	s.values = append(s.values, value)
	for _, spelling := range spellings(value) {
		s.addExact(spelling, cmp.Or(s.labels[spelling], label))
	}
}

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

// Replace puts each secret's label in its place, however the secret is escaped.
func (s *Secrets) Replace(text string) string {
	var found Secrets // the spellings that this text has beyond the usual ones
	for _, value := range s.values {
		if !mayHold(text, value) {
			continue
		} else if escaped := Escaped(value); escaped != nil {
			for _, spelling := range escaped.FindAllString(text, -1) {
				found.addExact(spelling, s.labels[value])
			}
		}
	}
	if found.labels == nil {
		return s.replaceUsual(text)
	}
	maps.Copy(found.labels, s.labels)
	return found.replaceUsual(text)
}

// replaceUsual takes no longer for many secrets than for one.
func (s *Secrets) replaceUsual(text string) string {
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
