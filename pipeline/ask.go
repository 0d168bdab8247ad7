package pipeline

import (
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/typed"
)

// Question is what [Ask] puts to a person. T is the type of the answer.
type Question[T any] struct {
	// Text should depend on the state alone. If an edit or a deploy changes it, the question is asked anew.
	Text string
	// Name tells apart the questions of one node, which must each have their own.
	// People answer "node/name", or "node" if it is empty. A later asking, as in a loop, has a number: "node#2".
	Name string
	// Schema is a JSON Schema that an answer must meet. The default asks for T's JSON
	// type. Of a struct it wants each field that is not a pointer, omitempty or omitzero, and no other.
	Schema json.RawMessage
	// Expires is how long the question stays open; the default is for ever. The
	// answer is then Default. Without one, the node fails as [failure.Expired].
	Expires time.Duration
	Default *T
}

// Ask pauses the job for an answer, without holding a worker. Until there is
// one it returns an error, which the node must return. The node then runs again
// from its top, and Ask returns the answer.
func Ask[T any](ctx context.Context, q Question[T]) (T, error) {
	var none T
	t := graph.TryFrom(ctx)
	if t == nil {
		return none, outsideNode("Ask")
	}
	ask, err := q.untyped()
	if err != nil {
		return none, err
	}
	answer, err := t.Ask(ask)
	if err != nil {
		return none, err
	}
	return typed.DecodeValue[T]("the answer", answer)
}

func (q Question[T]) untyped() (ask graph.Ask, err error) {
	ask = graph.Ask{Name: q.Name, Text: q.Text, Expires: q.Expires}
	ask.Check = func(answer json.RawMessage) error {
		if err := jsonx.Unmarshal(answer, new(T)); err != nil {
			return failure.New(failure.Invalid, typed.Misfit[T](answer, err))
		}
		return nil
	}
	if q.Expires < 0 || q.Default != nil && q.Expires == 0 {
		return ask, failure.New(failure.Structural, "a question's Expires cannot be negative, and its Default needs one")
	}
	if q.Schema != nil {
		if ask.Schema, err = jsonx.Compact(q.Schema); err != nil {
			return ask, failure.New(failure.Structural, "the question's schema is "+err.Error())
		}
	} else if t := reflect.TypeFor[T](); t.Kind() != reflect.Pointer && typed.SchemaType(t) != "" {
		ask.Schema = jsonx.Must(schemaOf(t))
	}
	if q.Default != nil {
		ask.Default, err = typed.Encode("the default answer", q.Default)
	}
	return ask, err
}

type answerSchema struct {
	Type       string                  `json:"type,omitempty"`
	Properties map[string]answerSchema `json:"properties,omitempty"`
	Required   []string                `json:"required,omitempty"`
	Additional *bool                   `json:"additionalProperties,omitempty"`
}

// schemaOf names a struct's fields, or a misspelt "approved" would read as a no.
func schemaOf(t reflect.Type) answerSchema {
	s := answerSchema{Type: typed.SchemaType(t)}
	if t.Kind() != reflect.Struct || s.Type != "object" {
		return s
	}
	fields, err := jsonFields(t)
	if err != nil {
		return s // the names are ambiguous, so decoding must judge
	}
	s.Properties, s.Additional = map[string]answerSchema{}, new(false)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		f := fields[name]
		options := strings.Split(f.Tag.Get("json"), ",")[1:]
		var property answerSchema
		nullable := slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Map}, f.Type.Kind())
		if !nullable && !slices.Contains(options, "string") {
			property.Type = typed.SchemaType(f.Type)
		}
		s.Properties[name] = property
		if f.Type.Kind() != reflect.Pointer && !slices.Contains(options, "omitempty") && !slices.Contains(options, "omitzero") {
			s.Required = append(s.Required, name)
		}
	}
	return s
}
