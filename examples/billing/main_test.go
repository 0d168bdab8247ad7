package main

import (
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/cairn/cairn/internal/test/testenv"
)

func TestThreeMonthsAreBilledOnceAndInOrder(t *testing.T) {
	var journal strings.Builder
	server := httptest.NewServer(newBooks(&journal))
	defer server.Close()
	env := testenv.New(t)
	for range 2 {
		env.Command("worker", "--graphs", ".").With("BOOKS=" + server.URL).Start(t).Await("worker started")
	}
	cairn := func(args ...string) string { return env.Command("cairn", args...).Must(t) }
	testenv.Eventually(t, "the schedule", func() bool { return strings.Contains(cairn("schedule", "list"), "month/first") })
	cairn("schedule", "pause", "month/first") // in case the test runs on a first, at six
	for range 2 {
		cairn("schedule", "backfill", "month/first", "--from", "2025-02-01T00:00:00Z", "--to", "2025-04-30T00:00:00Z")
	}
	cairn("job", "wait", "month/first@2025-03-01T05:00:00Z")
	cairn("job", "wait", "month/first@2025-04-01T04:00:00Z") // six in Berlin's summer
	cairn("job", "wait", "fee-ana-2025-04")
	env.Command("enqueue", "bill", `{"customer": "ben", "what": "credit", "cents": -500}`, "--id", "credit").Must(t)
	testenv.Eventually(t, "Ben's line to be blocked", func() bool {
		return strings.Contains(cairn("line", "show", "bill", "ben"), "fee-ben-2025-02 has the turn, and is dead. Behind it: 3 jobs.")
	})
	cairn("dlq", "replay", "fee-ben-2025-02")
	cairn("job", "wait", "credit")
	server.Close()
	want := []string{
		"ana: fee for 2025-02, balance 900", "ana: fee for 2025-03, balance 1800", "ana: fee for 2025-04, balance 2700",
		"ben: fee for 2025-02, balance 1500", "ben: fee for 2025-03, balance 3000", "ben: fee for 2025-04, balance 4500", "ben: credit, balance 4000", "",
	}
	if !slices.Equal(strings.Split(journal.String(), "\n"), want) {
		t.Errorf("the books have:\n%s", journal.String())
	}
}
