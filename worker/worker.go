// Package worker runs graphs on jobs from NATS JetStream, with checkpoints in Redis.
//
// [Main] is a whole worker program around your graphs. [New] gives a worker to
// run inside a program of your own.
package worker

// A job's path from message to ack is pull.go, job.go, run.go and then result.go.

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/internal/base/inflight"
	"github.com/cairn/cairn/internal/cli/launch"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/handover"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/store/deps"
	"github.com/cairn/cairn/internal/takers"
	"github.com/cairn/cairn/internal/telemetry/metrics"
	"github.com/cairn/cairn/internal/telemetry/tracing"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
)

// handBackLimit is the time beyond Config.Drain for handing jobs back.
const handBackLimit = 2 * time.Second

// Worker runs jobs.
type Worker struct {
	config    Config
	id        string
	program   string
	graphs    graph.Registry
	subgraphs map[*graph.Graph]map[string]int // see store.Meta
	handover  *handover.Client
	store     *store.Store // waits out outages, unlike handover's
	dead      *deadletter.Client
	gate      *deps.Gate
	sweeper   *handover.Sweeper
	courier   *handover.Courier
	takers    *takers.Service
	producer  *jobs.Client // of child jobs
	memory    *inflight.Budget
	admission *admission
	admits    bool // one of its graphs does
	log       zerolog.Logger
	// outageLog is for errors that repeat for as long as a server is down.
	outageLog zerolog.Logger
	memoryLog zerolog.Logger
	laneLog   zerolog.Logger
	tracer    trace.Tracer
	// metrics is nil, and counts nothing, until Handler is called.
	metrics atomic.Pointer[metrics.Worker]

	// A shutdown has three stages. Nothing new starts once draining is closed,
	// nodes are cut off when running ends, and the servers are given up when storing ends.
	draining chan struct{}
	reason   error                   // for the drain; set before draining is closed
	stop     context.CancelCauseFunc // begins the drain
	pulling  context.Context         // ends as the drain begins
	running  context.Context
	storing  context.Context
	values   context.Context // never ends
	reload   launch.Reload

	jobs      sync.WaitGroup
	held      heldJobs
	claiming  claimOrder
	runners   runners
	isolation *isolation
	peers     peers
	watched   watchList
	streamed  streamed
	started   atomic.Bool
	consumers atomic.Int64 // queues whose consumer is known to exist
	abandoned atomic.Int64 // tries that ignored their context and still run
	lastBeat  atomic.Pointer[time.Time]
	// wakeRefused is when NATS last had no room for a wake-up.
	wakeRefused atomic.Pointer[time.Time]
	// ackWait is the shortest of the consumers', which heartbeats must outpace.
	ackWait atomic.Int64
}

// New checks the settings and the graphs. Versions of one graph may stand side by side.
func New(config Config, graphs ...pipeline.AnyGraph) (*Worker, error) {
	config = config.withDefaults()
	if err := config.validate(); err != nil {
		return nil, err
	}
	if len(graphs) == 0 {
		return nil, errors.New("a worker needs at least one graph")
	}
	host, _ := os.Hostname() // only a label
	w := &Worker{
		config: config, id: host + "-" + rand.Text()[:6], program: program(), graphs: graph.Registry{},
		log: *config.Logger, draining: make(chan struct{}), isolation: newIsolation(), tracer: tracing.Tracer(),
	}
	w.outageLog = w.log.Sample(&zerolog.BurstSampler{Burst: 2, Period: 5 * time.Second})
	w.memoryLog = w.log.Sample(&zerolog.BurstSampler{Burst: 1, Period: time.Minute})
	w.laneLog = w.log.Sample(&zerolog.BurstSampler{Burst: 1, Period: time.Minute})
	w.admission = &admission{w: w, takers: map[wire.Lane]*taker{}, applied: make(chan struct{}, 1), frontiers: map[string]*frontier{}}
	w.peers.quickTurns = rate.NewLimiter(quickTurnsPerSecond, quickTurnsPerSecond)
	w.ackWait.Store(int64(config.Lease))
	for _, source := range graphs {
		g, err := graph.Build(source)
		if err == nil {
			err = w.graphs.Add(g)
		}
		if err != nil {
			return nil, err
		}
	}
	w.subgraphs = map[*graph.Graph]map[string]int{}
	for _, g := range w.graphs.All() {
		w.subgraphs[g], w.admits = w.graphs.SubgraphVersions(g), w.admits || g.Admits()
	}
	var err error
	if w.handover, err = handover.New(config.NATS, config.Redis, config.Namespace, config.Domain); err != nil {
		return nil, err
	}
	if w.dead, err = deadletter.NewClientWithDomain(config.NATS, config.Redis, config.Namespace, config.Domain); err != nil {
		return nil, err
	}
	w.store = store.New(config.Redis, w.handover.Namespace, store.Options{
		SyncReplicas: config.SyncReplicas, SetsFloor: true, SyncLog: config.SyncLog, OnReady: w.admission.ready,
		OnOutage: func(err error) { w.outageLog.Warn().Err(err).Msg(store.Outage(err) + "; jobs wait for it") },
		OnReplicaLost: func(addr string) {
			w.log.Warn().Str("replica", addr).Msg("a Redis replica is down or behind, and no longer counts")
		},
	})
	if w.producer, err = jobs.NewClientWithDomain(config.NATS, config.Namespace, config.Domain); err != nil {
		return nil, err
	}
	w.courier = &handover.Courier{
		Mail: handover.Mail{Client: w.handover, Store: w.store}, Log: w.log, Count: func(f handover.Fate) { w.metrics.Load().Signal(f) },
		Limits: store.MailLimits{Lifetime: config.SignalLifetime, Signals: config.MailboxSignals, Bytes: config.MailboxBytes},
	}
	w.takers = takers.New(w.handover, func(err error) { w.outageLog.Warn().Err(err).Msg("cannot serve tasks") })
	w.sweeper = w.handover.NewSweeper(config.Retention)
	w.memory = inflight.NewBudget(cmp.Or(config.InFlightBytes, inflight.MemoryLimit()/2))
	w.gate = deps.NewGate(w.store, w.handover.Namespace, config.Lease, mathrand.Float64)
	return w, nil
}

// Run works until ctx ends, and then drains: running nodes get Config.Drain to
// finish, and every job is handed back with no attempt spent. It rides out
// outages of either server, and returns an error that waiting would not fix, such as a
// missing permission, or [ErrDataLoss]. It returns nil after a drain, and can be called once.
func (w *Worker) Run(ctx context.Context) error {
	if w.started.Swap(true) {
		return errors.New("the worker has run already")
	}
	if err := w.preflight(ctx); ctx.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}
	ctx, w.stop = context.WithCancelCause(ctx)
	defer w.stop(nil)
	w.pulling, w.reload = ctx, launch.ReloadOf(ctx)
	var cutOff, giveUp context.CancelCauseFunc
	w.storing, giveUp = context.WithCancelCause(context.WithoutCancel(ctx))
	w.running, cutOff = context.WithCancelCause(w.storing)
	defer giveUp(errShutdown)
	defer w.runners.stop()
	w.values = context.WithoutCancel(ctx)
	context.AfterFunc(w.running, func() {
		for _, j := range w.held.all() {
			j.stop(context.Cause(w.running))
		}
	})

	stopListening, err := w.listen()
	if err != nil {
		cutOff(err)
		return err
	}
	var pulls sync.WaitGroup
	w.startQueues(ctx, &pulls)
	pulls.Go(func() { w.courier.Run(ctx) })
	pulls.Go(func() { w.handover.FireSchedules(ctx, w.log) })
	pulls.Go(func() { w.takers.Sweep(ctx, false) })
	go w.heartbeat()
	go w.repair(ctx)
	go w.announce(ctx)
	pulls.Go(func() {
		w.dead.CarryOn(ctx, func(err error) { w.outageLog.Warn().Err(err).Msg("cannot carry a rollout on") })
	})
	go w.store.WatchReplicas(ctx)
	w.lifeLine(len(w.reload.Earlier) > 0).Str("worker", w.id).Strs("queues", w.config.Queues).Int("graphs", len(w.graphs)).
		Int("concurrency", w.config.Concurrency).Msg("worker started")

	<-ctx.Done()
	w.reason = context.Cause(ctx)
	close(w.draining)
	w.lifeLine(w.replaced()).Str("reason", w.reason.Error()).Int("jobs", w.held.count()).Msg("draining")
	if w.replaced() {
		w.makeWay(func() { pulls.Wait(); w.jobs.Wait() })
	}
	defer time.AfterFunc(w.config.Drain, func() { cutOff(errShutdown) }).Stop()
	defer time.AfterFunc(w.config.Drain+handBackLimit, func() { giveUp(errShutdown) }).Stop()
	w.within(func() {
		pulls.Wait()
		w.jobs.Wait()
		stopListening()
		w.withdraw()
	})
	w.lifeLine(w.replaced()).Msg("worker stopped")
	if broken, ok := errors.AsType[*fatal](context.Cause(ctx)); ok {
		return broken.error
	}
	return nil
}

// startQueues pulls each lane's messages and takes its tickets, until ctx ends.
func (w *Worker) startQueues(ctx context.Context, pulls *sync.WaitGroup) {
	var lanes []*lane
	for _, name := range w.config.Queues {
		q := newQueue(w, name)
		for _, lane := range wire.Lanes(name) {
			lanes, w.admission.takers[lane] = append(lanes, q.lane(lane)), q.taker(lane)
		}
		w.admission.takers[wire.ClosingLane(name)] = q.taker(wire.ClosingLane(name))
	}
	for _, l := range lanes {
		pulls.Go(func() {
			if err := l.pull(ctx); err != nil {
				w.stop(&fatal{err})
			}
		})
	}
	for _, t := range w.admission.takers {
		pulls.Go(func() { t.run(ctx) })
	}
	pulls.Go(func() { w.admission.watch(ctx) })
}

var errShutdown = errors.New("the worker is shutting down")

// fatal is an error that no waiting will mend.
type fatal struct{ error }

// stopIfLasting ends the worker for an error from Redis that no waiting will mend, and reports whether
// it did. Its jobs stay as they are, for a worker that Redis serves.
func (w *Worker) stopIfLasting(id string, err error) bool {
	lasting := errors.Is(err, store.ErrDenied) || errors.Is(err, store.ErrScript) || errors.Is(err, store.ErrWrongMode)
	if lasting && id == "" {
		w.stop(&fatal{err})
	} else if lasting {
		w.stop(&fatal{fmt.Errorf("job %q: %w", id, err)})
	}
	return lasting
}

// within waits for work, but not past the end of the drain: a write to a hung server cannot be cancelled.
func (w *Worker) within(work func()) {
	done := make(chan struct{})
	go func() { defer close(done); work() }()
	select {
	case <-done:
	case <-w.storing.Done():
	}
}

// listen answers producers and takers, and takes the notices that all workers get.
func (w *Worker) listen() (stop func(), err error) {
	ns, conn := w.handover.Namespace, w.config.NATS
	producers := operator.Client{Client: w.handover}
	stopServing, err := producers.ServeProducers(func(err error) { w.outageLog.Warn().Err(err).Msg("could not answer a producer") })
	if err != nil {
		return nil, fmt.Errorf("serving %s: %w", ns.API("*"), err)
	}
	stopTakers, err := w.takers.ServeNATS()
	if err != nil {
		stopServing()
		return nil, err
	}
	cancels, errCancels := conn.Subscribe(ns.CancelNotice(), func(m *nats.Msg) { w.noticeCancel(string(m.Data)) })
	watches, errWatches := conn.Subscribe(ns.WatchNotice(), w.noticeWatch)
	// These fail only on a closed connection, which has no subscriptions left.
	stop = func() { stopServing(); stopTakers(); _, _ = cancels.Unsubscribe(), watches.Unsubscribe() }
	if err := errors.Join(errCancels, errWatches); err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}

func (w *Worker) isDraining() bool {
	select {
	case <-w.draining:
		return true
	default:
		return false
	}
}
