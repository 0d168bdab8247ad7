package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/agent/llm/llmtest"
	"github.com/cairn/cairn/internal/takers"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
)

func TestATaskWaitsWithoutASlotAndOutlivesDeploys(t *testing.T) {
	k, worker := newTaker(t, []string{"--concurrency", "1"}, oneTask("g", "effect: keyed"), echo)
	k.enqueue("g", `{"n": 12345678901234567890}`, "--id", "a. b")
	k.awaitDemand("work", 1)
	k.settled(k.enqueue("echo"), jobs.Succeeded)
	wantText(t, k.cairn("queue", "stats"), "TASK", "work has tasks that nobody takes")
	wantText(t, k.cairn("job", "show", "a. b"), "a waits for a taker of the task work")
	wantText(t, fetch(k.address+"/metrics"), `cairn_tasks{status="ready",task="work"} 1`)
	wantText(t, fetch(k.address+"/demand"), `"tasks":{"work":1}`)

	item := k.take("work")
	wantJSON(t, "the input", item.Input, `{"n": 12345678901234567890}`)
	watch := k.Command("cairn", "job", "watch", "a. b").Start(t)
	if k.beat(item, `{"page": 3}`) || item.Job != "a. b" || item.Attempt != 1 || item.BeatMS != 100_000 {
		t.Fatalf("the first take is %+v", item)
	}
	wantText(t, k.cairn("job", "show", "a. b"), "with a taker", `{"page":3}`)
	worker.Stop(syscall.SIGTERM)
	k.server.Stop(syscall.SIGKILL)
	k.serve()
	k.beat(item, `{"page": 4}`)
	testenv.Eventually(t, "the progress to be watched", func() bool { return strings.Contains(watch.Stdout(), `{"page":4}`) })
	k.wantNone("work")
	k.succeed(item, `{"n": 0.10000000000000000001}`)
	k.worker()
	r := k.settled("a. b", jobs.Succeeded)
	wantJSON(t, "the output", r.Output, `{"n": 0.10000000000000000001}`)
	if len(r.Effects) != 1 || r.Effects[0].Key != item.Key || r.Effects[0].State != jobs.StateDone {
		t.Errorf("the effects are %+v, and the key was %s", r.Effects, item.Key)
	}
	k.succeed(item, `"again"`)
	k.wantNoOffers()
}

func TestADeadTakerLosesItsTaskByItsMode(t *testing.T) {
	k, _ := newTaker(t, shortLease, oneTask("keyed", "effect: keyed"), oneTask("once", "effect: at_most_once"), oneTask("skips", "effect: {mode: at_most_once, unknown: skip}"),
		oneTask("old", "effect: {mode: keyed, key_ttl: 500ms}"), oneTask("asks", `timeout: 1500ms, effect: {reconcile: {url: "${env.PROVIDER}/find"}}`))
	first := map[string]takers.Item{}
	for _, graph := range []string{"once", "skips", "old", "asks", "keyed"} {
		k.enqueue(graph, "--id", graph)
		first[graph] = k.take("work")
	}
	k.post("beat", fmt.Sprintf(`{"token": %q, "progress": {"page": 7}}`, first["keyed"].Token))
	next := k.take("work")
	if next.Job != "keyed" || next.Key != first["keyed"].Key || next.Attempt != 1 || string(next.Progress) != `{"page":7}` {
		t.Errorf("the takeover is %+v, after %+v", next, first["keyed"])
	}
	k.succeed(next, "2")
	k.finish(first["keyed"], `"result": 1`, http.StatusConflict, "no longer")
	if !k.beat(first["keyed"], "null") {
		t.Error("a stale taker is not told to stop")
	}
	wantJSON(t, "the output", k.settled("keyed", jobs.Succeeded).Output, "2")
	wantEffects(t, k.settled("once", jobs.Dead), `{"a": ["in_doubt"]}`)
	wantEffects(t, k.settled("old", jobs.Dead), `{"a": ["in_doubt"]}`)
	wantEffects(t, k.settled("skips", jobs.Succeeded), `{"a": ["uncertain"]}`)
	wantText(t, string(k.settled("asks", jobs.Succeeded).Output), "find-1")
	k.wantNone("work")
	k.wantNoOffers()
}

func TestAnOutageOfServeCostsNoTakerItsTask(t *testing.T) {
	k, _ := newTaker(t, []string{"--lease", "3s"}, oneTask("g", "effect: at_most_once"), "{name: nap, start: a, nodes: {a: {sleep: 4s}}}")
	k.enqueue("g", "--id", "j")
	item := k.take("work")
	k.server.Stop(syscall.SIGKILL)
	k.settled(k.enqueue("nap"), jobs.Succeeded) // so a worker has swept past the lease's end
	k.serve()
	if k.beat(item, "null") {
		t.Fatal("the task was taken away")
	}
	k.succeed(item, "1")
	k.settled("j", jobs.Succeeded)
}

func TestATaskThatKillsItsTakersIsDeadLetteredAlone(t *testing.T) {
	k, _ := newTaker(t, shortLease, oneTask("g", "effect: repeatable, on_error: b}, b: {"))
	k.enqueue("g", "--id", "poison")
	k.enqueue("g", "--id", "bystander")
	k.awaitDemand("work", 2)
	// Whoever has the poison dies, with all that it has or is given before its next beat.
	deaths := 0
	for ; deaths < 5; deaths++ {
		for poisoned := false; !poisoned; {
			items := k.takeUpTo("work", 2, testenv.Patience)
			if items = append(items, k.takeUpTo("work", 2, 100*time.Millisecond)...); len(items) == 0 {
				t.Fatalf("no task after %d deaths", deaths)
			}
			if poisoned = len(items) == 2 || items[0].Job == "poison"; !poisoned {
				k.post("finish", fmt.Sprintf(`{"token": %q, "result": 1}`, items[0].Token))
			}
		}
	}
	if f := k.settled("poison", jobs.Dead).Failure; f.Class != failure.Crash || f.Node != "a" || !strings.Contains(f.Message, "lost its taker 5 times") {
		t.Errorf("the failure is %+v", f)
	}
	if k.show("bystander").Status != jobs.Succeeded {
		for _, item := range k.takeUpTo("work", 1, 2*time.Second) {
			k.succeed(item, "1")
		}
	}
	k.settled("bystander", jobs.Succeeded)
	k.cairn("dlq", "replay", "poison", "--detach")
	k.succeed(k.take("work"), "1")
	k.settled("poison", jobs.Succeeded)
}

func TestATasksErrorsAndItsTimeLimitFollowItsPolicy(t *testing.T) {
	k, _ := newTaker(t, nil, oneTask("g", "effect: keyed, timeout: 700ms"), oneTask("plain", "effect: keyed"), oneTask("once", "effect: at_most_once"),
		oneTask("free", "effect: repeatable, on_error: b}, b: {set: {got: handled}"), "{name: nap, start: a, nodes: {a: {sleep: 1s}}}")
	k.enqueue("g", "--id", "slow")
	k.settled(k.enqueue("nap"), jobs.Succeeded)
	first := k.take("work")
	k.post("beat", fmt.Sprintf(`{"token": %q, "progress": 1}`, first.Token))
	second := k.take("work")
	if first.Attempt != 1 || first.TimeoutMS != 700 || second.Attempt != 2 || second.Key != first.Key || string(second.Progress) != "1" || !k.beat(first, "null") {
		t.Errorf("the takes are %+v and %+v", first, second)
	}
	if f := k.settled("slow", jobs.Dead).Failure; f.Class != failure.Timeout || f.Attempts != 2 || !f.Uncertain {
		t.Errorf("the failure is %+v", f)
	}

	k.enqueue("plain", "--id", "declined")
	item := k.take("work")
	k.finish(item, `"error": {"class": "in_doubt"}`, http.StatusBadRequest, "use one of transient")
	k.fail(item, "invalid")
	r := k.settled("declined", jobs.Dead)
	if wantEffects(t, r, `{"a": ["refused"]}`); strings.Contains(r.Failure.Message, secret) || !strings.Contains(r.Failure.Detail, secret) {
		t.Errorf("the failure is %+v", r.Failure)
	}
	k.cairn("dlq", "replay", "declined", "--detach")
	if again := k.take("work"); again.Key == item.Key {
		t.Error("a declined key is used again after a replay")
	}

	k.enqueue("once", "--id", "once")
	k.finish(k.take("work"), `"error": {"class": "transient", "outcome": "did_not_happen"}`, http.StatusOK)
	k.fail(k.take("work"), "transient")
	wantEffects(t, k.settled("once", jobs.Dead), `{"a": ["in_doubt"]}`)

	k.enqueue("free", "--id", "free")
	k.fail(k.take("work"), "error")
	r = k.settled("free", jobs.Succeeded)
	wantJSON(t, "the output", r.Output, `"handled"`)
	wantEffects(t, r, `{}`)
}

func TestACancelReachesATaskAndLeavesItOnRecord(t *testing.T) {
	const saga = `
name: saga
start: charge
retry: {backoff: 1ms}
dependencies: {bank: {breaker: {failures: 1, cooldown: 1h}}} # which a task that was stopped must not open
nodes:
  charge: {task: charge, effect: keyed, uses: bank, undo: refund, next: ship}
  refund: {task: {name: refund, input: "${$undone.result}"}, effect: keyed}
  ship: {task: ship, effect: keyed}`
	k, worker := newTaker(t, nil, oneTask("g", "effect: at_most_once"), saga)
	k.enqueue("g", "--id", "taken")
	item := k.take("work")
	k.enqueue("g", "--id", "untaken")
	k.awaitDemand("work", 2)
	worker.Stop(syscall.SIGTERM)
	k.cairn("job", "cancel", "taken")
	k.cairn("job", "cancel", "untaken")
	if k.wantNone("work"); !k.beat(item, "null") {
		t.Error("with no worker alive, the taker is not told to stop")
	}
	k.worker("--lease", "5m")
	testenv.Eventually(t, "the other job to be closed", func() bool { return !k.show("untaken").EndedAt.IsZero() })
	k.succeed(item, "1")
	k.drained()
	k.wantNoOffers()
	wantEffects(t, k.show("taken"), `{"a": ["done"]}`)
	wantEffects(t, k.show("untaken"), `{"a": ["refused"]}`)

	undone := func(id, result, effects string) {
		t.Helper()
		refund := k.take("refund")
		if wantJSON(t, "the refund's input", refund.Input, result); k.beat(refund, "null") {
			t.Error("the cancel stops its own undo")
		}
		k.succeed(refund, "null")
		wantEffects(t, k.settled(id, jobs.Cancelled), effects)
	}
	cancelTaken := func(id string, item takers.Item) {
		t.Helper()
		if k.cairn("job", "cancel", id); !k.beat(item, "null") {
			t.Errorf("%s is not told to stop", item.Node)
		}
	}
	k.enqueue("saga", "--id", "finishes")
	item = k.take("charge")
	cancelTaken("finishes", item)
	k.succeed(item, `"ch_1"`)
	undone("finishes", `"ch_1"`, `{"charge": ["done"], "refund": ["done"]}`)

	k.enqueue("saga", "--id", "stops")
	item = k.take("charge")
	cancelTaken("stops", item)
	k.fail(item, "transient")
	if settling := k.take("charge"); settling.Key != item.Key || k.beat(settling, "null") {
		t.Errorf("the call is settled by %+v", settling)
	} else {
		k.succeed(settling, `"ch_2"`)
	}
	undone("stops", `"ch_2"`, `{"charge": ["done"], "refund": ["done"]}`)

	k.enqueue("saga", "--id", "later")
	k.succeed(k.take("charge"), `"ch_3"`)
	item = k.take("ship")
	cancelTaken("later", item)
	if early := k.takeUpTo("refund", 1, time.Second); len(early) > 0 {
		t.Fatal("the refund has begun beside a task that has yet to stop")
	}
	k.succeed(item, "null")
	undone("later", `"ch_3"`, `{"charge": ["done"], "ship": ["done"], "refund": ["done"]}`)

	k.enqueue("saga", "--id", "early")
	k.awaitDemand("charge", 1)
	k.cairn("job", "cancel", "early")
	wantEffects(t, k.settled("early", jobs.Cancelled), `{"charge": ["refused"]}`)
	k.wantNoOffers()
}

func TestAJobThatDiesKeepsWhatItsTakersFinishAndOffersNoMore(t *testing.T) {
	const split = `
name: split
start: [long, idle, bad]
nodes:
  long: {task: long, effect: at_most_once, set: {long: "${$result}"}}
  idle: {task: idle, effect: at_most_once}
  bad: {task: bad, effect: keyed}`
	k, _ := newTaker(t, nil, split, oneTask("g", "effect: keyed"))
	k.enqueue("split", "--id", "j")
	long := k.take("long")
	k.awaitDemand("idle", 1)
	k.fail(k.take("bad"), "auth")
	if f := k.settled("j", jobs.Dead).Failure; f.Class != failure.Auth || k.beat(long, "null") {
		t.Fatalf("the failure is %+v, or the long task was stopped", f)
	}
	k.awaitDemand("idle", 0)
	wantText(t, k.Command("cairn", "dlq", "replay", "j", "--fresh", "--yes").Run(t).Stderr, "still with a taker")
	wantText(t, k.Command("cairn", "dlq", "resolve", "j", "--did-not-happen", "--yes").Run(t).Stderr, "still with a taker")
	k.succeed(long, "7")
	wantEffects(t, k.show("j"), `{"long": ["done"], "idle": ["refused"], "bad": ["refused"]}`)
	k.cairn("dlq", "replay", "j", "--detach")
	k.succeed(k.take("bad"), "1")
	k.succeed(k.take("idle"), "1")
	wantJSON(t, "the output", k.settled("j", jobs.Succeeded).Output, `{"long": 7}`)

	k.enqueue("g", "--id", "late", "--deadline", "3s")
	item := k.take("work")
	if f := k.settled("late", jobs.Dead).Failure; f.Class != failure.Expired || !f.Uncertain || !k.beat(item, "null") {
		t.Errorf("the failure is %+v, or the task goes on past the job's deadline", f)
	}
	k.wantNoOffers()
}

func TestParallelAndDependenciesBoundTheTasksInProgress(t *testing.T) {
	const pages = `{name: pages, start: a, merge: {got: append}, output: "${.got}",
  nodes: {a: {each: [1, 2, 3, 4, 5], parallel: 2, task: {name: page, input: "${$item}"}, effect: repeatable, set: {got: ["${$result}"]}}}}`
	guarded := strings.Replace(oneTask("g", "effect: keyed, uses: ocr"), "start:", "dependencies: {ocr: {concurrency: 1, breaker: {failures: 1, cooldown: 1h}}}, start:", 1)
	k, _ := newTaker(t, nil, pages, guarded)
	k.enqueue("pages", "--id", "p")
	held := k.take("page")
	for range 4 {
		item := k.take("page")
		k.reaches("p", jobs.Waiting)
		k.wantNone("page")
		k.succeed(item, string(item.Input))
	}
	k.succeed(held, string(held.Input))
	wantJSON(t, "the output", k.settled("p", jobs.Succeeded).Output, "[1, 2, 3, 4, 5]")

	k.enqueue("g", "--id", "1")
	k.enqueue("g", "--id", "2")
	k.awaitDemand("work", 2)
	first := k.take("work")
	k.wantNone("work")
	k.succeed(first, "1")
	k.fail(k.take("work"), "transient")
	wantText(t, k.cairn("deps", "list"), "ocr", "open")
	testenv.Eventually(t, "the retry to be held back", func() bool {
		k.wantNone("work")
		return strings.Contains(k.cairn("job", "show", "2")+k.cairn("job", "show", "1"), "held back by the dependency ocr")
	})
	k.awaitDemand("work", 0)
	k.cairn("deps", "release", "ocr")
	k.succeed(k.take("work"), "2")
	k.settled("1", jobs.Succeeded)
	k.settled("2", jobs.Succeeded)
}

func TestAFanOutOfTasksGoesOnBesideASlowCall(t *testing.T) {
	release := make(chan struct{})
	slow := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-release }))
	defer slow.Close()
	letGo := sync.OnceFunc(func() { close(release) })
	defer letGo()
	k, _ := newTaker(t, nil, `{name: inner, start: a, nodes: {a: {task: {name: page, input: "${.n}"}, effect: keyed, retry: {attempts: 2, backoff: 1ms}, set: {n: "${$result}"}}}}`,
		`{name: outer, start: [a, b], merge: {got: append}, output: "${.got}", nodes: {b: {http: "`+slow.URL+`"},
  a: {each: [1, 2, 3], parallel: 1, graph: inner, input: {n: "${$item}"}, set: {got: ["${$result.n}"]}}}}`)
	k.enqueue("outer", "--id", "o")
	k.fail(k.take("page"), "transient")
	for range 3 {
		item := k.take("page")
		k.succeed(item, string(item.Input))
	}
	letGo()
	wantJSON(t, "the output", k.settled("o", jobs.Succeeded).Output, "[1, 2, 3]")
	k.wantNoOffers()
}

func TestALargeFanOutStaysWhileResultsComeAndThenFreesItsSlot(t *testing.T) {
	k, _ := newTaker(t, nil, `{name: many, start: a, merge: {n: sum}, output: {n: "${.n}"}, nodes: {a: {each: "${[range(600)]}", parallel: 4, task: one, effect: keyed, set: {n: 1}}}}`)
	k.enqueue("many", "--id", "m")
	for i := range 600 {
		if i == 300 {
			k.reaches("m", jobs.Waiting)
		}
		k.succeed(k.take("one"), "1")
	}
	wantJSON(t, "the output", k.settled("m", jobs.Succeeded).Output, `{"n": 600}`)
	js, err := jetstream.New(k.NATS.Connect())
	must(t, err)
	queue, err := js.Consumer(t.Context(), "CAIRN_JOBS", "default")
	must(t, err)
	if n := queue.CachedInfo().Delivered.Consumer; n < 2 || n > 30 {
		t.Errorf("the job had %d runs; each reads the record of every item", n)
	}
}

func TestABusinessKeyRunsOneTaskAndIsFreedByACancel(t *testing.T) {
	k, _ := newTaker(t, nil, oneTask("g", `effect: {mode: at_most_once, key: "pay:${.order}"}`))
	for _, id := range []string{"1", "2", "3"} {
		k.enqueue("g", `{"order": 7}`, "--id", id)
		k.reaches(id, jobs.Waiting)
	}
	k.awaitDemand("work", 1)
	k.cairn("job", "cancel", "1")
	k.succeed(k.take("work"), `"paid"`)
	for _, id := range []string{"2", "3"} {
		wantJSON(t, "the output", k.settled(id, jobs.Succeeded).Output, `"paid"`)
	}
	k.wantNone("work")
}

func TestACancelledTakerHoldsItsBusinessKeyForALease(t *testing.T) {
	k, _ := newTaker(t, []string{"--lease", "2s"}, oneTask("g", `effect: {mode: keyed, key: "pay:${.order}"}`))
	k.enqueue("g", `{"order": 7}`, "--id", "1")
	first := k.take("work")
	k.cairn("job", "cancel", "1")
	k.enqueue("g", `{"order": 7}`, "--id", "2")
	if second := k.take("work"); second.Key != first.Key || second.Job != "2" {
		t.Errorf("got %+v after %+v", second, first)
	}
	k.finish(first, `"result": 1`, http.StatusConflict)
	wantEffects(t, k.show("1"), `{"a": ["uncertain"]}`)
}

func TestACancelledTaskReportsAfterAnOutageOfServe(t *testing.T) {
	k, _ := newTaker(t, []string{"--lease", "2s"}, oneTask("g", "effect: at_most_once"), `{name: nap, start: a, nodes: {a: {sleep: 3s}}}`)
	k.enqueue("g", "--id", "j")
	item := k.take("work")
	k.server.Stop(syscall.SIGKILL)
	k.cairn("job", "cancel", "j")
	k.enqueue("nap", "--wait")
	k.serve()
	k.succeed(item, "1")
	k.drained()
	wantEffects(t, k.show("j"), `{"a": ["done"]}`)
}

func TestATakerThatIgnoresItsStopIsGivenUpAfterALease(t *testing.T) {
	k, _ := newTaker(t, []string{"--lease", "2s"}, oneTask("g", "effect: keyed"))
	k.enqueue("g", "--id", "j")
	item := k.take("work")
	k.cairn("job", "cancel", "j")
	testenv.Eventually(t, "the job to be closed", func() bool { return k.beat(item, "null") && !k.show("j").EndedAt.IsZero() })
	k.finish(item, `"result": 1`, http.StatusConflict)
}

func TestALineWaitsForACancelledTaskToStop(t *testing.T) {
	k, _ := newTaker(t, nil, strings.Replace(oneTask("g", `effect: {mode: at_most_once, key: "pay:${.order}"}`), "start:", "order: all, start:", 1))
	for i, order := range []string{"7", "7", "8"} {
		k.enqueue("g", `{"order": `+order+`}`, "--id", strconv.Itoa(i))
	}
	first := k.take("work")
	k.cairn("job", "cancel", "0")
	if got := k.takeUpTo("work", 1, time.Second); len(got) > 0 || !k.beat(first, "null") {
		t.Errorf("the line has gone on to %+v, or its holder is not told to stop", got)
	}
	k.succeed(first, `"paid"`)
	wantJSON(t, "the output", k.settled("1", jobs.Succeeded).Output, `"paid"`)
	k.succeed(k.take("work"), "1")
}

func TestADeadlineHoldsForTasksWithNoWorkerAlive(t *testing.T) {
	k, worker := newTaker(t, nil, oneTask("g", "effect: at_most_once"), `{name: outer, start: a, nodes: {a: {graph: g, timeout: 6s}}}`)
	k.enqueue("g", "--id", "untaken", "--deadline", "5s")
	untaken := k.take("work")
	k.enqueue("g", "--id", "taken", "--deadline", "5s")
	k.enqueue("outer", "--id", "inner")
	items := []takers.Item{k.take("work"), k.take("work")}
	k.finish(untaken, `"unstarted": true`, http.StatusOK)
	worker.Stop(syscall.SIGTERM)
	for _, item := range items {
		testenv.Eventually(t, "a stop for "+item.Job, func() bool { return k.beat(item, "null") })
	}
	k.wantNone("work")
	k.worker()
	wantEffects(t, k.settled("untaken", jobs.Dead), `{"a": ["refused"]}`)
}

func TestALargeOrMalformedOutcomeIsRefusedAndTheTaskStays(t *testing.T) {
	const large = `
name: large
start: grow
output: ${.n}
nodes:
  grow: {task: grow, effect: repeatable, set: {text: "${$result}"}, next: count}
  count: {task: {name: count, input: "${.text}"}, effect: keyed, set: {n: "${$result}"}}`
	k, _ := newTaker(t, []string{"--max-state-bytes", "5000000"}, large)
	k.enqueue("large", "--id", "j")
	item, text := k.take("grow"), func(n int) string { return `"` + strings.Repeat("x", n) + `"` }
	k.finish(item, `"result": `+text(5_000_000), http.StatusRequestEntityTooLarge, "5000002 bytes; the limit is 5000000")
	k.finish(item, `"result": `+strings.Repeat("[", 300)+strings.Repeat("]", 300), http.StatusBadRequest, "nested 300")
	k.finish(item, `"result": {`, http.StatusBadRequest, "not valid JSON")
	k.finish(item, `"reslut": 1`, http.StatusBadRequest, "reslut")
	k.finish(item, `"result": 1, "error": {}`, http.StatusBadRequest, "exactly one")
	k.finish(takers.Item{Token: "nonsense"}, `"result": 1`, http.StatusBadRequest, "damaged")
	k.finish(takers.Item{Token: item.Token + "X"}, `"result": 1`, http.StatusConflict)
	if status, reply := k.post("beat", fmt.Sprintf(`{"token": %q, "progress": %s}`, item.Token, text(70_000))); status != http.StatusRequestEntityTooLarge {
		t.Errorf("a large progress: %d %s", status, reply)
	}
	k.finish(item, `"unstarted": true`, http.StatusBadRequest, "has had a beat")
	k.succeed(item, text(4_900_000))

	k.awaitDemand("count", 1)
	reply, err := k.NATS.Connect().Request("cairn.api.task.take", []byte(`{"name": "count", "wait": "0s"}`), testenv.Patience)
	must(t, err)
	wantText(t, string(reply.Data), `"413"`, "4900002 bytes", "over HTTP")
	if item = k.take("count"); string(item.Input) != text(4_900_000) {
		t.Errorf("the input has %d bytes", len(item.Input))
	}
	k.succeed(item, "1")
	k.settled("j", jobs.Succeeded)
}

func TestTakersOverNATSAndTakersThatHaveGone(t *testing.T) {
	k, _ := newTaker(t, nil, oneTask("g", "effect: at_most_once"))
	conn := k.NATS.Connect()
	ask := func(verb, body string) string {
		t.Helper()
		reply, err := conn.Request("cairn.api.task."+verb, []byte(body), testenv.Patience)
		must(t, err)
		return string(reply.Data)
	}
	k.server.Stop(syscall.SIGTERM)
	k.enqueue("g", "--id", "j")
	k.reaches("j", jobs.Waiting)
	taken, err := conn.SubscribeSync("cairn.events.g.*.task_taken")
	must(t, err)
	must(t, conn.PublishRequest("cairn.api.task.take", nats.NewInbox(), []byte(`{"name": "work"}`))) // nobody listens there
	_, err = taken.NextMsg(testenv.Patience)
	must(t, err)

	item := decode[takers.Items](t, ask("take", `{"name": "work"}`)).Items[0]
	wantText(t, ask("finish", fmt.Sprintf(`{"token": %q, "unstarted": true}`, item.Token)), "{}")
	item = decode[takers.Items](t, ask("take", `{"name": "work"}`)).Items[0]
	wantText(t, ask("beat", fmt.Sprintf(`{"token": %q}`, item.Token)), `"stop":false`)
	wantText(t, ask("take", `{"name": "work", "wait": 20}`), `"400"`, "wait")
	wantText(t, ask("finish", fmt.Sprintf(`{"token": %q, "error": {"class": "invalid"}}`, item.Token)), "{}")
	wantEffects(t, k.settled("j", jobs.Dead), `{"a": ["refused"]}`)
}

func TestAMendedGraphReachesATaskThatWaitsOrWasMisread(t *testing.T) {
	const graph = `{name: g, start: [a, b], nodes: {a: {task: %s, effect: repeatable, set: {n: "${$result + 1}"}}, b: {wait: go}}}`
	k, worker := newTaker(t, nil, fmt.Sprintf(graph, "other"))
	k.enqueue("g", "--id", "j")
	k.awaitDemand("other", 1)
	worker.Stop(syscall.SIGTERM)
	writeFile(t, filepath.Join(k.graphs, "0.yaml"), fmt.Sprintf(graph, "work"))
	k.worker()
	k.cairn("signal", "send", "go", "j") // in place of the sweep, which wakes it after a minute
	k.succeed(k.take("work"), `"text"`)
	k.awaitDemand("other", 0)
	k.settled("j", jobs.Dead)
	k.cairn("dlq", "replay", "j", "--detach")
	k.succeed(k.take("work"), "1")
	wantJSON(t, "the output", k.settled("j", jobs.Succeeded).Output, `{"n": 2}`)
}

func TestATasksProgressHidesSecrets(t *testing.T) {
	k, _ := newTaker(t, nil, strings.Replace(oneTask("g", "effect: keyed"), "start:", "secret: [card], start:", 1))
	seen, err := k.NATS.Connect().SubscribeSync("cairn.events.g.*.progress")
	must(t, err)
	k.enqueue("g", `{"card": "é4242424242424242"}`, "--id", "j")
	item := k.take("work")
	wantText(t, string(item.Input), "4242424242424242")
	k.beat(item, `"charging é4242424242424242, or \\u00e94242424242424242"`)
	event, err := seen.NextMsg(testenv.Patience)
	must(t, err)
	k.fail(item, "error")
	k.settled("j", jobs.Dead)
	if shown := string(event.Data) + k.cairn("job", "show", "j", "--json") + k.cairn("dlq", "export", "j"); strings.Contains(shown, "4242424242424242") {
		t.Errorf("the secret is in %s", shown)
	}
}

func TestGraphRunTakesATasksResultFromAFlag(t *testing.T) {
	s := newSite(t, oneTask("g", "effect: keyed"))
	wantText(t, s.cairn("graph", "run", s.graphs, "--task", `work={"pages": 3}`), `{"pages":3}`)
	wantText(t, s.Command("cairn", "graph", "run", s.graphs).Run(t).Stderr, "--task", "work=JSON")
}

func TestAnAgentsToolIsATaskUnderItsOwnDependencyAndTimeLimit(t *testing.T) {
	model := llmtest.Start(llmtest.Steps(llmtest.Use("scan", `{"page": 7}`), llmtest.Reply{Text: "done"}))
	t.Cleanup(model.Close)
	k, _ := newTaker(t, nil, fmt.Sprintf(`
name: g
start: a
dependencies: {ocr: {concurrency: 1}}
nodes:
  a:
    timeout: 1m
    agent:
      api: openai
      model: m
      url: %s
      prompt: Read it.
      tools:
        scan: {description: Scans a page., args: {type: object}, task: {name: work, input: "${$args}"}, effect: keyed, uses: ocr}`, model.BaseURL("openai")))
	k.enqueue("g", "--id", "j")
	item := k.take("work")
	k.enqueue("g", "--id", "cancelled")
	k.awaitDemand("work", 2)
	k.wantNone("work")
	if wantJSON(t, "the input", item.Input, `{"page": 7}`); item.Node != "a/scan" || item.TimeoutMS != 0 {
		t.Errorf("the task is %+v", item)
	}
	k.succeed(item, `"seven words"`)
	k.settled("j", jobs.Succeeded)
	item = k.take("work")
	if k.cairn("job", "cancel", "cancelled"); !k.beat(item, "null") {
		t.Error("the tool is not told to stop")
	}
	if last := model.Requests()[2]; len(model.Requests()) != 3 || last.Results[0] != "seven words" {
		t.Errorf("the model had %d requests, and the results %q", len(model.Requests()), last.Results)
	}
}
