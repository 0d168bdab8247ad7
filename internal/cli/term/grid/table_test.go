package grid

import (
	"strings"
	"testing"

	"github.com/mattn/go-runewidth"
)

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
