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
	wantText(t, s.cairn("job", "cancel", "o", "--no-undo"), "2 undos not run")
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

func TestAnUndoGetsTheResultThatAnOperatorGaveASkippedCall(t *testing.T) {
	s := newSite(t, strings.Replace(saga, "effect: keyed\n    undo: refund", "effect: {mode: at_most_once, unknown: skip}\n    undo: refund", 1))
	s.provider.fail("charge", 503)
	s.worker()
	s.waiting("o")
	s.cancelled("o", jobs.Dead)
	s.cairn("dlq", "resolve", "o", "--happened", "--result", `{"id": "found"}`)
	wantText(t, s.cairn("dlq", "replay", "o"), "Replayed 1 job")
	s.settled("o", jobs.Cancelled)
	s.wantUndone("found", "reserve-1")
}

func TestAnUndoWithNoKnownOutcomeShowsAsUncertain(t *testing.T) {
	for name, want := range map[string]string{"skipped": "done", "stopped": "left"} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, strings.Replace(saga, `+ .note}"}, effect: keyed`, `+ .note}"}, effect: {mode: at_most_once, unknown: skip}`, 1))
			release := s.provider.hold("undo")
			if name == "skipped" {
				s.provider.fail("undo", 503)
			}
			s.worker()
			s.waiting("o")
			s.cairn("job", "cancel", "o")
			if s.provider.await("undo", 1); name == "stopped" {
				wantText(t, s.cairn("job", "cancel", "o", "--no-undo"), "in the midst of an undo")
			}
			release()
			s.drained()
			if r := s.settled("o", jobs.Cancelled); fmt.Sprint(r.Undos) != "[{charge refund uncertain} {reserve release "+want+"}]" {
				t.Errorf("the undos are %v", r.Undos)
			}
		})
	}
}

func TestTheUndoOfAnUnfinishedSubgraphReadsItsEffects(t *testing.T) {
	const outer = `
name: saga
start: buy
nodes:
  buy: {graph: inner, undo: back}
  back: {http: {method: POST, url: "${env.PROVIDER}/undo", body: "${$undone.result.id}"}, effect: keyed}`
	s := newSite(t, outer, `
name: inner
start: charge
nodes:
  charge: {http: {method: POST, url: "${env.PROVIDER}/charge", body: {}}, effect: keyed, set: {id: "${$result.id}"}, next: wait}
  wait: {wait: paid}`)
	worker := s.worker()
	s.waiting("o")
	wantText(t, s.cancelled("o", jobs.Dead).Failure.Message, "had not finished", "$undone.effects")
	worker.Stop(syscall.SIGTERM)
	writeFile(t, filepath.Join(s.graphs, "0.yaml"), strings.Replace(outer, "$undone.result.id", "$undone.effects[0] | .node + .result.id", 1))
	s.worker()
	s.cairn("dlq", "replay", "o")
	s.settled("o", jobs.Cancelled)
	s.wantUndone("buy/chargecharge-1")
}

func TestAnItemsUndoSeesItsItemIndexAndKey(t *testing.T) {
	s := newSite(t, `
name: saga
start: ship
nodes:
  ship: {each: [tea, pot], parallel: 1, http: {method: POST, url: "${env.PROVIDER}/ship", body: {}}, effect: keyed, undo: recall, next: wait}
  wait: {wait: paid}
  recall: {http: {method: POST, url: "${env.PROVIDER}/undo", body: "${$undone.item} ${$undone.index} ${$undone.key}"}, effect: keyed}`)
	s.worker()
	s.waiting("o")
	s.cancelled("o", jobs.Cancelled)
	shipped := s.provider.calls("ship")
	s.wantUndone("pot 1 "+shipped[1].key, "tea 0 "+shipped[0].key)
}

func TestEachVisitsUndoSeesItsOwnPartOfALargeField(t *testing.T) {
	s := newSite(t, `
name: saga
start: charge
nodes:
  charge:
    http: {method: POST, url: "${env.PROVIDER}/charge", body: {}}
    effect: keyed
    set: {order: "${.order + {charge: $result.id}}"}
    undo: refund
    route: [{if: '${.order.charge == "charge-2"}', to: wait}, {to: charge}]
  wait: {wait: paid}
  refund: {http: {method: POST, url: "${env.PROVIDER}/undo", body: "${.order.charge}"}, effect: keyed}`)
	s.worker()
	s.enqueue("saga", `{"order": {"note": "`+strings.Repeat("x", 5000)+`"}}`, "--id", "o")
	s.reaches("o", jobs.Waiting)
	s.cancelled("o", jobs.Cancelled)
	s.wantUndone("charge-2", "charge-1")
}

func TestAnUndosErrorShowsNoSecretThatAFailedSetWouldHaveWritten(t *testing.T) {
	s := newSite(t, `
name: saga
start: charge
secret: [token]
nodes:
  charge:
    http: {method: POST, url: "${env.PROVIDER}/charge", body: {}}
    effect: keyed
    set: {total: "${$result.id + 1}", token: "${$result.id}"}
    undo: refund
  refund: {fail: "no refund of ${$undone.result.id}"}`)
	worker := s.worker()
	s.enqueue("saga", "--id", "o")
	s.settled("o", jobs.Dead)
	wantText(t, s.cancelled("o", jobs.Dead).Failure.Message, "no refund of [secret]")
	if shown := s.cairn("dlq", "export", "o") + worker.Stderr(); strings.Contains(shown, "charge-1") {
		t.Errorf("the token is in:\n%s", shown)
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

func TestAnUndoThatHasActedStopsIfADeployReshapesIt(t *testing.T) {
	const call = `{http: {method: POST, url: "${env.PROVIDER}/undo", body: {}}, effect: keyed}`
	graph := func(undo string) string {
		return "{name: saga, start: a, retry: {attempts: 1}, nodes: {a: {undo: back, next: b}, b: {wait: x}, back: " + undo + "}}"
	}
	for name, c := range map[string][2]string{
		"to a subgraph": {call, "{graph: one}"}, "to a call": {"{graph: one}", call}, "to another subgraph": {"{graph: one}", "{graph: two}"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, graph(c[0]), "{name: one, start: a, retry: {attempts: 1}, nodes: {a: "+call+"}}", "{name: two, start: a, nodes: {a: "+call+"}}")
			s.provider.fail("undo", 500)
			worker := s.worker()
			s.waiting("o")
			s.cancelled("o", jobs.Dead)
			worker.Stop(syscall.SIGTERM)

			writeFile(t, filepath.Join(s.graphs, "0.yaml"), graph(c[1]))
			wantText(t, s.Command("worker", "--graphs", s.graphs, "--check").With("PROVIDER="+s.provider.URL).Run(t).Stdout, "has made an effect")
			s.worker("--unknown-graph-grace", "0s")
			s.Command("cairn", "dlq", "replay", "o").Run(t)
			if r := s.settled("o", jobs.Dead); r.Failure.Class != failure.UnknownGraph || len(s.provider.calls("undo")) != 1 {
				t.Errorf("it died of %+v, after the calls %q", r.Failure, s.provider.calls("undo"))
			}
		})
	}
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
