package deploy_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
)

// violations is a NATS server's logger that fails the test at a refused subject, which a client may never report.
type violations struct{ t *testing.T }

func (v violations) Errorf(format string, args ...any) {
	if line := fmt.Sprintf(format, args...); strings.Contains(line, "Violation") {
		v.t.Errorf("NATS refused: %s", line)
	}
}
func (violations) Noticef(string, ...any) {}
func (violations) Warnf(string, ...any)   {}
func (violations) Fatalf(string, ...any)  {}
func (violations) Debugf(string, ...any)  {}
func (violations) Tracef(string, ...any)  {}

const approvalGraph = `
name: approval
start: nap
retry: {attempts: 2, backoff: 600ms}
dependencies:
  bank: {breaker: {failures: 100, cooldown: 1s}, concurrency: 4, rate: 100/s}
nodes:
  nap: {sleep: 600ms, next: approve}
  approve: {ask: Go on, next: paid}
  paid: {wait: paid, next: scan}
  scan: {task: scan, effect: keyed, uses: bank, next: charge}
  charge:
    http: {method: POST, url: "${env.BANK}"}
    effect: {mode: keyed, key: "${$job.id}"}
    uses: bank
`

func TestTheDocumentedPermissionsAreEnough(t *testing.T) {
	s := startSecured(t)
	s.nats.Server.SetLogger(violations{t}, false, false)
	var up atomic.Bool
	bank := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !up.Load() {
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}))
	t.Cleanup(bank.Close)
	operator := func(args ...string) { s.as("operator", "cairn", args...).Must(t) }
	client := s.producer()

	operator("setup")
	worker := s.as("worker", "worker", "--graphs", write(t, t.TempDir(), "approval.yaml", approvalGraph), "--lease", "3s").
		With("BANK=" + bank.URL).Start(t)
	address := loopback(t)
	serve := s.as("operator", "cairn", "serve", "--listen", address).Start(t)
	for _, id := range []string{"replayed", "discarded", "cancelled"} {
		s.as("producer", "enqueue", "approval", "{}", "--id", id).Must(t)
	}
	s.await(client, "paused", "replayed", "discarded", "cancelled")
	_, err := client.Cancel(t.Context(), "cancelled")
	check(t, err)
	_, err = client.Resume(t.Context(), "replayed", "", true)
	check(t, err)
	operator("job", "resume", "discarded", "--answer", "true")
	_, err = client.Signal(t.Context(), jobs.Signal{Name: "paid", Key: "replayed"})
	check(t, err)
	operator("signal", "send", "paid", "discarded")
	api := "http://" + address + "/api/v1/"
	for range 2 {
		takeAndFinish(t, api+"tasks/")
	}
	s.await(client, "dead", "replayed", "discarded")

	for _, command := range []string{
		"doctor", "job show replayed", "job list", "job cancel unseen", "queue stats", "queue pause default", "queue resume default",
		"signal list", "deps list", "deps hold bank", "deps release bank",
		"dlq list", "dlq groups", "dlq show replayed", "dlq export", "dlq discard discarded",
	} {
		operator(strings.Fields(command)...)
	}
	text, err := get("http://"+address+"/metrics", nil)
	check(t, err)
	testenv.ParseSamples(t, text).Want(t, testenv.Samples{"cairn_fleet_up": 1})
	up.Store(true)
	operator("dlq", "replay", "replayed")
	s.await(client, "succeeded", "replayed")
	operator("job", "wait", "replayed")
	_, err = get(api+"job/events?id=replayed", nil)
	check(t, err)
	operator("queue", "pause", "default")
	s.as("producer", "enqueue", "approval", "{}", "--id", "unfetched", "--label", "customer=7").Must(t)
	for _, command := range []string{"dlq rollouts", "job list --label customer=7", "job cancel unfetched", "job erase --label customer=7", "job erase replayed"} {
		operator(strings.Fields(command)...)
	}

	for _, p := range []*testenv.Process{worker, serve} {
		if result := p.Stop(syscall.SIGTERM); result.Status != 0 || strings.Contains(result.Stderr, password("")) {
			t.Errorf("exit status %d, or a password in the log", result.Status)
		}
	}
	refusals, err := s.admin.ACLLog(t.Context(), 100).Result()
	check(t, err)
	for _, refusal := range refusals {
		// go-redis names itself, and does without. Redis 7.0 has no such command to allow.
		if refusal.Object != "client|setinfo" {
			t.Errorf("Redis refused %s to %s", refusal.Object, refusal.Username)
		}
	}
}

func takeAndFinish(t *testing.T, api string) {
	post := func(verb, body string) string {
		reply, err := http.Post(api+verb, "application/json", strings.NewReader(body))
		check(t, err)
		defer reply.Body.Close()
		text, err := io.ReadAll(reply.Body)
		if err != nil || reply.StatusCode != http.StatusOK {
			t.Fatalf("%s: %s %s (%v)", verb, reply.Status, text, err)
		}
		return string(text)
	}
	token := gjson.Get(post("take", `{"name": "scan"}`), "items.0.token").Raw
	post("beat", `{"token": `+token+`, "progress": 1}`)
	post("finish", `{"token": `+token+`, "result": 1}`)
}

func TestJobsRunUnderPermissionsThatKnowNoSignalsAndNoTasks(t *testing.T) {
	users := regexp.MustCompile(`(?i)"[^"]*(signals|task)[^"]*",?`).ReplaceAllString(read(t, natsUsers), "")
	s := startSecuredWith(t, strings.ReplaceAll(users, "cairn.control.>", "cairn.control.*"))
	if setup := s.as("operator", "cairn", "setup").Run(t); setup.Status != 0 || !strings.Contains(setup.Stderr, "no signal can be sent") {
		t.Fatalf("setup: %+v", setup)
	}
	worker := s.as("worker", "worker", "--graphs", write(t, t.TempDir(), "echo.yaml", "{name: echo, start: a, nodes: {a: {}}}")).Start(t)
	s.as("producer", "enqueue", "echo", "--id", "e", "--wait").Must(t)
	s.as("operator", "cairn", "job", "show", "e").Must(t)
	worker.Await("cannot deliver signals")
	if sent := s.as("producer", "cairn", "signal", "send", "paid", "k").Run(t); sent.Status != 1 || !strings.Contains(sent.Stderr, "cairn.signals.paid") {
		t.Errorf("a signal that may not be sent: %+v", sent)
	}
}

func (s *secured) producer() *jobs.Client {
	client, err := jobs.NewClient(s.connect("producer"), "")
	check(s.t, err)
	return client
}

func (s *secured) await(client *jobs.Client, status jobs.Status, ids ...string) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), testenv.Patience)
	defer cancel()
	for _, id := range ids {
		for _, err := range client.Watch(ctx, id) {
			check(s.t, err)
		}
		if record, err := client.Get(ctx, id); err != nil || record.Status != status {
			s.t.Fatalf("job %s is %q (%v), not %s: %v", id, record.Status, record.Failure, status, err)
		}
	}
}
