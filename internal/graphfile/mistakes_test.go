package graphfile

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "write the loader's messages into testdata/mistakes.txt")

const mistakesPath = "testdata/mistakes.txt"

// mistake is a case in mistakesPath: a title, a file, and after => the message
// that the file gets. The lines that begin with + are those of a graph's one node.
type mistake struct{ title, source, message string }

func readMistakes(t testing.TB) []mistake {
	var all []mistake
	for line := range strings.Lines(readFile(t, mistakesPath)) {
		switch last := len(all) - 1; {
		case strings.HasPrefix(line, "-- "):
			all = append(all, mistake{title: strings.Trim(line, "- \n")})
		case strings.HasPrefix(line, "=> "):
			all[last].message = strings.TrimSpace(line[3:])
		case line != "\n":
			all[last].source += line
		}
	}
	return all
}

var nodeLine = regexp.MustCompile(`(?m)^\+ `)

func (m mistake) file() string {
	first := nodeLine.FindStringIndex(m.source)
	if first == nil {
		return m.source
	}
	return m.source[:first[0]] + "name: g\nstart: n\nnodes:\n  n:\n" + nodeLine.ReplaceAllString(m.source[first[0]:], "    ")
}

func TestMistakes(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	o := env{"API": "http://api.test", "TOKEN": "sk-secret"}.options()
	o.Complete, o.Strict = true, true
	var updated strings.Builder
	for _, m := range readMistakes(t) {
		// Each way to end a line must give the same message on the same line.
		for _, newline := range []string{"\n", "\r\n"} {
			_, err := Load([]string{write(t, dir, "g.yaml", strings.ReplaceAll(m.file(), "\n", newline))}, o)
			got := strings.TrimPrefix(fmt.Sprint(err), dir+string(filepath.Separator))
			if *update && newline == "\n" {
				m.message = got
				fmt.Fprintf(&updated, "-- %s --\n%s=> %s\n\n", m.title, m.source, got)
			}
			if err == nil || got != m.message {
				t.Errorf("%s, with %q:\n got %s\nwant %s", m.title, newline, got, m.message)
			}
		}
	}
	if *update {
		if err := os.WriteFile(mistakesPath, []byte(strings.TrimSuffix(updated.String(), "\n")), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}
