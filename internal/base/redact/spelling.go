package redact

import (
	"encoding/base64"
	"fmt"
	"html"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/cairn/cairn/internal/jsonx"
)

// spellings are the usual forms in which a provider or net/http repeats a value.
func spellings(value string) []string {
	inGo, inQuery := strconv.Quote(value), url.QueryEscape(value)
	all := []string{value, inQuery, strings.ReplaceAll(inQuery, "+", "%20"), InJSON(value), inGo[1 : len(inGo)-1]}
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		all = append(all, encoding.EncodeToString([]byte(value)))
		// Inside a longer text, such as "user:password", the characters at its ends also have bits of its neighbours.
		for before := 0; before < 3 && len(value) >= ShortestInData; before++ {
			for _, text := range []string{value, inQuery} {
				encoded := encoding.EncodeToString(append(make([]byte, before), text...))
				all = append(all, encoded[(before*8+5)/6:(before+len(text))*8/6])
			}
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// InJSON is a value as it stands between the quotes of a JSON string.
func InJSON(value string) string {
	quoted := jsonx.Must(value)
	return string(quoted[1 : len(quoted)-1])
}

func isPlain(r rune) bool {
	return r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '-' || r == '_' || r == '.'
}

// Escaped matches a value with any of its other characters escaped for a URL, JSON or HTML, once or more. Encoders differ
// in which they escape, so no list of spellings would do. It returns nil for a value that has none, or is too long to be a credential.
func Escaped(value string) *regexp.Regexp {
	const longest = 4 << 10
	if len(value) > longest || !strings.ContainsFunc(value, func(r rune) bool { return !isPlain(r) }) {
		return nil
	}
	var pattern strings.Builder
	for _, r := range value {
		char := string(r)
		if isPlain(r) {
			pattern.WriteString(regexp.QuoteMeta(char))
			continue
		}
		var percent, backslash strings.Builder
		for _, b := range []byte(char) {
			fmt.Fprintf(&percent, "%%(?:25)*%02x", b)
		}
		for _, unit := range utf16.Encode([]rune{r}) {
			fmt.Fprintf(&backslash, `\\+u%04x`, unit)
		}
		forms := []string{
			fmt.Sprintf(`(?i:%s|%s|&#0*%d;|&#x0*%x;)`, &percent, &backslash, r, r),
			regexp.QuoteMeta(html.EscapeString(char)), `\\+` + regexp.QuoteMeta(strings.TrimPrefix(InJSON(char), `\`)), regexp.QuoteMeta(char),
		}
		if other := map[rune]string{' ': `\+|%2[bB]`, '"': "&quot;"}[r]; other != "" {
			forms = append(forms, other)
		}
		pattern.WriteString("(?:" + strings.Join(forms, "|") + ")")
	}
	return regexp.MustCompile(pattern.String())
}

// mayHold is a quick test that text may have a value in a form that Escaped matches.
func mayHold(text, value string) bool {
	for run := range strings.FieldsFuncSeq(value, func(r rune) bool { return !isPlain(r) }) {
		if !strings.Contains(text, run) {
			return false
		}
	}
	return true
}
