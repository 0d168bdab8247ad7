package main

import (
	"cmp"
	"context"
	"strings"
	"sync/atomic"
)

// A contestant runs jobs of a fixed number of steps, each of which stores stepResult.
type contestant interface {
	// load enqueues a backlog.
	load(ctx context.Context, jobs int) error
	// start starts the workers.
	start(ctx context.Context) error
	// drained returns once the store shows that so many jobs have succeeded.
	drained(ctx context.Context, jobs int) error
	// roundTrip enqueues one job and returns when the producer knows that its result is stored.
	roundTrip(ctx context.Context) error
}

// setUp starts a contestant's servers.
type setUp func(ctx context.Context, r *rig, steps int) (contestant, error)

var stepResult = strings.Repeat("x", 200)

type input struct {
	N int `json:"n"`
}

// tally counts a peer's last steps in this process, so that its store is not polled while it works.
type tally struct {
	count atomic.Int64
	ran   chan struct{}
}

func newTally() *tally { return &tally{ran: make(chan struct{}, 1)} }

func (t *tally) add() {
	t.count.Add(1)
	select {
	case t.ran <- struct{}{}:
	default:
	}
}

// await enqueues a job and asks for its stored result without a pause. It begins to ask once the
// last step has run, which no real producer could know, so that asking never slows the peer down.
func (t *tally) await(ctx context.Context, enqueue func() error, stored func() (bool, error)) error {
	before := t.count.Load()
	if err := enqueue(); err != nil {
		return err
	}
	for t.count.Load() == before { // ran may hold an earlier job's signal
		select {
		case <-t.ran:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	for {
		if ok, err := stored(); ok || err != nil || ctx.Err() != nil {
			return cmp.Or(err, ctx.Err())
		}
	}
}

// until waits for the last steps, and then until stored counts them too.
func (t *tally) until(ctx context.Context, jobs int, stored func() (int, error)) error {
	return until(ctx, func() (bool, error) {
		if t.count.Load() < int64(jobs) {
			return false, nil
		}
		n, err := stored()
		return n >= jobs, err
	})
}
