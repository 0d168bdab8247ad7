package engine

import (
	"cmp"
	"slices"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graph/policy"
	"github.com/cairn/cairn/internal/record"
)

func (l *loop) tryEnded(s *step, t *task, result *tried) {
	if next, storing := l.decideAndAct(s, t, result); !storing {
		l.taskEnded(s, t, next)
	}
}

// decideAndAct gathers the facts about a try, has task_table.go decide, and returns what act does.
func (l *loop) decideAndAct(s *step, t *task, result *tried) (next outcome, storing bool) {
	s.needsClearing = s.needsClearing || result.usedEngine
	if result.status == Failed && l.ledger.offered(t.path) {
		if err := l.recallAfter(t.path, result); err != nil {
			return stoppedBy(err), false
		}
	}
	e := ending{
		standing: standing{record: t.record, stored: t.stored, alone: s.tasks == 1, item: t.item, errorBytes: l.Limits.ErrorBytes},
		tried:    *result, changes: l.budget.Changes(), cutOff: cutOffBy(s.ctx), doubt: l.ledger.doubt(t.path),
	}
	if l.inherited != nil {
		if passed := l.passedWaits(t.path, result); len(passed) > 0 {
			if err := l.commit(record.Batch{Delete: passed}); err != nil {
				return stoppedBy(err), false
			}
		}
	}
	// A failed try's writes are dropped, but a secret among them may turn up again.
	if l.learnWritten(s.frame.graph, result.writes); result.status == Succeeded {
		e.misfit, e.droppedErr = s.fit(result.writes), s.dropped(t, result.dropped)
		if s.tasks > 1 || !l.job.Format.SavesSpace() {
			e.writes = l.shrink(s.frame, e.writes)
		}
	}
	if s.settling {
		e.settle(l.hasOpenCall(t.path))
	}
	d := decideTry(&e)
	if d.action == spendAttempt {
		d = decideAttempt(l.examine(s, t, &e, d.next.err))
		if e.doubt != nil && d.action == failTask {
			l.emit(events.Event{Kind: events.EffectInDoubt, Node: e.doubt.Node, Message: e.doubt.Name})
		}
	}
	if l.Serial && s.tasks > 1 && d.next.stopsSiblings() {
		l.holdBack(s, t, result, &d)
		return outcome{}, false
	}
	return l.act(s, t, result, &d)
}

// dropped returns the failure of a task that has finished without an effect that it had made, or nil.
func (s *step) dropped(t *task, effect string) error {
	if effect == "" || slices.Contains(s.frame.Cursor.Excused, t.group.due.ID) {
		return nil
	}
	f := record.NewFailure(&failure.NodeError{Node: t.group.node.Name, Err: structural("it no longer makes effect %q, which happened or may have; "+
		"replay the job on the release that made it, or with an edit to go on without it", effect)}, s.frame.limits.ErrorBytes)
	f.Path, f.Dropped = t.path, true
	return f
}

// examine puts a failure to the task's policy and graph. It is where users' code has its say.
func (l *loop) examine(s *step, t *task, e *ending, err error) *attempt {
	f, node := s.frame, t.group.node
	a := &attempt{standing: e.standing, node: node.Name, name: f.label + t.name(), index: t.index, now: l.Clock.Now(), used: e.used}
	a.record = withAttempt(a.record, a.now)
	a.record.Returned = e.returned

	// Only a failed question to the provider may be retried with an effect still open.
	if e.doubt != nil && !retryReconciles(*e.doubt, t.path) {
		err = e.doubt.Doubt(err)
	}
	var allowed, spent bool
	panicked := guard(func() error {
		a.wait, allowed = policy.Next(s.policy(node), err, a.record.Attempts, a.record.FirstFailed, a.now, l.Random())
		return nil
	})
	a.err = cmp.Or(panicked, err)
	a.retryLimit, spent = l.retryLimit()

	if err = a.err; e.doubt != nil {
		err = e.doubt.Doubt(err)
	}
	a.final, a.cause = err, record.NewFailure(a.nodeError(err), a.errorBytes)
	a.cause.Path, a.cause.Uncertain = cmp.Or(a.cause.Path, t.path), l.ledger.uncertain(t.path)
	forward := !s.settling && s.undone == nil // the way back passes no failure over
	if to, ofGraph := f.graph.HandlerFor(node, a.cause.Summary, f.Cursor.FreshStarts, f.Cursor.Caught); to != "" && forward {
		a.handler = &record.Choice{To: []string{to}, Error: a.cause.Safe(), Graph: ofGraph}
	}
	a.facts = fact(retryable, allowed) | fact(lastTry, e.last) | fact(budgetSpent, spent) |
		fact(inDoubt, a.cause.Class == failure.InDoubt) | fact(recoverable, forward && node.Recover != nil) |
		fact(tolerable, forward && t.index >= 0 && t.group.tolerated < node.Each.Tolerate) | fact(handled, a.handler != nil)

	// These two are asked only if the table would take their answer.
	if afterAttempt.find(a.facts) == recoverTask && !s.recover(t, a) {
		a.facts &^= recoverable
	}
	if afterAttempt.find(a.facts) == tolerate {
		a.writes, a.itemError = s.itemWrites(t, a.cause)
		a.facts |= fact(itemErred, a.itemError.ends())
	}
	return a
}

func (s *step) policy(n *graph.Node) failure.Policy {
	p := policy.Inherit(n.Retry, s.frame.retry)
	if s.routing {
		return policy.Inherit(n.Router.Retry, p)
	}
	return p
}

// recover reports whether the node's Recover has given the attempt its writes.
func (s *step) recover(t *task, a *attempt) (recovered bool) {
	err := guard(func() error {
		a.writes, recovered = t.group.node.Recover(s.frame.view(t.group.due.Error), t.item, a.cause.Summary)
		return nil
	})
	return err == nil && recovered && s.fit(a.writes) == nil
}

// itemWrites returns what a tolerated item contributes.
func (s *step) itemWrites(t *task, cause *record.Failure) ([]graph.Write, outcome) {
	write := t.group.node.Each.OnItemError
	if write == nil {
		return nil, outcome{}
	}
	writes, o := evaluate(s.ctx, func() ([]graph.Write, error) { return write(s.ctx, s.frame.view(cause.Safe()), t.item, t.index) })
	if o.ends() {
		return nil, o
	}
	if err := s.fit(writes); err != nil {
		return nil, failedWith(err)
	}
	return writes, outcome{}
}

// act carries a decision out. If that takes a write, the step learns of it once it is stored.
// Otherwise the caller tells the step, so that the rest of the job does not run on top of these large frames.
func (l *loop) act(s *step, t *task, result *tried, d *decision) (next outcome, storing bool) {
	if s.frame.undoable || t.group.node.Undo != "" || s.settling {
		l.noteWork(s, t, result, d)
	}
	t.record = d.record
	if d.record.Done {
		s.growth += s.frame.State.Growth(d.record.Writes)
	}
	switch d.action {
	case retryLater:
		l.countRetry()
	case tolerate:
		t.group.tolerated++
	}
	for _, e := range d.history {
		l.note(e)
	}
	if t.behind = d.write == noWrite; t.behind {
		return d.next, false
	}
	t.stored, s.needsClearing = true, true
	var dropped []record.Record
	// A task whose writes conflict runs again, and needs its results for that.
	if d.record.Done && !slices.ContainsFunc(d.record.Writes, s.frame.sole) {
		dropped = l.dropResults(t.path)
		d.record.ResultsDropped = len(dropped) > 0
	}
	b := d.record.Batch(t.path)
	b.Put = append(b.Put, dropped...)
	b.Progress = d.write != writeWait
	if d.write == writeFailure {
		b.Delete = l.openUnder(t.path)
	}
	stored := d.next
	l.write(b, func(err error) {
		if err != nil {
			stored = stoppedBy(err)
		}
		l.taskEnded(s, t, stored)
	})
	return outcome{}, true
}
