package engine_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/pipeline"
)

func sleeps(ctx context.Context, _ *State) error { return pipeline.Sleep(ctx, time.Hour) }

func TestADeployKeepsTheJobsPlace(t *testing.T) {
	deploy := func(name string, version int, options ...pipeline.NodeOption) *testGraph {
		return build(func(g *testGraph) {
			g.Start(logs(g, "first")).Then(g.Node(name, sleeps, options...)).Then(logs(g, "after-"+name))
		}, pipeline.Version(version))
	}
	j := newJob(t, `{}`)
	wake := j.runOnce(deploy("wait", 1)).Until
	for lacks, g := range map[string]*testGraph{`version 1 of graph "test"`: deploy("wait", 2), `node "wait"`: deploy("rest", 1)} {
		if got := j.runOnce(g); got.Status != engine.Missing || !strings.Contains(got.Err.Error(), lacks) {
			t.Errorf("got status %d and %v, want a worker that lacks %s", got.Status, got.Err, lacks)
		}
	}
	renamed := deploy("rest", 1, pipeline.Was("wait"))
	if got := j.runOnce(renamed); !got.Until.Equal(wake) {
		t.Errorf("the sleep ends at %s, not %s", got.Until, wake)
	}
	wantLog(t, j.run(renamed), "first after-rest")
}

func TestASubgraphKeepsTheVersionItBeganWith(t *testing.T) {
	child := func(last string, version int) *testGraph {
		return build(func(g *testGraph) { g.Start(g.Node("wait", sleeps)).Then(logs(g, last)) }, pipeline.Version(version))
	}
	parent := func(child *testGraph) *testGraph {
		return build(func(g *testGraph) { g.Start(calls(g, "sub", child)) })
	}
	j := newJob(t, `{}`)
	j.runOnce(parent(child("old", 1)))
	if got := j.runOnce(parent(child("new", 2))); got.Status != engine.Missing {
		t.Errorf("got %+v", got)
	}
	old, _ := graph.Build(child("old", 1))
	j.options.Graphs = graph.Registry{"test": {old}}
	wantLog(t, j.run(parent(child("new", 2))), "old")
}

func TestFieldsThatTheStructLacksAreKept(t *testing.T) {
	got := newJob(t, `{"newer":{"id":12345678901234567890},"CARD":"x"}`).run(build(func(g *testGraph) { g.Start(logs(g, "a")) }))
	if want := `{"card":"x","items":null,"log":["a"],"newer":{"id":12345678901234567890},"total":0}`; string(got.Output) != want {
		t.Errorf("got %s, want %s", got.Output, want)
	}
}

func TestOnlyAShortWaitIsSleptThrough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tries := 0
		j := newJob(t, `{}`)
		j.options.ShortWait = 2 * time.Second
		got := j.runOnce(single(func(context.Context, *State) error { tries++; return unavailable }, pipeline.Retry(failure.Policy{NoJitter: true})))
		if got.Status != engine.Waiting || tries != 3 || time.Until(got.Until) != 4*time.Second {
			t.Errorf("got %+v after %d tries", got, tries)
		}
	})
}

func TestADrainStartsNoUnsafeCallAndSpendsNoAttempt(t *testing.T) {
	drain, made := make(chan struct{}), 0
	charge := charges(func(context.Context, string) (string, error) { made++; return "paid", nil }, idempotency.AtMostOnce())
	j := newJob(t, `{}`)
	j.options.Drain = drain
	once := pipeline.Retry(failure.Policy{Attempts: 1})
	got := j.run(single(func(ctx context.Context, s *State) error { close(drain); return charge(ctx, s) }, once))
	if got.Status != engine.Stopped || made != 0 {
		t.Fatalf("got %+v after %d calls", got, made)
	}
	j.options.Drain = nil
	wantLog(t, j.run(single(charge, once)), "paid")
}

func TestInFormat1AHandOverCastsDoubtOnlyOnTheStepThatWasRunning(t *testing.T) {
	limited := charges(func(context.Context, string) (string, error) { return "", failure.HTTP(429, nil, nil) })
	once := pipeline.Retry(failure.Policy{Attempts: 1})
	later := func() *testGraph {
		return build(func(g *testGraph) { g.Start(logs(g, "first")).Then(g.Node("pay", limited, once)) })
	}
	for name, c := range map[string]struct {
		g         *testGraph
		format    record.Format
		uncertain bool
	}{
		"the first step":             {single(limited, once), 1, true},
		"a later step":               {later(), 1, false},
		"a subgraph that begins now": {build(func(g *testGraph) { g.Start(calls(g, "sub", later(), once)) }), 1, false},
		"a job with every intent":    {single(limited, once), 2, false},
	} {
		for _, crashed := range []bool{true, false} {
			j := newJob(t, `{}`)
			if j.Format, j.TakenOver = c.format, crashed; !crashed {
				var b record.Batch
				j.store.Records().Note(&b, events.Event{Kind: events.HandedBack})
				j.commit(b)
			}
			if got := j.run(c.g); got.Failure == nil || got.Failure.Uncertain != c.uncertain {
				t.Errorf("%s, crashed %v: got %+v", name, crashed, got.Failure)
			}
		}
	}
}

func TestACrashInAnUnsafeCallIsHeldForAnOperator(t *testing.T) {
	j, made := newJob(t, `{}`), 0
	var atCrash record.Records
	g := single(charges(func(context.Context, string) (string, error) {
		made++
		atCrash = j.store.Records()
		return "paid", nil
	}, idempotency.AtMostOnce()))
	j.run(g)

	next := newJob(t, `{}`)
	next.load(atCrash)
	wantFailure(t, next.run(g), failure.InDoubt, `effect "charge" may or may not have happened`)
	if made != 1 {
		t.Errorf("%d calls", made)
	}
}

func TestALateReplyIsRecordedAfterTheTryWasAbandoned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		made := 0
		g := single(charges(func(context.Context, string) (string, error) {
			made++
			time.Sleep(time.Hour)
			return "late", nil
		}, idempotency.AtMostOnce()), pipeline.Timeout(time.Second))
		j := newJob(t, `{}`)
		wantFailure(t, j.run(g), failure.InDoubt, "charge")
		time.Sleep(time.Hour)
		wantLog(t, j.replay(g, record.Command{}), "late")
		if made != 1 {
			t.Errorf("%d calls", made)
		}
	})
}

// neighbour is a job's store whose business keys are those of another.
type neighbour struct {
	engine.Store
	namespace engine.Store
}

func (n neighbour) SwapShared(ctx context.Context, id string, old, next []byte, keep time.Duration) ([]byte, error) {
	return n.namespace.SwapShared(ctx, id, old, next, keep)
}

func TestAJobWaitsForTheOwnerOfABusinessKey(t *testing.T) {
	for name, reply := range map[string]error{"done": nil, "refused": rejected, "in doubt": unavailable} {
		synctest.Test(t, func(t *testing.T) {
			refund := func(receipt string, err error) *testGraph {
				return single(charges(func(context.Context, string) (string, error) {
					time.Sleep(time.Minute)
					return receipt, err
				}, idempotency.AtMostOnce(), idempotency.BusinessKey("refund:42", 0)))
			}
			owner, rival := newJob(t, `{}`), newJob(t, `{}`)
			rival.ID, rival.options.Store, rival.options.ShortWait = "rival", neighbour{rival.store, owner.store}, time.Hour
			go owner.run(refund("owner", reply))
			synctest.Wait()
			switch got := rival.run(refund("rival", nil)); name {
			case "done":
				wantLog(t, got, "owner")
			case "refused":
				wantLog(t, got, "rival")
			default:
				wantFailure(t, got, failure.InDoubt, "charge")
			}
		})
	}
}
