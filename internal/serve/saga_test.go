package serve

import (
	"net/http"
	"strings"
	"testing"

	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
)

const sagaFile = `
name: saga
start: charge
nodes:
  charge: {http: {method: POST, url: API/200}, effect: keyed, undo: refund, next: invoice}
  invoice: {enqueue: {graph: invoice, id: "invoice-${$job.id}"}, next: paid}
  paid: {wait: {signal: [paid, declined], key: "${.order}"}, next: ship}
  ship: {http: API/401}
  refund: {http: {method: POST, url: API/200}, effect: keyed}`

const invoiceFile = "{name: invoice, start: a, nodes: {a: {}}}"

func TestSignalsAndUndosOverHTTP(t *testing.T) {
	r := newRig(t, tokens)
	for range 2 {
		r.producer.post("/api/v1/signals", `{"name": "paid", "key": 12345678901234567890, "id": "evt", "data": {"cents": 9}}`).want(http.StatusAccepted, `"evt"`)
	}
	for _, bad := range []string{`{"name": "paid"}`, `{"name": "a.b", "key": "k"}`, `{"name": "paid", "key": null}`, `{"name": "paid", "key": "k", "id": ""}`, `{"name": "paid", "key": "k", "body": 1}`} {
		r.producer.post("/api/v1/signals", bad).want(http.StatusBadRequest)
	}
	r.producer.get("/api/v1/signals").want(http.StatusForbidden)
	testenv.Eventually(t, "the server to store the signal with no worker alive", func() bool {
		return strings.Contains(r.operator.get("/api/v1/signals?key=12345678901234567890").want(http.StatusOK, `"cents":9`).body, "expires_at")
	})

	r.workOn(r.provider(), sagaFile, invoiceFile)
	r.brings("saga", "dead", `{"order": 12345678901234567890}`, jobs.Dead)
	r.operator.post("/api/v1/dead-letters/preview", `{"select": {"all": true}}`).want(http.StatusOK, `"with_undos":1`)
	r.operator.post("/api/v1/dead-letters/discard", `{"select": {"all": true}}`).want(http.StatusOK, `"refused":1`)
	r.operator.post("/api/v1/dead-letters/discard", `{"select": {"all": true}, "undo": true}`).want(http.StatusOK, `"undoing":1`)
	r.reaches("dead", jobs.Discarded)
	r.operator.get(byID("/api/v1/job", "dead")).want(http.StatusOK, `"state":"done"`, `"children":["invoice-dead"]`)

	r.brings("saga", "waits", `{"order": "b"}`, jobs.Waiting)
	r.operator.get(byID("/api/v1/job", "waits")).want(http.StatusOK, `"signals":["paid","declined"]`, `"state":"pending"`)
	r.producer.post("/api/v1/job/cancel?id=waits&undo=false", "").want(http.StatusForbidden)
	r.operator.post("/api/v1/job/cancel?id=waits&undo=false", "").want(http.StatusOK, `"status":"cancelled"`, `"state":"left"`)
}

func TestPageSendsSignalsAndSaysWhatIsUndone(t *testing.T) {
	r := newRig(t, Access{})
	r.workOn(r.provider(), sagaFile, invoiceFile)
	r.brings("saga", "a", `{"order": "<b>1</b>"}`, jobs.Waiting)
	b := r.browseAs("ana")
	b.openJob("a")
	b.sees("paid waits for the signal paid or declined, under the key <b>1</b>", "A cancel runs these", "charge refund pending", "invoice-a")
	b.shoot("job-saga")
	b.press("Send…")
	b.press("Send")
	r.reaches("a", jobs.Dead)
	b.sees("HTTP 401")
	b.press("Discard…")
	b.sees("1 job has work to undo", "refund undoes charge")
	b.tick("Undo it first")
	b.press("Discard")
	b.sees("discarded", "charge refund done")

	r.brings("saga", "b", `{"order": "2"}`, jobs.Waiting)
	b.openJob("b")
	b.press("Cancel job…")
	b.sees("This is undone first", "refund undoes charge")
	b.press("Cancel the job")
	b.sees("charge refund done")
	b.openJob("invoice-b")
	b.sees("Parent b")

	r.producer.post("/api/v1/signals", `{"name": "paid", "key": "nobody's", "data": "<i>"}`).want(http.StatusAccepted)
	b.open("#/signals")
	b.sees("paid nobody's", `"<i>"`)
	b.shoot("signals")
}
