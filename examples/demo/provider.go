package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"
)

// provider is a bank and a courier that fail when told to. The bank knows
// nothing of Cairn: it charges the card for every key that it has not seen.
type provider struct {
	latency time.Duration
	say     func(who, what string)

	mu           sync.Mutex
	accounts     map[string]account // by card
	receipts     map[string]string  // by idempotency key
	parcels      int
	dropReply    bool // the next charge is made, and answered with a 503
	tokenExpired bool
}

// account is the bank's own count for one card.
type account struct {
	requests, charges int
	cents             int64
}

func newProvider(latency time.Duration, say func(who, what string)) *provider {
	return &provider{latency: latency, say: say, accounts: map[string]account{}, receipts: map[string]string{}}
}

// with reads or changes the provider between requests.
func (p *provider) with(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
}

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var o Order
	if err := json.NewDecoder(r.Body).Decode(&o); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	time.Sleep(p.latency)
	p.with(func() {
		if r.URL.Path == "/charges" {
			p.charge(w, r.Header.Get("Idempotency-Key"), o)
		} else {
			p.ship(w)
		}
	})
}

func (p *provider) charge(w http.ResponseWriter, key string, o Order) {
	a := p.accounts[o.Card]
	a.requests++
	if p.receipts[key] == "" {
		a.charges, a.cents = a.charges+1, a.cents+o.Cents
		p.receipts[key] = fmt.Sprint("receipt-", len(p.receipts)+1)
		p.say("bank", fmt.Sprintf("charged %s to card %s under key %.8s", dollars(o.Cents), o.Card, key))
	} else {
		p.say("bank", fmt.Sprintf("has seen key %.8s: same receipt, no new charge", key))
	}
	p.accounts[o.Card] = a
	if p.dropReply {
		p.dropReply = false
		p.say("bank", "falls over before it can answer: 503")
		http.Error(w, "gateway restarting", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprint(w, p.receipts[key])
}

func (p *provider) ship(w http.ResponseWriter) {
	if p.tokenExpired {
		p.say("courier", "refuses the token: 401")
		http.Error(w, "API token expired", http.StatusUnauthorized)
		return
	}
	p.parcels++
	p.say("courier", fmt.Sprint("took parcel ", p.parcels))
	fmt.Fprint(w, "parcel-", p.parcels)
}

func dollars(cents int64) string { return fmt.Sprintf("$%d.%02d", cents/100, cents%100) }
