package worker_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/internal/agent/llm/llmtest"
	"github.com/cairn/cairn/internal/graphfile"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/model"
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
	r.announced(1)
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
	r.announced(3)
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
	for rule, lacks := range map[string]string{"-evalsha": "+evalsha", "-hdel": "+hdel", "resetkeys": "~cairn:*"} {
		t.Run(rule, func(t *testing.T) {
			r := newRig(t)
			server := testenv.StartRealRedis(t)
			admin := server.Connect()
			must(admin.Do(r.ctx, "ACL", "SETUSER", "worker", "on", ">secret", "~*", "+@all").Result())
			client := redis.NewClient(&redis.Options{Addr: server.Addr(), Username: "worker", Password: "secret"})
			defer client.Close() //nolint:errcheck // the test is over
			g := single("g", func(ctx context.Context, _ *doc) error {
				must(admin.Do(r.ctx, "ACL", "SETUSER", "worker", rule).Result())
				return pipeline.Sleep(ctx, 600*time.Millisecond)
			})
			r.enqueue("g", "job", doc{})
			run := func() error {
				return must(worker.New(worker.Config{NATS: r.NATS.Connect(), Redis: client, Lease: time.Second}, g)).Run(r.ctx)
			}
			if err := run(); !errors.Is(err, store.ErrDenied) {
				t.Fatalf("the worker ended with %v", err)
			}
			if err := run(); err == nil || !strings.Contains(err.Error(), "lacks the permission "+lacks) {
				t.Fatalf("the next worker ended with %v; want it to name %s", err, lacks)
			}
			r.Redis = server
			r.start(worker.Config{Lease: time.Second}, g)
			r.settled("job", jobs.Succeeded)
		})
	}
}

func TestAJobKeepsTheSubgraphsThatItBeganWith(t *testing.T) {
	r := newRig(t)
	files := func(texts ...string) (graphs []pipeline.AnyGraph) {
		dir := t.TempDir()
		for i, text := range texts {
			if err := os.WriteFile(filepath.Join(dir, fmt.Sprint(i, ".yaml")), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		for _, g := range must(graphfile.Load([]string{dir}, graphfile.Options{})) {
			graphs = append(graphs, g)
		}
		return graphs
	}
	parent := func(version int, pin string) string {
		return fmt.Sprintf(`{name: g, version: %d, start: a, nodes: {a: {ask: Go, next: b}, b: {graph: child, set: "${$result}"%s}}}`, version, pin)
	}
	child := func(version int) string {
		return fmt.Sprintf(`{name: child, version: %d, start: a, nodes: {a: {set: {n: %[1]d}}}}`, version)
	}
	ends := func(id string, status jobs.Status) jobs.Record {
		r.settled(id, jobs.Paused)
		must(r.client.Resume(r.ctx, id, "", true))
		return r.reaches(id, status)
	}
	stop := r.start(worker.Config{}, files(parent(1, ""), child(1))...)
	r.enqueue("g", "early", doc{})
	r.settled("early", jobs.Paused)
	stop()
	r.start(worker.Config{UnknownGraphGrace: time.Millisecond}, files(parent(1, ""), parent(2, ", version: 1"), parent(3, ""), child(1), child(2))...)
	r.enqueue("g", "unclear", doc{}, jobs.Version(1))
	r.enqueue("g", "pinned", doc{}, jobs.Version(2))
	r.enqueue("g", "new", doc{})
	for id, want := range map[string]string{"early": `"n":1`, "pinned": `"n":1`, "new": `"n":2`} {
		if got := ends(id, jobs.Succeeded).Output; !strings.Contains(string(got), want) {
			t.Errorf("%s: got %s, want %s", id, got, want)
		}
	}
	if f := ends("unclear", jobs.Dead).Failure; !strings.Contains(f.Message, "add version:") {
		t.Errorf("got %+v", f)
	}
}

func asks(ctx context.Context, _ *doc) error {
	_, err := pipeline.Ask(ctx, pipeline.Question[bool]{})
	return err
}

func TestAJobThatNoWorkerCanRunIsNotPassedAroundForEver(t *testing.T) {
	chooses := func(target string) []pipeline.AnyGraph {
		g := pipeline.New[doc]("g")
		to := g.Node(target, idle, pipeline.Skippable())
		g.Start(g.Node("pick", func(ctx context.Context, _ *doc) error { return pipeline.Goto(ctx, to) }).Targets(to), g.Node("ask", asks))
		return []pipeline.AnyGraph{g}
	}
	holds := func(name string, version int) pipeline.AnyGraph {
		g, child := pipeline.New[doc](name), pipeline.New[doc]("child", pipeline.Version(version))
		child.Start(child.Node("ask", asks))
		g.Start(pipeline.Subgraph(g, "sub", child, func(d doc) doc { return d }, func(*doc, doc) {}))
		return g
	}
	for name, releases := range map[string][2][]pipeline.AnyGraph{
		"the node that it chose is gone":        {chooses("x"), chooses("y")},
		"only another graph holds its subgraph": {{holds("g", 1)}, {holds("g", 2), holds("other", 1)}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			stop := r.start(worker.Config{}, releases[0]...)
			r.enqueue("g", "job", doc{})
			r.settled("job", jobs.Paused)
			stop()
			for range 2 {
				r.start(worker.Config{UnknownGraphGrace: time.Millisecond}, releases[1]...)
			}
			r.announced(2)
			must(r.client.Resume(r.ctx, "job", "", true))
			if f := r.reaches("job", jobs.Dead).Failure; f.Class != failure.UnknownGraph {
				t.Errorf("got %+v", f)
			}
		})
	}
}

func TestAnAgentWhoseToolHasChangedGoesToAnOldWorker(t *testing.T) {
	var paid atomic.Int32
	refund := func(ctx context.Context, d *doc) error {
		if _, err := idempotency.Do(ctx, "refund", func(context.Context, string) (int32, error) { return paid.Add(1), nil }); err != nil {
			return err
		}
		return asks(ctx, d)
	}
	function := func(name string) model.Tool[doc] {
		return model.Func(name, "Refunds.", func(ctx context.Context, d doc, _ struct{}) (bool, error) { return true, refund(ctx, &d) })
	}
	provider := llmtest.Start(llmtest.Steps(llmtest.Use("refund", `{}`), llmtest.Reply{Text: "done"}))
	defer provider.Close()
	agent := func(tool model.Tool[doc]) *pipeline.Graph[doc] {
		g := pipeline.New[doc]("g")
		g.Start(model.Agent(g, "a", model.Request[doc]{
			Provider: model.Provider{API: model.OpenAI, Model: "m", URL: provider.BaseURL("openai"), Key: "test-key"},
			Prompt:   func(doc) string { return "Refund me." },
		}, model.Loop[doc]{Tools: []model.Tool[doc]{tool}}, func(*doc, model.Result[string]) {}))
		return g
	}
	r := newRig(t)
	r.start(worker.Config{}, agent(function("refund")))
	ids := r.enqueueMany(6, numbered)
	for _, id := range ids {
		r.settled(id, jobs.Paused)
	}
	r.start(worker.Config{UnknownGraphGrace: time.Millisecond}, agent(function("pay_back")))
	r.start(worker.Config{UnknownGraphGrace: time.Millisecond},
		agent(model.Subgraph("refund", "Refunds.", single("child", refund), func(d doc, _ struct{}) doc { return d })))
	r.announced(3)
	for _, id := range ids {
		must(r.client.Resume(r.ctx, id, "", true))
		r.reaches(id, jobs.Succeeded)
	}
	if paid.Load() != 6 {
		t.Errorf("6 jobs paid %d times", paid.Load())
	}
}

func (r *rig) announced(workers int) {
	testenv.Eventually(r.t, "the workers to announce themselves", func() bool { return len(must(r.operator.Store.Workers(r.ctx))) == workers })
	testenv.Eventually(r.t, "one to answer producers", func() bool {
		_, err := r.client.Get(r.ctx, "none")
		return errors.Is(err, jobs.ErrUnknown)
	})
}

// To learn what a node with an undo has done, a cancel runs it again. That run must end too.
func TestACancelEndsANodeWithAnUndoThatWaitsForItsContext(t *testing.T) {
	for name, first := range map[string]error{"with no effect": nil, "after a call that was open": failure.New(failure.Timeout, "no reply")} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			waiting, undone := make(chan struct{}, 2), make(chan struct{}, 1)
			var calls atomic.Int32
			g := pipeline.New[doc]("hold")
			g.Start(g.Node("hold", func(ctx context.Context, _ *doc) error {
				if first != nil {
					_, _ = idempotency.Do(ctx, "pay", func(context.Context, string) (int, error) {
						if calls.Add(1) == 1 {
							return 0, first
						}
						return 1, nil
					})
				}
				waiting <- struct{}{}
				<-ctx.Done()
				return ctx.Err()
			}).Undo(g.Node("release", func(context.Context, *doc) error { undone <- struct{}{}; return nil })))
			r.start(worker.Config{}, g)
			r.enqueue("hold", "a", doc{})
			testenv.Receive(t, "the node", waiting)
			must(r.client.Cancel(r.ctx, "a"))
			r.settled("a", jobs.Cancelled)
			testenv.Receive(t, "the undo", undone)
		})
	}
}
