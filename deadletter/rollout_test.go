package deadletter_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/progress"
)

// comesTo waits until a rollout is as wanted.
func (r *rig) comesTo(id, what string, holds func(deadletter.Rollout) bool) (rollout deadletter.Rollout) {
	r.t.Helper()
	testenv.Eventually(r.t, "the rollout "+what, func() bool {
		rollout = must(r.dlq.Rollout(r.ctx, id))
		return holds(rollout)
	})
	return rollout
}

func (r *rig) ends(id string) deadletter.Rollout {
	r.t.Helper()
	return r.comesTo(id, "to end", func(rollout deadletter.Rollout) bool { return !rollout.EndedAt.IsZero() })
}

var detached = deadletter.ReplayOptions{Detach: true}

// accepting is a node whose provider takes so many more calls, and then refuses its token.
func accepting(left *atomic.Int64) func(context.Context, *order) error {
	return func(context.Context, *order) error {
		if left.Add(-1) < 0 {
			return errExpired
		}
		return nil
	}
}

func TestARolloutHaltsEarlyWhenTheCauseComesBack(t *testing.T) {
	r := newRig(t)
	var left atomic.Int64
	g := pipeline.New[order]("few")
	g.Start(g.Node("pay", accepting(&left)))
	r.start(g)
	r.kill("few", order{}, numbered("order", 300)...)
	left.Store(5)
	s, err := r.dlq.Replay(r.ctx, all, plain)
	if !errors.Is(err, deadletter.ErrHalted) || s.Succeeded != 5 || s.DiedAgain != 7 || s.Running != 0 || s.Remaining != 288 {
		t.Fatalf("got %+v, error %v", s, err)
	}
}

func TestARolloutWidensOnceJobsArePastThePlaceWhereTheyDied(t *testing.T) {
	sleeps := func(ctx context.Context, _ *order) error { return pipeline.Sleep(ctx, time.Hour) }
	for name, wire := range map[string]func(*pipeline.Graph[order], func(context.Context, *order) error){
		"a node": func(g *pipeline.Graph[order], pay func(context.Context, *order) error) {
			g.Start(g.Node("pay", pay)).Then(g.Node("rest", sleeps))
		},
		"a branch beside one that sleeps": func(g *pipeline.Graph[order], pay func(context.Context, *order) error) {
			g.Start(g.Node("pay", pay), g.Node("rest", sleeps))
		},
		"a node of a subgraph": func(g *pipeline.Graph[order], pay func(context.Context, *order) error) {
			child := pipeline.New[order]("child")
			child.Start(child.Node("pay", pay)).Then(child.Node("rest", sleeps))
			g.Start(pipeline.Subgraph(g, "call", child, func(o order) order { return o }, func(*order, order) {}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			var left atomic.Int64
			g := pipeline.New[order]("long")
			wire(g, accepting(&left))
			r.start(g)
			r.kill("long", order{}, numbered("order", 30)...)
			left.Store(1000)
			id := must(r.dlq.Replay(r.ctx, all, detached)).Rollout
			r.comesTo(id, "to have all running", func(s deadletter.Rollout) bool { return s.State == deadletter.Settling && len(s.Awaited) == 0 })
			must(r.jobs.Cancel(r.ctx, "order-3", "test"))
			r.comesTo(id, "to count the cancel", func(s deadletter.Rollout) bool { return s.Ended == 1 && s.Running == 29 && s.Succeeded == 0 })
		})
	}
}

func TestCanariesThatWaitHoldTheRestBackAndSayWhy(t *testing.T) {
	r := newRig(t)
	var mended atomic.Bool
	g := pipeline.New[order]("flaky")
	g.Start(g.Node("pay", func(context.Context, *order) error {
		if mended.Load() {
			return failure.HTTP(503, nil, nil)
		}
		return errExpired
	}, pipeline.Retry(failure.Policy{Backoff: time.Hour, MaxBackoff: time.Hour})))
	r.start(g)
	r.kill("flaky", order{}, numbered("order", 9)...)
	mended.Store(true)
	id := must(r.dlq.Replay(r.ctx, all, detached)).Rollout
	s := r.comesTo(id, "to wait for retries", func(s deadletter.Rollout) bool { return len(s.Awaited) == 5 && len(s.Awaited[0].Waits) == 1 })
	if w := s.Awaited[0].Waits[0]; s.Canaries != 5 || s.Remaining != 4 || w.Reason != progress.Retry || w.Class != failure.Transient {
		t.Errorf("got %+v", s)
	}

	// Another operator, with a connection of their own, sees it and stops it.
	other := r.operator()
	if listed := must(other.Rollouts(r.ctx)); len(listed) != 1 || listed[0].ID != id || listed[0].State != deadletter.Replaying {
		t.Fatalf("listed %+v", listed)
	}
	if s = must(other.Stop(r.ctx, id, "ben")); s.State != deadletter.Stopped || s.Reason != "by ben" {
		t.Errorf("got %+v", s)
	}
	for _, job := range s.Awaited { // which would make room for the rest
		must(r.jobs.Cancel(r.ctx, job.ID, "test"))
	}
	if s = r.ends(id); s.State != deadletter.Stopped || s.Done != 5 || s.Remaining != 4 || len(r.list(all)) != 4 {
		t.Errorf("got %+v", s)
	}
	if _, err := other.Stop(r.ctx, "00000000", ""); !errors.Is(err, jobs.ErrUnknown) {
		t.Errorf("error %v", err)
	}
}

func TestARolloutOutlivesItsCallerAndTheWorkers(t *testing.T) {
	r := newRig(t)
	stop := r.start()
	ids := numbered("order", 2*record.PartSize+1)
	r.kill("order", order{}, ids...)
	stop()
	r.shop.refuse(nil)
	s, err := r.dlq.Replay(r.ctx, all, deadletter.ReplayOptions{Options: deadletter.Options{By: "ana"}, Set: []byte(`{"card":"new"}`)})
	if err != nil || s.Done != 5 || s.Awaited[0].Waits[0].Reason != progress.NoWorker {
		t.Fatalf("with no worker, got %+v, error %v", s, err)
	}
	stop = r.start()
	r.comesTo(s.Rollout, "to be under way", func(s deadletter.Rollout) bool { return s.Succeeded > 20 })
	stop()
	r.start()
	if end := r.ends(s.Rollout); end.State != deadletter.Finished || end.Succeeded != len(ids) || end.Done != len(ids) {
		t.Fatalf("got %+v", end)
	}
	r.wantCalls("charge", 2, ids...)
	wantEvent(t, r.reach(jobs.Succeeded, ids[len(ids)-1]), events.Replayed, "ana")
	if _, err := r.dlq.Stop(r.ctx, s.Rollout, ""); !errors.Is(err, jobs.ErrRefused) {
		t.Errorf("stopping a finished rollout gave %v", err)
	}
	if left := r.Redis.Connect().HGetAll(r.ctx, "cairn:{0}:rollout:"+s.Rollout).Val(); len(left) > 3 || strings.Contains(left[".rollout"], "new") {
		t.Errorf("it keeps its jobs or its edit: %.300v", left)
	}
}

// A driver can die between a job's replay and the write that says so.
func TestTheNextDriverCountsAJobThatTheLastHadHandedOver(t *testing.T) {
	r := newRig(t)
	stop := r.start()
	r.kill("order", order{}, "a", "b", "c")
	stop()
	r.shop.refuse(nil)
	id := must(r.dlq.Replay(r.ctx, byID("a", "b"), plain)).Rollout
	r.ok(r.Redis.Connect().HSet(r.ctx, "cairn:{0}:rollout:"+id, ".marks:0", "h.").Err())
	r.start()
	if s := r.ends(id); s.Succeeded != 2 || s.Already != 0 {
		t.Errorf("got %+v", s)
	}
	r.wantCalls("charge", 2, "a", "b")
}

func TestAMergeCountsOnceWhenAHaltedReplayIsRepeated(t *testing.T) {
	r := newRig(t)
	r.start()
	ids := numbered("order", 8)
	r.kill("order", order{Total: 100}, ids...)
	o := deadletter.ReplayOptions{Merge: json.RawMessage(`{"total": 10, "notes": ["fee"]}`)}
	if s, err := r.dlq.Replay(r.ctx, all, o); !errors.Is(err, deadletter.ErrHalted) || s.DiedAgain != 5 {
		t.Fatalf("got %+v, error %v", s, err)
	}
	r.shop.refuse(nil)
	o.Merge = json.RawMessage(`{"notes": ["fee"], "card": "new", "total": 1e1}`)
	if p := must(r.dlq.Preview(r.ctx, all, o)); p.Merged != 5 {
		t.Errorf("preview: %+v", p)
	}
	o.Merge = json.RawMessage(`{"notes": ["fee"], "card": "new", "total": 10}`)
	r.wantDone(8)(r.dlq.Replay(r.ctx, all, o))
	for _, id := range ids {
		wantOutput(t, r.reach(jobs.Succeeded, id), `{"card":"new","total":110,"notes":["reserved","fee"],"receipt":"receipt"}`)
	}
}

func TestAMergeIsAppliedAgainToAFieldThatWasSetOrBegunAnew(t *testing.T) {
	r := newRig(t)
	r.start()
	const ten = `{"total": 10}`
	r.kill("order", order{Total: 100}, "a")
	for i, step := range []struct {
		o    deadletter.ReplayOptions
		want string
	}{
		{deadletter.ReplayOptions{Merge: []byte(ten)}, "110"},
		{deadletter.ReplayOptions{Merge: []byte(`{"total": 1}`)}, "111"},
		{deadletter.ReplayOptions{Merge: []byte(ten)}, "111"},
		{deadletter.ReplayOptions{Set: []byte(`{"total": 50}`), Merge: []byte(ten)}, "60"},
		{deadletter.ReplayOptions{Fresh: true, Merge: []byte(ten)}, "110"},
		{deadletter.ReplayOptions{Merge: []byte(ten)}, "110"},
	} {
		r.wantDone(1)(r.dlq.Replay(r.ctx, all, step.o))
		r.diesAgain("a", i+2)
		if state := string(must(r.dlq.Show(r.ctx, "a")).State); !strings.Contains(state, `"total":`+step.want) {
			t.Fatalf("step %d: the state is %s, want a total of %s", i, state, step.want)
		}
	}
}
