package worker

import (
	"errors"
	"fmt"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/base/inflight"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

// deadLetterAgain is how long a failed job waits when its dead letter cannot be stored.
const deadLetterAgain = 2 * time.Second

// ackSettles is about how long JetStream takes to free the room of a message that was acked.
const ackSettles = 50 * time.Millisecond

// storeResult turns a run's result into a write to Redis and then an answer to NATS,
// always in that order: a crash between the two costs only a redelivery.
func (j *job) storeResult(result engine.Result) error {
	j.stored.Records = result.Records
	// A run that was stopped may have lost the reply to a commit.
	j.whole = result.Status == engine.Waiting || result.Status == engine.Paused || result.Status == engine.Parked || result.Status == engine.Missing
	if j.stored.Partial && (result.Status == engine.Succeeded || result.Status == engine.Failed || result.Status == engine.Undone) {
		if err := j.readPast(); err != nil {
			return err
		}
	}
	switch result.Status {
	case engine.Succeeded:
		result.Records.Apply(result.Pending)
		return j.finish(j.stored.Succeeded(result.Output, result.Cursor, result.Recap, j.lease.Now()), j.retention())
	case engine.Undone:
		result.Records.Apply(result.Pending)
		// A new job with this id and input has the same keys, under which a provider would show it the undone work as its own.
		known := result.Records.KeysKnownUntil().Sub(j.lease.Now())
		return j.finish(j.stored.Stopped(j.stored.Undoing(), j.lease.Now()), max(j.retention(), known))
	case engine.Failed:
		return j.deadLetter(result)
	case engine.Waiting:
		return j.release(store.Release{Status: jobs.Waiting, Due: result.Until, Batch: result.Pending})
	case engine.Paused:
		return j.release(store.Release{Status: jobs.Paused, Due: result.Until, Batch: result.Pending})
	case engine.Parked:
		return j.release(store.Release{Status: jobs.Waiting, Parked: true, Due: result.Until, Batch: result.Pending})
	case engine.Missing:
		return j.putBack(result)
	case engine.Stopped:
	}
	if errors.Is(result.Err, store.ErrLost) {
		return result.Err
	}
	// A key of the job's own, such as a business key's, may be the cause. Then it must not stop every worker in turn.
	if errors.Is(result.Err, store.ErrScript) {
		if result = j.fail(&failure.Error{Class: failure.Structural, Message: "Redis refused a write of the job", Err: result.Err}); result.Status == engine.Failed {
			return j.storeResult(result)
		}
	}
	j.w.stopIfLasting(j.stored.ID, result.Err)
	// If the job was cancelled, the release says so. Redis decides that, not a notice.
	if errors.Is(result.Err, record.ErrCancelled) {
		return j.release(store.Release{Status: jobs.Queued, Batch: result.Pending})
	}
	return j.handBack(result, store.Release{Status: jobs.Queued})
}

func (j *job) finish(final *store.Final, retention time.Duration) error {
	replies, err := j.lease.Finish(j.w.storing, final, retention)
	if err == nil {
		err = j.ack(final.Status)
	}
	if err != nil {
		return err
	}
	j.w.handover.Reply(replies, final.Record)
	j.emit(events.Event{Kind: events.JobEnded, Status: string(final.Status)})
	j.logTo(j.w.log.Info()).Msg("job " + string(final.Status))
	j.w.handover.ReportRun(j.w.storing, j.stored, final.Status)
	return nil
}

// close finishes a job that an operator has cancelled or discarded. One that has work to undo goes to the next run.
func (j *job) close() error {
	ctx := j.w.storing
	if _, err := j.account.Reserve(ctx, new(inflight.Hold), j.unread); err != nil {
		return err
	}
	stored, err := j.w.store.Load(ctx, j.stored.ID)
	if errors.Is(err, jobs.ErrUnknown) || err == nil && stored.Final != nil {
		return store.ErrLost
	} else if err != nil {
		return err
	}
	if err := j.w.handover.DropDead(ctx, stored); err != nil {
		return err
	}
	usage := j.stored.Records.KeepUsage() // the run could store nothing after the cancel, and its last calls were billed all the same
	if _, ends := store.Close.From(stored.Status); !ends {
		j.whole = false
		return j.release(store.Release{Status: jobs.Queued, Batch: usage})
	}
	stored.Records.Apply(usage)
	j.w.handover.AwaitTakers(j.w.running, stored.ID, stored.Records.Offered())
	if err := j.w.handover.LetGo(ctx, stored); err != nil {
		return err
	}
	return j.finish(stored.Stopped(stored.Status, j.lease.Now()), j.retention())
}

// deadLetter takes a job whose failure is committed. The entry is stored before
// the job shows as dead, so whoever sees the status can replay it at once. If NATS is full,
// the job dies without: its own message may be what takes the room.
func (j *job) deadLetter(result engine.Result) error {
	w, f := j.w, result.Failure
	if err := j.lease.CheckLease(w.storing); err != nil {
		return err
	}
	again := j.meta.NumDelivered > 1 || j.envelope.Wake || j.stored.TakenOver
	entry, err := w.handover.PublishDead(w.storing, j.stored, f, j.lease.Now(), again)
	if wire.IsFull(err) {
		j.logTo(w.outageLog.Error()).Err(err).Msg("NATS has no room for the dead letter; the job is dead, and is listed once there is")
		defer j.relist()
	} else if err != nil {
		j.logTo(w.outageLog.Error()).Err(err).Msg("cannot store the dead letter; the job keeps its failure and waits")
		result.Err = fmt.Errorf("it has failed, and its dead letter cannot be stored: %w", err)
		return j.handBack(result, store.Release{Status: jobs.Waiting, Due: j.lease.Now().Add(deadLetterAgain)})
	}
	if !j.tellOfDeath() {
		result.Err = errHookCutOff
		return j.handBack(result, store.Release{Status: jobs.Queued})
	}
	ended := events.Event{Kind: events.JobEnded, At: j.lease.Now(), Status: string(jobs.Dead), Node: f.Node, Class: f.Class, Message: f.Message}
	result.Records.Note(&result.Pending, ended)
	if err := j.release(store.Release{Status: jobs.Dead, Batch: result.Pending, Entry: entry, Retention: j.retention()}); err != nil {
		if errors.Is(err, store.ErrLost) {
			err = errors.Join(err, w.handover.RetractDead(w.storing, j.stored, entry))
		}
		return err
	}
	j.emit(ended)
	j.logTo(w.log.Error()).Str("node", f.Node).Int("attempt", f.Attempts).Str("class", string(f.Class)).
		Str("error", f.Detail).Msg("job dead-lettered")
	w.handover.ReportRun(w.storing, j.stored, jobs.Dead)
	return nil
}

func (j *job) relist() {
	if clock.Sleep(j.w.running, ackSettles) == nil {
		_, _ = j.w.handover.Relist(j.w.running, j.stored.ID) // or the sweep does
	}
}

// handBack is release with the reason in the log and the job's history.
func (j *job) handBack(result engine.Result, r store.Release) error {
	e := events.Event{Kind: events.HandedBack, At: j.lease.Now(), Message: result.Err.Error(), By: j.w.id}
	if result.Status == engine.Stopped && j.w.isDraining() {
		e.Message += " (" + j.w.reason.Error() + ")"
	}
	if r.Batch = result.Pending; j.unread == 0 { // or nothing is known of its history
		result.Records.Note(&r.Batch, e)
	}
	if err := j.release(r); err != nil {
		return err
	}
	j.measure(e)
	j.logTo(j.w.log.Info()).Str("reason", e.Message).Msg("job handed back")
	return nil
}

func (j *job) release(r store.Release) error {
	if j.whole {
		r.Job = j.stored
	}
	j.w.sweeper.Watch(j.stored.Queue)
	status, replies, err := j.lease.Release(j.w.storing, r)
	switch {
	case err != nil:
		return err
	case status == jobs.Waiting && !r.Parked:
		j.nak(r.Due.Sub(j.lease.Now()))
		return nil
	case status != r.Status || status == jobs.Queued:
		j.nak(0)
		return nil
	}
	// Dead, paused or parked: the job now lives without a message.
	if err := j.ack(status); err != nil || r.Parked {
		return err
	}
	j.reply(replies)
	if status == jobs.Paused {
		j.emit(events.Event{Kind: events.JobPaused, Status: string(status)})
		j.logTo(j.w.log.Info()).Msg("job paused for an answer")
	}
	return nil
}

// ack takes the status in which the job has been left.
func (j *job) ack(status jobs.Status) error {
	if err := j.lease.Sync(j.w.storing, ""); err != nil {
		return err
	}
	if j.ticket != nil {
		j.answer(func() error { return j.answerTicket(j.stored, status) })
	} else {
		j.answer(j.msg.Ack)
	}
	return nil
}

func (j *job) nak(delay time.Duration) {
	if j.ticket != nil {
		j.answer(func() error { return j.ticket.Later(j.w.storing, delay) })
	} else {
		j.answer(func() error { return j.msg.NakWithDelay(delay) })
	}
}

// answer sends the one ack or Nak. If it is lost, the message comes back and the claim deals with it.
func (j *job) answer(send func() error) {
	j.mu.Lock()
	j.answered = true
	j.mu.Unlock()
	if err := send(); err != nil {
		j.logTo(j.w.outageLog.Warn()).Err(err).Msg("could not answer for the job; its message or ticket will come back")
	}
}
