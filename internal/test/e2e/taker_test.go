package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/takers"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
)

// taker speaks the three verbs to a `cairn serve` of its own, as curl would.
type taker struct {
	*site
	address string
	server  *testenv.Process
}

// newTaker starts a worker too. Its lease is long, unless flags say otherwise.
func newTaker(t *testing.T, flags []string, graphs ...string) (*taker, *testenv.Process) {
	k := &taker{site: newSite(t, graphs...), address: fmt.Sprint("127.0.0.1:", testenv.FreePort(t))}
	k.serve()
	return k, k.worker(append([]string{"--lease", "5m"}, flags...)...)
}

var shortLease = []string{"--lease", "1s"}

func (k *taker) serve() {
	k.server = k.Command("cairn", "serve", "--listen", k.address).Start(k.t)
	k.server.Await("serving the page")
}

func (k *taker) post(verb, body string) (int, string) {
	k.t.Helper()
	reply, err := http.Post("http://"+k.address+"/api/v1/tasks/"+verb, "application/json", strings.NewReader(body))
	must(k.t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	must(k.t, err)
	return reply.StatusCode, string(text)
}

func (k *taker) takeUpTo(name string, most int, wait time.Duration) []takers.Item {
	k.t.Helper()
	status, text := k.post("take", fmt.Sprintf(`{"name": %q, "max": %d, "wait": "%s"}`, name, most, wait))
	if status != http.StatusOK {
		k.t.Fatalf("take: %d %s", status, text)
	}
	return decode[takers.Items](k.t, text).Items
}

func (k *taker) take(name string) takers.Item {
	k.t.Helper()
	items := k.takeUpTo(name, 1, testenv.Patience)
	if len(items) != 1 {
		k.t.Fatalf("took %d tasks of %s, want 1", len(items), name)
	}
	return items[0]
}

func (k *taker) wantNone(name string) {
	k.t.Helper()
	if items := k.takeUpTo(name, 10, 0); len(items) > 0 {
		k.t.Fatalf("took a task of %s for job %q, node %s", name, items[0].Job, items[0].Node)
	}
}

// beat returns whether to stop.
func (k *taker) beat(item takers.Item, progress string) bool {
	k.t.Helper()
	status, text := k.post("beat", fmt.Sprintf(`{"token": %q, "progress": %s}`, item.Token, progress))
	if status != http.StatusOK {
		k.t.Fatalf("beat: %d %s", status, text)
	}
	return decode[takers.Beaten](k.t, text).Stop
}

func (k *taker) finish(item takers.Item, outcome string, want int, parts ...string) {
	k.t.Helper()
	status, text := k.post("finish", fmt.Sprintf(`{"token": %q, %s}`, item.Token, outcome))
	if status != want {
		k.t.Fatalf("finish: %d %s, want %d", status, text, want)
	}
	wantText(k.t, text, parts...)
}

func (k *taker) succeed(item takers.Item, result string) {
	k.t.Helper()
	k.finish(item, `"result": `+result, http.StatusOK)
}

func (k *taker) fail(item takers.Item, class string) {
	k.t.Helper()
	k.finish(item, fmt.Sprintf(`"error": {"class": %q, "message": %q}`, class, secret), http.StatusOK)
}

func (k *taker) awaitDemand(name string, want int) {
	k.t.Helper()
	testenv.Eventually(k.t, fmt.Sprint("a demand of ", want, " for ", name), func() bool {
		return fetch(k.address+"/demand?task="+name) == fmt.Sprintf("{\"demand\":%d}\n", want)
	})
}

// wantNoOffers waits until Redis has nothing of any task but the marks of finished takes.
func (k *taker) wantNoOffers() {
	k.t.Helper()
	client := k.Redis.Connect()
	testenv.Eventually(k.t, "every offer to be freed", func() bool {
		for _, key := range client.Keys(k.t.Context(), "*:offer*").Val() {
			if client.TTL(k.t.Context(), key).Val() < 0 {
				return false
			}
		}
		return true
	})
}

func wantEffects(t *testing.T, r jobs.Record, want string) {
	t.Helper()
	states := map[string][]jobs.EffectStatus{}
	for _, e := range r.Effects {
		states[e.Node] = append(states[e.Node], e.Status)
	}
	wantJSON(t, "the effects of "+r.ID, jsonx.Must(states), want)
}

// oneTask is a graph whose node has more keys, and whose output is the task's result.
func oneTask(name, keys string) string {
	return fmt.Sprintf(`{name: %s, start: a, retry: {attempts: 2, backoff: 1ms}, output: "${.got}",
  nodes: {a: {task: {name: work, input: "${.}"}, set: {got: "${$result}"}, %s}}}`, name, keys)
}
