package worker

// While Redis is nearly full, new jobs must wait in NATS, and those that have begun must go on. Their messages
// are in one line, so a worker then fetches none. It finds the jobs that are due in Redis, and runs them without.
// It does that too while NATS is too full to take the message that would wake a job.

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
)

const (
	// fullWait is how long a new job's message is put back if Redis has filled up before the worker knew.
	fullWait = time.Second
	// dueEvery is how often a worker looks for due jobs while it finds none, and dueAgain while it does.
	dueEvery, dueAgain = 200 * time.Millisecond, 20 * time.Millisecond
)

// admit returns how many messages Redis has room for, up to a number.
func (q *queue) admit(ctx context.Context, most int) int {
	w := q.w
	memory := w.store.Memory(ctx)
	if full := memory.Room() <= 0; full != q.full {
		line, text := w.log.Info(), "Redis has room again; taking new jobs"
		if q.full = full; full {
			line, text = w.log.Warn(), "Redis is nearly full; new jobs wait in NATS, and those that have begun go on"
		}
		line.Str("queue", q.name).Int64("used", memory.Used).Int64("maxmemory", memory.Limit).Msg(text)
	}
	if q.full {
		return 0
	}
	// Any of them may have the largest input, and other workers want some of the room too.
	return int(min(int64(most), max(memory.Room()/int64(4*w.config.InputBytes), 1)))
}

// startDue starts up to a number of due jobs, each in a slot that the caller has reserved, and returns how many.
func (q *queue) startDue(ctx context.Context, most int) (started int, err error) {
	w := q.w
	ids, _ := w.store.Due(ctx, q.name) // the sweep reports an outage
	var streamMade time.Time
	if len(ids) > 0 {
		stream, err := w.handover.JS.Stream(ctx, w.handover.Namespace.JobsStream())
		if err != nil {
			return 0, err
		}
		consumer, err := stream.Consumer(ctx, q.name)
		if err != nil {
			return 0, err
		}
		if streamMade = stream.CachedInfo().Created; consumer.CachedInfo().Paused {
			ids = nil
		}
	}
	for _, id := range ids {
		if started == most || w.held.find(id) != nil {
			continue
		}
		if _, busy := q.found.LoadOrStore(id, true); !busy {
			started++
			j := &job{w: w, queue: q, found: true, envelope: wire.Envelope{ID: id}, account: w.memory.Open()}
			w.jobs.Add(1)
			w.runners.start(j, func() {
				if j.claimDue(streamMade) {
					j.work()
				} else {
					j.leave()
				}
			})
		}
	}
	return started, nil
}

// pace waits between two looks for due jobs.
func pace(ctx context.Context, started int) {
	wait := dueEvery
	if started > 0 {
		wait = dueAgain
	}
	_ = clock.Sleep(ctx, wait) // the caller sees the end of ctx
}

func (w *Worker) wakesFail() bool {
	last := w.wakeRefused.Load()
	return last != nil && time.Since(*last) < time.Minute
}

// claimDue takes the job unless another worker has it.
func (j *job) claimDue(streamMade time.Time) bool {
	w, id := j.w, j.envelope.ID
	stored, err := w.store.PeekInput(w.running, id)
	if err != nil || stored.Final != nil || stored.Graph == "" {
		return false // a job that cannot be read is left for its message
	}
	j.meta = &jetstream.MsgMetadata{Timestamp: stored.Enqueued}
	j.envelope = wire.Envelope{ID: id, Queue: stored.Queue, Graph: stored.Graph, Version: stored.Version, Input: stored.Input, Trace: stored.Trace, Wake: true}
	j.traceRoot()
	claim, err := j.claim()
	if w.stopIfLasting(id, err); err != nil || claim.Verdict != store.Claimed {
		return false
	}
	j.stored, j.lease, j.unread = claim.Job, claim.Lease, claim.Size
	// In a stream that was made anew, the old sequence is another job's, and an ack would delete that.
	if stored, _ := wire.Stored(j.stored.AckSubject); !stored.Before(streamMade) {
		j.msg = message{w.config.NATS, j.stored.AckSubject}
	}
	return true
}
