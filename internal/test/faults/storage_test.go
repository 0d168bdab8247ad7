package faults

import (
	"context"
	"errors"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/operator/doctor"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/worker"
)

// keyOf finds the key of an unfinished job.
func (r *rig) keyOf(id string) string {
	return must(r.redis.Keys(r.t.Context(), "*:job:"+id).Result())[0]
}

// decline makes the provider refuse the matching calls for good.
func (p *provider) decline(matches func(call) bool) {
	p.answer(func(c call) int {
		if matches(c) {
			return http.StatusBadRequest
		}
		return 0
	})
}

func TestAFullJobStreamRefusesTheProducer(t *testing.T) {
	r := newRig(t)
	r.edit(r.jobStream(), func(c *jetstream.StreamConfig) { c.MaxMsgs = 1 })
	r.enqueue("order", "first")
	_, err := r.producer.Enqueue(t.Context(), "order", order{}, jobs.ID("second"))
	if !errors.Is(err, jobs.ErrFull) || !strings.Contains(err.Error(), "CAIRN_JOBS") {
		t.Fatalf("the second job: %v; want ErrFull, with the stream's name", err)
	}
	r.start(worker.Config{})
	r.completes("first", 1)
	r.empties(0)
	r.enqueue("order", "second")
	r.completes("second", 1)
}

func TestAFullOrMissingDeadLetterStreamLosesNothing(t *testing.T) {
	r := newRig(t)
	r.decline(at("reserve"))
	r.edit(r.deadStream(), func(c *jetstream.StreamConfig) { c.MaxMsgs = 1 })
	r.start(worker.Config{})
	r.enqueue("order", "first")
	r.dies("first", failure.Invalid)
	r.enqueue("order", "second")
	r.reaches("second", jobs.Dead)
	r.empties(1)
	if found := must(doctor.Blocks(t.Context(), r.operator)); len(found) != 1 || !strings.Contains(found[0].Problem, "no entry: 1.") {
		t.Errorf("the doctor found %v; want the job that has no entry", found)
	}

	r.edit(r.deadStream(), func(c *jetstream.StreamConfig) { c.MaxMsgs = -1 })
	r.empties(2)
	r.dies("second", failure.Invalid)

	check(r.operator.JS.DeleteStream(t.Context(), "CAIRN_DEAD"))
	r.enqueue("order", "third")
	r.dies("third", failure.Invalid)
	r.empties(3)
	if calls := r.calls(at("reserve")); len(calls) != 3 {
		t.Errorf("a failed node ran again while its dead letter waited: %v", calls)
	}
	letters := must(deadletter.NewClient(r.operator.Conn, r.redis, ""))
	if summary := must(letters.Discard(t.Context(), deadletter.Selection{All: true}, deadletter.Options{})); summary.Done != 3 {
		t.Errorf("%+v; want all three discarded", summary)
	}
	r.empties(0)
}

func TestLossySettingsAreRefusedOrReportedAndLeftAlone(t *testing.T) {
	t.Parallel()
	r := rigOn(t, testenv.Env{NATS: testenv.StartNATS(t, nil), Redis: testenv.StartRealRedis(t, "--maxmemory-policy", "volatile-lru", "--appendonly", "no")})
	r.edit(r.jobStream(), func(c *jetstream.StreamConfig) {
		c.Discard, c.MaxAge, c.MaxMsgs = jetstream.DiscardOld, time.Hour, 1000
	})
	must(r.operator.Namespace.EnsureConsumer(t.Context(), r.operator.JS, "default", 0))
	config := must(r.jobStream().Consumer(t.Context(), "default")).CachedInfo().Config
	config.MaxDeliver, config.BackOff = 5, []time.Duration{time.Minute}
	must(r.jobStream().UpdateConsumer(t.Context(), config))
	settings := func() []any {
		return []any{r.jobStream().CachedInfo().Config, must(r.jobStream().Consumer(t.Context(), "default")).CachedInfo().Config}
	}
	before := settings()

	r.enqueue("order", "job")
	fixes := []string{"CONFIG SET maxmemory-policy noeviction", "CONFIG SET appendonly yes", "--discard=new", "--max-age=0", "max_deliver is 5"}
	err := must(worker.New(worker.Config{NATS: r.operator.Conn, Redis: r.redis}, r.caller().order())).Run(t.Context())
	for _, text := range append(fixes, "--accept-data-loss") {
		if !errors.Is(err, worker.ErrDataLoss) || !strings.Contains(err.Error(), text) {
			t.Errorf("the worker ended with %v; want a refusal with %q", err, text)
		}
	}
	if keys := r.redis.Keys(t.Context(), "*").Val(); len(keys) > 0 {
		t.Errorf("a worker that refused left %q", keys)
	}

	r.start(worker.Config{AcceptDataLoss: true})
	for _, text := range append(fixes, "backoff is set") {
		r.logged(text)
	}
	r.completes("job", 1)
	if after := settings(); !reflect.DeepEqual(before, after) {
		t.Errorf("the operator set\n%+v\nand the worker left\n%+v", before, after)
	}
}

func TestADamagedCheckpointDeadLettersItsJob(t *testing.T) {
	r := newRig(t)
	damage := map[string][]any{
		"cut cursor": {"HSET", ".c:", `{"version":1,"st`}, "empty cursor": {"HSET", ".c:", ""}, "null cursor": {"HSET", ".c:", "null"},
		"blank cursor": {"HSET", ".c:", "{}"}, "no cursor": {"HDEL", ".c:"},
		"bad writes": {"HSET", ".w:@0", "\x00\xff"}, "no writes": {"HDEL", ".w:@0"},
		"bad input": {"HSET", "input", "{"}, "no input": {"HDEL", "input"}, "bad meta": {"HSET", "meta", "7"},
		"no status": {"HDEL", "status"}, "bad status": {"HSET", "status", "lunch"}, "no graph": {"HDEL", "graph"},
		"bad due time": {"HSET", "due", "soon"}, "bad generation": {"HSET", "generation", "x"}, "no hash": {"SET", "text"},
	}
	release := r.hold(at("charge"))
	_, stop := r.start(worker.Config{Lease: time.Minute})
	for id := range damage {
		r.enqueue("order", id)
	}
	r.enqueue("order", "sound")
	r.await(len(damage)+1, at("charge"))
	stop()
	for id, command := range damage {
		check(r.redis.Do(t.Context(), append([]any{command[0], r.keyOf(id)}, command[1:]...)...).Err())
	}
	release()

	r.start(worker.Config{})
	for id := range damage {
		r.dies(id, failure.Structural)
		if calls := r.calls(ofJob(id)); len(calls) != 2 {
			t.Errorf("job %q ran on: %v", id, calls)
		}
	}
	r.completes("sound", 2)
	r.empties(uint64(len(damage)))
}

func sleeper(d time.Duration) func(context.Context, *order) error {
	return func(ctx context.Context, _ *order) error { return pipeline.Sleep(ctx, d) }
}

func asker(ctx context.Context, _ *order) error {
	_, err := pipeline.Ask(ctx, pipeline.Question[bool]{Text: "Go on?"})
	return err
}

func TestRetentionLeavesNoKeys(t *testing.T) {
	r := newRig(t)
	const retention = 3 * time.Second
	ctx, c := t.Context(), r.caller()
	r.decline(func(c call) bool {
		return c.Job == "discarded" || c.Job == "replayed" && len(r.calls(ofJob(c.Job))) == 1
	})
	must(r.operator.Cancel(ctx, "cancelled while queued", ""))
	must(r.operator.Cancel(ctx, "cancelled and never sent", ""))
	r.enqueue("order", "cancelled while queued")
	_, stop := r.start(worker.Config{Retention: retention, UnknownGraphGrace: time.Millisecond, Lease: time.Minute},
		single("sleep", sleeper(time.Hour)), single("ask", asker), single("shared", c.effect(idempotency.BusinessKey("key", retention))))
	for id, graph := range map[string]string{
		"succeeded": "order", "discarded": "order", "replayed": "order", "unknown": "nobody",
		"shared": "shared", "resumed": "ask", "cancelled asking": "ask", "cancelled asleep": "sleep",
	} {
		r.enqueue(graph, id)
	}
	r.enqueue("sleep", "cancelled early", jobs.Delay(time.Hour))
	for id, status := range map[string]jobs.Status{"cancelled asking": jobs.Paused, "cancelled asleep": jobs.Waiting, "cancelled early": jobs.Waiting} {
		r.reaches(id, status)
		must(r.operator.Cancel(ctx, id, ""))
	}
	r.reaches("resumed", jobs.Paused)
	must(r.operator.Resume(ctx, "resumed", operator.Resumption{Answer: []byte("true")}))
	for _, id := range []string{"discarded", "replayed", "unknown"} {
		r.reaches(id, jobs.Dead)
	}
	letters := must(deadletter.NewClient(r.operator.Conn, r.redis, ""))
	must(letters.Replay(ctx, deadletter.Selection{IDs: []string{"replayed"}}, deadletter.ReplayOptions{}))
	must(letters.Discard(ctx, deadletter.Selection{All: true}, deadletter.Options{}))
	r.empties(0)
	testenv.Eventually(t, "every job to be closed", func() bool { return len(r.redis.Keys(ctx, "*:job:*").Val()) == 0 })

	stop() // nothing may depend on a worker's staying to tidy up
	if len(r.redis.Keys(ctx, "*").Val()) == 0 {
		t.Fatal("nothing was retained")
	}
	defer func() { t.Log("left:", r.redis.Keys(ctx, "*").Val()) }()
	testenv.Eventually(t, "Redis to be empty", func() bool { return r.redis.DBSize(ctx).Val() == 0 })
}

// A worker can freeze just before it publishes a dead letter, and thaw when the job has long moved on.
func TestALateDeadLetterIsRetracted(t *testing.T) {
	r := newRig(t)
	ctx := t.Context()
	r.decline(func(call) bool { return len(r.calls(ofJob("job"))) == 1 })
	r.start(worker.Config{})
	r.enqueue("order", "job")
	r.dies("job", failure.Invalid)
	asItWas := must(r.operator.Store.Load(ctx, "job"))
	thaw := func() {
		entry := must(r.operator.PublishDead(ctx, asItWas, must(asItWas.Records.Failure()), time.Now(), false))
		check(r.operator.RetractDead(ctx, asItWas, entry))
	}
	thaw()
	r.empties(1) // the job is still dead, and keeps its entry

	letters := must(deadletter.NewClient(r.operator.Conn, r.redis, ""))
	must(letters.Replay(ctx, deadletter.Selection{All: true}, deadletter.ReplayOptions{}))
	r.completes("job", 2)
	thaw()
	r.empties(0)
}
