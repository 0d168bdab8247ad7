package engine

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
)

// What a job notes on its way forward, so that unwind.go can take it back.

// nextUndo returns the record that must be stored before a try runs its node, or nil if that stands as it is.
func (l *loop) nextUndo(t *try) *record.Undo {
	u, _ := l.records.Undo(t.path) // a damaged one is made anew
	by := ""
	if t.node.Undo != "" {
		by = t.scope.graph.Node(t.node.Undo).Name
	}
	if u.N > 0 && !u.Settled && u.By == by {
		return nil
	} else if u.N == 0 {
		if l.undos == 0 {
			l.undos, _ = l.records.UndoCount() // damage could only change the order
		}
		l.undos++
		u.N = l.undos
	}
	u.Node, u.By, u.Item, u.Index, u.Error, u.Settled = t.name, cmp.Or(by, u.By), t.info.Item, t.info.Index, t.info.Error, false
	return &u
}

// storeUndo comes before the node's code, so that a cancel finds either the record or a task that has done nothing.
func (t *try) storeUndo() error {
	return t.store(func() error {
		return t.run.request(func(l *loop, reply func(outcome)) {
			b := record.Batch{Put: []record.Record{t.undo.Record()}}
			if l.undos > 0 {
				b.Put = append(b.Put, record.CountUndos(l.undos))
			}
			l.write(b, replyOnceStored(reply))
		}).asError()
	})
}

func replyOnceStored(reply func(outcome)) func(error) {
	return func(err error) {
		if err != nil {
			reply(stoppedBy(err))
			return
		}
		reply(succeeded)
	}
}

func (t *try) Leave(result json.RawMessage) { t.update(func(r *tried) { r.left = result }) }

// hasOpenCall counts one that was passed over too, since an undo must know what became of it.
func (l *loop) hasOpenCall(path string) bool {
	return slices.ContainsFunc(l.ledger.of(path), func(e *entry) bool { return e.State == record.EffectStarted })
}

// noteWork adds what a try has done to its task's undo. That rides on the write which stores the try's end.
func (l *loop) noteWork(s *step, t *task, result *tried, d *decision) {
	f, over := s.frame, d.record.Done || d.write == writeFailure || d.action == abortJob
	u, err := l.records.Undo(t.path)
	if !over || err != nil || u.N == 0 {
		return
	}
	open := l.hasOpenCall(t.path)
	if u.Settled = !open; d.action == finishTask && result.status == Succeeded {
		u.Finished, u.Writes = true, f.setFields(result.writes)
	} else if result.overran {
		u.Finished = true // the try before it may have, just as the job was cancelled
	}
	if result.left != nil && !l.isOnlyResult(t.path, result.left) {
		u.Result, u.Secret = result.left, slices.ContainsFunc(l.ledger.of(t.path), func(e *entry) bool { return e.Secret })
	}
	l.ride(u.Record())
	// The state moves on without this task, whose call can be repeated only as it was.
	movesOn := d.record.Done || d.record.Failed != nil && f.graph.FreshStart != nil
	if open && movesOn && !s.settling && l.records.Snapshot(t.path) == nil {
		l.ride(record.Snapshot(t.path, f.State))
	}
}

func (l *loop) isOnlyResult(path string, result json.RawMessage) bool {
	own := l.ledger.of(path)
	if len(own) != 1 {
		return false
	}
	e, _, _ := l.records.Effect(own[0].ID) // if it is damaged, it has no result
	return bytes.Equal(e.Result, result)
}

// setFields leaves out the writes that add to a value. Of a large field it keeps only the parts that changed, or each visit would store it whole.
func (f *frame) setFields(writes []graph.Write) (kept []graph.Write) {
	for _, w := range writes {
		parts := []graph.Write{w}
		if w.Op == graph.Set && w.At == nil {
			if changes, partly := graph.Changes(w.Field, f.State.Field(w.Field), string(w.Value), false); partly {
				parts = changes
			}
		}
		kept = append(kept, slices.DeleteFunc(parts, func(part graph.Write) bool { return part.Op != graph.Set && part.Op != graph.Delete })...)
	}
	return kept
}
