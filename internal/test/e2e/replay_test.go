package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/cairn/cairn/jobs"
)

func TestAnExhaustedJobIsReplayedAgainAndAgain(t *testing.T) {
	const rounds, attempts = 3, 3
	s := newSite(t, order)
	s.provider.fail("ship", slices.Repeat([]int{503}, rounds*attempts)...)
	s.worker()
	id := s.enqueue("order")
	for round := 1; round <= rounds; round++ {
		s.settled(id, jobs.Dead)
		s.provider.want(1, round*attempts)
		listed := decodeLines[jobs.Record](t, s.cairn("dlq", "list", "--json"))
		if len(listed) != 1 || listed[0].ID != id || s.messages("CAIRN_DEAD") != 1 {
			t.Fatalf("in round %d the stream holds %d entries, listed as %+v", round, s.messages("CAIRN_DEAD"), listed)
		}
		wantText(t, s.cairn("dlq", "show", id), secret)
		s.cairn("dlq", "replay", id)
	}
	wantJSON(t, "the output", s.settled(id, jobs.Succeeded).Output, `{"receipt": "charge-1"}`)
	s.provider.want(1, rounds*attempts+1)
	if n := s.messages("CAIRN_DEAD"); n != 0 {
		t.Errorf("%d dead letters are left", n)
	}
}

func TestDiscard(t *testing.T) {
	s := newSite(t, order)
	s.provider.fail("charge", 400)
	s.worker()
	const id = "a.b {c} *>"
	s.settled(s.enqueue("order", "--id", id), jobs.Dead)
	s.cairn("dlq", "discard", id)
	s.settled(id, jobs.Discarded)
	if result := s.Command("cairn", "dlq", "replay", id).Run(t); result.Status != 1 || s.messages("CAIRN_DEAD") != 0 {
		t.Errorf("replaying a discarded job gave %+v", result)
	}
	s.provider.want(1, 0)
}

// carry takes .v through every merge rule, a checkpoint, an effect's record and a call.
const carry = `
name: carry
start: fork
merge: {list: append, object: merge, total: sum}
nodes:
  fork: {next: [left, right]}
  left:
    set: {list: ["${.v}"], object: {left: "${.v}"}, total: "${.v.int64}"}
    next: mirror
  right:
    set: {list: ["${.v}"], object: {right: "${.v}"}, total: "${.v.int64}"}
    next: mirror
  mirror:
    join: true
    http: {method: POST, url: "${env.PROVIDER}/mirror", body: "${.v}"}
    effect: keyed
    set: {mirrored: "${$result.got}"}
    next: gate
  gate:
    http: {method: POST, url: "${env.PROVIDER}/gate", body: "${.v}"}
    effect: keyed
`

func TestValuesPassUnchangedThroughAReplay(t *testing.T) {
	const v = `{"int64": 9223372036854775807, "long": -123456789012345678901234567890, "exact": 0.10000000000000000001,
		"list": [], "object": {}, "null": null, "nul": "a\u0000b", "emoji": "👩‍👩‍👧 é", "html": "<&>", "": [[], {}, null]}`
	state := fmt.Sprintf(`"v": %[1]s, "list": [%[1]s, %[1]s], "object": {"left": %[1]s, "right": %[1]s},
		"total": 18446744073709551614, "mirrored": %[1]s`, v)
	s := newSite(t, carry)
	s.provider.fail("gate", 400)
	s.worker()
	id := s.enqueue("carry", `{"v": `+v+`}`)
	wantJSON(t, "the dead job's state", s.settled(id, jobs.Dead).State, "{"+state+"}")
	wantJSON(t, "the dead letter's input", decode[jobs.Record](t, s.cairn("dlq", "show", id, "--json")).Input, `{"v": `+v+`}`)

	s.cairn("dlq", "replay", id, "--set", `{"edit": `+v+`}`)
	wantJSON(t, "the output", s.settled(id, jobs.Succeeded).Output, "{"+state+`, "edit": `+v+"}")
	wantJSON(t, "the replayed call's body", []byte(s.provider.calls("gate")[1].body), v)
}
