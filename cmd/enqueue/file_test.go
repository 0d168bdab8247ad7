package main

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/cairn/cairn/internal/jsonx"
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const a, b = `{"n":12345678901234567890,"e":[]}`, `{"s":"é🙂\u0000"}`
	powerShell, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(a + "\r\n" + b + "\r\n")
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"lines":            a + "\n" + b + "\n",
		"no final newline": a + "\n" + b,
		"blank lines":      "\n \n" + a + "\r\n\r\n\t" + b + "\r\n\r\n",
		"byte-order mark":  "\uFEFF" + a + "\n" + b,
		"UTF-16":           powerShell,
		"array":            "[" + a + "," + b + "]",
		"indented array":   "\n[\n  " + a + "\n  ,\n  " + b + "\n]\n",
		"indented objects": "{\n  \"n\": 12345678901234567890,\n  \"e\": [ ]\n}\n" + b,
	} {
		entries, err := parseFile([]byte(text))
		if err != nil || len(entries) != 2 || string(entries[0].input) != a || string(entries[1].input) != b {
			t.Errorf("%s: got %s, %v", name, fmt.Sprint(entries), err)
		}
	}
	if entries, err := parseFile([]byte("[ ]")); err != nil || len(entries) != 0 {
		t.Errorf("an empty array gave %v, %v", entries, err)
	}
}

var badFiles = map[string]string{
	" \n":                         "it is empty",
	"id,item\n1,tea\n":            "line 1: not valid JSON",
	"{}\n\n[{}]\n":                "line 3: a list, not a JSON object",
	"{}\r\nnull\r\n":              "line 2: null, not a JSON object",
	"{}\n{\"a\": 1\n{}\n":         "line 2: not valid JSON: invalid character '{' after object key:value pair (noticed on line 3)",
	"{}\n{\"a\": \"b":             "line 2: not valid JSON: the file ends",
	"{},\n{}":                     "line 1: not valid JSON",
	"{}\n{\"a\": \"caf\xe9\"}":    "line 2: not UTF-8",
	"[{}, 7]":                     "line 1 (item 2): a number",
	"[\n{},\n{\n\"a\": 1,\n}\n]":  "(noticed on line 5)",
	"[\n{}\n{}\n]":                "line 3 (item 2): not valid JSON",
	"[\n{},\n]":                   "line 3 (item 2): not valid JSON",
	"[\n{},,\n{}]":                "(item 2): not valid JSON",
	"[\n{},\n":                    "the array that opens on line 1 is not closed",
	"[{}}":                        "not closed",
	"[{}]\n[{}]\n":                "line 2: more text follows the array",
	strings.Repeat("[", 1<<20):    "line 1 (item 1): not valid JSON",
	"{}\n# a comment\n{\"a\": 1}": "line 2: not valid JSON",
}

func TestABadFileNamesItsLine(t *testing.T) {
	for text, want := range badFiles {
		if entries, err := parseFile([]byte(text)); err == nil || entries != nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzParseFile(f *testing.F) {
	for text := range badFiles {
		f.Add([]byte(text[:min(len(text), 100)]))
	}
	f.Add([]byte(`[{"id": 1}, {"id": "a"}]`))
	f.Fuzz(func(t *testing.T, data []byte) {
		entries, _ := parseFile(data) // most are bad
		for _, e := range entries {
			if _, err := jsonx.Object(e.input); err != nil || e.line < 1 {
				t.Errorf("%s holds %q: %v", e.place(), e.input, err)
			}
		}
	})
}
