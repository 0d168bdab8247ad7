//go:build unix

package main

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/cairn/cairn/jobs"
)

func jobID(job int) string { return "job-" + strconv.Itoa(job) }

// enqueue sends jobs again and again until JetStream has acknowledged them all.
func (r *run) enqueue(ctx context.Context, from, to int) (err error) {
	const mixed = 20 // a call takes one graph, and every kind of job must be under way at any moment
	for ; from < to && err == nil; from += mixed {
		err = r.enqueueSome(ctx, from, min(from+mixed, to))
	}
	return err
}

func (r *run) enqueueSome(ctx context.Context, from, to int) error {
	requests := map[string][]jobs.Request{}
	for job := from; job < to; job++ {
		graph, input := graphName, order{Job: job, Key: r.keyOf(job)}
		if isSaga(job) {
			graph = sagaName
		}
		if input.Key != "" {
			graph += inLine
		}
		priority := cmp.Or(map[int]jobs.Level{1: jobs.High, 2: jobs.Low}[job%7], jobs.Normal)
		requests[graph] = append(requests[graph], jobs.Request{Input: input, Options: []jobs.Option{jobs.ID(jobID(job)), jobs.Priority(priority)}})
	}
	var last error
	err := r.await(ctx, patience, func() bool {
		if !r.operator.Conn.IsConnected() {
			return false
		}
		for graph, some := range requests {
			if _, last = r.producer.EnqueueAll(ctx, graph, some); last != nil {
				return false
			}
		}
		return true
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
