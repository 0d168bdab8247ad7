package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/cairn/cairn/internal/test/testenv"
)

// reader follows docs/tutorial.md in an empty folder.
type reader struct {
	t   *testing.T
	dir string
	env []string
}

func TestTheTutorial(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "tutorial.md"))
	must(t, err)
	r := &reader{t: t, dir: t.TempDir()}
	var folders []string
	for _, program := range []string{"cairn", "enqueue"} { // in place of the page's go install
		folders = append(folders, filepath.Dir(testenv.Binary(t, program)))
	}
	r.env = []string{"PATH=" + strings.Join(folders, string(os.PathListSeparator))}

	file, last := filepath.Join(r.dir, "refund.yaml"), ""
	for _, block := range regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)^```").FindAllStringSubmatch(strings.ReplaceAll(string(page), "\r\n", "\n"), -1) {
		switch language, text := block[1], block[2]; language {
		case "yaml":
			writeFile(t, file, text)
		case "diff":
			old, err := os.ReadFile(file)
			must(t, err)
			removed, added, _ := strings.Cut(strings.TrimPrefix(text, "-"), "\n+")
			writeFile(t, file, strings.Replace(string(old), removed+"\n", added, 1))
		case "console":
			for _, exchange := range strings.Split("\n"+text, "\n$ ")[1:] {
				command, shown, _ := strings.Cut(exchange, "\n")
				last = r.run(command)
				wantLines(t, command, last, shown)
			}
		}
	}
	wantText(t, last, "succeeded", "replayed")
}

// run returns what a command prints. The worker stays running, on ports that are free.
func (r *reader) run(command string) string {
	args, isWorker := strings.CutPrefix(command, "worker ")
	if !isWorker {
		result := testenv.Command{Program: "/bin/sh", Args: []string{"-c", command}, Env: r.env, Dir: r.dir}.Run(r.t)
		return result.Stdout + result.Stderr
	}
	args += " --dev-nats-port 0 --dev-redis-port 0 --dev-page-port 0 --log-format text"
	worker := testenv.Command{Program: "worker", Args: strings.Fields(args), Dir: r.dir}.Start(r.t)
	for _, server := range []string{"NATS", "Redis"} {
		_, url, _ := strings.Cut(worker.Await("embedded "+server), "url=")
		r.env = append(r.env, strings.ToUpper(server)+"_URL="+url)
	}
	return worker.Await("worker started")
}

// wantLines checks that each line which the page shows was printed. "…" stands for any text.
func wantLines(t *testing.T, command, printed, shown string) {
	t.Helper()
	for line := range strings.Lines(shown) {
		pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSuffix(line, "\n")), "…", ".*")
		if !regexp.MustCompile("(?m)^" + pattern + "$").MatchString(printed) {
			t.Fatalf("%s does not print %q, but:\n%s", command, line, printed)
		}
	}
}
