package graphfile

import (
	"encoding/base64"
	"errors"
	"html"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/redact"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graphfile/template"
)

const (
	// standIn is every value of env under Options.WithoutEnv.
	standIn = "http://env.invalid"
	// shortestPiece is the least that counts as a secret of a part of a value, such as a path segment.
	shortestPiece = 8
	// longestPreview is how much of a value jq's errors quote before " ...".
	longestPreview = 32
)

// readEnv runs an expression that names environment variables.
func (c *Compiler) readEnv(n *yaml.Node, expr *template.Expr, shown string) any {
	if !c.outgoing {
		c.Failf(n, "%s cannot be used here, where its value would be stored with the job; env is for the parts of a call, such as url, headers and body", shown)
	}
	if c.WithoutEnv() {
		return standIn
	}
	var environ []string
	for _, name := range expr.Env {
		value, ok := c.options.LookupEnv(name)
		if !ok {
			c.Failf(n, "the environment variable %s is not set", name)
		}
		c.secrets.add(value, "${env."+name+"}")
		environ = append(environ, name+"="+value)
	}
	value, err := expr.EvalEnv(environ)
	if err != nil {
		c.Failf(n, "%s fails on the value in the environment", shown) // jq's error would quote it
	}
	c.secrets.add(template.Text(value), shown)
	return value
}

// secrets are the values of env that a file has read, each with what to show in its place.
type secrets struct{ redact.Secrets }

// add takes in the forms in which a provider or net/http may repeat a value.
func (s *secrets) add(value, label string) {
	forms := []string{value, strings.TrimSpace(value)}
	pieces := strings.Fields(value) // "Bearer token"
	if u, err := url.Parse(value); err == nil && u.Host != "" {
		password, _ := u.User.Password()
		forms = append(forms, u.Host, u.Hostname(), password)
		if u.User != nil {
			forms = append(forms, base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password)))
		}
		pieces = append(append(pieces, u.User.Username()), strings.Split(u.Path, "/")...)
		for _, values := range u.Query() {
			pieces = append(pieces, values...)
		}
	}
	forms = append(forms, slices.DeleteFunc(pieces, func(p string) bool { return len(p) < shortestPiece })...)
	for _, form := range forms {
		s.Add(form, label, otherSpellings(form)...)
		for n := redact.Shortest; n < min(len(form), longestPreview); n++ {
			s.AddExact(form[:n]+" ...", label)
		}
	}
}

// otherSpellings are text as a URL's path, HTML, Go and base64 encode it. A file can put a value in any of them.
func otherSpellings(text string) []string {
	inGo := strconv.Quote(text)
	return []string{
		strings.ReplaceAll(url.QueryEscape(text), "+", "%20"), url.PathEscape(text), encodeUnsafe(text),
		htmlSafeJSON.Replace(redact.InJSON(text)), html.EscapeString(text), inGo[1 : len(inGo)-1],
		base64.RawStdEncoding.EncodeToString([]byte(text)), base64.RawURLEncoding.EncodeToString([]byte(text)),
	}
}

var htmlSafeJSON = strings.NewReplacer("&", `\u0026`, "<", `\u003c`, ">", `\u003e`)

// RedactText replaces each value of env that the file reads by its name. It is
// for use once the file has loaded.
func (c *Compiler) RedactText(text string) string { return c.secrets.Replace(text) }

// Redact is RedactText for an error. The result is classified as err is.
func (c *Compiler) Redact(err error) error {
	if err == nil || graph.IsInterrupt(err) || c.RedactText(err.Error()) == err.Error() {
		return err
	}
	clean := failure.Classify(err)
	clean.Err = nil
	if detail := err.Error(); detail != clean.Message {
		clean.Err = errors.New(c.RedactText(strings.TrimPrefix(detail, clean.Message+": ")))
	}
	clean.Message = c.RedactText(clean.Message)
	return &clean
}
