package worker_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/progress"
	"github.com/cairn/cairn/worker"
)

// backlog names its jobs PREFIX0, PREFIX1 and so on.
func (r *rig) backlog(graph, prefix string, n int, input entry, options ...jobs.Option) []string {
	var requests []jobs.Request
	for i := range n {
		requests = append(requests, jobs.Request{Input: input, Options: append(slices.Clip(options), jobs.ID(fmt.Sprint(prefix, i)))})
	}
	return must(r.client.EnqueueAll(r.ctx, graph, requests))
}

func (r *rig) queueIs(what string, holds func(operator.QueueStats) bool) {
	r.t.Helper()
	testenv.Eventually(r.t, "the queue to have "+what, func() bool { return holds(must(r.operator.Stats(r.ctx, "default"))[0]) })
}

func (j *journal) shared() *pipeline.Graph[entry] {
	g := j.graph("work")
	g.Tenant(keyOf)
	return g
}

// next lets one held job go, and returns the id of the one that gets its slot.
func (j *journal) next(t *testing.T) string {
	t.Helper()
	j.letGo <- struct{}{}
	return testenv.Receive(t, "the next job", j.held)
}

func TestPrioritiesShareTheSlotsAndNoneStarves(t *testing.T) {
	for name, graph := range map[string]func(*journal) *pipeline.Graph[entry]{"messages": func(j *journal) *pipeline.Graph[entry] { return j.graph("work") }, "tickets": (*journal).shared} {
		t.Run(name, func(t *testing.T) {
			r, j := newRig(t), newJournal()
			r.backlog("work", "l", 100, entry{Do: "hold"}, jobs.Priority(jobs.Low))
			r.backlog("work", "n", 100, entry{Do: "hold"})
			r.backlog("work", "h", 100, entry{Do: "hold"}, jobs.Priority(jobs.High))
			r.queueIs("all three ready", func(q operator.QueueStats) bool { return q.Demand == 300 && q.ReadyHigh == 100 && q.ReadyLow == 100 })
			r.start(worker.Config{Concurrency: 1}, graph(j))
			defer close(j.letGo)
			testenv.Receive(t, "the first job", j.held)
			if name == "tickets" {
				r.drained()
			}
			counts := map[byte]int{}
			for range 93 {
				counts[j.next(t)[0]]++
			}
			if counts['h'] < 60 || counts['n'] < 8 || counts['l'] < 1 || counts['l'] > counts['n'] {
				t.Errorf("%d high, %d normal and %d low jobs ran; want about 75, 15 and 3", counts['h'], counts['n'], counts['l'])
			}
			if len(j.held) > 0 {
				t.Error("two jobs ran in one slot")
			}
		})
	}
}

func TestAJobKeepsItsPriorityAndAPauseCoversAllThree(t *testing.T) {
	r, j := newRig(t), newJournal()
	stop := r.start(worker.Config{}, j.graph("plain"), j.shared())
	for _, graph := range []string{"plain", "work"} {
		r.enqueue(graph, graph, entry{Do: "fail"}, jobs.Priority(jobs.High))
		r.settled(graph, jobs.Dead)
	}
	if err := r.operator.PauseQueue(r.ctx, "default"); err != nil {
		t.Fatal(err)
	}
	j.mended.Store(true)
	must(r.deadLetters().Replay(r.ctx, deadletter.Selection{All: true}, deadletter.ReplayOptions{Detach: true, AtOnce: true}))
	r.enqueue("plain", "low", entry{}, jobs.Priority(jobs.Low))
	r.queueIs("its jobs ready and no demand", func(q operator.QueueStats) bool {
		return q.ReadyHigh == 2 && q.ReadyLow == 1 && q.Ready == 3 && q.Demand == 0
	})
	// Another queue's job shows that a worker has had time to look.
	stop()
	r.start(worker.Config{Queues: []string{"default", "other"}}, j.graph("plain"), j.shared())
	r.enqueue("work", "other", entry{}, jobs.Queue("other"), jobs.Priority(jobs.High))
	r.settled("other", jobs.Succeeded)
	j.want(t, "plain work other")
	if err := r.operator.ResumeQueue(r.ctx, "default"); err != nil {
		t.Fatal(err)
	}
	for id, want := range map[string]jobs.Level{"plain": jobs.High, "work": jobs.High, "low": jobs.Low} {
		if got := r.reaches(id, jobs.Succeeded).Priority; got != want {
			t.Errorf("job %s has the priority %q", id, got)
		}
	}
	if _, err := r.client.Enqueue(r.ctx, "plain", entry{}, jobs.Priority("urgent")); err == nil || !strings.Contains(err.Error(), "high, normal or low") {
		t.Errorf("a bad priority gave %v", err)
	}
}

func TestATenantThatIsAloneHasEverySlotAndASmallOneGetsTheNext(t *testing.T) {
	r, j := newRig(t), newJournal()
	r.backlog("work", "big", 600, entry{"big", "hold"})
	r.start(worker.Config{Concurrency: 4}, j.shared())
	defer close(j.letGo)
	for range 4 {
		testenv.Receive(t, "the big tenant to fill the slots", j.held)
	}
	r.backlog("work", "small", 3, entry{"small", "hold"})
	r.waitsFor("small2", progress.Slot, nil)
	r.queueIs("every job counted", func(q operator.QueueStats) bool { return q.Ready == 599 && q.Demand == 603 && q.Waiting == 0 })
	want := []operator.TenantStats{{Queue: "default", Tenant: "big", Ready: 596, Running: 4}, {Queue: "default", Tenant: "small", Ready: 3}}
	testenv.Eventually(t, "both tenants to be listed", func() bool { return slices.Equal(must(r.operator.Tenants(r.ctx, "")), want) })
	if got := j.next(t); got != "small0" {
		t.Errorf("the next slot went to %s", got)
	}
}

func TestABacklogPastItsLimitWaitsInNATS(t *testing.T) {
	r, j := newRig(t), newJournal()
	log := newLogWatch("--max-backlog-bytes")
	r.start(worker.Config{BacklogBytes: 10 << 10, Concurrency: 1, Logger: log.logger()}, j.ordered(pipeline.Order{}))
	ids := r.backlog("line", "", 20, entry{"a", "hold"})
	testenv.Receive(t, "the worker to stop admitting", log.seen)
	ids = append(ids, r.backlog("line", "later", 30, entry{Key: "a"})...)
	if left := r.stream("CAIRN_JOBS").CachedInfo().State.Msgs; left < 30 {
		t.Errorf("only %d jobs are left in NATS", left)
	}
	close(j.letGo)
	r.settled("later29", jobs.Succeeded)
	j.want(t, strings.Join(ids, " "))
}

func TestAChildHasItsParentsPriorityUnlessItIsGivenOne(t *testing.T) {
	r := newRig(t)
	parent := pipeline.New[entry]("parent")
	parent.Start(parent.Node("spawn", func(ctx context.Context, _ *entry) error {
		if _, err := pipeline.Enqueue(ctx, "heir", pipeline.Child{Graph: "work", ID: "heir"}); err != nil {
			return err
		}
		_, err := pipeline.Enqueue(ctx, "other", pipeline.Child{Graph: "work", ID: "other", Priority: "normal"})
		return err
	}))
	r.start(worker.Config{}, parent, newJournal().graph("work"))
	r.enqueue("parent", "parent", entry{}, jobs.Priority(jobs.High))
	if heir, other := r.settled("heir", jobs.Succeeded), r.settled("other", jobs.Succeeded); heir.Priority != jobs.High || other.Priority != "" {
		t.Errorf("the priorities are %q and %q", heir.Priority, other.Priority)
	}
}
