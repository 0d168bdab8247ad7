package serve

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/cairn/cairn/jobs"
)

const payOut = `
name: payout
start: pay
nodes:
  pay:
    each: ${.to}
    http: {method: POST, url: "API/${$item}", body: {code: "${.code // 0}", id: "${$job.id}"}}
    effect: at_most_once
    set: {paid: ["${$result.id | ascii_upcase}"]}
merge: {paid: append}`

const keyed = `
name: keyed
start: charge
nodes:
  charge: {http: {method: POST, url: "API/${.path}"}, effect: keyed, retry: {attempts: 1}}`

func TestPageResolvesAndCorrectsAnItemsCall(t *testing.T) {
	r := newRig(t, Access{})
	p := r.provider()
	r.workOn(p, payOut, keyed)
	r.brings("payout", "a", `{"to": [200, 502]}`, jobs.Dead)
	ana, ben := r.browseAs("ana"), r.browseAs("ben")
	for _, b := range []*browser{ana, ben} {
		b.press("In doubt")
		b.sees("a pay[1] in payout in doubt", " UTC")
		b.press("Resolve")
		b.sees("Effect pay[1]", "Sent")
		b.tick("It happened")
	}
	ana.fill("Result", `{"id": 7}`)
	ana.press("Record")
	ana.sees("1 of 1 resolved")
	ben.fill("Result", `{"id": "other"}`)
	ben.press("Record")
	ben.sees("That did not work", "ana (HTTP", `with the result {"id":7}; to replace that, use Correct`)
	ben.shoot("resolve-second")

	// The node cannot read the result, and the job dies of that.
	ana.press("Replay")
	ana.sees("1 job will be replayed")
	ana.press("Replay")
	ana.sees("1 died again")
	ana.press("Correct")
	ana.sees("Key")
	ana.fill("Result", `{"id": "ch_7"}`)
	ana.shoot("correct")
	ana.press("Record")
	ana.sees(`resolved {"id":"ch_7"}`)
	ana.press("Replay…")
	ana.sees("1 job will be replayed")
	ana.press("Replay")
	r.reaches("a", jobs.Succeeded)
	if n := p.count("/502"); n != 1 {
		t.Errorf("the payment went out %d times", n)
	}

	r.brings("keyed", "b", `{"path": 503}`, jobs.Dead)
	ana.openJob("b")
	ana.press("Replay…")
	ana.sees("called again under the same key: charge (1)")
	ana.press("Go back")
	ana.press("Resolve")
	ana.sees("A replay is safe without this", "Key")
	ana.tick("It happened")
	ana.press("Record")
	ana.sees("charge done")
}

func TestPageShowsTheCauseThatItDiscards(t *testing.T) {
	r := newRig(t, Access{})
	r.workOn(r.provider(), payOut, keyed)
	for i, input := range []string{`[400], "code": 20003`, `[404], "code": 20404`, `[400], "code": 20004`, `[400], "code": 20003`} {
		r.brings("payout", fmt.Sprint("order-", i), `{"to": `+input+`}`, jobs.Dead)
	}
	r.brings("keyed", "unsure", `{"path": 503}`, jobs.Dead)
	r.brings("payout", "doubt", `{"to": [502]}`, jobs.Dead)
	b := r.browseAs("ana")
	b.press("Dead letters")
	b.pressIn("20003", "Discard")
	b.sees("2 jobs of payout › pay died of this", `HTTP 400: {"code":20003`)

	// While the request is out, nothing in the dialog looks like a way back.
	evaluate[chromedp.Void](b, `void (window.fetch = ((real) => (url, ...rest) =>
		url.includes("discard") ? new Promise((go) => (window.go = go)).then(() => real(url, ...rest)) : real(url, ...rest))(fetch))`)
	b.fill("Type 2", "2\r")
	b.sees("Working…")
	b.keys("\x1b\x1b\x1b")
	if !evaluate[bool](b, `[...document.querySelectorAll("dialog[open] button")].map((b) => b.disabled).join() === "true,true"`) {
		t.Error("the dialog can be left during a discard")
	}
	evaluate[chromedp.Void](b, `go()`)
	b.sees("2 of 2 discarded", "20404", "20004")

	b.pressIn("keyed", "Discard")
	b.sees("1 job has a call that may have happened", "unsure: charge, sent 20")
	b.shoot("discard-doubt")
	b.press("Discard") // held back
	b.lacks("Working…")
	b.press("Go back")

	b.pressIn("in doubt", "Replay")
	b.sees("Effects in doubt: pay (1)", "doubt: pay[0], sent 20", "record its outcome with Resolve, on the job's page")
	b.lacks("cairn dlq")
	r.reaches("unsure", jobs.Dead)
}

func TestPageConfirmsAFreshReplayOfALostCheckpoint(t *testing.T) {
	r := newRig(t, Access{})
	p := r.provider()
	p.answers(func(string) int { return 400 })
	r.workOn(p, keyed)
	r.brings("keyed", "a", `{"path": "pay"}`, jobs.Dead)
	must(r.Redis.Connect().FlushAll(t.Context()).Result())
	p.answers(nil)
	b := r.browseAs("ana")
	b.openJob("a")
	b.press("Replay…")
	b.sees("only a fresh replay (under “Begin again from the input”) can run it")
	b.press("Begin again")
	b.tick("Fresh replay")
	b.sees("1 job will be replayed")
	b.press("Replay") // held back
	b.tick("I accept that any may be repeated")
	r.operator.get("/api/v1/rollouts").want(http.StatusOK, `"items":[]`)
	b.press("Replay")
	r.reaches("a", jobs.Succeeded)
}

func TestAReplayOutlivesItsTabAndEveryOperatorSeesIt(t *testing.T) {
	r := newRig(t, Access{})
	p := r.provider()
	p.answers(func(string) int { return 401 })
	r.workOn(p, `{name: pay, start: charge, nodes: {charge: {uses: bank, http: {method: POST, url: API/charge}, effect: keyed}}, dependencies: {bank: {concurrency: 64}}}`)
	for n := range 300 {
		r.enqueue("pay", fmt.Sprint("order-", n), struct{}{})
	}
	r.restsWith(300)
	p.answers(func(path string) int { return map[bool]int{true: 200, false: 401}[p.calls[path] <= 305] })
	r.operator.post("/api/v1/dependencies/bank/hold", "").want(http.StatusOK)

	ana := r.browseAs("ana")
	ana.press("Dead letters")
	ana.press("Replay…")
	ana.sees("300 jobs will be replayed")
	ana.press("Replay")
	ana.sees("Replaying the auth failures")
	ana.do(chromedp.Navigate("about:blank"))

	ben := r.browseAs("ben")
	ben.sees("Replaying the auth failures of pay › charge", "5 of 300 replayed · 0 succeeded · 5 still running", "charge waits for the dependency bank", "by ana", "Stop…")
	ben.shoot("rollout-waits")
	ben.press("bank")
	ben.press("Release")
	ben.press("Release")
	ben.sees("Halted:", "12 of 300 replayed · 5 succeeded · 7 died again · 288 untouched", "HTTP 401")
	ben.press("Replays")
	ben.sees("halted")
	ben.shoot("replays")
}

func TestReleaseWakesTheJobsThatWaitAndLeavesOtherHolds(t *testing.T) {
	r := newRig(t, Access{})
	p := r.provider()
	p.answers(func(path string) int { return map[string]int{"/down": 503, "/busy": 429}[path] })
	r.workOn(p, `
name: call
start: send
dependencies: {bank: {per: "${.tenant}", breaker: {failures: 1, cooldown: 10m}}}
nodes:
  send: {uses: bank, http: "API/${.tenant}?retry=1300"}`)
	r.operator.with("Cairn-Operator", "legal").post("/api/v1/dependencies/bank/hold?per=frozen", "").want(http.StatusOK)
	ids := []string{"down-1", "down-2", "busy-1", "busy-2", "frozen-1"}
	for _, id := range ids {
		r.brings("call", id, fmt.Sprintf(`{"tenant": %q}`, id[:len(id)-2]), jobs.Waiting)
	}
	b := r.browseAs("ana")
	b.press("Dependencies")
	b.press("Hold by name")
	b.keys("Bank\r")
	b.sees(`no graph has a dependency "Bank", so this holds nothing yet; did you mean "bank"?`)
	b.press("Hold by name")
	b.keys("bank\r")
	b.sees("Holding bank.")
	b.shoot("dependencies-held")

	p.answers(nil)
	b.pressIn("bank\n", "Release")
	b.press("Release")
	b.sees("Released bank, and woke 4 jobs.", "bank for frozen held Held by legal")
	for _, id := range ids[:4] {
		r.reaches(id, jobs.Succeeded)
	}
	if n := p.count("/frozen"); n > 0 {
		t.Errorf("the tenant that is held got %d calls", n)
	}
}
