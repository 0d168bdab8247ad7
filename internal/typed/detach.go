package typed

import (
	"maps"
	"reflect"
	"slices"
)

// detach replaces all that a decoded value shares with another, but for strings, with copies.
func (s *shape) detach(v reflect.Value) {
	switch {
	case s.flat:
	case s.kind == reflect.Struct:
		for i, m := range s.members {
			if m != nil && !m.flat {
				m.detach(v.Field(i))
			}
		}
	case s.kind == reflect.Array:
		s.detachItems(v)
	case v.IsNil():
	case s.kind == reflect.Slice:
		s.detachSlice(v)
	case s.kind == reflect.Map:
		s.detachMap(v)
	case s.kind == reflect.Pointer:
		own := reflect.New(v.Type().Elem())
		own.Elem().Set(v.Elem())
		s.elem.detach(own.Elem())
		v.Set(own)
	default:
		v.Set(reflect.ValueOf(copyUntyped(v.Interface())))
	}
}

func (s *shape) detachSlice(v reflect.Value) {
	// With no room left, Grow must move the items. That is one allocation, where MakeSlice makes two.
	v.SetCap(v.Len())
	if v.Len() > 0 {
		v.Grow(1)
		s.detachItems(v)
	}
}

func (s *shape) detachItems(v reflect.Value) {
	for i := 0; !s.elem.flat && i < v.Len(); i++ {
		s.elem.detach(v.Index(i))
	}
}

func (s *shape) detachMap(v reflect.Value) {
	switch shared := v.Interface().(type) {
	case map[string]string:
		v.Set(reflect.ValueOf(maps.Clone(shared)))
	case map[string]any:
		v.Set(reflect.ValueOf(copyUntyped(shared)))
	default:
		t := v.Type()
		own, key, item := reflect.MakeMapWithSize(t, v.Len()), reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
		for entries := v.MapRange(); entries.Next(); {
			key.SetIterKey(entries)
			item.SetIterValue(entries)
			s.elem.detach(item)
			own.SetMapIndex(key, item)
		}
		v.Set(own)
	}
}

// copyUntyped copies what the decoder puts in an any.
func copyUntyped(value any) any {
	switch shared := value.(type) {
	case []any:
		own := slices.Clone(shared)
		for i, item := range own {
			own[i] = copyUntyped(item)
		}
		return own
	case map[string]any:
		own := maps.Clone(shared)
		for key, item := range shared {
			switch item.(type) {
			case []any, map[string]any:
				own[key] = copyUntyped(item)
			}
		}
		return own
	}
	return value
}
