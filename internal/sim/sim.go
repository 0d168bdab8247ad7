// Package sim runs a job in memory on a fake clock, playing its workers, its
// store and its operator. It is the core of package cairntest, and takes any
// engine.Source, so it serves graph files too.
package sim

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/schema"
)

// Job is a job and the world around it.
type Job struct {
	ID    string // default "test"
	Input json.RawMessage
	// Export, if set, is replayed in place of ID and Input.
	Export *engine.Export
	// Answers are given by question name, each once and in order. A question
	// that has none left expires if it can, and otherwise ends the run as paused.
	Answers map[string][]json.RawMessage
	Graphs  engine.Registry // where subgraphs are found
	Start   time.Time       // default now
	// Concurrent runs a step's tasks side by side, as a worker does. By default
	// they take turns, so that a run and its crash points are repeatable.
	Concurrent bool
	// Replays makes an operator replay the job after its crash, as after a dead letter.
	Replays bool
}

// Result is how a job ended, and what happened on the way.
type Result struct {
	engine.Outcome
	Events  []events.Event
	Calls   []Call
	Elapsed time.Duration // on the fake clock
	// Unused names the questions that had answers left over.
	Unused []string

	writes  int
	crashed string // the write at which the worker died, if it did
}

// Call is one call that an effect made.
type Call struct {
	engine.Entry
	Result json.RawMessage
	Err    error
}

// refused reports whether the call is known to have had no effect.
func (c Call) refused() bool {
	return c.Err != nil && failure.Classify(c.Err).Outcome == failure.DidNotHappen
}

// Run runs a job to its end, or until it pauses for an answer that it cannot
// get. The error is a mistake in the graph or the answers, never the job's failure.
func Run(ctx context.Context, source engine.Source, job Job) (*Result, error) {
	return run(ctx, source, job, Point{})
}

// world is one run's surroundings.
type world struct {
	graph   *engine.Graph
	job     engine.Job
	options engine.Options
	store   *mortalStore
	answers map[string][]json.RawMessage
	orders  int
	replays bool
	// zombies are tries that the engine has given up on and that have not returned.
	zombies sync.WaitGroup

	mu     sync.Mutex
	now    time.Time
	events []events.Event
	calls  []Call
}

func run(ctx context.Context, source engine.Source, job Job, crash Point) (*Result, error) {
	graph, err := engine.Build(source)
	if err != nil {
		return nil, err
	}
	start := cmp.Or(job.Start, time.Now())
	w := &world{graph: graph, now: start, answers: maps.Clone(job.Answers), replays: job.Replays}
	w.job = engine.Job{Namespace: "test", ID: cmp.Or(job.ID, "test"), Input: job.Input, Started: start}
	w.store = &mortalStore{Memory: &engine.Memory{}, crash: crash}
	if job.Export != nil {
		if job.Export.Graph != graph.Name {
			return nil, fmt.Errorf("job %q ran graph %q, not %q", job.Export.ID, job.Export.Graph, graph.Name)
		}
		w.job, w.store.Memory = job.Export.Load(start)
	}
	w.options = engine.Options{
		Store: w.store, Graphs: job.Graphs, Serial: !job.Concurrent,
		Now: w.clock, Retry: failure.Policy{NoJitter: true}, Random: func() float64 { return 0.5 },
		Observe: w.observe, AroundCall: w.call, Abandoned: w.zombies.Add,
	}

	w.tell(events.Event{Kind: events.JobStarted})
	outcome, err := w.drive(ctx)
	if err != nil {
		return nil, err
	}
	w.tell(outcome.Event())

	w.mu.Lock()
	defer w.mu.Unlock()
	result := &Result{Outcome: outcome, Events: slices.Clone(w.events), Calls: slices.Clone(w.calls), Elapsed: w.now.Sub(start)}
	result.writes, result.crashed = w.store.report()
	for _, name := range slices.Sorted(maps.Keys(w.answers)) {
		if len(w.answers[name]) > 0 {
			result.Unused = append(result.Unused, name)
		}
	}
	return result, nil
}

// drive hands the job from worker to worker until nothing more can happen.
func (w *world) drive(ctx context.Context) (engine.Outcome, error) {
	for {
		w.job.Records = w.store.Records()
		outcome := engine.Run(ctx, w.graph, w.job, w.options)
		if outcome.Status == engine.Succeeded {
			w.store.storeOutput()
		}
		if w.job.TakenOver = w.store.dead(); w.job.TakenOver {
			w.awaitZombies()
			w.store.revive()
			w.tell(events.Event{Kind: events.TakenOver})
			w.resolve()
			if w.replays {
				w.order(engine.Order{Replay: true})
			}
			continue
		}
		w.file(outcome.Pending)
		outcome.Records = w.store.Records()

		switch outcome.Status {
		case engine.Waiting:
			w.jump(outcome.Until)
		case engine.Paused:
			if answered, err := w.answer(outcome.Records); err != nil || !answered && outcome.Until.IsZero() {
				return outcome, err
			} else if !answered {
				w.jump(outcome.Until)
			}
		default:
			return outcome, nil
		}
	}
}

// awaitZombies keeps a dead worker's nodes from running beside the next one's.
// One that never returns is left behind.
func (w *world) awaitZombies() {
	gone := make(chan struct{})
	go func() { w.zombies.Wait(); close(gone) }()
	select {
	case <-gone:
	case <-time.After(5 * time.Second):
	}
}

func (w *world) answer(records engine.Records) (answered bool, err error) {
	questions, err := records.Questions()
	if err != nil {
		return false, err
	}
	for _, q := range questions {
		list := w.answers[q.Name]
		if len(list) == 0 {
			continue
		}
		if err := meets(q.Schema, list[0]); err != nil {
			return false, fmt.Errorf("the answer %s to question %q would be refused: %w", list[0], q.Name, err)
		}
		w.answers[q.Name], answered = list[1:], true
		w.order(engine.Order{Question: &q, Answer: list[0]})
	}
	return answered, nil
}

func meets(raw, answer json.RawMessage) error {
	if raw == nil {
		return nil
	}
	compiled, err := schema.Compile(raw)
	if err != nil {
		return err
	}
	return compiled.Validate(answer)
}

// resolve plays an operator who looks up at the provider the at-most-once calls
// that a crash cut off. It does not wait for the dead letter, because a replay
// renews attempts and limits, and the run could then rightly end another way.
// A doubt that the provider itself caused stays.
func (w *world) resolve() {
	entries, _ := w.store.Records().Effects() // the next run reports any damage
	for _, e := range entries {
		if !e.InDoubt() || e.Mode != engine.AtMostOnce {
			continue
		}
		switch last, sent := w.lastCall(e.Key()); {
		case !sent || last.refused():
			e.State = engine.EffectClear // under its old key, so that the two runs stay comparable
		case last.Err == nil:
			e = e.Resolved(true, last.Result)
		default:
			continue
		}
		w.file(engine.Batch{Put: []engine.Record{e.Record()}})
		w.store.setShared(e)
		w.tell(events.Event{Kind: events.Resolved, Node: e.Node, Message: e.Name})
	}
}

func (w *world) order(o engine.Order) {
	w.orders++
	o.N, o.At = w.orders, w.clock()
	w.file(o.Batch())
}

// file stores a batch for someone other than the worker, so it is no crash point.
func (w *world) file(b engine.Batch) {
	_ = w.store.Memory.Commit(context.Background(), b) // cannot fail
}

func (w *world) clock() time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.now
}

func (w *world) jump(to time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if to.After(w.now) {
		w.now = to
	}
}

func (w *world) tell(e events.Event) {
	e.At, e.Job, e.Graph = w.clock(), w.job.ID, w.graph.Name
	w.observe(e)
}

func (w *world) observe(e events.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events = append(w.events, e)
}

var errNoReply = failure.New(failure.Timeout, "the call has not returned")

func (w *world) call(e engine.Entry, call func() (json.RawMessage, error)) (json.RawMessage, error) {
	w.mu.Lock()
	n := len(w.calls)
	w.calls = append(w.calls, Call{Entry: e, Err: errNoReply})
	w.mu.Unlock()

	result, err := call()

	w.mu.Lock()
	defer w.mu.Unlock()
	w.calls[n] = Call{e, result, err}
	return result, err
}

func (w *world) lastCall(key string) (Call, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, c := range slices.Backward(w.calls) {
		if c.Key() == key {
			return c, true
		}
	}
	return Call{}, false
}
