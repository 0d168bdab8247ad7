package graphfile

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/net/http/httpguts"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graphfile/reply"
	"github.com/cairn/cairn/internal/graphfile/template"
	"github.com/cairn/cairn/internal/graphfile/vault"
	"github.com/cairn/cairn/internal/graphfile/yamldoc"
	"github.com/cairn/cairn/internal/jsonx"
)

// This file has the parts that http and nats requests share: headers and bodies.

var errEmpty = errors.New("is empty")

type header struct {
	name  string
	value *Text
}

type headers []header

func (c *Compiler) headers(n *yaml.Node) headers {
	var all headers
	for key, value := range c.Pairs(n, "headers") {
		keyReads := c.keyReads
		h := header{key.Value, c.Under(key.Value).Text(value)}
		if strings.EqualFold(h.name, keyHeader) && slices.Contains(c.variables, "$key") && c.keyReads == keyReads {
			c.warnf(key, "this header replaces the key that Cairn records, and a replay cannot renew it after a decline; use effect: {mode: keyed, key: …}")
		}
		if !httpguts.ValidHeaderFieldName(h.name) {
			c.Failf(key, "%.60q is not a valid header name", h.name)
		}
		if all.has(h.name) {
			c.Failf(key, "the header %q is repeated", h.name)
		}
		for _, p := range h.value.parts {
			if text := template.Text(p.value); !httpguts.ValidHeaderFieldValue(strings.TrimSpace(text)) {
				c.Failf(value, "the header %q has a line break or a control character in its value", h.name)
			}
		}
		all = append(all, h)
	}
	return all
}

func (hs headers) has(name string) bool { return hs.find(name) != nil }

// find returns a header's value, or nil.
func (hs headers) find(name string) *Text {
	if i := slices.IndexFunc(hs, func(h header) bool { return strings.EqualFold(h.name, name) }); i >= 0 {
		return hs[i].value
	}
	return nil
}

// render passes each header to set, except one that is a single expression whose value is null.
func (hs headers) render(ctx context.Context, s *Scope, set func(name, value string)) error {
	for _, h := range hs {
		absent := false
		value, err := h.value.render(ctx, s, func(i int, value any) (string, error) {
			if absent = value == nil && h.value.whole(); absent {
				return "", nil
			}
			return scalar(i, value)
		})
		if err != nil {
			return err
		}
		// A secret read from a file often ends in a newline.
		if value = strings.TrimSpace(value); !httpguts.ValidHeaderFieldValue(value) {
			return failure.New(failure.Invalid, fmt.Sprintf("the header %q would have a line break or a control character in its value", h.name))
		}
		if !absent {
			set(h.name, value)
		}
	}
	return nil
}

// body is a request's content. Its zero value is none.
type body struct {
	key, contentType string
	hasEnv           bool
	content          renderer
	value            *Value // of a body or a form
}

func (c *Compiler) body(f Fields) body {
	switch key, n := f.OneOf("body", "form", "text", "bytes"); key {
	case "body":
		v := c.Value(n).required()
		return body{key, "application/json", v.hasEnv, func(ctx context.Context, s *Scope) ([]byte, error) { return v.Render(ctx, s) }, v}
	case "text", "bytes":
		t := c.Text(n)
		b := body{key, "text/plain; charset=utf-8", t.hasEnv, func(ctx context.Context, s *Scope) ([]byte, error) {
			text, err := t.render(ctx, s, inBody)
			return []byte(text), err
		}, nil}
		if key == "bytes" {
			b.contentType = "application/octet-stream"
		}
		return b
	case "form":
		v := c.object(asWritten(n), key).required()
		return body{key, "application/x-www-form-urlencoded", v.hasEnv, func(ctx context.Context, s *Scope) ([]byte, error) {
			encoded, err := renderForm(ctx, s, v, key)
			return []byte(encoded), err
		}, v}
	}
	return body{}
}

// meaning is the content as the file gives it, before it is encoded.
func (b body) meaning(ctx context.Context, s *Scope) ([]byte, error) {
	if b.content == nil {
		return nil, nil
	}
	return b.content(ctx, s)
}

// render returns the bytes to send. declared is the Content-Type among the request's own headers, if there is one.
func (b body) render(ctx context.Context, s *Scope, declared string) ([]byte, error) {
	content, err := b.meaning(ctx, s)
	switch {
	case err != nil, b.key == "", b.key == "form":
		return content, err
	case b.key == "bytes":
		if content, err = base64.StdEncoding.AppendDecode(nil, content); err != nil {
			return nil, &failure.Error{Class: failure.Invalid, Message: "bytes takes base64, as response: bytes gives it", Err: err}
		}
		opened, err := s.secrets.Open(string(content), vault.InText)
		return []byte(opened), err
	}
	_, name := reply.ParseType(cmp.Or(declared, b.contentType))
	if name != "" && !utf8.Valid(content) {
		return nil, failure.New(failure.Invalid, b.key+" "+errNotText.Error())
	}
	if content, err = reply.Encode(content, name); err != nil {
		return nil, &failure.Error{Class: failure.Invalid, Message: fmt.Sprintf("the body cannot be sent in the charset %.40q of its Content-Type", name), Err: err}
	}
	return content, nil
}

// asWritten returns a copy whose numbers are text, so that a postcode of 01234 keeps its zero.
func asWritten(n *yaml.Node) *yaml.Node {
	if n == nil {
		return nil
	}
	out := *n
	if out.Tag == yamldoc.Number {
		out.Tag = yamldoc.String
	}
	out.Content = make([]*yaml.Node, len(n.Content))
	for i, child := range n.Content {
		out.Content[i] = asWritten(child)
	}
	return &out
}

// renderForm encodes an object as a form or a query. key names it in errors.
func renderForm(ctx context.Context, s *Scope, v *Value, key string) (string, error) {
	text, err := v.Render(ctx, s)
	if err != nil || v == nil {
		return "", err
	}
	fields, ok := jsonx.Value(string(text)).(map[string]any)
	if !ok && text[0] != 'n' {
		return "", failure.New(failure.Invalid, fmt.Sprintf("%s takes an object, not %s", key, jsonx.Kind(text)))
	} else if !jsonx.IsText(fields) {
		return "", failure.New(failure.Invalid, key+" "+errNotText.Error())
	}
	form := url.Values{}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		addField(form, name, fields[name])
	}
	return form.Encode(), nil
}

// addField repeats the name for a list of plain values, and otherwise nests with brackets.
func addField(form url.Values, name string, value any) {
	switch v := value.(type) {
	case nil:
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			addField(form, name+"["+key+"]", v[key])
		}
	case []any:
		for i, item := range v {
			switch item.(type) {
			case map[string]any, []any:
				addField(form, fmt.Sprintf("%s[%d]", name, i), item)
			default:
				addField(form, name, item)
			}
		}
	default:
		form.Add(name, template.Text(v))
	}
}
