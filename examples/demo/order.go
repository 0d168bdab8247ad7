package main

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/pipeline"
)

// Order is the job's input, its state and its output.
type Order struct {
	Card    string   `json:"card"`
	Items   []string `json:"items"`
	Cents   int64    `json:"cents"`
	Receipt string   `json:"receipt,omitempty"`
	Parcel  string   `json:"parcel,omitempty"`
}

var prices = map[string]int64{"tea": 450, "pot": 2900, "cup": 1200}

// orderGraph prices an order, charges it and ships it. It holds no code for
// retries, checkpoints or replays: a node returns its error, and Cairn decides.
func orderGraph(providerURL string, backoff time.Duration) *pipeline.Graph[Order] {
	g := pipeline.New[Order]("order", pipeline.Retry(failure.Policy{Attempts: 3, Backoff: backoff}))
	price := g.Node("price", func(_ context.Context, o *Order) error {
		for _, item := range o.Items {
			o.Cents += prices[item]
		}
		return nil
	})
	charge := g.Node("charge", func(ctx context.Context, o *Order) (err error) {
		o.Receipt, err = idempotency.Do(ctx, "charge", func(ctx context.Context, key string) (string, error) {
			return post(ctx, providerURL+"/charges", key, *o)
		})
		return err
	})
	ship := g.Node("ship", func(ctx context.Context, o *Order) (err error) {
		o.Parcel, err = idempotency.Do(ctx, "ship", func(ctx context.Context, key string) (string, error) {
			return post(ctx, providerURL+"/parcels", key, *o)
		})
		return err
	})
	g.Start(price).Then(charge).Then(ship)
	return g
}

func post(ctx context.Context, url, key string, o Order) (string, error) {
	body, err := json.Marshal(o)
	if err != nil {
		return "", err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Idempotency-Key", key)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil {
		return "", err
	}
	if response.StatusCode != http.StatusOK {
		return "", failure.HTTP(response.StatusCode, response.Header, body)
	}
	return string(body), nil
}
