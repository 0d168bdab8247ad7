package faults

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/worker"
)

// midCall leaves one job in each node's call, under the node's name, until release.
func (r *rig) midCall() (release func()) {
	inItsNode := func(c call) bool { return c.Job == c.Node }
	release = r.hold(inItsNode)
	for _, node := range steps {
		r.enqueue("order", node)
	}
	r.await(len(steps), inItsNode)
	return release
}

// recovers checks that the jobs of midCall end well, and that a new one does.
func (r *rig) recovers(mostCalls int) {
	r.t.Helper()
	for _, id := range steps {
		r.completes(id, mostCalls)
	}
	testenv.Eventually(r.t, "NATS to take a job", func() bool {
		_, err := r.producer.Enqueue(r.t.Context(), "order", order{}, jobs.ID("afterwards"))
		return err == nil
	})
	r.completes("afterwards", 1)
	r.empties(0)
}

func TestWorkResumesAfterAnOutage(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		// begin starts the outage and returns its end.
		begin     func(r *rig, toRedis *testenv.Proxy) (end func())
		mostCalls int
	}{
		"Redis is cut off": {mostCalls: 1, begin: func(_ *rig, p *testenv.Proxy) func() {
			p.Cut.Store(true)
			return func() { p.Cut.Store(false) }
		}},
		"Redis hangs": {mostCalls: 1, begin: func(_ *rig, p *testenv.Proxy) func() { return p.Hang() }},
		"Redis restarts": {mostCalls: 1, begin: func(r *rig, _ *testenv.Proxy) func() {
			r.Redis.Stop()
			return r.Redis.Start
		}},
		"Redis is out of memory": {mostCalls: 1, begin: func(r *rig, _ *testenv.Proxy) func() {
			check(r.redis.ConfigSet(r.t.Context(), "maxmemory", "1").Err())
			return func() { check(r.redis.ConfigSet(r.t.Context(), "maxmemory", "0").Err()) }
		}},
		"Redis restarts empty": {mostCalls: 2, begin: func(r *rig, _ *testenv.Proxy) func() {
			r.Redis.Stop()
			r.Redis.Dir = r.t.TempDir()
			return r.Redis.Start
		}},
		"NATS restarts": {mostCalls: 1, begin: func(r *rig, _ *testenv.Proxy) func() {
			r.NATS.Stop()
			return r.NATS.Start
		}},
		"the consumer is deleted": {mostCalls: 1, begin: func(r *rig, _ *testenv.Proxy) func() {
			check(r.jobStream().DeleteConsumer(r.t.Context(), "default"))
			return func() {}
		}},
		"the stream is purged": {mostCalls: 1, begin: func(r *rig, _ *testenv.Proxy) func() {
			check(r.jobStream().Purge(r.t.Context()))
			return func() {}
		}},
		"the stream is deleted": {mostCalls: 1, begin: func(r *rig, _ *testenv.Proxy) func() {
			check(r.operator.JS.DeleteStream(r.t.Context(), "CAIRN_JOBS"))
			return func() {}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			toRedis := testenv.StartProxy(t, r.Redis.Addr())
			for range 2 { // so that each job has a rival for its lease
				client := redis.NewClient(&redis.Options{Addr: toRedis.Addr, ContextTimeoutEnabled: true})
				t.Cleanup(func() { _ = client.Close() })
				r.start(worker.Config{Redis: client})
			}
			release := r.midCall()
			end := c.begin(r, toRedis)
			release()
			time.Sleep(2 * lease) // the outage outlasts every lease
			end()
			r.recovers(c.mostCalls)
		})
	}
}

func TestOverdueJobsWhoseMessagesAreGoneRunAgain(t *testing.T) {
	r := newRig(t)
	release := r.hold(at("charge"))
	_, stop := r.start(worker.Config{})
	r.enqueue("order", "handed back")
	r.await(1, at("charge"))
	r.enqueue("order", "waiting", jobs.Delay(3*time.Second))
	testenv.Eventually(t, "a worker to see the delayed job", func() bool {
		_, err := r.operator.Get(t.Context(), "waiting")
		return err == nil
	})
	stop()
	check(r.jobStream().Purge(t.Context()))
	release()

	began := time.Now()
	r.start(worker.Config{})
	r.completes("handed back", 2)
	r.completes("waiting", 2)
	if took := time.Since(began); took > 30*time.Second {
		t.Errorf("they ran again after %s; the guarantee is 30s", took)
	}
	r.empties(0)
}

func TestNodesThatIgnoreCancellationDoNotWedgeAHealthyWorker(t *testing.T) {
	r := newRig(t)
	unstick, release := context.WithCancel(t.Context())
	defer release()
	deaf := func(ctx context.Context, o *order) error {
		check(r.caller().plain(context.WithoutCancel(ctx), o))
		<-unstick.Done()
		return nil
	}
	w, _ := r.start(worker.Config{Concurrency: 1}, single("timed", deaf, pipeline.Timeout(time.Millisecond)), single("untimed", deaf))
	health := func(want int) {
		t.Helper()
		testenv.Eventually(t, "/healthz to be "+http.StatusText(want), func() bool { return status(w.Handler(), "/healthz") == want })
	}

	r.enqueue("timed", "timed out")
	r.dies("timed out", failure.Timeout)
	r.enqueue("untimed", "cancelled")
	r.await(1, at("untimed"))
	must(r.operator.Cancel(t.Context(), "cancelled", "the test"))
	r.enqueue("order", "next")
	r.completes("next", 1) // so the only slot is free again
	health(http.StatusOK)

	for _, id := range []string{"third", "fourth"} {
		r.enqueue("timed", id)
		r.dies(id, failure.Timeout)
	}
	health(http.StatusServiceUnavailable)
	release()
	health(http.StatusOK)
}

func status(handler http.Handler, path string) int {
	recorder := httptest.NewRecorder()
	handler.ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, path, nil))
	return recorder.Code
}
