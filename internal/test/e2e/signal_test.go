package e2e

import (
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
)

// parcels waits for a signal of each item, in a subgraph.
const (
	parcels = `
name: parcels
start: track
merge: {seen: append}
nodes:
  track: {each: "${.ids}", graph: parcel, input: {id: "${$item}"}, set: {seen: ["${$result.news}"]}}
output: ${.seen}`
	parcel = `
name: parcel
start: wait
nodes:
  wait: {wait: {signal: [arrived, lost], key: "${.id}"}, set: {news: "${$result}"}}`
)

func TestSignalsFromTheCommandAndFromPlainNATSReachTheirItems(t *testing.T) {
	s := newSite(t, parcels, parcel)
	sender := s.Command("cairn", "signal", "send", "lost", " a.* ", `{"cents": 12345678901234567890}`, "--id", "evt 1").With("REDIS_URL=redis://" + s.provider.Listener.Addr().String())
	wantText(t, sender.Must(t), "accepted")
	wantText(t, s.cairn("signal", "list"), "lost", "evt 1", "still in NATS")
	s.worker()
	s.enqueue("parcels", `{"ids": [7, " a.* "]}`, "--id", "o")
	s.reaches("o", jobs.Waiting)
	wantText(t, s.cairn("job", "show", "o"), `track[0]/wait waits for the signal arrived or lost, under the key "7"`, "cairn signal send arrived 7")
	_, err := s.jetStream().PublishMsg(t.Context(), &nats.Msg{Subject: "cairn.signals.arrived", Header: nats.Header{"Cairn-Key": {"7"}}})
	must(t, err)
	wantJSON(t, "the output", s.settled("o", jobs.Succeeded).Output, `[{"signal": "arrived", "data": null}, {"signal": "lost", "data": {"cents": 12345678901234567890}}]`)

	wantRefusal(t, s.Command("cairn", "signal", "send", "paid", "k", "yes").Run(t), 2, "text needs quotes")
	wantRefusal(t, s.Command("cairn", "signal", "send", "paid", "").Run(t), 2, "empty")
	wantRefusal(t, s.Command("cairn", "signal", "send", "paid.>", "k").Run(t), 2, "A-Z")
}

// hasWaited allows for a wait that expires before a slow machine has seen it.
func (s *site) hasWaited(id string) {
	s.t.Helper()
	testenv.Eventually(s.t, "job "+id+" to wait", func() bool {
		shown := s.Command("cairn", "job", "show", "--json", id).Run(s.t).Stdout
		return strings.Contains(shown, `"reason":"signal"`) || strings.Contains(shown, `"wait_expired"`)
	})
}

// redeploy parks the job "o" under one graph, and stops its worker. The next has another.
func redeploy(t *testing.T, before, after string) *site {
	const head = "name: g\nstart: a\noutput: ${.got}\nnodes:\n  a: "
	s := newSite(t, head+before, `{name: inner, start: b, output: "${.got}", nodes: {b: {wait: x, set: {got: "${$result}"}}}}`)
	worker := s.worker()
	s.enqueue("g", "--id", "o")
	s.hasWaited("o")
	worker.Stop(syscall.SIGTERM)
	writeFile(t, filepath.Join(s.graphs, "0.yaml"), head+after)
	return s
}

func TestNoDeployKeepsASignalFromTheJobThatWaited(t *testing.T) {
	node := func(what string) string { return `{` + what + `, set: {got: "${$result.data}"}}` }
	for name, c := range map[string][2]string{
		"to a fan-out":    {"wait: x", "each: [1], wait: x"},
		"from a fan-out":  {"each: [1], wait: x", "wait: x"},
		"to a subgraph":   {"wait: x", "graph: inner"},
		"from a subgraph": {"graph: inner", "wait: x"},
		"another key":     {"wait: x", "wait: {signal: x, key: other}"},
		"other names":     {"wait: x", "wait: y"},
	} {
		t.Run(name, func(t *testing.T) {
			s := redeploy(t, node(c[0]), node(c[1]))
			s.cairn("signal", "send", "x", "o", "1")
			s.cairn("signal", "send", "x", "o", "2")
			s.worker()
			wantJSON(t, "the signal's data", s.settled("o", jobs.Succeeded).Output, "1")
		})
	}
}

func TestAWaitThatADeployHasRemovedGivesItsSignalBack(t *testing.T) {
	s := redeploy(t, "{wait: x}", "{ask: Sure}")
	writeFile(t, filepath.Join(s.graphs, "2.yaml"), "{name: other, start: a, nodes: {a: {wait: {signal: x, key: o}}}}")
	s.cairn("signal", "send", "x", "o")
	s.worker()
	s.reaches("o", jobs.Paused)
	s.enqueue("other", "--wait")
}

func TestADeployOfAnotherKeyKeepsTheExpiry(t *testing.T) {
	s := redeploy(t, "{wait: {signal: x, expires: 2s}}", "{wait: {signal: x, key: other, expires: 1h}}")
	s.worker()
	wantText(t, s.settled("o", jobs.Dead).Failure.Message, "came in time")
}

func TestAWaitUntilATimeTakesNothingThatWasSentLater(t *testing.T) {
	s := newSite(t, `{name: g, start: a, nodes: {a: {wait: {signal: x, expires: "${.until}"}}}}`)
	s.worker()
	for id, until := range map[string]string{"past": "2020-01-01T00:00:00Z", "ancient": "1900-01-01T00:00:00Z"} {
		s.cairn("signal", "send", "x", id)
		s.enqueue("g", `{"until": "`+until+`"}`, "--id", id)
		s.settled(id, jobs.Dead)
		s.cairn("dlq", "replay", id, "--set", `{"until": "9999-12-31T23:59:59-05:00"}`)
		s.settled(id, jobs.Succeeded)
	}
}

func TestAReplayRenewsAWaitThatExpiredWhileItsJobWasDead(t *testing.T) {
	s := newSite(t, `
name: g
start: [a, b]
nodes:
  a: {wait: {signal: x, expires: 2s}}
  b: {http: "${env.PROVIDER}/b"}`)
	release := make(chan struct{})
	s.provider.on("b", func(n int, _ *http.Request) int {
		<-release
		return []int{401, 200}[min(n-1, 1)]
	})
	s.worker()
	s.enqueue("g", "--id", "o")
	s.provider.await("b", 1)
	s.hasWaited("o")
	close(release)
	s.settled("o", jobs.Dead)
	time.Sleep(2 * time.Second) // nothing happens when a dead job's wait expires
	s.cairn("signal", "send", "x", "o")
	s.cairn("dlq", "replay", "o")
	s.settled("o", jobs.Succeeded)
}

func TestNoLimitRefusesASignalThatAWaitIsReadyFor(t *testing.T) {
	s := newSite(t, "{name: g, start: a, nodes: {a: {each: [1, 2, 3], wait: x}}}")
	worker := s.worker()
	s.enqueue("g", "--id", "o")
	s.reaches("o", jobs.Waiting)
	worker.Stop(syscall.SIGTERM)
	for range 3 {
		s.cairn("signal", "send", "x", "o")
	}
	s.worker("--max-mailbox-signals", "1")
	s.settled("o", jobs.Succeeded)
}

func TestASecretStaysHiddenThoughItsSetFails(t *testing.T) {
	const card = "4555-5555-5555-5555"
	for name, set := range map[string]string{
		"another field fails": `{total: "${$result.data.card + 1}", card: "${$result.data.card}"}`,
		"its own fails":       `{card: "${$result.data.card + 1}"}`,
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, `{name: g, start: a, secret: [card], nodes: {a: {wait: x, set: `+set+`}}}`)
			s.worker()
			s.enqueue("g", "--id", "o")
			s.cairn("signal", "send", "x", "o", `{"card": "`+card+`"}`)
			s.settled("o", jobs.Dead)
			if shown := s.cairn("dlq", "export", "o") + s.cairn("job", "show", "o", "--full"); strings.Contains(shown, card) {
				t.Errorf("the card is in:\n%s", shown)
			}
		})
	}
}

func TestAWaitThatGetsNothingGivesItsDefault(t *testing.T) {
	s := newSite(t, `
name: g
start: [a, b]
nodes:
  a: {wait: {signal: x, expires: 0s, default: late}, set: {a: "${$result}"}}
  b: {wait: {signal: x, expires: 0s, default: {signal: declined, data: 1}}, set: {b: "${$result}"}}`)
	s.worker()
	s.enqueue("g", "--id", "o")
	wantJSON(t, "the output", s.settled("o", jobs.Succeeded).Output, `{"a": {"signal": null, "data": "late"}, "b": {"signal": "declined", "data": 1}}`)
}
