package graphfile

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graphfile/template"
	"github.com/cairn/cairn/internal/graphfile/vault"
	"github.com/cairn/cairn/internal/graphfile/yamldoc"
	"github.com/cairn/cairn/internal/jsonx"
)

// Text is a string with ${…} in it.
type Text struct {
	parts  []part
	hasEnv bool
}

// part is an expression, or a value known at load: plain text or env.
type part struct {
	expr  *template.Expr
	value any
	where string // names an expression in errors
	env   *vault.Use
}

// Text compiles a scalar as a template.
func (c *Compiler) Text(n *yaml.Node) *Text {
	if n == nil {
		return nil
	}
	source := c.String(n)
	pieces, err := template.Split(source)
	if err != nil {
		c.Failf(n, "%v", err)
	}
	// A block scalar's last newline does not make one expression into text.
	if n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 && len(pieces) == 2 && pieces[1] == (template.Piece{Text: "\n"}) {
		pieces = pieces[:1]
	}
	t := &Text{}
	for _, piece := range pieces {
		p := part{value: piece.Text}
		if piece.Expr && !c.Failed() {
			p = c.expression(n, piece.Text)
			t.hasEnv = t.hasEnv || p.expr == nil
		}
		t.parts = append(t.parts, p)
	}
	c.concealByPlace(t)
	return t
}

// literal returns the part at an index, if it is plain text.
func (t *Text) literal(i int) string {
	if i < 0 || i >= len(t.parts) || t.parts[i].where != "" {
		return ""
	}
	return template.Text(t.parts[i].value)
}

func (c *Compiler) expression(n *yaml.Node, source string) part {
	shown := fmt.Sprintf("${%.80s}", strings.Join(strings.Fields(source), " "))
	expr, err := template.Compile(source, c.variables)
	if err != nil {
		c.Failf(n, "%s: %v%s", shown, err, c.expressionHint(source, err))
		return part{}
	}
	if len(expr.Env) > 0 {
		return c.readEnv(n, expr, shown)
	}
	for _, m := range expr.Members {
		if known := members[m[0]]; known != nil && expr.Uses(m[0]) && !slices.Contains(known, m[1]) {
			c.Failf(n, "%s: %s has no field %q%s", shown, m[0], m[1], suggestOrList(m[1], known))
		}
	}
	if fields, all := expr.Reads(); all {
		c.reads.Add(graph.AnyField)
	} else {
		c.reads.Add(fields...)
	}
	if expr.Uses("$key") {
		c.keyReads++
	}
	if problem := headerMistake(source); problem != "" && expr.Uses("$response") {
		c.Failf(n, "%s: %s", shown, problem)
	}
	if needs := c.needs; needs != nil {
		needs.result, needs.response = needs.result || expr.Uses("$result"), needs.response || expr.Uses("$response")
		needs.headers = needs.headers || strings.Count(source, "$response") > strings.Count(source, "$response.status")
		needs.fields = needs.fields || slices.Contains(expr.Indexed, "$result")
	}
	c.mentions = append(c.mentions, mention{c.site, n, shown, expr})
	return part{expr: expr, where: fmt.Sprintf("%s at %s:%d", shown, filepath.Base(c.name), n.Line)}
}

// Setting returns text that is fixed at load. It may use env, but not the state.
func (c *Compiler) Setting(n *yaml.Node) string {
	if n == nil {
		return ""
	}
	text, fixed := c.Outgoing().Text(n).Fixed()
	if !fixed {
		c.Failf(n, "this value is fixed at load; it can use ${env.NAME}, but not the state")
	}
	return text
}

// Fixed returns the text, if it is the same for every job.
func (t *Text) Fixed() (string, bool) {
	if slices.ContainsFunc(t.parts, func(p part) bool { return p.expr != nil }) {
		return "", false
	}
	text, err := t.Render(context.Background(), nil)
	return text, err == nil
}

// whole reports whether the text is one expression and nothing else.
func (t *Text) whole() bool { return len(t.parts) == 1 && t.parts[0].where != "" }

// Render returns the text. A value that is no string appears as JSON, and null fails. A nil Text is empty.
func (t *Text) Render(ctx context.Context, s *Scope) (string, error) {
	return t.render(ctx, s, inText)
}

// bytes is a renderer for a digest, which refuses no value.
func (t *Text) bytes(ctx context.Context, s *Scope) ([]byte, error) {
	text, err := t.render(ctx, s, anyValue)
	return []byte(text), err
}

// render passes each expression's value through show.
func (t *Text) render(ctx context.Context, s *Scope, show func(index int, value any) (string, error)) (string, error) {
	if t == nil {
		return "", nil
	}
	var out strings.Builder
	for i, p := range t.parts {
		value, err := p.eval(ctx, s)
		if err != nil {
			return "", err
		}
		var text string
		if p.expr == nil {
			text = template.Text(value)
		} else if value, err = s.open(value, i == 0); err != nil {
			return "", err
		} else if text, err = show(i, value); err != nil {
			return "", failure.New(failure.Invalid, p.where+" "+err.Error())
		}
		if out.WriteString(text); out.Len() > template.MaxBytes {
			return "", p.failed(template.ErrTooLarge)
		}
	}
	return out.String(), nil
}

// open puts back the secrets that a value had when a provider gave it.
func (s *Scope) open(value any, leads bool) (any, error) {
	if s.secrets == nil {
		return value, nil
	}
	switch v := value.(type) {
	case string:
		if leads && s.fetchesLink {
			return s.secrets.Open(v, vault.AsLink)
		}
		return s.secrets.Open(v, vault.InText)
	case []any, map[string]any:
		if text := template.Text(v); vault.Sealed(text) {
			opened, err := s.secrets.Open(text, vault.InJSON)
			return jsonx.Value(opened), err
		}
	}
	return value, nil
}

// eval returns one expression's value with its type, and anything else as a string.
func (t *Text) eval(ctx context.Context, s *Scope) (any, error) {
	if t.whole() {
		return t.parts[0].eval(ctx, s)
	}
	return t.Render(ctx, s)
}

func (p part) eval(ctx context.Context, s *Scope) (any, error) {
	if p.expr == nil && p.where != "" && s != nil && s.hidesEnv {
		return p.where, nil
	} else if p.expr == nil {
		return p.value, nil
	}
	value, err := p.expr.Eval(ctx, s)
	if err != nil && ctx.Err() == nil {
		return nil, p.failed(err)
	}
	return value, err
}

func (p part) failed(err error) error {
	if limit, ok := errors.AsType[template.LimitError](err); ok {
		return failure.New(failure.Structural, fmt.Sprintf("%s was stopped: %s", p.where, limit))
	}
	if errors.Is(err, template.ErrNullInText) {
		return failure.New(failure.Invalid, fmt.Sprintf("%s %s; %s", p.where, template.ErrNullInText, giveDefault))
	}
	// jq's errors quote the data, which may be a provider's, so only operators see them.
	return &failure.Error{Class: failure.Invalid, Message: p.where + " failed", Err: err}
}

// single compiles a scalar that must be exactly one expression.
func (c *Compiler) single(n *yaml.Node, key, example string) part {
	if t := c.Text(n); t.whole() {
		return t.parts[0]
	}
	c.Failf(n, "%s takes one expression, such as %s, not %s", key, example, yamldoc.Describe(n))
	return part{}
}
