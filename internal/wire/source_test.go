package wire_test

import (
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/cairn/cairn/internal/wire"
)

func TestACopiedMessageIsNamedByItsOrigin(t *testing.T) {
	id := func(graph, source string) string {
		e, err := ns.Open(ns.Job("default", graph), nats.Header{"Nats-Stream-Source": {source}}, nil, meta)
		if err != nil {
			t.Error(err)
		}
		return e.ID
	}
	first := id("ship", "ORDERS 7 orders.* to orders.eu AAAA")
	if first != "ORDERS-7-5ddcdeac" {
		t.Errorf("the id is %s; another would run a job again when its message is copied again after an upgrade", first)
	}
	if other := id("ship", "ORDERS 7 orders.eu elsewhere orders.eu AAAA"); other != first {
		t.Errorf("an edit of the source renames %s to %s", first, other)
	}
	if first == id("bill", "ORDERS 7 orders.* to orders.eu AAAA") || first == id("ship", "ORDERS 7 orders.* to orders.eu BBBB") {
		t.Error("another graph, or a stream that was created again, shares the id")
	}
	if id("ship", strings.Repeat("S", 255)+" 7 orders.* to orders.eu AAAA") == wire.DerivedID(meta) {
		t.Error("a long stream name loses the origin")
	}
	if old := id("ship", "ORDERS 7 orders.* to orders.eu"); old != wire.DerivedID(meta) {
		t.Errorf("with no identity the id is %s", old)
	}
}
