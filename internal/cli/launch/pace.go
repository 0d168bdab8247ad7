package launch

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"github.com/cairn/cairn/internal/base/inflight"
)

// limitMemory makes the collector work harder before the kernel would kill the process. It leaves a tenth for the program's own pages.
func limitMemory() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(int64(inflight.MemoryLimit() / 10 * 9))
	}
}

// collectEvery is the garbage that may gather between collections, however small the heap.
const (
	collectEvery = 64 << 20
	leastPercent = 25
)

// paceCollector keeps a busy worker from collecting every few milliseconds. Its live heap
// is small, but each collection scans every job's stacks, which took a third of its time.
// A large heap is mostly that of jobs which wait, and grows by less than usual. GOMEMLIMIT still holds, and GOGC turns this off.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	metrics.Read(samples)
	const smallestHeap = 4 << 20 // the runtime's, which it scales by the percentage too
	live := max(samples[0].Value.Uint64()+samples[1].Value.Uint64(), smallestHeap)
	debug.SetGCPercent(max(int(100*collectEvery/live), leastPercent))
	// Runs after the next collection. An object with a pointer is never batched with others.
	runtime.AddCleanup(new(*int), func(struct{}) { paceCollector() }, struct{}{})
}
