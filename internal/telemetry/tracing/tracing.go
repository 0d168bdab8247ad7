// Package tracing makes a job's spans through OpenTelemetry's global provider,
// and links only its API. Package otlp sets a provider up for the commands.
//
// Spans hold names, counts and failure classes: never an error's text, an
// input or any state.
package tracing

import (
	"context"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
)

// Header carries a trace, in NATS and in HTTP.
const Header = "traceparent"

// The attributes of spans and their events.
const (
	JobID      = attribute.Key("cairn.job.id")
	Generation = attribute.Key("cairn.job.generation")
	Graph      = attribute.Key("cairn.graph")
	Queue      = attribute.Key("cairn.queue")
	Worker     = attribute.Key("cairn.worker")
	Node       = attribute.Key("cairn.node")
	Attempt    = attribute.Key("cairn.attempt")
	Item       = attribute.Key("cairn.item")
	status     = attribute.Key("cairn.status")
	Count      = attribute.Key("messaging.batch.message_count")
	class      = attribute.Key("error.type")
	wait       = attribute.Key("cairn.wait_seconds")
)

// The kinds of span beside the default, made once since a start must be cheap when nothing records.
var (
	Producer = []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindProducer)}
	Consumer = []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindConsumer)}
)

// Tracer returns the global provider's tracer. One that is taken before a provider is set follows it.
func Tracer() trace.Tracer { return otel.Tracer("github.com/cairn/cairn") }

// Parent returns ctx's span as a W3C traceparent, or "" if it has none.
func Parent(ctx context.Context) string {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return ""
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier[Header]
}

// Under returns ctx with a traceparent as its span. A malformed one is ignored, as W3C asks.
func Under(ctx context.Context, parent string) context.Context {
	if parent == "" {
		return ctx
	}
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{Header: parent})
}

// Fail marks a span as failed.
func Fail(span trace.Span, c failure.Class) {
	span.SetAttributes(class.String(string(c)))
	span.SetStatus(codes.Error, string(c))
}

// Note adds a job's event to the span of its run, without its message or data.
func Note(span trace.Span, e events.Event) {
	if !span.IsRecording() {
		return
	}
	switch e.Kind {
	case events.JobStarted, events.NodeStarted, events.NodeCompleted, events.Progress:
		return // the spans say as much
	case events.JobEnded, events.JobPaused:
		span.SetAttributes(status.String(e.Status))
		if e.Class != "" {
			Fail(span, e.Class)
		}
	}
	var attributes []attribute.KeyValue
	if e.Node != "" {
		attributes = append(attributes, Node.String(e.Node))
	}
	if e.Class != "" {
		attributes = append(attributes, class.String(string(e.Class)))
	}
	if e.Kind == events.Retry {
		attributes = append(attributes, Attempt.Int(e.Attempt), wait.Float64(e.Wait.Round(time.Millisecond).Seconds()))
	}
	span.AddEvent(string(e.Kind), trace.WithAttributes(attributes...))
}
