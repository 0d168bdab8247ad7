package sdk

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/cairn/cairn/internal/test/testenv"
)

// The nodes of the cases' graphs. NAME stands for the case's own name.
const (
	echo       = `a: {set: {result: "${.}"}}`
	question   = `a: {ask: "Go on?", next: b}, b: {ask: "Really?", set: {result: "${$result}"}}`
	signalled  = `a: {wait: {signal: NAME, key: "${.key}"}, set: {result: "${$result.data}"}}`
	task       = `a: {task: {name: NAME, input: "${.}"}, set: {result: "${$result}"}, `
	keyed      = task + `effect: keyed}`
	atMostOnce = task + `effect: at_most_once}`
	limited    = task + `effect: repeatable, timeout: 1s, retry: {attempts: 1}}`
)

var cases = []struct {
	run   func(*rig)
	name  string
	nodes string // default: keyed
	// async also runs the case with an async handler, in the SDK that has two kinds.
	async bool
	// lease gives the case servers of its own. The shared ones have a lease that a busy machine does not miss.
	lease string
}{
	{blockingPastALease, "blocking_past_a_lease", atMostOnce, true, "2s"},
	{serverRestart, "server_restart", atMostOnce, false, "2s"},
	{killedTaker, "killed_taker", "", false, "2s"},
	{frozenTaker, "frozen_taker", "", false, "2s"},
	{lateTake, "late_take", atMostOnce, false, "2s"},
	{blockedTakerGivesBack, "blocked_taker_gives_back", atMostOnce, true, ""},

	{enqueueGetWait, "enqueue_get_wait", echo, false, ""},
	{oddIDs, "odd_ids", echo, false, ""},
	{clientNumbers, "client_numbers", echo, false, ""},
	{clientRetries, "client_retries", echo, false, ""},
	{clientErrors, "client_errors", echo, false, ""},
	{waitTimeoutAndCancel, "wait_timeout_and_cancel", signalled, false, ""},
	{answers, "answers", question, false, ""},
	{signals, "signals", signalled, false, ""},
	{watchReconnects, "watch_reconnects", "", false, ""},

	{results, "results", "", true, ""},
	{errorClasses, "error_classes", "", true, ""},
	{unusableResults, "unusable_results", "", false, ""},
	{progressReports, "progress", "", false, ""},
	{progressFlood, "progress_flood", atMostOnce, false, ""},
	{concurrency, "concurrency", "", true, ""},
	{cancelStops, "cancel_stops", "", true, ""},
	{timeoutStops, "timeout_stops", limited, true, ""},
	{unreliableNetwork, "unreliable_network", atMostOnce, false, ""},
	{sigtermDrains, "sigterm_drains", atMostOnce, true, ""},
	{ownSignals, "own_signals", atMostOnce, true, ""},
	{secondSignal, "second_signal", "", false, ""},
	{refusedTaker, "refused_taker", "", false, ""},
}

var drivers = []struct {
	name    string
	async   bool
	command func(*testing.T) testenv.Command
}{
	{"typescript", false, func(t *testing.T) testenv.Command { return node(t, "driver.mjs") }},
	{"python", false, pythonDriver},
	{"python_async", true, func(t *testing.T) testenv.Command { return pythonDriver(t).With("ASYNC=1") }},
}

func pythonDriver(t *testing.T) testenv.Command {
	return python(t, inRepo("internal/test/sdk/testdata/driver.py"))
}

func TestConformance(t *testing.T) {
	t.Parallel()
	graphs := map[string]string{}
	for _, c := range cases {
		for _, driver := range drivers {
			name := c.name + "-" + driver.name
			graph := fmt.Sprintf(`{name: NAME, start: a, output: "${.result}", retry: {attempts: 2, backoff: 10ms}, nodes: {%s}}`, cmp.Or(c.nodes, keyed))
			graphs[name] = strings.ReplaceAll(graph, "NAME", name)
		}
	}
	shared := newSite(t, "6s", graphs)
	for _, c := range cases {
		for _, driver := range drivers {
			if driver.async && !c.async {
				continue
			}
			t.Run(c.name+"/"+driver.name, func(t *testing.T) {
				t.Parallel()
				r := &rig{T: t, name: c.name + "-" + driver.name, site: shared, driver: driver.command(t)}
				if c.lease != "" {
					r.site = newSite(t, c.lease, map[string]string{r.name: graphs[r.name]})
				}
				r.front = newFront(t, r.site.url)
				c.run(r)
			})
		}
	}
}
