// Package api_test holds the public packages to the API that was released. A program
// that follows a release's docs and examples keeps working; a name that they do not show may go.
//
// At a release, record the API and which of its names are shown with:
//
//	go test ./internal/test/api -write
//
// Do not record between releases: a name that the docs have since dropped would lose its protection.
package api_test

import (
	"flag"
	"go/types"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
)

const module = "github.com/cairn/cairn"

var write = flag.Bool("write", false, "record the present API, and what the present docs show of it, as the baseline")

func TestThePublicAPIKeepsToItsBaseline(t *testing.T) {
	present, root := load(t)
	if *write {
		release{present, shownNames(present, readManual(t, os.DirFS(root)))}.save(t)
	}
	released := recorded(t)
	for _, change := range released.breaks(present) {
		t.Errorf("this breaks users' programs: %s", change)
	}
	if len(released.breaks(nil)) == 0 {
		t.Error("even removing every package would pass")
	}
}

// breaks lists the incompatible changes, less those to a name that the release had and did not show.
// So a message that subject cannot read is a break.
func (r release) breaks(present []*types.Package) (messages []string) {
	had := allNames(r.packages)
	report := apidiff.ModuleChanges(&apidiff.Module{Path: module, Packages: r.packages}, &apidiff.Module{Path: module, Packages: present})
	for _, change := range report.Changes {
		name := subject(change.Message)
		if unshown := had[name] && !r.shown[name]; !change.Compatible && !unshown {
			messages = append(messages, change.Message)
		}
	}
	return messages
}

var decoration = regexp.MustCompile(`^\./|^package ` + regexp.QuoteMeta(module) + `/|\[.*\]|[(*)]|, method set of .*`)

// subject is the name in one of apidiff's messages, which are all that it gives:
// "pipeline.Graph.Add" in "./pipeline.(*Graph[S]).Add: removed".
func subject(message string) string {
	name, _, _ := strings.Cut(message, ": ")
	return decoration.ReplaceAllString(name, "")
}

// load returns the packages that a user can import, and the module's folder.
// The apidiff command would take in internal ones and examples too.
func load(t *testing.T) (public []*types.Package, root string) {
	all, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedFiles | packages.NeedModule}, module+"/...")
	check(t, err)
	var paths []string
	for _, p := range all {
		parts := strings.Split(p.PkgPath, "/")
		if p.Name != "main" && len(p.GoFiles) > 0 && !slices.Contains(parts, "internal") && !slices.Contains(parts, "examples") {
			paths, root = append(paths, p.PkgPath), p.Module.Dir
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
	return public, root
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
