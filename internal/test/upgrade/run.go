//go:build unix

package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/test/topology"
	"github.com/cairn/cairn/jobs"
)

// patience bounds a wait for something that should happen soon.
const patience = time.Minute

//go:embed order.yaml
var graphFile []byte

// run is a plan under way.
type run struct {
	plan
	progress io.Writer
	releases [2]release // the old one first
	fleet    *fleet
	provider *provider
	producer *jobs.Client
	operator *operator.Client
	verdict  verdict
	// answering has the jobs whose questions are being answered, and unavailable those whose answers have had to be sent again.
	answering, unavailable sync.Map
	killed                 kill

	mu    sync.Mutex
	jobs  []enqueued
	stage string
}

// kill is the run's one SIGKILL.
type kill struct {
	worker string
	at     time.Time
}

func (p plan) run(ctx context.Context, dir string, progress io.Writer) (_ *verdict, err error) {
	r := &run{plan: p, progress: progress, provider: &provider{log: map[int][]call{}, callers: map[string]bool{}}}
	if r.releases[0], err = openRelease(ctx, "old", p.old, dir); err != nil {
		return nil, err
	} else if r.releases[1], err = openRelease(ctx, "new", p.next, dir); err != nil {
		return nil, err
	}
	nats, err := topology.StartNATS(ctx, dir, topology.Single)
	if err != nil {
		return nil, err
	}
	defer nats.Stop()
	redis, err := topology.StartRedis(ctx, dir, topology.Single)
	if err != nil {
		return nil, err
	}
	defer redis.Stop()
	conn, err := nats.Connect()
	if err != nil {
		return nil, err
	}
	client := redis.Client()
	defer func() { conn.Close(); _ = client.Close() }()
	if r.producer, err = jobs.NewClient(conn, ""); err != nil {
		return nil, err
	} else if r.operator, err = operator.New(conn, client, ""); err != nil {
		return nil, err
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	r.provider.charged = func(job int) {
		if _, begun := r.answering.LoadOrStore(job, true); !begun && kindOf(job) == asks {
			go r.answer(ctx, job)
		}
	}
	server := httptest.NewServer(r.provider)
	defer server.Close()
	graph := filepath.Join(dir, "order.yaml")
	if err := os.WriteFile(graph, graphFile, 0o600); err != nil {
		return nil, err
	}
	r.fleet = &fleet{
		dir: dir, flags: []string{"--graphs", graph, "--lease", p.lease.String()},
		env: append(inherited(), "NATS_URL="+nats.URL(), "REDIS_URL="+redis.URL(), "PROVIDER="+server.URL),
	}
	defer r.fleet.stop()
	return &r.verdict, r.play(ctx)
}

func (r *run) play(ctx context.Context) error {
	began, old, next := time.Now(), r.releases[0], r.releases[1]
	if err := r.fleet.do(ctx, nil, old, "cairn", "setup"); err != nil {
		return err
	}
	for range r.workers {
		if _, err := r.fleet.start(ctx, old); err != nil {
			return err
		}
	}
	r.enter(mix(r.workers, 0))
	rolled, failed := make(chan struct{}), make(chan error, 1)
	go func() { failed <- r.produce(ctx, rolled) }()
	err := r.roll(ctx)
	close(rolled)
	if err := errors.Join(err, <-failed); err != nil {
		return err
	}

	before, err := r.settle(ctx)
	if err != nil {
		return err
	}
	r.provider.repair()
	if err := r.resolve(ctx, before); err != nil {
		return err
	} else if err := r.fleet.do(ctx, nil, next, "cairn", "dlq", "replay", "--all", "--yes"); err != nil {
		return err
	}
	after, err := r.settle(ctx)
	if err != nil {
		return err
	}
	// Producers may be upgraded last, so an old one must be able to read a new job's record.
	if err := r.fleet.do(ctx, nil, old, "enqueue", "order", "--id", jobID(len(r.jobs)-1), "--wait", "--timeout", patience.String()); err != nil {
		return err
	}
	for job := range r.jobs {
		_, unavailable := r.unavailable.Load(job)
		r.verdict.weigh(evidence{job, r.jobs[job], r.provider.callsOf(job), before[job], after[job], unavailable}, r.killed)
	}
	r.verdict.took = time.Since(began)
	return r.checkStreams(ctx)
}

// roll follows CHANGELOG.md's steps while jobs come in.
func (r *run) roll(ctx context.Context) error {
	next := r.releases[1]
	if err := clock.Sleep(ctx, r.hold); err != nil {
		return err
	}
	for _, step := range [][]string{{"cairn", "doctor"}, {"cairn", "setup"}, append([]string{"worker", "--check"}, r.fleet.flags...)} {
		if err := r.fleet.do(ctx, nil, next, step[0], step[1:]...); err != nil {
			return err
		}
	}
	for i := range r.workers {
		signal := syscall.SIGTERM
		if i == r.workers-2 { // so that a worker of either release may take its jobs over
			signal = syscall.SIGKILL
		}
		if i == 0 { // the fleet is mixed from the start of its first new worker
			r.enter(mix(r.workers-1, 1))
		}
		if err := r.replace(ctx, next, signal); err != nil {
			return err
		} else if i > 0 {
			r.enter(mix(r.workers-i-1, i+1))
		}
		if err := clock.Sleep(ctx, r.hold); err != nil {
			return err
		}
	}
	if r.rollback {
		return r.rollBack(ctx)
	}
	return nil
}

func mix(old, next int) string { return fmt.Sprintf("%d old, %d new", old, next) }

// enter begins a stage, under which the jobs that are enqueued from now on are reported.
func (r *run) enter(stage string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stage = stage
	fmt.Fprintf(r.progress, "%d jobs enqueued; %s\n", len(r.jobs), stage)
}

// replace starts a worker, and once that works, stops the oldest in the midst of a call of each effect.
func (r *run) replace(ctx context.Context, with release, signal syscall.Signal) error {
	name, err := r.fleet.start(ctx, with)
	if err != nil {
		return err
	} else if err := await(ctx, "a call from "+name, func() bool { return r.provider.hasHeardFrom(name) }); err != nil {
		return err
	}
	victim := r.fleet.workers[0].name
	full, release := r.provider.hold(victim)
	defer release()
	if err := await(ctx, "calls from "+victim, full); err != nil {
		return err
	}
	if signal == syscall.SIGKILL {
		r.killed = kill{victim, time.Now()}
		return r.fleet.end(signal, func() {})
	}
	return r.fleet.end(signal, release)
}

// rollBack notes what the old release makes of the new one's jobs, and then upgrades again.
func (r *run) rollBack(ctx context.Context) error {
	replaceAll := func(with release) error {
		for range r.workers {
			if err := r.replace(ctx, with, syscall.SIGTERM); err != nil {
				return err
			}
		}
		return nil
	}
	r.enter("rolling back")
	if err := replaceAll(r.releases[0]); err != nil {
		return err
	}
	r.enter("rolled back")
	r.mu.Lock()
	earlier := len(r.jobs)
	r.mu.Unlock()
	if err := clock.Sleep(ctx, r.hold); err != nil {
		return err
	}
	records, err := r.read(ctx, make([]jobs.Record, earlier))
	if err != nil {
		return err
	}
	r.verdict.stranded = map[jobs.Status]int{}
	for _, record := range records {
		if !hasEnded(record) {
			r.verdict.stranded[record.Status]++
		}
	}
	for _, args := range [][]string{{"queue", "stats"}, {"job", "list", "--status", "succeeded"}, {"dlq", "list"}, {"dlq", "groups"}, {"dlq", "replay", "--all", "--dry-run"}} {
		if err := r.fleet.do(ctx, nil, r.releases[0], "cairn", args...); err != nil {
			r.verdict.refusals = append(r.verdict.refusals, err)
		}
	}
	r.enter("rolling forward")
	return replaceAll(r.releases[1])
}

func hasEnded(r jobs.Record) bool {
	return r.Status != "" && r.Status != jobs.Paused && r.Status.Settled()
}

// settle returns each job's record once all have ended or died, or else as it is when patience runs out.
func (r *run) settle(ctx context.Context) (records []jobs.Record, err error) {
	records = make([]jobs.Record, len(r.jobs))
	for limit := time.Now().Add(patience); ; {
		records, err = r.read(ctx, records)
		if err != nil || time.Now().After(limit) || !slices.ContainsFunc(records, func(r jobs.Record) bool { return !hasEnded(r) }) {
			return records, err
		} else if err := clock.Sleep(ctx, 500*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

// read brings up to date the records of the jobs that had not ended.
func (r *run) read(ctx context.Context, records []jobs.Record) ([]jobs.Record, error) {
	var reads errgroup.Group
	reads.SetLimit(64)
	for job := range records {
		if hasEnded(records[job]) {
			continue
		}
		reads.Go(func() (err error) {
			if records[job], err = r.operator.Get(ctx, jobID(job)); errors.Is(err, jobs.ErrUnknown) {
				return nil
			}
			return err
		})
	}
	return records, reads.Wait()
}

// resolve does what an operator does for a notice in doubt: look it up at the provider, and record the outcome.
func (r *run) resolve(ctx context.Context, records []jobs.Record) error {
	for job, record := range records {
		if !isInDoubt(record) {
			continue
		}
		outcome := []string{"--did-not-happen"}
		for _, c := range r.provider.callsOf(job) {
			if c.node == notify {
				outcome = []string{"--happened", "--result", fmt.Sprintf(`{"mark": %q}`, c.replyMark)}
			}
		}
		if err := r.fleet.do(ctx, nil, r.releases[1], "cairn", append([]string{"dlq", "resolve", jobID(job)}, outcome...)...); err != nil {
			return err
		}
	}
	return nil
}

func isInDoubt(r jobs.Record) bool {
	return r.Status == jobs.Dead && r.Failure != nil && r.Failure.Class == failure.InDoubt && r.Failure.Node == nodeNames[notify]
}

// checkStreams looks for messages and dead letters that outlive their jobs.
func (r *run) checkStreams(ctx context.Context) error {
	for _, name := range []string{r.operator.Namespace.JobsStream(), r.operator.Namespace.DeadStream()} {
		stream, err := r.operator.JS.Stream(ctx, name)
		if err != nil {
			return err
		}
		if await(ctx, "", func() bool { info, err := stream.Info(ctx); return err == nil && info.State.Msgs == 0 }) != nil {
			r.verdict.violations = append(r.verdict.violations, violation{leftOver, fmt.Sprintf("%s has %d", name, stream.CachedInfo().State.Msgs)})
		}
	}
	return ctx.Err()
}

func await(ctx context.Context, what string, done func() bool) error {
	for limit := time.Now().Add(patience); !done(); {
		if err := clock.Sleep(ctx, 10*time.Millisecond); err != nil {
			return err
		} else if time.Now().After(limit) {
			return fmt.Errorf("gave up waiting for %s", what)
		}
	}
	return nil
}
