package template

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"testing/synctest"
	"time"
)

// neighbour stands for another job, which takes much memory just after the meter's first sample.
type neighbour struct {
	context.Context
	held []byte
}

func (n *neighbour) Err() error {
	if n.held == nil {
		n.held = make([]byte, 600<<20)
		runtime.GC()
	}
	return nil
}

func TestAnExpressionDoesNotFailForItsNeighboursMemory(t *testing.T) {
	runtime.GC()
	if got, err := (fixed{}).eval(&neighbour{Context: t.Context()}, `last(range(500000))`); got != 499999 {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAnExpressionThatHoardsMemoryIsStopped(t *testing.T) {
	runtime.GC()
	if _, err := (fixed{}).eval(t.Context(), `[range(3000) | "x" * 1e6] | length`); !errors.Is(err, errGrowth) {
		t.Error(err)
	}
}

func TestTimeWithoutAProcessorDoesNotCount(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has the thread's clock")
	}
	synctest.Test(t, func(t *testing.T) {
		m := &meter{Context: t.Context()}
		defer m.stop()
		for range 200 {
			time.Sleep(time.Second)
			m.Done()
		}
		if m.Err() != nil {
			t.Error(m.Err())
		}
	})
}
