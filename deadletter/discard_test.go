package deadletter_test

import (
	"errors"
	"testing"
	"time"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/jobs"
)

func TestDiscardNeedsNoWorkerAndLeavesOnlyWhatExpires(t *testing.T) {
	r := newRig(t)
	stop := r.start()
	r.kill("order", order{}, "orphaned")
	r.loseRedis()
	r.kill("order", order{}, "whole", "cut-off")
	stop()
	must(r.jobs.Store.Amend(r.ctx, store.Amendment{
		ID: "cut-off", Move: store.Discard, TakeLease: true,
		Batch: record.End(events.Discarded, "first", time.Now()),
	}))

	if s := must(r.dlq.Discard(r.ctx, all, deadletter.Options{By: "second"})); s.Done != 2 || s.Already != 1 {
		t.Fatalf("got %+v", s)
	}
	r.wantEntries()
	for id, by := range map[string]string{"orphaned": "second", "whole": "second", "cut-off": "first"} {
		wantEvent(t, r.reach(jobs.Discarded, id), events.Discarded, by)
		if _, err := r.dlq.Show(r.ctx, id); !errors.Is(err, jobs.ErrRefused) {
			t.Errorf("showing %q: error %v", id, err)
		}
	}
	r.wantRefused("discarded")(r.dlq.Replay(r.ctx, byID("whole"), plain))
	client := r.Redis.Connect()
	for _, pattern := range []string{"cairn:*:job:*", "cairn:*:index:*"} {
		if keys := must(client.Keys(r.ctx, pattern).Result()); len(keys) > 0 {
			t.Errorf("left behind: %q", keys)
		}
	}
}

func TestABroadSelectionSparesAnEffectInDoubt(t *testing.T) {
	r := newRig(t)
	r.start()
	r.shop.refuse(errLost)
	r.kill("once", order{}, "a")
	r.wantRefused("in doubt")(r.dlq.Discard(r.ctx, all, deadletter.Options{}))
	r.wantDone(1)(r.dlq.Discard(r.ctx, deadletter.Selection{Class: failure.InDoubt}, deadletter.Options{}))
	if effects := r.reach(jobs.Discarded, "a").Effects; len(effects) != 2 || effects[1].Status != jobs.EffectInDoubt {
		t.Errorf("the record forgot the doubt: %+v", effects)
	}

	r.kill("once", order{}, "b")
	r.loseRedis()
	r.wantRefused("in doubt")(r.dlq.Discard(r.ctx, all, deadletter.Options{}))
	r.wantRefused("in doubt")(r.dlq.Replay(r.ctx, all, deadletter.ReplayOptions{Fresh: true}))
	r.wantRefused("lost its checkpoint")(r.dlq.Resolve(r.ctx, all, happened))
	r.wantDone(1)(r.dlq.Replay(r.ctx, byID("b"), deadletter.ReplayOptions{Fresh: true}))
}
