package graphtest

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cairn/cairn/internal/graphfile"
)

// PathError says why a path leads to no test file.
type PathError struct {
	Path string
	error
}

// Result is the error as that of a file which failed.
func (e *PathError) Result() Result {
	return Result{File: e.Path, Problems: []Problem{{File: e.Path, Problem: e.Error()}}}
}

// Find lists each test file once. A path is a test file, a graph file, or a folder with all below it, and must lead to one at least.
func Find(paths []string) (all []string, _ error) {
	for _, path := range paths {
		found, err := testsAt(filepath.Clean(path))
		if err != nil {
			return nil, &PathError{path, err}
		}
		for _, name := range found {
			if !slices.Contains(all, name) {
				all = append(all, name)
			}
		}
	}
	return all, nil
}

func testsAt(path string) (found []string, _ error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.IsDir() && graphfile.IsTest(path):
		return []string{path}, nil
	case !info.IsDir():
		if found = existing(stem(path), ".test.yaml", ".test.yml"); found == nil {
			return nil, fmt.Errorf("%s has no tests; write them in %s.test.yaml", path, stem(path))
		}
		return found, nil
	}
	err = fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		switch hidden := name != "." && entry.Name()[0] == '.'; {
		case hidden && entry.IsDir():
			return fs.SkipDir
		case !hidden && !entry.IsDir() && graphfile.IsTest(name):
			found = append(found, filepath.Join(path, name))
		}
		return nil
	})
	if err == nil && found == nil {
		err = fmt.Errorf("the folder %s has no test file; those of order.yaml go in order.test.yaml", path)
	}
	return found, err
}

func stem(path string) string { return strings.TrimSuffix(path, filepath.Ext(path)) }

func existing(stem string, endings ...string) (names []string) {
	for _, ending := range endings {
		if _, err := os.Stat(stem + ending); err == nil {
			names = append(names, stem+ending)
		}
	}
	return names
}
