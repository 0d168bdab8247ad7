package wire_test

import (
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/cairn/cairn/internal/wire"
)

func TestACopiedMessageIsKnownByItsOrigin(t *testing.T) {
	origin := func(graph, source string) string {
		e, err := ns.Open(ns.Job("default", graph), nats.Header{"Nats-Stream-Source": {source}}, nil, meta)
		if err != nil || e.ID != wire.DerivedID(meta) {
			t.Errorf("the id is %q (%v), and release 1 would run the job under another", e.ID, err)
		}
		return e.Origin
	}
	first := origin("ship", "ORDERS 7 orders.* to orders.eu AAAA")
	if other := origin("ship", "ORDERS 7 orders.eu elsewhere orders.eu AAAA"); first == "" || other != first {
		t.Errorf("an edit of the source changes %q to %q", first, other)
	}
	if first == origin("bill", "ORDERS 7 orders.* to orders.eu AAAA") || first == origin("ship", "ORDERS 7 orders.* to orders.eu BBBB") {
		t.Error("another graph, or a stream that was created again, shares the origin")
	}
	if old := origin("ship", "ORDERS 7 orders.* to orders.eu"); old != "" {
		t.Errorf("with no identity the origin is %q", old)
	}
}
