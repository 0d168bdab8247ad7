package deadletter_test

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/jobs"
)

func TestExpiredToken(t *testing.T) {
	r := newRig(t)
	r.start()
	expired, declined := numbered("order", 300), numbered("bad", 5)
	r.kill("order", order{Card: "good"}, expired...)
	r.kill("order", order{Card: "declined"}, declined...)

	groups := must(r.dlq.Groups(r.ctx, all))
	if len(groups) != 2 || groups[0].Count != 300 || groups[0].Class != failure.Auth || groups[0].Node != "charge" || groups[1].Count != 5 {
		t.Fatalf("groups: %+v", groups)
	}
	if g := groups[0]; !strings.Contains(g.Example.Failure.Detail, "token expired") || !g.First.Before(g.Last) {
		t.Fatalf("the group does not say why and when: %+v", g)
	}
	group := deadletter.Selection{Group: groups[0].ID}

	preview := must(r.dlq.Preview(r.ctx, group, plain))
	want := deadletter.Preview{
		Selected: 300, Replayable: 300, FreshRepeats: 300, Through: 305,
		Nodes:   []deadletter.NodeCount{{Graph: "order", Node: "charge", Count: 300}},
		Effects: []deadletter.EffectCount{{Graph: "order", Node: "reserve", Name: "reserve", Status: jobs.EffectDone, Count: 300}},
	}
	if want.Groups = groups[:1]; !reflect.DeepEqual(preview, want) {
		t.Fatalf("preview:\n got %+v\nwant %+v", preview, want)
	}
	r.wantCalls("charge", 1, expired...)

	// Before the fix, the canaries die and shield the rest.
	guarded := deadletter.ReplayOptions{Canary: 5, Options: deadletter.Options{By: "on-call"}}
	s, err := r.dlq.Replay(r.ctx, group, guarded)
	if !errors.Is(err, deadletter.ErrHalted) || s.Done != 5 || s.DiedAgain != 5 || s.Remaining != 295 || s.Deaths[0].Group != group.Group {
		t.Fatalf("got %+v, error %v", s, err)
	}
	r.wantSelected(group, expired...)

	r.shop.refuse(nil)
	r.wantDone(300)(r.dlq.Replay(r.ctx, group, guarded))
	record := r.reach(jobs.Succeeded, expired...)
	r.wantCalls("reserve", 1, expired...)
	charges := 0
	for _, id := range expired {
		keys := r.shop.calls("charge", id)
		if charges += len(keys); keys[0] != keys[len(keys)-1] {
			t.Fatalf("job %q was charged under the keys %q", id, keys)
		}
	}
	if charges != 300+5+300 {
		t.Errorf("%d charges", charges)
	}
	wantEvent(t, record, events.Replayed, "on-call")

	r.wantEntries(declined...)
	r.wantDone(5)(r.dlq.Discard(r.ctx, all, guarded.Options))
	r.wantEntries()
	record = r.reach(jobs.Discarded, declined...)
	wantEvent(t, record, events.Discarded, "on-call")
	if record.Failure == nil || len(record.Effects) != 2 || record.Effects[0].State != jobs.StateDone || record.Effects[1].State != jobs.StateRefused {
		t.Errorf("the discarded job has lost its failure or its effects: %+v", record)
	}
}

func wantEvent(t *testing.T, r jobs.Record, kind events.Kind, by string) {
	t.Helper()
	for _, e := range r.History {
		if e.Kind == kind && e.By == by {
			return
		}
	}
	t.Errorf("job %q has no event %s by %q: %+v", r.ID, kind, by, r.History)
}
