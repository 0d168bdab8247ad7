package serve

import (
	"net/http"
	"strings"
	"testing"

	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
)

func TestAProducerEnqueuesWaitsAnswersAndCancels(t *testing.T) {
	r := newRig(t, tokens)
	const id = "../a//b?c=%2F&d #é"
	r.enqueue("order", id, order{Total: large + 1})
	r.producer.get(byID("/api/v1/job/wait", id)+"&timeout=10ms").want(http.StatusNotFound, "unknown or still queued")
	r.enqueue("order", "unwanted", order{})
	r.producer.post("/api/v1/job/cancel?id=unwanted", "").want(http.StatusOK, `"status":"cancelled"`)

	shop, graph := newShop()
	r.work(graph)
	r.producer.get(byID("/api/v1/job/wait", id)).want(http.StatusOK, `"status":"paused"`, "Charge 50001 cents?")
	resume := byID("/api/v1/job/resume", id)
	r.producer.post(resume, `{"answer": "yes"}`).want(http.StatusConflict, "does not fit")
	r.producer.post(resume, `{"answer": true, "set": {"total": 1}}`).want(http.StatusForbidden)
	r.producer.post(resume, `{"answer": true}`).want(http.StatusOK)
	r.producer.get(byID("/api/v1/job/wait", id)).want(http.StatusOK, `"status":"succeeded"`, `"receipt":"charge-`)
	r.producer.post(resume, `{"answer": true}`).want(http.StatusConflict)
	r.producer.post(byID("/api/v1/job/cancel", id), "").want(http.StatusConflict)
	if n := shop.count("charge"); n != 1 {
		t.Errorf("%d charges, want 1", n)
	}

	r.operator.get("/api/v1/graphs/order/1").want(http.StatusOK, `"start":["reserve"]`)
	r.operator.get("/api/v1/graphs/order/2").want(http.StatusNotFound)
	r.operator.get("/api/v1/workers").want(http.StatusOK, `"order":[1]`)
	r.operator.get("/api/v1/jobs?limit=1").want(http.StatusOK, `"more":true`)
	r.operator.get("/api/v1/jobs?status=cancelled").want(http.StatusOK, "unwanted", `"more":false`).lacks("succeeded")
}

func TestAProducerNeverGetsStateOrDetail(t *testing.T) {
	r := newRig(t, tokens)
	_, graph := newShop()
	r.work(graph)
	r.enqueue("order", "dead", order{Address: badStreet, Note: "private"})
	r.enqueue("order", "asks", order{Total: large + 1, Address: "private", Email: lostReply})
	r.enqueue("order", "stops", order{Total: large + 1, Address: "private"})
	r.reaches("dead", jobs.Dead)
	r.reaches("asks", jobs.Paused)
	r.reaches("stops", jobs.Paused)

	private := []string{"private", `"state"`, `"detail"`, `"input"`, `"effects"`, `"history"`}
	r.operator.get("/api/v1/job?id=dead").want(http.StatusOK, private...)
	r.operator.get("/api/v1/job/wait?id=dead").want(http.StatusOK, private...)
	r.producer.get("/api/v1/job?id=dead").want(http.StatusOK, `"class":"invalid"`).lacks(private...)
	r.producer.get("/api/v1/job/wait?id=dead").want(http.StatusOK).lacks(private...)
	r.producer.post("/api/v1/job/resume?id=asks", `{"answer": true}`).want(http.StatusOK).lacks(private...)
	r.producer.post("/api/v1/job/cancel?id=stops", "").want(http.StatusOK).lacks(private...)
}

func TestBadRequestsNameTheirCause(t *testing.T) {
	r := newRig(t, tokens)
	for body, want := range map[string]string{
		``:                                    "the body is",
		`[]`:                                  "not a JSON object",
		`{"graph": "g"} {}`:                   "the body is",
		`{"graph": "g", "inputs": {}}`:        "unknown field",
		`{"graph": 1}`:                        "cannot be a JSON number",
		`{"graph": "a.b"}`:                    "graph",
		`{"graph": "g", "id": ""}`:            "id",
		`{"graph": "g", "input": [1]}`:        "not a JSON object",
		`{"graph": "g", "deadline": "today"}`: "RFC 3339",
		`{"graph": "g", "input": {"a": "` + strings.Repeat("x", 600<<10) + `"}}`: "the limit is 524288",
	} {
		r.producer.post("/api/v1/jobs", body).want(http.StatusBadRequest, want)
	}
	r.producer.post("/api/v1/jobs", strings.Repeat(" ", bodyLimit+1)).want(http.StatusRequestEntityTooLarge)
	for path, want := range map[string]string{
		"/api/v1/job":                      "?id=",
		"/api/v1/job?id=a&id=b":            "more than once",
		"/api/v1/job?id=%zz":               "percent-encoded",
		"/api/v1/job/wait?id=a&timeout=1h": "up to 5m",
		"/api/v1/jobs?state=dead":          "this route takes: status",
		"/api/v1/jobs?graph=":              "is empty",
		"/api/v1/jobs?status=failed":       "use one of",
		"/api/v1/jobs?queue=*":             "queue",
		"/api/v1/jobs?limit=0":             "use 1 to",
		"/api/v1/graphs/order/new":         "whole number",
		"/demand?queue=a,":                 "queue",
	} {
		r.operator.get(path).want(http.StatusBadRequest, want)
	}
	r.operator.get("/api/v1/job/cancel?id=a").want(http.StatusMethodNotAllowed, "use POST")
	r.operator.get("/api/v2/jobs").want(http.StatusNotFound, "openapi.yaml")
	r.operator.get("/demand").want(http.StatusOK, `{"demand":0}`)
}

func TestAWaitEndsWhenTheServerStops(t *testing.T) {
	r := newRig(t, tokens)
	r.producer.get("/readyz")
	before := r.server.config.NATS.NumSubscriptions()
	answered := make(chan response, 1)
	go func() { answered <- r.producer.get("/api/v1/job/wait?id=a&timeout=5m") }()
	testenv.Eventually(t, "the wait to begin", func() bool { return r.server.config.NATS.NumSubscriptions() > before })
	r.stop()
	testenv.Receive(t, "the answer", answered).want(http.StatusNotFound)
}
