package jobs

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/telemetry/tracing"
)

// startSpan starts the span of an enqueue, which the job's message names as its parent.
func (c *Client) startSpan(ctx context.Context, graph string) (context.Context, trace.Span) {
	ctx, span := c.tracer.Start(ctx, "enqueue", tracing.Producer...)
	if span.IsRecording() {
		span.SetName("enqueue " + graph)
		span.SetAttributes(tracing.Graph.String(graph))
	}
	return ctx, span
}

func endSpan(span trace.Span, sent attribute.KeyValue, err error) {
	if !span.IsRecording() {
		return
	}
	span.SetAttributes(sent)
	if errors.Is(err, ErrInvalid) {
		tracing.Fail(span, failure.Invalid)
	} else if err != nil {
		tracing.Fail(span, failure.Transient)
	}
	span.End()
}
