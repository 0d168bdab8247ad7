// Command billing stands in for the books that month.yaml and bill.yaml call.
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
	listen := flag.String("listen", "127.0.0.1:8092", "the `address` to serve on")
	flag.Parse()
	log.Printf("listening on http://%s", *listen)
	log.Fatal(http.ListenAndServe(*listen, newBooks(os.Stdout)))
}

type entry struct {
	Customer string `json:"customer"`
	What     string `json:"what"`
	Balance  int64  `json:"balance"`
}

// newBooks writes each entry to its journal, once for each key. It refuses Ben's first.
func newBooks(journal io.Writer) http.Handler {
	var mu sync.Mutex
	balances, keys, refused := map[string]int64{}, map[string]bool{}, false
	mux := http.NewServeMux()
	mux.HandleFunc("GET /customers", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `[{"id": "ana", "cents": 900}, {"id": "ben", "cents": 1500}]`)
	})
	mux.HandleFunc("GET /balances/{customer}", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, balances[r.PathValue("customer")])
	})
	mux.HandleFunc("POST /entries", func(w http.ResponseWriter, r *http.Request) {
		var e entry
		switch err, key := json.NewDecoder(r.Body).Decode(&e), r.Header.Get("Idempotency-Key"); {
		case err != nil:
			http.Error(w, err.Error(), http.StatusBadRequest)
		case e.Customer == "ben" && !refused:
			refused = true
			http.Error(w, "the account has no address", http.StatusBadRequest)
		case !keys[key]:
			keys[key], balances[e.Customer] = true, e.Balance
			fmt.Fprintf(journal, "%s: %s, balance %d\n", e.Customer, e.What, e.Balance)
		}
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		w.Header().Set("Content-Type", "application/json")
		mux.ServeHTTP(w, r)
	})
}
