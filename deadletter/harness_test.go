package deadletter_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/worker"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type order struct {
	Card    string   `json:"card"`
	Total   int      `json:"total" merge:"sum"`
	Notes   []string `json:"notes,omitempty" merge:"append"`
	Receipt string   `json:"receipt,omitempty"`
}

// shop is the provider behind the test graph. It records the key of every call.
type shop struct {
	mu      sync.Mutex
	keys    map[string][]string // by "effect job"
	refusal error               // of every charge, if set
}

var (
	errExpired = failure.Mark(failure.Auth, errors.New("token expired"))
	errLost    = errors.New("the reply was lost")
)

func (s *shop) refuse(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refusal = err
}

func (s *shop) calls(effect, id string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.keys[effect+" "+id])
}

func (s *shop) call(ctx context.Context, effect string, o *order, options ...idempotency.Option) (string, error) {
	id := pipeline.Current(ctx).JobID
	return idempotency.Do(ctx, effect, func(_ context.Context, key string) (string, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.keys == nil {
			s.keys = map[string][]string{}
		}
		s.keys[effect+" "+id] = append(s.keys[effect+" "+id], key)
		switch {
		case effect == "reserve":
		case o.Card == "declined":
			return "", &failure.Error{Class: failure.Invalid, Outcome: failure.DidNotHappen, Err: errors.New("card declined")}
		case errors.Is(s.refusal, errExpired):
			detail := fmt.Errorf("%w for %s at %d (request req_%s)", errExpired, id, time.Now().UnixNano(), "Xq"+key[:6])
			return "", &failure.Error{Class: failure.Auth, Outcome: failure.DidNotHappen, Err: detail}
		case s.refusal != nil:
			return "", s.refusal
		}
		return "receipt", nil
	}, options...)
}

// graph reserves, and then charges with the options given.
func (s *shop) graph(name string, charge ...idempotency.Option) *pipeline.Graph[order] {
	g := pipeline.New[order](name)
	g.Start(g.Node("reserve", func(ctx context.Context, o *order) error {
		o.Notes = append(o.Notes, "reserved")
		_, err := s.call(ctx, "reserve", o)
		return err
	})).Then(g.Node("charge", func(ctx context.Context, o *order) (err error) {
		o.Receipt, err = s.call(ctx, "charge", o, charge...)
		return err
	}))
	return g
}

// rig is a pair of servers with a producer, an operator and a shop whose token has expired.
type rig struct {
	testenv.Env
	t        testing.TB
	ctx      context.Context
	shop     *shop
	producer *jobs.Client
	dlq      *deadletter.Client
	jobs     *operator.Client
}

func newRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 2*testenv.Patience)
	t.Cleanup(cancel)
	return openRig(t, ctx)
}

func openRig(t testing.TB, ctx context.Context) *rig {
	r := &rig{Env: testenv.New(t), t: t, ctx: ctx, shop: &shop{refusal: errExpired}}
	r.producer = must(jobs.NewClient(r.NATS.Connect(), ""))
	r.jobs = must(operator.New(r.NATS.Connect(), r.Redis.Connect(), ""))
	r.dlq = r.operator()
	r.ok(r.jobs.Namespace.EnsureStreams(ctx, r.jobs.JS, wire.StreamOptions{}))
	return r
}

func (r *rig) operator() *deadletter.Client {
	return must(deadletter.NewClient(r.NATS.Connect(), r.Redis.Connect(), ""))
}

func (r *rig) ok(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// start runs a worker until stop is called or the test ends. It has the graph
// "order", with a keyed charge, and "once", which charges at most once.
func (r *rig) start(more ...pipeline.AnyGraph) (stop func()) {
	config := worker.Config{
		NATS: r.NATS.Connect(), Redis: r.Redis.Connect(), Queues: []string{"default", "slow"},
		Retry: failure.Policy{Attempts: 2, Backoff: time.Millisecond},
	}
	w := must(worker.New(config, append(more, r.shop.graph("order"), r.shop.graph("once", idempotency.AtMostOnce()))...))
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- w.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := testenv.Receive(r.t, "the worker to stop", done); err != nil {
			r.t.Errorf("worker: %v", err)
		}
	})
	r.t.Cleanup(stop)
	return stop
}

func numbered(prefix string, n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = fmt.Sprintf("%s-%d", prefix, i)
	}
	return ids
}

// kill enqueues jobs and waits until they are dead.
func (r *rig) kill(graph string, input any, ids ...string) {
	r.t.Helper()
	for _, id := range ids {
		must(r.producer.Enqueue(r.ctx, graph, input, jobs.ID(id)))
	}
	r.reach(jobs.Dead, ids...)
}

// reach waits until each job has the status, and returns the last one's record.
func (r *rig) reach(want jobs.Status, ids ...string) (record jobs.Record) {
	r.t.Helper()
	for _, id := range ids {
		testenv.Eventually(r.t, fmt.Sprintf("job %q to be %s", id, want), func() bool {
			record, _ = r.jobs.Get(r.ctx, id)
			return record.Status == want
		})
	}
	return record
}

func (r *rig) list(s deadletter.Selection) (entries []deadletter.Entry) {
	r.t.Helper()
	for e, err := range r.dlq.List(r.ctx, s) {
		r.ok(err)
		entries = append(entries, e)
	}
	return entries
}

// wantEntries fails unless the stream holds exactly one entry for each id.
func (r *rig) wantEntries(ids ...string) {
	r.t.Helper()
	r.wantSelected(deadletter.Selection{}, ids...)
}

func (r *rig) wantSelected(s deadletter.Selection, ids ...string) {
	r.t.Helper()
	var got []string
	for _, e := range r.list(s) {
		got = append(got, e.ID)
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(ids))) {
		r.t.Fatalf("selection %+v has %q, want %q", s, got, ids)
	}
}

func (r *rig) wantCalls(effect string, want int, ids ...string) {
	r.t.Helper()
	for _, id := range ids {
		if got := len(r.shop.calls(effect, id)); got != want {
			r.t.Fatalf("job %q called %s %d times, want %d", id, effect, got, want)
		}
	}
}

// wantDone fails unless a change did all of so many jobs.
func (r *rig) wantDone(n int) func(deadletter.Summary, error) {
	return func(s deadletter.Summary, err error) {
		r.t.Helper()
		if err != nil || s.Selected != n || s.Done != n || s.Remaining != 0 {
			r.t.Fatalf("got %+v, error %v; want %d done", s, err, n)
		}
	}
}

// wantRefused fails unless a change refused its one job, for a reason that holds a text.
func (r *rig) wantRefused(text string) func(deadletter.Summary, error) {
	return func(s deadletter.Summary, err error) {
		r.t.Helper()
		if err != nil || s.Done != 0 || s.Refused != 1 || !strings.Contains(s.Refusals[0].Reason, text) {
			r.t.Fatalf("got %+v, error %v; want a refusal with %q", s, err, text)
		}
	}
}

func (r *rig) stream(name string) jetstream.Stream { return must(r.jobs.JS.Stream(r.ctx, name)) }

func (r *rig) loseRedis() { r.ok(r.Redis.Connect().FlushAll(r.ctx).Err()) }

var all = deadletter.Selection{All: true}

func byID(ids ...string) deadletter.Selection { return deadletter.Selection{IDs: ids} }

// plain is a replay with no options.
var plain deadletter.ReplayOptions
