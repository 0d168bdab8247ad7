package deadletter_test

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

// diesAgain waits until a job has died so many times.
func (r *rig) diesAgain(id string, times int) {
	r.t.Helper()
	testenv.Eventually(r.t, "job "+id+" to die again", func() bool {
		record, _ := r.jobs.Get(r.ctx, id)
		return record.Status == jobs.Dead && countEvents(record, events.JobEnded) == times
	})
}

func countEvents(r jobs.Record, kind events.Kind) (n int) {
	for _, e := range r.History {
		if e.Kind == kind {
			n++
		}
	}
	return n
}

func TestAJobCanBeReplayedAgainAndAgain(t *testing.T) {
	r := newRig(t)
	r.start()
	r.kill("order", order{}, "a")
	for times := 2; times <= 5; times++ {
		r.wantDone(1)(r.dlq.Replay(r.ctx, byID("a", "a"), plain))
		r.diesAgain("a", times)
		r.wantEntries("a")
		r.wantCalls("charge", times, "a")
	}
	r.wantCalls("reserve", 1, "a")
}

func TestReplayNeverChasesItsOwnFailures(t *testing.T) {
	r := newRig(t)
	r.start()
	ids := numbered("order", 15)
	r.kill("order", order{}, ids...)
	// At this rate, the first jobs are back in the stream long before the last is replayed.
	began := time.Now()
	r.wantDone(15)(r.dlq.Replay(r.ctx, all, deadletter.ReplayOptions{Rate: 20, AtOnce: true}))
	if took := time.Since(began); took < 14*time.Second/20 {
		t.Errorf("15 jobs at 20 a second took only %s", took)
	}
	for _, id := range ids {
		r.diesAgain(id, 2)
	}
	r.wantCalls("charge", 2, ids...)
	r.wantEntries(ids...)
}

func TestReplayHaltsWhenTooManyDieAgain(t *testing.T) {
	for name, c := range map[string]struct {
		deadletter.ReplayOptions
		deaths int
	}{
		"by default": {deaths: 5}, "at once": {deadletter.ReplayOptions{AtOnce: true}, 20},
		"after three": {deadletter.ReplayOptions{HaltAfter: 3}, 3}, "after twelve": {deadletter.ReplayOptions{HaltAfter: 12}, 12},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.start()
			ids := numbered("order", 300)
			r.kill("order", order{}, ids...)
			c.Rate = 20
			s, err := r.dlq.Replay(r.ctx, all, c.ReplayOptions)
			if !errors.Is(err, deadletter.ErrHalted) || s.Remaining == 0 || s.Done+s.Remaining != 300 || s.DiedAgain > s.Done {
				t.Fatalf("got %+v, error %v", s, err)
			}
			if s.DiedAgain < c.deaths || len(s.Deaths) == 0 || !strings.Contains(s.Deaths[0].Failure.Detail, "token expired") {
				t.Errorf("it halted with no cause to show: %+v", s)
			}
			testenv.Eventually(t, "every job to be dead", func() bool { return must(r.jobs.Store.Count(r.ctx, "default")).Dead == 300 })
			r.wantEntries(ids...)
		})
	}
}

func TestOtherJobsDeathsDoNotHaltAReplay(t *testing.T) {
	r := newRig(t)
	r.start()
	r.kill("order", order{}, numbered("order", 10)...)
	r.kill("order", order{Card: "declined"}, "other")
	r.shop.refuse(nil)
	o := deadletter.ReplayOptions{Rate: 20, HaltAfter: 1}
	o.Confirm = func(int) error {
		r.kill("order", order{Card: "declined"}, "new")
		r.wantDone(1)(r.operator().Replay(r.ctx, byID("other"), plain))
		r.diesAgain("other", 2)
		return nil
	}
	s, err := r.dlq.Replay(r.ctx, deadletter.Selection{Class: failure.Auth}, o)
	if r.wantDone(10)(s, err); s.DiedAgain != 0 {
		t.Errorf("got %+v", s)
	}
}

func TestCanaries(t *testing.T) {
	t.Run("are waited for when no job follows", func(t *testing.T) {
		r := newRig(t)
		r.start()
		r.kill("order", order{}, "a", "b")
		if s, err := r.dlq.Replay(r.ctx, all, deadletter.ReplayOptions{Canary: 5}); !errors.Is(err, deadletter.ErrHalted) || s.DiedAgain != 2 {
			t.Fatalf("got %+v, error %v", s, err)
		}
	})
	t.Run("are not the jobs that were refused", func(t *testing.T) {
		r := newRig(t)
		r.start()
		r.shop.refuse(errLost)
		r.kill("once", order{}, "doubt-1", "doubt-2")
		r.shop.refuse(errExpired)
		r.kill("order", order{}, numbered("order", 6)...)
		s, err := r.dlq.Replay(r.ctx, all, deadletter.ReplayOptions{Canary: 2})
		if !errors.Is(err, deadletter.ErrHalted) || s.Refused != 2 || s.Done != 2 || s.Remaining != 4 {
			t.Fatalf("got %+v, error %v", s, err)
		}
	})
	t.Run("hold the rest back until a worker has run them", func(t *testing.T) {
		r := newRig(t)
		stop := r.start()
		r.kill("order", order{}, numbered("order", 6)...)
		stop()
		r.shop.refuse(nil)
		o, waits := deadletter.ReplayOptions{Canary: 2}, 0
		o.Progress = func(s deadletter.Summary) {
			if s.Canaries == 2 && s.Done >= 2 {
				if waits++; waits == 3 {
					r.start()
				}
			}
			if waits < 3 && s.Done > 2 {
				t.Errorf("the rest did not wait: %+v", s)
			}
		}
		r.wantDone(6)(r.dlq.Replay(r.ctx, all, o))
	})
}

func TestOfRacingOperatorsOneWins(t *testing.T) {
	r := newRig(t)
	r.start()
	ids := numbered("order", 200)
	r.kill("order", order{}, ids...)
	r.shop.refuse(nil)

	var counted, racing sync.WaitGroup
	counted.Add(3)
	together := deadletter.Options{Confirm: func(int) error { counted.Done(); counted.Wait(); return nil }}
	summaries := make([]deadletter.Summary, 3)
	for i := range summaries {
		dlq := r.operator()
		racing.Go(func() {
			var err error
			if i == 0 {
				summaries[i], err = dlq.Discard(r.ctx, all, together)
			} else {
				summaries[i], err = dlq.Replay(r.ctx, all, deadletter.ReplayOptions{Options: together})
			}
			if s := summaries[i]; err != nil || s.Done+s.Already != len(ids) {
				t.Errorf("operator %d: %+v, error %v", i, s, err)
			}
		})
	}
	racing.Wait()

	ended := map[jobs.Status]int{}
	for _, id := range ids {
		testenv.Eventually(t, id+" to be closed", func() bool { return must(r.jobs.Store.Peek(r.ctx, id)).Final != nil })
		status := must(r.jobs.Get(r.ctx, id)).Status
		ended[status]++
		r.wantCalls("charge", map[jobs.Status]int{jobs.Discarded: 1, jobs.Succeeded: 2}[status], id)
	}
	if ended[jobs.Discarded] != summaries[0].Done || ended[jobs.Succeeded] != summaries[1].Done+summaries[2].Done {
		t.Errorf("the jobs ended %v, and the operators were told %+v", ended, summaries)
	}
	r.wantEntries()
}

// amendForReplay takes a replay's first step, as an operator who then died would have.
func (r *rig) amendForReplay(id string) *store.Job {
	must(r.jobs.Store.Amend(r.ctx, store.Amendment{
		ID: id, Move: store.Replay, Batch: record.Command{N: 1, Replay: true}.Batch(),
	}))
	return must(r.jobs.Store.Load(r.ctx, id))
}

func TestAReplayCutOffAtEachStepIsFinishedByTheNext(t *testing.T) {
	r := newRig(t)
	stop := r.start()
	ids := []string{"untouched", "amended", "woken"}
	r.kill("order", order{}, ids...)
	stop()
	r.shop.refuse(nil)
	r.amendForReplay("amended")
	r.ok(r.jobs.Wake(r.ctx, r.amendForReplay("woken")))
	if e := r.list(byID("amended"))[0]; e.Status != jobs.Queued {
		t.Errorf("the list says %q of a job that is queued", e.Status)
	}
	if p := must(r.dlq.Preview(r.ctx, all, plain)); p.Replayable != 1 || p.Already != 2 {
		t.Errorf("preview: %+v", p)
	}

	if s := must(r.dlq.Replay(r.ctx, all, plain)); s.Done != 1 || s.Already != 2 {
		t.Fatalf("got %+v", s)
	}
	r.wantEntries()
	if messages := r.stream("CAIRN_JOBS").CachedInfo().State.Msgs; messages < 4 {
		t.Errorf("%d messages: a job was left to the sweep", messages)
	}
	r.start()
	r.reach(jobs.Succeeded, ids...)
	r.wantCalls("charge", 2, ids...)
}

func TestAnInterruptedReplayIsFinishedByTheNext(t *testing.T) {
	for name, interrupt := range map[string]func(*rig, context.CancelFunc){
		"by its operator": func(_ *rig, cancel context.CancelFunc) { cancel() },
		"by an outage":    func(r *rig, cancel context.CancelFunc) { r.NATS.Stop(); cancel(); r.NATS.Start() },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			stop := r.start()
			ids := numbered("order", 200)
			r.kill("order", order{}, ids...)
			stop()
			r.shop.refuse(nil)

			ctx, cancel := context.WithCancel(r.ctx)
			defer cancel()
			o := deadletter.ReplayOptions{Rate: 5}
			o.Progress = func(s deadletter.Summary) {
				if s.Done > 0 && ctx.Err() == nil {
					interrupt(r, cancel)
				}
			}
			first, err := r.operator().Replay(ctx, all, o)
			if err == nil || first.Done == 0 || first.Done+first.Remaining != 200 {
				t.Fatalf("got %+v, error %v", first, err)
			}
			second := must(r.operator().Replay(r.ctx, all, plain))
			if second.Refused > 0 || first.Done+second.Done > 200 {
				t.Fatalf("got %+v after %+v", second, first)
			}
			r.start()
			r.reach(jobs.Succeeded, ids...)
			r.wantCalls("charge", 2, ids...)
			r.wantEntries()
		})
	}
}

func TestAnEntryLeftBehindDoesNotReplayALaterDeath(t *testing.T) {
	r := newRig(t)
	r.start()
	r.kill("order", order{}, "a")
	through := must(r.dlq.Preview(r.ctx, all, plain)).Through
	r.wantDone(1)(r.dlq.Replay(r.ctx, all, plain))
	r.diesAgain("a", 2)

	if s := must(r.dlq.Replay(r.ctx, deadletter.Selection{All: true, Through: through}, plain)); s.Selected != 0 {
		t.Errorf("got %+v", s)
	}
	r.wantRefused("only after")(r.dlq.Replay(r.ctx, deadletter.Selection{IDs: []string{"a"}, Through: through}, plain))
	r.wantEntries("a")
}

func TestReplayWaitsForTheWorkerToMarkTheJobDead(t *testing.T) {
	r := newRig(t)
	j, lease := r.claim("a")
	failed := record.NewFailure(errExpired, 1000)
	r.ok(lease.Commit(r.ctx, j.Records.Fail(failed)))
	entry := must(r.jobs.PublishDead(r.ctx, j, failed, time.Now().Add(-time.Hour), false))
	if e := must(r.dlq.Show(r.ctx, "a")); e.Status != jobs.Dead {
		t.Errorf("the entry's status is %q", e.Status)
	}
	r.wantRefused("marked it dead")(r.dlq.Replay(r.ctx, all, plain))
	r.wantRefused("marked it dead")(r.dlq.Discard(r.ctx, all, deadletter.Options{}))
	r.wantEntries("a")

	r.ok(r.jobs.DeleteDead(r.ctx, entry))
	entry = must(r.jobs.PublishDead(r.ctx, j, failed, time.Now().Add(time.Hour), false))
	release := sync.OnceFunc(func() {
		if _, _, err := lease.Release(r.ctx, store.Release{Status: jobs.Dead, Entry: entry}); err != nil {
			t.Error(err)
		}
	})
	r.wantDone(1)(r.dlq.Replay(r.ctx, all, deadletter.ReplayOptions{Options: deadletter.Options{Progress: func(deadletter.Summary) { release() }}}))
}

func TestEdits(t *testing.T) {
	r := newRig(t)
	r.start()
	r.shop.refuse(nil)
	r.kill("order", order{Card: "declined", Total: 5}, "a")
	before := must(r.dlq.Show(r.ctx, "a")).State

	for _, bad := range []string{`{"total": "five"}`, `{"crad": "good"}`} {
		s, err := r.dlq.Replay(r.ctx, all, deadletter.ReplayOptions{Set: json.RawMessage(bad), Canary: 1})
		if !errors.Is(err, deadletter.ErrHalted) || !strings.Contains(s.Deaths[0].Failure.Message, "the edit was refused") {
			t.Fatalf("%s: got %+v, error %v", bad, s, err)
		}
		if after := must(r.dlq.Show(r.ctx, "a")).State; string(after) != string(before) {
			t.Fatalf("%s changed the state from %s to %s", bad, before, after)
		}
	}
	r.wantCalls("charge", 1, "a")

	r.wantDone(1)(r.dlq.Replay(r.ctx, all, deadletter.ReplayOptions{
		Set: json.RawMessage(`{"card": "good"}`), Merge: json.RawMessage(`{"total": 2, "notes": ["called"]}`),
		Options: deadletter.Options{By: "support"},
	}))
	record := r.reach(jobs.Succeeded, "a")
	wantOutput(t, record, `{"card":"good","total":7,"notes":["reserved","called"],"receipt":"receipt"}`)
	wantEvent(t, record, events.Edited, "support")
}

func wantOutput(t *testing.T, r jobs.Record, want string) {
	t.Helper()
	var output order
	if err := json.Unmarshal(r.Output, &output); err != nil || string(must(json.Marshal(output))) != want {
		t.Errorf("the output is %s, want %s", r.Output, want)
	}
}

func TestAFreshReplayUsesNewKeysEvenWithoutACheckpoint(t *testing.T) {
	r := newRig(t)
	r.start()
	r.kill("order", order{Total: 5}, "a")
	fresh := deadletter.ReplayOptions{Fresh: true}
	if p := must(r.dlq.Preview(r.ctx, all, fresh)); p.FreshRepeats != 1 || p.Nodes[0].Node != "reserve" {
		t.Errorf("preview: %+v", p)
	}
	r.wantDone(1)(r.dlq.Replay(r.ctx, all, fresh))
	r.diesAgain("a", 2)

	r.loseRedis()
	if e := must(r.dlq.Show(r.ctx, "a")); !e.CheckpointMissing || e.Failure.Class != failure.Auth || e.State != nil || !strings.Contains(string(e.Input), `"total":5`) {
		t.Errorf("show: %+v", e)
	}
	if p := must(r.dlq.Preview(r.ctx, all, plain)); p.Refused != 1 || p.CheckpointsMissing != 1 {
		t.Errorf("preview: %+v", p)
	}
	r.wantRefused("--fresh")(r.dlq.Replay(r.ctx, all, plain))
	r.shop.refuse(nil)
	r.wantDone(1)(r.dlq.Replay(r.ctx, all, deadletter.ReplayOptions{Fresh: true, Canary: 1}))
	wantOutput(t, r.reach(jobs.Succeeded, "a"), `{"card":"","total":5,"notes":["reserved"],"receipt":"receipt"}`)
	if keys := r.shop.calls("reserve", "a"); len(keys) != 3 || keys[0] == keys[1] || keys[1] == keys[2] || keys[0] == keys[2] {
		t.Errorf("three threads used the keys %q", keys)
	}
	r.wantEntries()
}

func TestAnEntryNeverTouchesALaterJobWithItsID(t *testing.T) {
	r := newRig(t)
	r.start()
	r.kill("order", order{}, "a")
	r.loseRedis()
	r.shop.refuse(nil)
	must(r.producer.Enqueue(r.ctx, "order", order{}, jobs.ID("a")))
	r.reach(jobs.Succeeded, "a")

	r.wantRefused("a later job")(r.dlq.Replay(r.ctx, all, deadletter.ReplayOptions{Fresh: true}))
	r.wantDone(1)(r.dlq.Discard(r.ctx, all, deadletter.Options{}))
	r.wantEntries()
	r.reach(jobs.Succeeded, "a")
}

func TestADeadJobWhoseEntryIsLostIsReplayedByID(t *testing.T) {
	r := newRig(t)
	r.start()
	r.kill("order", order{}, "a")
	r.ok(r.stream("CAIRN_DEAD").Purge(r.ctx))
	r.shop.refuse(nil)
	r.wantDone(1)(r.dlq.Replay(r.ctx, byID("a"), plain))
	r.reach(jobs.Succeeded, "a")
	r.wantCalls("reserve", 1, "a")
}

func TestBadRequestsChangeNothing(t *testing.T) {
	r := newRig(t)
	r.start()
	r.kill("order", order{}, "a")
	for want, s := range map[string]deadletter.Selection{
		"nothing is selected": {Through: 9}, "not both": {All: true, IDs: []string{"a"}}, "graph name": {Graph: "*"},
		"queue name": {Queue: "a.>"}, "no class": {Class: "Auth"}, "no group": {Group: "3f"}, "id is empty": byID(""),
	} {
		if _, err := r.dlq.Replay(r.ctx, s, plain); !errors.Is(err, jobs.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: error %v, want %q", s, err, want)
		}
	}
	for want, o := range map[string]deadletter.ReplayOptions{
		"set is": {Set: []byte(`[1]`)}, "merge is": {Merge: []byte(`{`)}, "canary": {Canary: -1},
		"rate is -1": {Rate: -1}, "rate is NaN": {Rate: math.NaN()}, "halt-after": {HaltAfter: -1},
	} {
		if _, err := r.dlq.Replay(r.ctx, all, o); !errors.Is(err, jobs.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: error %v, want %q", o, err, want)
		}
	}
	no := errors.New("no")
	if _, err := r.dlq.Discard(r.ctx, all, deadletter.Options{Confirm: func(int) error { return no }}); !errors.Is(err, no) {
		t.Errorf("error %v", err)
	}
	r.wantRefused("unknown")(r.dlq.Replay(r.ctx, byID("b"), plain))
	r.wantRefused("does not match")(r.dlq.Replay(r.ctx, deadletter.Selection{IDs: []string{"a"}, Graph: "once"}, plain))
	r.wantEntries("a")
	r.wantCalls("charge", 1, "a")
}

// claim takes a new job's lease, as a worker would.
func (r *rig) claim(id string) (*store.Job, *store.Lease) {
	claim := must(r.jobs.Store.Claim(r.ctx, store.Delivery{
		Envelope: wire.Envelope{ID: id, Queue: "default", Graph: "order", Input: []byte("{}")},
		Sequence: 1, Stored: time.Now(), Lease: time.Hour,
	}))
	return claim.Job, claim.Lease
}
