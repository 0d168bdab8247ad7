package graphfile

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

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

func TestEnvStaysOutOfEverythingKept(t *testing.T) {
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
			j := run(t, env{"API": "http://user:" + password + "@" + host + "/secret-path", "TOKEN": token + "\n"}.options(), `{}`, oneNode(
				"http:", "  method: POST", "  url: ${env.API}/x?then="+c[1], "  query: {token: '${env.TOKEN}'}",
				"  headers: {X-Token: 'Bearer ${env.TOKEN}', X-Derived: '${env.TOKEN | @base64}'}", "effect: "+effect, "retry: {attempts: 2}"))
			if j.Failure == nil {
				t.Fatalf("%v did not fail", c)
			}
			for _, secret := range []string{"12345", password, encoded, host, "secret-path", url.QueryEscape(token), base64.StdEncoding.EncodeToString([]byte(token + "\n"))} {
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

func TestResults(t *testing.T) {
	for body, want := range map[string]string{
		`{"id": 12345678901234567890}`: `{"id":12345678901234567890}`,
		"\ufeff[1]":                    `[1]`,
		"<p>\xff</p>":                  `"<p>\ufffd</p>"`,
		"":                             `null`,
	} {
		p := serve(t, func(w http.ResponseWriter, _ *http.Request, _ int) { fmt.Fprint(w, body) })
		j := run(t, p.options(), `{}`, "output: ${.r}\n"+oneNode("http: ${env.API}", "set: {r: '${$result}'}"))
		j.wantOutput(want)
	}
}
