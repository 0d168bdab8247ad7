package graphfile

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/cairn/cairn/internal/graphfile/template"
	"github.com/cairn/cairn/internal/jsonx"
)

// This file has the ways in which a value becomes text, each with the values that it refuses.

const giveDefault = `if the field may be missing, give it a default, as in ${.note // ""}`

var (
	errNull    = errors.New("is null, where text is needed; " + giveDefault)
	errNotText = errors.New("gives a string that is not UTF-8 text; keep binary data in base64, and send it under the key bytes")
)

func anyValue(_ int, value any) (string, error) { return template.Text(value), nil }

// inBody keeps a missing field from turning into "null".
func inBody(_ int, value any) (string, error) {
	switch value.(type) {
	case nil:
		return "", errNull
	case []any, map[string]any:
		text, err := encode(value)
		return string(text), err
	}
	return template.Text(value), nil
}

// inText is inBody for what must be UTF-8.
func inText(i int, value any) (string, error) {
	text, err := inBody(i, value)
	if err == nil && !utf8.ValidString(text) {
		err = errNotText
	}
	return text, err
}

// encode fails where jq's encoder has put U+FFFD for a byte.
func encode(value any) ([]byte, error) {
	text := template.JSON(value)
	if bytes.Contains(text, []byte(`\ufffd`)) && !jsonx.IsText(value) {
		return nil, errNotText
	}
	return text, nil
}

// scalar shows a value that names something.
func scalar(i int, value any) (string, error) {
	switch value.(type) {
	case nil, []any, map[string]any:
		return "", fmt.Errorf("is %s, where text or a number is needed", kindOf(value))
	}
	return inText(i, value)
}

func kindOf(value any) string {
	switch value.(type) {
	case nil:
		return "null"
	case []any:
		return "a list"
	case map[string]any:
		return "an object"
	case string:
		return "a string"
	case bool:
		return "a boolean"
	}
	return "a number"
}
