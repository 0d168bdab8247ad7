package graphfile

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/cairn/cairn/failure"
)

func TestACallThatLosesItsConnectionIsNotSentAgainUnasked(t *testing.T) {
	for call, want := range map[string]int{
		`http: "${env.API}/x"`: 3,
		`http: {method: POST, url: "${env.API}/x", body: {a: 1}}|effect: keyed`:                                 3,
		`http: {method: POST, url: "${env.API}/x"}|effect: keyed`:                                               3,
		`http: "${env.API}/x"|effect: at_most_once`:                                                             1,
		`http: {method: POST, url: "${env.API}/x", headers: {Idempotency-Key: "${$key}"}}|effect: at_most_once`: 1,
	} {
		p := serve(t, func(_ http.ResponseWriter, r *http.Request, _ int) {
			if r.URL.Path == "/x" {
				hangUp()
			}
		})
		// net/http repeats calls only on a connection that it has used before.
		j := run(t, p.options(), `{}`, oneNode("http: ${env.API}/warm", "next: x")+
			"  x:\n    retry: {attempts: 3}\n    "+strings.ReplaceAll(call, "|", "\n    "))
		j.wantFailure(map[int]failure.Class{1: failure.InDoubt, 3: failure.Transient}[want], "")
		if got := len(p.calls()) - 1; got != want {
			t.Errorf("%s: %d calls; want %d", call, got, want)
		}
	}
}

func TestSecretsStayOutOfEverythingKept(t *testing.T) {
	const token, password = "tok/en+<12345>", "pass-word"
	p := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
		switch r.URL.Query().Get("then") {
		case "hang-up":
			hangUp()
		case "redirect":
			http.Redirect(w, r, "ftp://host"+r.RequestURI, http.StatusTemporaryRedirect)
		default:
			w.WriteHeader(http.StatusInternalServerError)
			_ = json.NewEncoder(w).Encode([]any{r.Host, r.RequestURI, r.Header, r.URL.Query()})
		}
	})
	down := serve(t, nil)
	down.Close()
	encoded := base64.StdEncoding.EncodeToString([]byte("user:" + password))
	for _, c := range [][2]string{{p.URL, "echo"}, {p.URL, "hang-up"}, {p.URL, "redirect"}, {down.URL, ""}} {
		for _, effect := range []string{"keyed", "at_most_once", "repeatable"} {
			host := strings.TrimPrefix(c[0], "http://")
			j := run(t, env{"API": "http://user:" + password + "@" + host + "/v1", "TOKEN": token + "\n"}.options(), `{}`, oneNode(
				"http:", "  method: POST", "  url: ${env.API}/x?then="+c[1], "  query: {token: '${env.TOKEN}'}",
				"  headers: {X-Token: 'Bearer ${env.TOKEN}', X-Derived: '${env.TOKEN | @base64}'}", "effect: "+effect, "retry: {attempts: 2}"))
			if j.Failure == nil {
				t.Fatalf("%v did not fail", c)
			}
			for _, secret := range []string{"12345", password, encoded, url.QueryEscape(token), base64.StdEncoding.EncodeToString([]byte(token + "\n"))} {
				if strings.Contains(j.everything(), secret) {
					t.Errorf("%v, %s: %q is in %s", c, effect, secret, j.everything())
				}
			}
			if c[1] == "echo" && (!strings.Contains(j.Failure.Detail, "Bearer ${env.TOKEN}") || !strings.Contains(j.Failure.Detail, "HTTP 500")) {
				t.Errorf("the detail has lost too much: %s", j.Failure.Detail)
			}
		}
	}
}

func TestURLs(t *testing.T) {
	const input = `{"s":"a/b c?d#e&f=%41+é@","up":"..","n":12345678901234567890,"empty":"","list":[1,"b c"],"o":{"k":[{"a":1}]}}`
	const s = "a%2Fb%20c%3Fd%23e%26f%3D%2541%2B%C3%A9%40"
	for call, want := range map[string]string{
		`"${env.API}/${.s}/x"`:                  "/" + s + "/x",
		`"${env.API}/x?q=${.s}&e=${.empty}"`:    "/x?q=" + s + "&e=",
		`"${env.API}/${.up}/${.n}"`:             "/%2E%2E/12345678901234567890",
		`"${env.API}/a b/100%/${.s}"`:           "/a%20b/100%25/" + s,
		`"${env.API}/file${.empty}"`:            "/file",
		`"${env.API}${env.PATH}&id=${$job.id}"`: "/v1/a%2Fb?x=1&id=job-1",
		`{url: "${env.API}/?a=1", query: {zip: 01234, l: "${.list}", o: "${.o}", none: "${.none}"}}`: "/?a=1&l=1&l=b+c&o%5Bk%5D%5B0%5D%5Ba%5D=1&zip=01234",
	} {
		p := serve(t, nil)
		run(t, env{"API": p.URL, "PATH": "/v1/a%2Fb?x=1"}.options(), input, oneNode("http: "+call))
		p.wantCalls(t, "GET "+want)
	}
	p := serve(t, nil)
	for value, want := range map[string]string{".none": "is null", ".list": "is a list", ".empty": "is empty"} {
		run(t, p.options(), input, oneNode("http: ${env.API}/users/${"+value+"}")).wantFailure(failure.Invalid, want)
	}
	p.wantCalls(t)
}

func TestBodies(t *testing.T) {
	for spec, want := range map[string][2]string{
		`body: {n: "${.n}", s: "<${.s}>", z: [1.50]}`: {"application/json", `{"n":12345678901234567890,"s":"<a\"&b>","z":[1.50]}`},
		`body: "${.}"`:                                   {"application/json", `{"n":12345678901234567890,"s":"a\"&b"}`},
		`form: {n: "${.n}", m: {s: "${.s}"}}`:            {"application/x-www-form-urlencoded", "m%5Bs%5D=a%22%26b&n=12345678901234567890"},
		`text: "${.s} ${.n}"`:                            {"text/plain; charset=utf-8", `a"&b 12345678901234567890`},
		`text: "a,b", headers: {content-type: text/csv}`: {"text/csv", "a,b"},
		`headers: {}`:                                    {"", ""},
	} {
		p := serve(t, nil)
		run(t, p.options(), `{"n":12345678901234567890,"s":"a\"&b"}`, oneNode(`http: {method: put, url: "${env.API}", `+spec+`}`, "effect: repeatable"))
		if call := p.wantCalls(t, "PUT /")[0]; [2]string{call.header.Get("Content-Type"), call.body} != want {
			t.Errorf("%s: sent %+v", spec, call)
		}
	}
}

func TestHeadersFromTheState(t *testing.T) {
	p := serve(t, nil)
	graph := oneNode(`http: {url: "${env.API}", headers: {X-Note: "${.note}"}}`)
	run(t, p.options(), `{"note":"a\r\nX-Admin: 1"}`, graph).wantFailure(failure.Invalid, "line break")
	run(t, p.options(), `{}`, graph)
	run(t, p.options(), `{"note":7}`, graph)
	if calls := p.wantCalls(t, "GET /", "GET /"); calls[0].header["X-Note"] != nil || calls[1].header.Get("X-Note") != "7" {
		t.Errorf("calls: %v", calls)
	}
}

func TestStatuses(t *testing.T) {
	for status, want := range map[int]struct {
		class failure.Class
		calls int
	}{
		400: {failure.Invalid, 1}, 401: {failure.Auth, 1}, 402: {failure.Quota, 1}, 408: {failure.Transient, 2},
		409: {failure.Transient, 2}, 429: {failure.RateLimited, 2}, 501: {failure.Invalid, 1}, 503: {failure.Transient, 2},
	} {
		p := serve(t, func(w http.ResponseWriter, _ *http.Request, _ int) {
			w.Header().Set("Retry-After", "90")
			http.Error(w, "private", status)
		})
		j := run(t, p.options(), `{}`, oneNode(`http: {method: POST, url: "${env.API}"}`, "effect: keyed", "retry: {attempts: 2}")).wantFailure(want.class, "")
		if len(p.calls()) != want.calls || want.calls > 1 && j.waits()[0] < 90*time.Second {
			t.Errorf("%d: %d calls, waits %v", status, len(p.calls()), j.waits())
		}
		if strings.Contains(j.Failure.Message, "private") || !strings.Contains(j.Failure.Detail, "private") {
			t.Errorf("%d: the body belongs in the detail alone: %+v", status, j.Failure)
		}
	}
}

func TestATimeoutEndsOneTry(t *testing.T) {
	t.Parallel()
	p := serve(t, func(_ http.ResponseWriter, r *http.Request, _ int) { <-r.Context().Done() })
	run(t, p.options(), `{}`, oneNode("http: ${env.API}", "timeout: 20ms", "retry: {attempts: 2}")).
		wantFailure(failure.Timeout, "after 2 attempts: timed out after 20ms")
}

func TestRepliesOverTheLimits(t *testing.T) {
	t.Parallel()
	for want, reply := range map[string]func(http.ResponseWriter){
		"is 20000000 bytes; the limit is 16777216": func(w http.ResponseWriter) { w.Header().Set("Content-Length", "20000000") },
		"is over 16777216 bytes": func(w http.ResponseWriter) {
			for chunk := make([]byte, 1<<20); ; {
				if _, err := w.Write(chunk); err != nil {
					return
				}
			}
		},
		"nested 201 levels deep; the limit is 200": func(w http.ResponseWriter) { fmt.Fprint(w, strings.Repeat("[", 201)+strings.Repeat("]", 201)) },
	} {
		p := serve(t, func(w http.ResponseWriter, _ *http.Request, _ int) { reply(w) })
		run(t, p.options(), `{}`, oneNode("http: ${env.API}")).wantFailure(failure.Invalid, want)
		p.wantCalls(t, "GET /")
	}
}

func TestAURLFromTheStateIsHeldToHosts(t *testing.T) {
	other := serve(t, nil)
	p := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
		if r.URL.Path == "/away" {
			http.Redirect(w, r, other.URL, http.StatusFound)
		}
	})
	o := env{"HOST": strings.TrimPrefix(p.URL, "http://")}.options()
	fetch := func(hosts, url string) *job {
		return run(t, o, `{"url":"`+url+`"}`, "output: 1\nhosts: "+hosts+"\n"+oneNode("http: ${.url}"))
	}
	const listed, refused = `["${env.HOST}"]`, "hosts do not allow"
	fetch(listed, p.URL+"/a%2Fb?c=d").wantOutput("1")
	fetch(listed, p.URL+"/away").wantFailure(failure.Invalid, refused)
	fetch(listed, other.URL).wantFailure(failure.Invalid, refused)
	fetch("public", other.URL).wantFailure(failure.Invalid, refused)
	fetch("[]", other.URL).wantFailure(failure.Invalid, refused)
	fetch("public", strings.Replace(other.URL, "http", "gopher", 1)).wantFailure(failure.Invalid, "must begin with http")
	fetch("public", strings.TrimPrefix(other.URL, "http://")).wantFailure(failure.Invalid, "must begin with http")
	p.wantCalls(t, "GET /a%2Fb?c=d", "GET /away")
	other.wantCalls(t)
}

func TestAnExpressionThatFailsOnAnEchoedSecret(t *testing.T) {
	// jq shortens the values that it quotes, which would leave a beginning that matches no secret.
	const token = "sk-0123456789abcdefghijklmnopqrstuvwxyz"
	p := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) { fmt.Fprint(w, r.Header.Get("X-Key")) })
	j := run(t, env{"API": p.URL, "KEY": token}.options(), `{}`,
		oneNode(`http: {url: "${env.API}", headers: {X-Key: "${env.KEY}"}}`, "set: {id: '${$result.id}'}")).wantFailure(failure.Invalid, "")
	if strings.Contains(j.everything(), token[:8]) {
		t.Error(j.Failure.Detail)
	}
}
