package worker_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph/policy"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/worker"
)

// rig is a pair of servers with a producer and an operator on them.
type rig struct {
	testenv.Env
	t        *testing.T
	ctx      context.Context
	client   *jobs.Client
	operator *operator.Client
}

func newRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	t.Cleanup(cancel)
	r := &rig{Env: testenv.New(t), t: t, ctx: ctx}
	r.client = must(jobs.NewClient(r.NATS.Connect(), ""))
	r.operator = must(operator.New(r.NATS.Connect(), r.Redis.Connect(), ""))
	return r
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// start runs a worker until stop is called or the test ends.
func (r *rig) start(config worker.Config, graphs ...pipeline.AnyGraph) (stop func()) {
	r.t.Helper()
	config.NATS, config.Redis = r.NATS.Connect(), r.Redis.Connect()
	config.Retry = policy.Inherit(config.Retry, failure.Policy{Backoff: time.Millisecond})
	if config.Logger == nil {
		config.Logger = new(zerolog.Nop())
	}
	w := must(worker.New(config, graphs...))
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- w.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := testenv.Receive(r.t, "the worker to stop", done); err != nil {
			r.t.Errorf("worker: %v", err)
		}
	})
	r.t.Cleanup(stop)
	return stop
}

func (r *rig) enqueue(graph, id string, input any, options ...jobs.Option) {
	r.t.Helper()
	if _, err := r.client.Enqueue(r.ctx, graph, input, append(options, jobs.ID(id))...); err != nil {
		r.t.Fatal(err)
	}
}

// settled waits as a producer does, and fails unless the job has the status.
func (r *rig) settled(id string, want jobs.Status) jobs.Record {
	r.t.Helper()
	record, err := r.client.Wait(r.ctx, id)
	if err != nil || record.Status != want {
		r.t.Fatalf("job %q: status %q (failure %v), error %v; want %q", id, record.Status, record.Failure, err, want)
	}
	return record
}

// reaches waits until an operator sees the status.
func (r *rig) reaches(id string, want jobs.Status) (record jobs.Record) {
	r.t.Helper()
	testenv.Eventually(r.t, "job "+id+" to be "+string(want), func() bool {
		record, _ = r.operator.Get(r.ctx, id)
		return record.Status == want
	})
	return record
}

func (r *rig) stream(name string) jetstream.Stream { return must(r.operator.JS.Stream(r.ctx, name)) }

func (r *rig) drained() {
	r.t.Helper()
	testenv.Eventually(r.t, "the job stream to be empty", func() bool { return r.stream("CAIRN_JOBS").CachedInfo().State.Msgs == 0 })
}

type doc struct {
	N     int      `json:"n"`
	Trail []string `json:"trail" merge:"append"`
}

// single is a graph of one node.
func single(name string, node func(context.Context, *doc) error, options ...pipeline.NodeOption) *pipeline.Graph[doc] {
	g := pipeline.New[doc](name)
	g.Start(g.Node("only", node, options...))
	return g
}

// logWatch closes seen when a worker logs a line that holds a text.
type logWatch struct {
	text string
	seen chan struct{}
	once sync.Once
}

func newLogWatch(text string) *logWatch { return &logWatch{text: text, seen: make(chan struct{})} }

func (l *logWatch) logger() *zerolog.Logger { return new(zerolog.New(l)) }

func (l *logWatch) Write(line []byte) (int, error) {
	if strings.Contains(string(line), l.text) {
		l.once.Do(func() { close(l.seen) })
	}
	return len(line), nil
}
