package serve

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
)

func TestPageSaysWhatEachTaskWaitsFor(t *testing.T) {
	r := newRig(t, Access{})
	p := r.provider()
	stop := r.workOn(p, `
name: waits
start: [flaky, sibling, nap, pay]
nodes:
  flaky: {http: API/503, retry: {backoff: 10m55s, max_backoff: 11m, jitter: 0}}
  sibling: {http: API/200}
  nap: {sleep: 3h30m}
  pay: {http: API/200, uses: bank}
dependencies: {bank: {concurrency: 5}}`)
	r.operator.post("/api/v1/dependencies/bank/hold", "").want(http.StatusOK)
	r.enqueue("waits", "a", struct{}{})
	b := r.browse()
	b.openJob("a")
	b.sees("flaky retries in 10m (", "after attempt 1 failed as transient: HTTP 503", "nap sleeps, and wakes in 3h", "pay waits for the dependency bank",
		"✓ sibling done", "◷ flaky waiting", "◷ pay waiting")
	b.shoot("job-waits")

	r.brings("absent", "b", "{}", jobs.Waiting)
	b.openJob("b")
	b.sees("The job waits for a worker with its graph", `no graph "absent"`)
	r.producer.post("/api/v1/jobs", `{"graph": "waits", "id": "c", "not_before": "2999-01-01T00:00:00Z"}`).want(http.StatusAccepted)
	b.openJob("c")
	b.sees("The job is delayed", "→ flaky next")
	stop()
	b.sees("The job waits for a worker, and its queue has none")
}

const fanOut = `
name: batch
start: [check, fetch]
nodes:
  check: {set: {checked: true}, next: price}
  fetch: {set: {fetched: true}, next: price}
  price:
    each: ${[range(251)]}
    parallel: 1
    http: API/item/${$item}
    retry: {backoff: 1ms, attempts: 3}
    next: total
  total: {ask: {question: "Go on?"}, next: close}
  close: {set: {closed: true}}`

func TestPageDrawsWhatRanHoweverLongTheHistory(t *testing.T) {
	r := newRig(t, Access{})
	p := r.provider()
	p.answers(func(path string) int { // each item is retried, and one is refused
		if path == "/item/120" {
			return 400
		}
		return []int{200, 503, 503}[p.calls[path]%3]
	})
	stop := r.workOn(p, fanOut)
	r.brings("batch", "a", "{}", jobs.Dead)
	b := r.browseAs("ana")
	b.openJob("a")
	b.sees("Failed in price, item 120: invalid", "✓ check done", "✓ fetch done", "of 251 · 1 failed", "total not yet")
	b.shoot("job-fan-out")
	p.answers(func(path string) int { return []int{200, 503, 503}[p.calls[path]%3] })
	b.press("Replay")
	b.sees("1 job will be replayed")
	b.press("Replay")
	b.sees("✓ price done · 251 of 251", "? total paused", "This history is cut", "replayed by ana")

	stop()
	r.workOn(p, strings.NewReplacer("start: [check,", "start: [verify,", "  check: {", "  verify: {was: check, ").Replace(fanOut))
	b.press("Cancel job")
	b.press("Cancel the job")
	b.sees("cancelled by ana", "✓ verify done", "✓ fetch done", "✓ price done · 251 of 251", "■ total stopped", "close not taken", "This history is cut")
	b.shoot("job-cancelled")
}

func TestPageFindsAuditsAndErasesAJob(t *testing.T) {
	r := newRig(t, Access{})
	r.workOn(r.provider(), `
name: pay
start: charge
secret: [card, cvc]
labels: {customer: "${.customer}", receipt: "${.receipt}"}
keep: steps
nodes:
  charge:
    http: {method: POST, url: API/200, body: {number: "${.card}", code: "${.cvc}", id: "r-${.customer}"}}
    effect: keyed
    set: {receipt: "${$result.id}"}`)
	for n := range 120 {
		r.enqueue("pay", fmt.Sprint("order-", n), map[string]any{"customer": n % 60, "card": "4242424242424242", "cvc": 737})
	}
	r.brings("pay", "large", `{"customer": 99, "card": "", "cvc": 737, "text": "`+strings.Repeat("x", 9000)+`"}`, jobs.Succeeded)
	r.restsWith(0)
	b := r.browseAs("ana")
	b.press("Jobs")
	b.sees("large succeeded", "order-119 succeeded", "The newest 100 jobs")
	b.lacks("order-20 ")
	b.press("Older jobs")
	b.sees("21 jobs", "order-20 succeeded", "order-0 succeeded")
	b.keys("/")
	b.write("DER-11\r")
	b.sees("order-11 succeeded", "order-119 succeeded")
	b.keys("/")
	b.write("receipt=r-7\r") // which only the step has given
	b.sees("order-67 succeeded", "order-7 succeeded")
	b.lacks("order-11")
	b.shoot("search")

	b.press("order-7")
	b.sees("customer=7", `Input { "card": "[secret]", "customer": 7, "cvc": "[secret]" }`, "charge done", "wrote receipt")
	b.shoot("job-steps")
	b.press("✓ charge")
	b.sees(`"method": "POST"`, `"number": "[secret]", "code": "[secret]", "id": "r-7"`, `set receipt "r-7"`)
	b.shoot("steps")
	b.press("Close")
	r.operator.get(byID("/api/v1/job", "order-7")).want(http.StatusOK).lacks("42424242", ":737")
	r.producer.get("/api/v1/jobs?label=customer%3D7&label=receipt%3Dr-8").want(http.StatusOK, `"items":[]`)

	b.press("customer=7")
	b.press("Erase all with this label")
	b.press("Erase")
	b.sees("2 of 2 erased", "None match this search")
	b.openJob("order-7")
	b.sees("Its data was erased", "erased by ana", "✓ charge done")
	b.lacks("receipt", "Input")
	b.shoot("job-erased")
	b.openJob("large")
	b.sees("This is the start of 9,045 bytes")
}

func TestPageListsAndCancelsTheJobsOfAPausedQueue(t *testing.T) {
	r := newRig(t, Access{})
	r.operator.post("/api/v1/queues/default/pause", "").want(http.StatusOK)
	p := r.provider()
	r.workOn(p, "{name: ping, start: a, nodes: {a: {http: API/200}}}")
	for n := range 402 {
		r.enqueue("ping", fmt.Sprint("job-", n), struct{}{})
		r.producer.post("/api/v1/jobs", `{"graph": "ping", "queue": "other"}`).want(http.StatusAccepted)
	}
	b := r.browseAs("ana")
	b.press("402")
	b.sees("job-401 queued", "job-302 queued")
	b.shoot("ready")
	b.pressIn("job-400", "Cancel")
	b.press("Cancel the job")
	b.lacks("job-400 queued")
	for _, first := range []string{"job-300", "job-200", "job-100", "job-0"} {
		b.press("Older jobs")
		b.sees(first + " queued")
	}
	b.open("#/jobs?search=job-39")
	b.press("Cancel these 11 jobs")
	b.fill("Type 11", "11\r")
	b.sees("job-39 cancelled", "job-399 cancelled")
	r.operator.post("/api/v1/queues/default/resume", "").want(http.StatusOK)
	r.reaches("job-401", jobs.Succeeded)
	b.until("the rest to run", func() bool { return p.count("/200") == 390 })
}

func TestPageListsEveryQuestionAndHasAFormForAnObject(t *testing.T) {
	r := newRig(t, Access{})
	r.workOn(r.provider(), "{name: plain, start: a, nodes: {a: {ask: {question: 'Is ${$job.id} fine?'}}}}", `
name: review
start: [work, review]
nodes:
  work: {http: API/hold, timeout: 1h}
  review:
    ask:
      question: Refund it?
      schema:
        type: object
        required: [approved, cents]
        properties:
          approved: {type: boolean}
          cents: {type: integer, title: Amount, description: In cents.}
          reason: {enum: [late, broken]}
          note: {type: string}
          tags: {type: array}
    set: {answer: "${$result}"}`)
	r.brings("review", "busy", "{}", jobs.Running)
	for n := range 120 {
		r.enqueue("plain", fmt.Sprint("job-", n), struct{}{})
	}
	b := r.browseAs("ana")
	b.press("Questions")
	b.sees("Is job-0 fine?", "Is job-119 fine?", "Refund it?")
	b.pressIn("busy", "Answer")
	b.focus("", "approved")
	b.keys("Y")
	b.fill("Amount", "9007199254740993")
	b.fill("note", "on the phone")
	b.shoot("answer-form")
	b.press("Send the answer")
	b.sees("Answered busy.")
	j := must(r.server.operator.Store.Load(t.Context(), "busy"))
	if got, want := must(j.Records.Commands())[0].Answer, json.RawMessage(`{"approved":true,"cents":9007199254740993,"note":"on the phone"}`); string(got) != string(want) {
		t.Errorf("the answer is %s, want %s", got, want)
	}
}

func TestPageShowsAJobsTokens(t *testing.T) {
	r := newRig(t, Access{})
	g := pipeline.New[struct{}]("talk")
	g.Start(g.Node("say", func(ctx context.Context, _ *struct{}) error {
		bill := graph.Bill{Model: "<b>big</b>", Reported: true}
		bill.Tokens.Input, bill.Tokens.Cached, bill.Tokens.Output, bill.Tokens.Total = 3000, 2000, 150, 3150
		graph.TryFrom(ctx).Bill(bill)
		graph.TryFrom(ctx).Bill(graph.Bill{Model: "<b>big</b>"})
		return nil
	}))
	r.work(g)
	r.brings("talk", "a", "{}", jobs.Succeeded)
	b := r.browseAs("ana")
	b.openJob("a")
	b.sees("Tokens", "<b>big</b>", "2,000", "3,150", "The provider reported no tokens for 1 call.")
	b.shoot("job-tokens")
}
