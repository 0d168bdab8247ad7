package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
)

const approval = `
name: approval
start: approve
merge: {total: sum}
nodes:
  approve:
    ask: {question: "Charge ${.total}?", schema: {type: boolean}}
    set: {approved: "${$result}"}
`

func TestResume(t *testing.T) {
	s := newSite(t, approval)
	s.worker()
	paused := s.Command("enqueue", "approval", `{"total": 5}`, "--id", "a-1", "--wait").Run(t)
	if r := decode[jobs.Record](t, paused.Stdout); paused.Status != 1 || r.Status != jobs.Paused {
		t.Fatalf("enqueue --wait gave %+v", paused)
	}
	wantText(t, s.cairn("job", "list", "--status", "paused"), "a-1", "Charge 5?")
	wantText(t, s.cairn("job", "show", "a-1"), "cairn job resume a-1 --question approve --answer JSON")
	wantRefusal(t, s.Command("cairn", "job", "resume", "a-1", "--answer", "7").Run(t), 1, "does not fit")

	s.cairn("job", "resume", "a-1", "--answer", "true", "--question", "approve", "--merge", `{"total": 2}`, "--set", `{"note": "ok"}`)
	wantJSON(t, "the output", s.settled("a-1", jobs.Succeeded).Output, `{"total": 7, "note": "ok", "approved": true}`)
	wantRefusal(t, s.Command("cairn", "job", "resume", "a-1", "--answer", "false").Run(t), 1, "no open question")
}

func TestAnIDThatNoWorkerHasSeen(t *testing.T) {
	s := newSite(t, order)
	s.enqueue("order", "--id", "kept")
	s.enqueue("order", "--id", "dropped")
	wantRefusal(t, s.Command("cairn", "job", "show", "kept").Run(t), 1, "unknown or still queued")
	timedOut := s.Command("cairn", "job", "wait", "kept", "--timeout", "10ms").Run(t)
	wantText(t, timedOut.Stderr, "--timeout 10ms is up")
	s.cairn("job", "cancel", "dropped")
	waiting := s.Command("cairn", "job", "wait", "kept").Start(t)
	waiting.Await("unknown or still queued")

	s.worker()
	if result := waiting.Wait(); result.Status != 0 || timedOut.Status != 1 || !strings.Contains(result.Stdout, "succeeded") {
		t.Errorf("job wait gave %+v, and exit status %d with --timeout", result, timedOut.Status)
	}
	s.drained()
	s.settled("dropped", jobs.Cancelled)
	s.provider.want(1, 1)
	wantRefusal(t, s.Command("cairn", "job", "cancel", "kept").Run(t), 1, "it is succeeded")
}

func TestWatchPrintsEachEventOnce(t *testing.T) {
	s := newSite(t, order)
	s.provider.fail("reserve", 503)
	release := s.provider.hold("charge")
	s.worker("--node-events")
	id := s.enqueue("order")
	s.provider.await("charge", 1)
	watch := s.Command("cairn", "job", "watch", id, "--json").Start(t)
	watch.Await(`"node_completed"`, `"reserve"`)
	release()

	var told []string
	for _, e := range decodeLines[events.Event](t, watch.Wait().Stdout) {
		told = append(told, string(e.Kind)+" "+e.Node+e.Status)
	}
	want := []string{"retry reserve", "node_completed reserve", "node_completed charge", "node_started ship", "node_completed ship", "job_ended succeeded"}
	if told = slices.DeleteFunc(told, func(e string) bool { return !slices.Contains(want, e) }); !slices.Equal(told, want) {
		t.Errorf("watch told %q", told)
	}
	wantText(t, s.cairn("job", "watch", id), "retry", "job ended", "succeeded")
}

func TestQueues(t *testing.T) {
	s := newSite(t, echo)
	stats := func() operator.QueueStats {
		return decode[operator.QueueStats](t, s.cairn("queue", "stats", "slow", "--json"))
	}
	s.enqueue("echo", "--queue", "slow", "--id", "e-1")
	wantText(t, s.cairn("queue", "stats"), "slow has jobs and no worker")
	s.cairn("queue", "pause", "slow")
	wantText(t, s.Command("cairn", "queue", "pause", "slwo").Run(t).Stderr, "check its spelling")

	s.worker("--queue", "default", "--queue", "slow")
	s.enqueue("echo", "--wait")
	testenv.Eventually(t, "the worker to be counted", func() bool { return stats().Workers == 1 })
	if q := stats(); !q.QueuePaused || q.Ready != 1 || q.OldestReady.IsZero() {
		t.Errorf("the paused queue is %+v", q)
	}
	wantText(t, s.cairn("__complete", "queue", "resume", ""), "slow\n")
	s.cairn("queue", "resume", "slow")
	s.settled("e-1", jobs.Succeeded)

	s.enqueue("missing", "--queue", "slow")
	wantText(t, s.cairn("queue", "stats"), "none of its workers has: missing")
	if listed := decodeLines[jobs.Record](t, s.cairn("job", "list", "--queue", "slow", "--graph", "echo", "--json")); len(listed) != 1 {
		t.Errorf("the list is %+v", listed)
	}
}

func TestNamespacesAreApart(t *testing.T) {
	s := newSite(t, echo)
	wantText(t, s.cairn("setup", "--namespace", "shop"), "SHOP_JOBS", "SHOP_DEAD", "created")
	s.worker("--namespace", "shop")
	s.Command("enqueue", "echo", "--id", "e-1", "--wait").With("CAIRN_NAMESPACE=shop").Must(t)
	s.cairn("--namespace", "shop", "job", "show", "e-1")
	wantRefusal(t, s.Command("cairn", "job", "show", "e-1").Run(t), 1, "unknown")
}

func TestDelaysAndDeadlines(t *testing.T) {
	s := newSite(t, echo, "{name: nap, start: a, nodes: {a: {sleep: 1h}}}")
	s.worker()
	before := time.Now()
	s.enqueue("echo", "--id", "soon", "--delay", "300ms")
	s.enqueue("echo", "--id", "later", "--at", "2200-01-31 09:00:00+01:00")
	s.enqueue("nap", "--id", "late", "--deadline", "500ms")
	if ended := s.settled("soon", jobs.Succeeded).EndedAt; ended.Sub(before) < 299*time.Millisecond {
		t.Errorf("the delayed job ended after %s", ended.Sub(before))
	}
	if f := s.settled("late", jobs.Dead).Failure; f.Class != failure.Expired {
		t.Errorf("the late job failed with %+v", f)
	}
	if r := s.show("later"); r.Status != jobs.Waiting || !r.WakesAt.Equal(time.Date(2200, 1, 31, 8, 0, 0, 0, time.UTC)) {
		t.Errorf("the job is %s until %s", r.Status, r.WakesAt)
	}
}

func TestTheWorkersFlagsReachItsJobs(t *testing.T) {
	s := newSite(t, "{name: fail, start: a, nodes: {a: {fail: {class: auth, message: no}}}}", "{name: loop, start: a, nodes: {a: {route: [{if: '${true}', to: a}, {to: end}]}}}")
	s.worker("--attempts", "2", "--backoff", "1ms", "--jitter", "0", "--retry-on", "auth", "--max-steps", "7", "--unknown-graph-grace", "0")
	if r := s.settled(s.enqueue("fail"), jobs.Dead); r.Failure.Attempts != 2 {
		t.Errorf("the failure is %+v", r.Failure)
	}
	wantText(t, s.settled(s.enqueue("loop"), jobs.Dead).Failure.Message, "7")
	if f := s.settled(s.enqueue("missing"), jobs.Dead).Failure; f.Class != failure.UnknownGraph {
		t.Errorf("the failure is %+v", f)
	}
}

func TestAnIDOfAnotherGraphFailsTheWait(t *testing.T) {
	s := newSite(t, echo, order)
	s.worker()
	s.enqueue("echo", "--id", "x", "--wait")
	result := s.Command("enqueue", "order", "--id", "x", "--wait").Run(t)
	if result.Status != 1 || !strings.Contains(result.Stderr, `belongs to a job of graph "echo"`) {
		t.Errorf("enqueue --wait gave %+v", result)
	}
}

func TestNoControlCharacterReachesTheTerminal(t *testing.T) {
	s := newSite(t, approval, `{name: fail, start: a, nodes: {a: {fail: {class: invalid, message: "${.total}"}}}}`)
	worker := s.worker("--log-format", "text")
	const input, id = `{"total": "\u001b[2J\u009b\r\u202e\u007f", "\u001b": 1}`, "a\u202eb"
	printed := s.enqueue("approval", input, "--id", id) + s.enqueue("fail", input, "--id", "f")
	s.settled(id, jobs.Paused)
	s.settled("f", jobs.Dead)
	for _, format := range []string{"--json=false", "--json"} {
		for _, args := range [][]string{{"list"}, {"show", id}, {"show", "f"}, {"watch", "f"}, {"wait", "f"}} {
			result := s.Command("cairn", slices.Concat([]string{"job", format}, args)...).Run(t)
			printed += result.Stdout + result.Stderr
		}
	}
	printed += worker.Stop(syscall.SIGTERM).Stderr
	wantText(t, printed, `\x1b[2J`, `\u202e`)
	if i := strings.IndexAny(printed, "\x1b\u009b\r\u202e\x7f"); i >= 0 {
		t.Errorf("a control character is raw in %q", printed[max(i-200, 0):min(i+20, len(printed))])
	}
}
