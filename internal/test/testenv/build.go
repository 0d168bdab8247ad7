package testenv

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"
)

// builds holds a func() (string, error) for each program.
var builds sync.Map

// Binary builds a program once for each test binary, and returns its path. See [Command.Program].
//
// Programs go to the module's bin/test, which git ignores. There the go command
// sees that one is up to date and spares the link, which is most of the cost.
func Binary(t testing.TB, program string) string {
	t.Helper()
	if filepath.IsAbs(program) {
		return program
	}
	once, _ := builds.LoadOrStore(program, sync.OnceValues(func() (string, error) { return build(program) }))
	binary, err := once.(func() (string, error))()
	if err != nil {
		t.Fatal(err)
	}
	return binary
}

func build(program string) (string, error) {
	if !strings.Contains(program, "/") {
		program = "cmd/" + program
	}
	binary := filepath.Join(Root(), "bin", "test", program, path.Base(program))
	if err := os.MkdirAll(filepath.Dir(binary), 0o755); err != nil {
		return "", err
	}
	lock := flock.New(binary + ".lock") // packages are tested side by side
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Unlock() //nolint:errcheck // the process's end releases it too
	// With no version stamp, a commit does not call for a new link.
	cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", binary, "./"+program)
	cmd.Dir = Root()
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", program, err, output)
	}
	return binary, noteSources()
}

// noteSources lists the module's folders. go test records that, and so does not
// reuse a cached result after a change to a program that the test does not import.
func noteSources() error {
	return filepath.WalkDir(Root(), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "bin") {
			return fs.SkipDir
		}
		return err
	})
}
