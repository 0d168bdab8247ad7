package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
)

func TestLibrariesLinkNoServerModelOrPage(t *testing.T) {
	t.Parallel()
	heavy := []string{
		"nats-io/nats-server", "miniredis", "cairn/internal/embedded", "cairn/internal/serve", "cairn/model",
		"cairn/internal/graphfile", "openai", "anthropic",
		"google.golang.org/grpc", "grpc-gateway", "genproto", // OpenTelemetry's exporters bring these, even the one for HTTP
	}
	for pkg, banned := range map[string][]string{
		"./worker":      append([]string{"go-runewidth"}, heavy...),
		"./jobs":        append([]string{"go-redis", "cobra", "cairn/internal/engine"}, heavy...),
		"./cmd/enqueue": append([]string{"go-redis"}, heavy...),
	} {
		list := exec.Command("go", "list", "-deps", pkg)
		list.Dir = testenv.Root()
		linked, err := list.Output()
		must(t, err)
		wantText(t, string(linked), "nats-io/nats.go")
		for _, name := range banned {
			if strings.Contains(string(linked), name) {
				t.Errorf("%s links %s", pkg, name)
			}
		}
	}
}

// enqueue shares its command-line code with worker.Main, and is built already.
func TestTheLinkerCanDropUnusedMethods(t *testing.T) {
	t.Parallel()
	binary, err := os.ReadFile(testenv.Binary(t, "enqueue"))
	must(t, err)
	if bytes.Contains(binary, []byte("text/template.(*state).evalField")) {
		t.Error("enqueue runs a template, so the linker keeps every method, and a worker grows by half; -ldflags=-dumpdep shows the caller")
	}
}

func TestWrongUsageGetsOneLine(t *testing.T) {
	s := newSite(t, echo)
	for line, want := range map[string]string{
		"worker":                                  "--graphs",
		"worker --grahps x":                       "did you mean --graphs?",
		"worker g.yaml":                           `unexpected argument "g.yaml"`,
		"worker --graphs x --lease 15":            "needs a unit, as in 15s",
		"worker --graphs x --lease 0s":            "--lease cannot be 0",
		"worker --graphs x --lease 1ms":           "200ms or more",
		"worker --graphs x --drain -1s":           "negative",
		"worker --graphs x --concurrency 0":       "from 1 to",
		"worker --graphs x --attempts 0":          "from 1 to",
		"worker --graphs x --jitter 20":           "between 0 and 1",
		"worker --graphs x --factor NaN":          "1 or more",
		"worker --graphs x --retry-on tranzient":  "not a failure class",
		"worker --graphs x --max-backoff 1ms":     "below backoff",
		"worker --graphs x --queue a.b":           "bad queue name",
		"worker --graphs x --listen 9090":         ":PORT",
		"worker --graphs x --log-level loud":      "debug, info",
		"enqueue":                                 "GRAPH is missing",
		"enqueue a.b":                             "bad graph name",
		"enqueue g {item:tea}":                    "not valid JSON",
		"enqueue g []":                            "not a JSON object",
		"enqueue g -":                             "--file -",
		"enqueue g {} --file x":                   "not both",
		"enqueue g --id=":                         "id is empty",
		"enqueue g --id a --id-field b":           "not both",
		"enqueue g --delay 10":                    "needs a unit",
		"enqueue g --deadline 10":                 "needs a unit",
		"enqueue g --delay 2h --deadline 1h":      "before the job may start",
		"enqueue g --at 2030-01-31T09:00:00":      "zone",
		"enqueue g --redis x":                     "unknown flag",
		"enqueue g --namespace a.b":               "bad namespace",
		"enqueue g --nats http://x":               "nats://",
		"cairn jbo":                               "did you mean job?",
		"cairn job shwo x":                        "did you mean show?",
		"cairn job show":                          "ID is missing",
		"cairn job list --status failed":          "use one of dead",
		"cairn job resume x --answer yes":         `'"yes"'`,
		"cairn job resume x --set [1]":            "not a JSON object",
		"cairn queue pause a.b":                   "bad queue name",
		"cairn queue stats --redis-mode sentinel": "--redis-master",
		"cairn setup --replicas 9":                "1 to 5",
		"cairn help jobb":                         "did you mean job?",
	} {
		t.Run(line, func(t *testing.T) {
			words := strings.Fields(line)
			wantRefusal(t, s.Command(words[0], words[1:]...).Run(t), 2, want, "--help")
		})
	}
	wantRefusal(t, s.Command("worker", "--graphs", "x").With("CAIRN_LEASE=15").Run(t), 2, "CAIRN_LEASE", "needs a unit")
}

func TestEveryCommandHasHelpWithExamples(t *testing.T) {
	t.Parallel()
	listed := regexp.MustCompile(`(?m)^  ([a-z]+) `)
	var visit func(program string, path ...string)
	visit = func(program string, path ...string) {
		help := testenv.Command{Program: program, Args: append(path, "--help")}.Must(t)
		_, children, isGroup := strings.Cut(help, "\nCommands:\n")
		if !isGroup && !strings.Contains(help, "\nExamples:\n") {
			t.Errorf("%s %s has no example", program, path)
		}
		children, _, _ = strings.Cut(children, "\n\n")
		for _, child := range listed.FindAllStringSubmatch(children, -1) {
			if child[1] != "completion" {
				visit(program, append(path[:len(path):len(path)], child[1])...)
			}
		}
	}
	for _, program := range []string{"worker", "enqueue", "cairn"} {
		visit(program)
		wantText(t, testenv.Command{Program: program, Args: []string{"--version"}}.Must(t), program+" ", "go1.")
	}
	wantText(t, testenv.Command{Program: "cairn", Args: []string{"completion", "bash"}}.Must(t), "__complete")
}

func TestAnUnreachableServerGetsOneLine(t *testing.T) {
	s := newSite(t)
	nowhere := fmt.Sprint("user:hunter2@127.0.0.1:", testenv.FreePort(t))
	for want, command := range map[string]testenv.Command{
		"set --nats or NATS_URL":   s.Command("enqueue", "order", "--nats", "nats://"+nowhere),
		"cannot reach NATS at":     s.Command("cairn", "queue", "stats").With("NATS_URL=" + nowhere),
		"set --redis or REDIS_URL": s.Command("cairn", "job", "list", "--redis", "redis://"+nowhere),
	} {
		result := command.Run(t)
		wantRefusal(t, result, 1, want)
		if strings.Contains(result.Stderr, "hunter2") {
			t.Errorf("the password is in %q", result.Stderr)
		}
	}
}

func TestCredentials(t *testing.T) {
	t.Parallel()
	env := testenv.Env{NATS: testenv.StartNATS(t, func(o *server.Options) { o.Authorization = "sesame" }), Redis: testenv.StartRedis(t)}
	env.Command("enqueue", "order").With("CAIRN_NATS_TOKEN=sesame").Must(t)
	wantRefusal(t, env.Command("enqueue", "order", "--nats-token", "wrong").Run(t), 1, "refused the credentials")
	graph := writeFile(t, filepath.Join(t.TempDir(), "echo.yaml"), echo)
	if result := env.Command("worker", "--graphs", graph).Run(t); result.Status != 1 || !strings.Contains(result.Stderr, "refused the credentials") {
		t.Errorf("a worker with no token ended with %+v", result)
	}
}

func TestNATSWithoutJetStreamIsNamed(t *testing.T) {
	t.Parallel()
	env := testenv.Env{NATS: testenv.StartNATS(t, func(o *server.Options) { o.JetStream = false }), Redis: testenv.StartRedis(t)}
	for _, command := range []testenv.Command{env.Command("enqueue", "order"), env.Command("cairn", "setup"), env.Command("cairn", "queue", "stats")} {
		wantRefusal(t, command.Run(t), 1, "JetStream", "-js")
	}
}

func TestAWorkerWaitsForItsServers(t *testing.T) {
	s := newSite(t, echo)
	s.NATS.Stop()
	worker := s.Command("worker", "--graphs", s.graphs, "--listen", "127.0.0.1:0").Start(t)
	base := "http://" + decode[map[string]string](t, worker.Await("serving /healthz"))["address"]
	worker.Await("cannot reach NATS at "+s.NATS.Addr(), "trying again")
	if live, ready := status(t, base+"/healthz"), status(t, base+"/readyz"); live != http.StatusOK || ready == http.StatusOK {
		t.Errorf("without NATS, /healthz is %d and /readyz %d", live, ready)
	}
	s.NATS.Start()
	s.enqueue("echo", "--wait")

	waiting := s.Command("worker", "--graphs", s.graphs, "--redis", fmt.Sprint("127.0.0.1:", testenv.FreePort(t))).Start(t)
	waiting.Await("cannot reach Redis", "trying again")
	if result := waiting.Stop(syscall.SIGTERM); result.Status != 0 {
		t.Errorf("a waiting worker ended with %+v", result)
	}
}

func TestAMistakeInAGraphFileGetsOneLine(t *testing.T) {
	s := newSite(t, "name: g\nstart: a\nnodes:\n  a: {next: chrage}\n  charge: {}\n")
	wantRefusal(t, s.Command("worker", "--graphs", s.graphs).Run(t), 1, "0.yaml:4:", `"charge"`)
	wantRefusal(t, s.Command("worker", "--graphs", "missing.yaml").Run(t), 1, "missing.yaml: no such file")
}

func TestGraphsLoadFromAConfigMap(t *testing.T) {
	s := newSite(t)
	saved := "\uFEFFname: echo\r\nstart: a\r\n\r\nnodes:\r\n  a: {}"
	writeFile(t, filepath.Join(s.graphs, "..2030_01_31", "echo.yml"), saved)
	must(t, os.Symlink("..2030_01_31", filepath.Join(s.graphs, "..data")))
	must(t, os.Symlink("..data/echo.yml", filepath.Join(s.graphs, "echo.yml")))
	s.worker()
	s.enqueue("echo", "--wait")
}

func TestDevRunsWithNothingInstalled(t *testing.T) {
	t.Parallel()
	graph, temporary := writeFile(t, filepath.Join(t.TempDir(), "echo.yaml"), "{name: echo, start: a, nodes: {a: {wait: go}}}"), t.TempDir()
	dev := testenv.Command{Program: "worker", Args: []string{"--dev", "--graphs", graph, "--dev-nats-port", "0", "--dev-redis-port", "0"}}
	worker := dev.With("TMPDIR=" + temporary).Start(t)
	url := func(server string) string {
		return decode[map[string]string](t, worker.Await("embedded "+server, "lasts only as long as this process"))["url"]
	}
	where := []string{"NATS_URL=" + url("NATS"), "REDIS_URL=" + url("Redis")}
	testenv.Command{Program: "cairn", Args: []string{"signal", "send", "go", "e-1"}, Env: where}.Must(t)
	testenv.Command{Program: "enqueue", Args: []string{"echo", "--id", "e-1", "--wait"}, Env: where}.Must(t)
	wantText(t, testenv.Command{Program: "cairn", Args: []string{"job", "list"}, Env: where}.Must(t), "e-1", "succeeded")

	dev.Args[4] = url("NATS")[len("nats://127.0.0.1:"):]
	taken := dev.With(where...).Run(t) // a port that was typed outranks the variables
	wantText(t, taken.Stderr, "address already in use", "name it with --nats")

	dev.Args = append(dev.Args, "--nats", url("NATS"))
	wantText(t, dev.Run(t).Stderr, "--dev-nats-port starts one; choose one")

	result := worker.Stop(syscall.SIGINT)
	if left, _ := os.ReadDir(temporary); result.Status != 0 || taken.Status != 1 || len(left) > 0 {
		t.Errorf("exit statuses %d and %d, and %v is left behind", result.Status, taken.Status, left)
	}
}

func TestDevUsesAServerThatIsNamed(t *testing.T) {
	s := newSite(t, echo)
	worker := s.worker("--dev")
	s.settled(s.enqueue("echo"), jobs.Succeeded)
	if strings.Contains(worker.Stderr(), "embedded") {
		t.Error("a server was started beside the named ones")
	}
}
