package engine

import (
	"cmp"
	"context"
	"errors"
	"hash/crc32"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/jsonx"
)

// attempt makes one try of a task and stores what follows from it. It returns
// nil when the task is done, a *parked when it goes on later, a *failed when it
// has failed for good, or another signal.
func (s *step) attempt(ctx context.Context, t *task) error {
	r := s.f.r
	tried := s.try(ctx, t)
	err := tried.err

	if wait, ok := errors.AsType[*parked](err); ok {
		return cmp.Or(s.keepWaiting(t, tried), error(wait))
	}
	if IsSignal(err) {
		return err
	}
	if err != nil && ctx.Err() != nil {
		return interruption(ctx) // cut off: whatever the node made of that is not its failure
	}
	if _, ok := errors.AsType[damage](err); ok {
		return &exhausted{err}
	}
	if !tried.unsettled.IsZero() {
		// The provider can be asked, but only once the call can no longer land.
		t.record.Deferred = &r.failureOf(cmp.Or(err, errCutOff)).Summary
		t.record.NotBefore = tried.unsettled
		return cmp.Or(r.commit(s.batch(t)), error(&parked{until: tried.unsettled}))
	}
	if err == nil {
		if doubt, ok := r.doubt(t.path); ok {
			err = doubt.err(nil) // the node swallowed it
		} else if err = s.admit(tried.writes); err == nil {
			t.record.Writes, t.record.Choice = tried.writes, tried.choice
			return s.finish(t)
		}
	}
	return s.fail(ctx, t, err, tried.last)
}

var errCutOff = failure.New(failure.Transient, "the call did not reach the provider")

func (s *step) batch(t *task) Batch {
	s.littered.Store(true)
	t.stored = true
	var b Batch
	b.put(prefixTask+t.path, jsonx.Must(t.record))
	return b
}

// keepWaiting stores the task if its try set a clock, or if it has no record
// yet: the record is how the next worker knows that the visit has begun.
func (s *step) keepWaiting(t *task, tried tried) error {
	if t.stored && tried.wake.Equal(t.record.Wake) && tried.deadline.Equal(t.record.Deadline) {
		return nil
	}
	t.record.Wake, t.record.Deadline = tried.wake, tried.deadline
	return s.f.r.commit(s.batch(t))
}

func (s *step) finish(t *task) error {
	old := t.record
	t.record = taskRecord{
		Done: true, Writes: old.Writes, Choice: old.Choice, Tolerated: old.Tolerated,
		Attempts: old.Attempts, Item: crc32.ChecksumIEEE(t.item),
	}
	if s.tasks == 1 {
		return nil // the step's own commit stores it
	}
	if old.Tolerated || old.handled() {
		return s.f.r.commit(s.failureBatch(t))
	}
	b := s.batch(t)
	b.Progress = true
	return s.f.r.commit(b)
}

// fail spends an attempt, then retries the task, hands it to a handler or gives up.
func (s *step) fail(ctx context.Context, t *task, err error, last bool) error {
	f, r, record := s.f, s.f.r, &t.record
	now := r.Now()
	*record = taskRecord{
		Round: record.Round, Wake: record.Wake, Restarts: record.Restarts,
		Attempts: record.Attempts + 1, FirstFailed: earlier(record.FirstFailed, now),
	}
	doubt, inDoubt := r.doubt(t.path)
	// Only a failed question to the provider may be retried with an effect still open.
	if inDoubt && !doubt.canReconcile(t.path) {
		err = doubt.err(err)
	}
	retry, panicked := guard(func() (*parked, error) {
		if wait, ok := s.policy(t).Next(err, record.Attempts, record.FirstFailed, now, r.Random()); ok && !last {
			return &parked{until: now.Add(wait)}, nil
		}
		return nil, nil
	})
	err = cmp.Or(panicked, err)
	node := t.group.node
	if retry != nil {
		if spent, ok := errors.AsType[*exhausted](r.reserveRetry(err)); ok {
			return &exhausted{&failure.NodeError{Node: node.Name, Attempts: record.Attempts, Err: spent.err}}
		}
		record.NotBefore = retry.until
		record.Restarts++
		c := failure.Summarize(err)
		r.note(events.Event{
			Kind: events.Retry, Node: f.label + t.name(), Attempt: record.Attempts,
			Class: c.Class, Wait: retry.until.Sub(now), Message: cut(c.Message, historyBytes),
		})
		return cmp.Or(r.commit(s.failureBatch(t)), error(retry))
	}

	if inDoubt {
		err = doubt.err(err)
		r.emit(events.Event{Kind: events.EffectInDoubt, Node: doubt.Node, Message: doubt.Name})
	}
	cause := r.failureOf(&failure.NodeError{Node: node.Name, Attempts: record.Attempts, Err: err})
	cause.Path, cause.Uncertain = cmp.Or(cause.Path, t.path), r.uncertain(t.path)
	r.note(cause.event(events.NodeFailed, f.label+t.name()))
	if !last && s.recovered(t, cause) {
		return s.finish(t)
	}
	if absorbed, err := s.absorb(ctx, t, cause); IsSignal(err) {
		return err
	} else if err != nil {
		cause = r.failureOf(&failure.NodeError{Node: node.Name, Attempts: record.Attempts, Err: err})
	} else if absorbed {
		return s.finish(t)
	}
	record.Failed = cause
	return cmp.Or(r.commit(s.failureBatch(t)), error(&failed{cause}))
}

// failureBatch also withdraws the questions that the failed try left open.
func (s *step) failureBatch(t *task) Batch {
	b := s.batch(t)
	b.Progress = true
	s.f.r.mu.Lock()
	defer s.f.r.mu.Unlock()
	b.Delete = s.f.r.questionsUnder(t.path)
	return b
}

func (s *step) policy(t *task) failure.Policy {
	policy := t.group.node.Retry.Inherit(s.f.retry)
	if s.routing {
		return t.group.node.Router.Retry.Inherit(policy)
	}
	return policy
}

// recovered reports whether the node's Recover has given the task its writes.
func (s *step) recovered(t *task, cause *Failure) bool {
	g := t.group
	if g.node.Recover == nil || cause.Class == failure.InDoubt {
		return false
	}
	writes, ok := g.node.Recover(s.f.view(g.due.Error), cause.Summary)
	if !ok || s.admit(writes) != nil {
		return false
	}
	t.record.Writes = writes
	return true
}

// absorb lets the step go on past a failure that is tolerated or has a handler.
// The other tasks then run to their end, so the outcome does not depend on timing.
func (s *step) absorb(ctx context.Context, t *task, cause *Failure) (bool, error) {
	g, handler := t.group, s.f.handlerFor(t.group.node, cause)
	if t.index >= 0 && cause.Class != failure.InDoubt && g.tolerated.Add(1) <= int64(g.node.Each.Tolerate) {
		var writes []Write
		if write := g.node.Each.OnItemError; write != nil {
			var err error
			writes, err = pure(ctx, func() ([]Write, error) { return write(ctx, s.f.view(cause.safe()), t.item, t.index) })
			if err = cmp.Or(err, s.admit(writes)); err != nil {
				return false, err
			}
		}
		t.record.Tolerated, t.record.Writes, t.record.Choice = true, writes, handler
		return true, nil
	}
	t.record.Choice = handler
	return handler != nil, nil
}
