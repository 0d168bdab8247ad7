package sim

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx/schema"
	"github.com/cairn/cairn/internal/record"
)

// Job is a job and the world around it.
type Job struct {
	ID    string // default "test"
	Input json.RawMessage
	// Queue and Labels are the producer's.
	Queue  string
	Labels map[string]string
	// Export, if set, is replayed in place of those.
	Export *record.Export
	// Answers are given by question name, with or without its number and its items' indexes, each once and in order. A question
	// that has none left expires if it can, and otherwise ends the run as paused.
	Answers map[string][]json.RawMessage
	Cues    []Cue
	Takers  map[string]Taker
	// OtherTaker, if set, gives the taker of a task that Takers lacks.
	OtherTaker func(name string) Taker
	// Enqueue, if set, sees each child on its way to the queue, and may refuse it.
	Enqueue func(context.Context, graph.Child) error
	Graphs  graph.Registry // where subgraphs are found
	Start   time.Time      // default now
	// Middleware is the worker's.
	Middleware []graph.Middleware
	// ScheduledAt makes it a schedule's run.
	ScheduledAt time.Time
	// Concurrent runs a step's tasks side by side, as a worker does. By default
	// they take turns, so that a run and its crash points are repeatable.
	Concurrent bool
	// Replays makes an operator replay the job after its crash, as after a dead letter.
	Replays bool

	reconcilesAtOnce bool // see endLandings
}

// Report is how a job ended, and what happened on the way.
type Report struct {
	engine.Result
	Events   []events.Event
	Calls    []Call
	Payments []Payment
	Elapsed  time.Duration // on the fake clock
	// Unused names the questions that had answers left over.
	Unused []string
	// Missed has the cues whose moments never came, and Unread the signals that were sent and that no wait took.
	Missed   []Cue
	Unread   []graph.Signal
	Children []graph.Child

	writes   int
	verified bool   // the sweep's Verify has passed it
	answers  int    // that were given
	struck   string // the write at which it was disturbed, if it was
}

// Call is one call that an effect made.
type Call struct {
	record.Effect
	Result json.RawMessage
	Err    error
}

// refused reports whether the call is known to have had no effect.
func (c Call) refused() bool {
	return c.Err != nil && failure.Classify(c.Err).Outcome == failure.DidNotHappen
}

// Run runs a job to its end, or until it pauses for an answer that it cannot
// get. The error is a mistake in the graph or the answers, never the job's failure.
func Run(ctx context.Context, source graph.Source, job Job) (*Report, error) {
	return run(ctx, source, nil, job, Point{})
}

// world is one run's surroundings.
type world struct {
	Driver
	store    *disturbedStore
	next     *graph.Graph // for a Deploy
	answered []record.Command
	answers  map[string][]json.RawMessage
	replays  bool
	admit    func(context.Context, graph.Child) error // or nil
	mail     Mail
	state    *graph.State // the last that a run has read
	// stoppedSiblings is set if it was in any run's result.
	stoppedSiblings, reconcilesAtOnce bool
	// cancelled is set once a job with nothing to undo has been. stopShift is nil between runs.
	cancelled atomic.Bool
	stopShift atomic.Pointer[context.CancelCauseFunc]
	// zombies are tries that the engine has given up on and that have not returned.
	zombies sync.WaitGroup

	mu       sync.Mutex
	now      time.Time
	events   []events.Event
	calls    []Call
	payments []Payment
	cues     []Cue // still to come
	sent     []graph.Signal
	newMail  bool
	children []graph.Child
}

func run(ctx context.Context, source, next graph.Source, job Job, at Point) (*Report, error) {
	g, err := graph.Build(source)
	if err != nil {
		return nil, err
	}
	start := cmp.Or(job.Start, time.Now())
	w := &world{now: start, answers: maps.Clone(job.Answers), replays: job.Replays, admit: job.Enqueue, reconcilesAtOnce: job.reconcilesAtOnce}
	w.Driver = Driver{
		Graph: g, Memory: &Memory{}, Wait: w.jump, Paused: w.unpause, shift: w.runShift,
		Job: engine.Job{
			Namespace: "test", ID: cmp.Or(job.ID, "test"), Queue: job.Queue, Labels: job.Labels, Input: job.Input, Started: start, ScheduledAt: job.ScheduledAt,
		},
	}
	if job.Export != nil {
		if job.Export.Graph != g.Name {
			return nil, fmt.Errorf("job %q ran graph %q, not %q", job.Export.ID, job.Export.Graph, g.Name)
		}
		w.Job, w.Memory = Replaying(*job.Export, start)
	}
	if next != nil {
		if w.next, err = graph.Build(next); err != nil {
			return nil, err
		}
	}
	w.store = &disturbedStore{Memory: w.Memory, at: at}
	if w.schedule(job.Cues); len(job.Cues) > 0 {
		w.store.committed = func(b record.Batch) {
			nodes := b.Passes()
			w.cue(func(c Cue) bool { return slices.Contains(nodes, c.At.Node) })
		}
	}
	w.Options = engine.Options{
		Store: w.store, Graphs: job.Graphs, Serial: !job.Concurrent, Middleware: job.Middleware,
		Clock: clock.Func(w.readClock), Retry: failure.Policy{NoJitter: true}, Random: func() float64 { return 0.5 },
		Observe: w.observe, AroundCall: w.call, Abandoned: w.zombies.Add, Mail: disturbedMail{&w.mail, w.store}, Enqueue: w.enqueue,
	}
	w.Takers = &Takers{
		ByName: job.Takers, Other: job.OtherTaker, around: w.call,
		Missing: func(name string) string {
			return fmt.Sprintf("the test has no taker for it; add cairntest.Task(%q, …)", name)
		},
		store: func(apply func()) error {
			return w.store.write(func() string { return "the offer of a task" }, true, apply)
		},
	}
	w.cueTimed()
	ended, err := w.Run(ctx)
	if err != nil {
		return nil, err
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	result := &Report{Result: ended, Events: slices.Clone(w.events), Calls: slices.Clone(w.calls), Elapsed: w.now.Sub(start)}
	result.Payments, result.answers, result.StoppedSiblings = slices.Clone(w.payments), len(w.answered), w.stoppedSiblings
	result.Missed, result.Unread, result.Children = w.cues, w.mail.Unread(), w.children
	if result.Status == engine.Undone && result.Failure == nil {
		result.Err = record.ErrCancelled
	}
	result.writes, result.struck = w.store.report()
	for _, name := range slices.Sorted(maps.Keys(w.answers)) {
		if len(w.answers[name]) > 0 {
			result.Unused = append(result.Unused, name)
		}
	}
	return result, nil
}

// unpause gives the answers and sends the signals that it has. With none, it lets time pass.
func (w *world) unpause(ctx context.Context, paused engine.Result) (again bool, err error) {
	if commands, _ := paused.Records.Commands(); len(commands) > 0 || w.takeNews() {
		return true, nil // an answer or a signal came during the run
	}
	answered, err := w.answer(paused.Records)
	if answered || err != nil || w.cueAwaited(OpenWaits(paused.Records)) {
		return err == nil, err
	}
	until := clock.Earlier(paused.Until, w.nextTimed())
	return !until.IsZero(), w.jump(ctx, until)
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

func (w *world) answer(records record.Records) (answered bool, err error) {
	questions, err := records.Questions()
	if err != nil {
		return false, err
	}
	for _, q := range questions {
		name := q.Name
		if len(w.answers[name]) == 0 {
			name = q.Base()
		}
		if len(w.answers[name]) == 0 {
			name = record.AnyItem(name)
		}
		list := w.answers[name]
		if len(list) == 0 {
			continue
		}
		if err := schema.Check(q.Schema, list[0]); err != nil {
			return false, fmt.Errorf("the answer %s to question %q would be refused: %w", list[0], q.Name, err)
		}
		c := record.Command{Question: &q, Answer: list[0]}
		w.answers[name], w.answered, answered = list[1:], append(w.answered, c), true
		w.Command(c)
	}
	return answered, nil
}

// resolve plays an operator who looks up at the provider the at-most-once calls
// that a crash cut off. It does not wait for the dead letter, because a replay
// renews attempts and limits, and the run could then rightly end another way.
// A doubt that the provider itself caused stays.
func (w *world) resolve() {
	entries, _ := w.store.Records().Effects() // the next run reports any damage
	for _, e := range entries {
		if !e.InDoubt() || e.Mode != graph.AtMostOnce {
			continue
		}
		switch last, sent := w.lastCall(e.Key()); {
		case !sent || last.refused():
			e.State = record.EffectClear // under its old key, so that the two runs stay comparable
		case last.Err == nil:
			e = e.Resolved(true, last.Result)
		default:
			continue
		}
		w.Memory.Apply(record.Batch{Put: []record.Record{e.Record()}})
		w.store.setShared(e)
		w.Tell(events.Event{Kind: events.Resolved, Node: e.Node, Message: e.Name})
	}
}

// endLandings spares the next worker the wait before it may ask about a call that a crash cut off. Where a failure stops
// its siblings, that wait would rightly change how far they get, and the run could not be compared with the undisturbed one.
// A wait that the provider itself caused stays.
func (w *world) endLandings() {
	entries, _ := w.store.Records().Effects() // the next run reports any damage
	for _, e := range entries {
		if !e.InDoubt() || e.Mode != graph.Reconcile {
			continue
		}
		if last, _ := w.lastCall(e.Key()); !last.Deadline.Equal(e.Deadline) || last.Err == nil || last.refused() {
			e.Deadline = clock.Earlier(e.Deadline, w.readClock())
			w.Memory.Apply(record.Batch{Put: []record.Record{e.Record()}})
			w.store.setShared(e)
		}
	}
}

func (w *world) readClock() time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.now
}

// jump stops short at a cue that is due sooner.
func (w *world) jump(_ context.Context, to time.Time) error {
	to = clock.Earlier(to, w.nextTimed())
	w.mu.Lock()
	if to.After(w.now) {
		w.now = to
	}
	w.mu.Unlock()
	w.cueTimed()
	return nil
}

func (w *world) observe(e events.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events = append(w.events, e)
}

var errNoReply = failure.New(failure.Timeout, "the call has not returned")

func (w *world) call(ctx context.Context, e record.Effect, call func(context.Context) (graph.Result, error)) (graph.Result, error) {
	w.mu.Lock()
	n := len(w.calls)
	w.calls = append(w.calls, Call{Effect: e, Err: errNoReply})
	w.mu.Unlock()

	result, err := call(context.WithValue(ctx, callKey{}, e))
	w.cue(func(c Cue) bool { return c.At.Call == e.Node || c.At.Call == record.AnyItem(e.Node) })

	w.mu.Lock()
	defer w.mu.Unlock()
	w.calls[n] = Call{e, result.Value, err}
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
