package model

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/invopop/jsonschema"

	"github.com/cairn/cairn/internal/agent"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/typed"
)

// answerShape returns nil for an answer that is text.
func answerShape[T any](stated json.RawMessage) (*agent.Shape, error) {
	text := reflect.TypeFor[T]().Kind() == reflect.String
	switch {
	case text && stated != nil:
		return nil, errors.New("a Schema describes an object, which a string cannot hold")
	case text:
		return nil, nil
	case stated == nil:
		return shapeOf[T]()
	}
	compact, err := jsonx.Compact(stated)
	if err != nil {
		return nil, fmt.Errorf("the schema is %w", err)
	}
	return agent.NewShape(compact)
}

// shapeOf describes a struct. A field is required unless it is omitempty.
func shapeOf[T any]() (*agent.Shape, error) {
	t := typed.Deref(reflect.TypeFor[T]())
	if t.Kind() != reflect.Struct {
		return nil, fmt.Errorf("%s is not a struct", t)
	}
	if err := describable(t, nil); err != nil {
		return nil, err
	}
	// With no $ref, which many servers do not follow.
	schema := (&jsonschema.Reflector{Anonymous: true, DoNotReference: true}).ReflectFromType(t)
	schema.Version = ""
	text, err := jsonx.Marshal(schema)
	if err != nil {
		return nil, err
	}
	return agent.NewShape(text)
}

// describable refuses the types on which the reflector would panic or never end.
func describable(t reflect.Type, within []reflect.Type) error {
	if slices.Contains(within, t) {
		return fmt.Errorf("%s contains itself, so it has no schema without references", t)
	}
	within = append(within, t)
	switch t.Kind() {
	case reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.Uintptr, reflect.UnsafePointer:
		return fmt.Errorf("%s has no JSON form", t)
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return describable(t.Elem(), within)
	case reflect.Struct:
		for field := range t.Fields() {
			if !field.IsExported() && !field.Anonymous || field.Tag.Get("json") == "-" {
				continue
			}
			if err := describable(field.Type, within); err != nil {
				return err
			}
		}
	default:
	}
	return nil
}
