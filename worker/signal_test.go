package worker_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/worker"
)

// listener takes a number of signals under the key "k", one in each visit. Its trail has their data.
func listener(count int, w pipeline.Wait[string]) *pipeline.Graph[doc] {
	g := pipeline.New[doc]("listener")
	w.Signals, w.Key = []string{"a", "b"}, "k"
	listen := g.Node("listen", func(ctx context.Context, d *doc) error {
		signal, err := pipeline.Receive(ctx, w)
		d.Trail = append(d.Trail, signal.Data)
		return err
	})
	g.Start(listen)
	listen.When(func(d doc) bool { return len(d.Trail) < count }, listen).Else()
	return g
}

func (r *rig) signal(name, id string) {
	r.t.Helper()
	if _, err := r.client.Signal(r.ctx, jobs.Signal{Name: name, Key: "k", ID: id, Data: id}); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) heard(id string) []string {
	r.t.Helper()
	var d doc
	if err := json.Unmarshal(r.settled(id, jobs.Succeeded).Output, &d); err != nil {
		r.t.Fatal(err)
	}
	return d.Trail
}

func (r *rig) unread(want ...string) {
	r.t.Helper()
	testenv.Eventually(r.t, fmt.Sprint("the unread signals to be ", want), func() bool {
		var ids []string
		for signal, err := range r.operator.UnreadSignals(r.ctx, "", "") {
			ids = append(ids, must(signal, err).ID)
		}
		return slices.Equal(ids, want)
	})
}

func TestSignalsAreTakenOnceAndInOrderOnAnyNumberOfWorkers(t *testing.T) {
	r := newRig(t)
	const count = 300
	var want []string
	for i := range count {
		if i == count/3 { // the first third has had no worker and no job
			r.unread(want...)
			for range 3 {
				r.start(worker.Config{}, listener(count, pipeline.Wait[string]{}))
			}
			r.enqueue("listener", "job", doc{})
		}
		want = append(want, strconv.Itoa(i))
		for _, n := range []int{i, i / 2} {
			r.signal([]string{"a", "b"}[n%2], want[n])
		}
	}
	if got := r.heard("job"); !slices.Equal(got, want) {
		t.Errorf("the job took %v", got)
	}
	r.unread()
	for _, key := range must(r.Redis.Connect().Keys(r.ctx, "*mail*").Result()) {
		if !strings.Contains(key, ":mail:id:") && !strings.Contains(key, ":turn:") {
			t.Errorf("%s is left", key)
		}
	}
}

func TestOneSignalGoesToOneWaitAndWaitingHoldsNoSlot(t *testing.T) {
	r := newRig(t)
	r.start(worker.Config{Concurrency: 1}, listener(1, pipeline.Wait[string]{}))
	for _, id := range []string{"first", "cancelled", "second", "third"} {
		r.enqueue("listener", id, doc{})
		r.reaches(id, jobs.Waiting)
		if w := must(r.operator.Inspect(r.ctx, id)).Waits; len(w) != 1 || w[0].Key != "k" || !slices.Equal(w[0].Signals, []string{"a", "b"}) {
			t.Fatalf("%s waits for %+v", id, w)
		}
	}
	r.drained()
	must(r.client.Cancel(r.ctx, "cancelled"))
	r.signal("b", "1")
	r.signal("a", "2")
	if got := append(r.heard("first"), r.heard("second")...); !slices.Equal(got, []string{"1", "2"}) {
		t.Errorf("the first two took %v", got)
	}
	r.unread()
	r.reaches("third", jobs.Waiting)
}

func TestASignalCountsByWhenItWasSent(t *testing.T) {
	for sent, want := range map[string][]string{"in time": {"1"}, "late": {"none", "1"}} {
		t.Run(sent, func(t *testing.T) {
			r := newRig(t)
			g := listener(len(want), pipeline.Wait[string]{Expires: 3 * time.Second, Default: new("none")})
			stop := r.start(worker.Config{}, g)
			r.enqueue("listener", "job", doc{})
			expires := r.reaches("job", jobs.Waiting).WakesAt
			stop()
			if sent == "late" {
				time.Sleep(time.Until(expires) + 5*time.Millisecond)
			}
			r.signal("a", "1")
			if sent == "in time" && time.Now().After(expires) {
				want = nil // this machine was too slow to tell
			}
			time.Sleep(time.Until(expires))
			r.start(worker.Config{}, g)
			if got := r.heard("job"); want != nil && !slices.Equal(got, want) {
				t.Errorf("the job took %v", got)
			}
		})
	}
}

func TestASignalWaitsForADeadJobsReplay(t *testing.T) {
	r := newRig(t)
	var mended atomic.Bool
	g := pipeline.New[doc]("g")
	listen := g.Node("listen", func(ctx context.Context, d *doc) error {
		signal, err := pipeline.Receive(ctx, pipeline.Wait[string]{Signals: []string{"a"}, Key: "k"})
		d.Trail = append(d.Trail, signal.Data)
		return err
	})
	g.Start(listen, g.Node("fail", func(ctx context.Context, _ *doc) error {
		if _, err := pipeline.Receive(ctx, pipeline.Wait[string]{Signals: []string{"b"}, Key: "k"}); err != nil || mended.Load() {
			return err
		}
		return failure.New(failure.Auth, "no")
	}))
	r.start(worker.Config{}, g)
	r.enqueue("g", "job", doc{})
	r.reaches("job", jobs.Waiting)
	r.signal("b", "fail")
	r.settled("job", jobs.Dead)
	r.signal("a", "1")
	r.unread("1")
	mended.Store(true)
	letters := must(deadletter.NewClient(r.NATS.Connect(), r.Redis.Connect(), ""))
	must(letters.Replay(r.ctx, deadletter.Selection{IDs: []string{"job"}}, deadletter.ReplayOptions{}))
	if got := r.heard("job"); !slices.Equal(got, []string{"1"}) {
		t.Errorf("the job took %v", got)
	}
	r.unread()
}

func TestEachSignalThatIsDroppedIsCountedAndLogged(t *testing.T) {
	r := newRig(t)
	r.signal("a", "1")
	r.signal("a", "1")
	for _, m := range []*nats.Msg{
		{Data: []byte("{}")},
		{Data: []byte("{not JSON"), Header: nats.Header{"Cairn-Key": {"k"}}},
		{Data: []byte(strings.Repeat("[", 300) + strings.Repeat("]", 300)), Header: nats.Header{"Cairn-Key": {"k"}}},
	} {
		m.Subject = "cairn.signals.a"
		must(r.operator.JS.PublishMsg(r.ctx, m))
	}
	r.signal("a", "2")
	r.signal("a", "one too many")
	must(r.client.Signal(r.ctx, jobs.Signal{Name: "b", Key: "k", Data: strings.Repeat("x", 1000)}))

	log := newLogWatch(`"key":"k","id":"2","outcome":"expired"`)
	config := worker.Config{MailboxSignals: 2, MailboxBytes: 1000, SignalLifetime: 2 * time.Second, Logger: log.logger()}
	handler, _ := r.serve(config, listener(1, pipeline.Wait[string]{}))
	testenv.Receive(t, "a line about the expiry", log.seen)
	count := func(outcome string) string { return `cairn_signals_total{outcome="` + outcome + `"}` }
	testenv.Eventually(t, "both to expire", func() bool { return testenv.Scrape(t, handler)[count("expired")] == 2 })
	testenv.Scrape(t, handler).Want(t, testenv.Samples{count("stored"): 2, count("repeated"): 1, count("malformed"): 3, count("refused"): 2})
	r.unread()
}

func TestASenderIsToldWhatIsWrongWithASignal(t *testing.T) {
	r := newRig(t)
	for want, signal := range map[string]jobs.Signal{
		"signal":              {Name: "paid.*", Key: "k"},
		"key is empty":        {Name: "paid"},
		"not printable":       {Name: "paid", Key: "k", ID: "a\r\nCairn-Key: other"},
		"not JSON":            {Name: "paid", Key: "k", Data: json.RawMessage("{")},
		"the limit is 524288": {Name: "paid", Key: "k", Data: strings.Repeat("x", 600_000)},
	} {
		if _, err := r.client.Signal(r.ctx, signal); !errors.Is(err, jobs.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	r.unread()
}
