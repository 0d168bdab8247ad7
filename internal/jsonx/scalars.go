package jsonx

import (
	"bytes"

	"github.com/tidwall/gjson"
)

// ReplaceScalars passes each string, key and number of valid JSON through replace, which returns JSON. It reads the text once.
func ReplaceScalars(text []byte, replace func(v gjson.Result, isKey bool) string) []byte {
	var out []byte
	copied := 0
	for at := 0; ; {
		next := bytes.IndexAny(text[at:], `"-0123456789`)
		if next < 0 {
			break
		}
		start := at + next
		at = scalarEnd(text, start)
		value := gjson.ParseBytes(text[start:at])
		if replaced := replace(value, bytes.HasPrefix(bytes.TrimLeft(text[at:], " \t\r\n"), []byte(":"))); replaced != value.Raw {
			out, copied = append(append(out, text[copied:start]...), replaced...), at
		}
	}
	if copied == 0 {
		return text
	}
	return append(out, text[copied:]...)
}

func scalarEnd(text []byte, at int) int {
	if text[at] != '"' {
		return len(text) - len(bytes.TrimLeft(text[at:], "+-.0123456789eE"))
	}
	for at++; text[at] != '"'; at++ {
		if text[at] == '\\' {
			at++
		}
	}
	return at + 1
}
