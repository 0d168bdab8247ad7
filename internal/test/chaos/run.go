//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/test/topology"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

// patience is how long a run waits while no call reaches the provider.
const patience = time.Minute

var errStalled = errors.New("calls have stopped reaching the provider")

// run is a plan under way.
type run struct {
	plan
	random      *rand.Rand
	fleet       *fleet
	provider    *provider
	producer    *jobs.Client
	operator    *operator.Client
	redisClient redis.UniversalClient
	// cancels has the jobs that an operator has tried to cancel.
	cancels map[int]bool
	// found has the violations that show during the run, and leave no evidence for the judge.
	found []violation
	taken atomic.Int64 // the calls that takers have made
}

func (p plan) run(ctx context.Context, dir string, progress io.Writer) (*verdict, error) {
	r := &run{plan: p, cancels: map[int]bool{}, random: rand.New(rand.NewPCG(p.seed, 0)), provider: &provider{log: make([][]call, p.jobs)}}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	r.provider.webhook = func(job int) { go r.signal(ctx, job) }
	server := httptest.NewServer(r.provider)
	defer server.Close()
	log, err := os.Create(filepath.Join(dir, "workers.log"))
	if err != nil {
		return nil, err
	}
	defer log.Close() //nolint:errcheck // only the children write to it
	r.fleet = &fleet{role: role{Provider: server.URL, Lease: p.lease}, log: log}
	defer r.fleet.stop()
	if err := r.fleet.start(ctx, p, dir); err != nil {
		return nil, err
	}
	conn, client, err := r.fleet.role.connect()
	if err != nil {
		return nil, err
	}
	defer func() { conn.Close(); _ = client.Close() }()
	var errProducer error
	r.redisClient = client
	r.producer, errProducer = jobs.NewClient(conn, "")
	if r.operator, err = operator.New(conn, client, ""); err != nil || errProducer != nil {
		return nil, errors.Join(err, errProducer)
	}

	for range 4 {
		go r.take(ctx, server.URL)
	}

	v, began := &verdict{dealt: map[fault]int{}}, time.Now()
	if err := r.storm(ctx, v.dealt, progress); err != nil {
		return nil, err
	}
	if err := r.heal(ctx); err != nil {
		return nil, err
	}
	ticks, err := r.stopClock(ctx)
	if err != nil {
		return nil, err
	}
	// After a stall, the verdict names the jobs that were left behind.
	if err := r.await(ctx, r.linger, func() bool { return r.settled(ctx) }); err != nil && !errors.Is(err, errStalled) {
		return nil, err
	}
	v.took, v.taken = time.Since(began), int(r.taken.Load())
	r.judgeClock(ctx, v, ticks)
	return v, r.judge(ctx, v)
}

// storm gives each fault a share of the jobs, and strikes while that share is running.
func (r *run) storm(ctx context.Context, dealt map[fault]int, progress io.Writer) error {
	hand := slices.Clone(r.deck)
	for i := range r.faults {
		if i%len(hand) == 0 {
			r.random.Shuffle(len(hand), func(a, b int) { hand[a], hand[b] = hand[b], hand[a] })
		}
		next := hand[i%len(hand)]
		from, to := i*r.jobs/r.faults, (i+1)*r.jobs/r.faults
		if err := r.deal(ctx, next, from, to); err != nil {
			return fmt.Errorf("fault %d (%s): %w", i+1, next, err)
		}
		if dealt[next]++; (i+1)%len(hand) == 0 {
			fmt.Fprintf(progress, "%d faults, %d jobs enqueued\n", i+1, to)
		}
	}
	return nil
}

// deal runs a share of the jobs through one fault.
func (r *run) deal(ctx context.Context, f fault, from, to int) error {
	burst := to
	if f.hitsServer() && (r.redis != topology.Single || r.nats != topology.Single) {
		if err := r.heal(ctx); err != nil {
			return err
		}
		// A burst is over long before a failover is, so half of the jobs are held back for that time.
		burst -= (to - from) / 2
	}
	if err := r.await(ctx, patience, func() bool { return len(r.fleet.awake()) > 1 }); err != nil {
		return err
	}
	// No job can start in a slot that is half moved, and quick ones are gone before it is.
	// Slow refusals leave jobs that began before the move, and are put off in the midst of it.
	r.provider.overloaded.Store(f == reshard)
	defer r.provider.overloaded.Store(false)
	if f == cancelJobs {
		r.cancelInMidCharge(ctx, from, to)
	}
	if err := r.enqueue(ctx, from, burst); err != nil {
		return err
	}
	moment := from + r.random.IntN(burst-from)
	// A job that never ends holds up the rest of its line. The run goes on, so that the verdict can name it.
	if err := r.await(ctx, r.linger, func() bool { started, _, _ := r.provider.progress(); return started > moment }); errors.Is(err, errStalled) {
		r.found = append(r.found, violation{stalled, fmt.Sprintf("no call for %s, with %d jobs enqueued", r.linger, burst)})
	} else if err != nil {
		return err
	}
	over, fed := make(chan struct{}), make(chan error)
	go func() { fed <- r.trickle(ctx, burst, to, over) }()
	err := r.strike(ctx, f, r.random.Float64())
	close(over)
	return errors.Join(err, <-fed)
}

func (p plan) outage(share float64) time.Duration {
	return time.Duration(share * 1.5 * float64(p.lease))
}

// strike deals a fault. share, from 0 to 1, sets how long it lasts.
func (r *run) strike(ctx context.Context, f fault, share float64) error {
	// The worker that called last is sure to be busy.
	_, _, latest := r.provider.progress()
	awake := r.fleet.awake()
	victim := awake[max(slices.IndexFunc(awake, func(w *process) bool { return w.name == latest }), 0)]
	switch f {
	case killWorker:
		return r.fleet.replace(victim)
	case freezeWorker:
		return r.fleet.freeze(victim, r.lease*3/2+r.outage(share))
	case drainWorker:
		return r.fleet.drain(victim)
	case deploy:
		return r.fleet.deploy()
	case cancelJobs:
		r.cancel(ctx)
		return nil
	default:
		return r.strikeServer(ctx, f, share)
	}
}

// cancel cancels the jobs that called last, which are the ones with calls under way.
func (r *run) cancel(ctx context.Context) {
	var requests sync.WaitGroup
	for _, job := range r.provider.lastCallers() {
		r.cancels[job] = true
		// It is refused for a job that has ended, and may fail while a server is still coming back. The judge goes by the job's status.
		requests.Go(func() { _, _ = r.operator.Cancel(ctx, jobID(job), "chaos") })
	}
	requests.Wait()
}

// cancelInMidCharge dooms one in five of a share's sagas, since the last calls may all be of jobs that have yet to charge.
func (r *run) cancelInMidCharge(ctx context.Context, from, to int) {
	for job := from; job < to; job++ {
		if isSaga(job) && job%5 == 0 {
			r.cancels[job] = true
			r.provider.duringCharge.Store(job, func() { _, _ = r.operator.Cancel(ctx, jobID(job), "chaos") })
		}
	}
}

func (r *run) settled(ctx context.Context) bool {
	if len(r.fleet.awake()) < r.workers {
		return false // what a worker does on thawing is part of the trial
	}
	time.Sleep(r.lease / 4)
	stream, errStream := r.operator.JS.Stream(ctx, r.operator.Namespace.JobsStream())
	counts, errCounts := r.operator.Store.Count(ctx, wire.DefaultQueue)
	return errStream == nil && errCounts == nil &&
		stream.CachedInfo().State.Msgs == 0 && counts.Queued+counts.Running+counts.Waiting+counts.Ending == 0
}

// await polls until done, unless no call reaches the provider for as long as limit.
func (r *run) await(ctx context.Context, limit time.Duration, done func() bool) error {
	for seen, moved := -1, time.Now(); !done(); time.Sleep(2 * time.Millisecond) {
		if _, calls, _ := r.provider.progress(); calls != seen {
			seen, moved = calls, time.Now()
		}
		if ctx.Err() != nil {
			return ctx.Err()
		} else if time.Since(moved) > limit {
			return errStalled
		}
	}
	return nil
}
