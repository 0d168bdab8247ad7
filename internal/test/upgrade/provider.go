//go:build unix

package main

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// The nodes of order.yaml that call the provider, in order.
const (
	reserve = iota // a plain call
	charge         // a keyed effect
	notify         // an at-most-once effect
	ship           // a keyed effect
	finish         // a plain call
)

var nodeNames = [...]string{"reserve", "charge", "notify", "ship", "finish"}

// latency is how long the provider takes over a call.
const latency = 20 * time.Millisecond

// call is an entry of the provider's log.
type call struct {
	at               time.Time
	node, status     int
	worker, key      string
	after, replyMark string
}

type provider struct {
	// charged is told when a job's charge has gone through.
	charged func(job int)

	mu       sync.Mutex
	log      map[int][]call
	callers  map[string]bool
	repaired bool
	trap     *trap
}

// trap holds back the replies to one worker's next call of each of some nodes, so that a signal finds those calls out.
type trap struct {
	worker string
	nodes  []int
	open   chan struct{}
}

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var body struct {
		Job   int    `json:"job"`
		After string `json:"after"`
	}
	node := slices.Index(nodeNames[:], strings.TrimPrefix(r.URL.Path, "/"))
	if json.NewDecoder(r.Body).Decode(&body) != nil || node < 0 {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	c, held := p.note(body.Job, call{node: node, worker: r.Header.Get("X-Worker"), key: r.Header.Get("Idempotency-Key"), after: body.After})
	if time.Sleep(latency); held != nil {
		<-held
	}
	if node == charge && c.status == http.StatusOK {
		p.charged(body.Job)
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(c.status)
	_ = json.NewEncoder(w).Encode(map[string]string{"mark": c.replyMark}) // its worker may have been killed
}

// note logs a call and decides its reply, which must wait for held if that is set.
func (p *provider) note(job int, c call) (_ call, held <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c.at, c.status, c.replyMark = time.Now(), http.StatusOK, rand.Text()[:10]
	if c.key != "" {
		c.replyMark = c.key // a repeat gets the first reply
	}
	first := !slices.ContainsFunc(p.log[job], func(earlier call) bool { return earlier.node == c.node })
	switch kind := kindOf(job); {
	case kind == retries && c.node == charge && first, kind == diesOpen && c.node == ship && !p.repaired:
		c.status = http.StatusServiceUnavailable
	case kind == diesRefused && c.node == ship && !p.repaired:
		c.status = http.StatusUnauthorized
	}
	p.log[job], p.callers[c.worker] = append(p.log[job], c), true
	if t := p.trap; t != nil && t.worker == c.worker && slices.Contains(t.nodes, c.node) {
		t.nodes, held = slices.DeleteFunc(t.nodes, func(node int) bool { return node == c.node }), t.open
	}
	return c, held
}

func (p *provider) locked(do func() bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return do()
}

// hold sets a trap. full reports whether it has a call of each effect.
func (p *provider) hold(worker string) (full func() bool, release func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	t := &trap{worker, []int{charge, notify, ship}, make(chan struct{})}
	p.trap = t
	return func() bool { return p.locked(func() bool { return len(t.nodes) == 0 }) }, sync.OnceFunc(func() { close(t.open) })
}

func (p *provider) hasHeardFrom(worker string) bool {
	return p.locked(func() bool { return p.callers[worker] })
}

func (p *provider) repair() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.repaired = true
}

func (p *provider) callsOf(job int) []call {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.log[job])
}
