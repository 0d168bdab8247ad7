package engine

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/label"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/progress"
)

// The small methods of graph.Runtime, and what all of them share.

// enter runs the engine's own work on behalf of the node, unless the try is over.
// The try is not abandoned meanwhile, and an interrupt from the work becomes its outcome.
func (t *try) enter(work func() error) error {
	t.mu.Lock()
	if t.closed {
		t.mu.Unlock()
		return errTryOver
	}
	t.inEngine++
	t.tried.usedEngine = true
	t.mu.Unlock()

	err := work()

	t.mu.Lock()
	defer t.mu.Unlock()
	t.inEngine--
	if o := outcomeOf(err); o.interrupts() && !t.closed && !t.tried.ends() {
		t.tried.outcome = o
	}
	return err
}

// store is enter for work that may wait for the store. That time is not the node's, so its limit stands still.
func (t *try) store(work func() error) error {
	if t.timer != nil {
		t.timer.Pause()
		defer t.timer.Resume()
	}
	return t.enter(work)
}

// raise makes an interrupt the try's outcome, and returns it for the node to return.
func (t *try) raise(o outcome) error { return t.enter(o.asError) }

// again reports whether the try has used what before. A second use would find
// the first one's record, and take it for its own.
func (t *try) again(what string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if slices.Contains(t.used, what) {
		return true
	}
	t.used = append(t.used, what)
	return false
}

func (t *try) Goto(names ...string) error {
	for _, name := range names {
		if !slices.Contains(t.node.Targets, name) {
			return structural("no such route: %q is not among its targets %q", name, t.node.Targets)
		}
	}
	t.update(func(r *tried) { r.choice = &record.Choice{To: slices.Clone(names)} })
	return nil
}

func (t *try) Last() { t.update(func(r *tried) { r.last = true }) }

// argumentBytes is enough to tell calls apart.
const argumentBytes = 1 << 10

func (t *try) Describe(arguments json.RawMessage) {
	shown := record.Cut(string(t.run.mask.Load().Sent(arguments)), argumentBytes) // hidden first, since no mask knows half a secret
	t.update(func(r *tried) { r.arguments = shown })
}

func (t *try) LacksResult() (lacks bool) {
	t.update(func(r *tried) { lacks = r.lacksResult })
	return lacks
}

func (t *try) Sleep(d time.Duration) error {
	if t.again("sleep") {
		return structural("a node can sleep once in a visit; to sleep again, route back to it")
	}
	now := t.Now()
	wake := now.Add(d)
	t.update(func(r *tried) {
		if r.wake.IsZero() {
			r.wake = wake
		}
		wake = r.wake
	})
	if !now.Before(wake) {
		return nil
	} else if t.settling {
		return t.raise(goesNoFurther)
	}
	return t.raise(waitsUntil(wake))
}

func (t *try) Postpone(d time.Duration, why string) error {
	now := t.Now()
	return t.raise(waitsFor(progress.Wait{Reason: progress.Outage, Until: now.Add(d), Message: why}, now))
}

func (t *try) Now() time.Time { return t.run.Clock.Now() }

func (t *try) Job() (*graph.Graph, string) {
	root := t.scope
	for root.parent != nil {
		root = root.parent
	}
	return root.graph, root.job.Queue
}

func (t *try) Labels() map[string]string {
	return label.Shown(record.Records{record.KeyLabels: t.labels}.AllLabels(t.scope.job.Labels))
}

func (t *try) Misread(err error) error {
	t.mu.Lock()
	acted := t.acted
	t.mu.Unlock()
	if !acted {
		return err
	}
	return t.raise(abortedBy(&failure.NodeError{Node: t.node.Name, Attempts: t.info.Attempt, Err: misread{err}}))
}

// misread marks the error of a node that cannot use the result of an effect which happened.
type misread struct{ error }

func (m misread) Unwrap() error { return m.error }

func (t *try) Conceal(state json.RawMessage) {
	_ = t.enter(func() error { // if the try or the run is over, nothing of it is shown
		return t.run.onLoop(func(l *loop) error { l.learnSecrets(t.scope.graph, state); return nil })
	})
}
