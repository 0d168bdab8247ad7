package typed

import (
	"bytes"
	"maps"
	"math"
	"reflect"
	"slices"
)

// same reports whether is surely encodes as was does. A false no only costs an encoding.
// was is a decoded value, so the walk ends even if a node has made a cycle.
func (s *shape) same(was, is reflect.Value) bool {
	switch {
	case s.kind == reflect.String:
		return was.String() == is.String()
	case s.exact:
		return was.Equal(is)
	case was.CanFloat():
		return math.Float64bits(was.Float()) == math.Float64bits(is.Float()) // -0 is not written as 0
	case s.kind == reflect.Struct:
		for i, m := range s.members {
			// A hidden field counts for omitzero.
			if m == nil && !is.Field(i).IsZero() || m != nil && !m.same(was.Field(i), is.Field(i)) {
				return false
			}
		}
		return true
	case s.kind == reflect.Array:
		return s.sameItems(was, is)
	case was.IsNil() || is.IsNil():
		return was.IsNil() == is.IsNil()
	case s.kind == reflect.Slice && s.elem.kind == reflect.Uint8:
		return bytes.Equal(was.Bytes(), is.Bytes())
	case s.kind == reflect.Slice:
		return was.Len() == is.Len() && s.sameItems(was, is)
	case s.kind == reflect.Map:
		return was.Len() == is.Len() && s.sameEntries(was, is)
	case s.kind == reflect.Pointer:
		return s.elem.same(was.Elem(), is.Elem())
	}
	return sameUntyped(was.Interface(), is.Interface())
}

func (s *shape) sameItems(was, is reflect.Value) bool {
	for i := range was.Len() {
		if !s.elem.same(was.Index(i), is.Index(i)) {
			return false
		}
	}
	return true
}

func (s *shape) sameEntries(was, is reflect.Value) bool {
	switch old := was.Interface().(type) {
	case map[string]string:
		return maps.Equal(old, is.Interface().(map[string]string))
	case map[string]any:
		return sameUntyped(old, is.Interface())
	}
	key, item := reflect.New(was.Type().Key()).Elem(), reflect.New(was.Type().Elem()).Elem()
	for entries := was.MapRange(); entries.Next(); {
		key.SetIterKey(entries)
		item.SetIterValue(entries)
		if now := is.MapIndex(key); !now.IsValid() || !s.elem.same(item, now) {
			return false
		}
	}
	return true
}

func sameUntyped(was, is any) bool {
	switch was := was.(type) {
	case []any:
		is, ok := is.([]any)
		return ok && is != nil && slices.EqualFunc(was, is, sameUntyped)
	case map[string]any:
		is, ok := is.(map[string]any)
		return ok && is != nil && maps.EqualFunc(was, is, sameUntyped)
	}
	return was == is // was is a scalar or nil, so this cannot panic
}
