package inflight

import (
	"context"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

const mb = 1 << 20

func TestJobsThatAllWantMoreFinishWithinTheBound(t *testing.T) {
	const limit, tries, parts, mostForAPart = 20 * mb, 3, 3, 2 * mb
	for seed := range uint64(50) {
		synctest.Test(t, func(t *testing.T) { // which fails if all are left waiting
			b := NewBudget(limit)
			var jobs sync.WaitGroup
			var peak atomic.Int64
			for job := range uint64(30) {
				jobs.Go(func() {
					a := b.Open()
					defer a.Close()
					var running sync.WaitGroup
					for try := range uint64(tries) {
						running.Go(func() {
							r, h, weight := rand.New(rand.NewPCG(seed, job*tries+try)), new(Hold), Free
							defer a.Release(h)
							for range parts {
								weight += r.IntN(mostForAPart)
								if _, err := a.Reserve(t.Context(), h, weight); err != nil {
									t.Error(err)
								}
								used, _ := b.Used()
								peak.Store(max(peak.Load(), int64(used)))
								runtime.Gosched()
							}
						})
					}
					running.Wait()
				})
			}
			jobs.Wait()
			if used, waiting := b.Used(); used != 0 || waiting != 0 || peak.Load() > limit+tries*(Free+parts*mostForAPart) {
				t.Fatalf("seed %d: %d bytes and %d waiters are left, and the peak was %d", seed, used, waiting, peak.Load())
			}
		})
	}
}

func TestOneJobMayBeLargerThanTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBudget(10 * mb)
		large, small, other := b.Open(), b.Open(), b.Open()
		for a, weight := range map[*Account]int{large: 100 * mb, small: 5 * mb} {
			if waited, err := a.Reserve(t.Context(), new(Hold), weight); waited || err != nil {
				t.Fatalf("%d bytes: waited %v, error %v", weight, waited, err)
			}
		}
		ctx, cancel := context.WithCancel(t.Context())
		results := make(chan error, 2)
		for _, ctx := range []context.Context{ctx, t.Context()} {
			go func() {
				_, err := other.Reserve(ctx, new(Hold), 100*mb)
				results <- err
			}()
		}
		if synctest.Wait(); len(results) > 0 {
			t.Fatal("a second large job did not wait")
		}
		if cancel(); <-results == nil {
			t.Error("a wait that was given up has succeeded")
		}
		if large.Close(); <-results != nil {
			t.Error("the next job did not get its turn")
		}
	})
}
