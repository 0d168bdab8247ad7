package commands

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

const testedGraph = `name: order
start: price
nodes:
  price:
    http: ${env.SHOP}/prices/${.item}
    set: {cents: "${$result.cents}"}
    next: charge
  charge:
    http: {method: POST, url: "${env.SHOP}/charges", body: {cents: "${.cents}"}}
    effect: keyed
    undo: refund
    next: check
  check: {ask: {question: "Fine?", expires: 1d, default: true}}
  refund: {http: {method: DELETE, url: "${env.SHOP}/charges/1"}, effect: keyed}
output: {paid: {cents: "${.cents}"}}
`

// withCase is a test file whose only case has its body on line 6.
func withCase(body string) string {
	return "env: {SHOP: https://shop.test}\nstubs: {price: {body: {cents: 9007199254740993}}, charge: {}}\ncases:\n  one:\n    input: {item: tea}\n    " + body + "\n"
}

func TestGraphTestPassesNothingInSilence(t *testing.T) {
	t.Setenv("SHOP", "https://real.test")
	for _, c := range [][2]string{
		{withCase("expect: {output: {paid: {cents: 9007199254740992}}}"), "order.test.yaml:6: output.paid.cents differs\n    want: 9007199254740992\n    got:  9007199254740993\n"},
		{withCase("expect: {output: {paid: {}}}"), ":6: output.paid.cents is not expected\n    got:  9007199254740993"},
		{withCase("expect: {output: {paid: {cents: 9007199254740993, a b: null}}}"), `:6: output.paid["a b"] is missing`},
		{withCase(`expect: {state: {cents: "9007199254740993"}}`), ":6: state.cents differs"},
		{withCase("expect: {path: [price, charge]}"), `got:  ["price","charge","check"]`},
		{withCase("expect: {requests: {charge: {method: PUT}}}"), ":6: requests.charge.method differs"},
		{withCase("expect: {requests: {charge: {headers: {User-Agent: 1}}}}"), ":6: requests.charge.headers.User-Agent differs"},
		{withCase("expect: {requests: {charge: []}}"), ":6: requests.charge differs in number"},
		{withCase("expect: {requests: {refund: {}}}"), `:6: "refund" made no request`},
		{withCase("expect: {requests: {charge: {subject: a}}}"), "requests.charge is an http request, which has no subject"},
		{withCase("expect: {requests: {check: []}}"), `"check" makes no call`},
		{withCase("expect: {requests: {refnd: []}}"), `:6: there is no node "refnd"; did you mean "refund"?`},
		{withCase(`expect: {requests: {"refund[0]": []}}`), `"refund" has no items`},
		{withCase("expect: {failure: {class: invalid}}"), "status differs: the job succeeded"},
		{withCase("expect: {status: failed}"), `"failed" is not a status; did you mean "dead"?`},
		{withCase("expect: {outptt: 1}"), `:6: expect has no key "outptt"; did you mean "output"?`},
		{withCase("expect: {state: {}}"), "state is empty"},
		{withCase("stubs: {charge: {status: 422}}"), `:4: status differs: node "charge" failed after 1 attempt: HTTP 422 (invalid)`},
		{withCase("stubs: {charge: {status: 422}}\n    expect: {failure: {node: price}}"), ":7: failure.node differs"},
		{withCase("stubs: {charge: {status: 422}}\n    expect: {failure: {class: auth}}"), ":7: failure.class differs"},
		{withCase("stubs: {charge: {status: 422}}\n    expect: {failure: {message: closed}}"), ":7: failure.message lacks this part"},
		{withCase("stubs: {charge: {status: 422}}\n    expect: {status: dead, output: 1}"), "only a job that succeeds has an output"},
		{withCase("stubs: {refund: {}}"), `:6: the stub for "refund" is never used in this case`},
		{withCase("stubs: {charge: [{}, {}]}"), `:6: reply 2 of the stub for "charge" is never used`},
		{withCase("stubs: {charge: {}}"), `:2: the stub for "charge" is never used by any case`},
		{withCase("stubs: {chrage: {}}"), `:6: there is no node "chrage"; did you mean "charge"?`},
		{withCase("stubs: {charge: {id: 1}}"), `:6: a reply has no key "id"`},
		{withCase("stubs: {charge: {result: 1}}"), `:6: "charge" makes an http request, whose reply cannot have "result"`},
		{withCase("stubs: {charge: {status: 200, error: timeout}}"), "it can have only one"},
		{withCase("answers: {check: [true, false]}"), `:6: an answer to "check" is never asked for`},
		{withCase("answers: {chek: true}"), `:6: there is no node "chek"`},
		{withCase("signals: [{name: paid}]"), `:6: no wait took the signal "paid"`},
		{withCase("signals: [{name: paid, after: price}]"), `:6: no wait took the signal "paid"`},
		{withCase("signals: [{name: paid}]\n    expect: {unread: []}"), ":7: unread differs"},
		{withCase("expect: {unread: [paid]}"), ":6: unread differs"},
		{withCase("signals: [{name: paid, after: refund}]\n    expect: {unread: [paid]}"), `:6: the signal "paid" was to be sent after node "refund", which never came`},
		{withCase("stubs: {charge: {status: 204, body: {id: 1}}}"), ":6: \"charge\" makes an http request, and HTTP delivers no body with the status 204"},
		{withCase("stubs: {charge: {status: 304, text: x}}"), "no body with the status 304"},
		{withCase(`stubs: {charge: {headers: {A: "b\nc"}}}`), `:6: no server can send the header "A"`},
		{withCase("stubs: {charge: {text: 茶, headers: {Content-Type: text/plain; charset=iso-8859-1}}}"), `:6: the reply cannot be sent in the charset "iso-8859-1"`},
		{withCase("cancel: {after: 2d}"), ":6: the cancel after 48h0m0s never came"},
		{withCase("cancel: {after: charge}"), ":4: \"refund\" makes a call that has no stub (DELETE https://shop.test/charges/1); add one:\n    stubs:\n      refund: {status: 200, body: {}}"},
		{withCase("env: {SHPO: x}"), ":6: no graph reads env.SHPO"},
		{"cases: {one: }", "a test reads no real environment; give the graph's variables made-up values:\n    env:\n      SHOP: …"},
		{"cases:", "the file has no cases"},
		{"cases: [{name: one}]", "cases is no list"},
		{"graph: order\ncases: {one: }", "there is no graph file order"},
	} {
		inFolder(t, map[string]string{"order.yaml": testedGraph, "order.test.yaml": c[0], "compose.yaml": "services: {}"})
		if out, errs, status := cairnGraph(t, "", "test", "order.yaml"); status != 1 || !strings.Contains(out, c[1]) {
			t.Errorf("%s\ngave status %d, %s%s\nwant %s", c[0], status, out, errs, c[1])
		}
	}
}

func TestGraphTestFindsAndSelectsCases(t *testing.T) {
	inFolder(t, map[string]string{
		"g/order.yaml": testedGraph, "none/order.yaml": testedGraph, "g/.old/order.test.yaml": "",
		"g/tests/a.test.yml": "graph: ../order.yaml\n" + withCase("\n  \"two\\e[2J\":\n    input: {item: tea}\n    expect: {state: {item: pot}}"),
	})
	for _, c := range []struct {
		args   string
		status int
		want   string
	}{
		{"g g/tests/a.test.yml", 1, `a.test.yml: two\x1b[2J` + "\n  g/tests/a.test.yml:10: state.item differs\n    want: \"pot\"\n    got:  \"tea\"\n1 passed, 1 failed\n"},
		{"g --run ^on", 0, "ok    g/tests/a.test.yml: one\n1 passed, 0 failed\n"},
		{"g --run two --json", 1, `"passed":false,"problems":[{"file":"g/tests/a.test.yml","line":10,"problem":"state.item differs","path":"state.item","want":"pot","got":"tea"}]}`},
		{"g --run three", 1, "no case has a name that matches --run three"},
		{"g --run (", 2, "--run takes a regular expression"},
		{"nope --json", 1, `{"file":"nope","passed":false,"problems":[{"file":"nope","problem":"`},
		{"g none", 1, "the folder none has no test file"},
		{"none/order.yaml", 1, "write them in none/order.test.yaml"},
	} {
		out, errs, status := cairnGraph(t, "", append([]string{"test"}, strings.Fields(c.args)...)...)
		if status != c.status || !strings.Contains(out+errs, c.want) {
			t.Errorf("%s gave status %d, %s%s\nwant %d, %s", c.args, status, out, errs, c.status, c.want)
		}
	}
}

func TestASweepOfAGraphFileCanFail(t *testing.T) {
	noUndo, _, _ := strings.Cut(strings.Replace(testedGraph, "    undo: refund\n", "", 1), "  refund:")
	repeated := strings.Replace(noUndo, "keyed", "repeatable", 1)
	for _, c := range []struct{ graph, test, want string }{
		{noUndo, withCase(""), "disturbed runs)\n1 passed"},
		{repeated, withCase(""), `- "charge" sends POST https://shop.test/charges again, with no idempotency key`},
		{repeated, strings.Replace(withCase(""), "charge: {}", "charge: {harmless: true}", 1), "1 passed"},
		{testedGraph, withCase(""), `"refund" makes a call that has no stub (DELETE https://shop.test/charges/1); a cancel or a delay in the sweep leads to it`},
		{strings.Replace(testedGraph, "charges/1", "charges/${.charge}", 1), withCase(""), "it cannot be undone"},
	} {
		inFolder(t, map[string]string{"order.yaml": c.graph, "order.test.yaml": c.test})
		if out, errs, status := cairnGraph(t, "", "test", "."); status != 0 {
			t.Errorf("with no sweep: %s%s", out, errs)
		}
		if out, errs, status := cairnGraph(t, "", "test", ".", "--sweep"); !strings.Contains(out, c.want) || (status == 0) != strings.HasSuffix(c.want, "passed") {
			t.Errorf("status %d, %s%s\nwant %s", status, out, errs, c.want)
		}
	}
}

func TestGraphTestWithAndWithoutASweep(t *testing.T) {
	const (
		get  = `{name: g, start: a, nodes: {a: {http: "https://a.test", set: {r: "${$result}"}}}}`
		wait = `{name: g, start: a, nodes: {a: {wait: {signal: s, expires: 1h, default: 0}, set: {r: "${$result.data}"}}}}`
		saga = `{name: g, start: a, nodes: {a: {http: "https://a.test", effect: keyed, undo: u, next: z}, z: {sleep: 1h}, u: {http: "https://a.test", effect: keyed}}}`
	)
	for _, c := range []struct{ graph, test, want string }{
		{get, `cases: {c: {stubs: {a: {text: é, headers: {Content-Type: text/plain; charset=iso-8859-1}}}, expect: {state: {r: é}}}}`, "1 passed, 0 failed"},
		{get, `cases: {c: {stubs: {a: {body: [é], headers: {Content-Type: application/json; charset=utf-16}}}, expect: {state: {r: [é]}}}}`, "1 passed, 0 failed"},
		{strings.Replace(get, `"https://a.test"`, `{method: HEAD, url: "https://a.test"}`, 1), `cases: {c: {stubs: {a: {body: 1}}}}`, "no body in reply to HEAD"},
		{wait, `cases: {c: {signals: [{name: s, data: 1, after: 61m}], expect: {state: {r: 0}, unread: [s]}}}`, "1 passed, 0 failed"},
		{wait, `cases: {c: {signals: [{name: s, key: z, after: 1m}, {name: s, key: y}], expect: {state: {r: 0}, unread: [s, s]}}}`, "1 passed, 0 failed"},
		{wait, `cases: {c: {signals: [{name: s, after: 59m}], expect: {unread: [s]}}}`, "unread differs"},
		{saga, `{stubs: {u: {}}, cases: {c: {stubs: {a: {}}}}}`, "1 passed, 0 failed"},
		{saga, `{stubs: {u: [{status: 503}, {}]}, cases: {c: {stubs: {a: {}}}}}`, `the stub for "u" is never used by any case`},
	} {
		inFolder(t, map[string]string{"g.yaml": c.graph, "g.test.yaml": c.test})
		for _, sweep := range []string{"--sweep=false", "--sweep"} {
			if out, errs, _ := cairnGraph(t, "", "test", ".", sweep); !strings.Contains(out, c.want) {
				t.Errorf("%s %s\ngave %s%s\nwant %s", c.test, sweep, out, errs, c.want)
			}
		}
	}
}

// The page's first blocks are a graph, its tests, what they print, and what they print once the graph has a mistake.
func TestThePageOnTestingGraphFiles(t *testing.T) {
	page, err := os.ReadFile("../../../docs/testing-graph-files.md")
	if err != nil {
		t.Fatal(err)
	}
	blocks := regexp.MustCompile("(?ms)^```\\w*\n(.*?)^```").FindAllStringSubmatch(strings.ReplaceAll(string(page), "\r\n", "\n"), -1)
	for i, graph := range []string{blocks[0][1], strings.Replace(blocks[0][1], `amount: "${.total}"`, `amount: "${.total / 100}"`, 1)} {
		inFolder(t, map[string]string{"order.yaml": graph, "order.test.yaml": blocks[1][1]})
		command, want, _ := strings.Cut(blocks[2+i][1], "\n")
		if out, errs, status := cairnGraph(t, "", strings.Fields(command)[3:]...); out != want || status != i {
			t.Errorf("%s gave status %d and\n%s%s", command, status, out, errs)
		}
	}
}
