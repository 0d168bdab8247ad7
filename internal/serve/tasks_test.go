package serve

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/takers"
	"github.com/cairn/cairn/jobs"
)

const taskFile = `{name: doc, start: read, nodes: {read: {task: {name: extract, input: "${.}"}, effect: keyed, timeout: 1h}}}`

func (c caller) takeOne() takers.Item {
	c.t.Helper()
	return read[takers.Items](c.post("/api/v1/tasks/take", `{"name": "extract"}`)).Items[0]
}

func TestATakersTokenTakesTasksAndDoesNothingElse(t *testing.T) {
	r := newRig(t, tokens)
	taker := r.as(tokens.TaskToken)
	for _, route := range r.server.routes() {
		method, path, _ := strings.Cut(route.pattern, " ")
		switch path = strings.NewReplacer("{", "", "}", "").Replace(path); route.need {
		case noRole:
		case takerRole:
			r.producer.do(method, path, "{}").want(http.StatusForbidden, "the taker's token")
			r.as("").do(method, path, "{}").want(http.StatusUnauthorized)
			taker.do(method, path, "{}").want(http.StatusBadRequest)
		default:
			taker.do(method, path, "{}").want(http.StatusForbidden, "not the taker's")
		}
	}
	for _, bad := range []string{`"max": 0`, `"max": 1001`, `"wait": "6m"`, `"wait": "20"`, `"wait": ""`} {
		taker.post("/api/v1/tasks/take", `{"name": "extract", `+bad+`}`).want(http.StatusBadRequest)
	}
	taker.post("/api/v1/tasks/take", `{"name": "extarct", "wait": "0s"}`).want(http.StatusOK, `"items":[]`)

	r.workOn(r.provider(), taskFile)
	r.brings("doc", "j", `{}`, jobs.Waiting)
	token := fmt.Sprintf(`{"token": %q, `, taker.takeOne().Token)
	taker.post("/api/v1/tasks/beat", token+`"progress": {"page": 2}}`).want(http.StatusOK, `"stop":false`)
	r.operator.get("/api/v1/tasks").want(http.StatusOK, `"task":"extarct","ready":0,"running":0`, `"task":"extract","ready":0,"running":1`)
	r.operator.get(byID("/api/v1/job", "j")).want(http.StatusOK, `"progress":{"page":2}`, `"state":"running"`)
	r.producer.get(byID("/api/v1/job", "j")).lacks("page")
	r.as("").get("/demand?task=extract,other").want(http.StatusOK, `{"demand":1}`)
	r.as("").get("/demand?task=extract&queue=default").want(http.StatusBadRequest)
	r.as("").get("/demand").want(http.StatusOK, `"tasks":{"extract":1}`)
	r.operator.post("/api/v1/tasks/finish", token+`"result": null}`).want(http.StatusOK)
	taker.post("/api/v1/tasks/finish", token+`"error": {"class": "auth"}}`).want(http.StatusOK)
	r.reaches("j", jobs.Succeeded)
}

func TestPageShowsTasksAndTheirProgress(t *testing.T) {
	r := newRig(t, Access{})
	r.workOn(r.provider(), taskFile)
	r.brings("doc", "j", `{}`, jobs.Waiting)
	b := r.browseAs("ana")
	b.open("queues")
	b.sees("extract nobody takes it")
	b.shoot("tasks")
	b.openJob("j")
	b.sees("read waits for a taker of the task extract")
	r.operator.post("/api/v1/tasks/beat", fmt.Sprintf(`{"token": %q, "progress": {"page": "<b>2</b>"}}`, r.operator.takeOne().Token)).want(http.StatusOK)
	b.sees("with a taker", `its progress is {"page":"<b>2</b>"}`)
	b.shoot("job-task")
}

// After a failover, a repeated finish may read its offer as ended, and then write to a primary where it is not.
func TestAFinishThatBringsNoOutcomeEndsNoTask(t *testing.T) {
	r := newRig(t, Access{})
	r.workOn(r.provider(), taskFile)
	r.brings("doc", "j", `{}`, jobs.Waiting)
	token := r.operator.takeOne().Token
	parts := strings.Split(token, ".")
	ref := store.OfferRef{Name: parts[0], ID: parts[1], Job: "j"}
	if verdict := must(r.server.operator.Store.FinishOffer(t.Context(), ref, parts[3], record.EndResult, nil, nil)); verdict != store.OfferUnread {
		t.Errorf("the verdict is %q", verdict)
	}
	r.operator.post("/api/v1/tasks/finish", fmt.Sprintf(`{"token": %q, "result": 1}`, token)).want(http.StatusOK)
	r.reaches("j", jobs.Succeeded)
}
