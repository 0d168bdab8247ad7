package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/cairn/cairn/internal/test/testenv"
)

// siteWith is a site whose worker calls handle.
func siteWith(t *testing.T, handle http.HandlerFunc, graphs ...string) (*site, *testenv.Process) {
	s := newSite(t, graphs...)
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	worker := s.Command("worker", "--graphs", s.graphs).With("API=" + server.URL).Start(t)
	worker.Await("worker started")
	return s, worker
}

func TestNoCommandShowsASecretField(t *testing.T) {
	const card, session = "tok_4242424242", "ses_0123456789"
	s, worker := siteWith(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/login" {
			fmt.Fprintf(w, `{"session":%q}`, session)
		} else if r.URL.Query().Get("card") == card {
			http.Error(w, "declined: "+r.URL.RawQuery, http.StatusBadRequest)
		}
	}, `
name: pay
start: login
secret: [card, session]
dependencies: {bank: {per: "${.card}", breaker: {}}}
nodes:
  login: {http: {method: POST, url: "${env.API}/login"}, effect: keyed, set: {session: "${$result.session}", copy: "${.card}"}, next: charge}
  charge: {uses: bank, http: {method: POST, url: "${env.API}/charge", query: {card: "${.card}", s: "${.session}"}}, effect: keyed}
`)
	heard := make(chan *nats.Msg, 1000)
	_, err := s.NATS.Connect().ChanSubscribe("cairn.events.>", heard)
	must(t, err)
	var shown strings.Builder
	show := func(args ...string) string {
		result := s.Command("cairn", args...).Run(t)
		shown.WriteString(result.Stdout + result.Stderr)
		return result.Stdout
	}
	input := `{"card":"` + card + `","order":"A-1"}`
	s.enqueue("pay", input, "--id", "later", "--delay", "1h")
	s.enqueue("pay", input, "--id", "pinned", "--graph-version", "9", "--delay", "1h")
	for _, id := range []string{"edited", "cancelled", "lost"} {
		s.enqueue("pay", input, "--id", id)
		show("job", "wait", id)
	}
	for _, id := range []string{"later", "pinned"} {
		testenv.Eventually(t, "a delayed job", func() bool { return strings.Contains(show("job", "show", id, "--json"), `"card":"[secret]"`) })
	}
	if got := show("dlq", "show", "edited", "--json"); !strings.Contains(got, "declined: card=[secret]&s=[secret]") || !strings.Contains(got, `"order":"A-1"`) {
		t.Errorf("too little is shown: %s", got)
	}
	show("dlq", "list", "--json")
	show("dlq", "groups", "--json")
	show("deps", "--json")
	export := writeFile(t, t.TempDir()+"/dead.json", show("dlq", "export", "edited"))
	from := []string{"graph", "run", s.graphs, "--from", export}
	if result := s.Command("cairn", from...).With("API=" + s.provider.URL).Run(t); !strings.Contains(result.Stderr, "would: card, session. Give each") {
		t.Errorf("the export runs on masked values: %+v", result)
	}
	from = append(from, "--secret", `card="tok_test"`, "--secret", `session="ses_test"`)
	if result := s.Command("cairn", from...).With("API=" + s.provider.URL).Run(t); result.Status != 0 {
		t.Errorf("the export does not run: %+v", result)
	}

	if result := s.Command("cairn", "dlq", "replay", "edited", "--set", `{"card":"[secret]"}`).Run(t); !strings.Contains(result.Stdout+result.Stderr, "would replace a secret") {
		t.Errorf("an edit copied from what is shown: %+v", result)
	}
	show("dlq", "replay", "edited", "--set", `{"card":"tok_5555555555"}`)
	if got := show("job", "wait", "edited", "--json"); !strings.Contains(got, `"output":{"copy":"[secret]","order":"A-1"}`) {
		t.Errorf("after the replay: %s", got)
	}
	show("dlq", "discard", "cancelled", "--yes")
	show("job", "cancel", "later")
	for _, id := range []string{"edited", "cancelled", "later"} {
		show("job", "show", id, "--json")
	}
	redis := s.Redis.Connect()
	must(t, redis.Del(t.Context(), redis.Keys(t.Context(), "*:job:lost").Val()...).Err())
	if got := show("dlq", "show", "lost", "--json") + show("dlq", "export", "lost"); strings.Count(got, `"card":"[secret]"`) != 2 {
		t.Errorf("without its checkpoint: %s", got)
	}

	for len(heard) > 0 {
		shown.Write((<-heard).Data)
	}
	for _, secret := range []string{card, session, "tok_5555"} {
		if all := shown.String() + worker.Stderr() + worker.Stdout(); strings.Contains(all, secret) {
			at := strings.Index(all, secret)
			t.Errorf("%s is shown: %s", secret, all[max(at-300, 0):at+len(secret)])
		}
	}
}

func TestDeclinedCardsLeaveTheBreakerClosed(t *testing.T) {
	s, _ := siteWith(t, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"error":{"type":"card_error"}}`, http.StatusPaymentRequired)
	}, `
name: pay
start: charge
dependencies: {bank: {breaker: {failures: 2, cooldown: 1h}}}
nodes:
  charge: {uses: bank, http: {method: POST, url: "${env.API}"}, effect: keyed, on_error: declined}
  declined: {set: {class: "${$error.class}"}}
`)
	for range 4 {
		if got := s.enqueue("pay", "{}", "--wait", "--json"); !strings.Contains(got, `"output":{"class":"invalid"}`) {
			t.Fatal(got)
		}
	}
}

func TestPollingLeavesTheBreakerClosed(t *testing.T) {
	var polls atomic.Int32
	s, _ := siteWith(t, func(w http.ResponseWriter, _ *http.Request) {
		if polls.Add(1) < 5 {
			w.WriteHeader(http.StatusAccepted)
		}
	}, `
name: poll
start: a
dependencies: {api: {breaker: {failures: 2, cooldown: 1h}}}
nodes: {a: {uses: api, http: {url: "${env.API}", statuses: {202: transient}}, retry: {backoff: 1ms}}}
`)
	s.enqueue("poll", "{}", "--wait")
}

func TestAnswersGoOnlyToInboxes(t *testing.T) {
	s := newSite(t, echo)
	worker := s.worker()
	conn := s.NATS.Connect()
	heard := make(chan *nats.Msg, 100)
	for _, subject := range []string{"bank.pay", "_INBOX_mine.a", "_INBOX.a"} {
		_, err := conn.ChanSubscribe(subject, heard)
		must(t, err)
	}
	// A subscription's requests are taken in order, so an answer to the last shows that the first has been seen.
	for _, subject := range []string{"cairn.api.job.get", "cairn.api.job.cancel", "cairn.api.job.resume", "$SRV.PING", "$SRV.INFO.cairn"} {
		for _, reply := range []string{"bank.pay", "_INBOX_mine.a", "_INBOX.a"} {
			must(t, conn.PublishRequest(subject, reply, []byte(`{"id":"x"}`)))
		}
		for range 2 {
			if m := testenv.Receive(t, "an answer", heard); !strings.HasPrefix(m.Subject, "_INBOX") {
				t.Errorf("%s was answered on %s", subject, m.Subject)
			}
		}
	}
	worker.Await("is not under _INBOX")
}
