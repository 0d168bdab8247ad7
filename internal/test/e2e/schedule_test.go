package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/schedules"
)

const report = `
name: report
start: send
secret: [token]
schedules:
  leap: {cron: "30 2 29 2 *", zone: Europe/Berlin, input: {token: hunter2hunter2}}
output: ${$job.scheduled_at}
nodes:
  send: {http: {method: POST, url: "${env.PROVIDER}/send"}, effect: keyed}
`

func (s *site) schedule(name string, holds func(schedules.Info) bool) (info schedules.Info) {
	s.t.Helper()
	testenv.Eventually(s.t, "the schedule "+name, func() bool {
		shown := s.Command("cairn", "schedule", "show", name, "--json").Run(s.t).Stdout
		return json.Unmarshal([]byte(shown), &info) == nil && holds(info)
	})
	return info
}

func TestOperatingADeclaredSchedule(t *testing.T) {
	s := newSite(t, report)
	wantText(t, s.cairn("graph", "check", "--no-env", s.graphs), "report/leap", "-02-29T02:30:00+01:00")
	s.provider.fail("send", http.StatusOK, http.StatusBadRequest)
	s.worker()
	s.schedule("report/leap", func(schedules.Info) bool { return true })
	wantText(t, s.cairn("schedule", "pause", "report/leap", "--by", "ana"), "is paused")
	backfill := []string{"schedule", "backfill", "report/leap", "--from", "2020-01-01T00:00:00Z", "--to", "2025-01-01T00:00:00Z"}
	wantText(t, s.cairn(append(backfill, "--dry-run")...), "Would add 2 runs")
	wantText(t, s.cairn(backfill...), "Added 2 runs", "report/leap@2024-02-29T01:30:00Z")
	wantText(t, s.cairn(backfill...), "Added 0 runs", "2 times that fired before")
	wantJSON(t, "the output", s.settled("report/leap@2020-02-29T01:30:00Z", jobs.Succeeded).Output, `"2020-02-29T02:30:00+01:00"`)
	s.settled("report/leap@2024-02-29T01:30:00Z", jobs.Dead)
	wantText(t, s.cairn("schedule", "show", "report/leap"), "paused: by ana", "30 2 29 2 * Europe/Berlin", "[secret]", "backfill")

	export := writeFile(t, t.TempDir()+"/dead.json", s.cairn("dlq", "export", "--all"))
	wantText(t, s.Command("cairn", "graph", "run", s.graphs, "--from", export).With("PROVIDER="+s.provider.URL).Must(t), "2024-02-29T02:30:00+01:00")

	s.cairn("schedule", "resume", "report/leap")
	s.schedule("report/leap", func(info schedules.Info) bool { return info.Failing })
	wantText(t, s.cairn("schedule", "list", "--failing"), "report/leap", "failing", "dead")
	s.settled(decode[schedules.Run](t, s.cairn("schedule", "run", "report/leap", "--json")).ID, jobs.Succeeded)
	s.schedule("report/leap", func(info schedules.Info) bool { return !info.Failing })
}

func TestServeFiresAScheduleWithNoWorker(t *testing.T) {
	s := newSite(t, echo)
	create := func(flags ...string) testenv.Result {
		return s.Command("cairn", append([]string{"schedule", "create", "for Ana", "--graph", "echo"}, flags...)...).Run(t)
	}
	wantRefusal(t, create("--cron", "@daily", "--zone", "Berlin"), 2, `no time zone "Berlin"`)
	for range 2 {
		wantText(t, create("--every", "1h").Stdout, "is active")
	}
	everySecond := []string{"--every", "1s", "--overlap", "allow", "--priority", "high", "--input", `{"n": 12345678901234567890}`}
	wantRefusal(t, create(everySecond...), 1, "--replace")
	wantText(t, create(append(everySecond, "--replace")...).Stdout, "is active")
	s.Command("cairn", "serve", "--listen", "127.0.0.1:0").Start(t)
	runs := s.schedule("for Ana", func(info schedules.Info) bool { return len(info.Runs) > 1 }).Runs
	if q := decode[map[string]any](t, s.cairn("queue", "stats", "--json")); q["demand"] == 0.0 || q["ready_high"] == 0.0 {
		t.Errorf("the queue is %v", q)
	}
	s.cairn("schedule", "delete", "for Ana")
	wantRefusal(t, s.Command("cairn", "schedule", "show", "for Ana").Run(t), 1, "there is no schedule")
	s.worker()
	wantJSON(t, "the output", s.settled(runs[1].ID, jobs.Succeeded).Output, `{"n":12345678901234567890}`)
}

const ledger = `
name: ledger
order: ${.account}
tenant: ${.company}
secret: [card]
start: book
nodes:
  book: {http: {method: POST, url: "${env.PROVIDER}/book", body: "${$job.id}"}, effect: keyed}
`

func TestOperatingALine(t *testing.T) {
	s := newSite(t, ledger, `{name: mail, order: {key: "${.to}", busy: skip}, start: a, nodes: {a: {sleep: 1h}}}`)
	s.provider.fail("book", http.StatusBadRequest)
	s.worker()
	for i, key := range []string{`7`, `7.0`, `"7"`} {
		s.enqueue("ledger", `{"account": `+key+`}`, "--id", fmt.Sprint("entry-", i), "--priority", []string{"low", "normal", "high"}[i])
	}
	s.settled("entry-0", jobs.Dead)
	for _, key := range []string{`null`, `""`, `true`, `[7]`, `{}`} {
		if f := s.settled(s.enqueue("ledger", `{"account": `+key+`}`), jobs.Dead).Failure; f.Class != "invalid" || !strings.Contains(f.Message, "no order key") || strings.Count(f.Detail, "${.account}") != 1 {
			t.Errorf("the key %s gave %+v", key, f)
		}
	}
	s.enqueue("ledger", `{"account": 4111111111111112.0, "card": 4111111111111112.0}`, "--id", "secret", "--delay", "1h")
	testenv.Eventually(t, "the key to be hidden", func() bool {
		return strings.Contains(s.Command("cairn", "job", "show", "secret", "--json").Run(t).Stdout, `"order_key":"[secret]"`)
	})
	wantText(t, s.cairn("job", "list", "--search", "entry-2"), "where job entry-0 has the turn and is dead")
	wantText(t, s.cairn("line", "list"), "ledger", "entry-0", "dead")
	wantText(t, s.cairn("line", "show", "ledger", "7"), "Behind it: 2 jobs.\n  entry-1\n  entry-2\nIt blocks the line")
	wantText(t, s.cairn("job", "show", "entry-2"), "entry-0", "high")
	s.cairn("dlq", "replay", "entry-0")
	s.settled("entry-2", jobs.Succeeded)
	var bodies string
	for _, c := range s.provider.calls("book") {
		bodies += strings.Trim(c.body, `"`) + " "
	}
	if bodies != "entry-0 entry-0 entry-1 entry-2 " {
		t.Errorf("the calls were %s", bodies)
	}

	s.enqueue("mail", `{"to": "ana"}`, "--id", "first")
	if second := s.Command("enqueue", "mail", `{"to": "ana"}`, "--wait").Run(t); second.Status != 1 || decode[jobs.Record](t, second.Stdout).SkippedFor != "first" {
		t.Errorf("a job that is passed over gave %+v", second)
	}
}
