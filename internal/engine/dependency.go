package engine

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/progress"
)

// Use does not raise its waits, so that the node may turn to a fallback.
func (t *try) Use(ctx context.Context, name string, call func() error) (err error) {
	r := t.run
	if r.Gate == nil {
		return call()
	}
	d := t.scope.dependency(name, r.Graphs)
	var per string
	if d.Per != nil {
		if per, err = d.Per(ctx, &t.info); err != nil {
			return err
		}
	}
	per = r.perValue(per)
	asked := r.Clock.Now() // before the gate answers, so that a release which comes after that ends the wait
	shownPer := record.Cut(per, record.MessageBytes)
	heldBack := func(delay graph.Delay) outcome {
		w := progress.Wait{Reason: progress.Dependency, Until: r.Clock.Now().Add(delay.For), Dependency: name, Per: shownPer}
		if w.Message = "it is at its limit, or has asked for a pause"; delay.Down {
			w.Message = "it is held, or its breaker is open"
		}
		o := waitsFor(w, asked)
		o.down, o.wait.InLine = delay.Down, delay.InLine
		return o
	}
	var delay graph.Delay
	var probed bool
	last := t.waitedFor
	caller := graph.Caller{Probes: t.probes, InLine: last != nil && last.InLine && last.Dependency == name && last.Per == shownPer}
	gate, permit := t.gateOffers(ctx, d, per)
	if permit == nil {
		if err := t.store(func() (err error) {
			permit, delay, err = r.Gate.Enter(r.ctx, d, per, caller)
			return r.haltOn(err)
		}); err != nil {
			return err
		}
	}
	if permit == nil {
		return heldBack(delay).asError()
	}

	if err = t.admitted(name, shownPer); err == nil {
		err = guard(call)
	}
	result := err
	if err != nil && errors.Is(ctx.Err(), context.Canceled) {
		result = cutOffBy(ctx).asError()
	} else if gate.offered.Load() {
		result = graph.ErrUnused // the take is the call
	}
	asked = r.Clock.Now()
	leave := func() error { delay.For, probed = permit.Leave(context.WithoutCancel(ctx), result); return nil }
	if t.store(leave) != nil {
		_ = leave() // the try was abandoned, and the place is still taken
	}
	if delay.For == 0 || t.inDoubt() {
		return err
	}
	o := heldBack(graph.Delay{For: delay.For, Down: true})
	if probed {
		o = t.countProbe(o, err)
	}
	o.down = true
	return o.asError()
}

// admitted notes the dependency that the try calls. If the task's record says that it still waits, that is put right first.
func (t *try) admitted(name, per string) error {
	t.update(func(r *tried) { r.used = &progress.Wait{Dependency: name, Per: per} })
	t.mu.Lock()
	stale := !t.letIn && t.waitedFor != nil && t.waitedFor.Until.After(t.Now())
	t.letIn = true
	t.mu.Unlock()
	if !stale {
		return nil
	}
	return t.store(func() error {
		return t.run.request(func(l *loop, reply func(outcome)) {
			t.task.record.Wait, t.task.record.Rest = nil, nil
			l.write(t.task.record.Batch(t.path), replyOnceStored(reply))
		}).asError()
	})
}

// countProbe spends one of the job's retries on a probe that failed, since the fault may lie in its own
// request. It returns the wait, or the job's end if no retry was left.
func (t *try) countProbe(wait outcome, cause error) outcome {
	return t.run.request(func(l *loop, reply func(outcome)) {
		if limit, spent := l.retryLimit(); spent {
			reply(abortedBy(&failure.NodeError{Node: t.node.Name, Attempts: t.info.Attempt - 1, Err: outOfRetries(limit, cause)}))
			return
		}
		l.budget.Probes++
		l.countRetry()
		reply(wait)
	})
}

func (t *try) inDoubt() (found bool) {
	_ = t.store(func() error { // fails only for a try that is over, whose outcome nobody reads
		return t.run.onLoop(func(l *loop) error {
			found = l.ledger.doubt(t.path) != nil
			return nil
		})
	})
	return found
}

// dependency finds the nearest declaration, or else that of another graph on
// this worker. A name that none declares is still subject to the breaker, an
// operator's hold and a Retry-After.
func (s *scope) dependency(name string, others graph.Registry) *graph.Dependency {
	for up := s; up != nil; up = up.parent {
		if d := up.graph.Dependencies[name]; d != nil {
			return d
		}
	}
	for _, other := range slices.Sorted(maps.Keys(others)) {
		if d := others[other][0].Dependencies[name]; d != nil && d.Per == nil { // Per reads its own graph's state
			return d
		}
	}
	return &graph.Dependency{Name: name}
}
