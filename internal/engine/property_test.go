package engine_test

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cairn/cairn/cairntest"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/sim"
	"github.com/cairn/cairn/pipeline"
)

var (
	seeds  = flag.Int("seeds", 20, "random graphs to try in each way of running")
	points = flag.Int("points", 8, "points to try for each disturbance in each random graph; 0 tries all")
)

// generator makes one random graph. Every node's answer depends only on the
// state that it sees and on its attempt, so any lost or repeated write shows in the end.
type generator struct {
	*rand.Rand
	// happened is the provider's own record, by key.
	happened *ledger
	// A failure that no handler takes cancels its siblings, so timing decides how far they
	// get. It is left out side by side, where timing varies.
	handled bool
	// A replay rightly grants a sub-agent more threads, so replayed graphs have none.
	replayed bool
	// deploy, if set, makes this the next release: it draws the changes, so that the rest of the graph stays the same.
	deploy *rand.Rand
	// saga gives each payment an undo, and lets nodes wait for signals.
	saga bool
}

func (r generator) changes(percent int) bool { return r.deploy != nil && r.deploy.IntN(100) < percent }

func (r generator) chance(percent int) bool { return r.IntN(100) < percent }

func (r generator) graph(depth int) *testGraph {
	options := []pipeline.GraphOption{pipeline.Retry(failure.Policy{Attempts: 3}), pipeline.Limits{Steps: 40}}
	if r.saga {
		options = append(options, pipeline.UndoOn(failure.Invalid, failure.Transient, failure.Structural, failure.Wedged))
	}
	g := pipeline.New[State](fmt.Sprint("depth", depth), options...)
	nodes := make([]*node, 2+r.IntN(6-2*depth))
	for i := range nodes {
		if nodes[i] = r.node(g, fmt.Sprint("n", i), depth); r.saga {
			nodes[i].Undo(g.Node(fmt.Sprint("undo", i), r.happened.refund))
		}
	}
	// Each node follows an earlier one or the start, so all are reached.
	next := make([][]*node, len(nodes))
	g.Start(nodes[0])
	for i, n := range nodes[1:] {
		if r.chance(20) {
			g.Start(n)
		}
		for range 1 + r.IntN(2) {
			from := r.IntN(i + 1)
			next[from] = append(next[from], n)
		}
	}
	for i, n := range nodes {
		r.link(n, next[i], nodes[r.IntN(i+1)])
		if i+1 < len(nodes) && r.chance(30) {
			n.OnError(nodes[i+1], failure.Invalid, failure.Transient)
		}
	}
	if r.handled || r.chance(50) {
		g.OnError(logs(g, "handler"), failure.Invalid, failure.Transient)
	}
	if !r.handled && r.chance(50) {
		g.FreshStart(2, func(last State, _ failure.Summary) State { return State{Card: "fresh", Total: last.Total} })
	}
	return g
}

func (r generator) link(n *node, next []*node, back *node) {
	rounds := 2 + r.IntN(6)
	again := func(s State) bool { return len(s.Log) < rounds }
	switch kind := r.IntN(10); {
	case kind < 2:
		n.When(again, back).Else(next...)
	case kind < 4 && len(next) > 0:
		n.When(func(s State) bool { return s.Total%2 == 0 }, next[0]).Else(next[1:]...)
	case kind < 5:
		n.Targets(back).Targets(next...).Route(func(ctx context.Context, s State) (pipeline.Nodes[State], error) {
			if pipeline.Current(ctx).Attempt == 1 {
				return nil, unavailable
			} else if again(s) {
				return pipeline.Nodes[State]{back}, nil
			}
			return next, nil
		})
	default:
		n.Then(next...)
	}
}

func (r generator) node(g *testGraph, name string, depth int) *node {
	var options []pipeline.NodeOption
	if r.chance(35) {
		options = append(options, pipeline.Join())
	}
	id := name
	if r.changes(30) {
		if name += "-renamed"; r.changes(70) {
			options = append(options, pipeline.Was(id))
		}
	}
	switch kind := r.IntN(10); {
	case kind < 2 && depth < 2:
		if !r.replayed && r.chance(50) {
			options = append(options, pipeline.Fresh())
		}
		return calls(g, name, r.graph(depth+1), append(options, pipeline.Retry(failure.Policy{Attempts: 2}))...)
	case kind < 4:
		works := make([]work, r.IntN(4))
		for i := range works {
			works[i] = r.work(fmt.Sprint(id, ".", i))
		}
		return pipeline.Each(g, name, func(s State) []State {
			items := make([]State, len(works))
			for i := range items {
				items[i] = State{Card: s.Card, Total: s.Total}
			}
			return items
		}, func(ctx context.Context, item State) (State, error) {
			err := works[pipeline.Current(ctx).Index](ctx, &item)
			return State{Log: item.Log, Total: item.Total % 7}, err
		}, append(options, pipeline.Parallel(1+r.IntN(3)), pipeline.Tolerate(1),
			pipeline.OnItemError(func(State, failure.Summary) State { return State{Log: []string{"tolerated"}} }))...)
	}
	return g.Node(name, r.work(id), options...)
}

func (r generator) work(name string) work {
	before, after := r.action(name), r.failure()
	return func(ctx context.Context, s *State) error {
		seen := crc32.ChecksumIEEE(fmt.Append(nil, *s, pipeline.Caught(ctx) != nil))
		s.Log, s.Total = append(s.Log, fmt.Sprint(name, ":", seen)), s.Total+int(seen%5)
		if err := before(ctx, s); err != nil {
			return err
		}
		return after(ctx, s)
	}
}

func (r generator) action(payee string) work {
	payment := cairntest.Payment{To: payee, Cents: 500}
	if r.changes(50) {
		payment.Details = "a new field"
	}
	unkeyed := func(ctx context.Context, key string) (string, error) { return r.happened.unkeyed(ctx, key, payment) }
	keyed := func(ctx context.Context, key string) (string, error) { return r.happened.Pay(ctx, key, payment) }
	switch r.IntN(10) {
	case 0:
		return sleeps
	case 1:
		return func(ctx context.Context, s *State) error {
			answer, err := pipeline.Ask(ctx, pipeline.Question[string]{Expires: time.Hour, Default: new("default")})
			s.Log = append(s.Log, answer)
			return err
		}
	case 2, 5:
		if r.chance(20) {
			payment.Cents = declinedCents
		} else if r.changes(30) {
			return charges(unkeyed, idempotency.AtMostOnce())
		}
		return charges(keyed)
	case 3:
		return charges(unkeyed, idempotency.AtMostOnce())
	case 4:
		return charges(unkeyed, idempotency.Reconcile(r.happened.find))
	case 6:
		if r.saga {
			return func(ctx context.Context, s *State) error {
				signal, err := pipeline.Receive(ctx, pipeline.Wait[string]{Signals: []string{"news"}, Key: payee, Expires: time.Hour, Default: new("none")})
				s.Log = append(s.Log, signal.Data)
				return err
			}
		}
	}
	return func(context.Context, *State) error { return nil }
}

func (r generator) failure() work {
	kind := r.IntN(30)
	return func(ctx context.Context, s *State) error {
		switch attempt := pipeline.Current(ctx).Attempt; {
		case kind < 6 && attempt <= 1+kind%2, kind == 6:
			return unavailable
		case kind == 7, kind == 8:
			return rejected
		case kind == 9 && s.Card != "fresh" && !r.handled:
			return failure.New(failure.Wedged, "stuck")
		}
		return nil
	}
}

const declinedCents = 13

// ledger is a provider that also takes calls whose keys it does not honour, and counts those.
type ledger struct {
	cairntest.Provider
	mu       sync.Mutex
	times    map[string]int
	receipts map[string]string
}

func (l *ledger) unkeyed(ctx context.Context, key string, p cairntest.Payment) (receipt string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.times[key]++
	l.receipts[key], err = l.Pay(ctx, "", p)
	return l.receipts[key], err
}

func (l *ledger) find(_ context.Context, key string) (string, bool, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.receipts[key], l.times[key] > 0, nil
}

// refund is an undo. It fails for a call that did not happen, and its first attempt loses its reply.
func (l *ledger) refund(ctx context.Context, _ *State) error {
	charge, err := idempotency.Undone[string](ctx, "charge")
	if err != nil {
		return err
	}
	_, err = idempotency.Do(ctx, "refund", func(ctx context.Context, key string) (receipt string, err error) {
		if _, unkeyed, _ := l.find(ctx, charge.Key); unkeyed {
			receipt, err = l.Pay(ctx, key, cairntest.Payment{To: "refunds", Cents: -500})
		} else {
			receipt, err = l.Refund(ctx, key, charge.Key)
		}
		if pipeline.Current(ctx).Attempt == 1 {
			err = cmp.Or(err, unavailable)
		}
		return receipt, err
	})
	return err
}

func (l *ledger) checkEmpty() error {
	if l.Balance() != 0 {
		return fmt.Errorf("the provider has paid %v", l.Payments())
	}
	return nil
}

func (l *ledger) check() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for key, times := range l.times {
		if times > 1 {
			return fmt.Errorf("the effect under %s happened %d times", key, times)
		}
	}
	return nil
}

func sweepRandomGraph(t *testing.T, seed uint64, job sim.Job, saga bool) (*sim.Report, int) {
	job.Input = json.RawMessage(`{}`)
	handled := job.Concurrent || seed%2 == 1
	var happened *ledger
	build := func() graph.Source {
		happened = &ledger{times: map[string]int{}, receipts: map[string]string{}}
		happened.Declines = func(p cairntest.Payment) bool { return p.Cents == declinedCents }
		return generator{rand.New(rand.NewPCG(seed, 0)), happened, handled, job.Replays, nil, saga}.graph(0)
	}
	next := func() graph.Source {
		return generator{rand.New(rand.NewPCG(seed, 0)), happened, handled, job.Replays, rand.New(rand.NewPCG(seed, 2)), saga}.graph(0)
	}
	// The job's own nodes are answered, each time otherwise. The questions of items and subgraphs expire.
	job.Answers = map[string][]json.RawMessage{}
	for node := range 7 {
		for asking := range 40 {
			name := fmt.Sprint("n", node)
			job.Answers[name] = append(job.Answers[name], fmt.Appendf(nil, `"answer %d"`, asking))
			if saga && asking < 2 {
				job.Cues = append(job.Cues, sim.Cue{Signal: &graph.Signal{Name: "news", Key: name, Data: fmt.Appendf(nil, `"news %d"`, asking)}})
			}
		}
	}
	if handled || job.Replays {
		// The step limit cancels siblings too, and a replay renews it.
		if r, err := sim.Run(t.Context(), build(), job); err == nil && sim.LastEvent(r.Result).Class == failure.Structural {
			return r, 0
		}
	}
	result, tried, err := sim.Sweep{
		Job: job, Build: build, Next: next,
		Verify: func(r *sim.Report) error {
			if r.Status == engine.Undone {
				return cmp.Or(happened.check(), happened.checkEmpty())
			}
			return happened.check()
		},
		VerifyCancelled: func() error {
			if saga {
				return happened.checkEmpty()
			}
			return nil
		},
		Pick: func(all []sim.Point) []sim.Point {
			rand.New(rand.NewPCG(seed, 1)).Shuffle(len(all), func(a, b int) { all[a], all[b] = all[b], all[a] })
			tried := map[sim.Disturbance]int{}
			return slices.DeleteFunc(all, func(p sim.Point) bool {
				tried[p.Disturbance]++
				return *points > 0 && tried[p.Disturbance] > *points
			})
		},
	}.Run(t.Context())
	if err != nil {
		t.Fatalf("seed %d: %v", seed, err)
	}
	return result, tried
}

// For a longer search: go test ./internal/engine -run RandomGraph -seeds 1000 -points 0
func TestNothingGoesWrongInARandomGraph(t *testing.T) {
	for i, name := range []string{"in turn", "side by side", "replayed", "undone"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			endings, crashes, graphs := map[string]int{}, 0, *seeds
			if name == "undone" { // each has twice the writes
				graphs /= 2
			}
			for n := range graphs {
				result, tried := sweepRandomGraph(t, uint64(3*n+i), sim.Job{Concurrent: i == 1 || i == 3 && n%4 == 0, Replays: i == 2}, i == 3)
				endings[cmp.Or(string(sim.LastEvent(result.Result).Class), "succeeded")]++
				crashes += tried
			}
			t.Logf("%d disturbances; undisturbed endings: %v", crashes, endings)
			if endings["succeeded"] < graphs/2 {
				t.Error("too few of the graphs succeed for the test to prove much")
			}
		})
	}
}
