package main

import (
	"fmt"
	"sync"

	"github.com/cairn/cairn/failure"
)

type order struct {
	Customer string `json:"-"`
	Item     string `json:"item"`
	Cents    int    `json:"cents"`
	Status   string `json:"status"`
}

// shop stands in for an order service that honours idempotency keys.
type shop struct {
	orders map[string]order

	mu       sync.Mutex
	receipts map[string]string // by key
}

func newShop() *shop {
	return &shop{receipts: map[string]string{}, orders: map[string]order{
		"A1": {Customer: "c-7", Item: "green tea", Cents: 900, Status: "lost in transit"},
		"A2": {Customer: "c-7", Item: "iron teapot", Cents: 12_000, Status: "arrived broken"},
		"B1": {Customer: "c-8", Item: "cups", Cents: 2400, Status: "delivered"},
	}}
}

func (s *shop) find(customer, id string) (order, error) {
	if o, ok := s.orders[id]; ok && o.Customer == customer {
		return o, nil
	}
	return order{}, failure.New(failure.Invalid, "this customer has no such order")
}

func (s *shop) refund(id, key string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.receipts[key] == "" {
		s.receipts[key] = fmt.Sprintf("refund %d, of order %s", len(s.receipts)+1, id)
	}
	return s.receipts[key]
}
