package worker

import (
	"errors"
	"fmt"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/checkpoints"
	"github.com/cairn/cairn/internal/control"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/jobs"
)

// buryAgain is how long a failed job waits when its dead letter cannot be stored.
const buryAgain = 2 * time.Second

// settle turns an outcome into a write to Redis and then an answer to NATS,
// always in that order: a crash between the two costs only a redelivery.
func (j *job) settle(o engine.Outcome) error {
	j.stored.Records = o.Records
	switch o.Status {
	case engine.Succeeded:
		o.Records.Apply(o.Pending)
		return j.finish(control.Final(j.stored, jobs.Succeeded, o.Output, j.lease.Now()))
	case engine.Failed:
		return j.bury(o)
	case engine.Waiting:
		return j.release(checkpoints.Release{Status: jobs.Waiting, Due: o.Until, Batch: o.Pending})
	case engine.Paused:
		return j.release(checkpoints.Release{Status: jobs.Paused, Due: o.Until, Batch: o.Pending})
	case engine.Missing:
		return j.putBack(o)
	case engine.Stopped:
	}
	if errors.Is(o.Err, checkpoints.ErrLost) {
		return o.Err
	}
	// If the job was cancelled, the release says so. Redis decides that, not a notice.
	return j.handBack(o, checkpoints.Release{Status: jobs.Queued})
}

func (j *job) finish(final checkpoints.Final) error {
	replies, err := j.lease.Finish(j.w.settling, final, j.w.config.Retention)
	if err == nil {
		err = j.ack()
	}
	if err != nil {
		return err
	}
	j.w.control.Reply(replies, final.Record)
	j.emit(events.Event{Kind: events.JobEnded, Status: string(final.Status)})
	j.logTo(j.w.log.Info()).Msg("job " + string(final.Status))
	return nil
}

// close finishes a job that an operator has cancelled or discarded.
func (j *job) close() error {
	ctx := j.w.settling
	stored, err := j.w.store.Load(ctx, j.stored.ID)
	if errors.Is(err, jobs.ErrUnknown) || err == nil && stored.Final != nil {
		return checkpoints.ErrLost
	} else if err != nil {
		return err
	}
	if err := j.w.control.DropDead(ctx, stored); err != nil {
		return err
	}
	return j.finish(control.Final(stored, stored.Status, nil, j.lease.Now()))
}

// bury dead-letters a job whose failure is committed. The entry is stored before
// the job shows as dead, so whoever sees the status can replay it at once.
func (j *job) bury(o engine.Outcome) error {
	w, f := j.w, o.Failure
	if err := j.lease.Hold(w.settling); err != nil {
		return err
	}
	again := j.meta.NumDelivered > 1 || j.envelope.Wake || j.stored.TakenOver
	entry, err := w.control.PublishDead(w.settling, j.stored, f, j.lease.Now(), again)
	if err != nil {
		j.logTo(w.outageLog.Error()).Err(err).Msg("cannot store the dead letter; the job keeps its failure and waits")
		return j.release(checkpoints.Release{Status: jobs.Waiting, Due: j.lease.Now().Add(buryAgain), Batch: o.Pending})
	}
	ended := events.Event{Kind: events.JobEnded, At: j.lease.Now(), Status: string(jobs.Dead), Node: f.Node, Class: f.Class, Message: f.Message}
	o.Records.Note(&o.Pending, ended)
	if err := j.release(checkpoints.Release{Status: jobs.Dead, Batch: o.Pending, Entry: entry, Retention: w.config.Retention}); err != nil {
		if errors.Is(err, checkpoints.ErrLost) {
			err = errors.Join(err, w.control.RetractDead(w.settling, j.stored, entry))
		}
		return err
	}
	j.emit(ended)
	j.logTo(w.log.Error()).Str("node", f.Node).Int("attempt", f.Attempts).Str("class", string(f.Class)).
		Str("error", f.Detail).Msg("job dead-lettered")
	return nil
}

// putBack leaves a job for a worker that has its graph, until the grace period ends.
func (j *job) putBack(o engine.Outcome) error {
	now, since := j.lease.Now(), j.stored.MissingSince
	first := since.IsZero()
	if first {
		since = now
	}
	grace, waited := j.w.config.UnknownGraphGrace, now.Sub(since)
	if waited >= grace {
		return j.settle(j.fail(failure.New(failure.UnknownGraph,
			fmt.Sprintf("no worker could run this job of graph %q within %s: %v", j.stored.Graph, grace, o.Err))))
	}
	// Soon at first, when a rolling deploy is the likely reason.
	wait := min(max(waited/4, 500*time.Millisecond), 15*time.Second, grace-waited)
	release := checkpoints.Release{Status: jobs.Waiting, Due: now.Add(wait), MissingSince: since, Batch: o.Pending}
	if first {
		return j.handBack(o, release)
	}
	return j.release(release)
}

// handBack is release with the reason in the log and the job's history.
func (j *job) handBack(o engine.Outcome, r checkpoints.Release) error {
	e := events.Event{Kind: events.HandedBack, At: j.lease.Now(), Message: o.Err.Error(), By: j.w.id}
	if o.Status == engine.Stopped && j.w.isDraining() {
		e.Message += " (" + j.w.reason.Error() + ")"
	}
	r.Batch = o.Pending
	o.Records.Note(&r.Batch, e)
	if err := j.release(r); err != nil {
		return err
	}
	j.measure(e)
	j.logTo(j.w.log.Info()).Str("reason", e.Message).Msg("job handed back")
	return nil
}

func (j *job) release(r checkpoints.Release) error {
	status, replies, err := j.lease.Release(j.w.settling, r)
	switch {
	case err != nil:
		return err
	case status == jobs.Waiting:
		j.nak(r.Due.Sub(j.lease.Now()))
		return nil
	case status != r.Status || status == jobs.Queued:
		j.nak(0)
		return nil
	}
	// Dead or paused: the job now lives without a message.
	if err := j.ack(); err != nil {
		return err
	}
	j.reply(replies)
	if status == jobs.Paused {
		j.emit(events.Event{Kind: events.JobPaused, Status: string(status)})
		j.logTo(j.w.log.Info()).Msg("job paused for an answer")
	}
	return nil
}

func (j *job) ack() error {
	if err := j.lease.Sync(j.w.settling, ""); err != nil {
		return err
	}
	j.answer(j.msg.Ack)
	return nil
}

func (j *job) nak(delay time.Duration) {
	j.answer(func() error { return j.msg.NakWithDelay(delay) })
}

// answer sends the one ack or Nak. If it is lost, the message comes back and the claim deals with it.
func (j *job) answer(send func() error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.answered = true
	if err := send(); err != nil {
		j.logTo(j.w.outageLog.Warn()).Err(err).Msg("could not answer NATS; the message will come back")
	}
}
