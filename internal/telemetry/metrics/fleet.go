package metrics

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/store/deps"
)

const (
	// readLimit and countLimit together stay under Prometheus's default of 10s for a scrape.
	readLimit  = 5 * time.Second
	countLimit = 4 * time.Second
)

// fleet reads its gauges from the servers at each scrape, so they are right with no worker alive.
type fleet struct {
	operator *operator.Client
	deps     *deps.Deps
	signals  Signals
	report   func(error)

	// mu lets one scrape at a time reach the servers, since /metrics needs no token.
	mu   sync.Mutex
	dead deadCounter
}

// NewFleet returns the handler of a namespace's gauges. report gets the reason when they cannot be read.
func NewFleet(c *operator.Client, d *deps.Deps, signals Signals, report func(error)) http.Handler {
	return &fleet{operator: c, deps: d, signals: signals, report: report}
}

func (f *fleet) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// A registry for each scrape drops the series of whatever no longer exists.
	registry := newRegistry()
	registry.MustRegister(f.signals.counts)
	g := gauges{promauto.With(registry)}
	up := g.vec("cairn_fleet_up", "1 if NATS and Redis could be read. At 0 the fleet's other gauges are absent.").WithLabelValues()
	if s, err := f.read(r.Context()); err != nil {
		f.report(err)
	} else {
		up.Set(1)
		now := time.Now()
		g.queues(s.queues, now)
		g.deadLetters(s.dead, now)
		g.dependencies(s.gates)
		g.turns(s.queues, s.tenants)
		g.schedules(s.schedules)
		g.tasks(s.tasks, now)
		if m := f.operator.Store.Memory(r.Context()); m.Limit > 0 {
			g.vec("cairn_redis_memory_ratio", "The share of maxmemory that the fullest Redis primary uses. Over 0.8, new jobs wait in NATS.").
				WithLabelValues().Set(float64(m.Used) / float64(m.Limit))
		}
	}
	handler(registry).ServeHTTP(w, r)
}

type snapshot struct {
	queues []operator.QueueStats
	gates  []deps.Status
	dead   deadKinds

	tenants   []operator.TenantStats
	schedules scheduleHealth
	tasks     []operator.TaskStats
}

func (f *fleet) read(scrape context.Context) (s snapshot, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.operator.Conn.IsConnected() {
		return s, nats.ErrDisconnected // the client would hold the request until its time ran out
	}
	ctx, cancel := context.WithTimeout(scrape, readLimit)
	defer cancel()
	if s.queues, err = f.operator.Stats(ctx); err != nil {
		return s, err
	}
	if s.gates, err = f.deps.List(ctx); err != nil {
		return s, err
	}
	if s.tenants, err = f.operator.Tenants(ctx, ""); err != nil {
		return s, err
	}
	if s.tasks, err = f.operator.Tasks(ctx); err != nil {
		return s, err
	}
	if s.schedules, err = readSchedules(ctx, f.operator.Store); err != nil {
		return s, err
	}
	ctx, cancel = context.WithTimeout(scrape, countLimit)
	defer cancel()
	if s.dead, err = f.dead.count(ctx, f.operator); err != nil {
		return s, fmt.Errorf("stream %s: %w", f.operator.Namespace.DeadStream(), err)
	}
	return s, nil
}

type gauges struct{ promauto.Factory }

func (g gauges) vec(name, help string, labels ...string) *prometheus.GaugeVec {
	return g.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels)
}

func queueLabel(q operator.QueueStats) string {
	if !q.HasConsumer {
		return other // any producer can make one of these up
	}
	return q.Queue
}

func (g gauges) queues(all []operator.QueueStats, now time.Time) {
	var (
		demand  = g.vec("cairn_queue_demand", "Jobs that a worker could be busy with now: ready, running or due.", "queue")
		jobs    = g.vec("cairn_queue_jobs", "Unfinished jobs.", "queue", "status")
		workers = g.vec("cairn_queue_workers", "Live workers.", "queue")
		paused  = g.vec("cairn_queue_paused", "1 if an operator has paused the queue.", "queue")
		missing = g.vec("cairn_queue_missing_graphs", "Graphs that have jobs here, and that no live worker of the queue has.", "queue")
		age     = g.vec("cairn_queue_oldest_ready_seconds", "The age of the oldest job that no worker has fetched, or 0.", "queue")
	)
	oldest := map[string]time.Duration{}
	for _, q := range all {
		name := queueLabel(q)
		demand.WithLabelValues(name).Add(float64(q.Demand))
		workers.WithLabelValues(name).Add(float64(q.Workers))
		missing.WithLabelValues(name).Add(float64(len(q.MissingGraphs)))
		for status, count := range map[string]int64{
			"ready": q.Ready, "running": q.Running, "waiting": q.Waiting, "paused": q.Paused, "dead": q.Dead,
		} {
			jobs.WithLabelValues(name, status).Add(float64(count))
		}
		if isPaused := paused.WithLabelValues(name); q.QueuePaused {
			isPaused.Set(1)
		}
		if !q.OldestReady.IsZero() {
			oldest[name] = max(oldest[name], now.Sub(q.OldestReady))
		}
		age.WithLabelValues(name).Set(oldest[name].Seconds())
	}
}

func (g gauges) tasks(all []operator.TaskStats, now time.Time) {
	var (
		demand = g.vec("cairn_task_demand", "Tasks that a taker could be busy with now: ready or running.", "task")
		tasks  = g.vec("cairn_tasks", "Unfinished tasks.", "task", "status")
		age    = g.vec("cairn_task_oldest_ready_seconds", "For how long the oldest ready task has waited for a taker, or 0.", "task")
	)
	for _, t := range all {
		if !t.Offered { // any taker can make one of these up
			continue
		}
		demand.WithLabelValues(t.Task).Set(float64(t.Demand))
		for status, count := range map[string]int64{"ready": t.Ready, "running": t.Running, "held": t.Held} {
			tasks.WithLabelValues(t.Task, status).Set(float64(count))
		}
		age.WithLabelValues(t.Task).Set(max(now.Sub(cmp.Or(t.OldestReady, now)), 0).Seconds())
	}
}

func (g gauges) deadLetters(kinds deadKinds, now time.Time) {
	count := g.vec("cairn_dead_letters", "Entries in the dead-letter stream.", "queue", "class")
	age := g.vec("cairn_dead_letter_oldest_seconds", "The age of the oldest entry in the dead-letter stream.", "queue", "class")
	for kind, entries := range kinds {
		count.WithLabelValues(kind.queue, kind.class).Set(float64(entries.count))
		age.WithLabelValues(kind.queue, kind.class).Set(max(now.Sub(entries.oldest), 0).Seconds())
	}
}

// dependencies counts gates and does not name them: a `per` value comes from a job's state.
func (g gauges) dependencies(all []deps.Status) {
	gates := g.vec("cairn_dependency_gates", "A dependency's breakers by state: one, or one for each value of its per.", "dependency", "state")
	calls := g.vec("cairn_dependency_calls", "Calls to a dependency that are in flight.", "dependency")
	for _, gate := range all {
		gates.WithLabelValues(gate.Name, string(gate.State)).Inc()
		calls.WithLabelValues(gate.Name).Add(float64(gate.InFlight))
	}
}
