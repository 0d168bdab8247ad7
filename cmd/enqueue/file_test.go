package main

import (
	"encoding/json"
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/wire"
)

func limitOf(bytes int) func() (int, error) { return func() (int, error) { return bytes, nil } }

func parse(text string) ([]entry, error) {
	return parseFile(strings.NewReader(text), limitOf(wire.DefaultInputBytes))
}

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
		entries, err := parse(text)
		if err != nil || len(entries) != 2 || string(entries[0].input) != a || string(entries[1].input) != b {
			t.Errorf("%s: got %s, %v", name, fmt.Sprint(entries), err)
		}
	}
	if entries, err := parse("[ ]"); err != nil || len(entries) != 0 {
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
		if entries, err := parse(text); err == nil || entries != nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

// endless repeats a text of one or two bytes.
type endless string

func (e endless) Read(p []byte) (int, error) {
	return copy(p, strings.Repeat(string(e), len(p)/len(e))), nil
}

func TestAnOversizedInputIsRefusedUnread(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("{}\n{\"a\":\"")
	for _, c := range []struct{ start, rest, want string }{
		{"{}\n{\"a\":\"", "x", "line 2: "},
		{"[{},\n\n{\"a\":[", "1,", "line 3 (item 2): "},
		{"{\"a\":[", "1,", "line 1: "},
		{"\"", "x", "line 1: "},
		{utf16, "x\x00", "line 2: "},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := parseFile(io.MultiReader(strings.NewReader(c.start), io.LimitReader(endless(c.rest), 200e6)), limitOf(wire.DefaultInputBytes))
		runtime.ReadMemStats(&after)
		if want := c.want + "the input is over 1048576 bytes; the limit is 524288"; err == nil || err.Error() != want {
			t.Errorf("%q: got %v, want %s", c.start, err, want)
		}
		if bytes := after.TotalAlloc - before.TotalAlloc; bytes > 32<<20 {
			t.Errorf("%q took %d MiB", c.start, bytes>>20)
		}
	}
}

func TestTheLimitIsTheStreamsAndLeavesOutWhiteSpace(t *testing.T) {
	const limit = 2 << 20
	sized := func(n int) string { return "{\"a\": \n\"" + strings.Repeat(" ", n-len(`{"a":""}`)) + `"}` }
	if entries, err := parseFile(strings.NewReader(sized(limit)+sized(limit)), limitOf(limit)); err != nil || len(entries[1].input) != limit {
		t.Errorf("at the limit: %v", err)
	}
	if _, err := parseFile(strings.NewReader(sized(limit+1)), limitOf(limit)); err == nil || !strings.Contains(err.Error(), "is 2097153 bytes; the limit is 2097152") {
		t.Errorf("over the limit: %v", err)
	}
	if _, err := parseFile(strings.NewReader("{"+strings.Repeat(" \n", limit)+"}"+sized(wire.DefaultInputBytes)), nil); err != nil {
		t.Errorf("under the default limit: %v", err)
	}
}

func TestAnOpenBracketIsNoOversizedInput(t *testing.T) {
	if _, err := parse("{\"a\": 1\n\n" + strings.Repeat("{}\n", 1<<20)); err == nil || !strings.Contains(err.Error(), "(noticed on line 3)") {
		t.Error(err)
	}
}

func FuzzParseFile(f *testing.F) {
	for text := range badFiles {
		f.Add([]byte(text[:min(len(text), 100)]))
	}
	f.Add([]byte(`[{"id": 1}, {"id": "a"}]`))
	f.Fuzz(func(t *testing.T, data []byte) {
		entries, err := parse(string(data)) // most are bad
		var list []map[string]json.RawMessage
		if json.Unmarshal(data, &list) == nil && list != nil && utf8.Valid(data) && !strings.Contains(string(data), "null") && (err != nil || len(entries) != len(list)) {
			t.Errorf("got %d of %d entries: %v", len(entries), len(list), err)
		}
		for _, e := range entries {
			if _, err := jsonx.Object(e.input); err != nil || e.line < 1 {
				t.Errorf("%s holds %q: %v", e.place(), e.input, err)
			}
		}
	})
}
