package graphfile

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/engine"
)

// deploy has another release of the graph take the job on.
func (j *job) deploy(o Options, file string) *job {
	j.t.Helper()
	j.graphs = load(j.t, o, file)
	return j
}

func TestTheIntentOutranksADeploy(t *testing.T) {
	node := func(path, body, effect, token string) string {
		return oneNode(`http: {method: POST, url: "${env.API}/`+path+`", body: `+body+`, headers: {Authorization: `+token+`}}`,
			"effect: "+effect, "retry: {attempts: 1}", "on_error: [{on: [invalid], to: end}]")
	}
	const body = `{cents: "${.total}"}`
	for name, c := range map[string]struct {
		next  string
		doubt string
	}{
		"at most once":   {next: node("charges", body, "at_most_once", "a")},
		"repeatable":     {next: node("charges", body, "repeatable", "a")},
		"a business key": {next: node("charges", body, "{mode: keyed, key: order-1}", "a")},
		"a new token":    {next: node("charges", body, "keyed", "b")},
		"the same bytes": {next: node("charges", `{cents: "${.total + 0}"}`, "keyed", "a")},
		"a new field":    {node("charges", `{cents: "${.total}", memo: x}`, "keyed", "a"), "its request has changed"},
		"a new path":     {node("payments", body, "keyed", "a"), "its request has changed"},
		"a short key":    {node("charges", body, "{mode: keyed, key_ttl: 1m}", "a"), "its key is too old"},
	} {
		t.Run(name, func(t *testing.T) {
			p := serve(t, func(w http.ResponseWriter, _ *http.Request, call int) {
				if call == 1 {
					w.WriteHeader(http.StatusGatewayTimeout)
				}
			})
			first := node("charges", body, "keyed", "a")
			j := run(t, p.options(), `{"total":5}`, first).wantFailure(failure.Transient, "HTTP 504")
			j.now = j.now.Add(time.Hour)
			if j.deploy(p.options(), c.next).replay(); c.doubt != "" {
				j.wantFailure(failure.InDoubt, c.doubt).deploy(p.options(), first).replay()
			}
			j.wantOutput(`{"total":5}`)
			if keys := p.keys(); len(p.calls()) != 2 || len(keys) != 2 || keys[0] != keys[1] {
				t.Errorf("got the calls %v; want two, under one key", p.calls())
			}
		})
	}
}

func TestAProviderThatMovesGetsTheSameRequestAgain(t *testing.T) {
	down := serve(t, func(w http.ResponseWriter, _ *http.Request, _ int) { w.WriteHeader(http.StatusBadGateway) })
	moved := serve(t, nil)
	file := oneNode(`http: {method: POST, url: "${env.API}/charges", body: {home: "${env.API}"}}`, "effect: {mode: keyed, key_ttl: forever}", "retry: {attempts: 1}")
	j := run(t, down.options(), `{}`, file)
	j.now = j.now.AddDate(1, 0, 0)
	if j.deploy(moved.options(), file).replay().wantOutput(`{}`); !slices.Equal(down.keys(), moved.keys()) {
		t.Errorf("the keys were %q, and then %q", down.keys(), moved.keys())
	}
}

func TestAJobStopsIfItWouldReadWhatItHasMissed(t *testing.T) {
	file := func(price, tax, charge, more string) string {
		return "name: g\nstart: price\n" + more + "\nnodes:\n  price: {" + price + "}\n  " + tax + "\n  wait: {ask: Go on, next: charge}\n  charge: {" + charge + "}\n"
	}
	const (
		toWait, toTax  = "set: {net: 100}, next: wait", "set: {net: 100}, next: tax"
		tax            = "tax: {set: {gross: 119}, next: wait}"
		net, gross     = `set: {cents: "${.net}"}`, `set: {cents: "${.gross}"}`
		paid, byCharge = `{"cents":100,"net":100}`, `node "tax" now writes field "gross", which node "charge" reads`
	)
	for name, c := range map[string]struct{ next, output, reason string }{
		"it is read":            {next: file(toTax, tax, gross, ""), reason: byCharge},
		"it is not read":        {next: file(toTax, tax, net, ""), output: paid},
		"a route reads it":      {next: file(toTax, tax, net+`, route: [{if: "${.gross > 1}", to: end}, {to: end}]`, ""), reason: byCharge},
		"the output reads it":   {next: file(toTax, tax, net, `output: "${.gross}"`), reason: "which its output reads"},
		"the whole is read":     {next: file(toTax, tax, `set: {cents: "${keys | length}"}`, ""), reason: byCharge},
		"a conditional branch":  {next: file(`set: {net: 100}, route: [{if: "${.eu}", to: tax}, {to: wait}]`, tax, gross, ""), reason: byCharge},
		"a branch beside":       {next: file("set: {net: 100}, next: [wait, tax]", "tax: {set: {gross: 119}}", gross, ""), reason: byCharge},
		"a handler":             {next: file(toWait+", on_error: tax", tax, net, `output: "${.gross}"`), output: "null"},
		"a finished node's own": {next: file("set: {net: 100, gross: 119}, next: wait", "", gross, ""), reason: `node "price" now writes field "gross"`},
		"it is skippable":       {next: file(toTax, "tax: {set: {gross: 119}, skippable: true, next: wait}", `set: {cents: "${.gross // .net}"}`, ""), output: paid},
	} {
		t.Run(name, func(t *testing.T) {
			j := run(t, Options{}, `{}`, file(toWait, "", net, "")).deploy(Options{}, c.next).answer("true")
			if c.reason == "" {
				j.wantOutput(c.output)
			} else if j.Status != engine.Missing || !strings.Contains(j.Err.Error(), c.reason) {
				t.Errorf("got %s (%v), output %s; want the job put back: %s", j.Status, j.Err, j.Output, c.reason)
			}
		})
	}

	t.Run("a later deploy reads it", func(t *testing.T) {
		j := run(t, Options{}, `{}`, file(toWait, "", net, "")).deploy(Options{}, file(toTax, tax, net, "")).resume()
		if j.deploy(Options{}, file(toTax, tax, gross, "")).answer("true"); j.Status != engine.Missing {
			t.Errorf("got %s, output %s", j.Status, j.Output)
		}
	})
}

func TestAMergeConflictIsMendedWithNoCallRepeated(t *testing.T) {
	p := serve(t, nil)
	file := oneNode("each: [1, 2]", `http: {method: POST, url: "${env.API}/pay"}`, "effect: at_most_once", `set: {paid: ["${$item}"]}`)
	j := run(t, p.options(), `{}`, file).wantFailure(failure.Structural, "merge conflict")
	if j.deploy(p.options(), file+"merge: {paid: append}\n").replay().wantOutput(`{"paid":[1,2]}`); len(p.calls()) != 2 {
		t.Errorf("got the calls %v", p.calls())
	}
}

func TestANodeThatHasCalledCannotStopCalling(t *testing.T) {
	p := serve(t, func(w http.ResponseWriter, _ *http.Request, _ int) { w.WriteHeader(http.StatusServiceUnavailable) })
	j := run(t, p.options(), `{}`, oneNode("http: {method: POST, url: '${env.API}'}", "effect: keyed", "retry: {attempts: 1}"))
	if j.deploy(Options{}, oneNode("set: {paid: true}")).replay(); j.Status != engine.Missing || !strings.Contains(j.Err.Error(), "has made an effect") {
		t.Errorf("got %s (%v)", j.Status, j.Err)
	}
}

func TestAFailedSetAfterASubgraphThatPaidGoesToNoHandler(t *testing.T) {
	p := serve(t, func(w http.ResponseWriter, _ *http.Request, _ int) { fmt.Fprint(w, `{"id":"ch1"}`) })
	j := run(t, p.options(), `{}`, `{name: g, start: a, nodes: {a: {graph: child, set: {n: "${$result.id + 1}"}, on_error: b}, b: {set: {handled: true}}}}`,
		`{name: child, start: pay, nodes: {pay: {http: {method: POST, url: "${env.API}"}, effect: keyed, set: {id: "${$result.id}"}}}}`)
	if j.Status != engine.Failed || j.Failure.Node != "a" {
		t.Errorf("got %s (%v), output %s", j.Status, j.Err, j.Output)
	}
}

func TestWhatWouldMisleadAfterAChangeGetsAWarning(t *testing.T) {
	child := func(version string) string {
		return `{name: child, version: ` + version + `, start: a, nodes: {a: {}}}`
	}
	second := `{name: g, version: 2, start: a, nodes: {a: {graph: child}}}`
	keyed := func(key string) string {
		return oneNode(`http: {method: POST, url: "https://bank.example", headers: {idempotency-key: "`+key+`"}}`, "effect: keyed")
	}
	for _, c := range []struct {
		files []string
		want  string
	}{
		{[]string{oneNode("graph: child"), second, child("1"), child("2")}, "add version:"},
		{[]string{oneNode("graph: child", "version: 1"), second, child("1"), child("2")}, ""},
		{[]string{oneNode("graph: child"), child("1"), child("2")}, ""},
		{[]string{oneNode("graph: child", "version: 3"), child("1")}, "no file defines version 3"},
		{[]string{keyed("${.order}")}, "replaces the key"},
		{[]string{keyed("shop-${$key}")}, ""},
	} {
		var got string
		if load(t, Options{Warn: func(e *Error) { got += e.Problem }}, c.files...); !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s: warned %q; want %q", c.files[0], got, c.want)
		}
	}
}
