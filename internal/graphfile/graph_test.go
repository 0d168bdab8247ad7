package graphfile

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/graph"
)

func TestAnOrderFromStartToEnd(t *testing.T) {
	const shipping = `{name: shipping, start: pack, nodes: {pack: {set: {parcel: '${$job.id} has ${.lines | length}'}}}}`
	order := func(items string) (*job, *provider) {
		p := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
			fmt.Fprint(w, map[string]string{"/prices/tea": `{"cents":300}`, "/prices/pot": `{"cents":60000}`, "/charges": `{"id":"r1"}`}[r.URL.Path])
		})
		o := env{"SHOP": p.URL, "BANK": p.URL, "MAIL": p.URL, "BANK_TOKEN": "sk-bank"}.options()
		return run(t, o, `{"email":"a@example.com","items":`+items+`}`, readFile(t, "testdata/order.yaml"), shipping), p
	}

	j, p := order(`["tea"]`)
	j.wantOutput(`{"done":true,"email":"a@example.com","items":["tea"],"lines":[{"cents":300}],"parcel":"job-1 has 1","receipt":"r1","total":300}`)
	calls := p.wantCalls(t, "GET /prices/tea", "POST /charges", "POST /send")
	charge, email := calls[1], calls[2]
	if charge.body != `{"amount":300}` || charge.header.Get("Authorization") != "Bearer sk-bank" || charge.header.Get(keyHeader) == "" {
		t.Errorf("the charge was %+v", charge)
	}
	if email.body != `{"to":"a@example.com"}` || email.header.Get(keyHeader) != "" {
		t.Errorf("the email was %+v", email)
	}

	j, p = order(`["pot","tea"]`)
	if text := j.question().Text; text != "Charge 60300 cents?" || len(p.calls()) != 2 {
		t.Errorf("asked %q after %v", text, p.calls())
	}
	j.answer("true").wantOutput(`{"approved":true,"done":true,"email":"a@example.com","items":["pot","tea"],` +
		`"lines":[{"cents":60000},{"cents":300}],"parcel":"job-1 has 2","receipt":"r1","total":60300}`)

	j, p = order(`["pot"]`)
	j.answer("false").wantOutput(`{"approved":false,"email":"a@example.com","items":["pot"],"lines":[{"cents":60000}],"total":60000}`)
	p.wantCalls(t, "GET /prices/pot")
}

func TestValues(t *testing.T) {
	const input = `{"big":123456789012345678901234567890,"exact":0.10000000000000000001,"s":"a\u0000😀<","list":[],"o":{"k":null}}`
	for value, want := range map[string]string{
		`${.big}`:                             `123456789012345678901234567890`,
		`${.big + 1}`:                         `123456789012345678901234567891`,
		`${.exact}`:                           `0.10000000000000000001`,
		`n=${.big} ${.o} ${.none | tojson}`:   `"n=123456789012345678901234567890 {\"k\":null} null"`,
		`["${.s}", "${.list}", "${.o}"]`:      `["a\u0000😀<",[],{"k":null}]`,
		`[98765432109876543210987, 1.10]`:     `[98765432109876543210987,1.10]`,
		`[on, no, 2030-01-02, 1_000, 12:30]`:  `["on","no","2030-01-02","1_000","12:30"]`,
		`[010, 0o10, 0xff, +1, .5, 5., -1e3]`: `[10,8,255,1,0.5,5,-1e3]`,
		`[~, True, "true", !!str 1, "", {}]`:  `[null,true,"true","1","",{}]`,
		`{1: a, z: b, "${.big % 7}k": c}`:     `{"1":"a","z":"b","0k":"c"}`,
		`'${ {a: "}"} }'`:                     `{"a":"}"}`,
		`${"${"}x}`:                           `"${x}"`,
		`${.list[]}`:                          `null`,
		`[a?, http://h/?q=1, "??"]`:           `["a?","http://h/?q=1","??"]`,
		`${$error}`:                           `null`,
		">\n        ${.big\n        % 10}":    `0`,
	} {
		run(t, Options{}, input, "output: ${.v}\n"+oneNode("set:", "  v: "+value)).wantOutput(want)
	}
}

func TestSetFromOneExpression(t *testing.T) {
	graph := "merge: {n: sum}\n" + oneNode("set: ${.patch}")
	run(t, Options{}, `{"n":1,"patch":{"n":2,"a":[]}}`, graph).wantOutput(`{"a":[],"n":3,"patch":{"n":2,"a":[]}}`)
	run(t, Options{}, `{"patch":3}`, graph).wantFailure(failure.Invalid, "set takes an object, not a number")
}

func TestExpressionsThatFail(t *testing.T) {
	j := run(t, Options{}, `{"a":"private"}`, oneNode("set:", "  v: ${.a + 1}")).wantFailure(failure.Invalid, "${.a + 1} at g0.yaml:6 failed")
	if strings.Contains(j.Failure.Message, "private") || !strings.Contains(j.Failure.Detail, "cannot add") {
		t.Errorf("jq's error belongs in the detail alone: %+v", j.Failure)
	}
	run(t, Options{}, `{}`, oneNode("route: [{if: '${until(false; .)}', to: end}]")).wantFailure(failure.Structural, "did not end within")
	run(t, Options{}, `{}`, oneNode("each: ${.items}")).wantFailure(failure.Invalid, "each takes a list, but ${.items} at g0.yaml:5 is null")
}

func TestRoutes(t *testing.T) {
	graph := oneNode("route: {if: '${.go}', to: [a, end]}", "next: end") + "  a: {set: {went: true}}\n"
	run(t, Options{}, `{"go":true}`, graph).wantOutput(`{"go":true,"went":true}`)
	run(t, Options{}, `{}`, graph).wantOutput(`{}`)
	run(t, Options{}, `{"go":"yes"}`, graph).wantFailure(failure.Structural, "is a string, not a boolean")
	run(t, Options{}, `{}`, oneNode("route: [{if: false, to: end}]")).wantFailure(failure.Structural, "no route matches")
}

func TestLimits(t *testing.T) {
	for limits, want := range map[string]string{"steps: 3": "3 steps", "visits: 2": "2 visits"} {
		run(t, Options{}, `{}`, "limits: {"+limits+"}\n"+oneNode("next: n")).wantFailure(failure.Structural, want)
	}
	run(t, Options{}, `{}`, "limits: {depth: 2}\n"+oneNode("graph: g")).wantFailure(failure.Structural, "depth limit of 2")
	run(t, Options{}, `{}`, "limits: {items: 1}\n"+oneNode("each: [1, 2]")).wantFailure(failure.Structural, "it has 2 items")
	run(t, Options{}, `{}`, "limits: {retries: 2}\n"+oneNode("fail: {class: transient}")).wantFailure(failure.Expired, "budget of 2")
	run(t, Options{}, `{}`, "limits: {time: 1h}\n"+oneNode("sleep: 2h")).wantFailure(failure.Expired, "deadline")
}

func TestRetryPolicies(t *testing.T) {
	const s = time.Second
	for _, c := range []struct {
		graph, node, class string
		want               []time.Duration
	}{
		{"{attempts: 4, backoff: 1s, max_backoff: 3s, jitter: 0}", "{}", "transient", []time.Duration{s, 2 * s, 3 * s}},
		{"{attempts: 9, backoff: 1s, jitter: 0}", "{attempts: 3, factor: 5}", "timeout", []time.Duration{s, 5 * s}},
		{"{backoff: 0s, jitter: 0}", "{attempts: 3, backoff: 2s}", "transient", []time.Duration{2 * s, 4 * s}},
		{"{backoff: 0s}", "{attempts: 60}", "transient", slices.Repeat([]time.Duration{noWait}, 59)},
		{"{jitter: 0}", "{for: 5s}", "transient", []time.Duration{s, 2 * s}},
		{"{jitter: 0, attempts: 2}", "{on: any}", "invalid", []time.Duration{s}},
		{"{jitter: 0, attempts: 2, on: any}", "{on: [auth]}", "invalid", nil},
		{"{jitter: 0, attempts: 2}", "{on: auth, backoff: 1d}", "auth", []time.Duration{24 * time.Hour}},
		{"{}", "{on: []}", "transient", nil},
	} {
		j := run(t, Options{}, `{}`, "retry: "+c.graph+"\n"+oneNode("fail: {class: "+c.class+"}", "retry: "+c.node))
		if !slices.Equal(j.waits(), c.want) {
			t.Errorf("graph %s, node %s: waited %v; want %v", c.graph, c.node, j.waits(), c.want)
		}
	}
}

func TestHandlers(t *testing.T) {
	p := serve(t, func(w http.ResponseWriter, _ *http.Request, _ int) { http.Error(w, "raw", http.StatusNotFound) })
	run(t, p.options(), `{}`, oneNode("http: ${env.API}", "on_error: [{on: [auth], to: end}, {on: invalid, to: h}]")+"  h: {set: {e: '${$error}'}}").
		wantOutput(`{"e":{"class":"invalid","message":"node \"n\" failed after 1 attempt: HTTP 404","node":"n","status":404,"uncertain":false}}`)
	run(t, Options{}, `{}`, oneNode("fail: oops", "on_error: end", "next: a")+"  a: {set: {a: 1}}").wantOutput(`{}`)
	run(t, Options{}, `{}`, oneNode("fail: {class: auth}", "on_error: end")).wantFailure(failure.Auth, "")
	run(t, Options{}, `{}`, "on_error: h\n"+oneNode("fail: {class: invalid}")+"  h: {fail: {class: '${$error.class}', message: 'undid ${$error.node}'}}").
		wantFailure(failure.Invalid, "undid n")
}

func TestToleratedItems(t *testing.T) {
	graph := "merge: {ok: append, bad: merge}\n" + oneNode("each: ${.in}", "parallel: 1", "tolerate: 1",
		"set: {ok: ['${10 / $item}']}", "on_item_error: {bad: {'${$index}': '${$error.class} ${$item}'}}")
	run(t, Options{}, `{"in":[5,0,2]}`, graph).wantOutput(`{"bad":{"1":"invalid 0"},"in":[5,0,2],"ok":[2,5]}`)
	run(t, Options{}, `{"in":[0,0]}`, graph).wantFailure(failure.Invalid, "failed")
}

func TestQuestions(t *testing.T) {
	graph := oneNode("ask: {question: Sure?, schema: {type: boolean}, expires: 1h, default: false}", "set: {a: '${$result}'}")
	j := run(t, Options{}, `{}`, graph)
	if q := j.answer(`"maybe"`).question(); string(q.Schema) != `{"type":"boolean"}` || !q.Expires.Equal(epoch.Add(time.Hour)) {
		t.Errorf("asked %+v", q)
	}
	j.now = j.Until
	j.resume().wantOutput(`{"a":false}`)
}

func TestSleep(t *testing.T) {
	for length, want := range map[string]time.Duration{"1d12h": 36 * time.Hour, "${.n}m": 2 * time.Minute, "${.at}": time.Hour, "0s": 0} {
		j := run(t, Options{}, `{"n":2,"at":"2030-01-01T02:00:00+01:00"}`, oneNode("sleep: "+length))
		if j.Status != engine.Succeeded || j.now.Sub(epoch) != want {
			t.Errorf("%s: slept %s, %v", length, j.now.Sub(epoch), j.Err)
		}
	}
	run(t, Options{}, `{"n":2}`, oneNode("sleep: ${.n}")).wantFailure(failure.Invalid, "sleep takes a duration")
}

func TestFreshStart(t *testing.T) {
	graph := "fresh_start: {attempts: 3, input: {n: '${.n + 1}'}}\n" + oneNode("route: [{if: '${.n < 2}', to: stuck}, {to: end}]") + "  stuck: {fail: {class: wedged}}"
	run(t, Options{}, `{"n":0,"junk":1}`, graph).wantOutput(`{"n":2}`)
	run(t, Options{}, `{"n":-1}`, graph).wantFailure(failure.Wedged, "")
}

func TestAFreshSubgraphBeginsAgain(t *testing.T) {
	for fresh, want := range map[string][]string{"false": {"GET /a", "GET /b", "GET /b"}, "true": {"GET /a", "GET /b", "GET /a", "GET /b"}} {
		p := serve(t, func(w http.ResponseWriter, _ *http.Request, call int) {
			if call == 2 {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		})
		run(t, p.options(), `{"x":1}`, oneNode("graph: child", "fresh: "+fresh, "set: {child: '${$result}'}"),
			`{name: child, start: a, retry: {attempts: 1}, nodes: {a: {http: "${env.API}/a", next: b}, b: {http: "${env.API}/b"}}}`).
			wantOutput(`{"child":{"x":1},"x":1}`)
		p.wantCalls(t, want...)
	}
}

func TestInputSchema(t *testing.T) {
	graph := "input_schema: {required: [id], properties: {id: {type: integer}}}\n" + oneNode("{}")
	run(t, Options{}, `{"id":1}`, graph).wantOutput(`{"id":1}`)
	run(t, Options{}, `{"id":"1"}`, graph).wantFailure(failure.Invalid, "at /id: got string, want integer")
}

func TestWhatTheEngineIsTold(t *testing.T) {
	graphs := load(t, Options{}, "version: 2\ndependencies: {bank: {breaker: {failures: 3}, concurrency: 4, rate: 5/10s, per: '${.tenant}'}}\n"+
		oneNode("http: http://bank.invalid", "was: [a, b]", "uses: bank"), oneNode("uses: bank", "graph: g"))
	g, n, d := graphs[0], graphs[0].Nodes[0], graphs[0].Dependencies["bank"]
	if got := fmt.Sprint(g.Version, n.Was, n.Timeout, d.Failures, d.Cooldown, d.Concurrency, d.Rate, d.RatePer); got != "2 [a b] 5m0s 3 30s 4 5 10s" {
		t.Error(got)
	}
	state, _ := graph.ParseState([]byte(`{"tenant":"acme"}`))
	if per, err := d.Per(t.Context(), &graph.Try{View: graph.View{State: state}, Index: -1}); per != "acme" {
		t.Errorf("per is %q, %v", per, err)
	}
	if caller := graphs[1].Nodes[0]; graphs[1].Dependencies["bank"] != d || caller.Subgraph != "g" || caller.Timeout != 0 {
		t.Errorf("the second graph has %+v and %+v", graphs[1].Dependencies, caller)
	}
}

func TestAKindFromOutside(t *testing.T) {
	p := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) { fmt.Fprint(w, r.URL.Path) })
	o := env{"API": p.URL, "KEY": "sk-secret"}.options()
	o.Kinds = map[string]Kind{"agent": func(c *Compiler, spec *yaml.Node, _ *graph.Node) Action {
		f := c.Fields(spec, "agent", "key", "http", "effect")
		key, tool := c.Setting(f.Get("key")), c.With("$args").HTTP(f.Need("http"), f.Get("effect"))
		return func(ctx context.Context, s *Scope) (json.RawMessage, error) {
			if key != "" {
				return nil, failure.Mark(failure.Auth, errors.New("bad key "+key))
			}
			if _, err := tool(ctx, s.With("$args", []byte(`{"id":1}`)), "first"); err != nil {
				return nil, err
			}
			return tool(ctx, s.With("$args", []byte(`{"id":2}`)), "second")
		}
	}}
	run(t, o, `{}`, oneNode(`agent: {http: {method: POST, url: "${env.API}/${$args.id}"}, effect: keyed}`, "set: {r: '${$result}'}")).wantOutput(`{"r":"/2"}`)
	if calls := p.wantCalls(t, "POST /1", "POST /2"); calls[0].header.Get(keyHeader) == calls[1].header.Get(keyHeader) {
		t.Error("two calls share a key")
	}
	j := run(t, o, `{}`, oneNode(`agent: {key: "${env.KEY}", http: "${env.API}"}`)).wantFailure(failure.Auth, "")
	if !strings.HasSuffix(j.Failure.Detail, "bad key ${env.KEY}") {
		t.Error(j.Failure.Detail)
	}
}

func TestMergeRules(t *testing.T) {
	const branches = `
name: g
start: [a, b]
nodes:
  a: {set: {list: [1], n: 0.1, o: {a: 1}}}
  b: {set: {list: [2, 3], n: 0.2, o: {b: 2}}}
`
	run(t, Options{}, `{"list":[0],"n":99999999999999999999,"o":{"a":0,"z":0}}`, "merge: {list: append, n: sum, o: merge}"+branches).
		wantOutput(`{"list":[0,1,2,3],"n":99999999999999999999.3,"o":{"a":1,"b":2,"z":0}}`)
	run(t, Options{}, `{}`, "merge: {list: append, o: merge}"+branches).wantFailure(failure.Structural, `"n"`)
}

func TestAJoinRunsOnceAfterUnevenBranches(t *testing.T) {
	const graph = `
name: g
start: [short, long]
merge: {joined: append}
output: ${.joined}
nodes:
  short: {next: close}
  long: {route: [{if: "${.far}", to: longer}, {to: end}]}
  longer: {set: {late: true}, next: close}
  close: {join: true, set: {joined: ["${.late}"]}}
`
	run(t, Options{}, `{"far":true}`, graph).wantOutput(`[true]`)
	run(t, Options{}, `{}`, graph).wantOutput(`[null]`)
}

func TestParallelBoundsAFanOut(t *testing.T) {
	var running atomic.Int32
	three := make(chan struct{})
	p := serve(t, func(w http.ResponseWriter, r *http.Request, call int) {
		if running.Add(1) > 3 {
			t.Error("more than three calls at once")
		}
		if call == 3 {
			close(three)
		}
		<-three
		running.Add(-1)
		fmt.Fprint(w, r.URL.Path[1:])
	})
	run(t, p.options(), `{}`, "merge: {out: append}\n"+oneNode("each: ${[range(9)]}", "parallel: 3", "http: ${env.API}/${$item}", "set: {out: ['${$result}']}")).
		wantOutput(`{"out":[0,1,2,3,4,5,6,7,8]}`)
}

func TestItemsKeepTheirText(t *testing.T) {
	const items = `[12345678901234567890.10,"a\"]",{"z":[],"a":null},null,[[]],true]`
	graph := "merge: {out: append}\noutput: ${.out}\n" + oneNode("each: ${.in}", "set: {out: ['${$item}']}")
	run(t, Options{}, `{"in":`+items+`}`, graph).wantOutput(items)
	run(t, Options{}, `{"in":[],"out":[]}`, graph).wantOutput(`[]`)
}

func TestAHandlerAndAnEffectThatMayHaveHappened(t *testing.T) {
	p := serve(t, func(w http.ResponseWriter, _ *http.Request, _ int) { w.WriteHeader(http.StatusBadGateway) })
	graph := func(effect, handler string) string {
		return oneNode("http: {method: POST, url: '${env.API}'}", "effect: "+effect, "retry: {attempts: 2}", "on_error: "+handler) +
			"  h: {set: {e: '${$error.status} ${$error.uncertain}'}}"
	}
	run(t, p.options(), `{}`, graph("keyed", "h")).wantFailure(failure.Transient, "HTTP 502")
	run(t, p.options(), `{}`, graph("keyed", "{on: transient, to: h}")).wantOutput(`{"e":"502 true"}`)
	run(t, p.options(), `{}`, graph("repeatable", "h")).wantOutput(`{"e":"502 false"}`)
	run(t, p.options(), `{}`, graph("at_most_once", "{on: transient, to: h}")).wantFailure(failure.InDoubt, "")
	for _, class := range []failure.Class{failure.Auth, failure.Quota} {
		fails := "fail: {class: " + string(class) + "}"
		run(t, Options{}, `{}`, oneNode(fails, "on_error: end")).wantFailure(class, "")
		run(t, Options{}, `{}`, oneNode(fails, "on_error: {on: [auth, quota], to: end}")).wantOutput(`{}`)
	}
}

func TestAQuestionIsAskedOnEachVisit(t *testing.T) {
	j := run(t, Options{}, `{}`, "merge: {got: append}\n"+oneNode("ask: More?", "set: {got: ['${$result}']}", "route: [{if: '${.got[-1]}', to: n}, {to: end}]"))
	j.answer("true").answer("true").answer("false").wantOutput(`{"got":[true,true,false]}`)

	j = run(t, Options{}, `{}`, oneNode("ask: {question: Sure?, expires: 1h}"))
	j.now = j.Until
	j.resume().wantFailure(failure.Expired, "nobody answered")
}

func TestAJobOutlivesARenaming(t *testing.T) {
	p := serve(t, func(w http.ResponseWriter, _ *http.Request, call int) {
		if call == 1 {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	const call = `http: {method: POST, url: "${env.API}"}, effect: keyed`
	j := run(t, p.options(), `{}`, `{name: g, start: pay, nodes: {pay: {`+call+`}}}`).wantFailure(failure.Auth, "")
	j.graphs = load(t, p.options(), `{name: g, start: charge, nodes: {charge: {was: [pay], `+call+`}}}`)
	j.replay().wantOutput(`{}`)
	if keys := p.keys(); len(keys) != 2 || keys[0] != keys[1] {
		t.Errorf("keys: %q", keys)
	}
}

func TestAJobKeepsItsVersion(t *testing.T) {
	parent := oneNode("graph: child", "set: ${$result}")
	child := func(version string) string {
		return `{name: child, version: ` + version + `, start: a, nodes: {a: {ask: Go?, set: {v: ` + version + `}}}}`
	}
	j := run(t, Options{}, `{}`, parent, child("1"))
	j.graphs = load(t, Options{}, parent, child("2"), child("1"))
	j.answer("true").wantOutput(`{"v":1}`)
	start(t, j.graphs, `{}`).answer("true").wantOutput(`{"v":2}`)
}

func TestWritesThatTheMergeRulesWillRefuseGetAWarning(t *testing.T) {
	for node, want := range map[string]string{
		`each: "${.in}", set: {last: 1}`:                                        `every item writes "last"`,
		`next: [b, c]}, b: {set: {x: 1}}, c: {set: {x: 2}`:                      `"b" and "c" run side by side and both write "x"`,
		`route: [{to: [b, c]}]}, b: {set: {x: 1}}, c: {set: {x: 2}`:             `both write "x"`,
		`next: [b, c]}, b: {set: {x: 1, n: 1}}, c: {set: {y: 2, n: 1}`:          "",
		`next: [b, c]}, b: {set: {x: 1}, next: c}, c: {join: true, set: {x: 2}`: "",
		`set: {list: 1}`: "takes a list",
		`set: {n: [1]}`:  "takes a number",
		`set: {o: text}`: "takes a mapping",
		`each: [1], set: {list: "${.a}", n: 1, o: null}`: "",
	} {
		var got string
		load(t, Options{Warn: func(e *Error) { got += e.Problem }}, `{name: g, start: a, merge: {list: append, n: sum, o: merge}, nodes: {a: {`+node+`}}}`)
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: warned %q; want %q", node, got, want)
		}
	}
}
