package worker_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/store/deps"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/worker"
)

// guarded is a graph whose one node uses the dependency "bank".
func guarded(d pipeline.Dependency[doc], call func(context.Context, *doc) error, options ...pipeline.NodeOption) pipeline.AnyGraph {
	g := single("g", call, append(options, pipeline.Uses("bank"))...)
	d.Name = "bank"
	g.Dependency(d)
	return g
}

func (r *rig) enqueueMany(n int, input func(int) doc) []string {
	requests := make([]jobs.Request, n)
	for i := range requests {
		requests[i].Input = input(i)
	}
	return must(r.client.EnqueueAll(r.ctx, "g", requests))
}

func numbered(i int) doc { return doc{N: i} }

func (r *rig) gates() *deps.Deps { return deps.New(r.Redis.Connect(), "cairn") }

func TestABreakerCarriesABacklogThroughAnOutage(t *testing.T) {
	for _, status := range []int{503, 401} {
		t.Run(strconv.Itoa(status), func(t *testing.T) {
			r := newRig(t)
			var down atomic.Bool
			var callsWhileDown atomic.Int32
			down.Store(true)
			g := guarded(pipeline.Dependency[doc]{Failures: 5, Cooldown: 300 * time.Millisecond}, func(context.Context, *doc) error {
				if down.Load() {
					callsWhileDown.Add(1)
					return failure.HTTP(status, nil, nil)
				}
				return nil
			}, pipeline.Retry(failure.Policy{Attempts: 2}))
			ids := r.enqueueMany(500, numbered)
			r.start(worker.Config{}, g)
			r.start(worker.Config{}, g)

			// The retry schedule is a millisecond. The outage lasts for ten probes, with every job parked.
			testenv.Eventually(t, "the backlog to wait", func() bool { return must(r.operator.Stats(r.ctx))[0].Waiting > 400 })
			before, gates := callsWhileDown.Load(), r.gates()
			testenv.Eventually(t, "ten probes", func() bool { return callsWhileDown.Load() >= before+10 })
			if gate := must(gates.List(r.ctx))[0]; gate.State != deps.Open && gate.State != deps.Probing {
				t.Errorf("during the outage: %+v", gate)
			}
			down.Store(false)

			dead := 0
			for _, id := range ids {
				if must(r.client.Wait(r.ctx, id)).Status != jobs.Succeeded {
					dead++
				}
			}
			t.Logf("%d calls during the outage, %d jobs died", callsWhileDown.Load(), dead)
			if gate := must(gates.List(r.ctx))[0]; callsWhileDown.Load() > 60 || dead > 5 || gate.State != deps.Closed {
				t.Errorf("want at most 60 calls and 5 dead jobs, and a closed gate: %+v", gate)
			}
		})
	}
}

func TestConcurrencyHoldsAcrossWorkers(t *testing.T) {
	r := newRig(t)
	var now, most atomic.Int32
	full := make(chan struct{})
	g := guarded(pipeline.Dependency[doc]{Concurrency: 3}, func(context.Context, *doc) error {
		defer now.Add(-1)
		if n := now.Add(1); n > most.Load() {
			most.Store(n)
		}
		<-full
		return nil
	})
	ids := r.enqueueMany(40, numbered)
	r.start(worker.Config{Concurrency: 8}, g)
	r.start(worker.Config{Concurrency: 8}, g)
	testenv.Eventually(t, "the rest to wait without a slot", func() bool { return must(r.operator.Stats(r.ctx))[0].Waiting > 25 })
	close(full)
	for _, id := range ids {
		r.settled(id, jobs.Succeeded)
	}
	if most.Load() != 3 {
		t.Errorf("%d calls ran at once", most.Load())
	}
}

func TestOneTenantDoesNotHoldUpAnother(t *testing.T) {
	r := newRig(t)
	release := make(chan struct{})
	defer close(release)
	r.enqueueMany(50, func(int) doc { return doc{N: 1} })
	r.enqueue("g", "other", doc{N: 2})
	perTenant := pipeline.Dependency[doc]{Concurrency: 2, Per: func(d doc) string { return "tenant {" + strconv.Itoa(d.N) + "}" }}
	r.start(worker.Config{Concurrency: 8}, guarded(perTenant, func(_ context.Context, d *doc) error {
		if d.N == 1 {
			<-release
		}
		return nil
	}))
	r.settled("other", jobs.Succeeded)
	if gates := must(r.gates().List(r.ctx)); len(gates) != 2 || gates[0].Per != "tenant {1}" || gates[0].InFlight != 2 {
		t.Errorf("%+v", gates)
	}
}

func TestARateAdmitsNoMoreInItsPeriod(t *testing.T) {
	r := newRig(t)
	var calls atomic.Int32
	r.enqueueMany(20, numbered)
	r.start(worker.Config{}, guarded(pipeline.Dependency[doc]{Rate: 7, RatePer: time.Hour}, func(context.Context, *doc) error {
		calls.Add(1)
		return nil
	}))
	testenv.Eventually(t, "the rest to wait", func() bool {
		q := must(r.operator.Stats(r.ctx))[0]
		return q.Waiting == 13 && q.Running == 0
	})
	if calls.Load() != 7 {
		t.Errorf("%d calls", calls.Load())
	}
}

func TestRetryAfterAndHoldsStopTheFleetUntilReleased(t *testing.T) {
	r := newRig(t)
	var mu sync.Mutex
	var called []int
	r.start(worker.Config{}, guarded(pipeline.Dependency[doc]{}, func(_ context.Context, d *doc) error {
		mu.Lock()
		defer mu.Unlock()
		if called = append(called, d.N); d.N == 1 {
			return failure.HTTP(429, http.Header{"Retry-After": {"600"}}, nil)
		}
		return nil
	}))
	gates := r.gates()
	r.enqueue("g", "limited", doc{N: 1})
	r.reaches("limited", jobs.Waiting)
	r.enqueue("g", "bystander", doc{N: 2})
	if wait := time.Until(r.reaches("bystander", jobs.Waiting).WakesAt); wait < 8*time.Minute || must(gates.List(r.ctx))[0].State != deps.Throttled {
		t.Errorf("the bystander waits %s; gates %+v", wait, must(gates.List(r.ctx)))
	}

	if err := errors.Join(gates.Release(r.ctx, "bank", ""), gates.Hold(r.ctx, "bank", "", "ops")); err != nil {
		t.Fatal(err)
	}
	r.enqueue("g", "held", doc{N: 3})
	r.reaches("held", jobs.Waiting)
	if gate := must(gates.List(r.ctx))[0]; gate.State != deps.Held || gate.HeldBy != "ops" {
		t.Errorf("%+v", gate)
	}
	if err := gates.Release(r.ctx, "bank", ""); err != nil {
		t.Fatal(err)
	}
	r.settled("held", jobs.Succeeded)
	mu.Lock()
	defer mu.Unlock()
	if !slices.Equal(called, []int{1, 3}) {
		t.Errorf("calls: %v", called)
	}
	if err := gates.Release(r.ctx, "bnak", ""); !errors.Is(err, deps.ErrUnknown) {
		t.Errorf("releasing a misspelt name: %v", err)
	}
}

func TestAHoldWorksOnAValueThatIsSecret(t *testing.T) {
	const iban = "DE89370400440532013000"
	r := newRig(t)
	g := pipeline.New[account]("g")
	g.Dependency(pipeline.Dependency[account]{Name: "bank", Per: func(a account) string { return a.IBAN }})
	g.Start(g.Node("pay", func(context.Context, *account) error { return nil }, pipeline.Uses("bank")))
	r.start(worker.Config{}, g)
	gates := r.gates()
	for _, name := range []string{iban, record.SecretPer(iban)} {
		if err := gates.Hold(r.ctx, "bank", iban, "ops"); err != nil || len(must(gates.List(r.ctx))) != 1 {
			t.Fatalf("error %v, and the gates %+v", err, must(gates.List(r.ctx)))
		}
		r.enqueue("g", name, account{IBAN: iban})
		r.reaches(name, jobs.Waiting)
		must(r.operator.Release(r.ctx, gates, "bank", "")) // which lifts no value's hold
		if all := must(gates.List(r.ctx)); len(all) != 1 || all[0].State != deps.Held || all[0].Per == iban || all[0].Warning != "" {
			t.Errorf("the gates are %+v", all)
		}
		must(r.operator.Release(r.ctx, gates, "bank", name))
		if r.settled(name, jobs.Succeeded); r.Redis.Connect().Exists(r.ctx, "cairn:{dep:bank}:holds").Val() != 0 {
			t.Errorf("releasing %s has left a hold", name)
		}
	}
}

func TestADeadWorkersPermitExpires(t *testing.T) {
	r := newRig(t)
	client := r.Redis.Connect()
	gate := deps.NewGate(store.New(client, "cairn", store.Options{}), "cairn", 300*time.Millisecond, func() float64 { return 0 })
	if permit, _, err := gate.Enter(r.ctx, &graph.Dependency{Name: "bank", Concurrency: 1}, "", graph.Caller{}); permit == nil {
		t.Fatal(err)
	}
	_ = client.Close() // its holder can no longer renew or return it
	r.enqueue("g", "j", doc{})
	r.start(worker.Config{}, guarded(pipeline.Dependency[doc]{Concurrency: 1}, func(context.Context, *doc) error { return nil }))
	r.settled("j", jobs.Succeeded)
}
