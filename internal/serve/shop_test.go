package serve

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/pipeline"
)

type order struct {
	Total   int64  `json:"total"`
	Address string `json:"address"`
	Email   string `json:"email,omitempty"`
	Note    string `json:"note,omitempty"`
	Receipt string `json:"receipt,omitempty"`
}

// Inputs that the shop treats in a special way.
const (
	large     = 50_000              // a larger total needs approval
	badStreet = "nowhere"           // the carrier refuses it
	lostReply = "lost@mail.example" // the mail server hangs up after the request
)

// shop is the providers behind the order graph. It counts their calls.
type shop struct {
	tokenExpired atomic.Bool

	mu    sync.Mutex
	calls map[string]int
}

func (s *shop) count(effect string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls[effect]
}

func (s *shop) effect(ctx context.Context, name string, fault error, options ...idempotency.Option) (string, error) {
	return idempotency.Do(ctx, name, func(_ context.Context, key string) (string, error) {
		if fault != nil {
			return "", fault
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.calls[name]++
		return name + "-" + key[:6], nil
	}, options...)
}

func newShop() (*shop, *pipeline.Graph[order]) {
	s := &shop{calls: map[string]int{}}
	g := pipeline.New[order]("order")
	g.Dependency(pipeline.Dependency[order]{Name: "mail", Concurrency: 64})
	reserve := g.Node("reserve", func(ctx context.Context, _ *order) error {
		_, err := s.effect(ctx, "reserve", nil)
		return err
	})
	approve := g.Node("approve", func(ctx context.Context, o *order) error {
		approved, err := pipeline.Ask(ctx, pipeline.Question[bool]{Name: "approve", Text: fmt.Sprintf("Charge %d cents? %s", o.Total, o.Note)})
		if err == nil && !approved {
			return pipeline.Goto[order](ctx)
		}
		return err
	})
	charge := g.Node("charge", s.charge)
	email, ship := g.Node("email", s.email, pipeline.Uses("mail")), g.Node("ship", s.ship)
	g.Start(reserve)
	reserve.When(func(o order) bool { return o.Total > large }, approve).Else(charge)
	approve.Then(charge).Then(email, ship).Then(g.Node("close", func(context.Context, *order) error { return nil }, pipeline.Join()))
	pipeline.Output(g, func(o order) map[string]string { return map[string]string{"receipt": o.Receipt} })
	return s, g
}

func (s *shop) charge(ctx context.Context, o *order) (err error) {
	if s.tokenExpired.Load() {
		err = failure.HTTP(http.StatusUnauthorized, nil, []byte(`{"error":"the API token has expired"}`))
	}
	o.Receipt, err = s.effect(ctx, "charge", err)
	return err
}

func (s *shop) email(ctx context.Context, o *order) (err error) {
	if o.Email == lostReply {
		err = fmt.Errorf("reading the mail server's reply: %w", io.ErrUnexpectedEOF)
	}
	_, err = s.effect(ctx, "email", err, idempotency.AtMostOnce())
	return err
}

func (s *shop) ship(_ context.Context, o *order) error {
	if o.Address == badStreet {
		return failure.HTTP(http.StatusUnprocessableEntity, nil, []byte("no such address "+o.Note))
	}
	return nil
}
