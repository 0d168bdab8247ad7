package worker_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/worker"
)

func idle(context.Context, *doc) error { return nil }

func TestAJobKeepsTheVersionThatAWorkerFirstSawOrItsProducerPinned(t *testing.T) {
	r := newRig(t)
	version := func(n int) *pipeline.Graph[doc] {
		g := pipeline.New[doc]("g", pipeline.Version(n))
		g.Start(g.Node("only", func(_ context.Context, d *doc) error { d.N = n; return nil }))
		return g
	}
	stop := r.start(worker.Config{}, version(1))
	r.enqueue("g", "delayed", doc{}, jobs.Delay(2*time.Second))
	testenv.Eventually(t, "a worker to see the job", func() bool { _, err := r.operator.Get(r.ctx, "delayed"); return err == nil })
	stop()
	r.enqueue("g", "pinned", doc{}, jobs.Version(1))
	r.enqueue("g", "new", doc{})
	r.start(worker.Config{}, version(1), version(2))
	for id, want := range map[string]int{"delayed": 1, "pinned": 1, "new": 2} {
		if got := r.settled(id, jobs.Succeeded); got.Version != want || !strings.Contains(string(got.Output), fmt.Sprint(`"n":`, want)) {
			t.Errorf("%s: version %d, output %s; want %d", id, got.Version, got.Output, want)
		}
	}
}

func TestNoJobDiesWhileALiveWorkerHasItsGraph(t *testing.T) {
	r := newRig(t)
	release := make(chan struct{})
	r.start(worker.Config{Concurrency: 4}, single("g", func(context.Context, *doc) error { <-release; return nil }))
	testenv.Eventually(t, "the new worker to announce itself", func() bool { return len(must(r.operator.Store.Workers(r.ctx))) == 1 })
	for range 9 {
		r.start(worker.Config{UnknownGraphGrace: time.Millisecond}, single("old", idle))
	}
	ids := r.enqueueMany(100, numbered)
	testenv.Eventually(t, "the jobs to wait for the busy worker", func() bool { return must(r.operator.Stats(r.ctx))[0].Waiting > 50 })
	close(release)
	for _, id := range ids {
		r.settled(id, jobs.Succeeded)
	}
}

func TestAJobThatADeployStopsGoesToAnOldWorkerOrTakesAnEdit(t *testing.T) {
	r := newRig(t)
	release := func(names ...string) *pipeline.Graph[doc] {
		g := pipeline.New[doc]("g")
		var last pipeline.Nodes[doc]
		for _, name := range names {
			n := g.Node(name, func(ctx context.Context, d *doc) (err error) {
				if d.Trail = append(d.Trail, name); name == "ask" {
					_, err = pipeline.Ask(ctx, pipeline.Question[bool]{})
				}
				return err
			})
			if last == nil {
				last = g.Start(n)
			} else {
				last = last.Then(n)
			}
		}
		return g
	}
	stopOld := r.start(worker.Config{}, release("ask", "charge"))
	for _, id := range []string{"early", "late"} {
		r.enqueue("g", id, doc{})
		r.settled(id, jobs.Paused)
	}
	for range 3 {
		r.start(worker.Config{UnknownGraphGrace: time.Millisecond}, release("tax", "ask", "charge"))
	}
	must(r.client.Resume(r.ctx, "early", "", true))
	r.reaches("early", jobs.Succeeded)

	stopOld()
	must(r.client.Resume(r.ctx, "late", "", true))
	if f := r.reaches("late", jobs.Dead).Failure; f.Class != failure.UnknownGraph || !strings.Contains(f.Message, `node "tax"`) {
		t.Errorf("got %+v", f)
	}
	letters := must(deadletter.NewClient(r.NATS.Connect(), r.Redis.Connect(), ""))
	must(letters.Replay(r.ctx, deadletter.Selection{IDs: []string{"late"}}, deadletter.ReplayOptions{Set: []byte(`{"n":119}`)}))
	if got := string(r.reaches("late", jobs.Succeeded).Output); got != `{"n":119,"trail":["ask","charge"]}` {
		t.Errorf("got %s", got)
	}
}

func TestWhoeverAnswersLearnsOfARefusal(t *testing.T) {
	r := newRig(t)
	r.start(worker.Config{}, single("g", func(ctx context.Context, d *doc) error {
		n, err := pipeline.Ask(ctx, pipeline.Question[int8]{})
		d.N += int(n)
		return err
	}))
	r.enqueue("g", "job", doc{})
	r.settled("job", jobs.Paused)
	for want, resumption := range map[string]operator.Resumption{
		`field "n" must be a whole number`: {Answer: []byte("1"), Set: []byte(`{"n":"ten"}`)},
		`has no field "m"`:                 {Set: []byte(`{"m":1}`)},
		"from -128 to 127":                 {Answer: []byte("300")},
	} {
		if _, err := r.operator.Resume(r.ctx, "job", resumption); !errors.Is(err, jobs.ErrRefused) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a refusal: %s", err, want)
		}
	}
	must(r.operator.Resume(r.ctx, "job", operator.Resumption{Answer: []byte("1"), Set: []byte(`{"n":10}`)}))
	if got := string(r.reaches("job", jobs.Succeeded).Output); !strings.Contains(got, `"n":11`) {
		t.Errorf("got %s", got)
	}
}

func TestFailedProbesEndALoneJob(t *testing.T) {
	r := newRig(t)
	var calls atomic.Int32
	r.start(worker.Config{Limits: pipeline.Limits{Retries: 3}}, guarded(pipeline.Dependency[doc]{Failures: 1, Cooldown: time.Millisecond},
		func(context.Context, *doc) error { calls.Add(1); return failure.HTTP(500, nil, nil) }, pipeline.Retry(failure.Policy{Attempts: 2})))
	r.enqueue("g", "job", doc{})
	// One attempt opens the breaker. Its retry and two probes spend the budget, and the next probe finds none left.
	if f := r.reaches("job", jobs.Dead).Failure; f.Class != failure.Expired || f.Attempts != 1 || !strings.Contains(f.Detail, "HTTP 500") || calls.Load() != 4 {
		t.Errorf("got %+v after %d calls", f, calls.Load())
	}
}

func TestWaitingJobsTakeTurnsAsTheProbe(t *testing.T) {
	r := newRig(t)
	const waiting = 6
	var calls atomic.Int32
	// The outage lasts for two probes a job. Each could stand three, beside the retry that opens the breaker.
	r.start(worker.Config{Limits: pipeline.Limits{Retries: 4}, Concurrency: 1}, guarded(pipeline.Dependency[doc]{Failures: 1, Cooldown: 100 * time.Millisecond},
		func(context.Context, *doc) error {
			if calls.Add(1) <= 1+2*waiting {
				return failure.HTTP(503, nil, nil)
			}
			return nil
		}))
	for _, id := range r.enqueueMany(waiting, numbered) {
		r.settled(id, jobs.Succeeded)
	}
}

func TestAKeyThatFailsAScriptEndsItsJobOnly(t *testing.T) {
	r := newRig(t)
	r.start(worker.Config{}, guarded(pipeline.Dependency[doc]{Concurrency: 1}, idle), single("other", idle))
	must(r.Redis.Connect().Set(r.ctx, "cairn:{dep:bank}:gate:", "no hash", 0).Result())
	r.enqueue("g", "job", doc{})
	if f := r.reaches("job", jobs.Dead).Failure; f.Class != failure.Structural || !strings.Contains(f.Detail, "WRONGTYPE") {
		t.Errorf("got %+v", f)
	}
	r.enqueue("other", "next", doc{})
	r.settled("next", jobs.Succeeded)
}

func TestAWorkerThatRedisRefusesStopsAndLosesNoJob(t *testing.T) {
	for _, rule := range []string{"-evalsha", "-hdel", "resetkeys"} {
		t.Run(rule, func(t *testing.T) {
			r := newRig(t)
			server := testenv.StartRealRedis(t)
			admin := server.Connect()
			must(admin.Do(r.ctx, "ACL", "SETUSER", "worker", "on", ">secret", "~*", "+@all", rule).Result())
			client := redis.NewClient(&redis.Options{Addr: server.Addr(), Username: "worker", Password: "secret"})
			defer client.Close() //nolint:errcheck // the test is over
			g := single("g", func(ctx context.Context, _ *doc) error { return pipeline.Sleep(ctx, 600*time.Millisecond) })
			r.enqueue("g", "job", doc{})
			err := must(worker.New(worker.Config{NATS: r.NATS.Connect(), Redis: client, Lease: time.Second}, g)).Run(r.ctx)
			if !errors.Is(err, store.ErrDenied) {
				t.Fatalf("the worker ended with %v", err)
			}
			r.Redis = server
			r.start(worker.Config{Lease: time.Second}, g)
			r.settled("job", jobs.Succeeded)
		})
	}
}
