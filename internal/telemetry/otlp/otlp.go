// Package otlp sends a command's spans to a collector, as the standard OTEL_ variables say.
package otlp

import (
	"context"
	"os"
	"time"

	"github.com/rs/zerolog"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
)

// flushLimit bounds the last export, so that a dead collector cannot hold up an exit.
const flushLimit = 2 * time.Second

// Start sets the global provider if the environment asks for traces and the
// program has set none itself. flush sends the spans that are left.
//
// Trouble is logged and never fatal: jobs must not stop for want of traces.
func Start(service string, log zerolog.Logger) (flush func()) {
	on, err := wanted(os.Getenv)
	_, taken := otel.GetTracerProvider().(*sdk.TracerProvider)
	if taken || !on && err == nil {
		return func() {}
	}
	ctx := context.Background()
	var exporter sdk.SpanExporter
	if err == nil {
		exporter, err = newExporter(ctx, log)
	}
	if err != nil {
		log.Warn().Err(err).Msg("tracing is off")
		return func() {}
	}
	sampled := log.Sample(&zerolog.BurstSampler{Burst: 1, Period: time.Minute})
	report := func(err error) { sampled.Warn().Err(withoutURL(err)).Msg("cannot export traces") }
	otel.SetErrorHandler(otel.ErrorHandlerFunc(report))

	// The environment comes last, and so wins. What is malformed in it is left out.
	self, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", service)),
		resource.WithTelemetrySDK(), resource.WithHost(), resource.WithFromEnv())
	if err != nil {
		log.Warn().Err(err).Msg("ignored part of OTEL_RESOURCE_ATTRIBUTES")
	}
	provider := sdk.NewTracerProvider(sdk.WithBatcher(exporter), sdk.WithResource(self))
	otel.SetTracerProvider(provider)
	if len(otel.GetTextMapPropagator().Fields()) == 0 {
		otel.SetTextMapPropagator(propagation.TraceContext{}) // for the instrumented clients in users' nodes
	}
	return func() {
		ctx, cancel := context.WithTimeout(ctx, flushLimit)
		defer cancel()
		if err := provider.Shutdown(ctx); err != nil {
			report(err)
		}
	}
}

func newExporter(ctx context.Context, log zerolog.Logger) (sdk.SpanExporter, error) {
	s, err := readSettings(os.Getenv)
	if err != nil {
		return nil, err
	}
	for _, problem := range s.ignored {
		log.Warn().Err(problem).Msg("ignored a setting for traces")
	}
	return otlptrace.New(ctx, newClient(s))
}
