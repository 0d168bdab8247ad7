package worker

// While Redis is nearly full, new jobs must wait in NATS, and those that have begun must go on. Their messages
// are in one line, so a worker then fetches none. It finds the jobs that are due in Redis, and runs them without.
// It does that too while the admitted jobs of a lane are at their limit, and while NATS is too full to take the message that would wake a job.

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

// room returns how many messages the lane may fetch, up to a number. Where that is none, it has waited a moment.
func (l *lane) room(ctx context.Context, most int) (_ int, err error) {
	q, w := l.queue, l.queue.w
	if most = min(most, q.afford(ctx)); most == 0 {
		return 0, nil
	}
	memory, backlog, stopped := w.store.Memory(ctx), w.admission.backlog(l.name), ""
	if memory.Room() <= 0 {
		stopped = "Redis is nearly full"
	} else if size := backlog.Bytes + backlog.PendingBytes; size >= int64(w.config.BacklogBytes) {
		stopped = "the admitted jobs are at the limit of --max-backlog-bytes"
	}
	// A full Redis is the same news for every lane.
	leads := l.name.Priority() == "" || memory.Room() > 0 && (stopped != "" || l.stopped != "")
	if leads && stopped != l.stopped {
		line, text := w.log.Info, "Redis has room again; taking new jobs"
		if l.stopped = stopped; stopped != "" {
			line, text = w.log.Warn, stopped+"; new jobs wait in NATS, and those that have begun go on"
		}
		line().Str("queue", string(l.name)).Int64("used", memory.Used).Int64("maxmemory", memory.Limit).
			Int64("backlog_bytes", backlog.Bytes+backlog.PendingBytes).Int("max_backlog_bytes", w.config.BacklogBytes).Msg(text)
	}
	started := 0
	if leads && (stopped != "" || w.wakesFail()) {
		started, err = l.startDue(ctx)
	}
	if stopped != "" || err != nil {
		l.source.rest()
		pace(ctx, started)
		return 0, err
	}
	// Any of them may have the largest input, and other workers want some of the room too.
	return int(min(int64(most), max(memory.Room()/int64(4*w.config.InputBytes), 1))), nil
}

// startDue starts as many due jobs as it gets slots for, and returns how many.
func (l *lane) startDue(ctx context.Context) (started int, err error) {
	q, w := l.queue, l.queue.w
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
		if _, busy := q.found.Load(id); busy || w.held.find(id) != nil {
			continue
		} else if !l.source.await(ctx, slotPatience) {
			break
		}
		if _, busy := q.found.LoadOrStore(id, true); busy {
			q.slots.release(1)
		} else {
			started++
			j := &job{w: w, queue: q, slot: true, found: true, envelope: wire.Envelope{ID: id}, account: w.memory.Open()}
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

// standFor gives a job that has come with no message what a wake-up would have said.
func (j *job) standFor(stored *store.Job) {
	j.meta = &jetstream.MsgMetadata{Timestamp: stored.Enqueued}
	j.envelope = wire.Envelope{ID: stored.ID, Queue: stored.Queue, Graph: stored.Graph, Version: stored.Version, Input: stored.Input, Trace: stored.Trace, Wake: true}
	j.traceRoot()
}

// claimDue takes the job unless another worker has it.
func (j *job) claimDue(streamMade time.Time) bool {
	w, id := j.w, j.envelope.ID
	stored, err := w.store.PeekInput(w.running, id)
	if err != nil || stored.Final != nil || stored.Graph == "" {
		return false // a job that cannot be read is left for its message
	}
	if stored.Admission != nil {
		_ = w.store.Offer(w.running, stored) // fails only at shutdown
		return false
	}
	j.standFor(stored)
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
