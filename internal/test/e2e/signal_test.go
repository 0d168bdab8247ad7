package e2e

import (
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/cairn/cairn/jobs"
)

// parcels waits for a signal of each item, in a subgraph.
const (
	parcels = `
name: parcels
start: track
merge: {seen: append}
nodes:
  track: {each: "${.ids}", graph: parcel, input: {id: "${$item}"}, set: {seen: ["${$result.news}"]}}
output: ${.seen}`
	parcel = `
name: parcel
start: wait
nodes:
  wait: {wait: {signal: [arrived, lost], key: "${.id}"}, set: {news: "${$result}"}}`
)

func TestSignalsFromTheCommandAndFromPlainNATSReachTheirItems(t *testing.T) {
	s := newSite(t, parcels, parcel)
	sender := s.Command("cairn", "signal", "send", "lost", " a.* ", `{"cents": 12345678901234567890}`, "--id", "evt 1").With("REDIS_URL=redis://" + s.provider.Listener.Addr().String())
	wantText(t, sender.Must(t), "accepted")
	wantText(t, s.cairn("signal", "list"), "lost", "evt 1", "still in NATS")
	s.worker()
	s.enqueue("parcels", `{"ids": [7, " a.* "]}`, "--id", "o")
	s.reaches("o", jobs.Waiting)
	wantText(t, s.cairn("job", "show", "o"), `track[0]/wait waits for the signal arrived or lost, under the key "7"`, "cairn signal send arrived 7")
	_, err := s.jetStream().PublishMsg(t.Context(), &nats.Msg{Subject: "cairn.signals.arrived", Header: nats.Header{"Cairn-Key": {"7"}}})
	must(t, err)
	wantJSON(t, "the output", s.settled("o", jobs.Succeeded).Output, `[{"signal": "arrived", "data": null}, {"signal": "lost", "data": {"cents": 12345678901234567890}}]`)

	wantRefusal(t, s.Command("cairn", "signal", "send", "paid", "k", "yes").Run(t), 2, "text needs quotes")
	wantRefusal(t, s.Command("cairn", "signal", "send", "paid", "").Run(t), 2, "empty")
	wantRefusal(t, s.Command("cairn", "signal", "send", "paid.>", "k").Run(t), 2, "A-Z")
}
