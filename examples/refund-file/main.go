// Command refund-file stands in for the shop and the bank that refund.yaml calls.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"sync"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:8090", "the `address` to serve on")
	flag.Parse()
	log.Printf("listening on http://%s", *listen)
	log.Fatal(http.ListenAndServe(*listen, newShop(os.Stdout)))
}

// shop acts once for each Idempotency-Key, and writes what it did to its books.
type shop struct {
	mu    sync.Mutex
	books io.Writer
	ids   map[string]string // by key
}

func newShop(books io.Writer) http.Handler {
	s := &shop{books: books, ids: map[string]string{}}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /credit-notes", func(w http.ResponseWriter, r *http.Request) { s.enter(w, r, "note") })
	mux.HandleFunc("POST /credit-notes/{id}/void", func(w http.ResponseWriter, r *http.Request) { s.enter(w, r, "void") })
	mux.HandleFunc("POST /refunds", func(w http.ResponseWriter, r *http.Request) {
		var refund struct{ Order string }
		if err := json.NewDecoder(r.Body).Decode(&refund); err != nil || refund.Order == "closed-card" {
			http.Error(w, "this card cannot be refunded", http.StatusUnprocessableEntity)
			return
		}
		s.enter(w, r, "refund")
	})
	return mux
}

func (s *shop) enter(w http.ResponseWriter, r *http.Request, kind string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := r.Header.Get("Idempotency-Key")
	if s.ids[key] == "" {
		s.ids[key] = fmt.Sprintf("%s-%d", kind, len(s.ids)+1)
		fmt.Fprintln(s.books, s.ids[key], r.URL.Path)
	}
	fmt.Fprintf(w, `{"id": %q}`, s.ids[key])
}
