package term

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
)

func TestTextCannotSteerATerminal(t *testing.T) {
	for text, want := range map[string]string{
		"plain é 🙂":          "plain é 🙂",
		"a\x1b[2Jb\r\n":      `a\x1b[2Jb\r\n`,
		"\u009b\u202e\x7f":   `\u009b\u202e\x7f`,
		"bad \xff\x00\u2028": `bad \xff\x00\u2028`,
	} {
		if got := Visible(text); got != want {
			t.Errorf("Visible(%q) = %s, want %s", text, got, want)
		}
	}
	const value = "a\u009b\u202e\x7f"
	var back string
	if got := JSON([]byte(`"` + value + `"`)); strings.ContainsFunc(got, hidden) || json.Unmarshal([]byte(got), &back) != nil || back != value {
		t.Errorf("JSON gave %q", got)
	}
}

func TestQuote(t *testing.T) {
	for word, want := range map[string]string{"order-42": "order-42", "": "''", "a b": "'a b'", "$x*": "'$x*'", "it's": `'it'\''s'`} {
		if got := Quote(word); got != want {
			t.Errorf("Quote(%q) = %s, want %s", word, got, want)
		}
	}
}

func TestAgo(t *testing.T) {
	now := time.Unix(1e9, 0)
	for age, want := range map[time.Duration]string{
		0: "just now", 90 * time.Second: "90s ago", 3 * time.Hour: "3h ago", 100 * time.Hour: "4d ago", -10 * time.Minute: "in 10m",
	} {
		if got := Ago(now.Add(-age), now); got != want {
			t.Errorf("%s gave %q, want %q", age, got, want)
		}
	}
}
