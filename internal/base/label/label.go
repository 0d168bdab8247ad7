// Package label has the rules for the labels by which jobs are found, and their form as text.
package label

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/cairn/cairn/internal/base/names"
	"github.com/cairn/cairn/internal/base/redact"
)

// Limits on a producer's labels, and on a graph's.
const (
	Most       = 16
	ValueBytes = 128
	// headerBytes leaves room for the other headers of a job's message.
	headerBytes = 1024
)

// CheckKey refuses a key that is no name.
func CheckKey(key string) error {
	if !names.Valid(key) {
		return fmt.Errorf("bad label %.140q: %s", key, names.Rule)
	}
	return nil
}

// CheckQuery refuses labels that no job could have. A value may be of any length, as a graph's may.
func CheckQuery(labels map[string]string) error {
	for _, key := range Keys(labels) {
		if err := CheckKey(key); err != nil {
			return err
		} else if labels[key] == "" { // often an unset variable
			return fmt.Errorf("label %q has no value", key)
		}
	}
	return nil
}

// Check refuses labels that a producer may not give a job.
func Check(labels map[string]string) error {
	if len(labels) == 0 {
		return nil
	} else if len(labels) > Most {
		return fmt.Errorf("there are %d labels; the limit is %d", len(labels), Most)
	} else if err := CheckQuery(labels); err != nil {
		return err
	}
	for _, key := range Keys(labels) {
		if value := labels[key]; len(value) > ValueBytes {
			return fmt.Errorf("label %q is %d bytes; the limit is %d", key, len(value), ValueBytes)
		} else if !printable(value) {
			return fmt.Errorf("label %q is %q, which is not printable text", key, value)
		}
	}
	if size := len(Encode(labels)); size > headerBytes {
		return fmt.Errorf("the labels are %d bytes, percent-encoded; the limit is %d", size, headerBytes)
	}
	return nil
}

func printable(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

// Fit returns a value as a job keeps it. One that is too long, or not printable, becomes its start and a
// digest. A search does the same to its value, so such a label is found like any other.
func Fit(value string) string {
	if len(value) <= ValueBytes && printable(value) {
		return value
	}
	sum := sha256.Sum256([]byte(value))
	start := strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return -1
		}
		return r
	}, strings.ToValidUTF8(value[:min(len(value), ValueBytes-32)], ""))
	return start + "~" + hex.EncodeToString(sum[:12])
}

const hiddenStart = redact.Hidden + "~"

// Hide returns what a job keeps in place of a value with a secret in it. Whoever knows the value still finds the job.
func Hide(value string) string {
	if strings.HasPrefix(value, hiddenStart) {
		return value
	}
	sum := sha256.Sum256([]byte(Fit(value)))
	return hiddenStart + hex.EncodeToString(sum[:12])
}

// Shown returns labels as operators see them. It drops the digests of Hide, from which a short secret could be guessed.
func Shown(labels map[string]string) map[string]string {
	shown := maps.Clone(labels)
	for key, value := range shown {
		shown[key] = Show(value)
	}
	return shown
}

// Show is Shown for one value.
func Show(value string) string {
	if strings.HasPrefix(value, hiddenStart) {
		return redact.Hidden
	}
	return value
}

// Match reports whether a job's labels include all that are wanted.
func Match(has, wanted map[string]string) bool {
	for key, value := range wanted {
		if has[key] != Fit(value) && has[key] != Hide(value) {
			return false
		}
	}
	return true
}

// Keys returns the keys in order.
func Keys(labels map[string]string) []string { return slices.Sorted(maps.Keys(labels)) }

// Pairs writes each label as it is typed: KEY=VALUE.
func Pairs(labels map[string]string) (pairs []string) {
	for _, key := range Keys(labels) {
		pairs = append(pairs, key+"="+labels[key])
	}
	return pairs
}

// Parse reads what Pairs writes. It returns nil for no pairs.
func Parse(pairs ...string) (labels map[string]string, err error) {
	for _, pair := range pairs {
		key, value, found := strings.Cut(pair, "=")
		if !found {
			return nil, fmt.Errorf("%.60q is no label; write KEY=VALUE", pair)
		} else if other, twice := labels[key]; twice && other != value {
			return nil, fmt.Errorf("label %.140q is given twice, and a job has one value for each", key)
		} else if labels == nil {
			labels = map[string]string{}
		}
		labels[key] = value
	}
	return labels, CheckQuery(labels)
}

// Encode writes labels for a header: pairs with commas between, and their values percent-encoded.
func Encode(labels map[string]string) string {
	var pairs []string
	for _, key := range Keys(labels) {
		pairs = append(pairs, key+"="+strings.ReplaceAll(url.QueryEscape(labels[key]), "+", "%20"))
	}
	return strings.Join(pairs, ",")
}

// Decode reads a header's labels.
func Decode(header string) (map[string]string, error) {
	var pairs []string
	for pair := range strings.SplitSeq(header, ",") {
		key, value, found := strings.Cut(pair, "=")
		plain, err := url.PathUnescape(strings.TrimSpace(value))
		// A second = is most likely another separator's doing, as in a=1&b=2.
		if !found || err != nil || strings.Contains(value, "=") {
			return nil, fmt.Errorf("%.60q is no label; write a=1,b=2, and percent-encode any , = or %% in a value", pair)
		}
		pairs = append(pairs, strings.TrimSpace(key)+"="+plain)
	}
	labels, err := Parse(pairs...)
	if err == nil {
		err = Check(labels)
	}
	if err != nil {
		return nil, err
	}
	return labels, nil
}
