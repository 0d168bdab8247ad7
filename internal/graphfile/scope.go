package graphfile

import (
	"encoding/json"
	"sync"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/jsonx"
)

// Scope is what templates read as a job runs. It never changes.
type Scope struct {
	// Try is nil outside a node's try: in routes, each and output.
	Try *engine.Try

	view  *engine.View
	bound *binding
}

// binding is a variable's value, which is decoded only if an expression reads it.
type binding struct {
	name  string
	text  json.RawMessage
	outer *binding

	once  sync.Once
	value any
}

func tryScope(t *engine.Try) *Scope {
	s := &Scope{Try: t, view: &t.View}
	if t.Index >= 0 {
		return s.withItem(t.Item, t.Index)
	}
	return s
}

func (s *Scope) withItem(item json.RawMessage, index int) *Scope {
	inner := s.With("$item", item)
	inner.bound = &binding{name: "$index", value: index, outer: inner.bound}
	return inner
}

// With returns a scope in which a variable has a value, which must be valid JSON or nil.
func (s *Scope) With(variable string, value json.RawMessage) *Scope {
	return &Scope{s.Try, s.view, &binding{name: variable, text: value, outer: s.bound}}
}

// Input returns the state, which nothing may change.
func (s *Scope) Input() any { return s.view.State.Value() }

// Variable returns a variable's value, or nil if it has none.
func (s *Scope) Variable(name string) any {
	for b := s.bound; b != nil; b = b.outer {
		if b.name == name {
			b.once.Do(func() { _ = jsonx.Unmarshal(b.text, &b.value) }) // no text leaves the value as it is
			return b.value
		}
	}
	switch {
	case name == "$job":
		return map[string]any{"id": s.view.JobID}
	case name == "$error" && s.view.Error != nil:
		return errorValue(s.view.Error)
	}
	return nil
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
