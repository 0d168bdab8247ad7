package faults

import (
	"context"
	"encoding/json"
	"flag"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/rs/zerolog"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/worker"
)

func TestMain(m *testing.M) {
	if name := os.Getenv(workerName); name != "" {
		beWorker(caller{os.Getenv(providerURL), name})
	}
	logging.Disable()
	// These tests mostly wait, so more can run at once than there are cores. A flag still overrides this.
	check(flag.Set("test.parallel", "16"))
	m.Run()
}

// lease is short enough to wait out, and long enough for a loaded machine to renew.
const lease = 2 * time.Second

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// rig is a namespace with its streams, a provider, a producer and an operator.
type rig struct {
	testenv.Env
	*provider
	t        *testing.T
	producer *jobs.Client
	operator *operator.Client
	redis    redis.UniversalClient
	logs     logs
}

// newRig starts a NATS and a Redis.
func newRig(t *testing.T) *rig {
	t.Parallel()
	return rigOn(t, testenv.Env{NATS: testenv.StartNATS(t, nil), Redis: testenv.StartRealRedis(t)})
}

func rigOn(t *testing.T, env testenv.Env) *rig {
	r := rigWith(t, env.NATS.Connect(), env.Redis.Connect(), "")
	r.Env = env
	return r
}

func rigWith(t *testing.T, conn *nats.Conn, client redis.UniversalClient, namespace string) *rig {
	r := &rig{
		t: t, provider: newProvider(t), redis: client,
		producer: must(jobs.NewClient(conn, namespace)), operator: must(operator.New(conn, client, namespace)),
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("calls: %v\nlog:\n%.6000s", r.calls(func(call) bool { return true }), r.logs.String())
		}
	})
	testenv.Eventually(t, "the streams", func() bool {
		return r.operator.Namespace.EnsureStreams(t.Context(), r.operator.JS, wire.StreamOptions{}) == nil
	})
	return r
}

// start runs a worker in this process, with the graph "order" and any others, until stop or the test's end.
func (r *rig) start(config worker.Config, graphs ...pipeline.AnyGraph) (w *worker.Worker, stop func()) {
	if config.NATS == nil {
		config.NATS = r.NATS.Connect()
	}
	if config.Redis == nil {
		config.Redis = r.Redis.Connect()
	}
	if config.Lease == 0 {
		config.Lease = lease
	}
	config.Namespace, config.Drain = string(r.operator.Namespace), time.Millisecond
	config.Logger = new(zerolog.New(&r.logs).With().Timestamp().Logger())
	w = must(worker.New(config, append(graphs, r.caller().order())...))
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		// A simulated crash closes the worker's connection.
		if err := w.Run(ctx); err != nil && !config.NATS.IsClosed() {
			r.t.Errorf("worker: %v", err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	r.t.Cleanup(stop)
	return w, stop
}

func (r *rig) caller() caller { return caller{url: r.url} }

func (r *rig) enqueue(graph, id string, options ...jobs.Option) {
	r.t.Helper()
	if _, err := r.producer.Enqueue(r.t.Context(), graph, order{}, append(options, jobs.ID(id))...); err != nil {
		r.t.Fatal(err)
	}
}

// reaches waits for a status, and fails at once if the job settles with another.
func (r *rig) reaches(id string, want jobs.Status) (record jobs.Record) {
	r.t.Helper()
	testenv.Eventually(r.t, "job "+id+" to be "+string(want), func() bool {
		record, _ = r.operator.Get(r.t.Context(), id)
		return record.Status == want || record.Status == jobs.Dead || record.Status == jobs.Succeeded
	})
	if record.Status != want {
		r.t.Fatalf("job %q is %s (%+v); want %s", id, record.Status, record.Failure, want)
	}
	return record
}

func (r *rig) dies(id string, want failure.Class) {
	r.t.Helper()
	if f := r.reaches(id, jobs.Dead).Failure; f == nil || f.Class != want {
		r.t.Errorf("job %q died of %+v; want class %s", id, f, want)
	}
	if entry, _, err := r.operator.FindDead(r.t.Context(), "*", "*", id); entry == nil {
		r.t.Errorf("job %q has no dead letter (%v)", id, err)
	}
}

// completes checks that a job of the graph "order" ends as an undisturbed one does,
// with one key for each effect, and with no node called more than a number of times.
// A node that was declined, and then replayed, has a second key.
func (r *rig) completes(id string, mostCalls int, declined ...string) (output order) {
	r.t.Helper()
	check(json.Unmarshal(r.reaches(id, jobs.Succeeded).Output, &output))
	if !slices.Equal(output.Trail, steps) {
		r.t.Errorf("job %q left the trail %q", id, output.Trail)
	}
	for _, node := range steps {
		calls := r.calls(func(c call) bool { return c.Job == id && c.Node == node })
		keys := 1
		if slices.Contains(declined, node) {
			keys = 2
		}
		byKey := slices.CompactFunc(slices.Clone(calls), func(a, b call) bool { return a.Key == b.Key })
		if len(byKey) != keys || len(calls) > mostCalls || slices.ContainsFunc(calls, func(c call) bool { return c.Attempt != 1 }) {
			r.t.Errorf("job %q, node %s: %+v; want 1 to %d calls, under %d keys, of the first attempt", id, node, calls, mostCalls, keys)
		}
	}
	return output
}

func (r *rig) jobStream() jetstream.Stream {
	return must(r.operator.JS.Stream(r.t.Context(), r.operator.Namespace.JobsStream()))
}

func (r *rig) deadStream() jetstream.Stream {
	return must(r.operator.JS.Stream(r.t.Context(), r.operator.Namespace.DeadStream()))
}

func (r *rig) edit(stream jetstream.Stream, change func(*jetstream.StreamConfig)) {
	config := stream.CachedInfo().Config
	change(&config)
	must(r.operator.JS.UpdateStream(r.t.Context(), config))
}

// empties waits until the job stream is empty, and the dead-letter stream has a number of entries.
func (r *rig) empties(dead uint64) {
	r.t.Helper()
	ns := r.operator.Namespace
	for name, want := range map[string]uint64{ns.JobsStream(): 0, ns.DeadStream(): dead} {
		testenv.Eventually(r.t, "stream "+name+" to settle", func() bool {
			stream, err := r.operator.JS.Stream(r.t.Context(), name)
			return err == nil && stream.CachedInfo().State.Msgs == want
		})
	}
}

func (r *rig) logged(text string) {
	r.t.Helper()
	testenv.Eventually(r.t, "a worker to log "+text, func() bool { return strings.Contains(r.logs.String(), text) })
}

func count(history []events.Event, kind events.Kind) (n int) {
	for _, e := range history {
		if e.Kind == kind {
			n++
		}
	}
	return n
}

// logs can be read while workers write.
type logs struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logs) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *logs) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
