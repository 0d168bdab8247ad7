package graphfile

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graphfile/template"
	"github.com/cairn/cairn/internal/graphfile/vault"
	"github.com/cairn/cairn/internal/graphfile/yamldoc"
	"github.com/cairn/cairn/internal/jsonx"
)

// Value is any JSON value with templates in its strings and keys. It is kept as
// JSON text with holes, so it renders to the same bytes on every try.
type Value struct {
	holes   []hole
	tail    []byte
	hasEnv  bool
	notNull bool
}

type hole struct {
	before []byte
	text   *Text
	key    bool
}

// Value compiles any node as a template.
func (c *Compiler) Value(n *yaml.Node) *Value {
	if n == nil {
		return nil
	}
	v := &Value{}
	c.build(v, n, true)
	return v
}

func (c *Compiler) build(v *Value, n *yaml.Node, templates bool) {
	if n.Kind == yaml.ScalarNode {
		c.buildScalar(v, n, templates, false)
		return
	}
	mapping, brackets := n.Kind == yaml.MappingNode, "[]"
	if mapping {
		brackets = "{}"
	}
	v.tail = append(v.tail, brackets[0])
	for i, child := range n.Content {
		if mapping && i%2 == 1 {
			v.tail = append(v.tail, ':')
		} else if i > 0 {
			v.tail = append(v.tail, ',')
		}
		if mapping && i%2 == 0 {
			c.buildScalar(v, child, templates, true)
		} else if mapping {
			c.Under(n.Content[i-1].Value).build(v, child, templates)
		} else {
			c.build(v, child, templates)
		}
	}
	v.tail = append(v.tail, brackets[1])
}

func (c *Compiler) buildScalar(v *Value, n *yaml.Node, templates, key bool) {
	switch {
	case templates && strings.Contains(n.Value, "${"):
		text := c.Text(n)
		v.holes, v.tail, v.hasEnv = append(v.holes, hole{v.tail, text, key}), nil, v.hasEnv || text.hasEnv
	case key:
		v.tail = append(v.tail, jsonx.Must(n.Value)...)
	default:
		text, err := yamldoc.Scalar(n)
		if err != nil {
			c.Failf(n, "%v", err)
		}
		v.tail = append(v.tail, text...)
	}
}

// required makes an expression that is the whole value fail on null, which is most often a misspelt field.
func (v *Value) required() *Value {
	v.notNull = true
	return v
}

// Render returns the value as compact JSON, which nothing may change. A nil Value gives nil.
func (v *Value) Render(ctx context.Context, s *Scope) (json.RawMessage, error) {
	if v == nil {
		return nil, nil
	}
	if len(v.holes) == 0 {
		return slices.Clip(v.tail), nil
	}
	out := make([]byte, 0, len(v.tail)+32*len(v.holes))
	for _, h := range v.holes {
		var err error
		if out, err = h.appendTo(ctx, append(out, h.before...), s); err != nil {
			return nil, err
		}
		if len(out) > template.MaxBytes {
			return nil, h.text.parts[0].failed(template.ErrTooLarge)
		}
	}
	if out = append(out, v.tail...); v.notNull && string(out) == "null" {
		return nil, failure.New(failure.Invalid, v.holes[0].text.parts[0].where+" is null, where a body is needed")
	} else if s.secrets == nil {
		return out, nil
	}
	opened, err := s.secrets.Open(string(out), vault.InJSON)
	return json.RawMessage(opened), err
}

func (h hole) appendTo(ctx context.Context, out []byte, s *Scope) ([]byte, error) {
	if h.key {
		key, err := h.text.render(ctx, s, scalar)
		return append(out, template.JSON(key)...), err
	}
	if expr := h.text.parts[0].expr; expr != nil && h.text.whole() {
		if out, copied := s.appendAlias(out, expr); copied {
			return out, nil
		}
	}
	value, err := h.text.eval(ctx, s)
	if err != nil {
		return nil, err
	}
	text, err := encode(value)
	if err != nil {
		return nil, failure.New(failure.Invalid, h.text.parts[0].where+" "+err.Error())
	}
	return append(out, text...), nil
}

// object compiles a mapping, or one expression that should give an object.
func (c *Compiler) object(n *yaml.Node, key string) *Value {
	v := c.Value(n)
	if n != nil && n.Kind != yaml.MappingNode && (n.Kind != yaml.ScalarNode || len(v.holes) == 0 || !v.holes[0].text.whole()) {
		c.Failf(n, "%s takes a mapping, or one expression that gives an object, not %s", key, yamldoc.Describe(n))
	}
	return v
}
