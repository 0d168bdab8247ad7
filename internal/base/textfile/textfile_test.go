package textfile

import "testing"

func TestDecode(t *testing.T) {
	for name, c := range map[string]struct{ in, want string }{
		"empty":             {"", ""},
		"one byte":          {"a", "a"},
		"plain":             {"é\r\n", "é\r\n"},
		"UTF-8 mark":        {"\xef\xbb\xbfé", "é"},
		"UTF-16 LE":         {"\xff\xfe\xe9\x00\x3d\xd8\x00\xde", "é😀"},
		"UTF-16 BE":         {"\xfe\xff\x00\xe9", "é"},
		"bad UTF-8 is kept": {"caf\xe9", "caf\xe9"},
	} {
		if got, err := Decode([]byte(c.in)); err != nil || string(got) != c.want {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
}
