package main

import (
	"context"
	"fmt"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/pipeline"
)

// approvalAbove is the largest refund, in cents, that needs no approval.
const approvalAbove = 5000

// Refund is the job's state. The producer gives Order and Cents.
type Refund struct {
	Order    string `json:"order"`
	Cents    int64  `json:"cents"`
	Approved bool   `json:"approved"`
	Note     string `json:"note"`
	Payment  string `json:"payment"`
}

// Shop is the outside world. Each call honours its idempotency key.
type Shop interface {
	BookNote(ctx context.Context, key, order string, cents int64) (note string, err error)
	Pay(ctx context.Context, key, order string, cents int64) (payment string, err error)
	VoidNote(ctx context.Context, key, note string) error
}

// refundGraph books a credit note and pays it out. If the bank declines, the note is voided.
func refundGraph(shop Shop) *pipeline.Graph[Refund] {
	steps := refunder{shop}
	g := pipeline.New[Refund]("refund")
	review := g.Node("review", reviewRefund)
	approve := g.Node("approve", askForApproval)
	book := g.Node("book", steps.book)
	pay := g.Node("pay", steps.pay, pipeline.Timeout(10*time.Second))
	void := g.Node("void", steps.void)

	g.Start(review)
	review.When(func(r Refund) bool { return r.Approved }, book).Else(approve)
	approve.When(func(r Refund) bool { return r.Approved }, book).Else()
	book.Then(pay)
	// This handler gets a refusal. It does not get a timeout or a 5xx, after which the
	// money may have moved: that job goes to the dead letters with its note still open.
	pay.OnError(void)
	void.Then(g.Node("declined", decline))
	return g
}

func reviewRefund(_ context.Context, r *Refund) error {
	if r.Order == "" || r.Cents <= 0 {
		return failure.New(failure.Invalid, `a refund needs an "order", and "cents" above zero`)
	}
	r.Approved = r.Cents <= approvalAbove // whatever the producer sent
	return nil
}

func askForApproval(ctx context.Context, r *Refund) (err error) {
	r.Approved, err = pipeline.Ask(ctx, pipeline.Question[bool]{
		Text:    fmt.Sprintf("Refund %d cents for order %s?", r.Cents, r.Order),
		Expires: 72 * time.Hour,
		Default: new(false),
	})
	return err
}

type refunder struct{ shop Shop }

func (s refunder) book(ctx context.Context, r *Refund) (err error) {
	r.Note, err = idempotency.Do(ctx, "book", func(ctx context.Context, key string) (string, error) {
		return s.shop.BookNote(ctx, key, r.Order, r.Cents)
	})
	return err
}

func (s refunder) pay(ctx context.Context, r *Refund) (err error) {
	r.Payment, err = idempotency.Do(ctx, "pay", func(ctx context.Context, key string) (string, error) {
		return s.shop.Pay(ctx, key, r.Order, r.Cents)
	}, idempotency.KeyLifetime(24*time.Hour))
	return err
}

func (s refunder) void(ctx context.Context, r *Refund) error {
	_, err := idempotency.Do(ctx, "void", func(ctx context.Context, key string) (struct{}, error) {
		return struct{}{}, s.shop.VoidNote(ctx, key, r.Note)
	})
	return err
}

// decline fails the job on purpose, so that the producer and an operator hear of it.
func decline(ctx context.Context, r *Refund) error {
	return failure.New(failure.Invalid, fmt.Sprintf("credit note %s is void, because %s", r.Note, pipeline.Caught(ctx).Message))
}
