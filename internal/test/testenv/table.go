package testenv

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// WantTable fails the test unless a page of the manual has exactly this Markdown table. The first row is its head.
func WantTable(t testing.TB, page string, rows [][]string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(Root(), "docs", page))
	if err != nil {
		t.Fatal(err)
	}
	table := ""
	for i, row := range rows {
		table += "| " + strings.Join(row, " | ") + " |\n"
		if i == 0 {
			table += strings.Repeat("|---", len(row)) + "|\n"
		}
	}
	if !strings.Contains(strings.ReplaceAll(string(text), "\r\n", "\n"), "\n"+table+"\n") {
		t.Errorf("docs/%s is behind the code. It should have this table:\n\n%s", page, table)
	}
}
