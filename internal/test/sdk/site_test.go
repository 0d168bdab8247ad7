package sdk

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
)

const (
	producerToken = "producer-0123456789abcdef"
	taskToken     = "taker-0123456789abcdef"
	operatorToken = "operator-0123456789abcdef"
	traceID       = "4bf92f3577b34da6a3ce929d0e0e4736"
)

type object = map[string]any

// site is NATS, Redis, a worker and `cairn serve`.
type site struct {
	env    testenv.Env
	server *testenv.Process
	url    string
}

var loopbackURL = regexp.MustCompile(`http://127\.0\.0\.1:\d+`)

func newSite(t *testing.T, lease string, graphs map[string]string) *site {
	t.Helper()
	s := &site{env: testenv.Env{NATS: testenv.StartNATS(t, nil), Redis: testenv.StartRedis(t)}}
	folder := t.TempDir()
	for name, graph := range graphs {
		must(t, os.WriteFile(filepath.Join(folder, name+".yaml"), []byte(graph), 0o600))
	}
	s.env.Command("worker", "--graphs", folder, "--lease", lease).Start(t).Await("worker started")
	s.serve(t)
	return s
}

// serve starts `cairn serve` on a new port.
func (s *site) serve(t *testing.T) {
	t.Helper()
	s.server = s.env.Command("cairn", "serve", "--listen", "127.0.0.1:0").
		With("CAIRN_PRODUCER_TOKEN="+producerToken, "CAIRN_TASK_TOKEN="+taskToken, "CAIRN_OPERATOR_TOKEN="+operatorToken).Start(t)
	s.url = loopbackURL.FindString(s.server.Await("http://127.0.0.1:"))
}

// ask makes a request as an operator, with no SDK. With a body it is a POST.
func (r *rig) ask(route string, body any) (status int, reply []byte) {
	r.Helper()
	method, data := http.MethodGet, []byte(nil)
	if body != nil {
		method, data = http.MethodPost, encode(r.T, body)
	}
	request, err := http.NewRequestWithContext(r.Context(), method, r.site.url+"/api/v1/"+route, bytes.NewReader(data))
	must(r.T, err)
	request.Header.Set("Authorization", "Bearer "+operatorToken)
	request.Header.Set("Traceparent", "00-"+traceID+"-00f067aa0ba902b7-01")
	response, err := (&http.Client{Timeout: testenv.Patience}).Do(request)
	must(r.T, err)
	defer response.Body.Close()
	reply, err = io.ReadAll(response.Body)
	must(r.T, err)
	return response.StatusCode, reply
}

func (r *rig) mustAsk(route string, body any) []byte {
	r.Helper()
	status, reply := r.ask(route, body)
	if status >= 300 {
		r.Fatalf("%s: %d %s", route, status, reply)
	}
	return reply
}

// enqueue starts a job of the case's graph.
func (r *rig) enqueue(input object) (id string) {
	r.Helper()
	return decode[jobs.Record](r.T, r.mustAsk("jobs", object{"graph": r.name, "input": input})).ID
}

func (r *rig) cancel(id string) {
	r.Helper()
	r.mustAsk("job/cancel?id="+url.QueryEscape(id), object{})
}

func (r *rig) settled(id string, want jobs.Status) (record jobs.Record) {
	r.Helper()
	testenv.Eventually(r, "job "+id+" to end or pause", func() bool {
		status, reply := r.ask("job/wait?timeout=1s&id="+url.QueryEscape(id), nil)
		if status != http.StatusOK {
			return false
		}
		record = decode[jobs.Record](r.T, reply)
		return record.Status.Settled()
	})
	if record.Status != want {
		r.Fatalf("job %q is %s, want %s; failure %+v", id, record.Status, want, record.Failure)
	}
	return record
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func encode(t *testing.T, value any) []byte {
	t.Helper()
	text, err := json.Marshal(value)
	must(t, err)
	return text
}

func decode[T any](t *testing.T, text []byte) (value T) {
	t.Helper()
	if err := jsonx.Unmarshal(text, &value); err != nil {
		t.Fatalf("%v in %.300q", err, text)
	}
	return value
}

// wantJSON compares numbers by their digits.
func wantJSON(t *testing.T, got []byte, want string) {
	t.Helper()
	if !reflect.DeepEqual(decode[any](t, got), decode[any](t, []byte(want))) {
		t.Errorf("got\n%.2000s\nwant\n%.2000s", got, want)
	}
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%.2000s", part, text)
		}
	}
}

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
