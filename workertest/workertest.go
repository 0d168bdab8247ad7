// Package workertest runs a real worker inside a test, on a NATS and a Redis of its own.
//
// It links a NATS server, so import it only from tests. To test a graph alone, on a fake clock, use package cairntest.
package workertest

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"

	"github.com/cairn/cairn/checkpoints"
	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/internal/embedded"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/worker"
)

// Env is the clients of a test's worker. They last until the test ends.
type Env struct {
	// Client is the producer's, for the code under test.
	*jobs.Client
	// DeadLetters and Checkpoints are the operator's.
	DeadLetters *deadletter.Client
	Checkpoints *checkpoints.Client
	// NATS and Redis are the worker's connections.
	NATS  *nats.Conn
	Redis redis.UniversalClient
}

// Start runs a worker for graphs, and returns once it takes jobs. The test's end stops it.
//
// config may be empty. Unless it has connections, each call starts a real NATS server and an in-memory Redis, on loopback, so tests
// can run in parallel. The worker logs to the test's output, and gives nodes 100 ms to finish at the end. Time is real.
func Start(t testing.TB, config worker.Config, graphs ...pipeline.AnyGraph) *Env {
	t.Helper()
	if config.NATS == nil {
		config.NATS = startNATS(t)
	}
	if config.Redis == nil {
		config.Redis = startRedis(t)
	}
	if config.Logger == nil {
		config.Logger = newLogger(t)
	}
	config.Drain = cmp.Or(config.Drain, 100*time.Millisecond)
	w, err := worker.New(config, graphs...)
	must(t, err)
	run(t, w)

	env := &Env{NATS: config.NATS, Redis: config.Redis}
	env.Client, err = jobs.NewClientWithDomain(env.NATS, config.Namespace, config.Domain)
	must(t, err)
	env.DeadLetters, err = deadletter.NewClientWithDomain(env.NATS, env.Redis, config.Namespace, config.Domain)
	must(t, err)
	env.Checkpoints, err = checkpoints.NewClientWithDomain(env.NATS, env.Redis, config.Namespace, config.Domain)
	must(t, err)
	return env
}

func startNATS(t testing.TB) *nats.Conn {
	t.Helper()
	server, err := embedded.NATS(embedded.NATSOptions(embedded.AnyPort, t.TempDir()))
	must(t, err)
	t.Cleanup(func() {
		server.Shutdown()
		server.WaitForShutdown()
	})
	conn, err := nats.Connect(server.ClientURL())
	must(t, err)
	t.Cleanup(conn.Close)
	return conn
}

func startRedis(t testing.TB) *redis.Client {
	t.Helper()
	server, err := embedded.Redis(embedded.AnyPort)
	must(t, err)
	t.Cleanup(server.Close)
	client := redis.NewClient(&redis.Options{Addr: server.Addr(), ContextTimeoutEnabled: true})
	t.Cleanup(func() { _ = client.Close() }) // the test may have closed it
	return client
}

// startLimit matters only on connections of the test's own, whose servers may be down.
const startLimit = 30 * time.Second

func run(t testing.TB, w *worker.Worker) {
	t.Helper()
	health, stopped := w.Handler(), make(chan struct{})
	// Not the test's context, which ends before cleanups that may still need the worker.
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer close(stopped)
		if err := w.Run(ctx); err != nil {
			t.Errorf("workertest: the worker has stopped: %v", err)
		}
	}()
	t.Cleanup(func() {
		stop()
		<-stopped
	})
	for limit := time.After(startLimit); ; {
		probe := httptest.NewRecorder()
		if health.ServeHTTP(probe, httptest.NewRequest(http.MethodGet, "/readyz", nil)); probe.Code == http.StatusOK {
			return
		}
		select {
		case <-stopped:
			t.FailNow()
		case <-limit:
			t.Fatalf("workertest: the worker is not ready after %s: %s", startLimit, probe.Body)
		case <-time.After(2 * time.Millisecond):
		}
	}
}

func newLogger(t testing.TB) *zerolog.Logger {
	out := &output{to: t.Output()}
	t.Cleanup(out.close)
	return new(zerolog.New(zerolog.ConsoleWriter{Out: out, NoColor: true, PartsExclude: []string{zerolog.TimestampFieldName}}).Level(zerolog.InfoLevel))
}

// output drops what an abandoned node logs after the test's end, at which package testing would panic.
type output struct {
	mu sync.Mutex
	to io.Writer
}

func (o *output) Write(line []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.to.Write(line)
}

func (o *output) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.to = io.Discard
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("workertest: %v", err)
	}
}
