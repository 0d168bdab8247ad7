package pipeline

import (
	"context"
	"fmt"
	"time"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/typed"
)

// Wait is what [Receive] waits for. T is the type of the signal's data.
type Wait[T any] struct {
	// A signal with any of these names ends the wait.
	Signals []string
	// Key is what the sender knows, such as an order's id. It must depend on the state alone. The default is the job's id.
	Key string
	// Name tells apart the waits of one node, which must each have their own.
	Name string
	// The wait expires after Expires, or at Until; the default is never. Receive then returns a
	// signal with no name, and Default as its data. Without one, the node fails as [failure.Expired].
	Expires time.Duration
	Until   time.Time
	Default *T
}

// Signal is a signal that a wait has taken, and no other will.
type Signal[T any] struct {
	Name   string
	Data   T
	ID     string
	SentAt time.Time
}

// Receive returns the oldest signal with one of the names and the key, which may have been sent before the job began.
// Until there is one it returns an error, which the node must return. The job then holds no worker. When a signal
// comes, the node runs again from its top.
func Receive[T any](ctx context.Context, w Wait[T]) (Signal[T], error) {
	t := graph.TryFrom(ctx)
	if t == nil {
		return Signal[T]{}, outsideNode("Receive")
	}
	got, err := t.Receive(graph.Wait{Name: w.Name, Signals: w.Signals, Key: w.Key, Expires: w.Expires, Until: w.Until, Optional: w.Default != nil})
	if err != nil {
		return Signal[T]{}, err
	} else if got.Name == "" {
		return Signal[T]{Data: *w.Default}, nil
	}
	data, err := typed.DecodeValue[T](fmt.Sprintf("the data of signal %q", got.Name), got.Data)
	return Signal[T]{Name: got.Name, Data: data, ID: got.ID, SentAt: got.SentAt}, err
}
