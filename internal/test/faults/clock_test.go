package faults

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/worker"
)

// A Go process's clock cannot be moved, so this moves the one that Redis's scripts
// read. Workers share times only through Redis, so one that is right at any
// distance from Redis's clock is right at any distance from another worker's.
func TestSkewedClocksStealNoLeaseAndShortenNoWait(t *testing.T) {
	t.Parallel()
	for _, skew := range []time.Duration{-10 * time.Minute, 10 * time.Minute} {
		t.Run(skew.String(), func(t *testing.T) {
			r := newRig(t)
			const wait = 2 * lease
			for range 2 {
				client := r.Redis.Connect()
				testenv.InterceptScripts(client, func(s testenv.Script) error {
					const read = "redis.call('TIME')"
					return s.Send(strings.Replace(s.Source, read, fmt.Sprintf("%s time[1] = time[1] + %d", read, int(skew.Seconds())), 1))
				})
				r.start(worker.Config{Redis: client}, single("sleep", sleeper(wait)))
			}
			release := r.hold(at("notify"))
			r.enqueue("order", "held")
			r.await(1, at("notify"))
			check(r.jobStream().DeleteConsumer(t.Context(), "default")) // so that its message is offered again

			began := time.Now()
			r.enqueue("sleep", "asleep")
			ended := r.reaches("asleep", jobs.Succeeded).EndedAt
			if slept := time.Since(began); slept < wait {
				t.Errorf("it slept %s of %s", slept, wait)
			}
			if seen := time.Until(ended); (seen - skew).Abs() > time.Minute {
				t.Errorf("the worker went by a clock that is %s off; want Redis's", seen)
			}
			release()
			r.completes("held", 1)
			if history := r.reaches("held", jobs.Succeeded).History; count(history, events.TakenOver) > 0 {
				t.Errorf("its lease was taken: %+v", history)
			}
		})
	}
}

func TestAMessageThatComesBackAfterItsJobCouldHaveExpiredDoesNotRun(t *testing.T) {
	r := newRig(t)
	r.enqueue("order", "delivered")
	consumer := must(r.operator.Namespace.EnsureConsumer(t.Context(), r.operator.JS, "default", lease))
	check(must(consumer.Next()).Nak()) // as if its job had run, and its ack was lost
	r.enqueue("order", "backlog")

	client := r.Redis.Connect()
	testenv.InterceptScripts(client, func(s testenv.Script) error {
		const read = "redis.call('TIME')"
		return s.Send(strings.Replace(s.Source, read, read+" time[1] = time[1] + 25 * 3600", 1))
	})
	r.start(worker.Config{Redis: client})
	r.completes("backlog", 1)
	if r.dies("delivered", failure.Expired); len(r.calls(ofJob("delivered"))) > 0 {
		t.Error("the job ran")
	}
}
