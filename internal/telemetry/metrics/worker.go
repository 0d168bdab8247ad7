// Package metrics is what Prometheus scrapes: each worker's own counts, and the
// fleet's gauges on `cairn serve`.
//
// Every label takes its values from a closed list or from the deployed graphs
// and queues, so that no producer can add series without end.
package metrics

import (
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/handover"
	"github.com/cairn/cairn/jobs"
)

// other stands for the names that are no label. No graph or queue can have it.
const other = "(other)"

// From a node that only computes to a model call or a backlog.
var (
	nodeBuckets = []float64{.001, .005, .025, .1, .25, 1, 2.5, 10, 30, 120, 600}
	waitBuckets = []float64{.005, .025, .1, .5, 2.5, 10, 30, 120, 600, 3600}
)

// Subject is the worker that is measured.
type Subject struct {
	Queues []string
	Graphs graph.Registry
	Slots  int
	// These are read at each scrape.
	Running, Abandoned, InFlightBytes, MemoryWaits func() int
}

// Worker counts what one worker does. A nil Worker counts nothing.
type Worker struct {
	http.Handler
	graphs graph.Registry

	jobs, dead, retries, failures *prometheus.CounterVec
	skipped, inDoubt, handedBack  *prometheus.CounterVec
	ignored, modelCalls, tokens   *prometheus.CounterVec
	signals                       Signals
	leasesLost, takeovers         prometheus.Counter
	nodeTime, queueWait           *prometheus.HistogramVec
}

// NewWorker returns a worker's metrics, with those of the Go runtime and the process.
func NewWorker(s Subject) *Worker {
	registry := newRegistry()
	with := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
		return with.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
	}
	gauge := func(name, help string, read func() int) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(read()) })
	}
	m := &Worker{
		Handler: handler(registry), graphs: s.Graphs,

		jobs:       counter("cairn_jobs_total", "Jobs that this worker ended.", "queue", "graph", "outcome"),
		dead:       counter("cairn_jobs_dead_total", "Jobs that this worker dead-lettered.", "graph", "class"),
		retries:    counter("cairn_retries_total", "Failed tries that will be tried again.", "graph", "class"),
		failures:   counter("cairn_node_failures_total", "Tries that failed, whether or not they are retried.", "graph", "node", "class"),
		skipped:    counter("cairn_effects_skipped_total", "Effects whose recorded result was used in place of a call.", "graph"),
		inDoubt:    counter("cairn_effects_in_doubt_total", "Effects found to have no known outcome.", "graph"),
		handedBack: counter("cairn_jobs_handed_back_total", "Jobs given up in a drain or for want of their graph.", "graph"),
		ignored:    counter("cairn_inputs_ignored_total", "Messages that were dropped because their id belongs to a job with another input.", "graph"),
		modelCalls: counter("cairn_model_calls_total", "Calls to models that were billed or may have been, by whether the provider reported their tokens.", "graph", "model", "tokens"),
		tokens:     counter("cairn_model_tokens_total", "Tokens that providers reported. No token is of two kinds.", "graph", "model", "kind"),
		leasesLost: counter("cairn_leases_lost_total", "Jobs whose lease this worker lost while it ran them.").WithLabelValues(),
		takeovers:  counter("cairn_takeovers_total", "Jobs taken over after another worker's lease ran out.").WithLabelValues(),
		nodeTime:   histogram("cairn_node_duration_seconds", "How long tries ran, until they succeeded or failed.", nodeBuckets, "graph", "node"),
		queueWait:  histogram("cairn_queue_wait_seconds", "From when a job could first start until it did.", waitBuckets, "queue"),
	}
	m.signals = NewSignals()
	registry.MustRegister(m.signals.counts)
	gauge("cairn_worker_slots", "Jobs that this worker can run at once.", func() int { return s.Slots })
	gauge("cairn_worker_running_jobs", "Jobs whose lease this worker holds.", s.Running)
	gauge("cairn_worker_abandoned_tries", "Tries that ignored their context and still run.", s.Abandoned)
	gauge("cairn_worker_inflight_bytes", "The memory that large jobs take, as the worker estimates it.", s.InFlightBytes)
	gauge("cairn_worker_memory_waits", "Jobs and tries that wait for memory.", s.MemoryWaits)

	// rate() misses the first event of a series that did not start at zero.
	for graph := range s.Graphs {
		m.skipped.WithLabelValues(graph)
		m.inDoubt.WithLabelValues(graph)
		m.handedBack.WithLabelValues(graph)
		m.ignored.WithLabelValues(graph)
		for _, queue := range s.Queues {
			m.jobs.WithLabelValues(queue, graph, string(jobs.Succeeded))
			m.jobs.WithLabelValues(queue, graph, string(jobs.Dead))
		}
	}
	return m
}

func newRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

func handler(registry *prometheus.Registry) http.Handler {
	// A gzip writer would hold a megabyte to save a few kilobytes.
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true})
}

// Event counts an event of a job that came from one of the worker's queues.
func (m *Worker) Event(queue string, e events.Event) {
	if m == nil {
		return
	}
	graph := e.Graph
	if m.graphs[graph] == nil {
		graph = other
	}
	switch e.Kind {
	case events.JobEnded:
		m.jobs.WithLabelValues(queue, graph, e.Status).Inc()
		if e.Status == string(jobs.Dead) {
			m.dead.WithLabelValues(graph, classLabel(e.Class)).Inc()
		}
	case events.Retry:
		m.retries.WithLabelValues(graph, classLabel(e.Class)).Inc()
	case events.EffectSkipped:
		m.skipped.WithLabelValues(graph).Inc()
	case events.EffectInDoubt:
		m.inDoubt.WithLabelValues(graph).Inc()
	case events.HandedBack:
		m.handedBack.WithLabelValues(graph).Inc()
	case events.InputIgnored:
		m.ignored.WithLabelValues(graph).Inc()
	case events.TakenOver:
		m.takeovers.Inc()
	}
}

func classLabel(class failure.Class) string {
	if !slices.Contains(failure.Classes(), class) {
		class = failure.Unclassified
	}
	return string(class)
}

// Tried records a try that succeeded, or that failed with a class.
func (m *Worker) Tried(t *graph.Try, took time.Duration, class failure.Class) {
	if m == nil {
		return
	}
	// A node counts under its own graph: the path to it varies with the job.
	node := t.NodeName
	if !t.Routing {
		m.nodeTime.WithLabelValues(t.Graph.Name, node).Observe(took.Seconds())
	}
	if class != "" {
		m.failures.WithLabelValues(t.Graph.Name, node, classLabel(class)).Inc()
	}
}

// Billed counts a call to a model, made for a job of the named graph.
func (m *Worker) Billed(name string, b graph.Bill) {
	if m == nil {
		return
	}
	t, known := b.Tokens, "reported"
	if !b.Reported {
		known = "unreported"
	}
	m.modelCalls.WithLabelValues(name, b.Asked, known).Inc()
	for kind, count := range map[string]int{"uncached_input": t.Input - t.Cached - t.CacheWritten, "cached": t.Cached, "cache_written": t.CacheWritten, "output": t.Output} {
		m.tokens.WithLabelValues(name, b.Asked, kind).Add(float64(max(count, 0)))
	}
}

// Started records how long a new job waited for a worker.
func (m *Worker) Started(queue string, waited time.Duration) {
	if m != nil {
		m.queueWait.WithLabelValues(queue).Observe(max(waited, 0).Seconds()) // the two ends are on different clocks
	}
}

// Signal counts a signal.
func (m *Worker) Signal(f handover.Fate) {
	if m != nil {
		m.signals.Count(f)
	}
}

// LeaseLost counts a job that was taken from this worker.
func (m *Worker) LeaseLost() {
	if m != nil {
		m.leasesLost.Inc()
	}
}
