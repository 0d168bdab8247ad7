package cairntest

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/sim"
)

// Payment is a request to a [Provider].
type Payment struct {
	To    string
	Cents int64
	// Details stands for the rest of the request, such as a card.
	Details string
}

// Provider is a fake payment provider that behaves as strict ones do. It answers a repeated key as it
// did the first time, refuses another request under that key, and forgets keys after a while.
// [Sweep] counts the money that it moves. Its zero value is ready, and it is safe for concurrent use.
type Provider struct {
	// KeyLifetime is how long it remembers a key, on the job's clock. The default is 24 hours.
	KeyLifetime time.Duration
	// Declines, if set, says which payments it refuses, as [failure.Invalid].
	Declines func(Payment) bool

	mu       sync.Mutex
	keys     map[string]request
	receipts map[string]string  // by key, for ever
	refunds  map[string]*string // their keys, by those of their payments
	payments []Payment
}

// request is what a provider remembers under a key.
type request struct {
	Payment
	at       time.Time
	declined bool
}

// Pay makes a payment, and returns its receipt. ctx must be a node's or a call's. An empty key means a provider that takes none, and so pays every time.
func (p *Provider) Pay(ctx context.Context, key string, payment Payment) (receipt string, err error) {
	try := graph.TryFrom(ctx)
	if try == nil {
		return "", failure.New(failure.Structural, "cairntest: Pay needs the context of a running node")
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	receipt = fmt.Sprintf("%d to %s", payment.Cents, payment.To)
	first, known := p.keys[key]
	if !known || key == "" || try.Now().Sub(first.at) >= cmp.Or(p.KeyLifetime, graph.DefaultKeyTTL) {
		if p.keys == nil {
			p.keys, p.receipts, p.refunds = map[string]request{}, map[string]string{}, map[string]*string{}
		}
		first = request{payment, try.Now(), p.Declines != nil && p.Declines(payment)}
		if p.keys[key] = first; !first.declined {
			p.payments, p.receipts[key] = append(p.payments, payment), receipt
			sim.NotePayment(ctx, payment.To, payment.Cents)
		}
	}
	switch {
	case first.Payment != payment:
		return "", failure.HTTP(http.StatusUnprocessableEntity, nil, []byte("the key was used for another request"))
	case first.declined:
		return "", failure.New(failure.Invalid, "the payment was declined")
	}
	return receipt, nil
}

// Refund pays back the payment that was made under the key paid, which an undo gets from package idempotency's Undone.
// key is the refund's own. It refuses, as [failure.Invalid], what was not paid or has been paid back under another key.
func (p *Provider) Refund(ctx context.Context, key, paid string) (receipt string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	payment, by := p.keys[paid].Payment, p.refunds[paid]
	switch {
	case p.receipts[paid] == "":
		return "", failure.New(failure.Invalid, "there is no such payment to refund")
	case by == nil:
		p.refunds[paid], payment.Cents = &key, -payment.Cents
		p.payments = append(p.payments, payment)
		sim.NotePayment(ctx, payment.To, payment.Cents)
	case *by != key || key == "":
		return "", failure.New(failure.Invalid, "the payment has been refunded already")
	}
	return "refund of " + p.receipts[paid], nil
}

// Balance is the cents that it has paid, less those that it has paid back.
func (p *Provider) Balance() (cents int64) {
	for _, payment := range p.Payments() {
		cents += payment.Cents
	}
	return cents
}

// Find looks a payment up by its key, however old. It fits package idempotency's Reconcile.
func (p *Provider) Find(_ context.Context, key string) (receipt string, found bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	receipt, found = p.receipts[key]
	return receipt, found, nil
}

// Payments returns those that it has made, in order. A refund is one with its cents negated.
func (p *Provider) Payments() []Payment {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.payments)
}
