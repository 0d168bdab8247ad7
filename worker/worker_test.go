package worker_test

import (
	"context"
	"encoding/json"
	"errors"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/worker"
)

func TestTypedJobRunsThroughRetries(t *testing.T) {
	r := newRig(t)
	var calls atomic.Int32
	g := pipeline.New[doc]("g")
	g.Start(g.Node("a", func(_ context.Context, d *doc) error { d.Trail = append(d.Trail, "a"); return nil })).
		Then(g.Node("b", func(_ context.Context, d *doc) error {
			if d.N++; calls.Add(1) < 3 {
				return failure.HTTP(503, nil, nil)
			}
			return nil
		}))
	r.start(worker.Config{}, g)

	job := must(jobs.Define[doc, doc]("g").Enqueue(r.ctx, r.client, doc{N: 1}))
	if out, err := job.Wait(r.ctx); err != nil || out.N != 2 || len(out.Trail) != 1 {
		t.Fatalf("output %+v, error %v", out, err)
	}
	var kinds []string
	for _, e := range must(r.operator.Get(r.ctx, job.ID)).History {
		kinds = append(kinds, string(e.Kind))
	}
	if got := strings.Join(kinds, " "); got != "node_completed retry retry node_completed" {
		t.Errorf("history: %s", got)
	}
	r.drained()
}

func TestRawErrorsStayWithOperators(t *testing.T) {
	r := newRig(t)
	r.start(worker.Config{}, single("g", func(context.Context, *doc) error { return failure.HTTP(401, nil, []byte("card 4242")) }))
	bus := must(r.NATS.Connect().SubscribeSync("cairn.events.>"))
	r.enqueue("g", "j", doc{})

	seen := string(must(json.Marshal(r.settled("j", jobs.Dead))))
	entry := must(r.stream("CAIRN_DEAD").GetMsg(r.ctx, 1))
	seen += string(must(json.Marshal(entry.Header))) + string(entry.Data)
	for !strings.Contains(seen, string(events.JobEnded)) {
		seen += string(must(bus.NextMsgWithContext(r.ctx)).Data)
	}
	if strings.Contains(seen, "4242") || strings.Contains(seen, `"state"`) {
		t.Errorf("a producer, an event or the dead letter has operators' data: %s", seen)
	}
	if f := must(r.operator.Get(r.ctx, "j")).Failure; !strings.Contains(f.Detail, "card 4242") || f.Message != `node "only" failed after 1 attempt: HTTP 401` {
		t.Errorf("the operator sees %+v", f)
	}
}

func TestFirstInputWinsAndConflictsAreSetAside(t *testing.T) {
	r := newRig(t)
	var runs atomic.Int32
	for n := range 20 {
		r.enqueue("g", " same {id} ", doc{N: n + 1})
	}
	r.enqueue("other", " same {id} ", doc{})
	count := func(context.Context, *doc) error { runs.Add(1); return nil }
	r.start(worker.Config{}, single("g", count), single("other", count))

	if out := r.settled(" same {id} ", jobs.Succeeded).Output; !strings.Contains(string(out), `"n":1,`) {
		t.Errorf("output %s is not the first input's", out)
	}
	r.drained()
	_, letter, err := r.operator.FindDead(r.ctx, "*", "*", "missing")
	if err != nil || letter.ID != "" {
		t.Errorf("found %+v, error %v", letter, err)
	}
	entry := must(r.stream("CAIRN_DEAD").GetMsg(r.ctx, 1))
	if summary := entry.Header.Get("Cairn-Dead-Letter"); runs.Load() != 1 || !strings.Contains(summary, `"class":"conflict"`) {
		t.Errorf("%d runs, dead letter %s", runs.Load(), summary)
	}
}

func TestBadMessagesBecomeInvalidDeadLetters(t *testing.T) {
	r := newRig(t)
	r.start(worker.Config{}, single("g", func(context.Context, *doc) error { return nil }))
	r.enqueue("g", "good", doc{})
	for id, bad := range map[string]struct{ body, header, value string }{
		"empty":    {body: ""},
		"list":     {body: "[1]"},
		"bytes":    {body: "\xff\x00"},
		"type":     {body: `{"n":"x"}`},
		"deep":     {body: `{"x":` + strings.Repeat("[", 300) + strings.Repeat("]", 300) + "}"},
		"time":     {"{}", "Cairn-Not-Before", "tomorrow"},
		"misspelt": {"{}", "Cairn-Notbefore", "2099-01-01T00:00:00Z"},
		"reply to": {"{}", "Cairn-Reply-To", "cairn.jobs.default.g"},
	} {
		msg := &nats.Msg{Subject: "cairn.jobs.default.g", Data: []byte(bad.body), Header: nats.Header{"Nats-Msg-Id": {id}}}
		if bad.header != "" {
			msg.Header.Set(bad.header, bad.value)
		}
		must(r.operator.JS.PublishMsg(r.ctx, msg))
		if f := r.settled(id, jobs.Dead).Failure; f.Class != failure.Invalid {
			t.Errorf("%s: %+v", id, f)
		}
		if entry, _, err := r.operator.FindDead(r.ctx, "*", "*", id); err != nil || string(entry.Data) != bad.body {
			t.Errorf("%s: the dead letter is %+v, error %v", id, entry, err)
		}
	}
	r.settled("good", jobs.Succeeded)
}

func TestReplyToGetsTheRecordEvenForADuplicate(t *testing.T) {
	r := newRig(t)
	r.start(worker.Config{}, single("g", func(context.Context, *doc) error { return nil }))
	r.enqueue("g", "streams", doc{})
	replies := must(r.operator.Conn.SubscribeSync("cairn.results.>"))
	for _, subject := range []string{"cairn.results.first", "cairn.results.second"} {
		header := nats.Header{"Cairn-Job-Id": {"j"}, "Cairn-Reply-To": {subject}}
		must(r.operator.JS.PublishMsg(r.ctx, &nats.Msg{Subject: "cairn.jobs.default.g", Data: []byte("{}"), Header: header}))
		reply := must(replies.NextMsgWithContext(r.ctx))
		if reply.Subject != subject || !strings.HasPrefix(string(reply.Data), `{"id":"j"`) || !strings.Contains(string(reply.Data), `"succeeded"`) {
			t.Errorf("on %s: %s", reply.Subject, reply.Data)
		}
	}
}

func TestLongWaitsHoldNoSlot(t *testing.T) {
	r := newRig(t)
	r.start(worker.Config{Concurrency: 1},
		single("nap", func(ctx context.Context, _ *doc) error { return pipeline.Sleep(ctx, time.Hour) }),
		single("flaky", func(context.Context, *doc) error { return failure.New(failure.Transient, "down") }, pipeline.Retry(failure.Policy{Backoff: time.Hour})),
		single("quick", func(context.Context, *doc) error { return nil }))
	r.enqueue("nap", "sleep", doc{})
	r.enqueue("flaky", "retry", doc{})
	r.enqueue("quick", "delay", doc{}, jobs.Delay(time.Hour))
	r.enqueue("quick", "now", doc{})
	r.settled("now", jobs.Succeeded)

	for _, id := range []string{"sleep", "retry", "delay"} {
		if wait := time.Until(r.reaches(id, jobs.Waiting).WakesAt); wait < 40*time.Minute {
			t.Errorf("%s wakes in %s", id, wait)
		}
		if record, err := r.client.Cancel(r.ctx, id); err != nil || record.Status != jobs.Cancelled {
			t.Errorf("cancelling %s: %+v, %v", id, record, err)
		}
	}
	r.drained() // a cancelled job's message does not sit out its delay
}

func TestCancelReachesRunningAndUnseenJobs(t *testing.T) {
	r := newRig(t)
	entered, left := make(chan string, 2), make(chan string, 2)
	r.start(worker.Config{Lease: time.Hour}, single("g", func(ctx context.Context, _ *doc) error {
		entered <- "in"
		<-ctx.Done()
		left <- "out"
		return ctx.Err()
	}))
	r.enqueue("g", "running", doc{})
	testenv.Receive(t, "the node to start", entered)
	must(r.client.Cancel(r.ctx, "running"))
	testenv.Receive(t, "the node to be cancelled", left)

	must(r.client.Cancel(r.ctx, "unseen"))
	r.enqueue("g", "unseen", doc{})
	r.drained()
	if record := r.settled("unseen", jobs.Cancelled); len(entered) > 0 || record.Graph != "g" {
		t.Errorf("%d more starts; record %+v", len(entered), record)
	}
	r.settled("running", jobs.Cancelled)
}

func TestQuestionsPauseAndTakeOneAnswer(t *testing.T) {
	r := newRig(t)
	r.start(worker.Config{}, single("g", func(ctx context.Context, d *doc) (err error) {
		d.N, err = pipeline.Ask(ctx, pipeline.Question[int]{Text: "How many?", Schema: json.RawMessage(`{"type":"integer"}`)})
		return err
	}))
	r.enqueue("g", "j", doc{})
	if q := r.settled("j", jobs.Paused).Questions; len(q) != 1 || q[0].Text != "How many?" {
		t.Fatalf("questions: %+v", q)
	}
	r.drained()
	if _, err := r.client.Resume(r.ctx, "j", "", "seven"); !errors.Is(err, jobs.ErrRefused) {
		t.Errorf("an answer off the schema: %v", err)
	}
	must(r.client.Resume(r.ctx, "j", "", 7))
	if _, err := r.client.Resume(r.ctx, "j", "", 8); !errors.Is(err, jobs.ErrRefused) {
		t.Errorf("a second answer: %v", err)
	}
	if out := r.settled("j", jobs.Succeeded).Output; !strings.Contains(string(out), `"n":7`) {
		t.Errorf("output %s", out)
	}
}

func TestAQuestionExpiresWithNoMessageInNATS(t *testing.T) {
	r := newRig(t)
	r.start(worker.Config{}, single("g", func(ctx context.Context, d *doc) (err error) {
		d.N, err = pipeline.Ask(ctx, pipeline.Question[int]{Text: "How many?", Expires: 100 * time.Millisecond, Default: new(3)})
		return err
	}))
	r.enqueue("g", "j", doc{})
	if out := r.reaches("j", jobs.Succeeded).Output; !strings.Contains(string(out), `"n":3`) {
		t.Errorf("output %s", out)
	}
}

func TestDrainFinishesTheNodeAndHandsBackTheRest(t *testing.T) {
	r := newRig(t)
	var first, second atomic.Int32
	entered, release := make(chan struct{}), make(chan struct{})
	g := pipeline.New[doc]("g", pipeline.Retry(failure.Policy{Attempts: 1}))
	g.Start(g.Node("a", func(context.Context, *doc) error { first.Add(1); close(entered); <-release; return nil })).
		Then(g.Node("b", func(context.Context, *doc) error { second.Add(1); return nil }))
	log := newLogWatch("draining")
	stop := r.start(worker.Config{Lease: time.Hour, Logger: log.logger()}, g)
	r.enqueue("g", "j", doc{})
	testenv.Receive(t, "the first node", entered)
	go func() { <-log.seen; close(release) }()
	stop()

	record := r.reaches("j", jobs.Queued)
	if last := record.History[len(record.History)-1]; last.Kind != events.HandedBack || second.Load() != 0 {
		t.Errorf("last event %+v, %d runs of the second node", last, second.Load())
	}
	r.start(worker.Config{Lease: time.Hour}, g)
	r.settled("j", jobs.Succeeded)
	if first.Load() != 1 || second.Load() != 1 {
		t.Errorf("the nodes ran %d and %d times", first.Load(), second.Load())
	}
}

func TestAnUnknownGraphWaitsOutItsGrace(t *testing.T) {
	r := newRig(t)
	nothing := func(context.Context, *doc) error { return nil }
	stop := r.start(worker.Config{}, single("old", nothing))
	r.enqueue("new", "deployed", doc{})
	r.enqueue("never", "orphan", doc{})
	r.reaches("deployed", jobs.Waiting)
	stop()

	r.start(worker.Config{UnknownGraphGrace: time.Millisecond}, single("new", nothing))
	r.settled("deployed", jobs.Succeeded)
	if f := r.settled("orphan", jobs.Dead).Failure; f.Class != failure.UnknownGraph || !strings.Contains(f.Message, `has no graph "never"`) {
		t.Errorf("failure %+v", f)
	}
}

func TestAWorkerThatWaitsForALogThatRedisLacksTakesNoJob(t *testing.T) {
	r := newRig(t)
	g := pipeline.New[struct{}]("idle")
	g.Start(g.Node("a", nil))
	r.enqueue("idle", "a", struct{}{})
	client := testenv.StartRealRedis(t, "--appendonly", "no").Connect()
	w := must(worker.New(worker.Config{NATS: r.NATS.Connect(), Redis: client, SyncLog: true, AcceptDataLoss: true}, g))
	if err := w.Run(r.ctx); err == nil || !strings.Contains(err.Error(), "drop --sync-log") {
		t.Errorf("the worker ended with %v", err)
	}
	if keys := client.Keys(r.ctx, "*").Val(); len(keys) > 0 {
		t.Errorf("the job was claimed: %q", keys)
	}
}

func TestAJobKeepsItsVersion(t *testing.T) {
	r := newRig(t)
	version := func(n int) *pipeline.Graph[doc] {
		g := pipeline.New[doc]("g", pipeline.Version(n))
		g.Start(g.Node("ask", func(ctx context.Context, d *doc) error {
			_, err := pipeline.Ask(ctx, pipeline.Question[bool]{Text: "Go on?"})
			d.N = n
			return err
		}))
		return g
	}
	stop := r.start(worker.Config{}, version(1))
	r.enqueue("g", "1", doc{})
	r.settled("1", jobs.Paused)
	stop()
	r.start(worker.Config{}, version(1), version(2))
	r.enqueue("g", "2", doc{})
	for _, id := range []string{"2", "1"} {
		r.settled(id, jobs.Paused)
		must(r.client.Resume(r.ctx, id, "", true))
		if out := r.settled(id, jobs.Succeeded).Output; !strings.Contains(string(out), `"n":`+id) {
			t.Errorf("job %s: output %s", id, out)
		}
	}
}

func TestADeadlineEndsAWait(t *testing.T) {
	r := newRig(t)
	r.start(worker.Config{}, single("g", func(ctx context.Context, _ *doc) error { return pipeline.Sleep(ctx, time.Hour) }))
	r.enqueue("g", "j", doc{}, jobs.Deadline(time.Now().Add(time.Second)))
	if f := r.settled("j", jobs.Dead).Failure; f.Class != failure.Expired || f.Node != "only" {
		t.Errorf("failure %+v", f)
	}
}

func TestAJobWhoseConditionEndsItsGoroutineGivesItsSlotUp(t *testing.T) {
	r := newRig(t)
	var ended atomic.Bool
	g := pipeline.New[doc]("g")
	first := g.Node("first", nil)
	g.Start(first)
	first.When(func(doc) bool {
		if !ended.Swap(true) {
			runtime.Goexit()
		}
		return true
	}, g.Node("second", nil)).Else()
	r.start(worker.Config{Concurrency: 1, Lease: 300 * time.Millisecond}, g)
	r.enqueue("g", "j", doc{})
	r.settled("j", jobs.Succeeded)
}
