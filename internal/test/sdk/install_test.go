package sdk

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/cairn/cairn/internal/test/testenv"
)

// project is a user's folder, into which both SDKs are installed with no registry.
var project string

func TestMain(m *testing.M) {
	var err error
	if project, err = os.MkdirTemp("", "cairn-sdk"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(project) //nolint:errcheck // it is temporary
	m.Run()
}

func inRepo(path string) string { return filepath.Join(testenv.Root(), path) }

func tsc() string { return inRepo("sdk/typescript/node_modules/.bin/tsc") }

func inProject(program string, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.Dir = project
	cmd.Env = append(os.Environ(), "npm_config_offline=true", "npm_config_update_notifier=false", "npm_config_cache="+filepath.Join(project, ".npm"))
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s %q: %w\n%s", program, args, err, output)
	}
	return nil
}

var installTypeScript = sync.OnceValue(func() error {
	if err := inProject("npm", "pack", inRepo("sdk/typescript")); err != nil {
		return err
	}
	if err := inProject("npm", "install", "--prefix", project, "--no-audit", "--no-fund", "./cairn-sdk-0.1.0.tgz"); err != nil {
		return err
	}
	// Node looks for packages from the folder of the file that imports them.
	return inProject("cp", inRepo("internal/test/sdk/testdata/driver.mjs"), ".")
})

var installPython = sync.OnceValue(func() error {
	return inProject("python3", "-m", "pip", "install", "--no-index", "--no-cache-dir", "--disable-pip-version-check", "--target", "python", inRepo("sdk/python"))
})

// pythonPath passes by a version manager's shim, which is slow. It is empty if there is no Python that will do.
var pythonPath = sync.OnceValue(func() string {
	output, _ := exec.Command("python3", "-c", "import pip, sys; assert sys.version_info >= (3, 10); print(sys.executable)").Output()
	return strings.TrimSpace(string(output))
})

// node returns a command that can import the TypeScript SDK.
func node(t *testing.T, args ...string) testenv.Command {
	t.Helper()
	testenv.Need(t, "node", "npm")
	if _, err := os.Stat(tsc()); err != nil {
		testenv.Missing(t, "tsc, from `npm ci` in sdk/typescript,")
	}
	must(t, installTypeScript())
	path, err := exec.LookPath("node")
	must(t, err)
	return testenv.Command{Program: path, Args: args, Dir: project}
}

// python returns a command that can import the Python SDK.
func python(t *testing.T, args ...string) testenv.Command {
	t.Helper()
	if pythonPath() == "" {
		testenv.Missing(t, "python3, 3.10 or later and with pip,")
	}
	must(t, installPython())
	return testenv.Command{Program: pythonPath(), Args: args, Dir: project}.With("PYTHONPATH=" + filepath.Join(project, "python"))
}

func TestTheArchiveLoadsWithRequire(t *testing.T) {
	t.Parallel()
	wantText(t, node(t, "-p", `typeof require("cairn-sdk").handle`).Must(t), "function")
}

func TestTheWheelIsTyped(t *testing.T) {
	t.Parallel()
	const script = `import importlib.resources as r; print(r.files("cairn").joinpath("py.typed").is_file())`
	wantText(t, python(t, "-c", script).Must(t), "True")
}
