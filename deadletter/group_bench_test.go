package deadletter_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cairn/cairn/internal/wire"
)

// BenchmarkGroups groups entries of both formats, with items, labels, statuses and escapes, in 210 groups.
//
//	go test ./deadletter -run '^$' -bench Groups -benchtime 10x
func BenchmarkGroups(b *testing.B) {
	const size = 100_000
	r := openRig(b, b.Context())
	for i := range size {
		must(r.jobs.JS.PublishMsgAsync(variedEntry(i)))
		if i%1000 == 999 {
			<-r.jobs.JS.PublishAsyncComplete()
		}
	}
	for b.Loop() {
		if groups := must(r.dlq.Groups(r.ctx, all)); len(groups) != 210 {
			b.Fatalf("%d groups", len(groups))
		}
	}
}

func variedEntry(i int) *nats.Msg {
	id, graph := fmt.Sprint("order-", i), fmt.Sprint("graph", i%5)
	format, labels := 1, ""
	if i%2 == 0 {
		format, labels = 2, fmt.Sprintf(`"labels":{"region":"eu","user":"%d"},`, i)
	}
	failure := []string{
		`"class":"auth","node":"charge","attempts":1,"status":401,"message":"the provider refused the credentials"`,
		fmt.Sprintf(`"class":"transient","node":"each[%d]/fetch","index":%[1]d,"attempts":5,"uncertain":true,"message":"no reply"`, i%40),
		fmt.Sprintf(`"class":"invalid","node":"check","attempts":1,"message":"field \"größe\" of %s is no number"`, id),
	}[i%3]
	at := time.Unix(1_800_000_000, int64(i)*1_234_567).UTC().Format(time.RFC3339Nano)
	summary := fmt.Sprintf(`{"format":%d,"id":%q,"graph":%q,"queue":"default","generation":0,"thread":0,%s"failure":{%s},"cause":"%016x","enqueued_at":%q,"died_at":%[7]q}`,
		format, id, graph, labels, failure, i%14, at)
	return &nats.Msg{
		Subject: "cairn.dead.default." + graph + "." + wire.IDToken(id), Data: []byte(`{"card":"good","total":12}`),
		Header: nats.Header{"Cairn-Job-Id": {id}, "Cairn-Dead-Letter": {summary}, "Nats-Msg-Id": {wire.IDToken(id) + ".d7k2m1x0a9qz.0"}},
	}
}
