package graphfile

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/engine"
)

func TestAnOrderFromStartToEnd(t *testing.T) {
	p := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
		fmt.Fprint(w, map[string]string{"/prices/tea": `{"cents":300}`, "/prices/pot": `{"cents":60000}`, "/charges": `{"id":"r1"}`}[r.URL.Path])
	})
	j := run(t, p.options(), `{"items":["tea","pot"]}`, `
name: order
start: price
merge: {lines: append, total: sum}
output: {receipt: "${.receipt}", parcel: "${.parcel}", total: "${.total}", done: "${.done}"}
nodes:
  price:
    each: ${.items}
    http: ${env.API}/prices/${$item}
    set: {lines: ["${$index}:${$result.cents}"], total: "${$result.cents}"}
    route:
      - {if: "${.total > 50000}", to: approve}
      - {to: charge}
  approve:
    ask: Charge $${.total / 100}?
    set: {approved: "${$result}"}
    route: [{if: "${.approved}", to: charge}, {to: end}]
  charge:
    http: {method: POST, url: "${env.API}/charges", body: {amount: "${.total}"}}
    effect: keyed
    set: {receipt: "${$result.id}"}
    next: [email, ship]
  email:
    http: {method: POST, url: "${env.API}/send"}
    effect: at_most_once
    next: close
  ship:
    graph: shipping
    input: {lines: "${.lines}"}
    set: {parcel: "${$result.parcel}"}
    next: close
  close:
    join: true
    set: {done: true}
`, `{name: shipping, start: pack, nodes: {pack: {set: {parcel: '${$job.id} ${.lines | join(",")}'}}}}`)
	if text := j.question().Text; text != "Charge $603?" {
		t.Errorf("asked %q", text)
	}
	j.answer("true").wantOutput(`{"receipt":"r1","parcel":"job-1 0:300,1:60000","total":60300,"done":true}`)
	if calls := p.calls(); len(calls) != 4 || calls[2].body != `{"amount":60300}` {
		t.Errorf("calls: %v", calls)
	}
}

func TestValues(t *testing.T) {
	const input = `{"big":123456789012345678901234567890,"exact":0.10000000000000000001,"s":"a\u0000😀<","list":[],"o":{"k":null}}`
	for value, want := range map[string]string{
		`${.big}`:                             `123456789012345678901234567890`,
		`${.big + 1}`:                         `123456789012345678901234567891`,
		`${.exact}`:                           `0.10000000000000000001`,
		`n=${.big} ${.o} ${.none}`:            `"n=123456789012345678901234567890 {\"k\":null} null"`,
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
	state, _ := engine.ParseState([]byte(`{"tenant":"acme"}`))
	if per, err := d.Per(t.Context(), &engine.Try{View: engine.View{State: state}, Index: -1}); per != "acme" {
		t.Errorf("per is %q, %v", per, err)
	}
	if caller := graphs[1].Nodes[0]; graphs[1].Dependencies["bank"] != d || caller.Subgraph != "g" || caller.Timeout != 0 {
		t.Errorf("the second graph has %+v and %+v", graphs[1].Dependencies, caller)
	}
}

func TestAKindFromOutside(t *testing.T) {
	p := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) { fmt.Fprint(w, r.URL.Path) })
	o := env{"API": p.URL, "KEY": "sk-secret"}.options()
	o.Kinds = map[string]Kind{"agent": func(c *Compiler, spec *yaml.Node, _ *engine.Node) Action {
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

func BenchmarkThreeSets(b *testing.B) {
	g := load(b, Options{}, `
name: g
start: a
nodes:
  a: {set: {a: "${.n + 1}"}, next: b}
  b: {set: {b: "${.a * 2}"}, next: c}
  c: {set: {c: "order ${$job.id}: ${.b}"}}`)[0]
	benchmark(b, g, `{"n":1,"item":"tea"}`)
}

func BenchmarkEach(b *testing.B) {
	g := load(b, Options{}, "merge: {out: append}\n"+oneNode("each: ${.in}", "set: {out: ['${$item * .by}']}"))[0]
	for _, items := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(items), func(b *testing.B) { benchmark(b, g, `{"by":2,"in":[1`+strings.Repeat(",1", items-1)+`]}`) })
	}
}

func benchmark(b *testing.B, g *engine.Graph, input string) {
	b.ReportAllocs()
	for b.Loop() {
		if o := engine.Run(b.Context(), g, engine.Job{ID: "job", Input: []byte(input)}, engine.Options{Store: &engine.Memory{}}); o.Status != engine.Succeeded {
			b.Fatal(o.Err)
		}
	}
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "jobs/s")
}
