package otlp

import (
	"strings"
	"testing"
)

func TestWanted(t *testing.T) {
	const endpoint = "OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318 "
	for _, c := range []struct {
		env     string
		on      bool
		problem string
	}{
		{env: ""},
		{env: "OTEL_SERVICE_NAME=shop"},
		{env: endpoint, on: true},
		{env: "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=http://127.0.0.1:4318/v1/traces", on: true},
		{env: "OTEL_TRACES_EXPORTER=OTLP", on: true},
		{env: endpoint + "OTEL_TRACES_EXPORTER=none"},
		{env: endpoint + "OTEL_SDK_DISABLED=TRUE"},
		{env: endpoint + "OTEL_TRACES_EXPORTER=zipkin", problem: "zipkin"},
		{env: endpoint + "OTEL_EXPORTER_OTLP_PROTOCOL=grpc", problem: "http/protobuf"},
		{env: endpoint + "OTEL_EXPORTER_OTLP_PROTOCOL=grpc OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http/protobuf", on: true},
	} {
		env := map[string]string{}
		for pair := range strings.FieldsSeq(c.env) {
			name, value, _ := strings.Cut(pair, "=")
			env[name] = value
		}
		on, err := wanted(func(name string) string { return env[name] })
		if on != c.on || (err != nil) != (c.problem != "") || err != nil && !strings.Contains(err.Error(), c.problem) {
			t.Errorf("with %q: %t, %v; want %t, %q", c.env, on, err, c.on, c.problem)
		}
	}
}
