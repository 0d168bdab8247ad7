package typed

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"time"
)

// shape is what it takes to copy and compare the decoded values of a type.
type shape struct {
	kind reflect.Kind
	// flat says that assignment makes a private copy.
	flat bool
	// exact says that equality is ==.
	exact bool
	elem  *shape
	// members is by field index, and nil for a hidden field, which decoding leaves zero.
	members []*shape
}

var (
	timeType   = reflect.TypeFor[time.Time]()
	rawType    = reflect.TypeFor[json.RawMessage]()
	numberType = reflect.TypeFor[json.Number]()

	ownCoding = []reflect.Type{
		reflect.TypeFor[json.Marshaler](), reflect.TypeFor[json.Unmarshaler](),
		reflect.TypeFor[encoding.TextMarshaler](), reflect.TypeFor[encoding.TextUnmarshaler](),
		reflect.TypeFor[interface{ IsZero() bool }](), // for omitzero
	}
)

// codesItself reports whether encoding/json may call a method of t, which may do anything.
func codesItself(t reflect.Type) bool {
	return slices.ContainsFunc(ownCoding, reflect.PointerTo(t).Implements)
}

// hidden reports whether encoding/json surely passes over a field.
func hidden(f reflect.StructField) bool {
	return f.Tag.Get("json") == "-" || !f.IsExported() && !f.Anonymous
}

// surveyor finds the shape of one field's type.
type surveyor struct {
	seen map[reflect.Type]*shape
	// opaque says that some part cannot be copied or compared, so that the shape is of no use.
	opaque bool
	// fallible is as in slot: a time may have the zone +24:00, and a quoted number may be -Inf.
	fallible bool
}

func (y *surveyor) member(f reflect.StructField) *shape {
	// reflect cannot set an unexported embedded field, but only the exported fields of a struct there.
	y.opaque = y.opaque || !f.IsExported() && (f.Type.Kind() != reflect.Struct || f.Type == timeType)
	y.fallible = y.fallible || strings.Contains(f.Tag.Get("json"), ",string")
	return y.shape(f.Type)
}

func (y *surveyor) shape(t reflect.Type) *shape {
	if s := y.seen[t]; s != nil {
		return s // if it is unfinished, the type holds itself and is rightly not flat
	}
	s := &shape{kind: t.Kind()}
	y.seen[t] = s
	switch zero := reflect.Zero(t); {
	case t == timeType:
		s.flat, s.exact, y.fallible = true, true, true
	case t != rawType && codesItself(t):
		y.opaque = true
	case s.kind == reflect.String, s.kind == reflect.Bool, zero.CanInt(), zero.CanUint():
		s.flat, s.exact = true, true
	case zero.CanFloat():
		s.flat = true
	case s.kind == reflect.Pointer, s.kind == reflect.Slice:
		s.elem = y.shape(t.Elem())
	case s.kind == reflect.Array:
		s.elem = y.shape(t.Elem())
		s.flat = s.elem.flat
	case s.kind == reflect.Map:
		key := y.shape(t.Key())
		y.opaque = y.opaque || !key.exact || key.kind == reflect.Bool || key.kind == reflect.Struct
		s.elem = y.shape(t.Elem())
	case s.kind == reflect.Struct:
		s.members = make([]*shape, t.NumField())
		for f := range t.Fields() {
			if !hidden(f) {
				s.members[f.Index[0]] = y.member(f)
			}
		}
		s.flat = !slices.ContainsFunc(s.members, func(m *shape) bool { return m != nil && !m.flat })
	case s.kind != reflect.Interface || t.NumMethod() > 0:
		y.opaque = true
	}
	return s
}
