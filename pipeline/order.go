package pipeline

import (
	"context"
	"time"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/typed"
)

// Busy is what becomes of a job whose key has an unfinished job already.
type Busy string

// The choices. The SkippedFor of a skipped job's record names the job that was kept instead.
const (
	BusyQueue  Busy = "queue"  // it waits its turn
	BusySkip   Busy = "skip"   // it is skipped
	BusyLatest Busy = "latest" // it waits, and the job that was waiting is skipped
)

// Order is what happens to the jobs that share a key. The zero value queues them all, and lets a dead job block the rest.
type Order struct {
	Busy Busy
	// Debounce makes a job wait that long for a newer one of its key, which then takes its place.
	// DebounceAtMost, if it is set, bounds the wait from the first job of such a burst.
	Debounce, DebounceAtMost time.Duration
	// ContinueOnDead lets later jobs run although an earlier one is dead.
	ContinueOnDead bool
}

// Order makes the jobs that have the same key run one at a time, in the order in which JetStream accepted them.
// key is called with the input. A job for which it returns "" is dead-lettered as invalid.
func (g *Graph[S]) Order(key func(S) string, o Order) {
	g.def.Needs("", "Order", key != nil)
	g.def.Edit().Order = &graph.Order{Key: fromState(key), Rules: graph.Rules{Busy: graph.Busy(o.Busy), Debounce: o.Debounce, AtMost: o.DebounceAtMost, Continues: o.ContinueOnDead}}
}

// Tenant shares the slots of a queue equally between the tenants that have jobs ready. tenant is called with the input, and the jobs for which it returns "" have one share between them.
func (g *Graph[S]) Tenant(tenant func(S) string) {
	g.def.Needs("", "Tenant", tenant != nil)
	g.def.Edit().Tenant = fromState(tenant)
}

func fromState[S any](value func(S) string) func(context.Context, graph.View) (string, error) {
	return func(_ context.Context, view graph.View) (string, error) {
		state, err := typed.Decode[S](view.State)
		if err == nil {
			return value(state), nil
		}
		// A job with a bad field will die, and must do so in its line, unless the key rests on that field.
		if blank, filled := typed.Readable[S](view.State); value(blank) != "" && value(blank) == value(filled) {
			return value(blank), nil
		}
		return "", err
	}
}
