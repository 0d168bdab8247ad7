package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/jsonx"
)

// frame is one graph being run: the job's own, or a subgraph.
type frame struct {
	r      *run
	graph  *Graph
	parent *frame
	path   string
	label  string // "" or the calling nodes' names, each followed by a slash
	depth  int
	round  string
	retry  failure.Policy
	limits Limits

	cursor   cursor
	state    *State
	logBytes int
	// interrupted means that the tasks now due may have been cut off in mid-call.
	interrupted bool
	// unsaved holds the changes that the cursor in memory assumes. save stores them together.
	unsaved Batch
}

func (r *run) rootFrame() *frame {
	return &frame{
		r: r, graph: r.graph, round: strconv.Itoa(r.budget.Replays),
		retry: r.graph.Retry.Inherit(r.Retry), limits: r.Limits, interrupted: r.job.TakenOver,
	}
}

func (r *run) openRoot() (*frame, error) {
	f := r.rootFrame()
	found, err := f.load()
	if found && f.cursor.Version != r.graph.Version {
		return nil, MissingGraph(r.graph.Name, f.cursor.Version)
	}
	if err != nil || found {
		return f, err
	}
	state, err := f.parseInput(r.job.Input)
	if err != nil {
		return nil, err
	}
	return f, f.begin(state, cursor{})
}

// run steps the frame until it has an output, fails, or returns a signal.
func (f *frame) run(ctx context.Context) (json.RawMessage, error) {
	for len(f.cursor.Due) > 0 {
		err := f.step(ctx)
		if wedged, ok := errors.AsType[*failed](err); ok && f.mayStartFresh(wedged.Failure) {
			err = f.startFresh(ctx, wedged.Failure)
		}
		if err != nil {
			return nil, err
		}
	}
	output, err := f.output(ctx)
	// The caller's storing of the job's output is what commits its last step.
	if err != nil && len(f.unsaved.Put) > 0 {
		err = cmp.Or(f.save(), err)
	}
	return output, err
}

// step runs the due nodes, merges their writes and picks the next ones.
func (f *frame) step(ctx context.Context) error {
	if !f.cursor.Routing {
		if err := f.checkLimits(); err != nil {
			return err
		}
		s, err := f.plan(ctx)
		if err != nil {
			return err
		}
		if err := s.run(ctx); err != nil {
			return err
		}
		if err := s.merge(); err != nil {
			return err
		}
	}
	if err := f.route(ctx); err != nil {
		if len(f.unsaved.Put) > 0 {
			// The nodes are done. Only their routing is left to try again.
			return cmp.Or(f.save(), err)
		}
		return err
	}
	if len(f.cursor.Due) == 0 && f.parent == nil {
		return nil
	}
	return f.save()
}

func (f *frame) output(ctx context.Context) (json.RawMessage, error) {
	if f.graph.Output == nil {
		return f.state.JSON(), nil
	}
	output, err := pure(ctx, func() (json.RawMessage, error) { return f.graph.Output(ctx, f.view(nil)) })
	if err == nil && len(output) > f.limits.StateBytes {
		return nil, invalid("the output is %d bytes; the limit is %d", len(output), f.limits.StateBytes)
	}
	return output, err
}

// pure calls users' code that runs outside any try.
func pure[T any](ctx context.Context, call func() (T, error)) (T, error) {
	result, err := guard(call)
	if err != nil {
		err = cmp.Or(interruption(ctx), err)
	}
	return result, err
}

func (f *frame) view(err *failure.Summary) View {
	return View{JobID: f.r.job.ID, State: f.state, Error: err, Round: f.round}
}

func (f *frame) checkLimits() error {
	c := &f.cursor
	if replays := f.r.replays(); c.Replays != replays {
		c.Replays, c.StepsBefore, c.VisitsBefore, c.FreshStarts = replays, c.Step, maps.Clone(c.Visits), 0
		for _, d := range c.Due {
			c.VisitsBefore[d.ID]--
		}
	}
	if f.graph.Inner {
		return nil
	}
	if c.Step-c.StepsBefore >= f.limits.Steps {
		return f.blame(structural("graph %q reached its limit of %d steps", f.graph.Name, f.limits.Steps))
	}
	for _, d := range c.Due {
		if f.limits.Visits > 0 && d.Visit-c.VisitsBefore[d.ID] > f.limits.Visits {
			return f.blameNode(d, structural("it reached the limit of %d visits", f.limits.Visits))
		}
	}
	return nil
}

func (r *run) replays() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.budget.Replays
}

// blame puts a failure that belongs to no one task on the first node due.
func (f *frame) blame(err error) error {
	if _, named := errors.AsType[*failure.NodeError](err); named || len(f.cursor.Due) == 0 {
		return err
	}
	return f.blameNode(f.cursor.Due[0], err)
}

func (f *frame) blameNode(d due, err error) error {
	if IsSignal(err) {
		return err
	}
	blamed := f.r.failureOf(&failure.NodeError{Node: d.name(), Err: err})
	blamed.Path = f.taskPath(d)
	f.r.note(blamed.event(events.NodeFailed, f.label+d.name()))
	return &failed{blamed}
}

func (d due) name() string { return cmp.Or(d.Name, d.ID) }

func (f *frame) taskPath(d due) string {
	return f.path + "/" + strconv.Itoa(f.cursor.Thread) + ":" + d.ID + "#" + strconv.Itoa(d.Visit)
}

// parseInput checks a first state.
func (f *frame) parseInput(input []byte) (*State, error) {
	if len(input) > f.limits.StateBytes {
		return nil, invalid("the input is %d bytes; the limit is %d", len(input), f.limits.StateBytes)
	}
	if err := jsonx.CheckNesting(input, f.limits.Nesting); err != nil {
		return nil, invalid("the input is %v", err)
	}
	state, err := ParseState(input)
	if err != nil {
		return nil, invalid("the input is %v", err)
	}
	state = f.graph.adopt(state)
	if err := check(f.graph.CheckInput, state); err != nil {
		return nil, explain(fmt.Sprintf("the input does not fit graph %q", f.graph.Name), err)
	}
	return state, nil
}

func check(with func(*State) error, s *State) error {
	if with == nil {
		return nil
	}
	_, err := guard(func() (struct{}, error) { return struct{}{}, with(s) })
	return err
}

// begin starts a thread in memory. from carries the counters that outlive threads.
func (f *frame) begin(state *State, from cursor) error {
	f.dropLog()
	from.Version, from.Replays, from.Visits = f.graph.Version, f.r.replays(), map[string]int{}
	f.cursor, f.state = from, state
	if f.parent != nil || from.Thread > 0 {
		f.rebase()
	}
	return f.schedule([]choice{{To: f.graph.Start}})
}

func (f *frame) mayStartFresh(cause *Failure) bool {
	fresh := f.graph.FreshStart
	return cause.Class == failure.Wedged && fresh != nil && f.cursor.FreshStarts+1 < fresh.Attempts
}

func (f *frame) startFresh(ctx context.Context, cause *Failure) error {
	if _, inDoubt := f.r.doubt(f.path); inDoubt {
		return &failed{cause}
	}
	if err := f.r.reserveRetry(cause.err()); err != nil {
		return err
	}
	input := f.state.JSON()
	if build := f.graph.FreshStart.Input; build != nil {
		var err error
		if input, err = pure(ctx, func() (json.RawMessage, error) { return build(ctx, f.view(cause.safe())) }); err != nil {
			return f.blame(fmt.Errorf("building the fresh start: %w", err))
		}
	}
	state, err := f.parseInput(input)
	if err != nil {
		return f.blame(err)
	}
	old := f.cursor
	f.dropTasks()
	if err := f.begin(state, cursor{Thread: old.Thread + 1, FreshStarts: old.FreshStarts + 1, Restarts: old.Restarts}); err != nil {
		return err
	}
	event := cause.event(events.FreshStart, f.label+cause.Node)
	event.Attempt = f.cursor.FreshStarts + 1
	f.r.note(event)
	return f.save()
}
