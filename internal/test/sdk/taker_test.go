package sdk

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
)

// description is the result of the drivers' action "describe".
type description struct {
	Key, Job, Node, Traceparent string
	Attempt                     int
	LastProgress                json.RawMessage `json:"last_progress"`
}

func (r *rig) described(id string) description {
	r.Helper()
	return decode[description](r.T, r.settled(id, jobs.Succeeded).Output)
}

func (r *rig) result(input object) json.RawMessage {
	r.Helper()
	return r.settled(r.enqueue(input), jobs.Succeeded).Output
}

func (r *rig) wantFailure(input object, class failure.Class, uncertain bool, words string) {
	r.Helper()
	f := r.settled(r.enqueue(input), jobs.Dead).Failure
	if f.Class != class || f.Uncertain != uncertain || !strings.Contains(f.Message+f.Detail, words) {
		r.Errorf("%v failed with %#v; want class %s, uncertain %t and %q", input, *f, class, uncertain, words)
	}
}

func results(r *rig) {
	r.take(1)
	wantJSON(r.T, r.result(object{"do": "echo", "value": json.RawMessage(awkward)}), awkward)
	wantJSON(r.T, r.result(object{"do": "add", "value": json.RawMessage("1.50000000000000000000")}), "1.75")
	wantJSON(r.T, r.result(object{"do": "echo"}), "null")

	id := r.enqueue(object{"do": "describe"})
	d := r.described(id)
	want(r.T, "the job", d.Job, id)
	want(r.T, "the node", d.Node, "a")
	want(r.T, "the attempt", d.Attempt, 1)
	want(r.T, "the key", d.Key, r.settled(id, jobs.Succeeded).Effects[0].Key)
	wantText(r.T, d.Traceparent, traceID)
	wantJSON(r.T, d.LastProgress, "null")
}

func errorClasses(r *rig) {
	r.take(1)
	r.wantFailure(object{"do": "crash"}, failure.Unclassified, true, "out of tea")
	r.wantFailure(object{"do": "fail", "class": "invalid"}, failure.Invalid, false, "out of tea")
	r.wantFailure(object{"do": "fail", "class": "invalid", "outcome": "may_have_happened"}, failure.Invalid, true, "out of tea")
	r.wantFailure(object{"do": "fail", "class": "error", "outcome": "did_not_happen"}, failure.Unclassified, false, "out of tea")
	r.wantFailure(object{"do": "fail", "class": "misspelt"}, failure.Unclassified, true, "out of tea")

	rude := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { hangUp() }))
	defer rude.Close()
	r.wantFailure(object{"do": "call", "url": rude.URL}, failure.Transient, true, "closed")

	id := r.enqueue(object{"do": "fail", "class": "rate_limited", "retry_after_ms": 125})
	want(r.T, "the attempt", r.described(id).Attempt, 2)
	r.front.await(r.T, "tasks/finish", `"retry_after_ms":125`)
}

func unusableResults(r *rig) {
	// With no proxy to read a body to its end, the server hangs up on one that is too large.
	t := r.take(1, "CAIRN_URL="+r.site.url)
	kinds := []string{"nan", "set", "bytes", "keys", "surrogate", "cycle"}
	for _, what := range kinds {
		r.wantFailure(object{"do": "unusable", "what": what}, failure.Invalid, true, "JSON cannot hold")
	}
	r.wantFailure(object{"do": "text", "size": 32 << 20}, failure.Invalid, true, "the result cannot be used")
	want(r.T, "the size of a result that fits", len(r.result(object{"do": "text", "size": 3 << 20})), 3<<20+len(`""`))
	want(r.T, "runs", t.runs(), len(kinds)+2)
}

func progressReports(r *rig) {
	t := r.take(1)
	var reports []any
	for i := range 1000 {
		reports = append(reports, i+1)
	}
	// The handler fails right after its last report, which only the finish can then carry.
	id := r.enqueue(object{"do": "fail", "class": "transient", "progress": append(reports, strings.Repeat("x", 64<<10))})
	wantJSON(r.T, r.described(id).LastProgress, "1000")
	t.Await("progress was dropped")
	if beats := len(r.front.sent("tasks/beat")); beats > len(reports)/2 {
		r.Errorf("%d reports took %d beats", len(reports), beats)
	}
}

// progressFlood has a busy loop report as fast as it can, which must not crowd out the beats.
func progressFlood(r *rig) {
	gate, open := r.gate()
	t, id := r.take(1), r.enqueue(object{"do": "flood", "gate": gate})
	t.awaitBegan(id)
	r.front.awaitMore(r.T, "tasks/beat", 6)
	open()
	reports := r.settled(id, jobs.Succeeded).Output
	wantText(r.T, strings.Join(append(r.front.sent("tasks/beat"), r.front.sent("tasks/finish")...), "\n"), `"progress":`+string(reports))
}

func concurrency(r *rig) {
	firstGate, openFirst := r.gate()
	gate, open := r.gate()
	ids := []string{r.enqueue(object{"do": "hold", "gate": firstGate})}
	t := r.take(2)
	t.awaitBegan(ids[0])
	for range 4 {
		ids = append(ids, r.enqueue(object{"do": "hold", "gate": gate, "progress": []int{1}}))
	}
	r.front.await(r.T, "tasks/beat", "progress")
	testenv.Eventually(r, "the second slot to be used", func() bool { return t.runs() >= 2 })
	want(r.T, "runs with both slots busy", t.runs(), 2)
	openFirst()
	testenv.Eventually(r, "the free slot to be used", func() bool { return t.runs() >= 3 })
	want(r.T, "runs after one has ended", t.runs(), 3)
	want(r.T, "the last take's max", decode[struct{ Max int }](r.T, []byte(last(r.front.sent("tasks/take")))).Max, 1)
	open()
	for _, id := range ids {
		r.settled(id, jobs.Succeeded)
	}
	want(r.T, "runs", t.runs(), len(ids))
}

func cancelStops(r *rig) {
	t := r.take(2)
	gate, open := r.gate()
	waiting := r.enqueue(object{"do": "hold", "gate": gate, "linger": true})
	t.awaitBegan(waiting)
	r.cancel(waiting)
	t.awaitStopped(waiting)

	// The first handler has yet to return, so it keeps its slot, and owes its finish.
	next := r.enqueue(object{"do": "echo"})
	r.settled(next, jobs.Succeeded)
	r.front.awaitMore(r.T, "tasks/beat", 1)
	want(r.T, "the last take's max", decode[struct{ Max int }](r.T, []byte(last(r.front.sent("tasks/take")))).Max, 1)
	open()
	r.front.await(r.T, "tasks/finish", `"class":"transient"`)
	want(r.T, "an outcome is claimed", strings.Contains(last(r.front.sent("tasks/finish")), "outcome"), false)
	r.settled(waiting, jobs.Cancelled)
}

func timeoutStops(r *rig) {
	// No beat gets through, so the taker has only its own clock to go by. Its handler blocks the thread.
	r.front.on("tasks/beat", func(int, http.ResponseWriter, *http.Request, func(http.ResponseWriter)) { hangUp() })
	t := r.take(1)
	id := r.enqueue(object{"do": "spin"})
	t.awaitStopped(id)
	r.front.await(r.T, "tasks/finish", `"class":"timeout"`)
	want(r.T, "the class", r.settled(id, jobs.Dead).Failure.Class, failure.Timeout)
}

func refusedTaker(r *rig) {
	for _, token := range []string{"wrong-0123456789abcdef", producerToken, "torn\n0123456789abcdef"} {
		result := r.take(1, "CAIRN_TASK_TOKEN="+token).Wait()
		want(r.T, "the exit status", result.Status, 1)
		wantText(r.T, result.Stderr, "token")
	}
}
