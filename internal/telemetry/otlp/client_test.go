package otlp

import (
	"compress/gzip"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// The collectors in these tests use OTLP's generated types, which the client does without.

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func batch() []*tracepb.ResourceSpans {
	trace, id := []byte("\xff123456789abcde\x00"), []byte("\xfe1234567")
	return []*tracepb.ResourceSpans{{ScopeSpans: []*tracepb.ScopeSpans{{Spans: []*tracepb.Span{{
		Name: "run order", Kind: tracepb.Span_SPAN_KIND_CONSUMER, TraceId: trace, SpanId: id, ParentSpanId: id,
		Links: []*tracepb.Span_Link{{TraceId: trace, SpanId: id}},
	}}}}}}
}

func upload(t *testing.T, env string) error {
	s, err := readSettings(variables(env))
	if err != nil {
		return err
	}
	return newClient(s).UploadTraces(t.Context(), batch())
}

func uploadTo(t *testing.T, env string, handle http.HandlerFunc) error {
	server := httptest.NewServer(handle)
	defer server.Close()
	return upload(t, "_ENDPOINT="+server.URL+" "+env)
}

func TestACollectorReadsTheRequest(t *testing.T) {
	var got collector.ExportTraceServiceRequest
	err := uploadTo(t, "_COMPRESSION=gzip _HEADERS=no=1 _TRACES_HEADERS=Authorization=Basic%20YQ==,team=a+b,", func(_ http.ResponseWriter, r *http.Request) {
		h := r.Header
		head := fmt.Sprintln(r.Method, r.URL, h["Content-Type"], h["Content-Encoding"], h["Authorization"], h["Team"], h["No"])
		if head != "POST /v1/traces [application/x-protobuf] [gzip] [Basic YQ==] [a+b] []\n" {
			t.Error(head)
		}
		if err := proto.Unmarshal(must(io.ReadAll(must(gzip.NewReader(r.Body)))), &got); err != nil {
			t.Error(err)
		}
	})
	if err != nil || !proto.Equal(&got, &collector.ExportTraceServiceRequest{ResourceSpans: batch()}) {
		t.Errorf("%v: %v", err, &got)
	}
}

func TestJSONHasIDsInHexAndKindsAsNumbers(t *testing.T) {
	const trace, id = `"ff313233343536373839616263646500"`, `"fe31323334353637"`
	var got string
	err := uploadTo(t, "_PROTOCOL=http/json", func(_ http.ResponseWriter, r *http.Request) {
		got = r.Header.Get("Content-Type") + gjson.GetBytes(must(io.ReadAll(r.Body)),
			"resourceSpans.0.scopeSpans.0.spans.0.[kind,traceId,links.0.traceId,spanId,parentSpanId,links.0.spanId]").Raw
	})
	if want := "application/json[" + strings.Join([]string{"5", trace, trace, id, id, id}, ",") + "]"; err != nil || got != want {
		t.Errorf("%v: %s; want %s", err, got, want)
	}
}

func TestReplies(t *testing.T) {
	partial := &collector.ExportTraceServiceResponse{PartialSuccess: &collector.ExportTracePartialSuccess{RejectedSpans: 300, ErrorMessage: "too old"}}
	for name, c := range map[string]struct {
		status            int // of the first reply; 0 drops the connection
		contentType, body string
		retryAfter        string
		requests          int32
		problem           string
	}{
		"throttled":   {status: 429, retryAfter: "1", requests: 2},
		"unavailable": {status: 503, requests: 2},
		"dropped":     {requests: 2},
		"broken":      {status: 500, body: "oops", requests: 1, problem: `HTTP 500: "oops"`},
		"refused": {
			status: 401, contentType: protobufType, body: string(must(proto.Marshal(status.New(codes.Unauthenticated, "bad key s3cret-key").Proto()))),
			requests: 1, problem: `HTTP 401: "bad key [secret]"`,
		},
		"partial":      {status: 200, contentType: protobufType, body: string(must(proto.Marshal(partial))), requests: 1, problem: "rejected 300 spans: too old"},
		"partial JSON": {status: 200, contentType: jsonType + "; charset=utf-8", body: `{"partialSuccess":{"rejectedSpans":"2"}}`, requests: 1, problem: "rejected 2 spans"},
		"garbled":      {status: 200, contentType: protobufType, body: "\x0a\xff", requests: 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var requests atomic.Int32
			began := time.Now()
			err := uploadTo(t, "_TIMEOUT=0 _HEADERS=Authorization=Bearer%20s3cret-key", func(w http.ResponseWriter, r *http.Request) {
				if len(must(io.ReadAll(r.Body))) == 0 {
					t.Error("a request has no body")
				}
				if requests.Add(1) > 1 {
					return
				}
				if c.status == 0 {
					panic(http.ErrAbortHandler)
				}
				w.Header().Set("Content-Type", c.contentType)
				w.Header().Set("Retry-After", c.retryAfter)
				w.WriteHeader(c.status)
				fmt.Fprint(w, c.body)
			})
			if requests.Load() != c.requests || (err != nil) != (c.problem != "") || !strings.Contains(fmt.Sprint(err), c.problem) {
				t.Errorf("%v after %d requests; want %q after %d", err, requests.Load(), c.problem, c.requests)
			}
			if took := time.Since(began); c.retryAfter != "" && took < time.Second {
				t.Errorf("retried after %s", took)
			}
		})
	}
}

func TestTheTimeoutEndsABatchAndTheErrorHasNoURL(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		must(io.ReadAll(r.Body))
		<-r.Context().Done()
	}))
	defer server.Close()
	began := time.Now()
	err := upload(t, "_TIMEOUT=50 _ENDPOINT="+server.URL+"/s3cret")
	if took := time.Since(began); !errors.Is(err, context.DeadlineExceeded) || strings.Contains(err.Error(), "s3cret") || took >= defaultTimeout {
		t.Errorf("%v after %s", err, took)
	}
}

func TestCertificates(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if len(r.TLS.PeerCertificates) == 0 {
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	server.TLS = &tls.Config{ClientAuth: tls.RequestClientCert}
	server.StartTLS()
	defer server.Close()
	file := func(kind string, der []byte) string {
		path := filepath.Join(t.TempDir(), "pem")
		if err := os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	certificate := file("CERTIFICATE", server.Certificate().Raw)
	key := file("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)))
	trusted := "_CERTIFICATE=" + certificate
	for env, want := range map[string]string{
		"":      "unknown authority",
		trusted: "HTTP 403",
		trusted + " _CLIENT_CERTIFICATE=" + certificate + " _CLIENT_KEY=" + key:   "<nil>",
		trusted + " _ENDPOINT=" + strings.Replace(server.URL, "https", "http", 1): "plain HTTP",
	} {
		if err := upload(t, "_ENDPOINT="+server.URL+" "+env); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("with %q: %v; want %s", env, err, want)
		}
	}
}
