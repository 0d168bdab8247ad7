package template

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"runtime"
	"runtime/metrics"
	"strconv"
	"time"
)

const (
	maxSteps = 10_000_000
	// One step can do much work, so processor time and memory back the count up.
	maxTime   = 10 * time.Second
	maxGrowth = 256 << 20
	// maxTries is how often an expression is begun while others make the heap grow.
	maxTries = 8
	// MaxBytes and maxDepth bound one value. The state's own limits are lower.
	MaxBytes = 64 << 20
	maxDepth = 1000
)

// LimitError means that an expression was stopped at a limit.
type LimitError string

func (e LimitError) Error() string { return string(e) }

// ErrTooLarge is the LimitError for a value over MaxBytes.
var ErrTooLarge = LimitError(fmt.Sprintf("it makes a value over the limit of %d MiB", MaxBytes>>20))

var errGrowth = LimitError(fmt.Sprintf("it holds more memory than the limit of %d MiB", maxGrowth>>20))

// meter is the context of one evaluation. gojq asks for Done before each of its
// steps, which lets the meter count them and spares each evaluation a timer.
type meter struct {
	context.Context
	steps, calls int // slice.go takes its own steps off again
	sampled      time.Time
	texts        runeIndexes
	err          error

	// These are set at the first sample, from which the goroutine keeps its thread.
	locked bool
	began  time.Duration
	heap   uint64
}

var closed = func() chan struct{} { c := make(chan struct{}); close(c); return c }()

func (m *meter) Done() <-chan struct{} {
	// Most expressions end before the first look at the clock.
	m.steps++
	if m.calls++; m.err == nil && m.calls >= 64 && m.calls%8 == 0 {
		m.err = m.check()
	}
	if m.err != nil {
		return closed
	}
	return nil
}

func (m *meter) Err() error { return m.err }

func (m *meter) check() error {
	if m.steps > maxSteps {
		return LimitError(fmt.Sprintf("it did not end within the limit of %d steps", maxSteps))
	}
	if m.sampled.IsZero() {
		m.sampled = time.Now()
	}
	if time.Since(m.sampled) < 5*time.Millisecond {
		return nil
	}
	m.sampled = time.Now()
	if !m.locked {
		runtime.LockOSThread()
		m.locked, m.began, m.heap = true, threadTime(), liveHeap()
	}
	if threadTime()-m.began > maxTime {
		return LimitError(fmt.Sprintf("it did not end within the limit of %s", maxTime))
	}
	if liveHeap() > m.heap+maxGrowth {
		return errGrowth
	}
	return m.Context.Err()
}

// stop also lets go of the texts, since the caller's variables still hold the meter.
func (m *meter) stop() {
	if m.texts = nil; m.locked {
		runtime.UnlockOSThread()
	}
}

// liveHeap is the whole process's, as of the last collection. Go counts no memory by goroutine.
func liveHeap() uint64 {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	return live[0].Value.Uint64()
}

// atFault reports whether an evaluation that was stopped for the heap's growth had caused it: whether
// the memory came back as it ended. If not, it can run again, since it has no effects. The first try
// proves nothing, because a greedy neighbour is stopped at the same moment.
func atFault(try int) bool {
	held := liveHeap()
	runtime.GC()
	return try > 1 && held > liveHeap()+maxGrowth/2 || try == maxTries
}

// written returns about the size of a value as text, or refuses it. Its parts
// may be shared, so a value that is small in memory can be vast as text.
func written(value any, g *growth) (int, error) {
	left := MaxBytes
	err := measure(value, g, maxDepth, &left)
	return MaxBytes - left, err
}

func measure(value any, g *growth, depth int, left *int) error {
	*left -= 2
	var digits [32]byte
	switch v := value.(type) {
	case nil, bool:
		*left -= 3
	case string:
		*left -= g.size(v)
	case json.Number:
		*left -= len(v) - 1
	case int:
		*left -= len(strconv.AppendInt(digits[:0], int64(v), 10)) - 1
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) { // which jq would write as null, or as the largest float
			return fmt.Errorf("it gives %v, which JSON has no number for", v)
		}
		*left -= len(strconv.AppendFloat(digits[:0], v, 'g', -1, 64)) - 1
	case *big.Int:
		*left -= v.BitLen() / 4
	case []any:
		for _, item := range v {
			if err := measureInner(item, g, depth, left); err != nil {
				return err
			}
		}
	case map[string]any:
		for key, item := range v {
			*left -= g.size(key)
			if err := measureInner(item, g, depth, left); err != nil {
				return err
			}
		}
	}
	if *left < 0 {
		return ErrTooLarge
	}
	return nil
}

func measureInner(value any, g *growth, depth int, left *int) error {
	if depth == 0 {
		return LimitError(fmt.Sprintf("it makes a value nested deeper than the limit of %d levels", maxDepth))
	}
	return measure(value, g, depth-1, left)
}
