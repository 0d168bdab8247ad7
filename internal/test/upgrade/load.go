//go:build unix

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/jobs"
)

// kind is what a job does beside its five calls.
type kind string

const (
	plain       kind = "plain"
	retries     kind = "retries"      // its first charge gets a 503
	sleeps      kind = "sleeps"       // between its charge and its notice
	asks        kind = "asks"         // likewise
	diesOpen    kind = "dies-open"    // its shipment gets a 503 until the provider is repaired, so the call may have happened
	diesRefused kind = "dies-refused" // its shipment gets a 401 until then
)

func kindOf(job int) kind {
	switch job % 50 {
	case 0:
		return diesOpen
	case 25:
		return diesRefused
	}
	return [...]kind{plain, retries, sleeps, asks, plain}[job%5]
}

// waits is how long order.yaml, or whoever answers, makes a job wait.
var waits = map[kind]time.Duration{retries: time.Second, sleeps: 2 * time.Second, asks: time.Second}

func jobID(job int) string { return fmt.Sprint("order-", job) }

// batchEvery is the time between runs of enqueue.
const batchEvery = 500 * time.Millisecond

// enqueued is when a job was enqueued.
type enqueued struct {
	at    time.Time
	stage string
}

// produce enqueues until stop is closed, with each release's enqueue in turn.
func (r *run) produce(ctx context.Context, stop <-chan struct{}) error {
	tick := time.NewTicker(batchEvery)
	defer tick.Stop()
	for batch, job := 0, 0; ; batch++ {
		var lines bytes.Buffer
		r.mu.Lock()
		for ; job < (batch+1)*r.rate/int(time.Second/batchEvery); job++ {
			fmt.Fprintf(&lines, `{"id": %q, "job": %d, "kind": %q}`+"\n", jobID(job), job, kindOf(job))
			r.jobs = append(r.jobs, enqueued{time.Now(), r.stage})
		}
		r.mu.Unlock()
		if err := r.fleet.do(ctx, &lines, r.releases[batch%2], "enqueue", "order", "--file", "-", "--id-field", "id"); err != nil {
			return err
		}
		select {
		case <-stop:
			return nil
		case <-tick.C:
		}
	}
}

// answer answers a job's question over NATS, where a worker of either release may get the request.
func (r *run) answer(ctx context.Context, job int) {
	for wait := waits[asks]; clock.Sleep(ctx, wait) == nil; wait = 250 * time.Millisecond {
		_, err := r.producer.Resume(ctx, jobID(job), "approve", job)
		if err == nil {
			return
		} else if errors.Is(err, jobs.ErrUnavailable) {
			r.unavailable.Store(job, true)
		}
		if record, _ := r.operator.Get(ctx, jobID(job)); record.Status == jobs.Succeeded {
			return // an answer was stored, and its reply was lost
		}
	}
}
