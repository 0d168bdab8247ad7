package graphfile

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/sim"
)

const threeSets = `
name: g
start: a
nodes:
  a: {set: {a: "${.n + 1}"}, next: b}
  b: {set: {b: "${.a * 2}"}, next: c}
  c: {set: {c: "order ${$job.id}: ${.b}"}}`

func BenchmarkThreeSets(b *testing.B) {
	benchmark(b, load(b, Options{}, threeSets)[0], `{"n":1,"item":"tea"}`)
}

// It should allocate as often as BenchmarkThreeSets, since nothing reads the large field.
func BenchmarkThreeSetsBesideALargeField(b *testing.B) {
	benchmark(b, load(b, Options{}, threeSets)[0], `{"n":1,"large":[{}`+strings.Repeat(`,{"sku":"tea"}`, 5000)+`]}`)
}

// The provider's own work is counted too.
func BenchmarkThreeCalls(b *testing.B) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"id":"r1","cents":300}`) }))
	defer server.Close()
	benchmark(b, load(b, env{"API": server.URL}.options(), `
name: g
start: a
nodes:
  a: {http: "${env.API}/prices/${.item}", set: {total: "${$result.cents}"}, next: b}
  b: {http: {method: POST, url: "${env.API}/charges", body: {amount: "${.total}"}}, effect: keyed, set: {receipt: "${$result.id}"}, next: c}
  c: {http: {method: POST, url: "${env.API}/send", body: {receipt: "${.receipt}"}}, effect: at_most_once}`)[0], `{"item":"tea"}`)
}

// Ten times the items should cost ten times as much, though each reads a field that grows with them.
func BenchmarkEach(b *testing.B) {
	g := load(b, Options{}, "merge: {out: append}\n"+oneNode("each: ${.in}", "set: {out: ['${$item * .in[$index]}']}"))[0]
	for _, items := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(items), func(b *testing.B) { benchmark(b, g, `{"in":[1`+strings.Repeat(",1", items-1)+`]}`) })
	}
}

func benchmark(b *testing.B, g *graph.Graph, input string) {
	b.ReportAllocs()
	for b.Loop() {
		if o := engine.Run(b.Context(), g, engine.Job{ID: "job", Input: []byte(input)}, engine.Options{Store: &sim.Memory{}, Clock: clock.Func(time.Now)}); o.Status != engine.Succeeded {
			b.Fatal(o.Err)
		}
	}
}
