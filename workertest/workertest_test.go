package workertest_test

import (
	"bytes"
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/cairn/cairn/cairntest"
	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/worker"
	"github.com/cairn/cairn/workertest"
)

type order struct {
	Receipt string `json:"receipt"`
	By      string `json:"by"`
}

func charging(bank func(key string) (string, error), options ...idempotency.Option) *pipeline.Graph[order] {
	g := pipeline.New[order]("order")
	g.Start(g.Node("charge", func(ctx context.Context, o *order) (err error) {
		task := pipeline.Current(ctx)
		o.By = task.Queue + " " + task.Labels()["by"]
		o.Receipt, err = idempotency.Do(ctx, "charge", func(_ context.Context, key string) (string, error) { return bank(key) }, options...)
		return err
	}))
	return g
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(t *testing.T, env *workertest.Env, options ...jobs.Option) jobs.Record {
	t.Helper()
	_, err := env.Enqueue(t.Context(), "order", order{}, append(options, jobs.ID("order-1"))...)
	check(t, err)
	job, err := env.Wait(t.Context(), "order-1")
	check(t, err)
	return job
}

func TestEachTestHasServersOfItsOwn(t *testing.T) {
	for _, receipt := range []string{"one", "two"} {
		t.Run(receipt, func(t *testing.T) {
			t.Parallel()
			env := workertest.Start(t, worker.Config{}, charging(func(string) (string, error) { return receipt, nil }))
			if job := run(t, env); !strings.Contains(string(job.Output), receipt) {
				t.Errorf("got %+v", job)
			}
			if job, err := env.Checkpoints.Get(t.Context(), "order-1"); err != nil || len(job.Effects) != 1 {
				t.Errorf("got %+v, %v", job, err)
			}
		})
	}
}

func TestTheEndOfATestStopsANodeThatStillRuns(t *testing.T) {
	began, ended := make(chan struct{}), make(chan struct{})
	t.Run("test", func(t *testing.T) {
		g := pipeline.New[order]("order")
		g.Start(g.Node("hang", func(ctx context.Context, _ *order) error {
			close(began)
			<-ctx.Done()
			close(ended)
			return ctx.Err()
		}))
		_, err := workertest.Start(t, worker.Config{}, g).Enqueue(t.Context(), "order", order{})
		check(t, err)
		<-began
	})
	<-ended
}

// failing is a test that notes how it fails.
type failing struct {
	testing.TB
	format string
	args   []any
}

func (f *failing) Fatalf(format string, args ...any) {
	f.format, f.args = format, args
	runtime.Goexit()
}

func fails(t *testing.T, want string, test func(testing.TB)) {
	t.Helper()
	f, done := &failing{TB: t}, make(chan struct{})
	go func() { defer close(done); test(f) }()
	<-done
	if got := fmt.Sprintf(f.format, f.args...); !strings.Contains(got, want) {
		t.Errorf("the test failed with %q; want %q", got, want)
	}
}

func TestAMistakeInAGraphFailsTheTest(t *testing.T) {
	fails(t, "no start node", func(t testing.TB) { workertest.Start(t, worker.Config{}, pipeline.New[order]("empty")) })
}

func TestReplayResolvesTheDoubtOfAnExportedJob(t *testing.T) {
	for name, options := range map[string][]idempotency.Option{
		"its own key":    {idempotency.AtMostOnce()},
		"a business key": {idempotency.AtMostOnce(), idempotency.BusinessKey("order-1", 0)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			silent := charging(func(string) (string, error) { return "", failure.New(failure.Timeout, "no reply") }, options...)
			env := workertest.Start(t, worker.Config{Namespace: "shop", Queues: []string{"eu"}}, silent)
			run(t, env, jobs.Queue("eu"), jobs.Label("by", "web"))
			dead, err := env.DeadLetters.Show(t.Context(), "order-1")
			check(t, err)
			var export bytes.Buffer
			_, err = env.DeadLetters.Export(t.Context(), deadletter.Selection{IDs: []string{"order-1"}}, &export)
			check(t, err)
			replay := func(t testing.TB, resolutions ...cairntest.Option) cairntest.Result[order] {
				return cairntest.Replay(t, charging(func(string) (string, error) { return "second", nil }, options...), export.Bytes(), resolutions...)
			}

			if r := replay(t); r.Failure == nil || r.Failure.Class != failure.InDoubt || len(r.Calls) != 0 {
				t.Errorf("unresolved: %+v", r)
			}
			if r := replay(t, cairntest.Happened("", "first")); r.Err != nil || r.State != (order{"first", "eu web"}) || len(r.Calls) != 0 {
				t.Errorf("it happened: %+v", r)
			}
			r := replay(t, cairntest.DidNotHappen("charge"))
			if r.State.Receipt != "second" || len(r.Calls) != 1 || r.Calls[0].Key == dead.Effects[0].Key {
				t.Errorf("it did not happen: %+v", r)
			}
			fails(t, `job "order-1" has no effect "refund" to resolve; it has`, func(t testing.TB) { replay(t, cairntest.DidNotHappen("refund")) })
			fails(t, "has no effect in doubt", func(t testing.TB) { replay(t, cairntest.Happened("", "first"), cairntest.DidNotHappen("")) })
			fails(t, "only for Replay", func(t testing.TB) { cairntest.Run(t, silent, order{}, cairntest.DidNotHappen("")) })
		})
	}
}
