package jobs

import (
	"context"
	"fmt"

	"github.com/cairn/cairn/internal/jsonx"
)

// Type is a graph as its producers see it: a name, an input and an output.
type Type[In, Out any] struct{ graph string }

// Define describes a graph to its producers.
func Define[In, Out any](graph string) Type[In, Out] { return Type[In, Out]{graph} }

// Enqueue is [Client.Enqueue] with types.
func (t Type[In, Out]) Enqueue(ctx context.Context, c *Client, input In, options ...Option) (Job[Out], error) {
	id, err := c.Enqueue(ctx, t.graph, input, options...)
	return t.Job(c, id), err
}

// EnqueueAll is [Client.EnqueueAll] with types. options, if set, gives each job's
// own, such as its [ID]. A job that is not known to be stored has an empty ID.
func (t Type[In, Out]) EnqueueAll(ctx context.Context, c *Client, inputs []In, options func(In) []Option) ([]Job[Out], error) {
	requests := make([]Request, len(inputs))
	for i, input := range inputs {
		if requests[i].Input = input; options != nil {
			requests[i].Options = options(input)
		}
	}
	ids, err := c.EnqueueAll(ctx, t.graph, requests)
	handles := make([]Job[Out], len(ids))
	for i, id := range ids {
		handles[i] = t.Job(c, id)
	}
	return handles, err
}

// Job returns the handle of a job that was enqueued earlier, or elsewhere.
func (t Type[In, Out]) Job(c *Client, id string) Job[Out] {
	return Job[Out]{ID: id, client: c, graph: t.graph}
}

// Job is the handle of one job. Its ID is what [Client.Get], [Client.Cancel] and [Client.Resume] take.
type Job[Out any] struct {
	ID string

	client *Client
	graph  string
}

// Wait returns the job's output. If the job paused or ended without one, the error is a [*StatusError].
func (j Job[Out]) Wait(ctx context.Context) (Out, error) {
	var out Out
	record, err := j.client.Wait(ctx, j.ID)
	switch {
	case err != nil:
		return out, err
	case record.Graph != j.graph && record.Graph != "":
		return out, fmt.Errorf("%w: id %q belongs to a job of graph %q, not %q", ErrRefused, j.ID, record.Graph, j.graph)
	case record.Status != Succeeded:
		return out, &StatusError{record}
	case !record.ErasedAt.IsZero():
		return out, fmt.Errorf("%w: job %q succeeded, and its output has been erased", ErrRefused, j.ID)
	}
	if err := jsonx.Unmarshal(record.Output, &out); err != nil {
		return out, fmt.Errorf("job %q succeeded, but its output does not fit %T: %w", j.ID, out, err)
	}
	return out, nil
}

// StatusError is a job that is dead, paused, cancelled, discarded, undone or skipped.
type StatusError struct{ Record Record }

func (e *StatusError) Error() string {
	text := fmt.Sprintf("job %q is %s", e.Record.ID, e.Record.Status)
	if e.Record.SkippedFor != "" {
		text += fmt.Sprintf(" in favour of job %q", e.Record.SkippedFor)
	}
	if e.Record.Failure != nil {
		text += ": " + e.Record.Failure.Message
	}
	return text
}
