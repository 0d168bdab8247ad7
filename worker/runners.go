package worker

import (
	"errors"
	"sync"
)

// mostIdleRunners bounds the stacks that are kept for jobs to come.
const mostIdleRunners = 512

// runners are the goroutines on which jobs run, one after another. A new one for each job
// would have to grow its stack each time, which took a tenth of the worker's CPU. No node runs on them.
type runners struct {
	mu      sync.Mutex
	idle    []chan errand // the last is the warmest
	stopped bool
}

func (r *runners) start(j *job, work func()) {
	r.mu.Lock()
	var next chan errand
	if last := len(r.idle) - 1; last >= 0 {
		next, r.idle = r.idle[last], r.idle[:last]
	}
	r.mu.Unlock()
	if next == nil {
		next = make(chan errand, 1)
		go r.serve(next)
	}
	next <- errand{j, work}
}

func (r *runners) serve(next chan errand) {
	for e := range next {
		if e.run(); !r.rest(next) {
			return
		}
	}
}

func (r *runners) rest(next chan errand) bool {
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

// errand is a part of a job's work.
type errand struct {
	job  *job
	work func()
}

var errGoexit = errors.New("a condition ended its goroutine")

// run lets go of a job whose goroutine ends under it. When its lease has run out, that counts as a crash.
func (e errand) run() {
	returned := false
	defer func() {
		if !returned && e.job.stop == nil { // a label's code runs before the claim
			e.job.leave()
		} else if !returned {
			e.job.end(errGoexit)
		}
	}()
	e.work()
	returned = true
}
