package worker_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/handover"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/store/deps"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/worker"
)

// redisSpends is how far one of Redis's counters moves during work.
func (r *rig) redisSpends(counter string, work func()) int64 {
	client := r.Redis.Connect()
	read := func() int64 { return must(store.ReadInfo(client.Info(r.ctx, "stats"))).Number(counter) }
	before := read()
	work()
	return read() - before
}

const bytesRead = "total_net_output_bytes"

func TestWhoeverHasWaitedForTheRateStaysAtTheFront(t *testing.T) {
	r := newRig(t)
	gate := deps.NewGate(store.New(r.Redis.Connect(), "cairn", store.Options{}), "cairn", time.Minute, func() float64 { return 0 })
	enter := func(c graph.Caller) graph.Delay {
		permit, delay, err := gate.Enter(r.ctx, &graph.Dependency{Name: "bank", Rate: 1, RatePer: time.Minute}, "", c)
		if err != nil {
			t.Fatal(err)
		} else if permit != nil {
			permit.Leave(r.ctx, nil)
		}
		return delay
	}
	var last graph.Delay
	for range 5 {
		last = enter(graph.Caller{})
	}
	if early := enter(graph.Caller{InLine: true}); !last.InLine || last.For < 3*time.Minute || early.For > time.Minute {
		t.Errorf("the last in line waits %+v, and one who is early %+v", last, early)
	}
}

func TestARunReadsNoneOfItsJobsPast(t *testing.T) {
	r := newRig(t)
	const steps = 150
	g := pipeline.New[doc]("g", pipeline.KeepSteps())
	poll := g.Node("poll", func(ctx context.Context, d *doc) error {
		d.N++
		_, err := idempotency.Do(ctx, "poll", func(context.Context, string) (string, error) { return strings.Repeat("x", 1000), nil })
		return err
	})
	var turns atomic.Int64
	ask := func(name string) *pipeline.Node[doc] {
		return g.Node(name, func(ctx context.Context, _ *doc) error {
			turns.Add(1)
			_, err := pipeline.Ask(ctx, pipeline.Question[bool]{Text: "go on?"})
			return err
		})
	}
	first := ask("first")
	g.Start(poll)
	poll.When(func(d doc) bool { return d.N < steps }, poll).Else(first)
	first.Then(ask("second"))
	stop := r.start(worker.Config{}, g)
	r.enqueue("g", "j", doc{})
	r.settled("j", jobs.Paused)
	if read := r.redisSpends(bytesRead, func() { must(r.client.Get(r.ctx, "j")) }); read > 30_000 {
		t.Errorf("a producer's Get read %d bytes", read)
	}
	stop()
	stored := r.operator.Store
	j := must(stored.Load(r.ctx, "j"))
	command := record.Command{N: j.Generation + 1, Question: &must(j.Records.Questions())[0], Answer: []byte("true")}
	must(stored.Amend(r.ctx, store.Amendment{ID: "j", Generation: j.Generation, Move: store.Resume, Batch: command.Batch()}))
	r.operator.Deliver(r.ctx, must(stored.Load(r.ctx, "j")))
	read := r.redisSpends(bytesRead, func() {
		stop = r.start(worker.Config{}, g)
		testenv.Eventually(t, "the second question", func() bool { return turns.Load() == 3 })
	})
	if read > 60_000 {
		t.Errorf("the run read %d bytes, after %d steps of 1,000", read, steps)
	}
	r.reaches("j", jobs.Paused)
	stop()
	if read := r.redisSpends(bytesRead, func() {
		_, _ = r.operator.ResumeAnd(r.ctx, "j", operator.Resumption{Question: "second", Answer: []byte("true")}, func(context.Context, string) (jobs.Record, error) {
			return jobs.Record{}, errors.New("so that it waits for no worker")
		})
	}); read > 30_000 {
		t.Errorf("an answer read %d bytes", read)
	}
	r.start(worker.Config{}, g)
	r.settled("j", jobs.Succeeded)
	if got := must(r.operator.Inspect(r.ctx, "j")); len(got.Effects) != steps || len(got.History) != steps+4 || len(got.Steps) != steps+2 {
		t.Errorf("the final record has %d effects, %d events and %d steps", len(got.Effects), len(got.History), len(got.Steps))
	}
}

func TestAnOutputLargerThanAMessageReachesItsProducerAndNoListing(t *testing.T) {
	r := newRig(t)
	text := strings.Repeat("é\n", 700_000)
	r.start(worker.Config{}, single("g", func(_ context.Context, d *doc) error {
		if d.Trail = []string{text}; d.N == 0 {
			d.Trail[0] = text[:30_000]
		}
		return nil
	}))
	for n, want := range []string{text[:30_000], text} {
		id := fmt.Sprint(n)
		r.enqueue("g", id, doc{N: n})
		var got doc
		if record := r.settled(id, jobs.Succeeded); json.Unmarshal(record.Output, &got) != nil || got.Trail[0] != want || record.OutputSize != 0 {
			t.Errorf("job %s: an output of %d bytes, and the size %d", id, len(record.Output), record.OutputSize)
		}
	}
	listed := 0
	read := r.redisSpends(bytesRead, func() {
		for _, err := range r.operator.Find(r.ctx, operator.Query{}) {
			listed += must(1, err)
		}
	})
	if listed != 2 || read > 25_000 {
		t.Errorf("listing %d jobs read %d bytes", listed, read)
	}
}

func TestLargeJobsWaitForMemory(t *testing.T) {
	r := newRig(t)
	const jobCount, limit, size = 12, 10 << 20, 1 << 20
	var running, most atomic.Int64
	g := pipeline.New[doc]("g")
	g.Start(g.Node("grow", func(_ context.Context, d *doc) error {
		d.Trail = []string{strings.Repeat("x", size)}
		return nil
	})).Then(g.Node("nap", func(ctx context.Context, _ *doc) error {
		return pipeline.Sleep(ctx, time.Second)
	})).Then(g.Node("use", func(ctx context.Context, _ *doc) error {
		most.Store(max(most.Load(), running.Add(1)))
		defer running.Add(-1)
		_, err := idempotency.Do(ctx, "call", func(context.Context, string) (bool, error) { return true, nil })
		return err
	}))
	pipeline.Output(g, func(d doc) int { return len(d.Trail[0]) })
	for i := range jobCount {
		r.enqueue("g", fmt.Sprint(i), doc{})
	}
	r.start(worker.Config{InFlightBytes: limit}, g)
	for i := range jobCount {
		if got := r.settled(fmt.Sprint(i), jobs.Succeeded); string(got.Output) != fmt.Sprint(size) {
			t.Errorf("the output is %s", got.Output)
		}
	}
	if most.Load() > 2 {
		t.Errorf("%d jobs of 1 MiB had a copy of their state at once", most.Load())
	}
}

func TestTheSweepSendsNoSecondMessageBehindABusyWorker(t *testing.T) {
	r := newRig(t)
	busy := make(chan struct{})
	r.start(worker.Config{Concurrency: 1}, single("g", func(ctx context.Context, d *doc) (err error) {
		switch d.N {
		case 0:
			_, err = pipeline.Ask(ctx, pipeline.Question[bool]{Text: "go on?"})
		case 1:
			err = pipeline.Sleep(ctx, time.Second)
		default:
			<-busy
		}
		return err
	}))
	r.enqueue("g", "asks", doc{})
	r.reaches("asks", jobs.Paused)
	r.enqueue("g", "sleeps", doc{N: 1})
	r.enqueue("g", "busy", doc{N: 2})
	r.reaches("busy", jobs.Running)
	must(r.client.Resume(r.ctx, "asks", "", true))
	r.reaches("sleeps", jobs.Queued)
	client := r.Redis.Connect()
	for sweeps := range 3 {
		for _, index := range client.Keys(r.ctx, "*:index:default:queued").Val() {
			for _, id := range client.ZRange(r.ctx, index, 0, -1).Val() {
				client.ZAdd(r.ctx, index, redis.Z{Member: id, Score: 1}) // so that its next sweep is now
			}
		}
		testenv.Eventually(t, "a sweep", func() bool {
			swept := must(r.operator.NewSweeper(time.Hour).Round(r.ctx, []string{"default"}, time.Now()))
			n, _ := client.HGet(r.ctx, client.Keys(r.ctx, "*:job:asks").Val()[0], "sweeps").Int()
			return swept.Overdue > 0 || n > sweeps
		})
	}
	if messages := r.stream("CAIRN_JOBS").CachedInfo().State.Msgs; messages != 3 {
		t.Errorf("three jobs have %d messages", messages)
	}
	close(busy)
	r.settled("asks", jobs.Succeeded)
	r.settled("sleeps", jobs.Succeeded)
}

func TestSweepersOfIdleQueuesShareOneLook(t *testing.T) {
	r := newRig(t)
	var queues []string
	for i := range 100 {
		queues = append(queues, fmt.Sprint("q", i))
	}
	now := time.Now()
	var sweepers []*handover.Sweeper
	for range 5 {
		sweepers = append(sweepers, r.operator.NewSweeper(time.Hour))
		must(sweepers[len(sweepers)-1].Round(r.ctx, queues, now))
	}
	commands := r.redisSpends("total_commands_processed", func() {
		for range 10 {
			now = now.Add(handover.SweepEvery)
			for _, s := range sweepers {
				must(s.Round(r.ctx, queues, now))
			}
		}
	})
	if commands > 4000 {
		t.Errorf("five sweepers sent %d commands in what is five seconds to them", commands)
	}
}
