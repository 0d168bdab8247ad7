package main

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/cairn/cairn/cairntest"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/worker"
)

var paid = json.RawMessage(`{"type":"invoice.paid"}`)

// receiver is a tenant's endpoint, which answers 503 to its first calls.
type receiver struct {
	endpoint
	mu    sync.Mutex
	calls int
	ids   map[string]bool
}

func newReceiver(t *testing.T, failures int) *receiver {
	r := &receiver{ids: map[string]bool{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		id := request.Header.Get("Webhook-Id")
		if request.Header.Get("Webhook-Signature") != sign("s3cret", id, paid) || string(body) != string(paid) {
			t.Errorf("a bad signature or body: %s", body)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.ids[id] = true
		if r.calls++; r.calls <= failures {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(server.Close)
	r.endpoint = endpoint{URL: server.URL, Secret: "s3cret"}
	return r
}

func (r *receiver) seen() (calls, ids int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.calls, len(r.ids)
}

func TestADeliveryOutlastsTwoDaysOfDowntime(t *testing.T) {
	acme := newReceiver(t, 55)
	result := cairntest.Run(t, webhookGraph(map[string]endpoint{"acme": acme.endpoint}), delivery{Tenant: "acme", Event: paid})
	if _, ids := acme.seen(); result.State.Status != http.StatusOK || result.Elapsed < 48*time.Hour || ids != 1 {
		t.Errorf("status %d after %s under %d ids (%v); want 200 after two days under one id", result.State.Status, result.Elapsed, ids, result.Err)
	}
}

func TestADeliveryIsGivenUpAfterThreeDays(t *testing.T) {
	acme := newReceiver(t, 1000)
	result := cairntest.Run(t, webhookGraph(map[string]endpoint{"acme": acme.endpoint}), delivery{Tenant: "acme", Event: paid})
	if result.Failure == nil || result.Failure.Class != failure.Transient || result.Elapsed < threeDays-time.Hour || result.Elapsed > threeDays {
		t.Errorf("ended with %v after %s; want a transient failure in the last hour of the third day", result.Err, result.Elapsed)
	}
}

func TestATenantThatIsDownDelaysNobodyElse(t *testing.T) {
	env, down, up := testenv.New(t), newReceiver(t, 1000), newReceiver(t, 0)
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	client, err := jobs.NewClient(env.NATS.Connect(), "")
	if err != nil {
		t.Fatal(err)
	}
	const backlog = 100
	webhooks := jobs.Define[delivery, delivery]("webhook")
	for range backlog {
		if _, err := webhooks.Enqueue(ctx, client, delivery{Tenant: "down", Event: paid}); err != nil {
			t.Fatal(err)
		}
	}
	last, err := webhooks.Enqueue(ctx, client, delivery{Tenant: "up", Event: paid})
	if err != nil {
		t.Fatal(err)
	}
	w, err := worker.New(worker.Config{NATS: env.NATS.Connect(), Redis: env.Redis.Connect(), Concurrency: 8},
		webhookGraph(map[string]endpoint{"down": down.endpoint, "up": up.endpoint}))
	if err != nil {
		t.Fatal(err)
	}
	stopped := make(chan error)
	go func() { stopped <- w.Run(ctx) }()
	if done, err := last.Wait(ctx); err != nil || done.Status != http.StatusOK {
		t.Errorf("the healthy tenant's delivery: %+v, %v", done, err)
	}
	cancel()
	if err := <-stopped; err != nil {
		t.Error(err)
	}
	// Five open the breaker, and three more can be under way by then.
	if calls, _ := down.seen(); calls > 8 {
		t.Errorf("the tenant that is down got %d calls for %d deliveries; want 8 at most", calls, backlog)
	}
}
