package typed

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/cairn/cairn/internal/jsonx"
)

// Misfit says why data did not decode into a T, in the terms of the JSON that
// its sender wrote. It quotes no error, since a type's own may say anything.
func Misfit[T any](data json.RawMessage, err error) string {
	wrongType, isTypeError := errors.AsType[*json.UnmarshalTypeError](err)
	subject := "it"
	if isTypeError && wrongType.Field != "" {
		subject = fmt.Sprintf("field %q", withoutEmbedded(reflect.TypeFor[T](), wrongType.Field))
	} else if name, ok := refusedField[T](data); ok {
		subject = fmt.Sprintf("field %q", name)
	}
	if isTypeError {
		return fmt.Sprintf("%s must be %s, not %s", subject, wanted(wrongType.Type), found(wrongType.Value))
	}
	if _, ok := errors.AsType[*time.ParseError](err); ok {
		return subject + " must be a time such as 2030-01-31T12:00:00Z"
	}
	return subject + " has a value that is not allowed"
}

// withoutEmbedded drops the Go names of embedded structs, with which encoding/json starts a path.
func withoutEmbedded(t reflect.Type, path string) string {
	for t.Kind() == reflect.Struct {
		first, rest, more := strings.Cut(path, ".")
		f, ok := t.FieldByName(first)
		if !more || !ok || !f.Anonymous {
			break
		}
		path, t = rest, Deref(f.Type)
	}
	return path
}

// refusedField finds the field at fault when the error does not name it.
func refusedField[T any](data json.RawMessage) (string, bool) {
	var fields map[string]json.RawMessage
	if json.Unmarshal(data, &fields) != nil || json.Unmarshal([]byte("{}"), new(T)) != nil {
		return "", false
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if jsonx.Unmarshal(jsonx.Must(map[string]json.RawMessage{name: fields[name]}), new(T)) != nil {
			return name, true
		}
	}
	return "", false
}

func wanted(t reflect.Type) string {
	zero := reflect.Zero(Deref(t))
	switch kind := SchemaType(t); {
	case kind == "integer" && zero.CanUint():
		return fmt.Sprintf("a whole number from 0 to %d", ^uint64(0)>>(64-zero.Type().Bits()))
	case kind == "integer" && zero.Type().Bits() < 64:
		limit := int64(1) << (zero.Type().Bits() - 1)
		return fmt.Sprintf("a whole number from %d to %d", -limit, limit-1)
	case kind == "integer":
		return "a whole number"
	case kind == "":
		return "of another type"
	default:
		return found(kind)
	}
}

// found rewords UnmarshalTypeError.Value, which is a kind or "number" and its digits.
func found(value string) string {
	if digits, ok := strings.CutPrefix(value, "number "); ok && len(digits) <= 40 {
		return digits
	} else if ok {
		return "a number that long"
	}
	switch value {
	case "array":
		return "a list"
	case "object":
		return "an object"
	case "bool", "boolean":
		return "true or false"
	}
	return "a " + value
}

// Deref returns the type behind any pointers.
func Deref(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

// SchemaType is the JSON Schema type that t is encoded as, or "" if only its values can tell.
func SchemaType(t reflect.Type) string {
	t = Deref(t)
	zero, pointer := reflect.Zero(t), reflect.PointerTo(t)
	switch {
	case t == reflect.TypeFor[json.Number]():
		return "number"
	case pointer.Implements(reflect.TypeFor[json.Marshaler]()), pointer.Implements(reflect.TypeFor[json.Unmarshaler]()):
		return ""
	case t.Kind() == reflect.String, pointer.Implements(reflect.TypeFor[encoding.TextMarshaler]()),
		t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return "string"
	case t.Kind() == reflect.Bool:
		return "boolean"
	case zero.CanInt(), zero.CanUint():
		return "integer"
	case zero.CanFloat():
		return "number"
	case t.Kind() == reflect.Slice, t.Kind() == reflect.Array:
		return "array"
	case t.Kind() == reflect.Map, t.Kind() == reflect.Struct:
		return "object"
	}
	return ""
}
