package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/store/deps"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/worker"
)

type bulky struct {
	Padding string `json:"padding"`
}

func (r *rig) enqueueBulky(graph string, count, size int) (ids []string) {
	for n := range count {
		id := fmt.Sprint(graph, "-", n)
		if _, err := r.producer.Enqueue(r.t.Context(), graph, bulky{strings.Repeat("x", size)}, jobs.ID(id)); errors.Is(err, jobs.ErrFull) {
			break
		} else if err != nil {
			r.t.Fatal(err)
		}
		ids = append(ids, id)
	}
	return ids
}

func TestTheBacklogWaitsInNATSBeforeRedisIsFull(t *testing.T) {
	t.Parallel()
	r := rigOn(t, testenv.Env{NATS: testenv.StartNATS(t, nil), Redis: testenv.StartRealRedis(t, "--maxmemory", "16mb")})
	g := pipeline.New[bulky]("bulky")
	g.Start(g.Node("ask", func(ctx context.Context, b *bulky) error {
		b.Padding = ""
		return asker(ctx, nil)
	}))
	ids := r.enqueueBulky("bulky", 250, 100<<10)
	r.start(worker.Config{}, g)
	r.logged("Redis is nearly full")
	consumer := must(r.jobStream().Consumer(t.Context(), "default")).CachedInfo()
	if consumer.NumPending == 0 || consumer.NumRedelivered > 0 {
		t.Errorf("%d messages are untouched, and %d came back; want the backlog left as it is", consumer.NumPending, consumer.NumRedelivered)
	}
	// The first answer's message is behind that backlog.
	for _, id := range ids {
		r.reaches(id, jobs.Paused)
		must(r.operator.Resume(t.Context(), id, operator.Resumption{Answer: []byte("true")}))
		if id == ids[0] {
			r.reaches(id, jobs.Succeeded)
			check(r.redis.ConfigSet(t.Context(), "maxmemory", "0").Err())
		}
	}
	for _, id := range ids {
		r.reaches(id, jobs.Succeeded)
	}
	r.empties(0)
	if stats := r.redis.Info(t.Context(), "errorstats").Val(); strings.Contains(stats, "OOM") {
		t.Errorf("Redis was full: %s", stats)
	}
}

func TestWhateverFreesMemoryWorksOnAFullRedis(t *testing.T) {
	r := newRig(t)
	ctx := t.Context()
	r.decline(func(c call) bool {
		return c.Job == "discarded" || c.Job == "replayed" && len(r.calls(ofJob(c.Job))) == 1
	})
	graphs := []pipeline.AnyGraph{single("ask", asker), single("nap", sleeper(time.Second)), single("sleep", sleeper(time.Hour))}
	_, stop := r.start(worker.Config{}, graphs...)
	for id, graph := range map[string]string{"discarded": "order", "replayed": "order", "answered": "ask", "cancelled": "sleep"} {
		r.enqueue(graph, id)
	}
	for id, status := range map[string]jobs.Status{"discarded": jobs.Dead, "replayed": jobs.Dead, "answered": jobs.Paused, "cancelled": jobs.Waiting} {
		r.reaches(id, status)
	}
	const due = 100 // more than the slots
	for n := range due {
		r.enqueue("order", fmt.Sprint("due-", n), jobs.Delay(3*time.Second))
	}
	r.enqueue("nap", "napping")
	testenv.Eventually(t, "Redis to hold them", func() bool { _, err := r.operator.Get(ctx, "napping"); return err == nil })
	stop()
	check(r.redis.ConfigSet(ctx, "maxmemory", "1").Err())
	for n := range due {
		r.enqueue("order", fmt.Sprint("new-", n))
	}

	gates, letters := deps.New(r.redis, "cairn"), must(deadletter.NewClient(r.operator.Conn, r.redis, ""))
	check(gates.Hold(ctx, "bank", "", "the test"))
	check(gates.Release(ctx, "bank", ""))
	must(letters.Discard(ctx, deadletter.Selection{IDs: []string{"discarded"}}, deadletter.Options{}))
	must(letters.Replay(ctx, deadletter.Selection{IDs: []string{"replayed"}}, deadletter.ReplayOptions{}))
	must(r.operator.Cancel(ctx, "cancelled", ""))
	r.start(worker.Config{}, graphs...)
	must(r.operator.Resume(ctx, "answered", operator.Resumption{Answer: []byte("true")}))
	for id, status := range map[string]jobs.Status{"discarded": jobs.Discarded, "replayed": jobs.Succeeded, "answered": jobs.Succeeded, "napping": jobs.Succeeded} {
		r.reaches(id, status)
	}
	for n := range due {
		r.completes(fmt.Sprint("due-", n), 1)
	}
	testenv.Eventually(t, "every job to be closed", func() bool { return len(r.redis.Keys(ctx, "*:job:*").Val()) == 0 })
	if calls := r.calls(func(c call) bool { return strings.HasPrefix(c.Job, "new") }); len(calls) > 0 {
		t.Fatalf("new jobs ran on a full Redis: %v", calls)
	}

	check(r.redis.ConfigSet(ctx, "maxmemory", "0").Err())
	for n := range due {
		r.completes(fmt.Sprint("new-", n), 1)
	}
	r.empties(0)
}

func TestJobsThatFillNATSDieAndAreReplayed(t *testing.T) {
	t.Parallel()
	full := testenv.StartNATS(t, func(o *server.Options) { o.JetStreamMaxMemory, o.JetStreamMaxStore = 8<<20, 2<<20 })
	r := rigOn(t, testenv.Env{NATS: full, Redis: testenv.StartRealRedis(t)})
	var mended atomic.Bool
	g := pipeline.New[bulky]("bulky")
	g.Start(g.Node("a", func(context.Context, *bulky) error {
		if mended.Load() {
			return nil
		}
		return failure.New(failure.Invalid, "declined")
	}))
	ids := r.enqueueBulky("bulky", 1000, 20<<10)
	if len(ids) == 1000 {
		t.Fatal("NATS is not full")
	}
	r.start(worker.Config{}, g)
	r.empties(uint64(len(ids)))
	for _, id := range ids {
		r.dies(id, failure.Invalid)
	}
	r.enqueueBulky("nobody", 1000, 20<<10) // which leaves no room for a replay's message

	mended.Store(true)
	letters := must(deadletter.NewClient(r.operator.Conn, r.redis, ""))
	if summary := must(letters.Replay(t.Context(), deadletter.Selection{All: true}, deadletter.ReplayOptions{})); summary.Done != len(ids) {
		t.Errorf("%+v; want all %d replayed", summary, len(ids))
	}
	for _, id := range ids {
		if output := r.reaches(id, jobs.Succeeded).Output; len(output) < 20<<10 {
			t.Errorf("job %q lost its input: %.100s", id, output)
		}
	}
}

func TestALostDeadLetterComesBack(t *testing.T) {
	r := newRig(t)
	r.decline(at("reserve"))
	r.start(worker.Config{})
	r.enqueue("order", "job")
	r.dies("job", failure.Invalid)
	was, _, _ := r.operator.FindDead(t.Context(), "*", "*", "job")
	check(r.deadStream().Purge(t.Context()))
	r.empties(1)
	if now, _, err := r.operator.FindDead(t.Context(), "*", "*", "job"); err != nil || !bytes.Equal(now.Data, was.Data) {
		t.Errorf("the entry is %+v (%v); want it as it was: %+v", now, err, was)
	}
}

func TestAJobThatRunsWithoutItsMessageAcksNoOther(t *testing.T) {
	r := newRig(t)
	ctx := t.Context()
	_, stop := r.start(worker.Config{})
	r.enqueue("order", "old", jobs.Delay(2*time.Second))
	testenv.Eventually(t, "Redis to hold it", func() bool { _, err := r.operator.Get(ctx, "old"); return err == nil })
	stop()
	check(r.operator.JS.DeleteStream(ctx, "CAIRN_JOBS"))
	r.enqueue("order", "new") // under the same sequence
	check(must(must(r.operator.Namespace.EnsureConsumer(ctx, r.operator.JS, "default", lease)).Next()).Nak())

	check(r.redis.ConfigSet(ctx, "maxmemory", "1").Err())
	r.start(worker.Config{})
	r.completes("old", 1)
	check(r.redis.ConfigSet(ctx, "maxmemory", "0").Err())
	r.completes("new", 1)
}

func TestAnAnsweredJobGoesOnWhileAnotherQueueFillsNATS(t *testing.T) {
	r := newRig(t)
	r.start(worker.Config{}, single("ask", asker))
	r.enqueue("ask", "job")
	r.reaches("job", jobs.Paused)
	r.empties(0)
	r.edit(r.jobStream(), func(c *jetstream.StreamConfig) { c.MaxMsgs = 1 })
	r.enqueue("order", "backlog", jobs.Queue("unserved"))
	must(r.operator.Resume(t.Context(), "job", operator.Resumption{Answer: []byte("true")}))
	r.reaches("job", jobs.Succeeded)
}
