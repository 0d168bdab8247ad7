package sdk

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/jobs"
)

// awkward is what a JSON library of either language changes, or a parser of our own might.
const awkward = `{
	"integers": [9007199254740991, 9007199254740993, -9223372036854775809, 123456789012345678901234567890],
	"decimals": [19.99, 0.30000000000000004, 0.1234567890123456789012345, -12345678901234567.89],
	"__proto__": {"constructor": null},
	"text": ["12345678901234567890", "a \"quote\", a \\", "\u0000\n\u2028 é 😀 ]}"],
	"empty": [[], {}, "", true, false, null]
}`

func enqueueGetWait(r *rig) {
	p := r.produce()
	want(r.T, "an unknown job", call[*jobs.Record](p, "get", object{"id": r.name}), nil)
	args := object{"graph": r.name, "id": r.name, "input": object{"tea": 1}, "labels": object{"shop": "north"}, "priority": "high", "version": 1, "queue": "default"}
	want(r.T, "the id", call[string](p, "enqueue", args), r.name)
	record := call[jobs.Record](p, "wait", object{"id": r.name})
	want(r.T, "the status", record.Status, jobs.Succeeded)
	want(r.T, "the priority", record.Priority, "high")
	wantJSON(r.T, call[jobs.Record](p, "get", object{"id": r.name}).Output, `{"tea": 1}`)
	want(r.T, "the label", r.settled(r.name, jobs.Succeeded).Labels["shop"], "north")
}

func oddIDs(r *rig) {
	p := r.produce()
	for _, odd := range []string{"a/../b//c", "?x=1&id=2#3", "100% + 1;", " é😀 "} {
		id := odd + r.name + odd
		want(r.T, "the id", call[string](p, "enqueue", object{"graph": r.name, "id": id}), id)
		want(r.T, "the id of wait", call[jobs.Record](p, "wait", object{"id": id}).ID, id)
		want(r.T, "the id of get", call[jobs.Record](p, "get", object{"id": id}).ID, id)
		want(r.T, "the last event", last(call[[]event](p, "watch", object{"id": id})).Kind, events.JobEnded)
	}
}

func clientNumbers(r *rig) {
	p := r.produce()
	id := call[string](p, "enqueue", object{"graph": r.name, "input": json.RawMessage(awkward)})
	wantJSON(r.T, r.settled(id, jobs.Succeeded).Output, awkward)
	wantJSON(r.T, call[jobs.Record](p, "wait", object{"id": id}).Output, awkward)
}

func clientRetries(r *rig) {
	p := r.produce()
	r.front.on("jobs", unreliable)
	r.front.on("job/wait", unreliable)
	id := call[string](p, "enqueue", object{"graph": r.name})
	want(r.T, "the status", call[jobs.Record](p, "wait", object{"id": id}).Status, jobs.Succeeded)
	wantRepeats(r, "jobs", id)

	r.front.on("jobs", func(int, http.ResponseWriter, *http.Request, func(http.ResponseWriter)) { hangUp() })
	failed := r.produce("RETRY_FOR=0.2").try("enqueue", object{"graph": r.name})
	want(r.T, "the error", failed.Error, "CairnError")
	want(r.T, "the error's id", failed.ID, decode[jobs.Record](r.T, []byte(last(r.front.sent("jobs")))).ID)
}

// wantRepeats checks that what the hook unreliable spoilt was sent again under the same id.
func wantRepeats(r *rig, route, id string) {
	r.Helper()
	want(r.T, "requests", len(r.front.sent(route)), 3)
	for _, body := range r.front.sent(route) {
		want(r.T, "the id that was sent", decode[jobs.Record](r.T, []byte(body)).ID, id)
	}
}

func clientErrors(r *rig) {
	refused := r.produce().try("enqueue", object{"graph": "no spaces"})
	want(r.T, "a bad name", refused.Status, http.StatusBadRequest)
	wantText(r.T, refused.Message, "no spaces")
	want(r.T, "requests", len(r.front.sent("jobs")), 1)

	stranger := r.produce("CAIRN_PRODUCER_TOKEN=wrong")
	lost := r.produce("CAIRN_URL=" + r.front.url + "/elsewhere")
	for _, name := range []string{"get", "wait", "watch"} {
		want(r.T, name+" with a bad token", stranger.try(name, object{"id": "a"}).Status, http.StatusUnauthorized)
		want(r.T, name+" with a bad URL", lost.try(name, object{"id": "a"}).Status, http.StatusNotFound)
	}
}

func waitTimeoutAndCancel(r *rig) {
	p := r.produce()
	want(r.T, "waiting for an unknown job", p.try("wait", object{"id": r.name, "timeout": 0.1}).Error, "TimeoutError")
	id := call[string](p, "enqueue", object{"graph": r.name, "input": object{"key": "k"}, "not_before": "2999-01-01T00:00:00+01:00"})
	want(r.T, "waiting for a delayed job", p.try("wait", object{"id": id, "timeout": 0.1}).Error, "TimeoutError")
	wantText(r.T, r.front.sent("jobs")[0], `"not_before":"299`)
	r.front.on("job/cancel", unreliable)
	want(r.T, "the id of cancel", call[jobs.Record](p, "cancel", object{"id": id}).ID, id)
	want(r.T, "the status", call[jobs.Record](p, "wait", object{"id": id}).Status, jobs.Cancelled)
}

func answers(r *rig) {
	p, id := r.produce(), r.enqueue(object{})
	want(r.T, "the question", call[jobs.Record](p, "wait", object{"id": id}).Questions[0].Text, "Go on?")
	r.front.on("job/resume", unreliable)
	want(r.T, "an answer whose reply is lost", p.try("answer", object{"id": id, "answer": false}).Error, "CairnError")
	want(r.T, "requests", len(r.front.sent("job/resume")), 1)
	r.front.on("job/resume", nil)

	second := call[jobs.Record](p, "wait", object{"id": id}).Questions[0]
	want(r.T, "a repeat", p.try("answer", object{"id": id, "answer": false}).Status, http.StatusConflict)
	call[jobs.Record](p, "answer", object{"id": id, "answer": json.RawMessage(awkward), "question": second.Name})
	wantJSON(r.T, r.settled(id, jobs.Succeeded).Output, awkward)
}

func signals(r *rig) {
	key := json.RawMessage("9007199254740993")
	job := r.enqueue(object{"key": key})
	r.front.on("signals", unreliable)
	wantRepeats(r, "signals", call[string](r.produce(), "signal", object{"name": r.name, "key": key, "data": json.RawMessage(awkward)}))
	wantJSON(r.T, r.settled(job, jobs.Succeeded).Output, awkward)
}

type event struct {
	Cursor string
	Kind   events.Kind
	Data   json.RawMessage
}

func watchReconnects(r *rig) {
	p := r.produce()
	r.front.on("job/events", func(n int, w http.ResponseWriter, request *http.Request, pass func(http.ResponseWriter)) {
		unreliable(n+1, &choppy{ResponseWriter: w}, request, pass) // a 503 first
	})
	p.begin("watch", object{"id": r.name})
	r.front.awaitMore(r.T, "job/events", 1)
	gate, open := r.gate()
	r.mustAsk("jobs", object{"graph": r.name, "id": r.name, "input": object{"do": "hold", "gate": gate, "progress": []any{json.RawMessage(awkward)}}})
	r.take(1)
	p.Await(`"saw"`, "progress")
	open()
	seen := value[[]event](r.T, p.end())
	wantJSON(r.T, seen[slices.IndexFunc(seen, func(e event) bool { return e.Kind == events.Progress })].Data, awkward)
	want(r.T, "the events", outline(seen), "task_offered node_completed job_ended")

	r.front.on("job/events", nil)
	want(r.T, "those of a late reader", outline(call[[]event](p, "watch", object{"id": r.name})), outline(seen))
	want(r.T, "those after the first", outline(call[[]event](p, "watch", object{"id": r.name, "after": seen[0].Cursor})), outline(seen[1:]))
	want(r.T, "those after the last", outline(call[[]event](p, "watch", object{"id": r.name, "after": last(seen).Cursor})), "")
}

// outline leaves out the kinds that only a reader who is there at the time gets.
func outline(seen []event) string {
	var kinds []string
	for _, e := range seen {
		if !slices.Contains([]events.Kind{events.JobStarted, events.NodeStarted, events.TaskTaken, events.Progress}, e.Kind) {
			kinds = append(kinds, string(e.Kind))
		}
	}
	return strings.Join(kinds, " ")
}

func last[T any](list []T) T { return list[len(list)-1] }
