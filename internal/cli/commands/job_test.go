package commands

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/cairn/cairn/internal/test/testenv"
)

const batchGraph = `
name: batch
start: [send, nap]
labels: {customer: "${.customer}"}
keep: steps
secret: [pin]
nodes:
  send:
    each: ${.rows}
    http: {method: POST, url: "${env.SHOP}/reserve/${$item.card}", headers: {Authorization: "Bearer ${env.SHOP_TOKEN}"}, form: {code: "${.pin}", row: "${$index}"}}
    effect: keyed
    retry: {backoff: 1h, max_backoff: 1h, jitter: 0}
  nap: {sleep: "${.nap // 0}"}
`

func (in *incident) batchFile() string {
	file := filepath.Join(in.t.TempDir(), "batch.yaml")
	if err := os.WriteFile(file, []byte(batchGraph), 0o600); err != nil {
		in.t.Fatal(err)
	}
	return file
}

func TestJobShowFitsAScreenAndSaysWhatEachTaskWaitsFor(t *testing.T) {
	in := newIncident(t)
	in.Command("worker", "--graphs", in.batchFile(), "--queue", "batch").With("SHOP="+in.shopURL, "SHOP_TOKEN=hunter2hunter2").Start(t)
	rows := strings.Repeat(`{"card": "ok"},`, 249) + `{"card": "down"}, {"card": "down", "text": "` + strings.Repeat("x", 5000) + `"}`
	in.Command("enqueue", "batch", `{"customer": 7, "pin": "912", "nap": "3h10m", "rows": [`+rows+`]}`, "--id", "big", "--queue", "batch").Run(t)
	testenv.Eventually(t, "the job to wait", func() bool { return strings.Contains(in.run("cairn job list --status waiting", 0), "big") })

	shown := in.run("cairn job show big", 0, "customer=7", "249 of 251 items done", "send[249] retries in ", "failed as transient: HTTP 503",
		"nap sleeps, and wakes in 3h", "uncertain", "more lines", "For all of it: cairn job show big --full")
	lines := strings.Split(shown, "\n")
	if len(lines) > 61 || len(shown) > 61*200 {
		t.Errorf("it has %d lines and %d bytes:\n%s", len(lines), len(shown), shown)
	}
	whole := in.run("cairn job show big --full", 0, strings.Repeat("x", 5000), `"url":"${env.SHOP}/reserve/down","form":{"code":"[secret]","row":250}`, "earlier ones were not kept")
	if strings.Count(whole, "keyed") != 251 || strings.Contains(whole, "hunter2") || strings.Contains(whole, `"912"`) {
		t.Errorf("it lacks an effect, or has a secret:\n%.3000s", whole)
	}
}

func TestGraphRunShowsTheStepsOfAGraphThatKeepsThem(t *testing.T) {
	in := newIncident(t)
	result := in.Command("cairn", "graph", "run", in.batchFile(), `{"pin": "912", "rows": [{"card": "a"}]}`).With("SHOP="+in.shopURL, "SHOP_TOKEN=hunter2hunter2").Run(t)
	if want := `send[0]  http    {"method":"POST","url":"${env.SHOP}/reserve/a","form":{"code":"[secret]","row":0}}`; !strings.Contains(result.Stderr, want) {
		t.Errorf("no %s in:\n%s", want, result.Stderr)
	}
}

func TestJobsAreFoundReplayedAndErasedByLabel(t *testing.T) {
	in := newIncident(t)
	for n := range 7 {
		in.Command("enqueue", "order", `{"card": "c"}`, "--id", fmt.Sprint("Order-", n), "--label", fmt.Sprint("customer=", n%2), "--wait").Run(t)
	}
	ids := func(text string) string {
		return strings.Join(regexp.MustCompile(`(?m)^Order-\d`).FindAllString(text, -1), " ")
	}
	first := in.Command("cairn", "job", "list", "--label", "customer=0", "--limit", "3").Run(t)
	_, after, _ := strings.Cut(first.Stderr, "add ")
	for line, want := range map[string]string{
		"--label customer=0 " + after: "Order-0", "--search er-5 --since 1h": "Order-5", "--until 1h": "", "--label customer=1 --status dead": "Order-5 Order-3 Order-1",
	} {
		if got := ids(in.run("cairn job list "+line, 0)); got != want || ids(first.Stdout) != "Order-6 Order-4 Order-2" {
			t.Errorf("%s: got %q, want %q, after %q", line, got, want, first.Stdout)
		}
	}
	for line, want := range map[string]string{
		"job list --label customer": "KEY=VALUE", "job list --label customer=": "has no value", "job list --search=": "is empty", "job list --after x": "no cursor",
		"job erase": "either job ids or --label", "job erase --label customer=0": "4 jobs would be erased", "dlq stop nothing": "no rollout's id",
	} {
		in.run("cairn "+line, 2, want)
	}

	in.locked(func() { in.renewed = true })
	in.run("cairn queue pause default", 0)
	rollout := suggestion.FindString(in.run("cairn dlq replay --label customer=1 --detach --yes", 0, "Replayed 0 of 3 jobs"))
	rollout, _, _ = strings.Cut(rollout, "#")
	testenv.Eventually(t, "a worker to carry it on", func() bool { return strings.Contains(in.run(rollout, 0), "waits for its queue, which is paused") })
	in.run("cairn queue resume default", 0)
	testenv.Eventually(t, "it to finish", func() bool { return strings.Contains(in.run("cairn dlq rollouts --json", 0), `"succeeded":3`) })
	in.run("cairn job show Order-1", 0, `{"card": "c"}`, "Done      reserve, charge", "in rollout")

	in.run("cairn job erase --label customer=0 --yes", 0, "Erased 4 jobs.")
	in.run("cairn job erase Order-1 --by privacy", 0, "Erased 1 job.")
	if shown := in.run("cairn job show Order-1", 0, "Erased", "by privacy", "keyed"); strings.Contains(shown, "card") || strings.Contains(shown, "ch_1") {
		t.Errorf("the job still shows its data:\n%s", shown)
	}
	in.run("cairn dlq groups", 0, "There are no dead letters.")
}
