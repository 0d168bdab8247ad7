package graphfile

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
)

// scripted answers with each status in turn, and hangs up for a zero. A body is the call's number.
func scripted(t *testing.T, statuses ...int) *provider {
	return serve(t, func(w http.ResponseWriter, _ *http.Request, call int) {
		if call > len(statuses) || statuses[call-1] == 0 {
			hangUp()
		}
		w.WriteHeader(statuses[call-1])
		fmt.Fprint(w, call)
	})
}

func payment(effect string) string {
	return "output: ${.r}\n" + oneNode(`http: {method: POST, url: "${env.API}/pay"}`, "effect: "+effect,
		"retry: {attempts: 3, backoff: 1h, max_backoff: 1h, jitter: 0}", "set: {r: '${$result}'}")
}

func TestEffects(t *testing.T) {
	const lookup = `reconcile: {url: "${env.API}/find/${$key}"}`
	for _, c := range []struct {
		story, effect string
		statuses      []int
		calls         string // P for the payment, F for a look-up
		keyed         bool
		class         failure.Class // none for a success, whose result is the last call's
	}{
		{story: "keyed, through every failure", effect: "keyed", statuses: []int{503, 0, 200}, calls: "PPP", keyed: true},
		{story: "repeatable", effect: "repeatable", statuses: []int{0, 200}, calls: "PP"},
		{story: "at most once, refused", effect: "at_most_once", statuses: []int{429, 200}, calls: "PP"},
		{story: "at most once, 5xx", effect: "at_most_once", statuses: []int{500}, calls: "P", class: failure.InDoubt},
		{story: "at most once, no reply", effect: "{mode: at_most_once}", statuses: []int{0}, calls: "P", class: failure.InDoubt},
		{story: "it happened", effect: "{" + lookup + "}", statuses: []int{0, 200}, calls: "PF", keyed: true},
		{story: "it did not", effect: "{mode: at_most_once, " + lookup + "}", statuses: []int{500, 404, 200}, calls: "PFP", keyed: true},
		{story: "the look-up fails", effect: "{mode: reconcile, " + lookup + "}", statuses: []int{0, 503, 200}, calls: "PFF", keyed: true},
		{story: "a key that lives", effect: "{mode: keyed, key_ttl: 2h}", statuses: []int{0, 200}, calls: "PP", keyed: true},
		{story: "a key that has expired", effect: "{mode: keyed, key_ttl: 30m}", statuses: []int{0}, calls: "P", keyed: true, class: failure.InDoubt},
		{story: "expired, and asked about", effect: "{mode: keyed, key_ttl: 30m, " + lookup + "}", statuses: []int{0, 200}, calls: "PF", keyed: true},
	} {
		t.Run(c.story, func(t *testing.T) {
			p := scripted(t, c.statuses...)
			if j := run(t, p.options(), `{}`, payment(c.effect)); c.class == "" {
				j.wantOutput(fmt.Sprint(len(c.calls)))
			} else {
				j.wantFailure(c.class, "")
			}
			keys := slices.Compact(p.keys())
			if (len(keys) == 1) != c.keyed || len(keys) > 1 {
				t.Fatalf("keys: %q", keys)
			}
			var want []string
			for _, call := range c.calls {
				want = append(want, map[rune]string{'P': "POST /pay", 'F': "GET /find/" + strings.Join(keys, "")}[call])
			}
			p.wantCalls(t, want...)
		})
	}
}

func TestTheKeyCanGoInTheRequest(t *testing.T) {
	p := serve(t, nil)
	run(t, p.options(), `{}`, oneNode(`http: {method: POST, url: "${env.API}/${$key}", body: {ref: "${$key}"}}`, "effect: keyed")).wantOutput(`{}`)
	if key := p.keys()[0]; p.wantCalls(t, "POST /"+key)[0].body != `{"ref":"`+key+`"}` {
		t.Error(p.calls())
	}
}

func TestEachItemHasItsOwnKey(t *testing.T) {
	p := serve(t, nil)
	run(t, p.options(), `{}`, oneNode("each: [a, a, a]", `http: {method: POST, url: "${env.API}"}`, "effect: keyed")).wantOutput(`{}`)
	if keys := slices.Compact(slices.Sorted(slices.Values(p.keys()))); len(keys) != 3 {
		t.Errorf("keys: %q", keys)
	}
}

func TestABusinessKeyHappensOnce(t *testing.T) {
	p := scripted(t, 200, 200)
	graph := "merge: {got: append}\noutput: ${.got}\n" + oneNode("each: ${.orders}", "parallel: 1", `http: {method: POST, url: "${env.API}/${$item}"}`,
		"effect: {mode: at_most_once, key: 'refund ${$item}'}", "set: {got: ['${$result}']}")
	run(t, p.options(), `{"orders":["a","b","a"]}`, graph).wantOutput(`[1,2,1]`)
	p.wantCalls(t, "POST /a", "POST /b")

	// Every job that lacks the field would otherwise share one effect.
	for _, input := range []string{`{}`, `{"id":""}`} {
		run(t, p.options(), input, payment("{mode: keyed, key: 'refund ${.id}'}")).wantFailure(failure.Invalid, "${.id}")
	}
}

func TestATemplateThatFailsLeavesNothingInDoubt(t *testing.T) {
	p := serve(t, nil)
	j := run(t, p.options(), `{}`, oneNode(`http: {method: POST, url: "${env.API}/${.id}"}`, "effect: at_most_once")).wantFailure(failure.Invalid, "is null")
	if effects, err := j.Records.Effects(); len(effects) > 0 || err != nil || j.Failure.Uncertain {
		t.Errorf("%+v, %v, %+v", effects, err, j.Failure)
	}
	p.wantCalls(t)
}

func TestAFailedSetDoesNotRepeatItsCall(t *testing.T) {
	p := scripted(t, 200)
	graph := func(value string) []*graph.Graph {
		return load(t, p.options(), oneNode(`http: {method: POST, url: "${env.API}"}`, "effect: at_most_once", "set: {r: '"+value+"'}"))
	}
	j := start(t, graph("${$result.id}"), `{}`).wantFailure(failure.Invalid, "${$result.id}")
	j.graphs = graph("${$result}")
	j.replay().wantOutput(`{"r":1}`)
	p.wantCalls(t, "POST /")
}

func TestNoHandlerTakesASetThatFailsAfterItsEffect(t *testing.T) {
	graph := func(effect string) string {
		return oneNode(`http: {method: POST, url: "${env.API}/pay"}`, "effect: "+effect,
			`set: {receipt: "${$result.id.text}"}`, "on_error: void") + "  void:\n    set: {voided: true}\n"
	}
	p := serve(t, func(w http.ResponseWriter, _ *http.Request, _ int) { _, _ = w.Write([]byte(`{"id": 7}`)) })
	run(t, p.options(), `{}`, graph("keyed")).wantFailure(failure.Invalid, "id.text").replay().wantFailure(failure.Invalid, "id.text")
	p.wantCalls(t, "POST /pay")
	run(t, p.options(), `{}`, graph("repeatable")).wantOutput(`{"voided":true}`)
}
