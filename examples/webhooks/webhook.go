package main

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"net/http"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/pipeline"
)

// endpoint is kept out of the job, whose state operators can read.
type endpoint struct{ URL, Secret string }

type delivery struct {
	Tenant string          `json:"tenant"`
	Event  json.RawMessage `json:"event"`
	Status int             `json:"status"`
}

const threeDays = 72 * time.Hour

func webhookGraph(tenants map[string]endpoint) *pipeline.Graph[delivery] {
	// Waiting behind an open breaker spends no retries, so only the time limit ends that wait.
	g := pipeline.New[delivery]("webhook", pipeline.Limits{Time: threeDays + time.Hour})
	g.Dependency(pipeline.Dependency[delivery]{
		Name: "webhooks", Per: func(d delivery) string { return d.Tenant },
		Failures: 5, Cooldown: time.Minute, Concurrency: 4, Rate: 50,
	})
	deliver := func(ctx context.Context, d *delivery) (err error) {
		to, known := tenants[d.Tenant]
		if !known {
			return failure.New(failure.Invalid, "the tenant has no endpoint")
		}
		d.Status, err = idempotency.Do(ctx, "post", func(ctx context.Context, key string) (int, error) {
			return to.post(ctx, key, d.Event)
		})
		return err
	}
	g.Start(g.Node("deliver", deliver, pipeline.Uses("webhooks"), pipeline.Timeout(15*time.Second),
		pipeline.Retry(failure.Policy{Attempts: 200, Backoff: 5 * time.Second, Factor: 3, MaxBackoff: time.Hour, For: threeDays})))
	return g
}

// client follows no redirect, which could lead from a tenant's address to a private one.
var client = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// post sends the same Webhook-Id on every try, so that the receiver can drop repeats.
func (e endpoint) post(ctx context.Context, id string, event []byte) (int, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.URL, bytes.NewReader(event))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Webhook-Id", id)
	request.Header.Set("Webhook-Signature", sign(e.Secret, id, event))
	response, err := client.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, 1024)) // the status decides
	return response.StatusCode, failure.HTTP(response.StatusCode, response.Header, body)
}

func sign(secret, id string, event []byte) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(id + "."))
	mac.Write(event)
	return hex.EncodeToString(mac.Sum(nil))
}
