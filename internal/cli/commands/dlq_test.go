package commands

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/internal/test/testenv"
)

const orderGraph = `
name: order
start: reserve
nodes:
  reserve:
    http: {method: POST, url: "${env.SHOP}/reserve/${.card}"}
    effect: keyed
    retry: {attempts: 1}
    next: charge
  charge:
    http: {method: POST, url: "${env.SHOP}/charge/${.card}"}
    effect: at_most_once
    set: {receipt: "${$result.id}"}
`

// incident is a worker, a shop whose token has expired, and an operator at a shell.
type incident struct {
	testenv.Env
	t         *testing.T
	graphFile string
	shopURL   string

	mu      sync.Mutex
	renewed bool
	calls   map[string]int // those that the shop carried out, by path
}

func newIncident(t *testing.T) *incident {
	t.Parallel()
	in := &incident{Env: testenv.New(t), t: t, graphFile: filepath.Join(t.TempDir(), "order.yaml"), calls: map[string]int{}}
	shop := httptest.NewServer(in)
	t.Cleanup(shop.Close)
	if err := os.WriteFile(in.graphFile, []byte(orderGraph), 0o600); err != nil {
		t.Fatal(err)
	}
	in.shopURL = shop.URL
	in.Command("worker", "--graphs", in.graphFile).With("SHOP=" + shop.URL).Start(t)
	return in
}

func (in *incident) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	in.mu.Lock()
	defer in.mu.Unlock()
	switch {
	case r.URL.Path == "/charge/declined":
		http.Error(w, "declined \x1b[2J\u009b", http.StatusBadRequest)
	case r.URL.Path == "/reserve/down":
		http.Error(w, "down", http.StatusServiceUnavailable)
	case r.URL.Path == "/charge/lost":
		in.calls[r.URL.Path]++
		http.Error(w, "no word from the bank", http.StatusBadGateway)
	case strings.HasPrefix(r.URL.Path, "/charge/") && !in.renewed:
		http.Error(w, fmt.Sprintf("token expired (request %d)", len(in.calls)), http.StatusUnauthorized)
	default:
		in.calls[r.URL.Path]++
		fmt.Fprint(w, `{"id": "ch_1"}`)
	}
}

func (in *incident) locked(do func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	do()
}

// kill enqueues jobs, given as lines of JSON, and waits for their deaths.
func (in *incident) kill(lines string) {
	enqueue := in.Command("enqueue", "order", "--file", "-", "--id-field", "id", "--wait")
	enqueue.Stdin = strings.NewReader(lines)
	enqueue.Run(in.t)
}

// run runs a cairn command that has no quotes, checks its exit status and its words, and returns its results.
func (in *incident) run(line string, status int, want ...string) string {
	in.t.Helper()
	result := in.Command("cairn", strings.Fields(strings.TrimPrefix(line, "cairn "))...).With("SHOP=" + in.shopURL).Run(in.t)
	text := result.Stdout + result.Stderr
	if result.Status != status || strings.ContainsAny(text, "\x1b\u009b") {
		in.t.Fatalf("%s: exit status %d, want %d and no control character:\n%s", line, result.Status, status, text)
	}
	for _, part := range want {
		if !strings.Contains(text, part) {
			in.t.Fatalf("%s: no %q in:\n%s", line, part, text)
		}
	}
	return result.Stdout
}

var suggestion = regexp.MustCompile(`cairn dlq .*`)

func TestExpiredToken(t *testing.T) {
	in := newIncident(t)
	jobs := `{"id": "bad-1", "card": "declined"}` + "\n" + `{"id": "bad-2", "card": "declined"}` + "\n"
	for i := range 60 {
		jobs += fmt.Sprintf(`{"id": "order-%d", "card": "c%[1]d"}`+"\n", i)
	}
	in.kill(jobs)

	replay := suggestion.FindString(in.run("cairn dlq groups", 0, "60 jobs  auth  graph order, node charge", "token expired", "62 dead letters in 2 groups"))
	in.run(replay+" --dry-run", 0, "60 of 60 jobs would be replayed", "done: skipped", "--fresh would repeat 60 effects", "Next: "+replay)
	in.run(replay, 2, "60 jobs would be replayed", "--yes")
	in.run(replay+" --yes", 1, "Replayed 5 of 60 jobs", "Untouched: 55", "5 of 5 replayed jobs died again", "token expired")

	in.locked(func() { in.renewed = true })
	var summary deadletter.Summary
	if err := json.Unmarshal([]byte(in.run(replay+" --yes --json --by on-call", 0)), &summary); err != nil || summary.Done != 60 || summary.Succeeded != 60 {
		t.Fatalf("summary %+v, error %v", summary, err)
	}
	in.run(replay+" --yes", 0, "No dead letter matches")
	testenv.Eventually(t, "every card to be charged", func() (done bool) {
		in.locked(func() { done = len(in.calls) == 2*60+1 })
		return done
	})
	in.locked(func() {
		for path, count := range in.calls {
			if count != 1 && path != "/reserve/declined" {
				t.Errorf("%s was called %d times", path, count)
			}
		}
	})
	in.run("cairn job show order-7", 0, "by on-call")

	in.run("cairn dlq list", 0, "bad-1", "invalid")
	in.run("cairn dlq list --json", 0, `"id":"bad-2"`, `"status":"dead"`, `"queue":"default"`, `"detail":`)
	in.run("cairn dlq show bad-1", 0, `declined \x1b[2J`, "History", "Effects")
	export := filepath.Join(t.TempDir(), "dead.json")
	if err := os.WriteFile(export, []byte(in.run("cairn dlq export bad-1", 0)), 0o600); err != nil {
		t.Fatal(err)
	}
	in.run("cairn graph run "+in.graphFile+" --from "+export, 1, "HTTP 400")
	in.locked(func() {
		if count := in.calls["/reserve/declined"]; count != 2 {
			t.Errorf("two jobs and an export reserved %d times", count)
		}
	})

	in.run(`cairn dlq replay bad-1 --set {"card":"new"} --canary 1`, 0, "Replayed 1 job.")
	in.run("cairn dlq replay bad-1", 1, "is not dead: its status is succeeded")
	in.run("cairn dlq discard --all", 0, "Discarded 1 job.")
	in.run("cairn dlq groups", 0, "There are no dead letters.")
}

func TestEffectInDoubt(t *testing.T) {
	in := newIncident(t)
	in.kill(`{"id": "-a", "card": "lost"}`)
	in.run(suggestion.FindString(in.run("cairn dlq groups", 0, "in_doubt")), 0, "cairn dlq resolve --did-not-happen -- -a")
	in.run("cairn dlq replay --all", 1, "in doubt", "cairn dlq resolve")
	in.run("cairn dlq discard --all", 1, "in doubt")

	resolved := in.run(`cairn dlq resolve --happened --result {"id":"ch_9"} --by finance -- -a`, 0, "Resolved 1 job.")
	in.run(`cairn dlq resolve --happened --result {"id":"ch_8"} -- -a`, 1, "finance recorded at", `{"id":"ch_9"}; to replace that, add --correct`)
	in.run("cairn dlq show -- -a", 0, "by finance", "cairn dlq replay")
	in.run(suggestion.FindString(resolved), 0, "Replayed 1 job.")
	in.run("cairn job wait --json -- -a", 0, `"receipt":"ch_9"`)
	in.locked(func() {
		if count := in.calls["/charge/lost"]; count != 1 {
			t.Errorf("the card was charged %d times", count)
		}
	})
}

func TestAnEditBesideAnUncertainCallWaitsForItsOutcome(t *testing.T) {
	in := newIncident(t)
	in.kill(`{"id": "a", "card": "down"}`)
	const refusal = "an edit must wait"
	in.run("cairn dlq replay a --dry-run", 0, "1 of 1 job would be replayed")
	in.run(`cairn dlq replay a --set {"card":"other"} --dry-run`, 0, refusal)
	in.run(`cairn dlq replay a --set {"card":"other"}`, 1, refusal)
	in.run("cairn dlq resolve a --did-not-happen", 0)
	in.run(`cairn dlq replay a --set {"card":"other"}`, 0, "Replayed 1 job.")
}

func TestWrongDLQUsage(t *testing.T) {
	t.Parallel()
	in := &incident{Env: testenv.New(t), t: t}
	for line, want := range map[string]string{
		"replay":                                "nothing is selected",
		"replay --dry-run":                      "nothing is selected",
		"discard --class auth --graph=":         "--graph is empty",
		"replay a --all":                        "not both",
		"replay a --set [1]":                    "--set",
		"replay a --rate -1":                    "rate is -1",
		"list --since 2030-01-31":               "the zone too",
		"list --since 2":                        "needs a unit",
		"list --class nope":                     "use one of",
		"list --group auth":                     "cairn dlq groups",
		"resolve a":                             "one of --happened",
		"resolve a --happened --did-not-happen": "one of --happened",
		"resolve a --did-not-happen --result 1": "no result",
	} {
		in.run("cairn dlq "+line, 2, want)
	}
	for _, variable := range []string{"CAIRN_QUEUE=default", "CAIRN_ALL=true"} {
		if got := in.Command("cairn", "dlq", "discard", "--yes").With(variable).Run(t); !strings.Contains(got.Stderr, "nothing is selected") {
			t.Errorf("a bare discard with %s: %+v", variable, got)
		}
	}
}

func TestProgress(t *testing.T) {
	s := deadletter.Summary{Selected: 200, Done: 95, Refused: 5, Remaining: 100, DiedAgain: 2}
	if got, want := bar(s, 4)+" "+progressLine(s, "replayed"), "██░░ 95 of 200 replayed, 2 died again, 5 refused"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
