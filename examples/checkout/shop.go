package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/cairn/cairn/jobs"
)

// entry is one line of the shop's books.
type entry struct {
	ID       string `json:"id"`
	Order    string `json:"order"`
	kind     string
	reversed bool
}

// shop acts once for each Idempotency-Key, and prints what it does.
type shop struct {
	http.Handler
	webhook func(jobs.Signal) error

	mu        sync.Mutex
	journal   io.Writer
	books     map[string]*entry // by id
	byKey     map[string]*entry
	reversals map[string]string // the key of each, by the entry's id
}

func newShop(journal io.Writer, webhook func(jobs.Signal) error) *shop {
	mux := http.NewServeMux()
	s := &shop{Handler: mux, webhook: webhook, journal: journal, books: map[string]*entry{}, byKey: map[string]*entry{}, reversals: map[string]string{}}
	mux.HandleFunc("POST /{kind}", s.create)
	mux.HandleFunc("DELETE /{kind}/{id}", s.reverse)
	return s
}

func (s *shop) create(w http.ResponseWriter, r *http.Request) {
	e := &entry{kind: r.PathValue("kind")}
	if err := json.NewDecoder(r.Body).Decode(e); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	e = s.enter(r.Header.Get("Idempotency-Key"), e)
	// As real banks do, it sends its webhook before its reply, and again after. An order named silent… gets none.
	if e.kind == "charges" && !strings.HasPrefix(e.Order, "silent") {
		event := jobs.Signal{Name: "paid", Key: e.Order, ID: "event-" + e.ID, Data: map[string]string{"charge": e.ID}}
		if strings.HasPrefix(e.Order, "declined") {
			event.Name = "declined"
		}
		if err := s.webhook(event); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		defer func() { go s.webhook(event) }() //nolint:errcheck // the first has arrived
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"id": %q}`, e.ID)
}

func (s *shop) enter(key string, e *entry) *entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	if earlier := s.byKey[key]; earlier != nil && key != "" {
		return earlier
	}
	e.ID = fmt.Sprint(e.kind, "-", len(s.books)+1)
	s.books[e.ID], s.byKey[key] = e, e
	fmt.Fprintln(s.journal, "+", e.ID, e.Order)
	return e
}

// reverse refuses what was never entered, and what another key has reversed.
func (s *shop) reverse(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch e, key := s.books[r.PathValue("id")], r.Header.Get("Idempotency-Key"); {
	case e == nil:
		http.NotFound(w, r)
	case !e.reversed:
		e.reversed, s.reversals[e.ID] = true, key
		fmt.Fprintln(s.journal, "-", e.ID, e.Order)
	case s.reversals[e.ID] != key:
		http.Error(w, "it has been reversed already", http.StatusUnprocessableEntity)
	}
}
