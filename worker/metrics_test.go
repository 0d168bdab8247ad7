package worker_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/worker"
)

// serve runs a worker, and returns its handler and what begins its drain.
func (r *rig) serve(config worker.Config, graphs ...pipeline.AnyGraph) (_ http.Handler, drain func()) {
	config.NATS, config.Redis = r.NATS.Connect(), r.Redis.Connect()
	config.Retry = failure.Policy{Backoff: time.Millisecond}
	w := must(worker.New(config, graphs...))
	handler := w.Handler()
	ctx, drain := context.WithCancel(r.ctx)
	done := make(chan error, 1)
	go func() { done <- w.Run(ctx) }()
	r.t.Cleanup(func() {
		drain()
		if err := testenv.Receive(r.t, "the worker to stop", done); err != nil {
			r.t.Errorf("worker: %v", err)
		}
	})
	return handler, drain
}

func passes(handler http.Handler, probe string) bool {
	reply := httptest.NewRecorder()
	handler.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, probe, nil))
	return reply.Code == http.StatusOK
}

func TestMetricsCountWhatHappenedUnderBoundedLabels(t *testing.T) {
	r := newRig(t)
	flaky := single("flaky", func(ctx context.Context, _ *doc) error {
		_, err := idempotency.Do(ctx, "charge", func(context.Context, string) (int, error) { return 1, nil })
		if err == nil && pipeline.Current(ctx).Attempt < 3 {
			err = failure.New(failure.Transient, "not yet")
		}
		return err
	})
	unsure := single("unsure", func(ctx context.Context, _ *doc) error {
		_, err := idempotency.Do(ctx, "mail", func(context.Context, string) (int, error) {
			return 0, context.DeadlineExceeded
		}, idempotency.AtMostOnce())
		return err
	})
	handler, _ := r.serve(worker.Config{UnknownGraphGrace: time.Millisecond}, flaky, unsure)
	for _, graph := range []string{"flaky", "unsure", "made-up"} {
		r.enqueue(graph, "id-of-"+graph, doc{})
	}

	ended := testenv.Samples{
		`cairn_jobs_total{graph="flaky",outcome="succeeded",queue="default"}`: 1,
		`cairn_jobs_dead_total{class="in_doubt",graph="unsure"}`:              1,
		`cairn_jobs_dead_total{class="unknown_graph",graph="(other)"}`:        1,
	}
	for series := range ended {
		testenv.Eventually(t, series, func() bool { return testenv.Scrape(t, handler)[series] > 0 })
	}
	samples := testenv.Scrape(t, handler)
	samples.Want(t, ended)
	samples.Want(t, testenv.Samples{
		`cairn_jobs_total{graph="flaky",outcome="dead",queue="default"}`:         0,
		`cairn_jobs_total{graph="unsure",outcome="dead",queue="default"}`:        1,
		`cairn_retries_total{class="transient",graph="flaky"}`:                   2,
		`cairn_node_failures_total{class="transient",graph="flaky",node="only"}`: 2,
		`cairn_node_duration_seconds_count{graph="flaky",node="only"}`:           3,
		`cairn_effects_skipped_total{graph="flaky"}`:                             2,
		`cairn_effects_in_doubt_total{graph="unsure"}`:                           1,
		`cairn_queue_wait_seconds_count{queue="default"}`:                        2,
		`cairn_leases_lost_total`:                                                0,
		`cairn_worker_slots`:                                                     64,
	})
	if leaked := append(samples.Containing("made-up"), samples.Containing("id-of")...); len(leaked) > 0 {
		t.Errorf("a producer made these series: %q", leaked)
	}
}

func TestAnOutageOrADrainEndsReadinessButNotLiveness(t *testing.T) {
	testenv.Need(t, "redis-server")
	r := newRig(t)
	handler, drain := r.serve(worker.Config{}, single("g", func(context.Context, *doc) error { return nil }))
	for _, step := range []struct {
		name  string
		do    func()
		ready bool
	}{
		{"the start", func() {}, true},
		{"Redis stops", r.Redis.Stop, false},
		{"Redis returns", r.Redis.Start, true},
		{"NATS stops", r.NATS.Stop, false},
		{"NATS returns", r.NATS.Start, true},
		{"a job", func() { r.enqueue("g", "j", doc{}); r.settled("j", jobs.Succeeded) }, true},
		{"the drain", drain, false},
	} {
		step.do()
		testenv.Eventually(t, "readiness to follow: "+step.name, func() bool { return passes(handler, "/readyz") == step.ready })
		if !passes(handler, "/healthz") {
			t.Errorf("liveness failed after: %s", step.name)
		}
	}
}

func TestAWorkerFullOfStuckNodesIsNotLive(t *testing.T) {
	r := newRig(t)
	stuck := make(chan struct{})
	handler, _ := r.serve(worker.Config{Concurrency: 1}, single("g", func(context.Context, *doc) error {
		<-stuck
		return nil
	}, pipeline.Timeout(time.Millisecond), pipeline.Retry(failure.Policy{Attempts: 4})))
	live := func() bool { return passes(handler, "/healthz") }
	r.enqueue("g", "j", doc{})
	testenv.Eventually(t, "liveness to fail", func() bool { return !live() })
	testenv.Scrape(t, handler).Want(t, testenv.Samples{"cairn_worker_abandoned_tries": 4})
	close(stuck)
	testenv.Eventually(t, "liveness to return", live)
}
