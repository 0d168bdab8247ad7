package serve

import (
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
)

func (r *rig) demand(query string) int64 {
	r.t.Helper()
	return read[demand](r.as("").get("/demand" + query)).Demand
}

func TestDemandCountsOnlyWhatAWorkerCouldRun(t *testing.T) {
	r := newRig(t, tokens)
	r.enqueue("order", "asks", order{Total: large + 1})
	r.producer.post("/api/v1/jobs", `{"graph": "order", "id": "later", "not_before": "2999-01-01T00:00:00Z"}`).want(http.StatusAccepted)
	r.producer.post("/api/v1/jobs", `{"graph": "order", "queue": "other"}`).want(http.StatusAccepted)
	for query, want := range map[string]int64{"": 3, "?queue=default": 2, "?queue=other,default,other": 3, "?queue=unused": 0} {
		if got := r.demand(query); got != want {
			t.Errorf("before any worker, /demand%s is %d, want %d", query, got, want)
		}
	}
	r.operator.post("/api/v1/queues/other/pause", "").want(http.StatusOK, `"queue_paused":true`, `"ready":1`, `"demand":0`)
	r.operator.post("/api/v1/queues/other/resume", "").want(http.StatusOK, `"demand":1`)
	r.operator.post("/api/v1/queues/unused/resume", "").want(http.StatusConflict, "no queue")

	_, graph := newShop()
	stop := r.work(graph)
	r.reaches("asks", jobs.Paused)
	r.reaches("later", jobs.Waiting)
	stop()
	testenv.Eventually(t, "a paused and a waiting job to make no demand", func() bool { return r.demand("?queue=default") == 0 })
}

func TestDemandRisesWhenAJobFallsDueWithNoWorkerAlive(t *testing.T) {
	r := newRig(t, tokens)
	_, graph := newShop()
	// On a loaded machine the job can fall due before the worker has stopped, so try with longer delays.
	for delay := 500 * time.Millisecond; ; delay *= 2 {
		id, due := delay.String(), time.Now().Add(delay)
		r.producer.post("/api/v1/jobs", string(jsonx.Must(map[string]any{"graph": "order", "id": id, "not_before": due})))
		stop := r.work(graph)
		testenv.Eventually(t, "the claim", func() bool { return r.operator.get(byID("/api/v1/job", id)).status == http.StatusOK })
		stop()
		if time.Now().Before(due) {
			break
		}
		stop = r.work(graph)
		r.reaches(id, jobs.Succeeded)
		stop()
	}
	testenv.Eventually(t, "the due job to make demand", func() bool { return r.demand("?queue=default") == 1 })
}

func TestItAnswersAndRepairsWithNoWorkerAlive(t *testing.T) {
	r := newRig(t, tokens)
	_, graph := newShop()
	stop := r.work(graph)
	r.enqueue("order", "a", order{Total: large + 1})
	r.reaches("a", jobs.Paused)
	stop()

	client := must(jobs.NewClient(r.NATS.Connect(), ""))
	if _, err := client.Get(t.Context(), "b"); !errors.Is(err, jobs.ErrUnknown) {
		t.Errorf("an unknown job over NATS: %v", err)
	}
	must(client.Resume(t.Context(), "a", "", true))
	stream := must(r.server.operator.JS.Stream(t.Context(), "CAIRN_JOBS"))
	if err := stream.Purge(t.Context()); err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, "the lost message to be replaced", func() bool { return must(stream.Info(t.Context())).State.Msgs > 0 })
}

func TestAnOutageFailsReadinessAndDemandButNotLiveness(t *testing.T) {
	r := newRig(t, tokens)
	r.NATS.Stop()
	testenv.Eventually(t, "the outage to show", func() bool { return r.as("").get("/readyz").status != http.StatusOK })
	r.as("").get("/healthz").want(http.StatusOK)
	r.as("").get("/demand").want(http.StatusServiceUnavailable)
	r.producer.post("/api/v1/jobs", `{"graph": "order"}`).want(http.StatusServiceUnavailable, "try again")
	r.operator.get("/api/v1/queues").want(http.StatusServiceUnavailable, "NATS is unreachable")
	r.NATS.Start()
	testenv.Eventually(t, "the outage to end", func() bool { return r.as("").get("/readyz").status == http.StatusOK })

	if err := r.server.config.Redis.Close(); err != nil {
		t.Fatal(err)
	}
	r.as("").get("/readyz").want(http.StatusServiceUnavailable, "Redis")
	r.as("").get("/demand").want(http.StatusServiceUnavailable).lacks("closed")
	r.operator.get("/api/v1/job?id=a").want(http.StatusServiceUnavailable, "closed")
}

func TestADependencyIsHeldAndReleased(t *testing.T) {
	r := newRig(t, tokens)
	r.operator.post("/api/v1/dependencies/mail/release", "").want(http.StatusNotFound)
	r.operator.post("/api/v1/dependencies/a.b/hold", "").want(http.StatusBadRequest)
	r.operator.with("Cairn-Operator", "night%20shift").post("/api/v1/dependencies/mail/hold", "").want(http.StatusOK, `"held_by":"night shift (HTTP`)
	r.operator.post("/api/v1/dependencies/mail/hold?per=a", "").want(http.StatusOK, `"per":"a"`)
	r.operator.post("/api/v1/dependencies/mail/release?per=a", "").want(http.StatusConflict, "as a whole")
	shop, graph := newShop()
	r.work(graph)
	r.enqueue("order", "a", order{})
	r.reaches("a", jobs.Waiting)
	r.operator.get("/api/v1/dependencies").want(http.StatusOK, `"state":"held"`)
	if n := shop.count("email"); n != 0 {
		t.Errorf("%d calls went past the hold", n)
	}
	r.operator.post("/api/v1/dependencies/mail/release", "").want(http.StatusOK, `"per":"a","state":"held"`) // the refused release changed nothing
	r.operator.post("/api/v1/dependencies/mail/release?per=a", "").want(http.StatusOK).lacks("held")
	r.reaches("a", jobs.Succeeded)
}
