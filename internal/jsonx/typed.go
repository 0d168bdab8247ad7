package jsonx

import (
	"encoding/json"
	"reflect"
	"sync"
)

// Decode is Unmarshal for text that is known to be one valid value. Where into has no
// untyped place for a number to land in, it saves a decoder and its copy of the text.
func Decode(data []byte, into any) error {
	t := reflect.TypeOf(into)
	untyped, known := untypedCache.Load(t)
	if !known {
		untyped = holdsInterface(t, map[reflect.Type]bool{})
		untypedCache.Store(t, untyped)
	}
	if untyped.(bool) {
		return Unmarshal(data, into)
	}
	return json.Unmarshal(data, into)
}

var untypedCache sync.Map

func holdsInterface(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return false
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return holdsInterface(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if holdsInterface(field.Type, seen) {
				return true
			}
		}
	}
	return t.Kind() == reflect.Interface
}
