package worker

import (
	"context"

	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/telemetry/tracing"
)

// traceRoot begins a trace for a message that brought none. The claim stores it
// with a new job, so that every later run joins it.
func (j *job) traceRoot() {
	if tracing.Parent(tracing.Under(context.Background(), j.envelope.Trace)) != "" {
		return
	}
	var ctx context.Context
	ctx, j.root = j.w.tracer.Start(context.Background(), "accept")
	j.envelope.Trace = tracing.Parent(ctx)
}

// traceRun starts the span of this worker's turn with the job.
func (j *job) traceRun(ctx context.Context) context.Context {
	stored := j.stored
	// A root that the claim did not store is never ended, and so never sent.
	if j.root != nil && j.root.IsRecording() && stored.Trace == j.envelope.Trace {
		j.root.SetAttributes(tracing.JobID.String(stored.ID), tracing.Graph.String(stored.Graph))
		j.root.End()
	}
	if j.root != nil && !j.root.SpanContext().IsValid() && stored.Trace == "" { // there is no provider
		j.span = j.root
		return ctx
	}
	ctx, j.span = j.w.tracer.Start(tracing.Under(ctx, stored.Trace), "run", tracing.Consumer...)
	if j.span.IsRecording() {
		if j.w.graphs[stored.Graph] != nil {
			j.span.SetName("run " + stored.Graph)
		}
		j.span.SetAttributes(tracing.JobID.String(stored.ID), tracing.Graph.String(stored.Graph), tracing.Queue.String(stored.Queue),
			tracing.Generation.Int(stored.Generation), tracing.Worker.String(j.w.id))
	}
	return ctx
}

// traceTry starts a try's span, if the run's is recorded.
func (j *job) traceTry(ctx context.Context, t *graph.Try) (context.Context, trace.Span) {
	if !j.span.IsRecording() {
		return ctx, noop.Span{}
	}
	verb := "try "
	if t.Routing {
		verb = "route "
	}
	ctx, span := j.w.tracer.Start(ctx, verb+t.NodeName, trace.WithAttributes(
		tracing.JobID.String(t.JobID), tracing.Graph.String(t.Graph.Name), tracing.Node.String(t.Node), tracing.Attempt.Int(t.Attempt)))
	if t.Index >= 0 {
		span.SetAttributes(tracing.Item.Int(t.Index))
	}
	return ctx, span
}
