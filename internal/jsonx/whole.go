package jsonx

import (
	"bytes"
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// encoding/json puts U+FFFD in place of what is not text, and says nothing. This file finds where it would.

// mended is how the encoder writes such a byte. It writes a real U+FFFD as it is.
const mended = `\ufffd`

// NotTextError is the error for a string that is not UTF-8.
type NotTextError struct {
	Path string // empty for the value itself
}

func (e *NotTextError) Error() string {
	subject := "it"
	if e.Path != "" {
		subject = fmt.Sprintf("field %.200q", strings.TrimPrefix(e.Path, "."))
	}
	return subject + " is not UTF-8 text; keep binary data in a []byte"
}

// MarshalWhole is Marshal for users' values. It fails with a [*NotTextError] where Marshal would alter one.
func MarshalWhole(v any) (json.RawMessage, error) {
	out, err := Marshal(v)
	if err == nil && (bytes.Contains(out, []byte(mended)) || !utf8.Valid(out)) {
		err = checkText(v)
	}
	return out, err
}

// TextWhole is MarshalWhole for a caller that wants a string, and saves it a copy.
func TextWhole(v any) (string, error) {
	var out strings.Builder
	err := encode(&out, v)
	text := strings.TrimSuffix(out.String(), "\n")
	if err == nil && (strings.Contains(text, mended) || !utf8.ValidString(text)) {
		err = checkText(v)
	}
	return text, err
}

func checkText(v any) error {
	if path, found := notText(reflect.ValueOf(v), 0); found {
		return &NotTextError{path}
	}
	return nil
}

// notText finds the first string that is not UTF-8 in a value that the encoder has taken.
func notText(v reflect.Value, depth int) (path string, found bool) {
	const deepest = 2000 // a type that encodes itself may hold a cycle
	if !v.IsValid() || depth > deepest || (v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface) && v.IsNil() {
		return "", false
	}
	if v.Kind() != reflect.Interface && v.CanInterface() {
		self := v
		if v.CanAddr() {
			self = v.Addr()
		}
		switch self := self.Interface().(type) {
		case json.Marshaler:
			text, _ := self.MarshalJSON() // it has just worked
			if !bytes.Contains(text, []byte(mended)) || !utf8.Valid(text) {
				return "", !utf8.Valid(text)
			}
		case encoding.TextMarshaler:
			text, _ := self.MarshalText() // likewise
			return "", !utf8.Valid(text)
		}
	}
	switch v.Kind() {
	case reflect.String:
		return "", !utf8.ValidString(v.String())
	case reflect.Pointer, reflect.Interface:
		return notText(v.Elem(), depth+1)
	case reflect.Slice, reflect.Array:
		for i := 0; i < v.Len() && v.Type().Elem().Kind() != reflect.Uint8; i++ {
			if path, found := notText(v.Index(i), depth+1); found {
				return fmt.Sprintf("[%d]%s", i, path), true
			}
		}
	case reflect.Map:
		return notTextInMap(v, depth)
	case reflect.Struct:
		return notTextInStruct(v, depth)
	}
	return "", false
}

// notTextInMap gives the least of several paths, so that the error does not depend on the map's order.
func notTextInMap(v reflect.Value, depth int) (least string, found bool) {
	for key, item := range v.Seq2() {
		if _, bad := notText(key, depth+1); bad {
			return "", true
		} else if path, bad := notText(item, depth+1); bad {
			if path = fmt.Sprintf(".%v%s", key, path); !found || path < least {
				least, found = path, true
			}
		}
	}
	return least, found
}

func notTextInStruct(v reflect.Value, depth int) (path string, found bool) {
	encodesItself := reflect.PointerTo(v.Type()).Implements(reflect.TypeFor[json.Marshaler]())
	for field, value := range v.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if !encodesItself && (field.Tag.Get("json") == "-" || !field.IsExported() && !field.Anonymous) {
			continue
		}
		if path, found := notText(value, depth+1); found && (encodesItself || field.Anonymous && name == "") {
			return path, true
		} else if found {
			return "." + cmp.Or(name, field.Name) + path, true
		}
	}
	return "", false
}

// escapes matches, in this order, a surrogate pair, one half of a pair, and any other escape.
var escapes = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|\\ud[89a-f]..|\\.`)

// hasHalfCharacter reports whether JSON text has half of a surrogate pair, as is left when JavaScript cuts a string in an emoji.
func hasHalfCharacter(text string) bool {
	if !strings.Contains(text, `\ud`) && !strings.Contains(text, `\uD`) {
		return false
	}
	for at := escapes.FindStringIndex(text); at != nil; at = escapes.FindStringIndex(text) {
		if at[1]-at[0] == len(`\ud83d`) {
			return true
		}
		text = text[at[1]:]
	}
	return false
}

// spoil turns the decoder's U+FFFD into a byte that is not UTF-8, so that
// whoever uses such a string fails, and the rest of the value stays usable.
func spoil(value any) any {
	switch v := value.(type) {
	case string:
		return strings.ReplaceAll(v, "\ufffd", "\xff")
	case []any:
		for i, item := range v {
			v[i] = spoil(item)
		}
	case map[string]any:
		spoilt := make(map[string]any, len(v))
		for key, item := range v {
			spoilt[strings.ReplaceAll(key, "\ufffd", "\xff")] = spoil(item)
		}
		return spoilt
	}
	return value
}

// IsText reports whether every string and key in a decoded value is UTF-8.
func IsText(value any) bool {
	switch v := value.(type) {
	case string:
		return utf8.ValidString(v)
	case []any:
		return !slices.ContainsFunc(v, func(item any) bool { return !IsText(item) })
	case map[string]any:
		for key, item := range v {
			if !utf8.ValidString(key) || !IsText(item) {
				return false
			}
		}
	}
	return true
}
