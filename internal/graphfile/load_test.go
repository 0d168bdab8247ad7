package graphfile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graphfile/yamldoc"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const asYAML = "name: g\nstart: n\nnodes:\n  n:\n    set:\n      s: |\n        é\n        😀\n      n: 12345678901234567890\n"
	const asJSON = "{\n\t\"name\": \"g\", \"start\": \"n\",\n\t\"nodes\": {\"n\": {\"set\": {\"s\": \"é\\n\\ud83d\\ude00\\n\", \"n\": 12345678901234567890}}}\n}\n"
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(s string) string {
			encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(s, "\n", "\r\n"))
			must(t, err)
			return encoded
		}
	}
	ways := map[string]func(string) string{
		"clean":            func(s string) string { return s },
		"BOM":              func(s string) string { return "\ufeff" + s },
		"CRLF":             func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"blank lines":      func(s string) string { return "\n\n" + s + "\n  \n" },
		"no final newline": func(s string) string { return strings.TrimSuffix(s, "\n") },
		"UTF-16LE":         utf16(unicode.LittleEndian),
		"UTF-16BE":         utf16(unicode.BigEndian),
	}
	for name, text := range map[string]string{
		"g.yaml": asYAML, "G.YML": "# about\n%YAML 1.2\n---\n" + asYAML + "---\n", "g.json": asJSON, "json.yaml": asJSON,
	} {
		for way, save := range ways {
			t.Run(name+" "+way, func(t *testing.T) {
				dir := t.TempDir()
				write(t, dir, name, save(text))
				graphs, err := Load([]string{dir}, Options{})
				must(t, err)
				start(t, graphs, `{}`).wantOutput(`{"n":12345678901234567890,"s":"é\n😀\n"}`)
			})
		}
	}
}

func TestAConfigMapFolder(t *testing.T) {
	dir := t.TempDir()
	const stamp = "..2030_01_01_00_00_00.123"
	must(t, os.Mkdir(filepath.Join(dir, stamp), 0o700))
	must(t, os.Symlink(stamp, filepath.Join(dir, "..data")))
	for name, text := range map[string]string{"g.yaml": oneNode("{}"), "README.md": "# Graphs", "graph.schema.json": "{}", ".g.yaml": "{"} {
		write(t, filepath.Join(dir, stamp), name, text)
		must(t, os.Symlink(filepath.Join("..data", name), filepath.Join(dir, name)))
	}
	if graphs, err := Load([]string{dir, filepath.Join(dir, "g.yaml"), filepath.Join(dir, "..data")}, Options{}); len(graphs) != 1 {
		t.Errorf("got %d graphs, %v", len(graphs), err)
	}
}

func TestAnchorsAndMergeKeys(t *testing.T) {
	run(t, Options{}, `{}`, `
name: g
start: a
merge: {n: sum}
nodes:
  a: &step {set: {n: 1}, next: b}
  b: {<<: *step, next: end}
`).wantOutput(`{"n":2}`)
}

func aliasBomb(wrap string) string {
	text := "a0: &a0 {k: v}\n"
	for i := 1; i < 40; i++ {
		text += fmt.Sprintf("a%d: &a%[1]d "+wrap+"\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	return text
}

func TestFilesThatAreRefusedWhole(t *testing.T) {
	t.Parallel()
	deep := strings.Repeat("[", 5000) + strings.Repeat("]", 5000)
	for _, c := range []struct{ name, text, want string }{
		{"large.yaml", strings.Repeat("#", 1<<20+1), "large.yaml: the file is 1048577 bytes; the limit is 1048576"},
		{"bomb.yaml", aliasBomb("[%s]"), "aliases expand the file past the limit"},
		{"merges.yaml", aliasBomb("{<<: [%s]}"), "aliases expand the file past the limit"},
		{"cycle.yaml", "a: &a [*a]", "an alias refers to itself"},
		{"deep.yaml", "a: " + deep, "deeper than the limit of 200 levels"},
		{"deep.json", deep, "deeper than the limit of 200 levels"},
		{"deeper.yaml", "a: " + strings.Repeat("[", 500_000), "depth"},
		{"long.yaml", "output: ${" + strings.Repeat("1+", 10_000) + "1}\n" + oneNode("{}"), "the limit is 16384"},
		{"latin1.yaml", "name: g\ndescription: caf\xe9", "latin1.yaml:2: this is not UTF-8 text"},
		{"comma.json", "{\n\"name\": \"g\",\n}", "comma.json:3: not valid JSON"},
		{"lines.json", "{\"name\": \"g\", \"start\": \"a\",\n\"nodes\": {\"a\": {\n\"nxet\": \"a\"}}}", `lines.json:3: node "a" has no key "nxet"`},
	} {
		if _, err := Load([]string{write(t, t.TempDir(), c.name, c.text)}, Options{}); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %.300v; want %s", c.name, err, c.want)
		}
	}
}

func TestMistakesBetweenFiles(t *testing.T) {
	dir := t.TempDir()
	if _, err := Load([]string{dir}, Options{}); !strings.Contains(fmt.Sprint(err), "the folder has no .yaml") {
		t.Error(err)
	}
	first := write(t, dir, "a.yaml", oneNode("{}"))
	write(t, dir, "b.yaml", "\n"+oneNode("{}"))
	if _, err := Load([]string{dir}, Options{}); !strings.Contains(fmt.Sprint(err), `b.yaml:2: version 1 of graph "g" is also in `+first) {
		t.Error(err)
	}
}

// A file loads and can be drawn, or gets one line that has a place and no secret.
func FuzzLoad(f *testing.F) {
	f.Add(readFile(f, "testdata/everything.yaml"))
	f.Add(readFile(f, "testdata/order.yaml"))
	for _, m := range readMistakes(f) {
		f.Add(m.file())
	}
	const secret = "sk-8f3a61c07d"
	o := Options{LookupEnv: func(string) (string, bool) { return "http://" + secret + ".test", true }}
	f.Fuzz(func(t *testing.T, text string) {
		file := &file{common: newCommon(o.Network), name: "g.yaml", options: o}
		if root, mistake := yamldoc.Parse([]byte(text), false); mistake != nil {
			file.fail(mistake.Line, mistake.Problem)
		} else {
			file.compile(root)
		}
		mistake, failed := errors.AsType[*Error](file.mistake)
		if !failed {
			must(t, graph.Registry{}.Add(file.graph))
			file.graph.Shape()
		} else if mistake.Line < 1 || strings.Contains(mistake.Problem, "%!") && !strings.Contains(text, "!") || strings.Contains(mistake.Problem, secret) {
			t.Error(mistake)
		}
	})
}

func TestTestFilesAreNoGraphs(t *testing.T) {
	dir := t.TempDir()
	tests := []string{write(t, dir, "g.test.yaml", "cases: {}"), write(t, dir, "G.Test.YML", "cases: {}")}
	if _, err := Load(tests, Options{}); !strings.Contains(fmt.Sprint(err), "g.test.yaml: a test file is no graph") {
		t.Error(err)
	}
	globbed := append(tests, write(t, dir, "test.yaml", oneNode("{}")))
	for _, paths := range [][]string{{dir}, globbed} {
		if graphs, err := Load(paths, Options{}); len(graphs) != 1 {
			t.Errorf("%s: got %d graphs, %v", paths, len(graphs), err)
		}
	}
}
