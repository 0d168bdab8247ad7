package graphfile

import (
	"context"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/httpurl"
	"github.com/cairn/cairn/internal/graphfile/template"
	"github.com/cairn/cairn/internal/graphfile/vault"
)

// urlTemplate is a URL whose values from the state are percent-encoded, except
// one at the very start, which is the URL or its base.
type urlTemplate struct {
	text *Text
	// trusted means that the file and env alone decide the host.
	trusted bool
	origin  string // if it is trusted
	// segments has the index of each part that is a whole segment of the path.
	segments map[int]bool
}

var (
	leadingMethod = regexp.MustCompile(`^([A-Z]{3,7}) `)
	// unsafeInURL is what may not stand in a path or query, a stray % included.
	unsafeInURL = regexp.MustCompile(`%[0-9A-Fa-f]{2}|[^A-Za-z0-9._~!$&'()*+,;=:@/?#\[\]-]`)
)

func (c *Compiler) url(n *yaml.Node) urlTemplate {
	if n == nil {
		return urlTemplate{}
	}
	if method := leadingMethod.FindStringSubmatch(n.Value); method != nil {
		c.Failf(n, "the method has a key of its own, as in http: {method: %s, url: …}", method[1])
	}
	u := urlTemplate{text: c.Text(n), trusted: true, segments: map[int]bool{}}
	var sample strings.Builder // the URL with a 0 for each value from the state
	for i, p := range u.text.parts {
		if p.expr == nil {
			sample.WriteString(template.Text(p.value))
			continue
		}
		u.segments[i] = isSegment(sample.String(), u.text.parts[i+1:])
		if u.trusted = u.trusted && origin(sample.String()) != ""; sample.Len() == 0 {
			sample.WriteString(standIn + "/")
		}
		sample.WriteString("0")
	}
	if u.text.hasEnv && c.WithoutEnv() {
		return u
	}
	parsed, err := parseURL(sample.String())
	if err != nil && u.text.hasEnv {
		c.Failf(n, "%v; check the environment variables in %.80s", err, n.Value)
	} else if err != nil {
		c.Failf(n, "%v", err)
	} else if u.trusted {
		u.origin = vault.Origin(parsed)
	}
	if parts := u.text.parts; len(parts) > 0 && parts[0].env != nil && (len(parts) == 1 || strings.HasPrefix(u.text.literal(1), "?")) {
		parts[0].env.Called()
	}
	if !u.trusted && c.hosts == nil {
		c.Failf(n, "the state decides this URL's host, so the graph needs hosts: a list such as [api.example.com], or public; "+
			"if the value is part of the path, put a / before it")
	}
	return u
}

func isSegment(before string, after []part) bool {
	if !strings.HasSuffix(before, "/") || strings.ContainsAny(before, "?#") {
		return false
	}
	return len(after) == 0 || after[0].expr == nil && strings.IndexAny(template.Text(after[0].value), "/?#") == 0
}

func (u urlTemplate) render(ctx context.Context, s *Scope) (*url.URL, error) {
	text, err := u.text.render(ctx, s, func(i int, value any) (string, error) {
		text, err := scalar(i, value)
		switch {
		case i == 0:
			return text, err
		case err == nil && text == "" && u.segments[i]: // DELETE /users/${.id} must not become DELETE /users/
			return "", errEmpty
		case strings.Trim(text, ".") == "": // as a segment, it would climb the path
			return strings.Repeat("%2E", len(text)), err
		}
		return strings.ReplaceAll(url.QueryEscape(text), "+", "%20"), err
	})
	if err != nil {
		return nil, err
	}
	parsed, err := parseURL(text)
	if err != nil {
		return nil, failure.New(failure.Invalid, err.Error())
	}
	return parsed, nil
}

// parseURL first encodes any space or the like after the host. Given one, net/url
// would encode the whole path afresh, and so turn a value's %2F back into a slash.
func parseURL(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	if host := origin(text); host != "" && strings.ContainsFunc(text[len(host):], needsCare) {
		text = host + encodeUnsafe(text[len(host):])
	}
	return httpurl.Parse(text)
}

func encodeUnsafe(text string) string {
	return unsafeInURL.ReplaceAllStringFunc(text, func(match string) string {
		if len(match) == 3 && match[0] == '%' {
			return match
		}
		var encoded strings.Builder
		for _, b := range []byte(match) {
			fmt.Fprintf(&encoded, "%%%02X", b)
		}
		return encoded.String()
	})
}

// origin returns a URL up to and with the character that ends its host and port, or "" if there is none.
func origin(text string) string {
	scheme, rest, _ := strings.Cut(text, "://")
	end := strings.IndexAny(rest, "/?#")
	if end < 0 || strings.ContainsAny(scheme, ":/?#") {
		return ""
	}
	return text[:len(text)-len(rest)+end+1]
}

// needsCare spares most URLs the cost of unsafeInURL.
func needsCare(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune("\"%<>\\^`{|}", r) }
