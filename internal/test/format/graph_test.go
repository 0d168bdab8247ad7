package format

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/pipeline"
)

// The samples were taken from this graph, so its names and its shape are frozen with them.

type order struct {
	Account json.Number `json:"account"`
	Items   []string    `json:"items"`
	Lines   []string    `json:"lines" merge:"append"`
	Total   int         `json:"total" merge:"sum"`
	Parcel  string      `json:"parcel"`
}

type parcel struct {
	Label string `json:"label"`
}

var input = order{Account: "12345678901234567890", Items: []string{"tea", "🫖"}}

// provider takes the graph's effects, and fails the one that is broken with a 503.
type provider struct {
	broken string
	// lifetime is that of the key of "capture". One sample has its call open, and grows older every day.
	lifetime []idempotency.Option

	mu    sync.Mutex
	calls []string
	keys  map[string]string
}

func (p *provider) call(ctx context.Context, name string, options ...idempotency.Option) (string, error) {
	return idempotency.Do(ctx, name, func(_ context.Context, key string) (string, error) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.calls, p.keys[name] = append(p.calls, name), key
		if name == p.broken {
			return "", failure.HTTP(503, nil, []byte("down for maintenance"))
		}
		return name + " done", nil
	}, options...)
}

// graph is price (a fan-out), then charge beside stock, then ship (a subgraph that asks), then email.
func (p *provider) graph() *pipeline.Graph[order] {
	g := pipeline.New[order]("order", pipeline.Retry(failure.Policy{Backoff: 5 * time.Second}))
	effects := func(names ...string) func(context.Context, *order) error {
		return func(ctx context.Context, o *order) error {
			for _, name := range names {
				options := map[string][]idempotency.Option{
					"email": {idempotency.AtMostOnce()}, "reserve": {idempotency.BusinessKey("reserve:42", 0)},
					"capture": p.lifetime,
				}
				result, err := p.call(ctx, name, options[name]...)
				if err != nil {
					return err
				}
				o.Lines = append(o.Lines, result)
			}
			return nil
		}
	}
	price := pipeline.Each(g, "price", func(o order) []string { return o.Items }, func(_ context.Context, item string) (order, error) {
		return order{Total: len(item)}, nil
	})
	ship := pipeline.Subgraph(g, "ship", p.shipping(), func(order) parcel { return parcel{} },
		func(o *order, sent parcel) { o.Parcel = sent.Label }, pipeline.Join())
	g.Start(price).Then(g.Node("charge", effects("authorize", "capture")), g.Node("stock", effects("reserve"))).
		Then(ship).Then(g.Node("email", effects("email")))
	return g
}

func (p *provider) shipping() *pipeline.Graph[parcel] {
	g := pipeline.New[parcel]("shipping")
	label := g.Node("label", func(ctx context.Context, s *parcel) (err error) {
		s.Label, err = p.call(ctx, "label")
		return err
	})
	g.Start(label).Then(g.Node("confirm", func(ctx context.Context, s *parcel) error {
		carrier, err := pipeline.Ask(ctx, pipeline.Question[string]{Text: "Which carrier?"})
		s.Label += " by " + carrier
		return err
	}))
	return g
}
