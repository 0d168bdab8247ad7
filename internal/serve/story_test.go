package serve

import (
	"net/url"
	"strings"
	"testing"

	"github.com/cairn/cairn/jobs"
)

// An expired token has killed most orders, and a few died of other causes. The
// operator has only the page and a keyboard.
func TestPageRecoversFromAnExpiredToken(t *testing.T) {
	const expired, misaddressed = 200, 4
	r := newRig(t, tokens)
	shop, graph := newShop()
	r.work(graph)
	r.orders(1000, misaddressed, order{Total: 1200, Address: badStreet})
	r.orders(1500, 1, order{Total: 4500, Email: lostReply})
	r.restsWith(misaddressed + 1)
	shop.tokenExpired.Store(true)
	r.orders(2000, expired, order{Total: 1999, Address: "1 High St"})
	r.restsWith(expired + misaddressed + 1)

	b := r.browse()
	b.fill("Your name", "night shift")
	b.fill("Operator's token", tokens.OperatorToken+"\r")
	b.sees("205 dead")
	b.press("Dead letters")
	b.sees("200 jobs order › charge auth", "the API token has expired", "4 jobs order › ship invalid", "1 job order › email in doubt")
	b.shoot("dead-letters")
	b.keys("j\r")
	b.sees("These are the first 100.")
	b.shoot("group")
	b.keys("jj\r")
	b.sees("✓ reserve done", "✕ charge failed", "approve not taken", "ship not yet", "the API token has expired")
	b.shoot("job-dead")

	// A replay before the fix costs five jobs one try each.
	b.keys("3")
	b.pressIn("auth", "Replay")
	b.sees("200 jobs will be replayed, from charge (200)", "skipped: reserve (200)")
	b.shoot("replay")
	b.press("Begin again")
	b.tick("Fresh replay")
	b.sees("200 effects will happen a second time")
	b.press("Replay") // held back, since the repeats were not confirmed
	b.shoot("replay-fresh")
	b.tick("Fresh replay")
	b.sees("skipped: reserve (200)")
	b.press("Replay")
	b.sees("5 of 200 replayed · 0 succeeded · 5 died again · 195 untouched")
	b.shoot("halted")
	r.restsWith(expired + misaddressed + 1)

	// A slow replay is stopped part-way, and a second one does the rest.
	shop.tokenExpired.Store(false)
	b.pressIn("auth", "Replay")
	b.sees("200 jobs will be replayed")
	b.press("Choose the pace")
	b.fill("Jobs a second", "2\r")
	b.sees("Replaying the auth failures")
	b.until("the canaries to pass", func() bool { return shop.count("charge") > misaddressed+1+5 })
	b.keys("1")
	b.sees("Replaying the auth failures of order › charge", "running")
	b.shoot("queues")
	b.press("Stop")
	b.press("Stop the replay")
	b.sees("It was stopped by night shift")
	b.keys("3")
	b.pressIn("auth", "Replay")
	b.sees("jobs will be replayed")
	b.press("Replay")
	b.sees("Replayed the auth failures")
	r.restsWith(misaddressed + 1)

	b.pressIn("invalid", "Replay")
	b.sees("4 jobs will be replayed", "ship (4)")
	b.press("Edit the state")
	b.fill("Set", `{"address": "2 Low Rd"}`)
	b.press("Replay")
	b.sees("Replayed the invalid failures of order › ship 4 of 4 replayed · 4 succeeded")
	b.press("Dismiss")

	b.press("In doubt")
	b.sees("order-1500 email in order in doubt")
	b.shoot("doubts")
	b.press("Resolve")
	b.sees("Key")
	b.tick("It happened")
	b.fill("Result", `"sent"`)
	b.shoot("resolve")
	b.press("Record")
	b.sees("1 of 1 resolved")
	b.press("Replay")
	b.sees("1 job will be replayed")
	b.press("Replay")
	b.sees("No effect is in doubt")
	r.restsWith(0)
	b.keys("/")
	b.write("order-1500\r")
	b.sees("succeeded", "resolved by night shift", "replayed by night shift", "✓ close done")
	b.shoot("job-succeeded")

	const all = expired + misaddressed + 1
	for effect, want := range map[string]int{"reserve": all, "charge": all, "email": all - 1} { // the resolved one was not sent again
		if got := shop.count(effect); got != want {
			t.Errorf("%s happened %d times, want %d", effect, got, want)
		}
	}
}

func TestPageShowsMarkupAsText(t *testing.T) {
	const markup = `"'><img class=planted src=x><script>document.title=1</script>&amp;#?`
	r := newRig(t, Access{})
	_, graph := newShop()
	r.work(graph)
	r.enqueue("order", markup, order{Address: badStreet, Note: markup})
	r.orders(1, 2, order{Address: badStreet, Note: "b" + markup})
	r.enqueue("order", "asks"+markup, order{Total: large + 1, Note: markup})
	r.enqueue("order", "doubt"+markup, order{Email: lostReply})
	r.restsWith(4)
	r.operator.with("Cairn-Operator", url.PathEscape(markup)).post("/api/v1/dependencies/bank/hold?per="+url.QueryEscape(markup), "")

	b := r.browseAs("ana")
	asText := func(texts ...string) {
		t.Helper()
		b.sees(texts...)
		if n := evaluate[int](b, `document.querySelectorAll(".planted, body script").length`); n > 0 {
			t.Errorf("markup became %d elements", n)
		}
	}
	b.press("Jobs")
	asText(markup+" dead", "asks"+markup+" paused")
	b.press(markup)
	inJSON := strings.ReplaceAll(markup, `"`, `\"`)
	asText(markup+" dead", "no such address "+markup, `State {`, `"note": "`+inJSON+`"`)
	b.shoot("markup")
	b.press("Replay")
	asText("Replay "+markup, "1 job will be replayed")
	b.press("Replay")
	asText("Replayed "+markup, "Died again: "+markup)
	b.press("Questions")
	b.press("Answer")
	asText("Answer asks"+markup, "cents? "+markup)
	b.press("Go back")
	b.press("In doubt")
	asText("doubt" + markup + " email")
	b.press("Dependencies")
	asText("bank for "+markup, "Held by "+markup)
	b.open("#/job?id=" + url.QueryEscape("no"+markup))
	asText("no" + markup + " is unknown")

	r.restsWith(4)
	b.press("Dead letters")
	asText("2 jobs order › ship")
	b.pressIn("2\njobs", "Discard")
	b.fill("Type 2", "3\r")
	b.sees("Type 2, the number of jobs")
	b.shoot("discard")
	b.fill("Type 2", "2\r")
	r.reaches("order-1", jobs.Discarded)
	r.restsWith(2)
}
