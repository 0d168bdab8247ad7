//go:build unix

package main

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/cairn/cairn/jobs"
)

func jobID(job int) string { return "job-" + strconv.Itoa(job) }

// enqueue sends jobs again and again until JetStream has acknowledged them all.
func (r *run) enqueue(ctx context.Context, from, to int) (err error) {
	const mixed = 20 // a call takes one graph, and both kinds of job must be under way at any moment
	for ; from < to && err == nil; from += mixed {
		err = r.enqueueSome(ctx, from, min(from+mixed, to))
	}
	return err
}

func (r *run) enqueueSome(ctx context.Context, from, to int) error {
	requests := map[bool][]jobs.Request{}
	for job := from; job < to; job++ {
		requests[isSaga(job)] = append(requests[isSaga(job)], jobs.Request{Input: order{Job: job}, Options: []jobs.Option{jobs.ID(jobID(job))}})
	}
	var last error
	err := r.await(ctx, patience, func() bool {
		if !r.operator.Conn.IsConnected() {
			return false
		}
		if _, last = r.producer.EnqueueAll(ctx, graphName, requests[false]); last == nil {
			_, last = r.producer.EnqueueAll(ctx, sagaName, requests[true])
		}
		return last == nil
	})
	return errors.Join(err, last)
}

// signal sends a saga its two signals in order, and the first once more. It sends each until JetStream has acknowledged it.
func (r *run) signal(ctx context.Context, job int) {
	for _, n := range []int{1, 2, 1} {
		for ctx.Err() == nil {
			sending, cancel := context.WithTimeout(ctx, time.Second)
			_, err := r.producer.Signal(sending, jobs.Signal{Name: signalName, Key: jobID(job), ID: strconv.Itoa(n), Data: n})
			if cancel(); err == nil {
				break
			}
			time.Sleep(100 * time.Millisecond)
		}
	}
}

// trickleTime is how long a trickle would last at the pace with which it starts.
const trickleTime = 3 * time.Second

// trickle enqueues jobs while a fault lasts, and the rest once it is over. Nobody knows
// how long that will be, so the pace falls with the number of jobs that are left.
func (r *run) trickle(ctx context.Context, from, to int, over <-chan struct{}) error {
	const step = 10 * time.Millisecond
	for from < to {
		interval := trickleTime / time.Duration(to-from)
		batch := max(int(step/interval), 1)
		select {
		case <-over:
			batch = to - from
		case <-time.After(max(interval, step)):
		}
		if err := r.enqueue(ctx, from, from+batch); err != nil {
			return err
		}
		from += batch
	}
	return nil
}
