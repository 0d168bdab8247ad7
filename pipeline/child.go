package pipeline

import (
	"context"
	"encoding/json"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/names"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/typed"
)

// Child is a job for [Enqueue].
type Child struct {
	Graph string
	// Input must encode to a JSON object, and depend on the state alone. Nil is an empty one.
	Input any
	// ID is derived from the node's place in the job, unless it is set. If a job has that id already, none starts.
	ID string
	// Queue is by default that of the running job.
	Queue string
	// Priority is jobs.High, jobs.Normal or jobs.Low, and by default that of the running job.
	Priority names.Priority
	// The child starts no sooner than At, or than Delay from now.
	At    time.Time
	Delay time.Duration
}

// Enqueue starts an independent job exactly once, however often the node runs, and returns its id. It is an effect, so
// name must be unique within the node. The two jobs' records link to each other, and neither's end or cancel touches the other.
func Enqueue(ctx context.Context, name string, child Child) (id string, err error) {
	t := graph.TryFrom(ctx)
	if t == nil {
		return "", outsideNode("Enqueue")
	} else if child.Delay != 0 && !child.At.IsZero() {
		return "", failure.New(failure.Structural, "a child takes either At or Delay")
	}
	input := json.RawMessage("{}")
	if child.Input != nil {
		if input, err = typed.Encode("the child's input", &child.Input); err != nil {
			return "", err
		}
	}
	return t.Enqueue(ctx, name, graph.Child{Graph: child.Graph, Input: input, ID: child.ID, Queue: child.Queue, Priority: string(child.Priority), At: child.At, Delay: child.Delay})
}
