// Package otlp sends a command's spans to a collector, as the standard OTEL_ variables say.
package otlp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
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
		exporter, err = otlptracehttp.New(ctx)
	}
	if err != nil {
		log.Warn().Err(err).Msg("tracing is off")
		return func() {}
	}
	sampled := log.Sample(&zerolog.BurstSampler{Burst: 1, Period: time.Minute})
	report := func(err error) {
		if failed, ok := errors.AsType[*url.Error](err); ok {
			err = failed.Err // the URL may hold a key
		}
		sampled.Warn().Err(err).Msg("cannot export traces")
	}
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

// wanted reads the variables that the Go SDK leaves to its caller. Unlike the
// specification's default, no variable at all means no traces.
func wanted(env func(string) string) (bool, error) {
	exporter := strings.ToLower(env("OTEL_TRACES_EXPORTER"))
	endpoint := cmp.Or(env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"), env("OTEL_EXPORTER_OTLP_ENDPOINT"))
	protocol := cmp.Or(env("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"), env("OTEL_EXPORTER_OTLP_PROTOCOL"), "http/protobuf")
	switch {
	case strings.EqualFold(env("OTEL_SDK_DISABLED"), "true"), exporter == "none", exporter == "" && endpoint == "":
		return false, nil
	case exporter != "" && exporter != "otlp":
		return false, fmt.Errorf("OTEL_TRACES_EXPORTER is %q; use otlp or none", exporter)
	case !strings.HasPrefix(protocol, "http/"):
		return false, fmt.Errorf("the OTLP protocol is %q; set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf, usually on port 4318", protocol)
	}
	return true, nil
}
