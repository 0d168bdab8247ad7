package modelfile

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/cairn/cairn/internal/graphfile"
	"github.com/cairn/cairn/internal/test/testenv"
)

// The docs' graph files may have model nodes. They are loaded here so that no other test binary links the SDKs for them.
func TestTheDocsGraphFilesLoad(t *testing.T) {
	t.Parallel()
	root := testenv.Root()
	pages, err := filepath.Glob(filepath.Join(root, "docs", "*.md"))
	if err != nil {
		t.Fatal(err)
	}
	fence, whole, loaded := regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```"), regexp.MustCompile(`(?m)^nodes:`), 0
	for _, page := range append(pages, filepath.Join(root, "README.md"), filepath.Join(root, "CONTRIBUTING.md")) {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range fence.FindAllStringSubmatch(strings.ReplaceAll(string(text), "\r\n", "\n"), -1) {
			language, block := match[1], match[2]
			if language != "yaml" || !whole.MatchString(block) {
				continue
			}
			file := filepath.Join(t.TempDir(), "example.yaml")
			if err := os.WriteFile(file, []byte(block), 0o600); err != nil {
				t.Fatal(err)
			}
			if _, err := graphfile.Load([]string{file}, graphfile.Options{WithoutEnv: true, Strict: true, Kinds: Kinds()}); err != nil {
				t.Errorf("%s: %v in\n%s", page, err, block)
			}
			loaded++
		}
	}
	if loaded == 0 {
		t.Error("no page has a graph file")
	}
}
