// Package jsonx is encoding/json with the two settings that keep users' data
// unchanged: numbers keep every digit, and <, > and & are not escaped.
package jsonx

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
)

// Marshal encodes v on one line.
func Marshal(v any) (json.RawMessage, error) {
	var out line
	if err := encode(&out, v); err != nil {
		return nil, err
	}
	return json.RawMessage(out[:len(out)-1]), nil
}

func encode(to io.Writer, v any) error {
	encoder := json.NewEncoder(to)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(v)
}

// line takes an encoder's one write with one allocation, where a bytes.Buffer makes two.
type line []byte

func (l *line) Write(text []byte) (int, error) {
	*l = append(*l, text...)
	return len(text), nil
}

// Must encodes a value of Cairn's own, whose raw parts were checked on the way in.
func Must(v any) json.RawMessage {
	out, err := Marshal(v)
	if err != nil {
		panic(fmt.Sprintf("cairn: encoding %T: %v", v, err))
	}
	return out
}

// Unmarshal decodes one value. Numbers in an untyped place become json.Number.
func Unmarshal(data []byte, v any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(v); err != nil {
		return err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("more text follows the JSON value")
	}
	return nil
}

// Value decodes text that is known to be valid and compact, as Unmarshal would.
// Numbers and plain strings, which most values are, need no decoder.
func Value(text string) any {
	switch first := text[0]; {
	case first == '-' || first >= '0' && first <= '9':
		return json.Number(text)
	case first == '"' && !strings.Contains(text, `\`):
		return text[1 : len(text)-1]
	}
	var value any
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&value) // the text is valid
	if hasHalfCharacter(text) {
		return spoil(value)
	}
	return value
}

// Compact checks that data is one JSON value in UTF-8, and drops its white space.
func Compact(data []byte) (json.RawMessage, error) {
	if !utf8.Valid(data) {
		return nil, errors.New("not UTF-8 text")
	}
	out := bytes.NewBuffer(make([]byte, 0, len(data)))
	if err := json.Compact(out, data); err != nil {
		return nil, fmt.Errorf("not valid JSON: %w", err)
	}
	return out.Bytes(), nil
}

// Object is Compact for a value that must be an object.
func Object(data []byte) (json.RawMessage, error) {
	out, err := Compact(data)
	if err == nil && out[0] != '{' {
		return nil, fmt.Errorf("%s, not a JSON object", Kind(out))
	}
	return out, err
}

// Kind names the type of a compact JSON value, with its article.
func Kind(value []byte) string {
	switch value[0] {
	case '{':
		return "an object"
	case '[':
		return "a list"
	case '"':
		return "a string"
	case 't', 'f':
		return "a boolean"
	case 'n':
		return "null"
	}
	return "a number"
}

// CheckNesting refuses JSON text with more than limit levels of objects and lists.
func CheckNesting(data []byte, limit int) error {
	if len(data) <= limit || data[0] == '"' {
		return nil
	}
	depth, deepest, quoted := 0, 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case quoted && c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{' || c == '[':
			depth++
			deepest = max(deepest, depth)
		case c == '}' || c == ']':
			depth--
		}
	}
	if deepest > limit {
		return fmt.Errorf("nested %d levels deep; the limit is %d", deepest, limit)
	}
	return nil
}
