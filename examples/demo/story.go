package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/cli/term"
	"github.com/cairn/cairn/jobs"
)

var (
	orders = jobs.Define[Order, Order]("order")

	calm    = Order{Card: "1111", Items: []string{"tea"}}
	retried = Order{Card: "2222", Items: []string{"tea", "pot"}}
	stuck   = Order{Card: "3333", Items: []string{"pot", "cup"}}
)

type story struct {
	*narrator
	provider *provider
	producer *jobs.Client
	operator *deadletter.Client
	events   *nats.Subscription
}

func (s *story) tell(ctx context.Context) error {
	s.print(term.Bold, "Cairn runs three orders: price, charge, ship.")
	s.print(term.Dim, "NATS, a stand-in for Redis, a worker, a bank and a courier run in this process.")

	s.chapter("1. All goes well")
	if err := s.order(ctx, "order-1", calm, jobs.Succeeded); err != nil {
		return err
	}
	s.chapter("2. The bank takes the money, and then fails")
	s.provider.with(func() { s.provider.dropReply = true })
	if err := s.order(ctx, "order-2", retried, jobs.Succeeded); err != nil {
		return err
	}
	s.chapter("3. The courier's token has expired, which no retry can mend")
	s.provider.with(func() { s.provider.tokenExpired = true })
	if err := s.order(ctx, "order-3", stuck, jobs.Dead); err != nil {
		return err
	}
	s.chapter("4. An operator renews the token and replays the dead letter")
	if err := s.replay(ctx, "order-3"); err != nil {
		return err
	}
	s.chapter("The bank's own count")
	return s.audit()
}

func (s *story) order(ctx context.Context, id string, o Order, want jobs.Status) error {
	s.line("shop", term.Plain, fmt.Sprintf("enqueues %s: %s", id, strings.Join(o.Items, " and ")))
	if _, err := orders.Enqueue(ctx, s.producer, o, jobs.ID(id)); err != nil {
		return err
	}
	return s.follow(ctx, want)
}

func (s *story) replay(ctx context.Context, id string) error {
	entry, err := s.operator.Show(ctx, id)
	if err != nil {
		return err
	}
	s.line("operator", term.Cyan, "cairn dlq show "+id)
	s.aside("", "error:  "+strings.TrimSpace(entry.Failure.Detail))
	s.aside("", "done:   "+strings.Join(entry.Done, ", "))
	s.aside("", "to run: "+strings.Join(entry.Due, ", "))
	s.pause()

	s.provider.with(func() { s.provider.tokenExpired = false })
	s.line("operator", term.Cyan, "cairn dlq replay "+id)
	if _, err := s.operator.Replay(ctx, deadletter.Selection{IDs: []string{id}}, deadletter.ReplayOptions{}); err != nil {
		return err
	}
	return s.follow(ctx, jobs.Succeeded)
}

// follow narrates the worker's own events until the job ends.
func (s *story) follow(ctx context.Context, want jobs.Status) error {
	for {
		msg, err := s.events.NextMsgWithContext(ctx)
		if err != nil {
			return err
		}
		var e events.Event
		if err := json.Unmarshal(msg.Data, &e); err != nil {
			return err
		}
		s.event(e)
		if e.Kind == events.JobEnded && e.Status != string(want) {
			return fmt.Errorf("%s is %s, and should be %s", e.Job, e.Status, want)
		} else if e.Kind == events.JobEnded {
			return nil
		}
	}
}

// audit judges by what the bank did, and not by what Cairn says.
func (s *story) audit() error {
	s.print(term.Dim, "  CARD  REQUESTS  CHARGES   TOTAL")
	for _, o := range []Order{calm, retried, stuck} {
		var a account
		s.provider.with(func() { a = s.provider.accounts[o.Card] })
		s.print(term.Plain, fmt.Sprintf("  %s  %8d  %7d  %6s", o.Card, a.requests, a.charges, dollars(a.cents)))
		if a.charges != 1 {
			return fmt.Errorf("card %s was charged %d times", o.Card, a.charges)
		}
	}
	s.print(term.Green, "\nEach card was charged once.")
	s.print(term.Dim, "The graph is in examples/demo/order.go.")
	return nil
}
