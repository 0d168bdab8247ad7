package template

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"runtime/metrics"
	"time"
)

const (
	maxSteps = 10_000_000
	// One step can do much work, so time and memory back the count up.
	maxTime   = 10 * time.Second
	maxGrowth = 512 << 20
	// MaxBytes and maxDepth bound one value. The state's own limits are lower.
	MaxBytes = 64 << 20
	maxDepth = 1000
)

// LimitError means that an expression was stopped at a limit.
type LimitError string

func (e LimitError) Error() string { return string(e) }

// ErrTooLarge is the LimitError for a value over MaxBytes.
var ErrTooLarge = LimitError(fmt.Sprintf("it makes a value over the limit of %d MiB", MaxBytes>>20))

// meter is the context of one evaluation. gojq asks for Done before each of its
// steps, which lets the meter count them and spares each evaluation a timer.
type meter struct {
	context.Context
	steps          int
	began, sampled time.Time
	heap           uint64 // at the first sample
	err            error
}

var closed = func() chan struct{} { c := make(chan struct{}); close(c); return c }()

func (m *meter) Done() <-chan struct{} {
	// Most expressions end before the first look at the clock.
	if m.steps++; m.err == nil && m.steps >= 64 && m.steps%8 == 0 {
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
	if m.began.IsZero() {
		m.began = time.Now()
		m.sampled = m.began
	}
	if time.Since(m.sampled) < 5*time.Millisecond {
		return nil
	}
	m.sampled = time.Now()
	if m.sampled.Sub(m.began) > maxTime {
		return LimitError(fmt.Sprintf("it did not end within the limit of %s", maxTime))
	}
	// Go counts no memory by goroutine, so this is the whole process's.
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	if heap := live[0].Value.Uint64(); m.heap == 0 {
		m.heap = heap + 1
	} else if heap > m.heap+maxGrowth {
		return LimitError(fmt.Sprintf("memory grew by more than the limit of %d MiB while it ran", maxGrowth>>20))
	}
	return m.Context.Err()
}

// checkSize refuses a value before it is encoded. Its parts may be shared, so a
// value that is small in memory can be vast as text.
func checkSize(value any) error {
	left := MaxBytes
	return measure(value, maxDepth, &left)
}

func measure(value any, depth int, left *int) error {
	*left -= 2
	switch v := value.(type) {
	case string:
		*left -= len(v)
	case json.Number:
		*left -= len(v) - 1
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) { // which jq would write as null, or as the largest float
			return fmt.Errorf("it gives %v, which JSON has no number for", v)
		}
	case *big.Int:
		*left -= v.BitLen() / 4
	case []any:
		for _, item := range v {
			if err := measureInner(item, depth, left); err != nil {
				return err
			}
		}
	case map[string]any:
		for key, item := range v {
			*left -= len(key)
			if err := measureInner(item, depth, left); err != nil {
				return err
			}
		}
	}
	if *left < 0 {
		return ErrTooLarge
	}
	return nil
}

func measureInner(value any, depth int, left *int) error {
	if depth == 0 {
		return LimitError(fmt.Sprintf("it makes a value nested deeper than the limit of %d levels", maxDepth))
	}
	return measure(value, depth-1, left)
}
