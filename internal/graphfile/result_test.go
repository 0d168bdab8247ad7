package graphfile

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"

	"github.com/cairn/cairn/failure"
)

// answers replies with a body, and headers as "Name: value".
func answers(t *testing.T, status int, body string, headers ...string) *provider {
	return serve(t, func(w http.ResponseWriter, _ *http.Request, _ int) {
		for _, header := range headers {
			if name, value, _ := strings.Cut(header, ": "); value != "" {
				w.Header().Add(name, value)
			}
		}
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	})
}

func fetching(more, value string) string {
	return "output: ${.r}\n" + oneNode(`http: {url: "${env.API}/a/b", `+more+`}`, "set: {r: '${"+value+"}'}", "retry: {attempts: 2}")
}

func TestABodyIsReadAsItIsDeclared(t *testing.T) {
	const latin = "text/plain; charset=iso-8859-1"
	for _, c := range []struct{ kind, body, form, want string }{
		{"application/json", `{"id": 12345678901234567890}`, "", `{"id":12345678901234567890}`},
		{"Application/Problem+JSON; charset=UTF-8", "\ufeff[1]", "", `[1]`},
		{"application/json; charset=iso-8859-1", "\"\xe9\"", "", `"é"`},
		{"application/json", "", "", `null`},
		{latin, "Caf\xe9 M\xfcller", "", `"Café Müller"`},
		{`text/csv; charset="Shift_JIS"`, "\x93\xfa\x96\x7b", "", `"日本"`},
		{"text/plain; charset=utf-16", "\xfe\xff\x00\xe9", "", `"é"`},
		{"text/plain; charset=utf-16le", "\xfd\xff", "", "\"\ufffd\""},
		{"text/plain", "1e5", "", `"1e5"`},
		{"text/plain", `{"a": 1}`, "", `"{\"a\": 1}"`},
		{"text/plain", `{"a": 1}`, "json", `{"a":1}`},
		{"application/xml", "<a/>", "", `"<a/>"`},
		{"application/x-ndjson", "1\n2\n", "", `"1\n2\n"`},
		{"application/json", `[NaN]`, "text", `"[NaN]"`},
		{latin, "\xe9", "bytes", `"6Q=="`},
		{"application/pdf", "", "bytes", `""`},
		{"", `[1]`, "", `[1]`},
		{"", "done", "", `"done"`},

		{"application/json", `[{"id":1,"score":NaN}]`, "", "is not valid JSON"},
		{"application/json", `{"a":1}{"a":2}`, "", "is not valid JSON"},
		{"", `{"cut": `, "", "is not valid JSON"},
		{"text/html", "<p>", "json", `is not valid JSON (its type is "text/html")`},
		{"application/pdf", "%PDF-1.7", "", `has the type "application/pdf"`},
		{"text/plain", "Caf\xe9", "", `is not text in the charset "utf-8"`},
		{"text/plain; charset=us-ascii", "Caf\xe9", "text", `is not text in the charset "us-ascii"`},
		{"text/plain; charset=shift_jis", "\x93", "", `is not text in the charset "shift_jis"`},
		{"text/plain; charset=utf-16le", "a\x00\x00\xd8", "", `is not text in the charset "utf-16le"`},
		{"text/plain; charset=utf-16", "\x00h", "", "is in UTF-16 with no byte-order mark"},
		{"text/plain; charset=klingon", "a", "", `has the charset "klingon"`},
	} {
		t.Run(c.kind+" "+c.form, func(t *testing.T) {
			if c.form != "" {
				c.form = "response: " + c.form
			}
			j := run(t, answers(t, 200, c.body, "Content-Type: "+c.kind).options(), `{}`, fetching(c.form, "$result"))
			if strings.HasPrefix(c.want, "is ") || strings.HasPrefix(c.want, "has ") {
				j.wantFailure(failure.Invalid, c.want).wantFailure(failure.Invalid, "response:")
			} else {
				j.wantOutput(c.want)
			}
		})
	}
}

func TestAGraphThatIndexesAResultAsksForJSON(t *testing.T) {
	o := answers(t, 200, `[{"id": 7}]`, "Content-Type: text/plain").options()
	for value, want := range map[string]string{`$result[0].id`: `7`, `$result | map(.id)`: `[7]`, `$result[:2]`: `"[{"`, `[$result[]?.id]`: `[7]`} {
		run(t, o, `{}`, fetching("", value)).wantOutput(want)
	}
	run(t, o, `{}`, "output: ${.id}\n"+oneNode("http: ${env.API}", "set: {all: '${$result}'}", "next: m")+"  m: {each: '${.all}', set: {id: '${$item.id}'}}").wantOutput(`7`)
	o = answers(t, 200, `{"id": 7}`, "Content-Type: text/plain").options()
	run(t, o, `{}`, "output: ${.order.id}\n"+oneNode("http: ${env.API}", "set: {order: '${$result}'}")).wantOutput(`7`)
}

func TestContentEncodings(t *testing.T) {
	pack := func(text string, open func(io.Writer) io.WriteCloser) string {
		var out bytes.Buffer
		w := open(&out)
		_, _ = io.WriteString(w, text)
		_ = w.Close()
		return out.String()
	}
	gz := func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }
	br := func(w io.Writer) io.WriteCloser { return brotli.NewWriter(w) }
	fetch := func(coding, body, more string) *job {
		return run(t, answers(t, 200, body, "Content-Encoding: "+coding).options(), `{}`, fetching(more, "$result"))
	}
	for coding, body := range map[string]string{
		"gzip": pack("[1]", gz), "br": pack("[1]", br), "gzip, br": pack(pack("[1]", gz), br),
		"deflate": pack("[1]", func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) }),
		"zstd":    pack("[1]", func(w io.Writer) io.WriteCloser { z, _ := zstd.NewWriter(w); return z }),
	} {
		fetch(coding, body, "headers: {Accept-Encoding: '"+coding+"'}").wantOutput(`[1]`)
		fetch(coding, body, "response: bytes").wantOutput(`"WzFd"`)
		fetch(coding, body[:len(body)-1], "response: bytes").wantFailure(failure.Invalid, "is not in the encoding")
	}
	fetch("compress", "x", "").wantFailure(failure.Invalid, `unknown encoding "compress"; response: bytes`)
	fetch("UTF-8", "x", "response: bytes").wantOutput(`"eA=="`)
	fetch("gzip", pack(strings.Repeat("0", 17<<20), gz), "response: bytes").wantFailure(failure.Invalid, "is over 16777216 bytes")

	decline := answers(t, 402, pack(`{"error":{"type":"card_error"}}`, gz), "Content-Encoding: gzip")
	run(t, decline.options(), `{}`, fetching("", "$result")).wantFailure(failure.Invalid, "402")
}

func TestAFileIsCopiedByteForByte(t *testing.T) {
	var file []byte
	for b := range 512 {
		file = append(file, byte(b))
	}
	for _, content := range []string{string(file), "\ufeff{ }", ""} {
		p := answers(t, 200, content, "Content-Type: text/plain; charset=iso-8859-1")
		run(t, p.options(), `{}`, "output: 1\n"+oneNode(`http: {url: "${env.API}", response: bytes}`, "set: {file: '${$result}'}", "next: m")+
			"  m: {http: {method: PUT, url: '${env.API}', bytes: '${.file}'}, effect: keyed}").wantOutput("1")
		if put := p.wantCalls(t, "GET /", "PUT /")[1]; put.body != content || put.header.Get("Content-Type") != "application/octet-stream" {
			t.Errorf("sent %+v", put)
		}
	}
}

func TestNothingIsSentAltered(t *testing.T) {
	const input = `{"binary":"/wA=","cut":{"a":"\ud83d","b":"\ud83d\ude00"},"name":"é€"}`
	send := func(p *provider, spec string) *job {
		return run(t, p.options(), input, oneNode(`http: {method: PUT, url: "${env.API}", `+spec+`}`, "effect: keyed"))
	}
	p := serve(t, nil)
	for spec, want := range map[string]string{
		`text: "Summarize: ${.mesage}"`: "${.mesage} at g0.yaml:5 is null", `body: {a: "Hi ${.none}"}`: "is null", `bytes: "${.none}"`: "is null",
		`query: {q: "a ${.none}"}`: "is null", `body: '${"Hi \(.none)"}'`: "puts null into text",
		`text: "${.binary | @base64d}"`: "not UTF-8", `body: ["${.binary | @base64d}"]`: "not UTF-8", `bytes: "${.name}"`: "bytes takes base64",
		`body: "${.none}"`: "where a body is needed", `form: "${.none}"`: "where a body is needed", `text: "${.binary | @base64d | tojson}"`: "failed",
		`text: "${.name}", headers: {Content-Type: "text/csv; charset=iso-8859-1"}`: "cannot be sent", `text: "é", headers: {Content-Type: "text/csv; charset=us-ascii"}`: "cannot be sent",
		`body: "${.cut.a}"`: "not UTF-8", `form: "${.cut}"`: "not UTF-8", `text: "${.cut}"`: "not UTF-8",
		`text: "${.cut.b}", headers: {Content-Type: "text/csv; charset=latin1"}`: `cannot be sent in the charset "latin1"`,
	} {
		send(p, spec).wantFailure(failure.Invalid, want)
	}
	p.wantCalls(t)
	for spec, want := range map[string]string{
		`body: {a: "${.none}", b: "${.cut.b}"}`: `{"a":null,"b":"😀"}`, `body: "${.cut}"`: `{"a":"\ud83d","b":"\ud83d\ude00"}`,
		`text: "${.name}", headers: {Content-Type: "text/csv; charset=iso-8859-15"}`: "\xe9\xa4",
		`text: "${.binary | @base64d}", headers: {Content-Type: image/png}`:          "\xff\x00",
	} {
		p := serve(t, nil)
		if send(p, spec); p.wantCalls(t, "PUT /")[0].body != want {
			t.Errorf("%s sent %q", spec, p.calls()[0].body)
		}
	}
}

func TestAReplyThatCannotBeReadIsNotAskedForAgain(t *testing.T) {
	for _, effect := range []string{"keyed", "at_most_once"} {
		p := answers(t, 201, "%PDF\xff", "Content-Type: application/pdf")
		graph := func(more, set string) string {
			return "on_error: undo\n" + oneNode(`http: {method: POST, url: "${env.API}", `+more+`}`, "effect: "+effect, "set: {r: '${"+set+"}'}") + "  undo: {}"
		}
		j := run(t, p.options(), `{}`, graph("", "$result")).wantFailure(failure.Invalid, "response: bytes")
		j.graphs = load(t, p.options(), graph("response: bytes", "[$result, $response.status]"))
		j.replay().wantOutput(`{"r":["JVBERv8=",201]}`)
		p.wantCalls(t, "POST /")

		// Nothing is lost of a body that nobody reads.
		run(t, p.options(), `{}`, graph("", "$response.status")).wantOutput(`{"r":201}`)
	}
}

func TestStatedStatuses(t *testing.T) {
	page := answers(t, 404, "<p>gone", "Content-Type: text/html").options()
	run(t, page, `{}`, fetching("statuses: {404: ok}, response: json", `if $response.status == 404 then $result else $result.id end`)).wantOutput(`"<p>gone"`)
	run(t, page, `{}`, fetching("statuses: {4xx: ok, 404: transient}", "1")).wantFailure(failure.Transient, "after 2 attempts: HTTP 404")

	moved := answers(t, 302, "", "Location: ../c?x=1")
	run(t, moved.options(), `{}`, fetching("statuses: {302: ok}", "$response.location")).wantOutput(`"` + moved.URL + `/c?x=1"`)

	for _, c := range []struct {
		status          int
		meaning, effect string
		calls           int
		want            string // the output, or the class
	}{
		{402, "invalid", "keyed", 1, `"invalid"`},
		{409, "invalid", "keyed", 1, `"invalid"`},
		{409, "ok", "keyed", 1, `null`},
		{500, "invalid", "at_most_once", 1, `"invalid"`},
		{404, "transient", "at_most_once", 2, `"transient"`},
		{503, "transient", "at_most_once", 1, "in_doubt"},
		{202, "rate_limited", "at_most_once", 1, "in_doubt"},
	} {
		p := answers(t, c.status, "")
		j := run(t, p.options(), `{}`, "output: ${.class}\n"+oneNode(fmt.Sprintf(`http: {method: POST, url: "${env.API}", statuses: {%d: %s}}`, c.status, c.meaning),
			"effect: "+c.effect, "retry: {attempts: 2}", "on_error: m")+"  m: {set: {class: '${$error.class}'}}")
		if c.want == "in_doubt" {
			j.wantFailure(failure.InDoubt, "")
		} else {
			j.wantOutput(c.want)
		}
		if len(p.calls()) != c.calls {
			t.Errorf("%+v: %d calls", c, len(p.calls()))
		}
	}
}

func TestAStated409AfterALostReplyIsNoDecline(t *testing.T) {
	p := serve(t, func(w http.ResponseWriter, _ *http.Request, call int) {
		if call == 1 {
			hangUp()
		}
		w.WriteHeader(http.StatusConflict)
	})
	run(t, p.options(), `{}`, oneNode(`http: {method: POST, url: "${env.API}", statuses: {409: invalid}}`, "effect: keyed", "on_error: end")).wantFailure(failure.InDoubt, "")
}

func TestNoRangeSettlesAnOpenCall(t *testing.T) {
	for _, status := range []int{409, 429, 403} {
		p := serve(t, func(w http.ResponseWriter, _ *http.Request, call int) {
			if w.Header().Set("Retry-After", "1"); call == 1 {
				hangUp()
			} else if call == 2 {
				w.WriteHeader(status)
			}
		})
		run(t, p.options(), `{}`, oneNode(`http: {method: POST, url: "${env.API}", statuses: {4xx: ok}}`, "effect: keyed", "set: {s: '${$response.status}'}")).wantOutput(`{"s":200}`)
	}
}

func TestARecordIsNotReadAsWhatItIsNot(t *testing.T) {
	p := answers(t, 402, `{}`, "Location: /x")
	graph := func(more, set string) string {
		return oneNode(`http: {method: POST, url: "${env.API}", `+more+`}`, "effect: keyed", "set: {r: '${"+set+"}'}")
	}
	j := run(t, p.options(), `{}`, graph("statuses: {402: ok}", "$response.status | error")).wantFailure(failure.Invalid, "failed")
	j.graphs = load(t, p.options(), graph("", "true"))
	j.replay().wantFailure(failure.Invalid, "on record with the status 402")
	j.graphs = load(t, p.options(), graph("statuses: {402: ok}", "$response.location"))
	j.replay().wantFailure(failure.Invalid, "without its reply's headers")
	p.wantCalls(t, "POST /")
}

func TestAReconcileThatAnswersWithAPageProvesNothing(t *testing.T) {
	for kind, set := range map[string]string{"text/html": "true", "text/plain": "$result.id"} {
		p := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
			if r.Method == http.MethodPost {
				hangUp()
			}
			w.Header().Set("Content-Type", kind)
			fmt.Fprint(w, "Sign in")
		})
		run(t, p.options(), `{}`, oneNode(`http: {method: POST, url: "${env.API}"}`, `effect: {reconcile: {url: "${env.API}"}}`, "set: {paid: '${"+set+"}'}")).wantFailure(failure.InDoubt, "")
	}
}

func TestTheResponse(t *testing.T) {
	p := answers(t, 202, "", "ETag: \"a\"", "X-Many: 1", "X-Many: 2", "X-Name: M\xfcller",
		`Link: </o>; rel=next; anchor="/other"`, `Link: </p?ids=1,2>; title="a, b; rel=last"; rel="NEXT prefetch", <http://other.test/z>;rel=last`, "Link: <x>; rel=next")
	run(t, p.options(), `{}`, fetching("", `$response | [.status, .headers.etag, .headers["x-many"], .headers["x-name"], .links.next, .links.last, .links.prev, .location]`)).
		wantOutput(`[202,"\"a\"","1, 2","Müller","` + p.URL + `/p?ids=1,2","http://other.test/z",null,null]`)
}

func TestAReconciledCallHasThatResponse(t *testing.T) {
	p := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
		if r.Method == http.MethodPost {
			hangUp()
		}
		w.Header().Set("Content-Type", "text/plain; charset=latin1")
		w.WriteHeader(http.StatusGone)
		fmt.Fprint(w, "\xe9")
	})
	run(t, p.options(), `{}`, oneNode(`http: {method: POST, url: "${env.API}"}`, `effect: {reconcile: {url: "${env.API}/${$key}", statuses: {410: ok}}}`,
		"set: {r: ['${$result}', '${$response.status}']}")).wantOutput(`{"r":["é",410]}`)
}

func TestWhatMayBeNullIsNoMistake(t *testing.T) {
	const closed = "input_schema: {additionalProperties: false, properties: {a: {}, o: {additionalProperties: false}}}\n"
	for _, file := range []string{
		closed + oneNode("set: {b: '${[.a.x, .b, (.a | .y), (.a | map(.z))]}'}"),
		closed + oneNode("set: {o: '${.o.written}'}"),
		closed + oneNode("set: '${{(.a): .any}}'"),
		closed + "dependencies: {d: {per: '${.tenant}'}}\n" + oneNode(),
		"input_schema: {additionalProperties: false, patternProperties: {x: {}}}\n" + oneNode("set: {b: '${.x1}'}"),
		"input_schema: {unevaluatedProperties: false, allOf: [{properties: {x: {}}}]}\n" + oneNode("set: {b: '${.x}'}"),
		"fresh_start: {attempts: 2, input: {e: '${$error}'}}\n" + oneNode("each: [1]", "tolerate: 1", "on_item_error: {e: '${$error}'}"),
		"on_error: m\n" + oneNode() + "  m: {route: [{if: '${$error.uncertain}', to: o}]}\n  o: {fail: '${$error.message}'}",
	} {
		load(t, Options{Strict: true}, file)
	}
	var warnings []string
	load(t, Options{Warn: func(e *Error) { warnings = append(warnings, e.Problem) }}, closed+oneNode("set: {b: '${.c // $error}'}"))
	if len(warnings) != 2 {
		t.Errorf("a worker was warned of %q", warnings)
	}
}
