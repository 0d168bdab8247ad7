package e2e

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/cairn/cairn/internal/telemetry/tracing"
	"github.com/cairn/cairn/internal/test/testenv"
)

const someParent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"

// collector keeps the spans that it is sent over OTLP.
type collector struct {
	mu    sync.Mutex
	spans []*otlp.Span
	raw   []byte
}

func (c *collector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var data otlp.TracesData
	body, err := io.ReadAll(r.Body)
	if err != nil || proto.Unmarshal(body, &data) != nil || r.URL.Path != "/v1/traces" {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.raw = append(c.raw, body...)
	for _, resource := range data.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			c.spans = append(c.spans, scope.Spans...)
		}
	}
}

func (c *collector) named(name string) []*otlp.Span {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.spans), func(s *otlp.Span) bool { return s.Name != name })
}

// traceRig is servers, a collector, and a graph that calls provider and then a NATS service.
type traceRig struct {
	testenv.Env
	collector
	graph string
	env   []string
	// receipts gets the traceparent of each request to the service.
	receipts chan string
}

func newTraceRig(t *testing.T, provider http.HandlerFunc) *traceRig {
	t.Parallel()
	r := &traceRig{Env: testenv.New(t), graph: filepath.Join(t.TempDir(), "pay.yaml"), receipts: make(chan string, 10)}
	sink, bank := httptest.NewServer(&r.collector), httptest.NewServer(provider)
	t.Cleanup(sink.Close)
	t.Cleanup(bank.Close)
	service := r.NATS.Connect()
	if _, err := service.Subscribe("receipts", func(m *nats.Msg) {
		r.receipts <- m.Header.Get("traceparent")
		_ = m.Respond([]byte("{}")) // the job would fail
	}); err != nil || service.Flush() != nil {
		t.Fatal("cannot subscribe: ", err)
	}
	r.env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + sink.URL, "OTEL_BSP_SCHEDULE_DELAY=10"}
	graph := `{name: pay, start: charge, retry: {attempts: 2, backoff: 1ms}, nodes: {
		charge: {http: {url: "` + bank.URL + `"}, next: receipt},
		receipt: {nats: {subject: receipts}, effect: repeatable}}}`
	if err := os.WriteFile(r.graph, []byte(graph), 0o600); err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *traceRig) worker() testenv.Command {
	return r.Command("worker", "--graphs", r.graph, "--lease", "2s")
}

func TestOneTraceSpansTriesATakeoverAndAReplay(t *testing.T) {
	// Without a trace from the producer, the first worker begins one and stores it with the job.
	for root, producerTraces := range map[string]bool{"enqueue pay": true, "accept": false} {
		t.Run(root, func(t *testing.T) {
			var mended atomic.Bool
			var first sync.Once
			parents := make(chan string, 100)
			r := newTraceRig(t, func(w http.ResponseWriter, call *http.Request) {
				parents <- call.Header.Get("traceparent")
				first.Do(func() { <-call.Context().Done() }) // until its worker is killed
				if !mended.Load() {
					http.Error(w, "private reply", http.StatusServiceUnavailable)
				}
			})
			doomed := r.worker().With(r.env...).Start(t)
			enqueue := r.Command("enqueue", "pay", `{"card": "private input"}`, "--id", "j")
			if producerTraces {
				enqueue = enqueue.With(r.env...)
			}
			enqueue.Must(t)
			parent := testenv.Receive(t, "the first call", parents)
			testenv.Eventually(t, "the first span", func() bool { return len(r.named(root)) == 1 })
			doomed.Stop(syscall.SIGKILL)

			heir := r.worker().With(r.env...).Start(t)
			heir.Await("job dead-lettered")
			mended.Store(true)
			r.Command("cairn", "dlq", "replay", "j").Must(t)
			heir.Await("job succeeded")
			heir.Stop(syscall.SIGTERM)

			trace := r.named(root)[0].TraceId
			if !strings.Contains(parent, hex.EncodeToString(trace)) {
				t.Errorf("the provider got the traceparent %q, of another trace than %x", parent, trace)
			}
			r.wantStory(t, trace)
		})
	}
}

func (r *traceRig) wantStory(t *testing.T, trace []byte) {
	var tries []otlp.Status_StatusCode
	for _, try := range r.named("try charge") {
		tries = append(tries, try.Status.GetCode())
		if !slices.ContainsFunc(r.named("run pay"), func(run *otlp.Span) bool { return bytes.Equal(run.SpanId, try.ParentSpanId) }) {
			t.Error("a try is under no run")
		}
	}
	// The killed worker sent neither its run nor its try.
	if want := []otlp.Status_StatusCode{otlp.Status_STATUS_CODE_ERROR, otlp.Status_STATUS_CODE_ERROR, otlp.Status_STATUS_CODE_UNSET}; !slices.Equal(tries, want) {
		t.Errorf("the tries are %v; want %v", tries, want)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	var events []string
	for _, span := range r.spans {
		if !bytes.Equal(span.TraceId, trace) {
			t.Errorf("span %q is in another trace", span.Name)
		}
		for _, event := range span.Events {
			events = append(events, event.Name)
		}
	}
	for _, want := range []string{"taken_over", "retry", "job_ended"} {
		if !slices.Contains(events, want) {
			t.Errorf("no %s among the events %q", want, events)
		}
	}
	if bytes.Contains(r.raw, []byte("private")) {
		t.Error("a span holds the job's input or a provider's reply")
	}
}

func TestProgramsThatDoNotTraceStillPassATraceOn(t *testing.T) {
	parents := make(chan string, 2)
	r := newTraceRig(t, func(_ http.ResponseWriter, call *http.Request) { parents <- call.Header.Get("traceparent") })
	off := append(r.env, "OTEL_SDK_DISABLED=true")
	address := fmt.Sprint("127.0.0.1:", testenv.FreePort(t))
	r.Command("cairn", "serve", "--listen", address).With(off...).Start(t).Await("serving")
	worker := r.worker().With(off...).Start(t)
	worker.Await("worker started")

	request, err := http.NewRequest(http.MethodPost, "http://"+address+"/api/v1/jobs", strings.NewReader(`{"graph": "pay"}`))
	if err != nil {
		t.Fatal(err)
	}
	request.Header = http.Header{"Traceparent": {someParent}, "Content-Type": {"application/json"}}
	response, err := http.DefaultClient.Do(request)
	if err != nil || response.Body.Close() != nil || response.StatusCode != http.StatusAccepted {
		t.Fatal(response, err)
	}
	for node, parents := range map[string]chan string{"http": parents, "nats": r.receipts} {
		if got := testenv.Receive(t, "the "+node+" node's call", parents); got != someParent {
			t.Errorf("the %s node sent the traceparent %q", node, got)
		}
	}
	worker.Stop(syscall.SIGTERM)
	if sent := r.named("run pay"); len(sent) > 0 {
		t.Errorf("a worker with tracing off sent %v", sent)
	}
}

func TestAMalformedParentIsIgnored(t *testing.T) {
	const good = someParent
	for given, want := range map[string]string{good: good, "": "", "junk": "", good + "\r\nHost: x": "", good[:40]: ""} {
		if got := tracing.Parent(tracing.Under(t.Context(), given)); got != want {
			t.Errorf("%q is passed on as %q", given, got)
		}
	}
}
