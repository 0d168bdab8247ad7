//go:build unix

package main

import (
	"encoding/json"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// call is one line of the provider's log.
type call struct {
	Job, Node int
	Worker    string
	Key       string `json:",omitempty"`
	// After is the mark of the try whose committed work this one builds on.
	After string `json:",omitempty"`

	at time.Time
}

const (
	latency = 5 * time.Millisecond
	// One job in flakyEvery has its first call refused, and so waits for a retry.
	flakyEvery = 20
	// slowest is the longest that an overloaded provider takes to refuse a call.
	slowest = time.Second
)

// provider is the outside world. No fault touches its log.
type provider struct {
	// overloaded makes it refuse the first call of every job, and slowly.
	overloaded atomic.Bool
	// webhook gets a saga's first call of one node, and must not block.
	webhook func(job int)
	// duringCharge has, by job, a func() to run before each of its charges is answered.
	duringCharge sync.Map

	mu      sync.Mutex
	log     [][]call // by job, in order of arrival
	started int      // jobs with a call
	calls   int
	recent  [40]int // the jobs of the last calls
	latest  string  // the worker that called last
}

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var c call
	if err := json.NewDecoder(r.Body).Decode(&c); err != nil || c.Job < 0 || c.Job >= len(p.log) || c.Node < 0 || c.Node > refund {
		w.WriteHeader(http.StatusBadRequest) // most likely, its worker was killed in mid-request
		return
	}
	if first := p.note(c); first && p.overloaded.Load() {
		time.Sleep(slowest * time.Duration(c.Job%50) / 50)
		w.WriteHeader(http.StatusServiceUnavailable)
	} else if first && c.Job%flakyEvery == 0 {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	if run, ok := p.duringCharge.Load(c.Job); ok && c.Node == charge {
		run.(func())()
	}
	time.Sleep(latency)
}

func (p *provider) note(c call) (first bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if first = len(p.log[c.Job]) == 0; first {
		p.started++
	}
	// Some sagas get their signals long before they wait, and the others just before or after.
	cue := []int{reserve, notify}[c.Job/2%2]
	if isSaga(c.Job) && c.Node == cue && !slices.ContainsFunc(p.log[c.Job], func(earlier call) bool { return earlier.Node == cue }) {
		p.webhook(c.Job)
	}
	c.at = time.Now()
	p.log[c.Job] = append(p.log[c.Job], c)
	p.recent[p.calls%len(p.recent)] = c.Job
	p.calls, p.latest = p.calls+1, c.Worker
	return first
}

func (p *provider) progress() (started, calls int, latest string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.started, p.calls, p.latest
}

func (p *provider) lastCallers() []int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.recent[:min(p.calls, len(p.recent))])
}

func (p *provider) callsOf(job int) []call {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log[job]
}
