package worker

import "sync"

// mostIdleRunners bounds the stacks that are kept for jobs to come.
const mostIdleRunners = 512

// runners are the goroutines on which jobs run, one after another. A new one for each job
// would have to grow its stack each time, which took a tenth of the worker's CPU. No node runs on them.
type runners struct {
	mu      sync.Mutex
	idle    []chan func() // the last is the warmest
	stopped bool
}

func (r *runners) start(work func()) {
	r.mu.Lock()
	var next chan func()
	if last := len(r.idle) - 1; last >= 0 {
		next, r.idle = r.idle[last], r.idle[:last]
	}
	r.mu.Unlock()
	if next == nil {
		next = make(chan func(), 1)
		go r.serve(next)
	}
	next <- work
}

func (r *runners) serve(next chan func()) {
	for work := range next {
		if work(); !r.rest(next) {
			return
		}
	}
}

func (r *runners) rest(next chan func()) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped || len(r.idle) == mostIdleRunners {
		return false
	}
	r.idle = append(r.idle, next)
	return true
}

func (r *runners) stop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, next := range r.idle {
		close(next)
	}
	r.idle, r.stopped = nil, true
}
