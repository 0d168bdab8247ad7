package main

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"

	"github.com/cairn/cairn/failure"
)

// pretendShop stands in for the books and the bank. The bank declines orders that start with "closed".
type pretendShop struct {
	mu      sync.Mutex
	replies map[string]string // by idempotency key
	journal []string
}

func newPretendShop() *pretendShop { return &pretendShop{replies: map[string]string{}} }

// once makes an entry in the journal, unless key has made one already.
func (s *pretendShop) once(key, kind, subject string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.replies[key] == "" {
		s.journal = append(s.journal, kind+" "+subject)
		s.replies[key] = fmt.Sprint(kind, "-", len(s.journal))
	}
	return s.replies[key]
}

func (s *pretendShop) BookNote(_ context.Context, key, _ string, cents int64) (string, error) {
	return s.once(key, "note", fmt.Sprint(cents)), nil
}

func (s *pretendShop) Pay(_ context.Context, key, order string, cents int64) (string, error) {
	if strings.HasPrefix(order, "closed") {
		return "", failure.HTTP(http.StatusUnprocessableEntity, nil, []byte("the account is closed"))
	}
	return s.once(key, "payment", fmt.Sprint(cents)), nil
}

func (s *pretendShop) VoidNote(_ context.Context, key, note string) error {
	s.once(key, "void", note)
	return nil
}
