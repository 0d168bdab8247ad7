package deadletter_test

import (
	"fmt"
	"runtime"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/jobs"
)

// BenchmarkDeadLetters has a worker dead-letter many jobs, stops it, and times
// Groups and a replay that waits for none. The two sizes show how memory grows.
//
//	go test ./deadletter -run '^$' -bench DeadLetters -benchtime 1x
func BenchmarkDeadLetters(b *testing.B) {
	for _, size := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			var grouping, replaying time.Duration
			var growth uint64
			for range b.N {
				r := openRig(b, b.Context())
				r.fill(size)

				began := time.Now()
				if groups := must(r.dlq.Groups(r.ctx, all)); len(groups) != 2 || groups[0].Count != size-50 {
					b.Fatalf("groups: %+v", groups)
				}
				grouping += time.Since(began)

				// By group, so that other entries lie between those that are deleted.
				group := deadletter.Selection{Group: r.list(byID("order-1"))[0].Group}
				before := liveHeap()
				sample := func(deadletter.Summary) { growth = max(growth, max(liveHeap(), before)-before) }
				began = time.Now()
				r.wantDone(size - 50)(r.dlq.Replay(r.ctx, group, deadletter.ReplayOptions{AtOnce: true, Options: deadletter.Options{Progress: sample}}))
				replaying += time.Since(began)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(grouping.Seconds()/float64(b.N), "s/groups")
			b.ReportMetric(float64(b.N*(size-50))/replaying.Seconds(), "replays/s")
			b.ReportMetric(float64(growth)/(1<<20), "MiB-heap-growth-with-NATS")
		})
	}
}

// fill leaves so many dead jobs, 50 of them declined, and no worker.
func (r *rig) fill(size int) {
	defer r.start()()
	requests := make([]jobs.Request, size)
	for i, id := range numbered("order", size) {
		requests[i] = jobs.Request{Input: order{Card: "good"}, Options: []jobs.Option{jobs.ID(id)}}
		if i%(size/50) == 0 {
			requests[i].Input = order{Card: "declined"}
		}
	}
	must(r.producer.EnqueueAll(r.ctx, "order", requests))
	for must(r.jobs.Store.Count(r.ctx, "default")).Dead < int64(size) {
		time.Sleep(100 * time.Millisecond)
	}
	runtime.GC()
}

// liveHeap is what the last collection kept, in this process: the NATS server's share too.
func liveHeap() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
