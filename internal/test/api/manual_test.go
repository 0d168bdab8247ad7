package api_test

import (
	"io/fs"
	"path"
	"regexp"
	"strings"
	"testing"
)

type set map[string]bool

func (s set) add(members ...string) {
	for _, member := range members {
		s[member] = true
	}
}

// manual is the words of the user docs and the examples. It does not know what
// a word refers to, so Get counts for every method of that name.
type manual struct {
	// code holds the words of Go files, Go blocks and code spans, and any word after a dot.
	// Prose and a command's output are left out: they begin sentences with words such as Next.
	code set
	// anywhere holds every word, folded, since the docs often give a field by its key in a graph file or by its flag.
	anywhere set
}

var (
	fence    = regexp.MustCompile("(?ms)^ *```(\\w*)\r?\n(.*?)^ *```")
	span     = regexp.MustCompile("`[^`]+`")
	selector = regexp.MustCompile(`\.[A-Z]\w*`)
	word     = regexp.MustCompile(`[A-Za-z0-9]+`)
	compound = regexp.MustCompile(`[\w-]+`)
)

func fold(name string) string {
	return strings.ToLower(strings.Join(word.FindAllString(name, -1), ""))
}

func readManual(t *testing.T, tree fs.FS) manual {
	m := manual{code: set{}, anywhere: set{}}
	check(t, fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !forUsers(name) {
			return err
		}
		text, err := fs.ReadFile(tree, name)
		m.read(name, string(text))
		return err
	}))
	return m
}

func forUsers(name string) bool {
	page, _ := path.Match("docs/*.md", name)
	return page || name == "README.md" || strings.HasPrefix(name, "examples/") || path.Base(name) == "example_test.go"
}

func (m manual) read(name, text string) {
	for _, w := range compound.FindAllString(text, -1) {
		m.anywhere.add(fold(w))
	}
	code := selector.FindAllString(text, -1)
	switch path.Ext(name) {
	case ".go":
		// ExampleClient_Replay shows Client and Replay.
		code = append(code, strings.ReplaceAll(text, "func Example", "func "))
	case ".md":
		code = append(code, span.FindAllString(fence.ReplaceAllString(text, ""), -1)...)
		for _, block := range fence.FindAllStringSubmatch(text, -1) {
			if block[1] == "go" {
				code = append(code, block[2])
			}
		}
	}
	m.code.add(word.FindAllString(strings.Join(code, " "), -1)...)
}
