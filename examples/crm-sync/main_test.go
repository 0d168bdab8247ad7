package main

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/cairn/cairn/internal/test/testenv"
)

const (
	output = `{"contacts":[{"balance":19.99,"name":"Café Nord"},{"balance":0.1,"name":"Tea House"},{"balance":0.2,"name":"Mill Bakery"}],"cents":2029,"archived":`
	tokens = "issued a token\nissued a token\n"
	event  = `verified {"type":"crm.synced","contacts":3,"cents":2029}` + "\n"
)

func settings(base string) []string {
	return []string{"CRM=" + base, "CRM_ID=" + clientID, "CRM_SECRET=" + clientSecret, "ARCHIVE=" + base + "/archive", "HOOK=" + base + "/hook", "HOOK_SECRET=" + hookSecret}
}

func TestASyncOnAWorker(t *testing.T) {
	t.Parallel()
	var journal strings.Builder
	server := httptest.NewServer(newWorld(&journal))
	defer server.Close()
	env := testenv.New(t)
	if got := env.Command("cairn", "graph", "check", ".").With(settings(server.URL)...).Must(t); !strings.HasSuffix(got, "environment: CRM_SECRET, HOOK_SECRET\n") {
		t.Error(got)
	}
	worker := env.Command("worker", "--graphs", ".").With(settings(server.URL)...).Start(t)

	record := env.Command("enqueue", "crm-sync", `{"contract":"2030.pdf"}`, "--id", "s", "--wait", "--json").Must(t)
	server.Close()
	if !strings.Contains(record, output+"true}") || journal.String() != tokens+"archived 17 bytes, unchanged: true\n"+event {
		t.Errorf("%s\njournal:\n%s", record, journal.String())
	}
	if shown := env.Command("cairn", "job", "show", "s", "--json").Must(t) + worker.Stderr(); strings.Contains(shown, "crm-token-") {
		t.Errorf("a token is in %s", shown)
	}
}

func TestAMissingContractInMemory(t *testing.T) {
	t.Parallel()
	var journal strings.Builder
	server := httptest.NewServer(newWorld(&journal))
	got := testenv.Command{Program: "cairn", Args: []string{"graph", "run", ".", `{"contract":"none.pdf"}`}}.With(settings(server.URL)...).Must(t)
	server.Close()
	if got != output+"false}\n" || journal.String() != tokens+event {
		t.Errorf("%s\njournal:\n%s", got, journal.String())
	}
}
