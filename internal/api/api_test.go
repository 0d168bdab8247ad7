// Package api_test holds the public packages to the API that was released.
//
// After a release, or after adding to the API, record it with:
//
//	go test ./internal/api -write
package api_test

import (
	"archive/zip"
	"bytes"
	"flag"
	"go/token"
	"go/types"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/gcexportdata"
	"golang.org/x/tools/go/packages"
)

const (
	module   = "github.com/cairn/cairn"
	baseline = "testdata/baseline.zip"
)

var write = flag.Bool("write", false, "record the present API as the baseline")

func TestThePublicAPIKeepsToItsBaseline(t *testing.T) {
	present := load(t)
	if *write {
		save(t, present)
	}
	released := recorded(t)
	for _, change := range breaks(released, present) {
		t.Errorf("this breaks users' programs: %s", change)
	}
	if len(breaks(released, nil)) == 0 {
		t.Error("even removing every package would pass")
	}
}

func breaks(before, after []*types.Package) (messages []string) {
	report := apidiff.ModuleChanges(&apidiff.Module{Path: module, Packages: before}, &apidiff.Module{Path: module, Packages: after})
	for _, change := range report.Changes {
		if !change.Compatible {
			messages = append(messages, change.Message)
		}
	}
	return messages
}

// load returns the packages that a user can import. The apidiff command would take in internal ones and examples too.
func load(t *testing.T) (public []*types.Package) {
	all, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedFiles}, module+"/...")
	check(t, err)
	var paths []string
	for _, p := range all {
		parts := strings.Split(p.PkgPath, "/")
		if p.Name != "main" && len(p.GoFiles) > 0 && !slices.Contains(parts, "internal") && !slices.Contains(parts, "examples") {
			paths = append(paths, p.PkgPath)
			_, err := os.ReadDir(p.Dir) // go test notes this, and so reuses no result after the package changes
			check(t, err)
		}
	}
	typed, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes}, paths...)
	check(t, err)
	if packages.PrintErrors(typed) > 0 {
		t.FailNow()
	}
	for _, p := range typed {
		public = append(public, p.Types)
	}
	return public
}

// save writes each package's export data, under its import path.
func save(t *testing.T, public []*types.Package) {
	var file bytes.Buffer
	archive := zip.NewWriter(&file)
	for _, p := range public {
		entry, err := archive.Create(p.Path())
		check(t, err)
		check(t, gcexportdata.Write(entry, token.NewFileSet(), p)) // an empty file set keeps this machine's paths out
	}
	check(t, archive.Close())
	check(t, os.WriteFile(baseline, file.Bytes(), 0o644))
}

func recorded(t *testing.T) (public []*types.Package) {
	archive, err := zip.OpenReader(baseline)
	check(t, err)
	defer func() { check(t, archive.Close()) }()
	imports := map[string]*types.Package{}
	for _, entry := range archive.File {
		data, err := entry.Open()
		check(t, err)
		p, err := gcexportdata.Read(data, token.NewFileSet(), imports, entry.Name)
		check(t, err)
		public = append(public, p)
	}
	return public
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
