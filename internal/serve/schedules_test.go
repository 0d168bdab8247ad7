package serve

import (
	"net/http"
	"testing"

	"github.com/cairn/cairn/jobs"
)

const (
	billFile = `{name: bill, order: "${.customer}", tenant: "${.shop}", start: a, nodes: {a: {route: [{if: "${.bad}", to: b}, {to: end}]}, b: {fail: declined}}}`
	leapBill = `{"name": "<b>ana", "graph": "bill", "cron": "0 6 29 2 *", "zone": "Europe/Berlin", "input": {"customer": "ana"}}`
)

func TestSchedulesOverHTTP(t *testing.T) {
	r := newRig(t, tokens)
	const schedule = `{"name": "a b", "graph": "bill", "every": "1000d", "jitter": "1m", "priority": "low"`
	r.producer.post("/api/v1/schedules", schedule+"}").want(http.StatusForbidden)
	r.operator.post("/api/v1/schedules", `{"name": "x", "graph": "bill", "cron": "61 * * * *"}`).want(http.StatusBadRequest, "61 * * * *")
	r.operator.post("/api/v1/schedules", `{"name": "x", "graph": "bill", "every": "5"}`).want(http.StatusBadRequest, "unit")
	r.operator.post("/api/v1/schedules", schedule+"}").want(http.StatusOK, `"every":"1000d"`)
	r.operator.post("/api/v1/schedules", schedule+`, "overlap": "allow"}`).want(http.StatusConflict)
	r.operator.post("/api/v1/schedule/pause?name=a+b", "").want(http.StatusOK, `"status":"paused"`)
	r.operator.post("/api/v1/schedules", schedule+`, "overlap": "allow", "replace": true}`).want(http.StatusOK, `"status":"paused"`)
	r.operator.post("/api/v1/schedule/run?name=a+b", "").want(http.StatusOK, `"status":"started"`)
	r.operator.post("/api/v1/schedule/backfill?name=a+b", `{"from": "1970-01-01T00:00:00Z", "to": "1971-01-01T00:00:00Z"}`).want(http.StatusOK, "a b@1970-01-01T00:00:00Z")
	r.operator.post("/api/v1/schedule/resume?name=a+b", "").want(http.StatusOK, `"status":"active"`)
	r.operator.get("/demand").want(http.StatusOK, `"demand":2`)
	r.operator.get("/api/v1/schedules?graph=bill&search=A").want(http.StatusOK, `"name":"a b"`)
	r.operator.get("/api/v1/schedules?after=a+b").want(http.StatusOK, `"items":[]`)
	r.operator.post("/api/v1/schedule/delete?name=a+b", "").want(http.StatusOK)
	r.operator.get("/api/v1/schedule?name=a+b").want(http.StatusNotFound)
}

func TestPageOperatesAScheduleAndShowsALine(t *testing.T) {
	r := newRig(t, Access{})
	r.workOn(r.provider(), billFile)
	r.operator.post("/api/v1/schedules", leapBill).want(http.StatusOK)
	r.brings("bill", "first", `{"customer": "ana", "bad": true}`, jobs.Dead)
	b := r.browseAs("ben")
	b.open("#/schedules")
	b.sees("<b>ana active bill 0 6 29 2 * Europe/Berlin")
	b.shoot("schedules")
	b.press("<b>ana")
	b.press("Pause…")
	b.press("Pause")
	b.sees("Paused by ben")
	b.press("Backfill…")
	b.fill("From", "2020-01-01T00:00:00Z")
	b.fill("To", "2025-01-01T00:00:00Z")
	b.press("Count the runs")
	b.sees("Start 2 runs?", "2020-02-29T06:00:00+01:00")
	b.press("Backfill")
	b.sees("<b>ana@2020-02-29T05:00:00Z started", "1 run")
	b.shoot("schedule")
	b.press("<b>ana@2020-02-29T05:00:00Z")
	b.sees("waits in the line of ana, where first is dead", "Schedule <b>ana for 2020-02-29T06:00:00+01:00")
	b.open("#/queues")
	b.sees("1 in line", "A dead job holds up 1 line")
	b.shoot("queues-blocked")
	b.press("1 line")
	b.sees("ana bill 1 first dead")
	b.press("ana")
	b.sees("It goes on once first is replayed or discarded", "<b>ana@2020-02-29T05:00:00Z")
	b.shoot("line")

	r.operator.post("/api/v1/queues/default/pause", "").want(http.StatusOK)
	r.operator.post("/api/v1/dead-letters/discard", `{"select": {"all": true}}`).want(http.StatusOK)
	b.open("#/tenants")
	b.sees("none default 1 0")
	r.operator.get("/api/v1/queues").want(http.StatusOK, "oldest_ready")
}

func TestPageCreatesASchedule(t *testing.T) {
	r := newRig(t, Access{})
	b := r.browse()
	b.open("#/schedules")
	b.press("Create a schedule…")
	b.fill("Your name", "ana")
	b.fill("Name", "bill 7")
	b.fill("Graph", "bill")
	b.fill("Input", `{"customer": 9007199254740993}`)
	b.press("More settings")
	b.fill("Queue", "billing")
	b.fill("Cron", "61 6 29 2 *\r")
	b.sees("That did not work", "61 6 29 2 *")
	b.shoot("schedule-create")
	b.fill("Cron", "0 6 29 2 *\r")
	b.sees("Created bill 7", "When 0 6 29 2 * UTC", "Queue billing")
	r.workOn(r.provider(), billFile) // the input is shown once a worker has said which fields are secret
	b.sees("9007199254740993")
}
