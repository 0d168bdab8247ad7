package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/stack"
)

const (
	// grace is how long a try gets to notice that its context has ended.
	grace = 50 * time.Millisecond
	// stall is a store call slow enough to take the blame for a try's timeout.
	stall = 250 * time.Millisecond
)

// Try is one try of one task, and a node's way to the engine. Once the try has
// returned or been abandoned, its methods refuse.
type Try struct {
	View
	Graph   *Graph
	Node    string // with the subgraph nodes above it: "ship/label"
	Attempt int    // from 1
	Item    json.RawMessage
	Index   int // of Item; -1 outside a fan-out
	Limits  Limits

	step   *step
	node   *Node
	path   string
	name   string
	record taskRecord // as it stood before the try
	// interrupted is the frame's, copied because an abandoned try outlives its step.
	interrupted bool
	acted       atomic.Bool // an effect has given it a result

	mu       sync.Mutex
	tried    tried
	signal   error // the first signal, which stands even if the node swallows it
	closed   bool
	used     map[string]bool  // the effects, questions, sleep and subgraph so far
	open     map[string]Entry // by id: the calls that have gone out and have no recorded outcome
	inEngine int              // store calls and subgraphs under way
	calls    int              // effect calls under way
	callsEnd time.Time        // their latest deadline, on the local clock
	stalled  bool
}

// tried is what a try leaves behind.
type tried struct {
	writes    []Write
	err       error
	choice    *choice
	wake      time.Time // of a sleep
	deadline  time.Time // of a subgraph
	unsettled time.Time // the deadline of a reconcilable call with no outcome
	last      bool      // see Try.Last
}

// returned is the node's own result.
type returned struct {
	writes []Write
	err    error
}

var errGoexit = failure.New(failure.Panic, "the node ended its goroutine")

type tryKey struct{}

// TryFrom returns the try that ctx belongs to, or nil outside a node.
func TryFrom(ctx context.Context) *Try {
	t, _ := ctx.Value(tryKey{}).(*Try)
	return t
}

// try runs the node's code on a goroutine of its own, so that it can be abandoned.
func (s *step) try(ctx context.Context, task *task) tried {
	f, r, node := s.f, s.f.r, task.group.node
	t := &Try{
		View: f.view(task.group.due.Error), Graph: f.graph, Node: f.label + node.Name,
		Attempt: task.record.Attempts + 1, Item: task.item, Index: task.index, Limits: f.limits,
		step: s, node: node, path: task.path, name: f.label + task.name(), record: task.record,
		interrupted: f.interrupted, tried: tried{wake: task.record.Wake},
	}
	limit, left := t.timeLimit()
	tryCtx := context.WithValue(ctx, tryKey{}, t)
	if limit > 0 {
		var cancel context.CancelFunc
		tryCtx, cancel = context.WithTimeout(tryCtx, left)
		defer cancel()
	}
	report := func(error) {}
	if r.Around != nil {
		tryCtx, report = r.Around(tryCtx, t)
	}

	done := make(chan returned, 1)
	go func() {
		stack.Grow()
		result := returned{err: errGoexit}
		defer func() { done <- result }()
		result.writes, result.err = guard(func() ([]Write, error) { return t.work(tryCtx) })
	}()
	result := t.await(tryCtx, done)

	t.mu.Lock()
	t.closed = true
	out := t.tried
	out.writes, out.err = result.writes, cmp.Or(t.signal, result.err)
	stalled, open := t.stalled, t.open
	t.open = nil
	t.mu.Unlock()

	if limit > 0 && tryCtx.Err() != nil && ctx.Err() == nil {
		out.err = t.timedOut(limit, out.err, stalled)
	}
	var err error
	if out.unsettled, err = r.leftOpen(open); err != nil {
		out.err = err
	}
	if wait, ok := errors.AsType[*parked](out.err); ok {
		wait.wakeBy(out.deadline)
	}
	report(out.err)
	return out
}

// timeLimit returns the try's limit and how much of it is left. A subgraph's
// try spans waits and workers, so its deadline is stored.
func (t *Try) timeLimit() (limit, left time.Duration) {
	switch {
	case t.step.routing:
		return t.node.Router.Timeout, t.node.Router.Timeout
	case t.node.Subgraph == "" || t.node.Timeout == 0:
		return t.node.Timeout, t.node.Timeout
	}
	now := t.step.f.r.Now()
	t.tried.deadline = earlier(t.record.Deadline, now.Add(t.node.Timeout))
	return t.node.Timeout, t.tried.deadline.Sub(now)
}

func (t *Try) timedOut(limit time.Duration, err error, stalled bool) error {
	if stalled {
		return &parked{until: t.step.f.r.Now()} // the store was slow, not the node
	}
	if wait, ok := errors.AsType[*parked](err); ok && wait.outage {
		return err
	}
	if IsSignal(err) {
		err = nil
	}
	return &failure.Error{Class: failure.Timeout, Message: fmt.Sprintf("timed out after %s", limit), Err: err}
}

func (t *Try) work(ctx context.Context) ([]Write, error) {
	switch {
	case t.step.routing:
		to, err := t.node.Router.Pick(ctx, t.View)
		if err != nil {
			return nil, err
		}
		return nil, t.Goto(to...)
	case t.node.Run == nil:
		return nil, nil
	case t.node.Uses == "":
		return t.node.Run(ctx, t)
	}
	var writes []Write
	err := t.Use(ctx, t.node.Uses, func() (err error) {
		writes, err = t.node.Run(ctx, t)
		return err
	})
	return writes, err
}

var errAbandoned = errors.New("the node ignored its context and was abandoned")

func (t *Try) await(ctx context.Context, done <-chan returned) returned {
	select {
	case result := <-done:
		return result
	case <-ctx.Done():
	}
	// Twice idle in a row, so that a node gets a full grace after its call returns.
	for wasBusy := t.busy(); ; {
		select {
		case result := <-done:
			return result
		case <-time.After(grace):
		}
		busy := t.busy()
		if !busy && !wasBusy {
			break
		}
		wasBusy = busy
	}
	if count := t.step.f.r.Abandoned; count != nil {
		count(+1)
		go func() { <-done; count(-1) }()
	}
	return returned{err: errAbandoned}
}

// busy reports whether the try is in something that must get to finish.
func (t *Try) busy() bool {
	r := t.step.f.r
	if r.outer.Err() != nil && !errors.Is(context.Cause(r.outer), ErrCancelled) {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.inEngine > 0 || t.calls > 0 && time.Now().Before(t.callsEnd)
}

// enter runs the engine's own work on behalf of the node, unless the try is over.
func (t *Try) enter(work func() error) error {
	t.mu.Lock()
	if t.closed {
		t.mu.Unlock()
		return errOver
	}
	t.inEngine++
	t.mu.Unlock()
	t.step.littered.Store(true)

	err := work()

	t.mu.Lock()
	defer t.mu.Unlock()
	t.inEngine--
	if IsSignal(err) && t.signal == nil {
		t.signal = err
	}
	return err
}

// store is enter for calls to the store.
func (t *Try) store(call func() error) error {
	return t.enter(func() error {
		began := time.Now()
		err := call()
		if time.Since(began) > stall {
			t.mu.Lock()
			t.stalled = true
			t.mu.Unlock()
		}
		return err
	})
}

// again reports whether the try has used what before. A second use would find
// the first one's record, and take it for its own.
func (t *Try) again(what string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.used[what] {
		return true
	}
	if t.used == nil {
		t.used = map[string]bool{}
	}
	t.used[what] = true
	return false
}

// raise makes a signal the try's outcome, and returns it.
func (t *Try) raise(signal error) error { return t.enter(func() error { return signal }) }

// Goto makes the named nodes the successors, in place of the node's edges.
// No names ends the branch.
func (t *Try) Goto(names ...string) error {
	for _, name := range names {
		if !slices.Contains(t.node.Targets, name) {
			return structural("no such route: %q is not among its targets %q", name, t.node.Targets)
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.tried.choice = &choice{To: slices.Clone(names)}
	return nil
}

// Last rules out a retry if this try fails, whatever the policy says.
func (t *Try) Last() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.tried.last = true
}

// Sleep returns a signal until d has passed since the visit first called it,
// and then nil. A node can sleep once.
func (t *Try) Sleep(d time.Duration) error {
	if t.again("sleep") {
		return structural("a node can sleep once in a visit; to sleep again, route back to it")
	}
	now := t.Now()
	t.mu.Lock()
	if t.tried.wake.IsZero() {
		t.tried.wake = now.Add(d)
	}
	wake := t.tried.wake
	t.mu.Unlock()
	if !now.Before(wake) {
		return nil
	}
	return t.raise(&parked{until: wake})
}

// NodeName is the node's name in its own graph.
func (t *Try) NodeName() string { return t.node.Name }

// Routing reports whether the try is of the node's router, and not of the node.
func (t *Try) Routing() bool { return t.step.routing }

// Postpone returns a signal that runs the task again after d, and spends no attempt.
func (t *Try) Postpone(d time.Duration) error { return t.raise(&parked{until: t.Now().Add(d)}) }

// Now is the run's clock, which on a worker follows Redis.
func (t *Try) Now() time.Time { return t.step.f.r.Now() }

// Progress sends watchers a report, which must be valid JSON.
func (t *Try) Progress(data json.RawMessage) {
	t.step.f.r.emit(events.Event{Kind: events.Progress, Node: t.name, Attempt: t.Attempt, Data: data})
}
