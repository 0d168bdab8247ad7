// Command crm-sync stands in for the CRM, the archive and the webhook's receiver that sync.yaml calls.
package main

import (
	"bytes"
	"crypto/rand"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strconv"
	"sync"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

const (
	clientID, clientSecret = "demo", "demo-client-secret"
	hookSecret             = "whsec_ZGVtby1ob29rLXNlY3JldA=="
)

var (
	// contract begins as a PDF does, with bytes that are no text.
	contract = []byte("%PDF-1.7\n%\xe2\xe3\xcf\xd3\n\x00\xff")
	// pages are in ISO 8859-1, as the CRM says in their Content-Type.
	pages = []string{
		"{\"name\": \"Caf\xe9 Nord\", \"balance\": 19.99}",
		`{"name": "Tea House", "balance": 0.1}`,
		`{"name": "Mill Bakery", "balance": 0.2}`,
	}
)

func main() {
	listen := flag.String("listen", "127.0.0.1:8091", "the `address` to serve on")
	flag.Parse()
	log.Printf("listening on http://%s", *listen)
	log.Fatal(http.ListenAndServe(*listen, newWorld(os.Stdout)))
}

// world writes what happens to its journal. Each of its tokens is good for two calls.
type world struct {
	mu      sync.Mutex
	journal io.Writer
	calls   map[string]int // that are left, by Authorization header
}

func newWorld(journal io.Writer) http.Handler {
	w := &world{journal: journal, calls: map[string]int{}}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /token", w.token)
	mux.HandleFunc("GET /contacts", w.guarded(contacts))
	mux.HandleFunc("GET /contracts/2030.pdf", w.guarded(func(out http.ResponseWriter, _ *http.Request) { _, _ = out.Write(contract) }))
	mux.HandleFunc("PUT /archive/{name}", w.archive)
	mux.HandleFunc("POST /hook", w.receive)
	return mux
}

func (w *world) note(line string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	fmt.Fprintln(w.journal, line)
}

func (w *world) token(out http.ResponseWriter, r *http.Request) {
	if id, secret, _ := r.BasicAuth(); id != clientID || secret != clientSecret {
		http.Error(out, `{"error": "invalid_client"}`, http.StatusUnauthorized)
		return
	}
	token := "crm-token-" + rand.Text()
	w.mu.Lock()
	w.calls["Bearer "+token] = 2
	w.mu.Unlock()
	w.note("issued a token")
	out.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(out, `{"access_token": %q, "token_type": "Bearer", "expires_in": 3600}`, token)
}

func (w *world) guarded(next http.HandlerFunc) http.HandlerFunc {
	return func(out http.ResponseWriter, r *http.Request) {
		authorization := r.Header.Get("Authorization")
		w.mu.Lock()
		w.calls[authorization]--
		left := w.calls[authorization]
		w.mu.Unlock()
		if left < 0 {
			http.Error(out, "not valid: "+authorization, http.StatusUnauthorized)
			return
		}
		next(out, r)
	}
}

func contacts(out http.ResponseWriter, r *http.Request) {
	page, _ := strconv.Atoi(r.URL.Query().Get("page")) // the first has no number
	if page = min(max(page, 0), len(pages)-1); page+1 < len(pages) {
		out.Header().Set("Link", fmt.Sprintf(`</contacts?page=%d>; rel="next"`, page+1))
	}
	out.Header().Set("Content-Type", "application/json; charset=iso-8859-1")
	fmt.Fprintf(out, `{"contacts": [%s]}`, pages[page])
}

func (w *world) archive(_ http.ResponseWriter, r *http.Request) {
	file, _ := io.ReadAll(r.Body) // one that was cut off shows as changed
	w.note(fmt.Sprintf("archived %d bytes, unchanged: %v", len(file), bytes.Equal(file, contract)))
}

func (w *world) receive(out http.ResponseWriter, r *http.Request) {
	event, _ := io.ReadAll(r.Body) // one that was cut off fails the check
	receiver, err := webhooks.NewWebhook(hookSecret)
	if err == nil {
		err = receiver.Verify(event, r.Header)
	}
	if err != nil {
		http.Error(out, err.Error(), http.StatusUnauthorized)
		return
	}
	w.note("verified " + string(event))
}
