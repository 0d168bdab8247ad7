package main

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
)

// standing counts an order's entries that have not been reversed, by kind.
func (s *shop) standing(order string) map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	counts := map[string]int{}
	for _, e := range s.books {
		if e.Order == order && !e.reversed {
			counts[e.kind]++
		}
	}
	return counts
}

func TestTwoHundredOrdersThroughWebhooksCancelsAndAKill(t *testing.T) {
	const orders = 200
	env, ctx := testenv.New(t), t.Context()
	client, err := jobs.NewClient(env.NATS.Connect(), "")
	if err != nil {
		t.Fatal(err)
	}
	ops, err := operator.New(env.NATS.Connect(), env.Redis.Connect(), "")
	if err != nil {
		t.Fatal(err)
	}
	s := newShop(io.Discard, func(signal jobs.Signal) error { _, err := client.Signal(ctx, signal); return err })

	// An order is cancelled while the shop has one of its six calls, and the worker is killed in the midst of all calls.
	random, cancelAt := rand.New(rand.NewPCG(1, 2)), map[string]int{}
	for i := range orders {
		cancelAt[fmt.Sprint("order-", i)] = random.IntN(15)
	}
	var mu sync.Mutex
	calls, halfway := map[string]int{}, make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		order := gjson.GetBytes(body, "order").Str
		mu.Lock()
		calls[order]++
		calls["all"]++
		cancels := calls[order] == cancelAt[order]
		if calls["all"] == 3*orders {
			close(halfway)
		}
		mu.Unlock()
		if s.ServeHTTP(w, r); cancels && r.URL.Path != "/invoices" {
			_, _ = ops.Cancel(ctx, order, "the customer") // the test goes by how the job ends
		}
	}))
	defer server.Close()

	worker := env.Command("worker", "--graphs", ".", "--lease", "2s").With("SHOP=" + server.URL)
	doomed := worker.Start(t)
	for order := range cancelAt {
		if _, err := client.Enqueue(ctx, "checkout", map[string]any{"order": order, "cents": 900, "lines": []string{"tea", "pot", "cup"}}, jobs.ID(order)); err != nil {
			t.Fatal(err)
		}
	}
	testenv.Receive(t, "half of the calls", halfway)
	doomed.Stop(os.Kill)
	worker.Start(t)
	worker.Start(t)

	ended := map[jobs.Status]int{}
	for order := range cancelAt {
		var r jobs.Record
		testenv.Eventually(t, order+" to end", func() bool { r, _ = ops.Get(ctx, order); return r.Status != "" && r.Status.Settled() })
		want := map[string]int{}
		if ended[r.Status]++; r.Status == jobs.Succeeded {
			want = map[string]int{"reservations": 1, "charges": 1, "parcels": 3, "invoices": 1}
			if child, err := client.Wait(ctx, r.Children[0]); err != nil || child.Status != jobs.Succeeded {
				t.Fatalf("the invoice of %s is %s (%v)", order, child.Status, err)
			}
		}
		got := s.standing(order)
		emails := got["emails"]
		if delete(got, "emails"); !maps.Equal(got, want) || emails > 1 || r.Status != jobs.Succeeded && r.Status != jobs.Cancelled {
			t.Errorf("%s is %s (%v), and the books have %v and %d e-mails", order, r.Status, r.Failure, got, emails)
		}
	}
	if ended[jobs.Succeeded] < orders/4 || ended[jobs.Cancelled] < orders/4 {
		t.Errorf("the orders ended %v; want many of each kind", ended)
	}
}

func TestADeclineIsUndone(t *testing.T) {
	var journal strings.Builder
	server := httptest.NewServer(newShop(&journal, func(jobs.Signal) error { return nil }))
	args := []string{"graph", "run", "checkout.yaml", `{"order":"A","cents":900,"lines":["tea"]}`, "--signal", "declined"}
	result := testenv.Command{Program: "cairn", Args: args}.With("SHOP=" + server.URL).Run(t)
	server.Close()
	const want = "+ reservations-1 A\n+ charges-2 A\n- charges-2 A\n- reservations-1 A\n"
	if journal.String() != want || result.Status != 1 || !strings.Contains(result.Stderr, "the job was undone") {
		t.Errorf("%+v\n%s", result, journal.String())
	}
}
