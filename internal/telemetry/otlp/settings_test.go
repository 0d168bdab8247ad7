package otlp

import (
	"fmt"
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
		on, err := wanted(variables(c.env))
		if on != c.on || (err != nil) != (c.problem != "") || err != nil && !strings.Contains(err.Error(), c.problem) {
			t.Errorf("with %q: %t, %v; want %t, %q", c.env, on, err, c.on, c.problem)
		}
	}
}

// variables reads NAME=VALUE pairs between spaces. A name that starts with _ is one of the exporter's.
func variables(pairs string) environment {
	env := map[string]string{}
	for pair := range strings.FieldsSeq(pairs) {
		if strings.HasPrefix(pair, "_") {
			pair = prefix + pair[1:]
		}
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
	}
	return func(name string) string { return env[name] }
}

func TestEndpoints(t *testing.T) {
	for env, want := range map[string]string{
		"":                                   "https://localhost:4318/v1/traces",
		"_INSECURE=true":                     "http://localhost:4318/v1/traces",
		"_ENDPOINT=https://c _INSECURE=true": "https://c/v1/traces",
		"_ENDPOINT=http://c:4318/otlp/":      "http://c:4318/otlp/v1/traces",
		"_ENDPOINT=http://c _TRACES_ENDPOINT=http://d/in": "http://d/in",
	} {
		if s, err := readSettings(variables(env)); s.url != want || err != nil || s.ignored != nil {
			t.Errorf("with %q: %s, %v, %v; want %s", env, s.url, err, s.ignored, want)
		}
	}
}

func TestBadSettingsAreNamedAndSecretsAreNot(t *testing.T) {
	for _, c := range []struct {
		env, problem string
		off          bool
	}{
		{"_ENDPOINT=collector:4318/s3cret", "OTLP_ENDPOINT is not an HTTP URL", true},
		{"_TRACES_CERTIFICATE=missing.pem", "OTLP_TRACES_CERTIFICATE: open missing.pem", true},
		{"_CERTIFICATE=otlp.go", "holds no certificate", true},
		{"_CLIENT_KEY=key.pem", "set both", true},
		{"_HEADERS=a=b,s3cret", "entry 2 of OTEL_EXPORTER_OTLP_HEADERS", false},
		{"_HEADERS=key=s3cret%", "entry 1 of", false},
		{"_TIMEOUT=5s", "milliseconds", false},
		{"_COMPRESSION=zstd", "gzip or none", false},
	} {
		s, err := readSettings(variables(c.env))
		got := fmt.Sprint(err, s.ignored)
		if (err != nil) != c.off || !strings.Contains(got, c.problem) || strings.Contains(got, "s3cret") {
			t.Errorf("with %q: %s; want %q", c.env, got, c.problem)
		}
	}
}
