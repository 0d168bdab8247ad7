package main

import (
	"io"
	"strings"
	"testing"
	"time"
)

func TestDemo(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out, time.Millisecond); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	rest := out.String()
	for _, want := range []string{
		"order-1 succeeded", "charge failed (transient); retry", "order-2 succeeded",
		"ship failed (auth)", "order-3 is a dead letter", "API token expired", "to run: ship", "order-3 succeeded",
		"1111         1        1   $4.50", "2222         2        1  $33.50", "3333         1        1  $41.00",
		"Each card was charged once.",
	} {
		var found bool
		if _, rest, found = strings.Cut(rest, want); !found {
			t.Fatalf("%q is missing, or out of order:\n%s", want, &out)
		}
	}
}

func TestTheAuditCatchesASecondCharge(t *testing.T) {
	s := story{narrator: newNarrator(io.Discard, 0), provider: newProvider(0, nil)}
	s.provider.accounts[calm.Card] = account{requests: 2, charges: 2}
	if err := s.audit(); err == nil || err.Error() != "card 1111 was charged 2 times" {
		t.Errorf("the audit gave %v", err)
	}
}
