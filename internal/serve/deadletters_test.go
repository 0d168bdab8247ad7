package serve

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
)

// orders enqueues n jobs with ids from order-first on.
func (r *rig) orders(first, n int, input order) {
	requests := make([]jobs.Request, n)
	for i := range requests {
		requests[i] = jobs.Request{Input: input, Options: []jobs.Option{jobs.ID(fmt.Sprint("order-", first+i))}}
	}
	must(r.server.producer.EnqueueAll(r.t.Context(), "order", requests))
}

// restsWith waits until no job is under way and so many are dead.
func (r *rig) restsWith(dead int64) {
	r.t.Helper()
	testenv.Eventually(r.t, fmt.Sprint("the queue to rest with ", dead, " dead"), func() bool {
		q := must(r.server.operator.Stats(r.t.Context(), "default"))[0]
		return q.Dead == dead && q.Demand+q.Waiting == 0
	})
}

func (r *rig) change(verb, body string) (last progress) {
	r.t.Helper()
	for line := range strings.Lines(r.operator.post("/api/v1/dead-letters/"+verb, body).want(http.StatusOK).body) {
		if last.Finished {
			r.t.Errorf("a line follows the last: %s", line)
		}
		if err := json.Unmarshal([]byte(line), &last); err != nil {
			r.t.Fatal(err)
		}
	}
	if !last.Finished {
		r.t.Errorf("the last line is not finished: %+v", last)
	}
	return last
}

func TestDeadLettersAreReadReplayedResolvedAndDiscarded(t *testing.T) {
	r := newRig(t, tokens)
	r.operator.get("/api/v1/dead-letters/groups").want(http.StatusOK, `"items":[]`)
	shop, graph := newShop()
	r.work(graph)
	r.enqueue("order", "doubt", order{Email: lostReply})
	r.enqueue("order", "bad", order{Address: badStreet})
	r.restsWith(2)
	shop.tokenExpired.Store(true)
	r.orders(0, 10, order{})
	r.restsWith(12)

	groups := read[listing[deadletter.Group]](r.operator.get("/api/v1/dead-letters/groups")).Items
	if len(groups) != 3 || groups[0].Count != 10 {
		t.Fatalf("groups: %+v", groups)
	}
	r.operator.get("/api/v1/dead-letters?class=invalid&since=2020-01-01T00:00:00Z").want(http.StatusOK, `"id":"bad"`).lacks("order-")
	r.operator.get("/api/v1/dead-letter?id=bad").want(http.StatusOK, `"state"`, "no such address")
	r.operator.get("/api/v1/dead-letter?id=nobody").want(http.StatusNotFound)
	r.operator.get("/api/v1/dead-letters/doubts").want(http.StatusOK, `"status":"in_doubt"`).lacks(`"id":"bad"`)
	if lines := strings.Count(r.operator.get("/api/v1/dead-letters/export?group="+groups[0].ID).want(http.StatusOK).body, "\n"); lines != 10 {
		t.Errorf("exported %d lines, want 10", lines)
	}

	if p := r.change("replay", `{"select": {"class": "auth"}, "canary": 2}`); !p.Halted || p.Done != 2 || p.Remaining != 8 || len(p.Deaths) != 2 {
		t.Errorf("with the token still expired: %+v", p)
	}
	r.restsWith(12)
	preview := read[deadletter.Preview](r.operator.post("/api/v1/dead-letters/preview", `{"select": {"class": "auth"}}`))
	r.enqueue("order", "late", order{})
	r.restsWith(13)
	shop.tokenExpired.Store(false)
	if p := r.change("replay", fmt.Sprintf(`{"select": {"class": "auth", "through": %d}, "canary": 2}`, preview.Through)); p.Done != 10 || p.Error != "" {
		t.Errorf("with the token renewed: %+v", p)
	}
	if p := r.change("replay", `{"select": {"ids": ["doubt"]}}`); p.Refused != 1 || len(p.Refusals) != 1 {
		t.Errorf("with an effect in doubt: %+v", p)
	}
	r.change("resolve", `{"select": {"ids": ["doubt"]}, "outcome": "happened", "result": "sent"}`)
	r.change("replay", `{"select": {"ids": ["doubt"]}}`)
	r.change("discard", `{"select": {"ids": ["bad"]}}`)
	r.restsWith(1)
	r.reaches("doubt", jobs.Succeeded)
	r.reaches("bad", jobs.Discarded)
	r.reaches("late", jobs.Dead)
}

func TestAMistakeSelectsNothing(t *testing.T) {
	r := newRig(t, tokens)
	_, graph := newShop()
	r.work(graph)
	r.enqueue("order", "bad", order{Address: badStreet})
	r.restsWith(1)
	for body, want := range map[string]string{
		`{}`:                "nothing is selected",
		`{"select": null}`:  "nothing is selected",
		`{"select": "all"}`: "must be an object",
		`{"all": true}`:     "unknown field",
		`{"select": {"graph": "order", "grup": "x"}}`:  "unknown field",
		`{"select": {"graph": "order", "group": ""}}`:  "select.group is empty",
		`{"select": {"graph": "order", "ids": [ ]}}`:   "select.ids is empty",
		`{"select": {"graph": "order", "node": null}}`: "select.node is empty",
		`{"select": {"graph": "*"}}`:                   "graph",
	} {
		for _, verb := range []string{"replay", "discard"} {
			r.operator.post("/api/v1/dead-letters/"+verb, body).want(http.StatusBadRequest, want)
		}
	}
	r.operator.post("/api/v1/dead-letters/replay", `{"select": {"all": true}, "set": [1]}`).want(http.StatusBadRequest, "set is")
	r.operator.post("/api/v1/dead-letters/resolve", `{"select": {"all": true}}`).want(http.StatusBadRequest)
	r.operator.get("/api/v1/dead-letters?since=1h").want(http.StatusBadRequest, "RFC 3339")
	r.operator.get("/api/v1/dead-letters/export?class=nonsense").want(http.StatusBadRequest)
	r.operator.get("/api/v1/job?id=bad").want(http.StatusOK, `"status":"dead"`).lacks("replayed")
}

func TestAReplayStreamsItsProgressAndSaysWhenTheServerStops(t *testing.T) {
	r := newRig(t, tokens)
	_, graph := newShop()
	r.work(graph)
	r.orders(0, 3, order{Address: badStreet})
	r.restsWith(3)
	const slowly = `{"select": {"all": true}, "set": {"address": "1 High St"}, "rate": 0.001}`
	answer, err := http.DefaultClient.Do(r.operator.request(http.MethodPost, "/api/v1/dead-letters/replay", slowly))
	if err != nil {
		t.Fatal(err)
	}
	defer answer.Body.Close()
	var last progress
	for lines := bufio.NewScanner(answer.Body); lines.Scan(); {
		if err := json.Unmarshal(lines.Bytes(), &last); err != nil {
			t.Fatal(err)
		}
		if last.Done == 1 {
			r.stop()
		}
	}
	if !last.Finished || last.Remaining != 2 || !strings.Contains(last.Error, "stopping") {
		t.Errorf("the last line: %+v", last)
	}
	r.restsWith(2)
}
