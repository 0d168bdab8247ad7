package api_test

import (
	"archive/zip"
	"bytes"
	"go/token"
	"go/types"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/gcexportdata"
)

const (
	baselineFile = "testdata/baseline.zip" // each package's export data, under its import path
	shownFile    = "testdata/shown.txt"    // a name a line
)

// release is an API, and the names in it that its docs and examples show.
type release struct {
	packages []*types.Package
	shown    set
}

func (r release) save(t *testing.T) {
	var file bytes.Buffer
	archive := zip.NewWriter(&file)
	for _, p := range r.packages {
		entry, err := archive.Create(p.Path())
		check(t, err)
		check(t, gcexportdata.Write(entry, token.NewFileSet(), p)) // an empty file set keeps this machine's paths out
	}
	check(t, archive.Close())
	check(t, os.WriteFile(baselineFile, file.Bytes(), 0o644))
	check(t, os.WriteFile(shownFile, []byte(strings.Join(slices.Sorted(maps.Keys(r.shown)), "\n")+"\n"), 0o644))
}

func recorded(t *testing.T) release {
	names, err := os.ReadFile(shownFile)
	check(t, err)
	r := release{shown: set{}}
	r.shown.add(strings.Fields(string(names))...)

	archive, err := zip.OpenReader(baselineFile)
	check(t, err)
	defer func() { check(t, archive.Close()) }()
	imports := map[string]*types.Package{}
	for _, entry := range archive.File {
		data, err := entry.Open()
		check(t, err)
		p, err := gcexportdata.Read(data, token.NewFileSet(), imports, entry.Name)
		check(t, err)
		r.packages = append(r.packages, p)
	}
	return r
}
