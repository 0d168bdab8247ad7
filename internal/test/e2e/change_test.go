package e2e

import (
	"fmt"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
)

func effectStates(r jobs.Record) string {
	var states []string
	for _, e := range r.Effects {
		states = append(states, fmt.Sprint(e.Node, ":", e.State))
	}
	return strings.Join(states, " ")
}

func TestACancelLetsAKeyedCallFinishAndBeRecorded(t *testing.T) {
	s := newSite(t, order)
	release := s.provider.hold("charge")
	s.worker()
	s.enqueue("order", "--id", "o-1")
	s.provider.await("charge", 1)
	s.cairn("job", "cancel", "o-1")
	if r := s.show("o-1"); effectStates(r) != "reserve:done charge:uncertain" || r.Effects[1].Key != s.provider.calls("charge")[0].key {
		t.Errorf("while the call is out: %+v", r.Effects)
	}
	release()
	s.drained()
	if r := s.show("o-1"); effectStates(r) != "reserve:done charge:done" || !strings.Contains(string(r.Effects[1].Result), "charge-1") {
		t.Errorf("at the end: %+v", r.Effects)
	}
	s.provider.want(1, 0)
}

func TestAFinishedJobListsEveryKeyOfEveryItem(t *testing.T) {
	s := newSite(t, `
name: payroll
start: pay
nodes:
  pay:
    each: ${.people}
    parallel: 1
    http: {method: POST, url: "${env.PROVIDER}/pay", body: {to: "${$item}", card: "${.card}"}}
    effect: keyed
`)
	s.provider.fail("pay", 200, 400)
	s.worker()
	s.enqueue("payroll", `{"people": ["ann", "bob"], "card": "old"}`, "--id", "p")
	s.settled("p", jobs.Dead)
	s.cairn("dlq", "replay", "p", "--set", `{"card": "new"}`)
	r, calls := s.settled("p", jobs.Succeeded), s.provider.calls("pay")
	if effectStates(r) != "pay[0]:done pay[1]:refused pay[1]:done" || len(calls) != 3 || calls[1].key == calls[2].key {
		t.Fatalf("got the effects %+v and the calls %q", r.Effects, calls)
	}
	for i, e := range r.Effects {
		if e.Key != calls[i].key || *e.Index != min(i, 1) {
			t.Errorf("%+v is not the record of %q", e, calls[i])
		}
	}
}

func TestARepeatedAnswerIsToldThatItsQuestionIsAnswered(t *testing.T) {
	s := newSite(t, `
name: bills
start: approve
nodes:
  approve:
    ask: "Pay ${.bills[0]}?"
    next: pay
  pay:
    http: {method: POST, url: "${env.PROVIDER}/pay", body: "${.bills[0]}"}
    effect: keyed
    set: {bills: "${.bills[1:]}"}
    route: [{if: "${.bills != []}", to: approve}, {to: end}]
`)
	s.worker()
	s.enqueue("bills", `{"bills": [5, 90000]}`, "--id", "b")
	s.settled("b", jobs.Paused)
	s.cairn("job", "resume", "b", "--answer", "true")
	if q := s.settled("b", jobs.Paused).Questions[0]; q.Name != "approve#2" {
		t.Errorf("got %+v", q)
	}
	wantRefusal(t, s.Command("cairn", "job", "resume", "b", "--answer", "true").Run(t), 1, "answered", `"approve#2"`)
	wantRefusal(t, s.Command("cairn", "job", "resume", "b", "--answer", "true", "--question", "approve").Run(t), 1, `"approve" was answered already`)
	if calls := s.provider.calls("pay"); len(calls) != 1 {
		t.Errorf("got %q", calls)
	}
	s.cairn("job", "resume", "b", "--answer", "true", "--question", "approve#2")
	s.settled("b", jobs.Succeeded)
}

func TestAnotherInputUnderATakenIDIsReported(t *testing.T) {
	s := newSite(t, approval)
	worker := s.worker("--listen", "127.0.0.1:"+fmt.Sprint(testenv.FreePort(t)))
	const note = "This input was ignored"
	enqueue := func(input string) string {
		defer s.drained()
		return s.Command("enqueue", "approval", input, "--id", "a", "--wait").Run(t).Stderr
	}
	ignored := func() int {
		return len(slices.DeleteFunc(s.show("a").History, func(e events.Event) bool { return e.Kind != events.InputIgnored }))
	}
	if said := enqueue(`{"total": 500, "to": "ann"}`) + enqueue(`{"to":"ann","total":5e2}`); strings.Contains(said, note) || ignored() != 0 {
		t.Errorf("the same input was reported: %s", said)
	}
	wantText(t, enqueue(`{"total": 900}`), note)
	s.cairn("job", "resume", "a", "--answer", "true")
	s.settled("a", jobs.Succeeded)
	wantText(t, enqueue(`{"total": 901}`), note)
	if ignored() != 2 {
		t.Errorf("the history is %+v", s.show("a").History)
	}
	wantJSON(t, "the output", s.show("a").Output, `{"total": 500, "to": "ann", "approved": true}`)

	worker.Await("another input", `"job":"a"`)
	address := decode[struct{ Address string }](t, worker.Await("serving /healthz")).Address
	metrics := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	testenv.Scrape(t, metrics).Want(t, testenv.Samples{`cairn_inputs_ignored_total{graph="approval"}`: 2})
}

func TestCheckNamesTheJobsThatADeployWouldStrand(t *testing.T) {
	const parent = "{name: parent, start: sub, nodes: {sub: {graph: approval}}}"
	s := newSite(t, approval, parent, echo)
	worker := s.worker()
	for id, graph := range map[string]string{"asking": "approval", "nested": "parent", "finished": "echo"} {
		s.Command("enqueue", graph, "--id", id, "--wait").Run(t)
	}
	worker.Stop(syscall.SIGTERM)
	s.enqueue("echo", "--id", "unseen")
	s.enqueue("approval", "--id", "pinned", "--graph-version", "1")

	for name, c := range map[string]struct {
		graphs []string
		want   string
	}{
		"no change":       {[]string{approval, parent, echo}, ""},
		"a graph removed": {[]string{approval, parent}, "unseen"},
		"a node renamed":  {[]string{strings.ReplaceAll(approval, "approve", "review"), parent, echo}, "asking nested"},
		"a new version":   {[]string{approval + "version: 2", parent, echo}, "asking nested pinned"},
	} {
		dir := t.TempDir()
		for i, graph := range c.graphs {
			writeFile(t, filepath.Join(dir, fmt.Sprint(i, ".yaml")), graph)
		}
		result := s.Command("worker", "--graphs", dir, "--check", "--json").Run(t)
		var ids []string
		for _, job := range decodeLines[struct{ ID string }](t, result.Stdout) {
			ids = append(ids, job.ID)
		}
		if slices.Sort(ids); strings.Join(ids, " ") != c.want || result.Status != min(len(ids), 1) {
			t.Errorf("%s: got %+v, want %q", name, result, c.want)
		}
	}
	if s.messages("CAIRN_JOBS") != 2 {
		t.Error("the check took a message")
	}
}
