package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
)

// keyedSaga has a business key on its charge, and one on its refund.
var keyedSaga = strings.NewReplacer(
	"effect: keyed\n    undo: refund", "effect: {mode: keyed, key: pay order-1}\n    undo: refund",
	`+ .note}"}, effect: keyed`, `+ .note}"}, effect: {mode: keyed, key: refund order-1}`,
).Replace(saga)

func (s *site) cancelled(id string, want jobs.Status) jobs.Record {
	s.t.Helper()
	s.cairn("job", "cancel", id)
	return s.settled(id, want)
}

func (s *site) waiting(id string) {
	s.t.Helper()
	s.enqueue("saga", `{"then": "wait"}`, "--id", id)
	s.reaches(id, jobs.Waiting)
}

func TestABusinessKeyIsUndoneByItsOwnerAloneAndIsThenFree(t *testing.T) {
	s := newSite(t, keyedSaga)
	s.worker()
	s.waiting("owner")
	s.waiting("twin")
	s.cancelled("twin", jobs.Cancelled)
	s.cancelled("owner", jobs.Cancelled)
	s.waiting("later")
	if r := s.cancelled("later", jobs.Cancelled); effectStates(r) != "reserve:done charge:done refund:done release:done" {
		t.Errorf("the later job has the effects %+v", r.Effects)
	}
	s.wantUndone("reserve-2", "charge-1", "reserve-1", "charge-2", "reserve-3")
	if calls := s.provider.calls("charge"); len(calls) != 2 || calls[0].key == calls[1].key {
		t.Errorf("the charges are %q", calls)
	}
}

func TestNoJobTakesAResultThatIsBeingUndone(t *testing.T) {
	for command, charges := range map[string]int{"dlq replay owner": 2, "dlq discard owner --no-undo": 1} {
		t.Run(command, func(t *testing.T) {
			s := newSite(t, keyedSaga)
			s.provider.fail("undo", 503, 503)
			s.worker()
			s.waiting("owner")
			s.cancelled("owner", jobs.Dead)
			s.enqueue("saga", "--id", "later")
			s.awaitsTheKey("later")
			wantText(t, s.cairn("dlq", "discard", "owner", "--no-undo", "--dry-run"), "may have happened", "owner: node refund", "left standing")
			s.cairn(strings.Fields(command)...)
			if s.settled("later", jobs.Succeeded); len(s.provider.calls("charge")) != charges {
				t.Errorf("the charges are %q", s.provider.calls("charge"))
			}
		})
	}
}

func TestAnUndoneJobKeepsItsIDWhileTheProviderKnowsItsKeys(t *testing.T) {
	s := newSite(t, saga+"retention: 1h")
	s.worker()
	s.waiting("o")
	s.cancelled("o", jobs.Cancelled)
	db := s.Redis.Connect()
	if left := db.PTTL(t.Context(), db.Keys(t.Context(), "*:done:o").Val()[0]).Val(); left < 23*time.Hour {
		t.Errorf("its record expires in %s", left)
	}
}

func TestARefundByHandStandsForOneChargeOnly(t *testing.T) {
	s := newSite(t, keyedSaga, `{name: manual, start: a, nodes: {a: {http: {method: POST, url: "${env.PROVIDER}/manual"}, effect: {mode: keyed, key: refund order-1}}}}`)
	s.worker()
	s.waiting("first")
	s.enqueue("manual", "--wait")
	s.cancelled("first", jobs.Cancelled)
	s.waiting("second")
	s.cancelled("second", jobs.Cancelled)
	s.wantUndone("reserve-1", "charge-2", "reserve-2")
}

func TestAnErasedResultUndoesNoJobAndIsNotMissedOnceItIsUndone(t *testing.T) {
	s := newSite(t, strings.Replace(keyedSaga, "    undo: refund", "    set: {receipt: \"${$result.id}\"}\n    undo: refund", 1))
	s.provider.fail("undo", 200, 400)
	s.worker()
	s.waiting("owner")
	s.waiting("twin")
	s.cancelled("twin", jobs.Cancelled)
	s.cairn("job", "erase", "twin")
	s.enqueue("saga", "--id", "meanwhile")
	wantText(t, s.settled("meanwhile", jobs.Dead).Failure.Message, "has been erased")

	s.cancelled("owner", jobs.Dead)
	s.enqueue("saga", "--id", "later")
	s.awaitsTheKey("later")
	s.cairn("dlq", "replay", "owner")
	s.settled("later", jobs.Succeeded)
}

func (s *site) awaitsTheKey(id string) {
	s.t.Helper()
	testenv.Eventually(s.t, "job "+id+" to wait for the key", func() bool {
		return strings.Contains(s.Command("cairn", "job", "show", id).Run(s.t).Stdout, "same business key")
	})
}
