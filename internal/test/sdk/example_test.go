package sdk

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/cairn/cairn/internal/test/testenv"
)

// TestDocumentsExample follows the example's README, with the SDKs installed above its folder and on free ports.
func TestDocumentsExample(t *testing.T) {
	t.Parallel()
	folder, err := os.MkdirTemp(project, "documents")
	must(t, err)
	read := func(name string) []byte {
		text, err := os.ReadFile(inRepo("examples/documents/" + name))
		must(t, err)
		return text
	}
	for _, name := range []string{"document.yaml", "extract.py", "index.mts", "submit.py", "sample.txt"} {
		must(t, os.WriteFile(filepath.Join(folder, name), read(name), 0o600))
	}
	readme := string(read("README.md"))
	// step gives the command the arguments that follow the program's name in the README.
	step := func(command testenv.Command, program string) testenv.Command {
		_, rest, found := strings.Cut(readme, program)
		if !found {
			t.Fatalf("the README does not run %q", program)
		}
		line, _, _ := strings.Cut(rest, "\n")
		command.Args, command.Dir = append(command.Args, strings.Fields(line)...), folder
		return command
	}
	step(node(t, tsc()), ".bin/tsc ").Must(t)
	extractor, submitter := step(python(t, "extract.py"), "python extract.py"), step(python(t, "submit.py"), "python submit.py")

	worker := testenv.Command{Program: "worker", Args: []string{"--dev-nats-port=0", "--dev-redis-port=0", "--dev-page-port=0"}}
	url := "CAIRN_URL=" + loopbackURL.FindString(step(worker, "\nworker ").Start(t).Await("serving the page"))
	step(node(t), "\nnode ").With(url).Start(t)
	first := extractor.With(url).Start(t)
	submit := submitter.With(url).Start(t)

	submit.Await("extract {'page': ")
	first.Stop(syscall.SIGKILL)
	second := extractor.With(url).Start(t)
	result := submit.Wait()
	want(t, "the exit status", result.Status, 0)
	_, shown, _ := strings.Cut(readme, "```json\n")
	shown, _, _ = strings.Cut(shown, "\n")
	wantJSON(t, []byte(last(strings.Split(strings.TrimSpace(result.Stdout), "\n"))), shown)
	want(t, "the second taker read page 1 again", strings.Contains(second.Stdout(), "page 1"), false)

	submitter.Args = []string{"submit.py", "missing.txt"}
	wantText(t, submitter.With(url).Run(t).Stderr, "dead", "invalid")
}
