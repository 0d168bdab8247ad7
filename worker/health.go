package worker

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/cairn/cairn/internal/telemetry/metrics"
)

// Handler serves /healthz, /readyz and /metrics. The worker counts nothing until it is first called.
//
// Liveness depends on the worker's own loops and never on a server, since a
// restart does not fix an outage. Readiness depends on both servers and the drain.
func (w *Worker) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /healthz", probe(w.live))
	mux.Handle("GET /readyz", probe(w.ready))
	w.metrics.CompareAndSwap(nil, metrics.NewWorker(metrics.Subject{
		Queues: w.config.Queues, Graphs: w.graphs, Slots: w.config.Concurrency * len(w.config.Queues),
		Running: w.held.count, Abandoned: func() int { return int(w.abandoned.Load()) },
		InFlightBytes: func() int { used, _ := w.memory.Used(); return used },
		MemoryWaits:   func() int { _, waiting := w.memory.Used(); return waiting },
	}))
	mux.Handle("GET /metrics", w.metrics.Load())
	return mux
}

func probe(check func(context.Context) error) http.HandlerFunc {
	return func(rw http.ResponseWriter, r *http.Request) {
		if err := check(r.Context()); err != nil {
			http.Error(rw, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(rw, "ok")
	}
}

func (w *Worker) live(context.Context) error {
	if n := w.abandoned.Load(); n >= int64(max(w.config.Concurrency, 4)) {
		return fmt.Errorf("%d nodes have ignored their time limit and are still running", n)
	}
	// Longer than a heartbeat can wait on either server: nats.go gives up a write after a minute.
	if beat := w.lastBeat.Load(); beat != nil && time.Since(*beat) > w.config.Lease+3*time.Minute {
		return fmt.Errorf("no heartbeat for %s", time.Since(*beat).Round(time.Second))
	}
	return nil
}

var errNotPulling = errors.New("not pulling from JetStream")

func (w *Worker) ready(ctx context.Context) error {
	switch {
	case w.isDraining():
		return errors.New("draining")
	case !w.config.NATS.IsConnected():
		return errors.New("NATS is unreachable")
	case w.consumers.Load() < int64(len(w.config.Queues)):
		return errNotPulling
	}
	ctx, cancel := context.WithTimeout(ctx, 900*time.Millisecond) // under a probe's default timeout
	defer cancel()
	if w.config.Redis.Ping(ctx).Err() != nil {
		return errors.New("Redis is unreachable") //nolint:staticcheck // a name
	}
	return nil
}
