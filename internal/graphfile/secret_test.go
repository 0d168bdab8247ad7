package graphfile

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/jsonx"
)

func (j *job) wantHidden(secrets ...string) *job {
	j.t.Helper()
	for _, secret := range secrets {
		if strings.Contains(j.everything(), secret) {
			j.t.Errorf("%q is in %s", secret, j.everything())
		}
	}
	return j
}

func TestWhichValuesAreSecrets(t *testing.T) {
	const word, random = "plain-words", "4eC39HqLyjWDarjtT1zdp7dc"
	for _, c := range []struct{ name, value, spec, secret string }{
		{"API_KEY", word, "text: '${env.%s}'", word},
		{"stripeApiKey", word, "text: '${env.%s}'", word},
		{"DB_PASSWORD_OLD", word + "\n", "text: '${env.%s}'", word},
		{"BANK", "Bearer " + word, "headers: {authorization: '${env.%s}'}", word},
		{"BANK", word, "headers: {X-Api-Key: '${env.%s | ascii_downcase}'}", word},
		{"BANK", word, "query: {access_token: '${env.%s}'}", word},
		{"BANK", word, "body: {login: {password: '${env.%s}'}}", word},
		{"BANK", word, "text: 'a=1&key=${env.%s}'", word},
		{"BANK", "sk_live_" + random, "text: '${env.%s}'", "sk_live_" + random},
		{"BANK_URL", "https://me:" + word + "@bank.test/v1", "text: '${env.%s}'", word},
		{"BANK_URL", "https://bank.test/v1?sig=" + word, "text: '${env.%s}'", word},

		{"REGION", "eu-west-1", "headers: {X-Region: '${env.%s}'}", ""},
		{"BUCKET", "acme-invoices-2024", "text: '${env.%s}'", ""},
		{"TOKEN_URL", "https://login.test/8eaef023-2b34-4da1-9baa-8bc8c9d6a490/token", "text: '${env.%s}'", ""},
		{"SHOP", "https://shop.test/accounts/" + random, "headers: {X-Base: '${env.%s}'}", ""},
		{"ACCOUNT_ID", random, "text: '${env.%s}'", ""},
		{"PARTITION_KEY", word, "text: '${env.%s}'", ""},
		{"TOKEN_SCOPE", word, "text: '${env.%s}'", ""},
		{"JIRA_ISSUE_KEY", word, "text: '${env.%s}'", ""},
		{"PASSWORD_RESET_PAGE", word, "text: '${env.%s}'", ""},
		{"BUCKET", "acmeinvoicesarchive2024", "text: '${env.%s}'", ""},
		{"FIRST_PAGE", word, "query: {page_token: '${env.%s}'}", ""},
		{"ACCOUNT_SID", word, "headers: {Authorization: '${env.%s}'}", ""},
		{"LOGIN_NAME", word, "headers: {Authorization: '${env.%s}:${env.PASSWORD}'}", ""},
	} {
		for _, status := range []int{200, 400} {
			p := answers(t, status, "you sent "+c.value)
			j := run(t, env{"API": p.URL, c.name: c.value, "PASSWORD": "another"}.options(), `{}`,
				oneNode(`http: {method: POST, url: "${env.API}/x", `+fmt.Sprintf(c.spec, c.name)+`}`, "effect: keyed", "set: {r: '${$result}'}"))
			if c.secret != "" {
				j.wantHidden(c.secret)
			} else if !strings.Contains(j.everything(), "you sent "+c.value) {
				t.Errorf("%s was altered: %s", c.name, j.everything())
			}
		}
	}
	// A URL that is called as it is may be all the proof that its receiver asks for.
	p := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) { http.Error(w, r.URL.Path, http.StatusNotFound) })
	run(t, env{"HOOK": p.URL + "/services/T01/" + random}.options(), `{}`, oneNode("http: ${env.HOOK}")).wantHidden(random)
	const page = "/v1/MonthlyInvoices2024"
	if j := run(t, env{"HOOK": p.URL + page}.options(), `{}`, oneNode("http: ${env.HOOK}")); !strings.Contains(j.Failure.Detail, page) {
		t.Errorf("a path was altered: %s", j.Failure.Detail)
	}
}

const apiKey = "k+ey/01 é<\"23456789"

// paged repeats the key in its links, as spell writes it, and takes any of the keys.
func paged(t *testing.T, spell func(string) string, keys ...string) *provider {
	return serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
		key, page := r.URL.Query().Get("api_key"), len(r.URL.Query().Get("page"))
		if !strings.Contains("\x00"+strings.Join(keys, "\x00")+"\x00", "\x00"+key+"\x00") {
			http.Error(w, "bad key "+key, http.StatusUnauthorized)
			return
		}
		var next any
		if page < 2 {
			next = "http://" + r.Host + "/?page=" + strings.Repeat("x", page+1) + "&api_key=" + spell(key)
			w.Header().Set("Link", fmt.Sprintf("<%s>; rel=next", next))
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"page": page, "next": next, "key": key})
	})
}

func pager(next string) string {
	set := "set: {pages: ['${$result.page}'], next: '${" + next + "}', seen: ['${$result}']}"
	return "hosts: ['${env.API}']\nmerge: {pages: append, seen: append}\n" +
		oneNode(`http: {url: "${env.API}", query: {api_key: "${env.API_KEY}"}}`, "effect: keyed", set, "next: pause") +
		"  pause: {ask: On?, next: more}\n  more:\n    http: ${.next}\n    " + set + "\n    route: [{if: '${.next != null}', to: more}, {to: end}]\n"
}

func TestPagingWithARepeatedKey(t *testing.T) {
	lower := func(key string) string {
		return strings.NewReplacer("%2F", "/", "%2B", "%2b", "+", "%20").Replace(url.QueryEscape(key))
	}
	for _, spell := range []func(string) string{url.QueryEscape, lower} {
		for _, next := range []string{"$result.next", "$response.links.next"} {
			p := paged(t, spell, apiKey, "rotated-key")
			for _, later := range []string{apiKey, "rotated-key"} {
				j := run(t, env{"API": p.URL, "API_KEY": apiKey}.options(), `{}`, pager(next)).wantHidden("23456789")
				j.graphs = load(t, env{"API": p.URL, "API_KEY": later}.options(), pager(next))
				if j.answer("true").wantHidden("23456789", "rotated-key"); !strings.Contains(string(j.Output), `"pages":[0,1,2]`) {
					t.Errorf("%s, then %s: %s, %v", next, later, j.Output, j.Err)
				}
			}
		}
	}
}

func TestASecretGoesBackOnlyToItsProvider(t *testing.T) {
	bank, other := paged(t, url.QueryEscape, apiKey), serve(t, nil)
	o := env{"API": bank.URL, "OTHER": other.URL, "API_KEY": apiKey}.options()
	graph := func(request string) string {
		return "hosts: ['${env.API}', '${env.OTHER}']\noutput: ${.key}\n" +
			oneNode(`http: {url: "${env.API}", query: {api_key: "${env.API_KEY}"}}`, "set: {key: '${$result.key}'}", "next: m") +
			"  m: {http: {" + request + "}, effect: repeatable}"
	}
	// Anywhere in a request, it is as the provider gave it.
	j := run(t, o, `{}`, graph(`method: POST, url: "${env.API}?api_key=${.key}", headers: {X-Key: "${.key}"}, body: ["${.key}", "a ${.key}"]`))
	var placeholder string
	if err := json.Unmarshal(j.Output, &placeholder); err != nil || !strings.HasPrefix(placeholder, "~secret.API_KEY.") {
		t.Fatal(string(j.Output), j.Err)
	}
	if sent := bank.calls()[1]; sent.header.Get("X-Key") != apiKey || sent.body != string(jsonx.Must([]string{apiKey, "a " + apiKey})) {
		t.Errorf("sent %+v", sent)
	}

	run(t, o, `{}`, graph(`method: POST, url: "${env.OTHER}", text: "${.key}"`))
	run(t, o, `{"url":"`+other.URL+`/?k=`+placeholder+`"}`, graph(`url: "${.url}"`)).wantFailure(failure.Invalid, "did not get for this host")
	if sent := other.wantCalls(t, "POST /")[0]; sent.body != placeholder {
		t.Errorf("another host got %q", sent.body)
	}
	// A producer's text must not make the provider publish the key.
	forged := "~secret.API_KEY.0123456789abcdef~"
	run(t, o, `{"note":"`+forged+`"}`, graph(`method: POST, url: "${env.API}", text: "${.note}"`)).wantFailure(failure.Invalid, "did not get for this host")
	run(t, o, `{"note":"${env.API_KEY}"}`, graph(`method: POST, url: "${env.API}?api_key=${.key}", text: "${.note}"`))
	if calls := bank.calls(); calls[len(calls)-1].body != "${env.API_KEY}" {
		t.Errorf("sent %+v", calls[len(calls)-1])
	}
}

func TestAFileWithASecretInItIsCopiedWhole(t *testing.T) {
	const key, content = "0123456789", "\xff key=0123456789 \x00"
	p := answers(t, 200, content)
	j := run(t, env{"API": p.URL, "KEY": key}.options(), `{}`, "output: ${.file}\n"+oneNode(`http: {url: "${env.API}?k=${env.KEY}", response: bytes}`, "set: {file: '${$result}'}", "next: m")+
		"  m: {http: {method: PUT, url: '${env.API}', bytes: '${.file}'}, effect: repeatable}")
	if kept, _ := base64.StdEncoding.DecodeString(strings.Trim(string(j.Output), `"`)); strings.Contains(string(kept), key) || p.calls()[1].body != content {
		t.Errorf("kept %q, sent %q", kept, p.calls()[1].body)
	}
}

func TestEncodedFormsOfEnvAreRedacted(t *testing.T) {
	const secret = `p@ss "w/rd" <é>~~`
	for _, form := range []string{
		secret, `p%40ss+%22w%2Frd%22+%3C%C3%A9%3E~~`, `p%40ss%20%22w%2Frd%22%20%3C%C3%A9%3E~~`, `p@ss%20%22w/rd%22%20%3C%C3%A9%3E~~`,
		`p@ss \"w/rd\" <é>~~`, `p@ss \"w\/rd\" <é>~~`, `p@ss \"w/rd\" \u003cé\u003e~~`, `p@ss &#34;w/rd&#34; &lt;é&gt;~~`,
		base64.StdEncoding.EncodeToString([]byte(secret)), base64.URLEncoding.EncodeToString([]byte(secret)),
	} {
		p := answers(t, 400, "bad key "+form+".")
		if j := run(t, env{"API": p.URL, "KEY": secret}.options(), `{}`, oneNode("http: ${env.API}?k=${env.KEY | @uri}")); !strings.Contains(j.Failure.Detail, "bad key ${env.KEY") {
			t.Errorf("%s became %s", form, j.Failure.Detail)
		}
	}
}

const oauthDependency = `dependencies: {crm: {oauth2: {token_url: "${env.API}/token", client_id: me, client_secret: "${env.CRM}", scope: [a, b], params: {audience: crm}}}}` + "\n"

// withTokens issues token-0000-N, and passes other calls to api with the N that they carry.
func withTokens(t *testing.T, api func(w http.ResponseWriter, r *http.Request, token int)) (*provider, Options, *atomic.Int32) {
	var issued atomic.Int32
	p := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
		if r.URL.Path == "/token" {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"access_token":"token-0000-%d","token_type":"bearer","expires_in":3600}`, issued.Add(1))
			return
		}
		var token int
		_, _ = fmt.Sscanf(r.Header.Get("Authorization"), "Bearer token-0000-%d", &token)
		api(w, r, token)
	})
	return p, env{"API": p.URL, "CRM": "client-secret\n"}.options(), &issued
}

func TestOneTokenServesEveryJobAndIsRenewedOnce(t *testing.T) {
	var oldest atomic.Int32
	p, o, issued := withTokens(t, func(w http.ResponseWriter, r *http.Request, token int) {
		if token <= int(oldest.Load()) {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, "you are ", r.Header.Get("Authorization"))
	})
	// The second file has only the name.
	graphs := load(t, o, strings.Replace(oneNode("each: ${[range(40)]}", "uses: crm", `http: {method: POST, url: "${env.API}/x"}`, "effect: at_most_once", "retry: {attempts: 1}", "set: {r: ['${$result}']}"),
		"name: g", "name: user\nmerge: {r: append}\noutput: ${.r | length}", 1), oauthDependency+oneNode())
	for round := range int32(3) {
		oldest.Store(round / 2)
		if start(t, graphs, `{}`).wantHidden("token-0000", "client-secret").wantOutput("40"); issued.Load() != 1+round/2 {
			t.Errorf("round %d: %d tokens", round, issued.Load())
		}
	}
	if asked := p.calls()[0]; asked.body != "audience=crm&grant_type=client_credentials&scope=a+b" || asked.header.Get("Authorization") != "Basic bWU6Y2xpZW50LXNlY3JldA==" {
		t.Errorf("asked %+v", asked)
	}
}

func TestATokenEndpointRepeatsItsHeader(t *testing.T) {
	const secret = "cl1ent/secret+0123456789"
	p := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
		http.Error(w, "bad "+r.Header.Get("Authorization")+r.PostFormValue("client_secret"), http.StatusServiceUnavailable)
	})
	j := run(t, env{"API": p.URL, "CRM": secret}.options(), `{}`, oauthDependency+oneNode("uses: crm", "http: ${env.API}/x", "retry: {attempts: 1}"))
	j.wantHidden(strings.TrimPrefix(p.calls()[0].header.Get("Authorization"), "Basic ")[8:24], "0123456789")
}

func TestA401ThatNoTokenMends(t *testing.T) {
	_, o, issued := withTokens(t, func(w http.ResponseWriter, r *http.Request, _ int) {
		http.Error(w, "bad "+r.Header.Get("Authorization"), http.StatusUnauthorized)
	})
	graphs := load(t, o, oauthDependency+oneNode("uses: crm", "http: ${env.API}/x"))
	for range 20 {
		start(t, graphs, `{}`).wantFailure(failure.Auth, "HTTP 401").wantHidden("token-0000")
	}
	if issued.Load() != 2 {
		t.Errorf("%d tokens", issued.Load())
	}
}

func TestATokenInALinkIsTheCurrentOne(t *testing.T) {
	p, o, _ := withTokens(t, func(w http.ResponseWriter, r *http.Request, token int) {
		if r.URL.Path == "/second" && token == 1 {
			w.WriteHeader(http.StatusUnauthorized)
		}
		w.Header().Set("Link", fmt.Sprintf("</second?access_token=token-0000-%d>; rel=next", token))
	})
	run(t, o, `{}`, "hosts: ['${env.API}']\n"+oauthDependency+oneNode("uses: crm", "http: ${env.API}/first", "set: {next: '${$response.links.next}'}", "next: m")+
		"  m: {uses: crm, http: '${.next}'}").wantHidden("token-0000")
	p.wantCalls(t, "POST /token", "GET /first", "GET /second?access_token=token-0000-1", "POST /token", "GET /second?access_token=token-0000-2")
}

func TestATokenIsNotSentToAnyPublicHost(t *testing.T) {
	p, o, _ := withTokens(t, nil)
	run(t, o, `{"url":"`+p.URL+`/x"}`, "hosts: public\n"+oauthDependency+oneNode("uses: crm", "http: ${.url}")).wantFailure(failure.Invalid, "lists by name")
	p.wantCalls(t, "POST /token")
}

func TestARefusedTokenSaysNothingAboutTheCall(t *testing.T) {
	for _, status := range []int{400, 404} {
		for _, effect := range []string{"keyed", `{reconcile: {url: "${env.API}/find"}}`} {
			p := serve(t, func(w http.ResponseWriter, r *http.Request, call int) {
				switch {
				case call == 1:
					w.Header().Set("Content-Type", "application/json")
					fmt.Fprint(w, `{"access_token":"token-0000-1"}`)
				case call == 2:
					hangUp()
				case r.URL.Path == "/token":
					http.Error(w, "no client with client-secret", status)
				default:
					w.WriteHeader(http.StatusUnauthorized)
				}
			})
			j := run(t, env{"API": p.URL, "CRM": "client-secret"}.options(), `{}`,
				oauthDependency+oneNode("uses: crm", `http: {method: POST, url: "${env.API}/pay"}`, "effect: "+effect, "on_error: end")).wantHidden("client-secret")
			if j.Failure == nil || !j.Failure.Uncertain || !strings.Contains(j.Failure.Detail, "could not get a token for crm") {
				t.Errorf("%d, %s: %+v", status, effect, j.Failure)
			}
		}
	}
}

func TestASignedWebhookKeepsItsID(t *testing.T) {
	const old, next = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", "c2Vjb25kIHNlY3JldA=="
	p := serve(t, func(_ http.ResponseWriter, _ *http.Request, call int) {
		if call == 1 {
			hangUp()
		}
	})
	run(t, env{"API": p.URL, "OLD": old + "\n"}.options(), `{"next":"`+next+`"}`, "secret: [next]\n"+
		oneNode(`http: {method: POST, url: "${env.API}", body: {a: é}, sign: {secret: ["${env.OLD}", "${.next}"]}}`, "effect: keyed")).wantHidden(old).wantOutput(`{}`)
	for _, call := range p.wantCalls(t, "POST /", "POST /") {
		for _, secret := range []string{old, next} {
			receiver, _ := webhooks.NewWebhook(secret)
			if err := receiver.Verify([]byte(call.body), call.header); err != nil || call.header.Get("webhook-id") != p.keys()[0] {
				t.Errorf("%v: %v", call.header, err)
			}
		}
	}
}

func TestAFieldStaysSecretAfterADeployDropsIt(t *testing.T) {
	graph := oneNode("ask: On?", "next: m") + "  m: {set: {card: tok_5555555555, copy: 'was ${.card}'}, next: o}\n  o: {set: {again: 'is ${.card}'}}"
	j := run(t, Options{}, `{"card":"tok_4242424242"}`, "secret: [card]\n"+graph)
	j.graphs = load(t, Options{}, graph)
	if j.answer("true"); j.Output == nil || strings.Contains(string(j.Output), "tok_") {
		t.Errorf("%s, %v", j.Output, j.Err)
	}
}

func TestSecretFields(t *testing.T) {
	const input = `{"card":"tok_4242424242","people":[{"name":"Ada","pin":48151623}],"note":"kept"}`
	shown := func(j *job) string { return fmt.Sprintf("%s %s %+v", jsonx.Must(j.events), j.Output, j.Failure) }
	p := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
		if r.URL.Path == "/login" {
			fmt.Fprint(w, `{"token":"session-0123456789"}`)
			return
		}
		http.Error(w, strings.Repeat(".", 4040)+r.URL.RawQuery, http.StatusBadRequest) // across the cut
	})
	const secret, child = "secret: [card, people.pin, token]\n", "name: child\nstart: n\nsecret: [own]\nnodes: {n: {http: '${env.API}/login', set: {own: '${$result.token}'}}}"
	for graph, want := range map[string]string{
		oneNode(): `{"note":"kept","people":[{"name":"Ada"}]}`,
		oneNode("set: {copy: ['Card ${.card}', '${.people[0].pin}', '${.card | @base64}']}"): `"copy":["Card [secret]",null,"[secret]="]`,
		"output: {card: '${.card}', last: '${.card[-4:]}'}\n" + oneNode():                    `{"card":"[secret]","last":"4242"}`,
		oneNode("http: ${env.API}/pay?${.card}", "retry: {attempts: 2, on: any}"):            "HTTP 400",
		oneNode("fail: no ${.card}"):                                                                                                     "no [secret]",
		oneNode("ask: Charge ${.card}?"):                                                                                                 "Charge [secret]?",
		oneNode("route: [{if: '${.card.x}', to: end}]"):                                                                                  "[secret]",
		oneNode("http: ${env.API}/login", "set: {token: '${$result.token.x}'}"):                                                          "failed",
		oneNode("graph: child", "input: {}", "set: {got: '${$result.own}', size: '${$result.own | length}'}"):                            `"got":"[secret]","note":"kept","people":[{"name":"Ada"}],"size":18`,
		"input_schema: {properties: {card: {pattern: ^x}}}\n" + oneNode():                                                                "does not match",
		oneNode("http: ${env.API}/login", "set: {token: '${$result.token}', old: '${$result}'}", "next: m") + "  m: {set: {token: new}}": `"old":{"token":"[secret]"}`,
	} {
		j := run(t, p.options(), input, secret+graph, child)
		got := shown(j)
		if open, _ := j.Records.Questions(); open != nil {
			got += open[0].Text
		}
		exported := string(jsonx.Must(j.Records.Exported(j.Records.Mask(nil, nil))))
		for _, value := range []string{"tok_4", "48151623", "session-0"} {
			if strings.Contains(got+exported, value) || !strings.Contains(got, want) {
				t.Errorf("%s\nshows %s\nexports %s\nwant %s", graph, got, exported, want)
				break
			}
		}
	}
}
