package typed

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
)

// slot is one field of a layout.
type slot struct {
	name  string
	index int
	// alone is a struct of this field only, through which encoding/json applies the tag's options.
	alone reflect.Type
	// shape is nil for an opaque field, which every try decodes and encodes for itself.
	shape *shape
	// scalar says that the field is of a kind that may need no encoding/json, and omitted that its zero is left out.
	scalar, omitted bool
	// fallible says that a value may decode and yet not encode.
	fallible bool
}

func newSlot(f reflect.StructField, name, options string) *slot {
	has := func(option string) bool { return slices.Contains(strings.Split(options, ","), option) }
	tag := reflect.StructTag("json:" + strconv.Quote(name+","+options))
	s := &slot{name: name, index: f.Index[0], alone: reflect.StructOf([]reflect.StructField{{Name: "V", Type: f.Type, Tag: tag}})}
	survey := surveyor{seen: map[reflect.Type]*shape{}}
	if shape := survey.member(f); !survey.opaque {
		s.shape, s.fallible, s.omitted = shape, survey.fallible, has("omitempty") || has("omitzero")
		s.scalar = shape.flat && !has("string") && f.Type != numberType
	}
	return s
}

// memo is a field as a slot has decoded it. Nothing may change value, and no node may see it.
type memo struct {
	slot  *slot
	value reflect.Value
}

const (
	// shortText is the length up to which reading a scalar again is cheaper than a memo.
	shortText = 512
	// smallState is the size up to which a state's text may stay alive for one short string that a node keeps.
	smallState = 4096
)

// load sets a zero field from its text in the state.
func (s *slot) load(state *graph.State, raw string, into reflect.Value) bool {
	if s.shape == nil {
		return s.decode(raw, into)
	}
	if s.scalar && len(raw) <= shortText && decodeScalar(raw, into) {
		if into.Kind() == reflect.String && state.Size() > smallState {
			into.SetString(strings.Clone(into.String()))
		}
		return true
	}
	kept := state.Memo(s.name)
	m, _ := kept.Load().(*memo)
	if m == nil || m.slot != s {
		if m = s.newMemo(raw); m == nil {
			return false
		}
		kept.Store(m)
	}
	into.Set(m.value)
	return true
}

// newMemo is nil unless the value both decodes and encodes, since a field that no node touches is not encoded again.
func (s *slot) newMemo(raw string) *memo {
	value := reflect.New(s.alone).Elem().Field(0)
	if s.scalar && decodeScalar(raw, value) {
		return &memo{s, value}
	}
	if !utf8.ValidString(raw) || !s.decode(raw, value) {
		return nil
	}
	if s.fallible {
		if _, err := s.encode(value); err != nil {
			return nil
		}
	}
	return &memo{s, value}
}

// within returns a pointer to the field as an alone. It makes no copy, as a type's own methods may depend on its address.
func (s *slot) within(field reflect.Value) any {
	return reflect.NewAt(s.alone, field.Addr().UnsafePointer()).Interface()
}

func (s *slot) decode(raw string, into reflect.Value) bool {
	object := jsonx.Begin(make([]byte, 0, len(`{"":}`)+len(s.name)+len(raw))).Key(s.name)
	return jsonx.Decode(append(object, raw...).End(), s.within(into)) == nil
}

// encode returns the field's text, or "" if it is left out.
func (s *slot) encode(field reflect.Value) (string, error) {
	if s.scalar {
		if encoded, ok := encodeScalar(field); ok && s.omitted && field.IsZero() {
			return "", nil
		} else if ok {
			return encoded, nil
		}
	}
	object, err := text("the state", s.within(field))
	if err != nil || object == "{}" {
		return "", err
	}
	return object[len(`{"":`)+len(s.name) : len(object)-1], nil
}
