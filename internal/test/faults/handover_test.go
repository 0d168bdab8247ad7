package faults

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/schedules"
	"github.com/cairn/cairn/worker"
)

// story is a job's life, with an operator who moves it on whenever it stops.
type story struct {
	graph string
	end   jobs.Status
}

var stories = []story{
	// It waits, is answered, is declined and replayed, and is in doubt, resolved and replayed.
	{"saga", jobs.Succeeded},
	{"doomed", jobs.Discarded},
	{"asleep", jobs.Cancelled},
	// It charges, starts a child, takes a signal, and is cancelled as it waits for another.
	{"undone", jobs.Cancelled},
	// It is declined, blocks its line with a job behind it, and is replayed.
	{"ordered", jobs.Succeeded},
	// It is the second of two times that an operator backfills.
	{"yearly", jobs.Succeeded},
}

func storyGraphs(c caller, name string) []pipeline.AnyGraph {
	if name == "ordered" { // only there, since a worker with such a graph keeps looking for tickets
		ordered := single(name, c.effect())
		ordered.Order(func(order) string { return "one" }, pipeline.Order{})
		return []pipeline.AnyGraph{ordered}
	}
	g := newGraph("saga")
	g.Start(g.Node("reserve", c.plain)).
		Then(g.Node("nap", sleeper(700*time.Millisecond))).
		Then(g.Node("approve", asker)).
		Then(g.Node("charge", c.effect(idempotency.BusinessKey("charge", 0)))).
		Then(g.Node("notify", c.effect(idempotency.AtMostOnce()))).
		Then(g.Node("close", c.plain))
	undone := newGraph("undone")
	undone.Start(undone.Node("pay", c.effect()).Undo(undone.Node("refund", c.effect()))).
		Then(undone.Node("spawn", func(ctx context.Context, _ *order) error {
			_, err := pipeline.Enqueue(ctx, "child", pipeline.Child{Graph: "child"})
			return err
		})).
		Then(undone.Node("paid", listener("paid"))).
		Then(undone.Node("rest", listener("never")))
	return []pipeline.AnyGraph{g, undone, single("yearly", c.effect()), single("child", c.effect()), single("doomed", c.plain), single("asleep", sleeper(time.Hour))}
}

func listener(signal string) func(context.Context, *order) error {
	return func(ctx context.Context, _ *order) error {
		_, err := pipeline.Receive(ctx, pipeline.Wait[any]{Signals: []string{signal}})
		return err
	}
}

// trial is one telling of a story.
type trial struct {
	*rig
	story
	wire          *tripwire
	worker, human *actor
	stopWorker    func()
	funded        atomic.Bool
	signalled     bool
}

const storyID = "job"

func runTrial(t *testing.T, servers testenv.Env, s story, wire *tripwire) {
	env := servers.For(t)
	tr := &trial{rig: rigWith(t, env.NATS.Connect(), env.Redis.Connect(), rand.Text()), story: s, wire: wire}
	tr.Env = env
	tr.decline(func(c call) bool {
		return c.Node == "doomed" || (c.Node == "charge" || c.Node == "ordered") && !tr.funded.Load()
	})
	tr.answer(func(c call) int { return map[string]int{"notify": http.StatusBadGateway}[c.Node] })
	if s.graph == "yearly" {
		tr.backfill()
		return
	}
	last := storyID
	if tr.enqueue(s.graph, storyID); s.graph == "ordered" {
		last = "next"
		tr.enqueue(s.graph, last)
	}

	testenv.Eventually(t, "the story to end", func() bool {
		tr.replaceCrashed()
		time.Sleep(30 * time.Millisecond) // many trials poll at once
		j, err := tr.operator.Store.Load(t.Context(), storyID)
		if err != nil {
			return false
		}
		tr.act(j)
		j, err = tr.operator.Store.Load(t.Context(), last)
		return err == nil && j.Final != nil && tr.jobStream().CachedInfo().State.Msgs == 0
	})
	tr.judge()
}

// backfill asks only until the schedule has the runs, so that a lost message is left for Cairn to make up for.
func (tr *trial) backfill() {
	ctx, namespace := tr.t.Context(), string(tr.operator.Namespace)
	reader := must(schedules.NewClient(tr.NATS.Connect(), tr.Redis.Connect(), namespace))
	must(reader.Create(ctx, schedules.Schedule{Name: "s", Graph: "yearly", Cron: "0 0 29 2 *"}))
	from := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	testenv.Eventually(tr.t, "both runs to end", func() bool {
		tr.replaceCrashed()
		time.Sleep(30 * time.Millisecond)
		runs := must(reader.Get(ctx, "s")).Runs
		if len(runs) == 0 {
			_, _ = must(schedules.NewClient(tr.human.nats, tr.human.redis, namespace)).Backfill(ctx, "s", schedules.Backfill{From: from, To: from.AddDate(5, 0, 0)})
		}
		return len(runs) == 2 && runs[0].Status == "succeeded" && runs[1].Status == "succeeded"
	})
	tr.ranInOrder("s@2020-02-29T00:00:00Z", "s@2024-02-29T00:00:00Z")
}

func (tr *trial) ranInOrder(ids ...string) {
	var got []string
	for _, c := range tr.calls(at(tr.graph)) {
		got = append(got, c.Job)
	}
	if !slices.Equal(slices.Compact(slices.Clone(got)), ids) {
		tr.t.Errorf("the calls came from %q; want %q", got, ids)
	}
}

func (tr *trial) replaceCrashed() {
	if tr.worker == nil || tr.worker.crashed.Load() {
		if tr.worker != nil {
			tr.worker.close()
			go tr.stopWorker() // the test's end waits for it
		}
		tr.worker = newActor("worker", tr.Env, tr.wire)
		config := worker.Config{NATS: tr.worker.nats, Redis: tr.worker.redis, Lease: time.Second}
		_, tr.stopWorker = tr.start(config, storyGraphs(tr.caller(), tr.graph)...)
	}
	if tr.human == nil || tr.human.crashed.Load() {
		tr.human = newActor("operator", tr.Env, tr.wire)
	}
}

// act does what the job's record calls for. It ignores errors and goes by the record
// alone, so a change that was cut off after its first write is left for Cairn to finish.
func (tr *trial) act(j *store.Job) {
	ctx, namespace, record := tr.t.Context(), string(tr.operator.Namespace), j.Describe()
	person := must(operator.New(tr.human.nats, tr.human.redis, namespace))
	letters := must(deadletter.NewClient(tr.human.nats, tr.human.redis, namespace))
	job := deadletter.Selection{IDs: []string{storyID}}
	inDoubt := slices.ContainsFunc(record.Effects, func(e jobs.Effect) bool { return e.Status == jobs.EffectInDoubt })
	switch {
	case record.Status == jobs.Waiting && tr.graph == "undone" && !slices.Contains(record.Done, "paid"):
		if !tr.signalled { // once, since a repeat could make up for a lost wake-up
			must(tr.producer.Signal(ctx, jobs.Signal{Name: "paid", Key: storyID}))
		}
		tr.signalled = true
	case record.Status == jobs.Waiting && tr.end == jobs.Cancelled:
		_, _ = person.Cancel(ctx, storyID, "")
	case record.Status == jobs.Paused:
		_, _ = person.Resume(ctx, storyID, operator.Resumption{Answer: []byte("true")})
	case record.Status != jobs.Dead:
	case record.Failure.Class != failure.Invalid && record.Failure.Class != failure.InDoubt:
		tr.t.Fatalf("the job died of %+v", record.Failure)
	case tr.deadStream().CachedInfo().State.Msgs == 0:
		// The worker carries on a replay that was cut off, and may have done so since j was read.
		if now := must(tr.operator.Store.Peek(ctx, storyID)); now.Status == jobs.Dead && now.Generation == j.Generation {
			tr.t.Fatal("the job is dead, and has no dead letter")
		}
	case tr.end == jobs.Discarded:
		_, _ = letters.Discard(ctx, job, deadletter.Options{})
	case inDoubt && len(tr.calls(at("notify"))) > 0:
		_, _ = letters.Resolve(ctx, job, deadletter.ResolveOptions{Outcome: deadletter.Happened, Result: []byte("true")})
	case inDoubt:
		_, _ = letters.Resolve(ctx, job, deadletter.ResolveOptions{Outcome: deadletter.DidNotHappen})
	default:
		tr.funded.Store(true)
		_, _ = letters.Replay(ctx, job, deadletter.ReplayOptions{})
	}
}

func (tr *trial) judge() {
	record := tr.reaches(storyID, tr.end)
	tr.empties(0)
	if tr.graph == "undone" {
		tr.judgeUndone(record)
	}
	if tr.graph == "ordered" {
		tr.ranInOrder(storyID, "next")
	}
	if tr.graph != "saga" {
		return
	}
	tr.completes(storyID, 3, "charge") // the charge is declined once, and the fault may repeat one call
	calls := tr.calls(ofJob(storyID))
	inOrder := func(a, b call) int { return slices.Index(steps, a.Node) - slices.Index(steps, b.Node) }
	if !slices.IsSortedFunc(calls, inOrder) || len(tr.calls(at("notify"))) != 1 {
		tr.t.Errorf("a committed node or an at-most-once call ran again; the output is %s", record.Output)
	}
}

func (tr *trial) judgeUndone(record jobs.Record) {
	tr.reaches(record.Children[0], jobs.Succeeded)
	for _, node := range []string{"pay", "refund", "child"} {
		if calls := tr.calls(at(node)); len(slices.CompactFunc(slices.Clone(calls), func(a, b call) bool { return a.Key == b.Key })) != 1 {
			tr.t.Errorf("node %s made the calls %+v; want them under one key", node, calls)
		}
	}
	for signal, err := range tr.operator.UnreadSignals(tr.t.Context(), "", "") {
		if !must(signal, err).ExpiresAt.IsZero() { // the stream keeps one whose ack was lost for a while
			tr.t.Errorf("the signal that the job took is still unread: %+v", signal)
		}
	}
}

// asInTheSaga are the writes that touch neither a ticket nor a schedule.
var asInTheSaga = []string{"commit", "pack", "swapeffect", "rollout", "tally", "letter", "delete"}

// Not parallel: its trials keep every core busy, and would starve other tests' heartbeats until their leases ran out.
func TestAFaultAtEveryWrite(t *testing.T) {
	servers := testenv.Env{NATS: testenv.StartNATS(t, nil), Redis: testenv.StartRealRedis(t)}
	var trials errgroup.Group // not t.Parallel, whose limit suits tests that wait less
	trials.SetLimit(16)
	var tripped sync.Map
	for _, s := range stories {
		undisturbed := &tripwire{}
		t.Run(s.graph, func(t *testing.T) { runTrial(t, servers, s, undisturbed) })
		for _, w := range undisturbed.writes() {
			if (s.graph == "ordered" || s.graph == "yearly") && slices.Contains(asInTheSaga, w.kind) {
				continue
			}
			for _, f := range faults {
				if f == lostReply && (w.kind == "ack" || w.kind == "nak") {
					continue // these have no reply
				}
				trials.Go(func() error {
					wire := &tripwire{target: w, fault: f}
					t.Run(fmt.Sprintf("%s, %s, %s", s.graph, w, f.name), func(t *testing.T) { runTrial(t, servers, s, wire) })
					if slices.Contains(wire.writes(), w) {
						tripped.Store(w.actor+" "+w.kind, true)
					}
					return nil
				})
			}
		}
	}
	check(trials.Wait())
	for _, kind := range []string{
		"worker claim", "worker commit", "worker swapeffect", "worker swapshared", "worker release", "worker finish",
		"worker mail", "worker ack", "worker nak", "worker letter",
		"worker take", "worker tickets", "worker begin", "worker swap", "worker wake", "operator swap",
		"operator amend", "operator wake", "operator delete", "operator finish", "operator nak",
	} {
		if _, ok := tripped.Load(kind); !ok {
			t.Errorf("no fault met a write of the kind %q", kind)
		}
	}
}
