package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
)

// saga reserves and charges, and then does what its input's "then" says.
const saga = `
name: saga
start: reserve
undo_on: [invalid]
retry: {attempts: 2, backoff: 10ms}
nodes:
  reserve:
    http: {method: POST, url: "${env.PROVIDER}/reserve", body: {}}
    effect: keyed
    undo: release
    next: charge
  charge:
    http: {method: POST, url: "${env.PROVIDER}/charge", body: {}}
    effect: keyed
    undo: refund
    route:
      - {if: '${.then == "ask"}', to: ask}
      - {if: '${.then == "sleep"}', to: sleep}
      - {if: '${.then == "wait"}', to: wait}
      - {to: ship}
  ask: {ask: "Ship?"}
  sleep: {sleep: 1h}
  wait: {wait: paid}
  ship: {http: {method: POST, url: "${env.PROVIDER}/ship", body: {}}, effect: keyed}
  release: {http: {method: POST, url: "${env.PROVIDER}/undo", body: "${$undone.result.id}"}, effect: keyed}
  refund: {http: {method: POST, url: "${env.PROVIDER}/undo", body: "${$undone.result.id + .note}"}, effect: keyed}
`

func (s *site) reaches(id string, want jobs.Status) {
	s.t.Helper()
	testenv.Eventually(s.t, "job "+id+" to be "+string(want), func() bool {
		return strings.Contains(s.Command("cairn", "job", "show", "--json", id).Run(s.t).Stdout, `"status":"`+string(want)+`"`)
	})
}

// wantUndone checks what the undos have sent, and that each had a key of its own.
func (s *site) wantUndone(want ...string) {
	s.t.Helper()
	var got []string
	keys := map[string]bool{}
	for _, c := range s.provider.calls("undo") {
		got, keys[c.key] = append(got, strings.Trim(c.body, `"`)), true
	}
	if !slices.Equal(got, want) || len(keys) != len(want) {
		s.t.Errorf("the undos sent %q under %d keys; want %q", got, len(keys), want)
	}
}

func TestACancelUndoesInEveryStatus(t *testing.T) {
	for then, status := range map[string]jobs.Status{"ask": jobs.Paused, "sleep": jobs.Waiting, "wait": jobs.Waiting, "ship": jobs.Dead} {
		t.Run(then, func(t *testing.T) {
			s := newSite(t, saga)
			s.provider.fail("ship", 401)
			worker := s.worker()
			s.enqueue("saga", `{"then": "`+then+`"}`, "--id", "o")
			s.reaches("o", status)
			worker.Stop(syscall.SIGTERM)
			wantText(t, s.cairn("job", "show", "o"), "a cancel runs them", "refund", "release", "pending")
			wantText(t, s.cairn("job", "cancel", "o", "--dry-run"), "after these undos", "refund", "Nothing was changed")
			for range 2 {
				wantText(t, s.cairn("job", "cancel", "o"), "is being undone")
			}
			if answer := s.Command("cairn", "job", "resume", "o", "--answer", "true").Run(t); answer.Status != 1 {
				t.Errorf("an answer after the cancel: %+v", answer)
			}
			s.worker()
			if r := s.settled("o", jobs.Cancelled); fmt.Sprint(r.Undos) != "[{charge refund done} {reserve release done}]" || r.Undoing != "" {
				t.Errorf("the record is %+v", r)
			}
			s.wantUndone("charge-1", "reserve-1")
			if s.drained(); s.messages("CAIRN_DEAD") > 0 {
				t.Error("a dead letter is left")
			}
		})
	}
}

func TestACancelInMidCallUndoesThatCallEvenAfterAKill(t *testing.T) {
	for name, charged := range map[string]string{"no kill": "charge-1", "a kill": "charge-2"} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, saga)
			release := s.provider.hold("charge")
			worker := s.worker("--lease", "2s")
			s.enqueue("saga", "--id", "o")
			s.provider.await("charge", 1)
			s.cairn("job", "cancel", "o")
			wantText(t, s.cairn("job", "show", "o"), "unsettled")
			if name == "a kill" {
				worker.Stop(os.Kill)
				s.worker()
			}
			release()
			s.settled("o", jobs.Cancelled)
			s.provider.want(int(charged[7]-'0'), 0)
			s.wantUndone(charged, "reserve-1")
		})
	}
}

func TestOnlyTheNamedClassesUndo(t *testing.T) {
	s := newSite(t, saga)
	s.provider.fail("ship", 400, 401, 401)
	s.worker()
	s.enqueue("saga", "--id", "invalid")
	if r := s.settled("invalid", jobs.Undone); r.Failure.Class != failure.Invalid || r.Failure.Node != "ship" {
		t.Errorf("the failure is %+v", r.Failure)
	}
	wantText(t, s.cairn("job", "list", "--status", "undone"), "invalid")
	if listed := s.cairn("job", "list", "--status", "cancelled"); listed != "" {
		t.Errorf("cancelled jobs:\n%s", listed)
	}
	for _, id := range []string{"undo", "no-undo"} {
		s.enqueue("saga", "--id", id)
		s.settled(id, jobs.Dead)
	}
	wantText(t, s.Command("cairn", "dlq", "discard", "undo").Run(t).Stderr, "--undo", "--no-undo")
	wantText(t, s.cairn("dlq", "discard", "--all", "--dry-run"), "2 with work to undo", "refund")
	s.wantUndone("charge-1", "reserve-1")

	s.cairn("dlq", "discard", "no-undo", "--no-undo")
	s.cairn("dlq", "discard", "undo", "--undo", "--by", "ana")
	if r := s.settled("undo", jobs.Discarded); r.Failure.Class != failure.Auth || !slices.ContainsFunc(r.History, func(e events.Event) bool { return e.By == "ana" }) {
		t.Errorf("the record is %+v", r)
	}
	if r := s.settled("no-undo", jobs.Discarded); fmt.Sprint(r.Undos) != "[{charge refund left} {reserve release left}]" {
		t.Errorf("the undos are %v", r.Undos)
	}
	s.wantUndone("charge-1", "reserve-1", "charge-2", "reserve-2")
}

func TestAnUndoThatFailsIsReplayedAndNeverGoesForward(t *testing.T) {
	s := newSite(t, saga)
	s.provider.fail("undo", 400)
	s.worker()
	s.enqueue("saga", `{"then": "wait"}`, "--id", "o")
	s.reaches("o", jobs.Waiting)
	s.cairn("job", "cancel", "o")
	if r := s.settled("o", jobs.Dead); r.Failure.Node != "refund" || r.Undoing != jobs.Cancelled {
		t.Errorf("the record is %+v", r)
	}
	s.cairn("signal", "send", "paid", "o")
	wantText(t, s.Command("cairn", "dlq", "replay", "o", "--fresh").Run(t).Stderr, "cannot start again")
	wantText(t, s.cairn("dlq", "replay", "o", "--dry-run"), "Being undone")
	s.cairn("dlq", "replay", "o", "--set", `{"note": "!"}`)
	s.settled("o", jobs.Cancelled)
	s.wantUndone("charge-1", "charge-1!", "reserve-1")
	wantText(t, s.cairn("signal", "list"), "paid")
}

func TestACancelWithoutUndoLeavesTheWorkAndSaysSo(t *testing.T) {
	s := newSite(t, saga)
	s.worker()
	s.enqueue("saga", `{"then": "wait"}`, "--id", "o")
	s.reaches("o", jobs.Waiting)
	wantText(t, s.cairn("job", "cancel", "o", "--no-undo"), "2 tasks left standing")
	s.settled("o", jobs.Cancelled)
	s.drained()
	s.wantUndone()
}

func TestACallInDoubtIsResolvedBeforeAnythingIsUndone(t *testing.T) {
	for outcome, want := range map[string][]string{`--happened --result {"id":"found"}`: {"found", "reserve-1"}, "--did-not-happen": {"reserve-1"}} {
		t.Run(outcome, func(t *testing.T) {
			s := newSite(t, strings.Replace(saga, "effect: keyed\n    undo: refund", "effect: at_most_once\n    undo: refund", 1))
			s.provider.fail("charge", 503)
			s.worker()
			s.enqueue("saga", "--id", "o")
			s.settled("o", jobs.Dead)
			s.cairn("job", "cancel", "o")
			if r := s.settled("o", jobs.Dead); r.Failure.Class != failure.InDoubt || r.Undoing != jobs.Cancelled {
				t.Errorf("the record is %+v", r)
			}
			s.wantUndone()
			s.cairn(append([]string{"dlq", "resolve", "o"}, strings.Fields(outcome)...)...)
			s.cairn("dlq", "replay", "o")
			s.settled("o", jobs.Cancelled)
			if s.wantUndone(want...); len(s.provider.calls("charge")) != 1 {
				t.Errorf("the charges are %q", s.provider.calls("charge"))
			}
		})
	}
}

func TestABusinessKeyIsUndoneByItsOwnerAloneAndIsThenFree(t *testing.T) {
	s := newSite(t, strings.Replace(saga, "effect: keyed\n    undo: refund", "effect: {mode: keyed, key: order-1}\n    undo: refund", 1))
	s.worker()
	for _, id := range []string{"owner", "twin"} {
		s.enqueue("saga", `{"then": "wait"}`, "--id", id)
		s.reaches(id, jobs.Waiting)
	}
	for _, id := range []string{"twin", "owner"} {
		s.cairn("job", "cancel", id)
		s.settled(id, jobs.Cancelled)
	}
	s.wantUndone("reserve-2", "charge-1", "reserve-1")
	s.enqueue("saga", "--id", "later", "--wait")
	if calls := s.provider.calls("charge"); len(calls) != 2 || calls[0].key == calls[1].key {
		t.Errorf("the charges are %q", calls)
	}
}

func TestADeployCannotDropAnUndoInSilence(t *testing.T) {
	s := newSite(t, saga)
	worker := s.worker()
	s.enqueue("saga", `{"then": "wait"}`, "--id", "o")
	s.reaches("o", jobs.Waiting)
	worker.Stop(syscall.SIGTERM)

	file := filepath.Join(s.graphs, "0.yaml")
	without, _, _ := strings.Cut(strings.Replace(saga, "    undo: refund\n", "", 1), "  refund:")
	writeFile(t, file, without)
	check := s.Command("worker", "--graphs", s.graphs, "--check").With("PROVIDER=" + s.provider.URL).Run(t)
	wantText(t, check.Stdout, `no node "refund"`, `undoes node "charge"`)
	worker = s.worker("--unknown-graph-grace", "0s")
	s.cairn("job", "cancel", "o")
	s.settled("o", jobs.Dead)
	worker.Stop(syscall.SIGTERM)

	writeFile(t, file, strings.ReplaceAll(saga, "refund", "pay-back"))
	s.worker()
	s.cairn("dlq", "replay", "o")
	s.settled("o", jobs.Cancelled)
	s.wantUndone("charge-1", "reserve-1")
}

func TestAnEmailThatAKillCutsOffStopsNoOrder(t *testing.T) {
	s := newSite(t, `
name: mail
start: mail
nodes:
  mail:
    http: {method: POST, url: "${env.PROVIDER}/mail", body: {}}
    effect: {mode: at_most_once, unknown: skip}
    set: {sent: "${$result}"}`)
	s.provider.hold("mail")
	worker := s.worker("--lease", "2s")
	s.enqueue("mail", "--id", "o")
	s.provider.await("mail", 1)
	worker.Stop(os.Kill)
	s.worker()
	r := s.settled("o", jobs.Succeeded)
	if wantJSON(t, "the output", r.Output, `{"sent": null}`); effectStates(r) != "mail:uncertain" || len(s.provider.calls("mail")) != 1 {
		t.Errorf("the effects are %+v", r.Effects)
	}
}
