package main

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/cairn/cairn/internal/test/testenv"
)

func TestRefundsInMemory(t *testing.T) {
	t.Parallel()
	const paid, notPaid = `{"refunded":true,"refund":"refund-2"}`, `{"refunded":false,"refund":null}`
	const bookedAndPaid = "note-1 /credit-notes\nrefund-2 /refunds\n"
	for _, c := range []struct{ args, says, books string }{
		{`{"order":"A","cents":900}`, paid, bookedAndPaid},
		{`{"order":"A","cents":9000} --answer true`, paid, bookedAndPaid},
		{`{"order":"A","cents":9000} --answer false`, notPaid, ""},
		{`{"order":"A","cents":9000} --skip-waits`, notPaid, ""},
		{`{"order":"A"}`, "missing property 'cents'", ""},
		{
			`{"order":"closed-card","cents":900}`, "the bank declined the refund with 422, and credit note note-1 is void",
			"note-1 /credit-notes\nvoid-2 /credit-notes/note-1/void\n",
		},
	} {
		var books strings.Builder
		shop := httptest.NewServer(newShop(&books))
		result := testenv.Command{Program: "cairn", Args: strings.Fields("graph run . " + c.args)}.With("SHOP=" + shop.URL).Run(t)
		shop.Close()
		if !strings.Contains(result.Stdout+result.Stderr, c.says) || books.String() != c.books {
			t.Errorf("%s: %+v\nbooks:\n%s", c.args, result, books.String())
		}
	}
}

func TestAnApprovalOnAWorker(t *testing.T) {
	t.Parallel()
	var books strings.Builder
	shop := httptest.NewServer(newShop(&books))
	defer shop.Close()
	env := testenv.New(t)
	env.Command("worker", "--graphs", ".").With("SHOP=" + shop.URL).Start(t)

	paused := env.Command("enqueue", "refund", `{"order":"A2","cents":9000}`, "--id", "r", "--wait").Run(t)
	if !strings.Contains(paused.Stdout, "Refund 9000 cents for order A2?") {
		t.Fatalf("%+v", paused)
	}
	if refused := env.Command("cairn", "job", "resume", "r", "--answer", `"maybe"`).Run(t); refused.Status != 1 {
		t.Errorf("an answer off the schema: %+v", refused)
	}
	env.Command("cairn", "job", "resume", "r", "--answer", "true").Must(t)
	record := env.Command("cairn", "job", "wait", "r", "--json").Must(t)
	if again := env.Command("cairn", "job", "resume", "r", "--answer", "true").Run(t); again.Status != 1 {
		t.Errorf("a second answer: %+v", again)
	}
	shop.Close()
	if !strings.Contains(record, `"refund":"refund-2"`) || books.String() != "note-1 /credit-notes\nrefund-2 /refunds\n" {
		t.Errorf("%s\nbooks:\n%s", record, books.String())
	}
}
