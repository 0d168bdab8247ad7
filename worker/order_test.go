package worker_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/progress"
	"github.com/cairn/cairn/worker"
)

type entry struct {
	Key string `json:"key"`
	// Do is what its node does: "hold" until it is let go, "fail" while the journal is broken, or "wait" for a signal.
	Do string `json:"do"`
}

// journal notes the order in which jobs begin.
type journal struct {
	mu     sync.Mutex
	ids    []string
	mended atomic.Bool
	held   chan string
	letGo  chan struct{}
}

func newJournal() *journal {
	return &journal{held: make(chan string, 1000), letGo: make(chan struct{})}
}

func (j *journal) node(ctx context.Context, e *entry) error {
	id := pipeline.Current(ctx).JobID
	j.mu.Lock()
	j.ids = append(j.ids, id)
	j.mu.Unlock()
	switch {
	case e.Do == "fail" && !j.mended.Load():
		return failure.New(failure.Invalid, "broken")
	case e.Do == "wait":
		_, err := pipeline.Receive(ctx, pipeline.Wait[any]{Signals: []string{"go"}})
		return err
	case e.Do == "hold":
		j.held <- id
		select {
		case <-j.letGo:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (j *journal) graph(name string) *pipeline.Graph[entry] {
	g := pipeline.New[entry](name)
	g.Start(g.Node("only", j.node))
	return g
}

func keyOf(e entry) string { return e.Key }

func (j *journal) ordered(o pipeline.Order) *pipeline.Graph[entry] {
	g := j.graph("line")
	g.Order(keyOf, o)
	return g
}

func (j *journal) seen() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Compact(slices.Clone(j.ids))
}

func (j *journal) want(t *testing.T, ids string) {
	t.Helper()
	if got := strings.Join(j.seen(), " "); got != ids {
		t.Errorf("the jobs ran as %q; want %q", got, ids)
	}
}

// waitsFor waits until an operator is told that a job waits for a reason.
func (r *rig) waitsFor(id string, reason progress.Reason, check func(progress.Wait) bool) {
	r.t.Helper()
	testenv.Eventually(r.t, fmt.Sprintf("job %s to wait for its %s", id, reason), func() bool {
		record, _ := r.operator.Inspect(r.ctx, id)
		return slices.ContainsFunc(record.Waits, func(w progress.Wait) bool { return w.Reason == reason && (check == nil || check(w)) })
	})
}

func (r *rig) inLine(id, behind string) {
	r.t.Helper()
	r.waitsFor(id, progress.Line, func(w progress.Wait) bool { return w.Behind == behind })
}

func (r *rig) deadLetters() *deadletter.Client {
	return must(deadletter.NewClient(r.NATS.Connect(), r.Redis.Connect(), ""))
}

func (r *rig) replay(id string, o deadletter.ReplayOptions) {
	r.t.Helper()
	must(r.deadLetters().Replay(r.ctx, deadletter.Selection{IDs: []string{id}}, o))
}

// noTickets checks that the lines leave nothing behind.
func (r *rig) noTickets() {
	r.t.Helper()
	client := r.Redis.Connect()
	testenv.Eventually(r.t, "the last ticket to go", func() bool {
		return client.Exists(r.ctx, "cairn:{0}:lines:tickets", "cairn:{0}:lines:lanes").Val() == 0
	})
}

func TestTheJobsOfAKeyRunWholeAndInOrderOnAnyNumberOfWorkers(t *testing.T) {
	r := newRig(t)
	const keys, each = 12, 25
	type step struct{ Key, N int }
	var mu sync.Mutex
	trails, random := map[int][]int{}, rand.New(rand.NewPCG(1, 2))
	node := func(_ context.Context, s *step) error {
		mu.Lock()
		defer mu.Unlock()
		if trails[s.Key] = append(trails[s.Key], s.N); random.IntN(10) == 0 {
			return failure.New(failure.Transient, "again")
		}
		return nil
	}
	g := pipeline.New[step]("steps", pipeline.Retry(failure.Policy{Attempts: 20}))
	g.Start(g.Node("a", node)).Then(g.Node("b", node))
	g.Order(func(s step) string { return strconv.Itoa(s.Key) }, pipeline.Order{})
	for range 3 {
		r.start(worker.Config{Concurrency: 4, Queues: []string{"default", "other"}}, g)
	}
	// Neither a priority nor another queue gets a job past an earlier one of its key.
	options := []jobs.Option{jobs.Priority(jobs.Low), jobs.Priority(jobs.High), jobs.Queue("other"), jobs.Priority(jobs.Normal), jobs.Queue("default")}
	var requests []jobs.Request
	for n := range keys * each {
		requests = append(requests, jobs.Request{Input: step{n % keys, n / keys}, Options: []jobs.Option{options[n%len(options)]}})
	}
	for _, id := range must(r.client.EnqueueAll(r.ctx, "steps", requests)) {
		r.reaches(id, jobs.Succeeded)
	}
	for key, trail := range trails {
		if !slices.IsSorted(trail) || len(slices.Compact(trail)) != each {
			t.Errorf("key %d ran as %v", key, trail)
		}
	}
	r.noTickets()
	r.drained()
}

func TestALineHoldsThroughWaitsAndItsJobsHoldNoSlot(t *testing.T) {
	r, j := newRig(t), newJournal()
	r.start(worker.Config{Concurrency: 1}, j.ordered(pipeline.Order{}))
	r.enqueue("line", "a1", entry{"a", "wait"})
	r.enqueue("line", "a2", entry{Key: "a"}, jobs.Delay(700*time.Millisecond))
	r.enqueue("line", "a3", entry{Key: "a"})
	r.inLine("a3", "a1")
	r.waitsFor("a1", progress.Signal, nil)
	r.enqueue("line", "b1", entry{Key: "b"})
	r.settled("b1", jobs.Succeeded)
	if q := must(r.operator.Stats(r.ctx))[0]; q.InLine != 2 || q.Waiting != 3 || q.Demand != 0 {
		t.Errorf("the queue is %+v; want 2 in line, 3 waiting and no demand", q)
	}
	must(r.client.Signal(r.ctx, jobs.Signal{Name: "go", Key: "a1"}))
	r.settled("a3", jobs.Succeeded)
	j.want(t, "a1 b1 a1 a2 a3")
	if a2 := r.reaches("a2", jobs.Succeeded); a2.EndedAt.Sub(a2.EnqueuedAt) < 600*time.Millisecond || a2.OrderKey != "a" {
		t.Errorf("the delayed job is %+v", a2)
	}
	r.noTickets()
}

func TestADeadJobBlocksItsLineUntilItIsReplayedOrDiscarded(t *testing.T) {
	r, j := newRig(t), newJournal()
	r.start(worker.Config{}, j.ordered(pipeline.Order{}))
	for _, id := range []string{"1", "2"} {
		r.enqueue("line", id, entry{"a", "fail"})
	}
	r.enqueue("line", "3", entry{Key: "a"})
	r.waitsFor("3", progress.Line, func(w progress.Wait) bool { return w.Behind == "1" && w.Blocked && w.Key == "a" })
	if q := must(r.operator.Stats(r.ctx))[0]; q.BlockedLines != 1 {
		t.Errorf("%d lines are blocked", q.BlockedLines)
	}
	must(r.deadLetters().Discard(r.ctx, deadletter.Selection{IDs: []string{"1"}}, deadletter.Options{}))
	r.waitsFor("3", progress.Line, func(w progress.Wait) bool { return w.Behind == "2" && w.Blocked })
	j.mended.Store(true)
	r.replay("2", deadletter.ReplayOptions{})
	r.settled("3", jobs.Succeeded)
	j.want(t, "1 2 3")
	r.noTickets()
}

func TestAReplayGoesToTheFrontOfALineThatHasGoneOn(t *testing.T) {
	r, j := newRig(t), newJournal()
	r.start(worker.Config{}, j.ordered(pipeline.Order{ContinueOnDead: true}))
	r.enqueue("line", "1", entry{"a", "fail"})
	r.enqueue("line", "2", entry{"a", "hold"})
	r.enqueue("line", "3", entry{Key: "a"})
	testenv.Receive(t, "the second job", j.held)
	r.inLine("3", "2")
	j.mended.Store(true)
	var replaying sync.WaitGroup
	replaying.Go(func() { r.replay("1", deadletter.ReplayOptions{}) })
	r.inLine("1", "2")
	r.queueIs("no demand for the jobs in line", func(q operator.QueueStats) bool { return q.Demand == 1 && q.InLine == 2 && q.Waiting == 2 })
	close(j.letGo)
	r.settled("3", jobs.Succeeded)
	replaying.Wait()
	j.want(t, "1 2 1 3")
}

func TestACancelledJobLeavesItsLine(t *testing.T) {
	r, j := newRig(t), newJournal()
	r.start(worker.Config{Concurrency: 1}, j.ordered(pipeline.Order{}))
	must(r.operator.Cancel(r.ctx, "unseen", "test"))
	for _, id := range []string{"1", "2", "unseen"} {
		r.enqueue("line", id, entry{"a", "hold"})
	}
	r.enqueue("line", "3", entry{Key: "a"})
	testenv.Receive(t, "the first job", j.held)
	r.inLine("3", "1")
	must(r.client.Cancel(r.ctx, "2"))
	testenv.Eventually(t, "the job to be closed with no slot free", func() bool { return !must(r.operator.Get(r.ctx, "2")).EndedAt.IsZero() })
	r.inLine("3", "1")
	must(r.client.Cancel(r.ctx, "1"))
	r.settled("3", jobs.Succeeded)
	j.want(t, "1 3")
	r.noTickets()
}

func (r *rig) skippedFor(id, other string) {
	r.t.Helper()
	_, err := jobs.Define[entry, entry]("line").Job(r.client, id).Wait(r.ctx)
	if status, _ := errors.AsType[*jobs.StatusError](err); status == nil || status.Record.Status != jobs.Skipped || status.Record.SkippedFor != other {
		r.t.Fatalf("waiting for job %s gave %v; want that it was skipped for %s", id, err, other)
	}
}

func TestSkipMakesASingleton(t *testing.T) {
	r, j := newRig(t), newJournal()
	r.start(worker.Config{Concurrency: 1}, j.ordered(pipeline.Order{Busy: pipeline.BusySkip}))
	r.enqueue("line", "1", entry{"a", "hold"})
	testenv.Receive(t, "the first job", j.held)
	r.enqueue("line", "2", entry{Key: "a"}, jobs.Delay(time.Hour)) // which nobody waits out
	r.skippedFor("2", "1")
	must(r.client.Cancel(r.ctx, "1"))
	// Whoever has seen a job end, or has cancelled it, is not skipped for it.
	ids := "1"
	for n := 3; n < 20; n++ {
		id := strconv.Itoa(n)
		r.enqueue("line", id, entry{Key: "a"})
		r.reaches(id, jobs.Succeeded)
		ids += " " + id
	}
	j.want(t, ids)
	r.noTickets()
}

func (j *journal) singletonWithHeldUndo() *pipeline.Graph[entry] {
	g := pipeline.New[entry]("line")
	g.Order(keyOf, pipeline.Order{Busy: pipeline.BusySkip})
	undo := g.Node("undo", func(ctx context.Context, _ *entry) error { return j.node(ctx, &entry{Do: "hold"}) })
	g.Start(g.Node("first", func(context.Context, *entry) error { return nil }).Undo(undo)).Then(g.Node("second", j.node))
	return g
}

// A job that has been given up will do nobody's work, however long it keeps its line.
func TestNoJobIsSkippedForOneThatIsBeingTakenBack(t *testing.T) {
	for name, giveUp := range map[string]func(*rig){
		"cancelled": func(r *rig) { must(r.client.Cancel(r.ctx, "1")) },
		"discarded": func(r *rig) {
			must(r.deadLetters().DiscardAndUndo(r.ctx, deadletter.Selection{IDs: []string{"1"}}, deadletter.Options{}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, j := newRig(t), newJournal()
			r.start(worker.Config{}, j.singletonWithHeldUndo())
			r.enqueue("line", "1", entry{"a", "fail"})
			r.reaches("1", jobs.Dead)
			giveUp(r)
			testenv.Receive(t, "the undo", j.held)

			r.enqueue("line", "2", entry{Key: "a"})
			r.inLine("2", "1")
			r.enqueue("line", "3", entry{Key: "a"})
			r.skippedFor("3", "2") // still a singleton
			close(j.letGo)
			r.settled("2", jobs.Succeeded)
			j.want(t, "1 2")
			r.noTickets()
		})
	}
}

func TestOneJobOfABurstRunsAfterACancelledOne(t *testing.T) {
	r, j := newRig(t), newJournal()
	r.start(worker.Config{}, j.singletonWithHeldUndo())
	r.start(worker.Config{}, j.singletonWithHeldUndo())
	r.enqueue("line", "1", entry{"a", "fail"})
	r.reaches("1", jobs.Dead)
	must(r.client.Cancel(r.ctx, "1"))
	testenv.Receive(t, "the undo", j.held)

	var burst []string
	for n := 2; n < 52; n++ {
		burst = append(burst, strconv.Itoa(n))
		r.enqueue("line", strconv.Itoa(n), entry{Key: "a"})
	}
	left := slices.Clone(burst)
	testenv.Eventually(t, "all but one to be skipped", func() bool {
		left = slices.DeleteFunc(left, func(id string) bool {
			record, _ := r.operator.Get(r.ctx, id)
			return record.Status == jobs.Skipped
		})
		return len(left) == 1
	})
	close(j.letGo)
	r.settled(left[0], jobs.Succeeded)
	for _, id := range burst {
		if id != left[0] {
			r.skippedFor(id, left[0])
		}
	}
	j.want(t, "1 "+left[0])
	r.noTickets()
}

func TestLatestKeepsOnlyTheNewestJobThatWaits(t *testing.T) {
	r, j := newRig(t), newJournal()
	r.start(worker.Config{Concurrency: 1}, j.ordered(pipeline.Order{Busy: pipeline.BusyLatest}))
	r.enqueue("line", "1", entry{"a", "hold"})
	for _, id := range []string{"2", "3", "4", "2"} { // a repeated request is no newer job
		r.enqueue("line", id, entry{Key: "a"})
	}
	r.skippedFor("2", "3")
	r.skippedFor("3", "4")
	r.drained()
	close(j.letGo)
	r.settled("4", jobs.Succeeded)
	j.want(t, "1 4")
	r.noTickets()
}

func TestADebounceWaitsForQuietButNotPastItsBound(t *testing.T) {
	r, j := newRig(t), newJournal()
	forEver := j.graph("for-ever")
	forEver.Order(keyOf, pipeline.Order{Debounce: time.Hour})
	r.enqueue("line", "1", entry{Key: "a"})
	r.enqueue("line", "2", entry{Key: "a"})
	r.start(worker.Config{}, j.ordered(pipeline.Order{Debounce: time.Second, DebounceAtMost: time.Second}), forEver)
	r.skippedFor("1", "2")
	first, second := r.reaches("1", jobs.Skipped), r.settled("2", jobs.Succeeded)
	if waited := second.EndedAt.Sub(first.EnqueuedAt); waited < time.Second {
		t.Errorf("the burst was over after %s", waited)
	}
	r.enqueue("for-ever", "3", entry{Key: "a"})
	r.waitsFor("3", progress.Debounce, func(w progress.Wait) bool { return time.Until(w.Until) > 59*time.Minute })
	must(r.client.Cancel(r.ctx, "3"))
	j.want(t, "2")
	r.noTickets()
}

func TestAJobWithNoKeyIsInvalidUntilAReplayGivesItOne(t *testing.T) {
	r, j := newRig(t), newJournal()
	r.start(worker.Config{}, j.ordered(pipeline.Order{}))
	r.enqueue("line", "none", entry{})
	r.enqueue("line", "list", map[string]any{"key": []int{1}})
	for _, id := range []string{"none", "list"} {
		if f := r.settled(id, jobs.Dead).Failure; f.Class != failure.Invalid || !strings.Contains(f.Message, "no order key") {
			t.Errorf("job %s failed with %+v", id, f)
		}
	}
	if again, _ := r.deadLetters().Replay(r.ctx, deadletter.Selection{IDs: []string{"none"}}, deadletter.ReplayOptions{}); again.DiedAgain != 1 {
		t.Errorf("a replay with no key gave %+v", again)
	}
	r.enqueue("line", "1", entry{"a", "hold"})
	testenv.Receive(t, "the first job", j.held)
	var replaying sync.WaitGroup
	replaying.Go(func() { r.replay("none", deadletter.ReplayOptions{Set: []byte(`{"key":"a"}`)}) })
	r.inLine("none", "1")
	close(j.letGo)
	r.reaches("none", jobs.Succeeded)
	replaying.Wait()
	j.want(t, "1 none")
}

func TestAJobWithABadFieldDiesInItsLineUnlessThatIsItsKey(t *testing.T) {
	r := newRig(t)
	type booking struct{ Account, Cents int }
	g := pipeline.New[booking]("book")
	g.Start(g.Node("only", nil))
	g.Order(func(b booking) string { return strconv.Itoa(b.Account) }, pipeline.Order{})
	g.Tenant(func(booking) string { panic("no tenant") })
	r.start(worker.Config{}, g)
	r.enqueue("book", "bad key", map[string]any{"Account": "x"})
	r.enqueue("book", "zero", booking{})
	r.enqueue("book", "bad cents", map[string]any{"Account": 7, "Cents": "x"})
	r.enqueue("book", "next", booking{Account: 7})
	if f := r.settled("bad key", jobs.Dead).Failure; !strings.Contains(f.Message, "no order key") {
		t.Errorf("it failed with %+v", f)
	}
	r.settled("zero", jobs.Succeeded)
	r.waitsFor("next", progress.Line, func(w progress.Wait) bool { return w.Behind == "bad cents" && w.Blocked })
}

func TestAMessageThatNoWorkerAdmitsKeepsItsPlace(t *testing.T) {
	r, j := newRig(t), newJournal()
	r.enqueue("line", "1", entry{Key: "a"})
	// A worker fetches it, and dies.
	consumer := must(wire.Namespace("cairn").EnsureConsumer(r.ctx, r.operator.JS, "default", time.Hour))
	must(consumer.Next(jetstream.FetchMaxWait(testenv.Patience)))
	r.enqueue("line", "2", entry{Key: "a"})
	r.enqueue("line", "1", entry{Key: "a"}) // a repeated request, which comes after
	if err := r.operator.PauseQueue(r.ctx, "paused"); err != nil {
		t.Fatal(err)
	}
	r.enqueue("line", "3", entry{Key: "a"}, jobs.Queue("paused"))
	r.enqueue("line", "4", entry{Key: "a"})
	r.enqueue("line", "other", entry{Key: "b"})
	r.start(worker.Config{Queues: []string{"default", "paused"}, Lease: time.Hour}, j.ordered(pipeline.Order{}))
	r.settled("other", jobs.Succeeded)
	r.inLine("4", "3")
	r.waitsFor("3", progress.QueuePaused, nil)
	if err := r.operator.ResumeQueue(r.ctx, "paused"); err != nil {
		t.Fatal(err)
	}
	r.settled("4", jobs.Succeeded)
	if got := slices.DeleteFunc(j.seen(), func(id string) bool { return id == "other" }); !slices.Equal(got, []string{"1", "2", "3", "4"}) {
		t.Errorf("the jobs ran as %v", got)
	}
	r.drained()
}

func TestAJobForAVersionThatNobodyHasHoldsUpOnlyItsKey(t *testing.T) {
	r, j := newRig(t), newJournal()
	r.start(worker.Config{}, j.ordered(pipeline.Order{}))
	r.enqueue("line", "a1", entry{Key: "a"}, jobs.Version(2))
	r.enqueue("line", "reshaped", entry{}, jobs.Version(2))
	r.enqueue("line", "a2", entry{Key: "a"})
	r.enqueue("line", "b1", entry{Key: "b"})
	r.settled("b1", jobs.Succeeded)
	r.inLine("a2", "a1")
	second := pipeline.New[entry]("line", pipeline.Version(2))
	second.Start(second.Node("only", j.node))
	second.Order(func(e entry) string { return cmp.Or(e.Key, "other") }, pipeline.Order{})
	r.start(worker.Config{}, second)
	r.settled("a2", jobs.Succeeded)
	r.settled("reshaped", jobs.Succeeded)
	if got := slices.DeleteFunc(j.seen(), func(id string) bool { return id == "reshaped" }); !slices.Equal(got, []string{"b1", "a1", "a2"}) {
		t.Errorf("the jobs ran as %v", got)
	}
}

func TestAJobInAQueueThatNobodyServesIsCountedThere(t *testing.T) {
	r, j := newRig(t), newJournal()
	r.start(worker.Config{}, j.ordered(pipeline.Order{}))
	r.enqueue("line", "1", entry{Key: "a"}, jobs.Queue("misspelt"))
	r.enqueue("line", "2", entry{Key: "a"})
	r.inLine("2", "1")
	r.drained()
	if all := must(r.operator.Stats(r.ctx)); len(all) != 2 || all[1].Queue != "misspelt" || all[1].Demand != 1 || all[1].OldestReady.IsZero() {
		t.Errorf("the queues are %+v", all)
	}
}

func TestADeployKeepsTheOrder(t *testing.T) {
	t.Run("the graph is new, and an old worker has put its jobs back", func(t *testing.T) {
		r, j := newRig(t), newJournal()
		r.start(worker.Config{}, j.graph("old"))
		var want []string
		for n := range 10 {
			want = append(want, strconv.Itoa(n))
			r.enqueue("line", want[n], entry{Key: "a"})
			r.reaches(want[n], jobs.Waiting)
		}
		r.start(worker.Config{}, j.ordered(pipeline.Order{}))
		r.settled("9", jobs.Succeeded)
		j.want(t, strings.Join(want, " "))
	})
	t.Run("the order is new, and an earlier job sleeps", func(t *testing.T) {
		r := newRig(t)
		sleeper := func() *pipeline.Graph[entry] {
			g := pipeline.New[entry]("line")
			g.Start(g.Node("only", func(ctx context.Context, _ *entry) error { return pipeline.Sleep(ctx, time.Hour) }))
			return g
		}
		stop := r.start(worker.Config{}, sleeper())
		r.enqueue("line", "1", entry{Key: "a"})
		r.reaches("1", jobs.Waiting)
		stop()
		g := sleeper()
		g.Order(keyOf, pipeline.Order{})
		r.start(worker.Config{}, g)
		r.enqueue("line", "2", entry{Key: "a"})
		r.inLine("2", "1")
		r.waitsFor("1", progress.Sleep, nil)
	})
	t.Run("the graph is new, and its jobs have died", func(t *testing.T) {
		r, j := newRig(t), newJournal()
		stop := r.start(worker.Config{UnknownGraphGrace: time.Millisecond}, j.graph("old"))
		ids := []string{"1", "2", "3", "4"}
		for _, id := range ids {
			r.enqueue("line", id, entry{Key: "a"})
			r.settled(id, jobs.Dead)
		}
		stop()
		for _, id := range slices.Backward(ids) {
			r.replay(id, deadletter.ReplayOptions{AtOnce: true})
			r.reaches(id, jobs.Queued)
		}
		r.start(worker.Config{}, j.ordered(pipeline.Order{}))
		r.settled("4", jobs.Succeeded)
		j.want(t, "1 2 3 4")
	})
	t.Run("the order is new, and the jobs wait under a tenant", func(t *testing.T) {
		r, j := newRig(t), newJournal()
		shared := j.graph("line")
		shared.Tenant(keyOf)
		stop := r.start(worker.Config{Concurrency: 1, Drain: time.Millisecond}, shared)
		r.enqueue("line", "1", entry{"a", "hold"})
		testenv.Receive(t, "the first job", j.held)
		for _, id := range []string{"2", "3"} {
			r.enqueue("line", id, entry{Key: "a"})
			r.waitsFor(id, progress.Slot, nil)
		}
		stop()
		r.start(worker.Config{}, j.ordered(pipeline.Order{}))
		r.inLine("2", "1")
		r.inLine("3", "1")
		close(j.letGo)
		r.settled("3", jobs.Succeeded)
		j.want(t, "1 2 3")
		r.noTickets()
	})
	t.Run("the order is gone", func(t *testing.T) {
		r, j := newRig(t), newJournal()
		stop := r.start(worker.Config{Drain: time.Millisecond}, j.ordered(pipeline.Order{}))
		r.enqueue("line", "1", entry{"a", "hold"})
		r.enqueue("line", "2", entry{Key: "a"})
		testenv.Receive(t, "the first job", j.held)
		r.inLine("2", "1")
		stop()
		if q := must(r.operator.Stats(r.ctx))[0]; q.Demand != 1 {
			t.Errorf("with no worker, the demand is %d; want the job that has the turn", q.Demand)
		}
		close(j.letGo)
		r.start(worker.Config{}, j.graph("line"))
		r.settled("2", jobs.Succeeded)
		j.want(t, "1 2")
	})
}

func TestNoKeyOrTenantShowsASecret(t *testing.T) {
	r := newRig(t)
	type card struct {
		Number string `json:"number" secret:"true"`
	}
	g := pipeline.New[card]("cards")
	g.Start(g.Node("only", func(context.Context, *card) error { return failure.New(failure.Invalid, "no") }))
	g.Order(func(c card) string { return c.Number }, pipeline.Order{})
	g.Tenant(func(c card) string { return strings.Join(strings.SplitAfter(c.Number, "4242"), "-") })
	r.start(worker.Config{}, g)
	r.enqueue("cards", "1", card{"4242424242424242"})
	r.enqueue("cards", "2", card{"4242424242424242"})
	r.waitsFor("2", progress.Line, func(w progress.Wait) bool { return w.Blocked })
	if shown := fmt.Sprint(must(r.operator.Inspect(r.ctx, "2")).Waits, must(r.operator.Get(r.ctx, "2")).Tenant, must(r.operator.Lines(r.ctx, "", 10))); strings.Contains(shown, "4242") {
		t.Errorf("an operator is shown %s", shown)
	}
	if line := must(r.operator.Line(r.ctx, "cards", "4242424242424242", 10)); line.Holder != "1" {
		t.Errorf("whoever knows the key finds %+v", line)
	}
}
