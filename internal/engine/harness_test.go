package engine_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/sim"
	"github.com/cairn/cairn/pipeline"
)

type State struct {
	Items []int    `json:"items"`
	Log   []string `json:"log" merge:"append"`
	Total int      `json:"total" merge:"sum"`
	Card  string   `json:"card"`
}

type (
	testGraph = pipeline.Graph[State]
	node      = pipeline.Node[State]
	work      = func(context.Context, *State) error
)

var (
	unavailable = failure.HTTP(503, nil, nil)
	rejected    = failure.HTTP(400, nil, nil)
)

func build(wire func(*testGraph), options ...pipeline.GraphOption) *testGraph {
	g := pipeline.New[State]("test", options...)
	wire(g)
	return g
}

func logs(g *testGraph, name string) *node {
	return g.Node(name, func(_ context.Context, s *State) error {
		s.Log = append(s.Log, name)
		return nil
	})
}

// calls adds a node that runs child on the card, and takes over its log.
func calls(g *testGraph, name string, child *testGraph, options ...pipeline.NodeOption) *node {
	return pipeline.Subgraph(g, name, child,
		func(s State) State { return State{Card: s.Card} },
		func(s *State, result State) { s.Log = append(s.Log, result.Log...) }, options...)
}

func single(run work, options ...pipeline.NodeOption) *testGraph {
	return build(func(g *testGraph) { g.Start(g.Node("a", run, options...)) })
}

// charges makes one effect, and logs its result.
func charges(call func(context.Context, string) (string, error), options ...idempotency.Option) work {
	return func(ctx context.Context, s *State) error {
		receipt, err := idempotency.Do(ctx, "charge", call, options...)
		s.Log = append(s.Log, receipt)
		return err
	}
}

func needsGoodCard(_ context.Context, s *State) error {
	if s.Card != "good" {
		return rejected
	}
	return nil
}

// job is one job in a store of its own. Each run is a new worker, which knows only the records.
type job struct {
	engine.Job
	tb       testing.TB
	store    *sim.Memory
	options  engine.Options
	skipped  time.Duration // how far the job's clock is ahead
	commands int
}

func newJob(tb testing.TB, input string) *job {
	j := &job{tb: tb, store: &sim.Memory{}}
	j.Job = engine.Job{Namespace: "test", ID: "job", Input: []byte(input), Started: time.Now()}
	j.options = engine.Options{Store: j.store, Serial: true, Clock: clock.Func(func() time.Time { return time.Now().Add(j.skipped) })}
	return j
}

func (j *job) runOnce(source graph.Source) engine.Result {
	j.tb.Helper()
	g, err := graph.Build(source)
	if err != nil {
		j.tb.Fatal(err)
	}
	j.Records = j.store.Records()
	outcome := engine.Run(j.tb.Context(), g, j.Job, j.options)
	j.commit(outcome.Pending)
	return outcome
}

// run is runOnce that skips every wait.
func (j *job) run(source graph.Source) engine.Result {
	j.tb.Helper()
	for {
		outcome := j.runOnce(source)
		if outcome.Status != engine.Waiting {
			return outcome
		}
		j.skipped += outcome.Until.Sub(j.options.Clock.Now())
	}
}

func (j *job) commit(b record.Batch) { _ = j.store.Commit(context.Background(), b) }

func (j *job) load(records record.Records) {
	for key, value := range records {
		j.commit(record.Batch{Put: []record.Record{{Key: key, Value: value}}})
	}
}

func (j *job) command(o record.Command) {
	j.commands++
	o.N = j.commands
	j.commit(o.Batch())
}

func (j *job) replay(source graph.Source, o record.Command) engine.Result {
	j.tb.Helper()
	o.Replay = true
	j.command(o)
	return j.run(source)
}

func (j *job) position() record.Position {
	j.tb.Helper()
	p, err := j.store.Records().Inspect(j.Input)
	if err != nil {
		j.tb.Fatal(err)
	}
	return p
}

func wantLog(t *testing.T, o engine.Result, want string) {
	t.Helper()
	var s State
	if err := json.Unmarshal(o.Output, &s); err != nil || strings.Join(s.Log, " ") != want {
		t.Fatalf("got the output %s and the error %v, want the log %q", o.Output, o.Err, want)
	}
}

func wantFailure(t *testing.T, o engine.Result, class failure.Class, message string) {
	t.Helper()
	if o.Status != engine.Failed || o.Failure.Class != class || !strings.Contains(o.Failure.Message, message) {
		t.Fatalf("got status %d, output %s and error %v; want %s: %s", o.Status, o.Output, o.Err, class, message)
	}
}
