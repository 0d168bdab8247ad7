package term

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/mattn/go-runewidth"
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

func TestATableFitsItsTerminalAndKeepsIDsWhole(t *testing.T) {
	const id = "order-0123456789-0123456789"
	note := strings.Repeat("注文", 40)
	for _, room := range []int{0, 50, 80} {
		var out strings.Builder
		table := NewTable(&out, Column{Title: "ID"}, Column{Title: "N", Right: true}, Column{Title: "NOTE", Cut: true})
		table.room = room
		table.Row(id, "12", note)
		table.Row("b", "3", "one\ntwo")
		if err := table.Flush(); err != nil {
			t.Fatal(err)
		}
		lines := strings.Split(strings.TrimSuffix(out.String(), "\n"), "\n")
		if len(lines) != 3 || !strings.HasPrefix(lines[1], id+"  12  注文") || !strings.HasSuffix(lines[2], `   3  one\ntwo`) {
			t.Fatalf("in %d columns:\n%s", room, &out)
		}
		if whole := strings.Contains(lines[1], note); whole != (room == 0) || room > 0 && runewidth.StringWidth(lines[1]) > room {
			t.Errorf("in %d columns:\n%s", room, &out)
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
