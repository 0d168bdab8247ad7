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
func (r *run) enqueue(ctx context.Context, from, to int) error {
	var requests []jobs.Request
	for job := from; job < to; job++ {
		requests = append(requests, jobs.Request{Input: order{Job: job}, Options: []jobs.Option{jobs.ID(jobID(job))}})
	}
	var last error
	err := r.await(ctx, patience, func() bool {
		if !r.operator.Conn.IsConnected() {
			return false
		}
		_, last = r.producer.EnqueueAll(ctx, graphName, requests)
		return last == nil
	})
	return errors.Join(err, last)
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
