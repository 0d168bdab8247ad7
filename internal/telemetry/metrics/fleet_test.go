package metrics_test

import (
	"net/http"
	"strconv"
	"testing"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store/deps"
	"github.com/cairn/cairn/internal/telemetry/metrics"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

type rig struct {
	testenv.Env
	t        *testing.T
	operator *operator.Client
	deps     *deps.Deps
	fleet    http.Handler
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{Env: testenv.New(t), t: t}
	var err error
	r.operator, err = operator.New(r.NATS.Connect(), r.Redis.Connect(), "")
	r.check(err)
	r.deps = deps.New(r.Redis.Connect(), r.operator.Namespace)
	r.fleet = metrics.NewFleet(r.operator, r.deps, metrics.NewSignals(), func(err error) { t.Log(err) })
	r.check(r.operator.Namespace.EnsureStreams(t.Context(), r.operator.JS, wire.StreamOptions{}))
	return r
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// shows scrapes until the series has the value, since a loaded machine can run out a scrape's time.
func (r *rig) shows(series string, value float64) (samples testenv.Samples) {
	r.t.Helper()
	testenv.Eventually(r.t, series, func() bool {
		samples = testenv.Scrape(r.t, r.fleet)
		got, present := samples[series]
		return present && got == value
	})
	return samples
}

func (r *rig) bury(count int, class failure.Class) {
	r.t.Helper()
	for i := range count {
		letter := record.DeadLetter{ID: strconv.Itoa(i), Queue: "default", Graph: "g", Failure: failure.Summary{Class: class}}
		_, err := r.operator.JS.PublishMsgAsync(r.operator.DeadMessage(letter, []byte("{}")))
		r.check(err)
	}
	testenv.Receive(r.t, "the dead letters to be stored", r.operator.JS.PublishAsyncComplete())
}

func TestQueuesThatOnlyProducersNameShareOneLabel(t *testing.T) {
	r := newRig(t)
	_, err := r.operator.Namespace.EnsureConsumer(t.Context(), r.operator.JS, "default", 0)
	r.check(err)
	r.check(r.operator.PauseQueue(t.Context(), "held"))
	client, err := jobs.NewClient(r.operator.Conn, "")
	r.check(err)
	for _, queue := range []string{"default", "default", "held", "typo1", "typo2", "typo3"} {
		_, err := client.Enqueue(t.Context(), "g", struct{}{}, jobs.Queue(queue))
		r.check(err)
	}

	samples := r.shows("cairn_fleet_up", 1)
	samples.Want(t, testenv.Samples{
		`cairn_queue_demand{queue="default"}`:           2,
		`cairn_queue_workers{queue="default"}`:          0,
		`cairn_queue_missing_graphs{queue="default"}`:   1,
		`cairn_queue_paused{queue="default"}`:           0,
		`cairn_queue_paused{queue="held"}`:              1,
		`cairn_queue_demand{queue="held"}`:              0,
		`cairn_queue_jobs{queue="held",status="ready"}`: 1,
		`cairn_queue_demand{queue="(other)"}`:           3,
	})
	if leaked := samples.Containing("typo"); len(leaked) > 0 {
		t.Errorf("a producer made these series: %q", leaked)
	}
	if age := samples[`cairn_queue_oldest_ready_seconds{queue="default"}`]; age <= 0 {
		t.Errorf("the oldest ready job is %vs old", age)
	}
}

func TestDeadLettersAreCountedAsTheyComeAndGo(t *testing.T) {
	const inDoubt, transient = `cairn_dead_letters{class="in_doubt",queue="default"}`, `cairn_dead_letters{class="transient",queue="default"}`
	r := newRig(t)
	r.bury(1, failure.InDoubt)
	r.bury(1500, failure.Transient) // more than a page
	samples := r.shows(transient, 1500)
	samples.Want(t, testenv.Samples{inDoubt: 1})
	first := samples[`cairn_dead_letter_oldest_seconds{class="in_doubt",queue="default"}`]
	if second := samples[`cairn_dead_letter_oldest_seconds{class="transient",queue="default"}`]; second <= 0 || first < second {
		t.Errorf("the first entry is %vs old and the second %vs", first, second)
	}

	// One leaves and one comes, so the stream's own count does not change.
	r.check(r.operator.DeleteDead(t.Context(), 1))
	r.bury(1, failure.Transient)
	if left := r.shows(transient, 1501).Containing("in_doubt"); len(left) > 0 {
		t.Errorf("a deleted entry still shows: %q", left)
	}

	r.check(r.operator.JS.DeleteStream(t.Context(), r.operator.Namespace.DeadStream()))
	r.check(r.operator.Namespace.EnsureStreams(t.Context(), r.operator.JS, wire.StreamOptions{}))
	r.bury(1501, "made-up")
	r.shows(`cairn_dead_letters{class="error",queue="default"}`, 1501)
}

func TestGatesAreCountedAndNotNamed(t *testing.T) {
	r := newRig(t)
	for _, tenant := range []string{"tenant-a", "tenant-b"} {
		r.check(r.deps.Hold(t.Context(), "bank", tenant, "test"))
	}
	if leaked := r.shows(`cairn_dependency_gates{dependency="bank",state="held"}`, 2).Containing("tenant"); len(leaked) > 0 {
		t.Errorf("a job's state made these series: %q", leaked)
	}
}

func TestAnOutageShowsAsOneAndNotAsZeros(t *testing.T) {
	r := newRig(t)
	r.check(r.operator.PauseQueue(t.Context(), "default"))
	r.shows(`cairn_queue_paused{queue="default"}`, 1)
	r.NATS.Stop()
	testenv.Eventually(t, "the client to notice", func() bool { return !r.operator.Conn.IsConnected() })
	if stale := r.shows("cairn_fleet_up", 0).Containing("cairn_queue"); len(stale) > 0 {
		t.Errorf("in an outage: %q", stale)
	}
	r.NATS.Start()
	r.shows("cairn_fleet_up", 1)
}
