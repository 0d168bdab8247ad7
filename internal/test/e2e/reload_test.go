package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
)

func saying(name, word string) string {
	return fmt.Sprintf("{name: %s, start: a, output: %s, nodes: {a: {}}}", name, word)
}

// says enqueues at once, with no wait for a reload.
func (s *site) says(graph, want string) {
	s.t.Helper()
	wantText(s.t, s.enqueue(graph, "--wait"), want)
}

func TestDevReloadsGraphFiles(t *testing.T) {
	s := newSite(t, saying("g", "first"))
	worker, file := s.worker("--dev", "--listen", "127.0.0.1:0"), filepath.Join(s.graphs, "0.yaml")
	s.says("g", "first")

	writeFile(t, file, saying("g", "edited"))
	s.says("g", "edited")

	must(t, os.Rename(writeFile(t, filepath.Join(s.graphs, ".0.yaml.swp"), saying("g", "rename")), file))
	s.says("g", "rename")

	target := writeFile(t, filepath.Join(t.TempDir(), "h.yaml"), saying("h", "added"))
	must(t, os.Symlink(target, filepath.Join(s.graphs, "h.yaml")))
	s.says("h", "added")
	writeFile(t, target, saying("h", "behind-a-link"))
	s.says("h", "behind-a-link")

	writeFile(t, filepath.Join(s.graphs, "0.test.yaml"), "cases: []")
	s.says("g", "rename")

	base := "http://" + decode[map[string]string](t, worker.Await("serving /healthz"))["address"]
	testenv.Eventually(t, "the newest worker to be ready", func() bool { return status(t, base+"/readyz") == http.StatusOK })
	result := worker.Stop(syscall.SIGINT)
	for line, want := range map[string]int{"graph files reloaded": 4, "worker started": 1, "worker stopped": 1} {
		if got := strings.Count(result.Stderr, line); got != want || result.Status != 0 {
			t.Errorf("%q was logged %d times, want %d; exit status %d", line, got, want, result.Status)
		}
	}
}

func TestDevKeepsTheOldGraphsAfterAMistake(t *testing.T) {
	s := newSite(t, saying("g", "first"))
	worker, file := s.worker("--dev"), filepath.Join(s.graphs, "0.yaml")

	writeFile(t, file, "name: g\nstart: a\nnodes:\n  a: {next: chrage}\n")
	mistake := strings.TrimSpace(s.Command("cairn", "graph", "check", s.graphs).Run(t).Stderr)
	if got := decode[map[string]string](t, worker.Await("0.yaml:4:"))["message"]; got != mistake {
		t.Errorf("the worker says %q, and graph check %q", got, mistake)
	}
	worker.Await("the old graphs still run")
	s.says("g", "first")

	must(t, os.RemoveAll(s.graphs))
	worker.Await("no such file")
	s.says("g", "first")

	writeFile(t, file, saying("g", "corrected"))
	s.says("g", "corrected")
	if n := strings.Count(worker.Stderr(), "0.yaml:4:"); n != 1 {
		t.Errorf("the mistake was logged %d times", n)
	}
}

func TestAReloadCutsNoCallOff(t *testing.T) {
	const graph = `{name: g, start: charge, nodes: {
		charge: {http: {method: POST, url: "${env.PROVIDER}/charge"}, effect: at_most_once, next: tell},
		tell: {set: {by: %s}}}}`
	s := newSite(t, fmt.Sprintf(graph, "old"))
	release := s.provider.hold("charge")
	worker := s.worker("--dev", "--drain", "0s")
	slow := s.enqueue("g")
	s.provider.await("charge", 1)

	writeFile(t, filepath.Join(s.graphs, "0.yaml"), fmt.Sprintf(graph, "new"))
	s.says("g", "new") // it does not wait for the slow call
	release()
	wantJSON(t, "the slow job's output", s.settled(slow, jobs.Succeeded).Output, `{"by":"new"}`)
	if calls := s.provider.calls("charge"); len(calls) != 2 {
		t.Errorf("two jobs made %d calls", len(calls))
	}

	// An old worker that still has a call open does not keep the process from ending.
	s.provider.on("charge", func(_ int, r *http.Request) int { <-r.Context().Done(); return http.StatusOK })
	s.enqueue("g")
	s.provider.await("charge", 3)
	writeFile(t, filepath.Join(s.graphs, "1.yaml"), echo)
	worker.Await("graph files reloaded", "echo")
	if result := worker.Stop(syscall.SIGTERM); result.Status != 0 {
		t.Errorf("the worker ended with %+v", result)
	}
}

func TestAReplayStraightAfterASaveGetsTheNewGraph(t *testing.T) {
	for name, more := range map[string]string{"plain": "", "ordered": `order: {key: "${.k}"},`} {
		t.Run(name, func(t *testing.T) {
			const graph = "{name: g, start: a, %s nodes: {a: %s}}"
			s := newSite(t, fmt.Sprintf(graph, more, "{fail: broken}"))
			s.worker("--dev")
			id := s.enqueue("g", `{"k": "a"}`)
			s.settled(id, jobs.Dead)
			writeFile(t, filepath.Join(s.graphs, "0.yaml"), fmt.Sprintf(graph, more, "{}"))
			s.cairn("dlq", "replay", "--", id)
			s.settled(id, jobs.Succeeded)
		})
	}
}

func TestSchedulesFollowAReload(t *testing.T) {
	const graph = "{name: g, start: a, schedules: {tick: {every: %s}}, nodes: {a: {}}}"
	s := newSite(t, fmt.Sprintf(graph, "7h"), echo)
	worker, file := s.worker("--dev"), filepath.Join(s.graphs, "0.yaml")
	worker.Await("schedule declared")

	writeFile(t, file, fmt.Sprintf(graph, "9h"))
	testenv.Eventually(t, "the schedule to change", func() bool { return strings.Count(worker.Stderr(), "schedule declared") == 2 })
	wantText(t, s.cairn("schedule", "list"), "9h")

	must(t, os.Remove(file))
	worker.Await("g/tick", "it is stopped")
	wantText(t, s.cairn("schedule", "list"), "removed")
}

func TestNothingReloadsWithoutDev(t *testing.T) {
	s := newSite(t, saying("g", "first"))
	s.worker()
	writeFile(t, filepath.Join(s.graphs, "0.yaml"), saying("g", "edited"))
	s.says("g", "first")
}
