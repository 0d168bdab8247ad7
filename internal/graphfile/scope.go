package graphfile

import (
	"cmp"
	"encoding/json"
	"sync"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graphfile/oauth"
	"github.com/cairn/cairn/internal/graphfile/template"
	"github.com/cairn/cairn/internal/graphfile/vault"
	"github.com/cairn/cairn/internal/jsonx"
)

// Scope is what templates read as a job runs. It never changes.
type Scope struct {
	// Try is nil outside a node's try: in routes, each and output.
	Try *graph.Try

	view  *graph.View
	bound *binding
	// hidesEnv makes an expression with env give its own source.
	hidesEnv bool
	// token is the one that a request sends, and secrets opens the placeholders in it. Both may be nil.
	token   *oauth.Token
	secrets *vault.Exchange
	// fetchesLink says that the text being rendered is the URL of a vault.AsLink.
	fetchesLink bool
}

// binding is a variable's value, which is decoded only if an expression reads it.
type binding struct {
	name  string
	text  json.RawMessage
	outer *binding

	once  sync.Once
	value any
}

func tryScope(t *graph.Try) *Scope {
	s := &Scope{Try: t, view: &t.View}
	if t.Undone != nil {
		return s.with("$undone", undoneValue(t.Undone))
	}
	if t.Index >= 0 {
		return s.withItem(t.Item, t.Index)
	}
	return s
}

func (s *Scope) withItem(item json.RawMessage, index int) *Scope {
	inner := s.with("$item", item)
	inner.bound = &binding{name: "$index", value: index, outer: inner.bound}
	return inner
}

// With returns a scope in which a variable has a value, which must be valid JSON or nil.
func (s *Scope) With(variable string, value json.RawMessage) *Scope {
	compact, _ := jsonx.Compact(value) // gives nil for nil
	return s.with(variable, compact)
}

// with is With for a value that is known to be compact.
func (s *Scope) with(variable string, value json.RawMessage) *Scope {
	return &Scope{Try: s.Try, view: s.view, bound: &binding{name: variable, text: value, outer: s.bound}}
}

// toward returns the scope of a request to an origin.
func (s *Scope) toward(origin string, v *vault.Vault) *Scope {
	var token *vault.Token
	if s.token != nil {
		token = s.token.Secret
	}
	inner := *s
	inner.secrets = v.Exchange(s.view.JobID, origin, token)
	return &inner
}

// State returns some fields of the state, or all for nil. Nothing may change them.
func (s *Scope) State(fields []string) any {
	if fields == nil {
		return s.view.State.Value()
	}
	if len(fields) == 0 {
		return nil
	}
	some := make(map[string]any, len(fields))
	for _, name := range fields {
		some[name] = s.Field(name)
	}
	return some
}

// Field returns one field of the state, which nothing may change.
func (s *Scope) Field(name string) any { return s.view.State.FieldValue(name) }

func (s *Scope) find(variable string) *binding {
	b := s.bound
	for b != nil && b.name != variable {
		b = b.outer
	}
	return b
}

// appendAlias appends the JSON text of the field or variable that an expression
// names. It returns false if the expression does more, or there is no such text.
func (s *Scope) appendAlias(out []byte, e *template.Expr) ([]byte, bool) {
	variable, field := e.Alias()
	if field != "" {
		return append(out, cmp.Or(s.view.State.Field(field), "null")...), true
	}
	if b := s.find(variable); b != nil && b.text != nil {
		return append(out, b.text...), true
	}
	return out, false
}

// Variable returns a variable's value, or nil if it has none.
func (s *Scope) Variable(name string) any {
	if b := s.find(name); b != nil {
		if b.text != nil {
			b.once.Do(func() { b.value = jsonx.Value(string(b.text)) })
		}
		return b.value
	}
	switch {
	case name == "$job" && s.view.ScheduledAt != nil:
		return map[string]any{"id": s.view.JobID, "scheduled_at": s.view.ScheduledAt.Format(time.RFC3339)}
	case name == "$job":
		return map[string]any{"id": s.view.JobID}
	case name == "$error" && s.view.Error != nil:
		return errorValue(s.view.Error)
	}
	return nil
}

// members are the fields of the variables that Cairn itself makes.
var members = map[string][]string{
	"$job":      {"id", "scheduled_at"},
	"$error":    {"class", "node", "status", "message", "uncertain"},
	"$undone":   {"result", "key", "item", "index", "effects"},
	"$response": {"status", "headers", "links", "location"},
}

func errorValue(e *failure.Summary) map[string]any {
	value := map[string]any{
		"class": string(e.Class), "node": e.Node, "status": nil, "message": e.Message, "uncertain": e.Uncertain,
	}
	if e.Status != 0 {
		value["status"] = e.Status
	}
	return value
}
