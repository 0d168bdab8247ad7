// Package docs_test holds the manual to the code: its Go examples compile, and its links lead somewhere.
// Its graph files are loaded by a test of package modelfile, since that takes the model SDKs.
package docs_test

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// pages returns each page's text by its path.
func pages(t *testing.T) map[string]string {
	paths, err := filepath.Glob("*.md")
	if err != nil {
		t.Fatal(err)
	}
	texts := map[string]string{}
	for _, path := range append(paths, "../README.md", "../CONTRIBUTING.md", "../CHANGELOG.md") {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		texts[path] = strings.ReplaceAll(string(text), "\r\n", "\n")
	}
	return texts
}

var fence = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```")

func blocks(page, language string) (found []string) {
	for _, match := range fence.FindAllStringSubmatch(page, -1) {
		if match[1] == language {
			found = append(found, match[2])
		}
	}
	return found
}

// Examples may use these packages without importing them.
var packages = strings.Fields(`
	bytes context encoding/json errors fmt io log log/slog net/http os strings testing time
	github.com/nats-io/nats.go github.com/redis/go-redis/v9 github.com/rs/zerolog
	../cairntest ../checkpoints ../deadletter ../events ../failure ../idempotency ../jobs ../model ../pipeline ../schedules ../worker ../workertest`)

func TestGoExamplesCompile(t *testing.T) {
	listed, err := exec.Command("go", append([]string{"list", "-export", "-deps", "-f", "{{.ImportPath}}\t{{.DepOnly}}\t{{.Export}}"}, packages...)...).Output()
	if err != nil {
		t.Fatal(err)
	}
	exports, header := map[string]string{}, "package example\n"
	for line := range strings.Lines(string(listed)) {
		fields := strings.Split(strings.TrimRight(line, "\r\n"), "\t")
		if exports[fields[0]] = fields[2]; fields[1] == "false" {
			header += fmt.Sprintf("import %q\n", fields[0])
		}
	}
	files := token.NewFileSet()
	imports := importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	for path, page := range pages(t) {
		for _, source := range programs(header, blocks(page, "go")) {
			file, err := parser.ParseFile(files, path, source, 0)
			if err != nil {
				t.Errorf("%v in\n%s", err, source)
				continue
			}
			config := types.Config{Importer: imports, Error: func(err error) {
				if mistake := err.(types.Error); !strings.Contains(mistake.Msg, "and not used") { //nolint:errorlint // as Config documents
					t.Errorf("%s: %s, at %q", path, mistake.Msg, strings.Split(source, "\n")[files.Position(mistake.Pos).Line-1])
				}
			}}
			_, _ = config.Check("example", files, []*ast.File{file}, nil) // reported above
		}
	}
}

// programs makes one program of a page's declarations and statements, and one of each whole file.
func programs(header string, blocks []string) (sources []string) {
	var declarations, statements, closing string
	for _, block := range blocks {
		parses := func(source string) bool {
			_, err := parser.ParseFile(token.NewFileSet(), "", source, 0)
			return err == nil
		}
		switch {
		case parses(block):
			sources = append(sources, block)
		case parses(header + block):
			declarations += block
		default: // each in a scope inside the last, so that it may use or redeclare earlier names
			statements, closing = statements+"{\n"+block, closing+"}"
		}
	}
	return append(sources, header+declarations+"func _(ctx context.Context) error {\n"+statements+closing+"\nreturn nil }\n")
}

func TestLinksLeadSomewhere(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	for path, page := range pages(t) {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(fence.ReplaceAllString(page, ""), ""), -1) {
			target := path
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(path), match[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", path, err)
			} else if anchor := match[2]; anchor != "" && !anchors(t, target)[anchor] {
				t.Errorf("%s: %s has no heading for #%s", path, target, anchor)
			}
		}
	}
}

var (
	code        = regexp.MustCompile("`[^`\n]*`")
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	punctuation = regexp.MustCompile(`[^\w -]`)
)

func anchors(t *testing.T, path string) map[string]bool {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	found := map[string]bool{}
	for _, match := range heading.FindAllStringSubmatch(string(text), -1) {
		found[strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")] = true
	}
	return found
}
