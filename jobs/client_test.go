package jobs_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/worker"
)

type number struct {
	N int64 `json:"n"`
}

var doubles = jobs.Define[number, number]("double")

// fixture is a client on a NATS of its own, with no worker until work is called.
type fixture struct {
	*jobs.Client
	t    *testing.T
	ctx  context.Context
	nats *testenv.NATS
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	t.Cleanup(cancel)
	f := &fixture{t: t, ctx: ctx, nats: testenv.StartNATS(t, nil)}
	var err error
	f.Client, err = jobs.NewClient(f.nats.Connect(), "")
	must(t, err)
	return f
}

// work starts a worker whose graph doubles a number. It refuses a negative one, and asks what zero should be.
func (f *fixture) work() {
	g := pipeline.New[number]("double")
	g.Start(g.Node("double", func(ctx context.Context, s *number) (err error) {
		if s.N < 0 {
			return failure.New(failure.Invalid, "negative")
		} else if s.N == 0 {
			s.N, err = pipeline.Ask(ctx, pipeline.Question[int64]{Name: "n", Text: "Which number?"})
		}
		s.N *= 2
		return err
	}))
	w, err := worker.New(worker.Config{NATS: f.nats.Connect(), Redis: testenv.StartRedis(f.t).Connect()}, g)
	must(f.t, err)
	stopped := make(chan error)
	go func() { stopped <- w.Run(f.ctx) }()
	f.t.Cleanup(func() { must(f.t, <-stopped) })
}

func (f *fixture) stream() jetstream.Stream {
	js, err := jetstream.New(f.nats.Connect())
	must(f.t, err)
	stream, err := js.Stream(f.ctx, "CAIRN_JOBS")
	must(f.t, err)
	return stream
}

func (f *fixture) changeStream(change func(*jetstream.StreamConfig)) {
	js, err := jetstream.New(f.nats.Connect())
	must(f.t, err)
	config := f.stream().CachedInfo().Config
	change(&config)
	_, err = js.UpdateStream(f.ctx, config)
	must(f.t, err)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, sentinel error, text string) {
	t.Helper()
	if !errors.Is(err, sentinel) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v; want %q with %q", err, sentinel, text)
	}
}

func TestWaitOutlastsATimeWithNoWorker(t *testing.T) {
	f := newFixture(t)
	job, err := doubles.Enqueue(f.ctx, f.Client, number{1<<53 + 1})
	must(t, err)
	_, err = f.Get(f.ctx, job.ID)
	wantError(t, err, jobs.ErrUnavailable, "no worker")
	wantTransient(t, err, failure.MayHaveHappened)
	brief, cancel := context.WithTimeout(f.ctx, 20*time.Millisecond)
	defer cancel()
	_, err = job.Wait(brief)
	wantError(t, err, context.DeadlineExceeded, "no worker has claimed it")

	done := make(chan number)
	go func() {
		out, _ := job.Wait(f.ctx) // an error leaves it zero
		done <- out
	}()
	f.work()
	if out := <-done; out.N != 1<<54+2 {
		t.Errorf("the output is %d", out.N)
	}
	_, err = f.Get(f.ctx, "never")
	wantError(t, err, jobs.ErrUnknown, "never")
	_, err = f.Cancel(f.ctx, job.ID)
	wantError(t, err, jobs.ErrRefused, "succeeded")
	_, err = jobs.Define[number, number]("other").Job(f.Client, job.ID).Wait(f.ctx)
	wantError(t, err, jobs.ErrRefused, `belongs to a job of graph "double"`)
	if _, err = jobs.Define[number, struct{ N string }]("double").Job(f.Client, job.ID).Wait(f.ctx); !strings.Contains(fmt.Sprint(err), "does not fit") {
		t.Errorf("an output of another type gave %v", err)
	}
}

func TestAJobWithNoOutputGivesItsRecord(t *testing.T) {
	f := newFixture(t)
	f.work()
	settle := func(job jobs.Job[number], want jobs.Status) jobs.Record {
		t.Helper()
		_, err := job.Wait(f.ctx)
		status, ok := errors.AsType[*jobs.StatusError](err)
		if !ok || status.Record.Status != want {
			t.Fatalf("got %v, want a job that is %s", err, want)
		}
		return status.Record
	}
	enqueue := func(n int64, options ...jobs.Option) jobs.Job[number] {
		t.Helper()
		job, err := doubles.Enqueue(f.ctx, f.Client, number{n}, options...)
		must(t, err)
		return job
	}
	if r := settle(enqueue(-1), jobs.Dead); r.Failure.Class != failure.Invalid || r.Failure.Detail != "" || r.State != nil {
		t.Errorf("the dead job is %+v, with %+v", r, r.Failure)
	}
	if r := settle(enqueue(1, jobs.Deadline(time.Now().Add(-time.Minute))), jobs.Dead); r.Failure.Class != failure.Expired {
		t.Errorf("the late job failed with %+v", r.Failure)
	}
	delayed := enqueue(1, jobs.Delay(time.Hour))
	testenv.Eventually(t, "the delay to be stored", func() bool {
		r, _ := f.Get(f.ctx, delayed.ID) // unknown at first
		return r.Status == jobs.Waiting && time.Until(r.WakesAt) > 50*time.Minute
	})
	_, err := f.Cancel(f.ctx, delayed.ID)
	must(t, err)
	settle(delayed, jobs.Cancelled)

	asking := enqueue(0)
	_, err = f.Resume(f.ctx, asking.ID, settle(asking, jobs.Paused).Questions[0].Name, 21)
	must(t, err)
	if out, err := asking.Wait(f.ctx); err != nil || out.N != 42 {
		t.Errorf("the resumed job gave %v, %v", out, err)
	}
}

func TestWatch(t *testing.T) {
	f := newFixture(t)
	f.work()
	id, err := f.Enqueue(f.ctx, "double", number{1}, jobs.Delay(time.Hour))
	must(t, err)
	notices, err := f.nats.Connect().SubscribeSync("cairn.control.watch")
	must(t, err)
	go func() {
		if _, err := notices.NextMsgWithContext(f.ctx); err == nil {
			// Anyone may publish here, and a watcher must survive it.
			conn := f.nats.Connect()
			_ = conn.Publish(wire.Namespace("cairn").Event("double", wire.IDToken(id), "x"), []byte("not JSON"))
			_ = conn.Publish(wire.Namespace("cairn").Event("double", wire.IDToken(id), "progress"), []byte(`{"kind": "progress"}`))
		}
	}()
	var kinds []events.Kind
	for e, err := range f.Watch(f.ctx, id) {
		must(t, err)
		if kinds = append(kinds, e.Kind); e.Kind == events.Progress {
			testenv.Eventually(t, "a worker to answer", func() bool {
				_, err := f.Cancel(f.ctx, id)
				return err == nil
			})
		}
	}
	if !slices.Contains(kinds, events.Progress) || slices.Contains(kinds, "") {
		t.Errorf("the events are %q", kinds)
	}
	for _, err := range f.Watch(f.ctx, "") {
		wantError(t, err, jobs.ErrInvalid, "empty")
	}
}

func TestInvalidJobsAreNotSent(t *testing.T) {
	f := newFixture(t)
	_, err := f.Enqueue(f.ctx, "double", number{})
	must(t, err)
	now := time.Now()
	for want, r := range map[string]jobs.Request{
		"null, not a JSON object": {},
		"a list":                  {Input: []int{1}},
		"not JSON":                {Input: json.RawMessage("{")},
		"not UTF-8":               {Input: json.RawMessage("{\"a\": \"\xff\"}")},
		"the limit is 524288":     {Input: map[string]string{"a": strings.Repeat("x", 512<<10)}},
		"id is empty":             {Input: number{}, Options: []jobs.Option{jobs.ID("")}},
		"not printable":           {Input: number{}, Options: []jobs.Option{jobs.ID("a\r\nCairn-Reply-To: x")}},
		"bad queue name":          {Input: number{}, Options: []jobs.Option{jobs.Queue("a.>")}},
		"deadline comes before":   {Input: number{}, Options: []jobs.Option{jobs.At(now.Add(time.Hour)), jobs.Deadline(now)}},
	} {
		_, err := f.Enqueue(f.ctx, "double", r.Input, r.Options...)
		wantError(t, err, jobs.ErrInvalid, want)
		_, err = f.EnqueueAll(f.ctx, "double", []jobs.Request{{Input: number{}}, r})
		wantError(t, err, jobs.ErrInvalid, "job 2: ")
	}
	if n := f.stream().CachedInfo().State.Msgs; n != 1 {
		t.Errorf("the stream holds %d messages", n)
	}
}

func TestARaisedInputLimitNeedsNoNewClient(t *testing.T) {
	f := newFixture(t)
	_, err := f.Enqueue(f.ctx, "double", number{})
	must(t, err)
	large := map[string]string{"a": strings.Repeat("x", 600<<10)}
	_, err = f.Enqueue(f.ctx, "double", large)
	wantError(t, err, jobs.ErrInvalid, "the limit is 524288")
	f.changeStream(func(c *jetstream.StreamConfig) { c.MaxMsgSize = 700 << 10 })
	_, err = f.Enqueue(f.ctx, "double", large)
	must(t, err)
}

func TestBulkKeepsOrderAndReportsAFullStream(t *testing.T) {
	const room = 4500 // more than the client keeps in flight
	f := newFixture(t)
	_, err := f.Enqueue(f.ctx, "double", number{})
	must(t, err)
	f.changeStream(func(c *jetstream.StreamConfig) { c.MaxMsgs = room + 1 })
	inputs := make([]number, 2*room)
	for i := range inputs {
		inputs[i].N = int64(i)
	}
	handles, err := doubles.EnqueueAll(f.ctx, f.Client, inputs, func(n number) []jobs.Option { return []jobs.Option{jobs.ID(fmt.Sprint(n.N))} })
	wantError(t, err, jobs.ErrFull, fmt.Sprint("job ", room+1))
	wantTransient(t, err, failure.MayHaveHappened) // those before it are stored
	for i, job := range handles {
		if stored := job.ID == fmt.Sprint(i); stored != (i < room) {
			t.Fatalf("job %d has the id %q", i, job.ID)
		}
	}
	last, err := f.stream().GetMsg(f.ctx, room+1)
	must(t, err)
	if want := fmt.Sprintf(`{"n":%d}`, room-1); string(last.Data) != want {
		t.Errorf("the last message is %s, want %s", last.Data, want)
	}
	_, err = f.Enqueue(f.ctx, "double", number{})
	wantError(t, err, jobs.ErrFull, "CAIRN_JOBS")
	wantTransient(t, err, failure.DidNotHappen)
}

func TestAnEnqueueThatMayHaveBeenStoredKeepsItsID(t *testing.T) {
	f := newFixture(t)
	f.nats.Stop()
	brief, cancel := context.WithTimeout(f.ctx, 50*time.Millisecond)
	defer cancel()
	if id, err := f.Enqueue(brief, "double", number{}); err == nil || id == "" {
		t.Errorf("got %q, %v", id, err)
	}
}

func wantTransient(t *testing.T, err error, outcome failure.Outcome) {
	t.Helper()
	if c := failure.Classify(err); c.Class != failure.Transient || c.Outcome != outcome {
		t.Errorf("%v is classified as %+v", err, c)
	}
}
