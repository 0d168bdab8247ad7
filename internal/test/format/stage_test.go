package format

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cairn/cairn/checkpoints"
	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/internal/agent/modelfile"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graphfile"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/schedules"
	"github.com/cairn/cairn/worker"
)

// stage is the servers, the provider and the clients of a scene.
type stage struct {
	*rig
	shop      *shop
	graphs    []*graph.Graph
	reader    *checkpoints.Client
	letters   *deadletter.Client
	schedules *schedules.Client
	held      map[string]string
}

func newStage(t *testing.T, graphs []string) *stage {
	s := &stage{rig: newRig(t, ""), held: map[string]string{}}
	s.shop = &shop{keys: map[string]string{}, over: make(chan struct{})}
	server := httptest.NewServer(s.shop)
	t.Cleanup(server.Close)
	for _, name := range graphs {
		s.graphs = append(s.graphs, must(graphfile.Load([]string{"testdata/graphs/" + name + ".yaml"}, graphfile.Options{
			Kinds: modelfile.Kinds(), LookupEnv: func(string) (string, bool) { return server.URL, true },
		}))...)
	}
	conn, db := s.NATS.Connect(), s.Redis.Connect()
	s.reader, s.letters, s.schedules = must(checkpoints.NewClient(conn, db, "")), must(deadletter.NewClient(conn, db, "")), must(schedules.NewClient(conn, db, ""))
	return s
}

// work starts a worker with so many slots, or for 0 the usual number.
func (s *stage) work(slots int) (stop func()) {
	var graphs []pipeline.AnyGraph
	for _, g := range s.graphs {
		graphs = append(graphs, g)
	}
	return s.start(worker.Config{Concurrency: slots}, graphs...)
}

func (s *stage) add(graph, id, input string, options ...jobs.Option) {
	must(s.client.Enqueue(s.ctx, graph, json.RawMessage(input), append(options, jobs.ID(id))...))
}

// sell enqueues a sale that goes by way of a node of the kind then. Its trail is long enough to be written at a path.
func (s *stage) sell(id, then string, options ...jobs.Option) {
	s.add("sale", id, fmt.Sprintf(`{"customer": "c-7", "card": "tok_4242", "then": %q, "trail": {"note": %q, "steps": []}}`, then, strings.Repeat("fragile ", 40)), options...)
}

func (s *stage) await(id string, want jobs.Status) (r jobs.Record) {
	s.t.Helper()
	testenv.Eventually(s.t, id+" to be "+string(want), func() bool {
		var err error
		if r, err = s.reader.Get(s.ctx, id); err == nil && r.Status != want && r.Status.Settled() && r.Status != jobs.Paused && r.Status != jobs.Dead {
			s.t.Fatalf("%s ended as %s, want %s", id, r.Status, want)
		}
		return r.Status == want
	})
	return r
}

// awaitCall waits until the provider has had a call, named JOB/NODE.
func (s *stage) awaitCall(name string) {
	s.t.Helper()
	testenv.Eventually(s.t, "the call "+name, func() bool { _, keys := s.shop.seen(); _, called := keys[name]; return called })
}

// asTaker makes a taker's request, and fails the test if that is refused.
func (s *stage) asTaker(verb string, request, reply any) {
	s.t.Helper()
	conn := s.NATS.Connect()
	testenv.Eventually(s.t, "a worker to answer takers", func() bool {
		m, err := conn.Request(namespace.TaskAPI(verb), jsonx.Must(request), testenv.Patience)
		if err == nil && (m.Header.Get("Nats-Service-Error-Code") != "" || json.Unmarshal(m.Data, reply) != nil) {
			s.t.Fatalf("%s: %s", verb, m.Data)
		}
		return err == nil
	})
}

// find returns the ids that a search gives, sorted.
func (s *stage) find(q checkpoints.Query) (ids []string) {
	for job, err := range s.reader.Search(s.ctx, q) {
		ids = append(ids, must(job, err).ID)
	}
	return slices.Sorted(slices.Values(ids))
}

// shown is the part of a job's record that no later release may read otherwise.
type shown struct {
	Status     jobs.Status       `json:"status"`
	Graph      string            `json:"graph"`
	Priority   jobs.Level        `json:"priority,omitempty"`
	Labels     map[string]string `json:"labels,omitempty"`
	OrderKey   string            `json:"order_key,omitempty"`
	Tenant     string            `json:"tenant,omitempty"`
	Schedule   string            `json:"schedule,omitempty"`
	SkippedFor string            `json:"skipped_for,omitempty"`
	Undoing    jobs.Status       `json:"undoing,omitempty"`
	Parent     string            `json:"parent,omitempty"`
	Children   []string          `json:"children,omitempty"`
	EnqueuedAt time.Time         `json:"enqueued_at,omitzero"`
	WakesAt    time.Time         `json:"wakes_at,omitzero"`
	State      string            `json:"state,omitempty"`
	Output     string            `json:"output,omitempty"`
	Failure    string            `json:"failure,omitempty"`
	Done       []string          `json:"done,omitempty"`
	Effects    []string          `json:"effects,omitempty"`
	Questions  []string          `json:"questions,omitempty"`
	Models     []string          `json:"models,omitempty"`
	Steps      int               `json:"steps,omitempty"`
}

func (s *stage) show(id string) shown {
	r := must(s.reader.Get(s.ctx, id))
	v := shown{
		Status: r.Status, Graph: r.Graph, Priority: r.Priority, Labels: r.Labels, OrderKey: r.OrderKey, Tenant: r.Tenant, Schedule: r.Schedule,
		SkippedFor: r.SkippedFor, Undoing: r.Undoing, Parent: r.Parent, Children: r.Children, EnqueuedAt: r.EnqueuedAt.UTC(), WakesAt: r.WakesAt.UTC(),
		State: string(r.State), Output: string(r.Output), Done: r.Done, Models: slices.Sorted(maps.Keys(r.Usage)), Steps: len(r.Steps),
	}
	if r.Failure != nil {
		v.Failure = fmt.Sprint(r.Failure.Class, " in ", r.Failure.Node)
	}
	for _, e := range r.Effects {
		v.Effects = append(v.Effects, fmt.Sprint(e.Node, " ", e.Mode, " ", e.Key, " ", e.State))
	}
	for _, q := range r.Questions {
		v.Questions = append(v.Questions, q.Name+": "+q.Text)
	}
	return v
}

// hangs stands in place of a status, for a call that gets no reply while the sample is taken.
const hangs = -1

// shop is the provider of the graph files, and their model. A call's name is JOB/NODE.
type shop struct {
	faults map[string]int
	over   chan struct{} // ends the calls that hang

	mu    sync.Mutex
	calls []string
	keys  map[string]string
}

func (s *shop) seen() (calls []string, keys map[string]string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.calls), maps.Clone(s.keys)
}

func (s *shop) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name, isModel := strings.CutSuffix(r.URL.Path[1:], "/chat/completions")
	body, call := must(io.ReadAll(r.Body)), name
	if !isModel && len(body) > 0 {
		call += " " + string(body)
	}
	s.mu.Lock()
	s.calls, s.keys[name] = append(s.calls, call), r.Header.Get("Idempotency-Key")
	s.mu.Unlock()
	status := cmp.Or(s.faults[name], http.StatusOK)
	if status == hangs {
		<-s.over
		status = http.StatusOK
	}
	w.Header().Set("Content-Type", "application/json")
	if w.WriteHeader(status); isModel {
		_, _ = io.WriteString(w, complete(body))
	} else {
		_, _ = fmt.Fprintf(w, `"%s done"`, path.Base(name))
	}
}

// complete asks for both tools, and then repeats what they gave.
func complete(request []byte) string {
	var chat struct {
		Messages []struct{ Role, Content string }
	}
	must(0, json.Unmarshal(request, &chat))
	var results []string
	for _, m := range chat.Messages {
		if m.Role == "tool" {
			results = append(results, strings.Trim(m.Content, `"`))
		}
	}
	choice := fmt.Sprintf(`"finish_reason": "stop", "message": {"role": "assistant", "content": %q}`, strings.Join(results, ", "))
	if len(results) == 0 {
		choice = `"finish_reason": "tool_calls", "message": {"role": "assistant", "tool_calls": [
			{"id": "call_1", "type": "function", "function": {"name": "find", "arguments": "{}"}},
			{"id": "call_2", "type": "function", "function": {"name": "refund", "arguments": "{}"}}]}`
	}
	return `{"model": "sample", "choices": [{"index": 0, ` + choice + `}], "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}}`
}
