package pipeline

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/typed"
)

func outsideNode(function string) error {
	return failure.New(failure.Structural, "pipeline."+function+" needs the context of a running node")
}

// Task tells a node where it is running. It is unrelated to package idempotency's Task, which is work for another program.
type Task struct {
	JobID string
	// Graph and Version are the job's, also in a subgraph.
	Graph   string
	Version int
	Queue   string
	Node    string // after the subgraph nodes above it: "ship/label"
	Attempt int    // from 1
	Index   int    // of the item in an Each or its undo, and otherwise -1
	// ScheduledAt is the time for which a schedule started the job, in the schedule's zone. It is zero for any other job.
	ScheduledAt time.Time

	try *graph.Try
}

// Labels returns a copy of the job's labels as they were when the try began. One that holds a secret is hidden.
func (t Task) Labels() map[string]string {
	if t.try == nil {
		return nil
	}
	return t.try.Labels()
}

// LogValue gives package slog the fields that the worker's own lines have. Under the key "", they stand beside a line's others.
func (t Task) LogValue() slog.Value {
	return slog.GroupValue(slog.String("job", t.JobID), slog.String("graph", t.Graph), slog.String("node", t.Node), slog.Int("attempt", t.Attempt))
}

// Current returns the job and the node that ctx belongs to. Outside a node it returns the zero value.
func Current(ctx context.Context) Task {
	t := graph.TryFrom(ctx)
	if t == nil {
		return Task{}
	}
	g, queue := t.Job()
	return Task{
		JobID: t.JobID, Graph: g.Name, Version: g.Version, Queue: queue,
		Node: t.Node, Attempt: t.Attempt, Index: t.Index, ScheduledAt: *cmp.Or(t.ScheduledAt, &time.Time{}), try: t,
	}
}

// Now is the job's time. On a worker it follows Redis's clock, and in package cairntest the fake one. It
// differs from try to try, so put it in the state before an effect sends it. Outside a node it is time.Now.
func Now(ctx context.Context) time.Time {
	if t := graph.TryFrom(ctx); t != nil {
		return t.Now()
	}
	return time.Now()
}

// Caught returns the failure that led to an error handler, in the handler and
// the nodes after it. Elsewhere it returns nil. The raw error is left out.
func Caught(ctx context.Context) *failure.Summary {
	t := graph.TryFrom(ctx)
	if t == nil || t.Error == nil {
		return nil
	}
	return new(*t.Error)
}

// Goto makes next follow the running node in place of its edges, if the try
// succeeds. They must be among its [Node.Targets]. With no nodes, the branch ends.
func Goto[S any](ctx context.Context, next ...*Node[S]) error {
	t := graph.TryFrom(ctx)
	if t == nil {
		return outsideNode("Goto")
	}
	names, err := chosen(next)
	if err != nil {
		return err
	}
	return t.Goto(names...)
}

// Sleep waits for d without holding a worker. Until the time has passed it
// returns an error, which the node must return. The node then runs again from
// its top, and Sleep returns nil. A node can sleep once in each visit.
func Sleep(ctx context.Context, d time.Duration) error {
	t := graph.TryFrom(ctx)
	if t == nil {
		return outsideNode("Sleep")
	}
	return t.Sleep(d)
}

// Progress sends report, as JSON, to whoever watches the job. It is not stored.
func Progress(ctx context.Context, report any) error {
	t := graph.TryFrom(ctx)
	if t == nil {
		return outsideNode("Progress")
	}
	data, err := typed.Encode("the progress report", &report)
	if err == nil {
		t.Progress(data)
	}
	return err
}
