//go:build unix

package faults

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/progress"
)

func TestAThawedWorkerChangesNothing(t *testing.T) {
	t.Parallel()
	// Frozen in the first node it would commit and go on, and in the last it would finish and ack.
	for _, node := range []string{"reserve", "close"} {
		t.Run(node, func(t *testing.T) {
			r := newRig(t)
			releaseOld := r.hold(func(c call) bool { return c.Node == node && c.Worker == "old" })
			releaseNew := r.hold(func(c call) bool { return c.Node == node && c.Worker == "new" })
			old := r.spawn("old")
			r.enqueue("order", "job")
			r.await(1, at(node))
			old.Signal(syscall.SIGSTOP)
			r.spawn("new")
			r.await(2, at(node))

			before := r.calls(by("old"))
			releaseOld()
			old.Signal(syscall.SIGCONT)
			old.Await("lease lost")
			old.Stop(syscall.SIGTERM) // which sends whatever it has buffered

			if after := r.calls(by("old")); !slices.Equal(before, after) {
				t.Errorf("it made more calls after the thaw: %v", after[len(before):])
			}
			if record := r.reaches("job", jobs.Running); slices.Contains(record.Done, node) {
				t.Errorf("it committed %s", node)
			}
			if left := r.jobStream().CachedInfo().State.Msgs; left == 0 {
				t.Error("it acked the job's message")
			}
			releaseNew()
			if authors := r.completes("job", 2).By[slices.Index(steps, node):]; slices.Contains(authors, "old") {
				t.Errorf("from %s on, the job holds work by %q", node, authors)
			}
			r.empties(0)
		})
	}
}

func TestFiveDeploysDuringOneNodeCostNothing(t *testing.T) {
	r := newRig(t)
	release := r.hold(at("charge"))
	r.enqueue("order", "job")
	for i := range 5 {
		w := r.spawn(fmt.Sprint(i), "--drain", "10ms", "--lease", "1m")
		r.await(i+1, at("charge"))
		if result := w.Stop(syscall.SIGTERM); result.Status != 0 {
			t.Fatalf("worker %d exited %d", i, result.Status)
		}
	}
	release()
	r.spawn("last")
	r.completes("job", 6)
	history := r.reaches("job", jobs.Succeeded).History
	if count(history, events.HandedBack) != 5 || count(history, events.TakenOver) > 0 || len(r.calls(at("reserve"))) != 1 {
		t.Errorf("want five hand-backs, no takeover and one call of the first node; the history is %+v", history)
	}
}

func TestFiveSIGTERMsToOneWorkerLetItsCallFinish(t *testing.T) {
	r := newRig(t)
	release := r.hold(at("notify"))
	w := r.spawn("first", "--drain", "1m")
	r.enqueue("order", "job")
	r.await(1, at("notify"))
	for range 5 {
		w.Signal(syscall.SIGTERM)
		w.Await("draining")
		time.Sleep(20 * time.Millisecond) // or the system merges them
	}
	release()
	if result := w.Wait(); result.Status != 0 {
		t.Errorf("it exited %d", result.Status)
	}
	r.spawn("second")
	r.completes("job", 1)
}

func TestADrainEndsWhenBothServersHang(t *testing.T) {
	r := newRig(t)
	release := r.hold(at("charge"))
	toNATS, toRedis := testenv.StartProxy(t, r.NATS.Addr()), testenv.StartProxy(t, r.Redis.Addr())
	w := r.spawn("first", "--drain", "200ms", "--nats", toNATS.Addr, "--redis", toRedis.Addr)
	r.enqueue("order", "job")
	r.await(1, at("charge"))
	defer toNATS.Hang()()
	defer toRedis.Hang()()
	release()

	began := time.Now()
	// The drain, two seconds to hand back and one to close, with a wide margin for a loaded machine.
	if result := w.Stop(syscall.SIGTERM); result.Status != 0 || time.Since(began) > 12*time.Second {
		t.Errorf("it exited %d after %s", result.Status, time.Since(began))
	}
	r.spawn("second")
	r.completes("job", 2)
}

func TestOnlyThePoisonJobIsDeadLettered(t *testing.T) {
	r := newRig(t)
	// The first two crashes catch all seven in mid-call, which makes each a suspect.
	healthy := func(c call) bool { return c.Node == "reserve" && (c.Worker == "0" || c.Worker == "1") }
	r.hold(healthy)
	r.answer(func(c call) int {
		if c.Node == "poison" && (c.Worker == "0" || c.Worker == "1") {
			r.await(8, by(c.Worker))
		}
		return 0
	})
	r.enqueue("poison", "poison")
	for i := range 7 {
		r.enqueue("order", fmt.Sprint("healthy-", i))
	}

	var w *testenv.Process
	started := 0
	testenv.Eventually(t, "the poison job to die", func() bool {
		if w == nil || w.Ended() {
			w = r.spawn(fmt.Sprint(started), "--lease", "1s")
			started++
		}
		record, _ := r.operator.Get(t.Context(), "poison")
		return record.Status == jobs.Dead
	})
	r.dies("poison", failure.Crash)
	if record, _ := r.operator.Inspect(t.Context(), "poison"); record.Failure.Node != "poison" || record.Nodes[0].State != progress.Failed {
		t.Errorf("the failure does not name the node: %+v, %+v", record.Failure, record.Nodes)
	}
	for i := range 7 {
		r.completes(fmt.Sprint("healthy-", i), 6)
	}
	r.empties(1)
	if crashes := len(r.calls(at("poison"))); crashes != 5 {
		t.Errorf("it killed %d workers; want two in company and three alone", crashes)
	}
}
