package engine

import (
	"context"

	"github.com/cairn/cairn/internal/base/inflight"
	"github.com/cairn/cairn/internal/record"
)

// What a job takes of Redis's memory, and of its worker's.

// These make the default limit on a job's bytes. A state can be stored three times over, beside its step's results.
const (
	defaultJobBytes = 128 << 20
	statesPerJob    = 8
)

// size is the bytes of some records, and what they weigh in a worker's memory.
type size struct{ bytes, weight int }

func (s *size) add(sign int, key string, value []byte) {
	if value != nil {
		s.bytes, s.weight = s.bytes+sign*(len(key)+len(value)), s.weight+sign*inflight.Weight(value)
	}
}

func (l *loop) weigh() {
	l.size = size{bytes: l.job.Unread}
	l.size.add(+1, "", l.job.Input)
	for key, value := range l.records {
		l.size.add(+1, key, value)
	}
	l.Account.Keep(l.size.weight)
}

// keep makes a batch's changes to the loop's records.
func (l *loop) keep(b record.Batch) {
	for _, key := range b.Delete {
		l.size.add(-1, key, l.records[key])
		delete(l.records, key)
	}
	for _, put := range b.Put {
		l.size.add(-1, put.Key, l.records[put.Key])
		l.size.add(+1, put.Key, put.Value)
		l.records[put.Key] = put.Value
	}
	l.Account.Keep(l.size.weight)
}

// checkSize stops a job before its next try. No write is ever refused for it, since that would lose finished work.
func (l *loop) checkSize() outcome {
	limit := l.Limits.JobBytes
	if limit == 0 {
		limit = max(statesPerJob*l.Limits.StateBytes, defaultJobBytes)
	}
	if l.size.bytes <= limit {
		return outcome{}
	}
	return abortedBy(invalid("the job has %d bytes in Redis; the limit is %d", l.size.bytes, limit))
}

// dropResults returns the effects of a task that is over, without the results that are too large to keep for operators.
// Its undo, if it has one, needs them all.
func (l *loop) dropResults(path string) (dropped []record.Record) {
	if !l.job.Format.SavesSpace() || l.records.HasUndo(path) {
		return nil
	}
	for _, e := range l.ledger.of(path) {
		if e.bulky > 0 {
			dropped, e.bulky = append(dropped, e.WithResultDropped(e.bulky).Record()), 0
		}
	}
	return dropped
}

func (t *try) Reserve(ctx context.Context, weight int) (waited bool, err error) {
	if weight <= inflight.Free || t.run.Account == nil {
		return false, nil
	}
	if timer := t.callTimer.Load(); timer != nil {
		timer.Pause()
		defer timer.Resume()
	}
	err = t.store(func() (err error) {
		waited, err = t.run.Account.Reserve(ctx, &t.hold, weight)
		return err
	})
	return waited, err
}
