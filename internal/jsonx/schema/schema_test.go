package schema

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestValidate(t *testing.T) {
	s, err := Compile([]byte(`{"type":"object","required":["id"],"$defs":{"n":{"type":"integer"}},
		"properties":{"id":{"const":9007199254740993},"list":{"items":{"$ref":"#/$defs/n"}}}}`))
	if err != nil {
		t.Fatal(err)
	}
	for value, want := range map[string]string{
		`{"id":9007199254740993}`: "",
		`{"id":9007199254740992}`: "at /id: value must be 9007199254740993",
		`{}`:                      "missing property 'id'",
		`[]`:                      "got array, want object",
		`{`:                       "not valid JSON",
		`{"id":9007199254740993,"list":["a","b","c","d","e"]}`: "at /list/2: got string, want integer; and 2 more",
	} {
		err := s.Validate([]byte(value))
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v; want %q", value, err, want)
		}
	}
}

func TestCompileRefuses(t *testing.T) {
	file := filepath.Join(t.TempDir(), "other.json")
	if err := os.WriteFile(file, []byte(`{}`), 0o600); err != nil {
		t.Fatal(err)
	}
	for raw, want := range map[string]string{
		`{"$ref":"file://` + filepath.ToSlash(file) + `"}`: "only references within it",
		`{"$ref":"other.json"}`:                            `refers to "other.json"`,
		`{"type":"strnig"}`:                                "at /type:",
		`{"$ref":"#/$defs/none"}`:                          "not found",
		`{"pattern":"("}`:                                  "at /pattern:",
		`{`:                                                "not valid JSON",
	} {
		if _, err := Compile([]byte(raw)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: got %v; want one line with %q", raw, err, want)
		}
	}
}
