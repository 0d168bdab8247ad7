package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"
	"go.opentelemetry.io/otel/trace"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/inflight"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/handover"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
)

const (
	// shortWait is the longest wait for which a job keeps its slot.
	shortWait = 500 * time.Millisecond
	// newerWait is how long a job in a newer format is left for a newer worker.
	newerWait = 2 * time.Second
)

// job is one delivery, from message to ack.
type job struct {
	w     *Worker
	queue *queue
	turn  turn
	msg   message
	// ticket is set in place of msg for an admitted job.
	ticket   *store.Ticket
	meta     *jetstream.MsgMetadata
	envelope wire.Envelope
	// refusal is why the message cannot be run. It is claimed all the same, to be dead-lettered.
	refusal error
	// keyless is why the job has no place in a line. It fails the job, unless that has begun without one.
	keyless error
	// root is the trace's first span, if the message brought no trace.
	root trace.Span
	// subject begins those of its events.
	subject string

	// These are set by the claim.
	stored *store.Job
	lease  *store.Lease
	stop   context.CancelCauseFunc
	span   trace.Span
	offers handover.Offers
	// unread is the size of a large job until its records are read.
	unread int
	// whole says that stored has every record that the run has written.
	whole bool

	account     *inflight.Account
	letOthersIn func()       // see isolation
	found       bool         // in Redis, with no message
	early       bool         // its message was read from the stream, and not delivered; see admitEarly
	admitting   *graph.Graph // its own, if that admits jobs
	// A job is handled in a slot, or in one of its queue's places for admitting, or in a place and then a slot too.
	slot, place bool

	// mu keeps a heartbeat from landing after a delayed Nak, which would undo the delay.
	mu       sync.Mutex
	answered bool
}

// open returns nil for a message that is no job's.
func (q *queue) open(msg jetstream.Msg) *job {
	w := q.w
	meta, err := msg.Metadata()
	if err != nil {
		w.log.Error().Err(err).Str("subject", msg.Subject()).Msg("ignored a message that did not come from JetStream")
		return nil
	}
	j := &job{w: w, queue: q, msg: message{w.config.NATS, msg.Reply()}, meta: meta, account: w.memory.Open()}
	j.account.Keep(inflight.PerByte * len(msg.Data()))
	j.open(msg.Subject(), msg.Headers(), msg.Data())
	return j
}

func (j *job) open(subject string, header nats.Header, body []byte) {
	w := j.w
	var err error
	j.envelope, err = w.handover.Namespace.Open(subject, header, body, j.meta)
	if size := len(body); err == nil && size > w.config.InputBytes {
		err = fmt.Errorf("the input is %d bytes; the limit is %d", size, w.config.InputBytes)
	}
	if err != nil {
		j.refuse(failure.New(failure.Invalid, err.Error()))
	}
	if w.admits {
		if g := w.graphs.Find(j.envelope.Graph, j.envelope.Version); g != nil && g.Admits() {
			j.admitting = g
		}
	}
}

// start has a runner handle a message, in a slot that the caller has reserved or with none.
func (q *queue) start(j *job, slot bool) {
	w := q.w
	if j.slot, j.place = slot, !slot; j.place {
		q.admitting <- struct{}{}
	}
	w.claiming.join(&j.turn, j.envelope.ID)
	w.jobs.Add(1)
	w.runners.start(j, j.deliver)
}

func (j *job) deliver() {
	j.traceRoot()
	j.turn.wait()
	claim, err := j.claimOnce()
	j.turn.leave()
	if err != nil {
		j.w.stopIfLasting(j.envelope.ID, err)
		j.nak(0)
		j.leave()
		return
	}
	if j.reportOtherInput(claim); claim.Verdict != store.Claimed {
		j.turnAway(claim)
		j.leave()
		return
	}
	if j.stored, j.lease, j.unread = claim.Job, claim.Lease, claim.Size; claim.Created && j.refusal == nil {
		j.refusal = j.checkForgotten(j.retention(), j.lease.Now())
	}
	j.work()
}

// leave gives the job's slot up. It is the last thing that happens to every delivery.
func (j *job) leave() {
	if j.found {
		j.queue.found.Delete(j.envelope.ID)
	}
	j.account.Close()
	if j.slot {
		j.queue.slots.release(1)
	}
	if j.place {
		<-j.queue.admitting
	}
	j.w.jobs.Done()
}

func (j *job) refuse(reason error) { j.refusal, j.envelope.NotBefore = reason, time.Time{} }

func (j *job) claim() (store.Claim, error) {
	w := j.w
	d := store.Delivery{
		Envelope: j.envelope, Sequence: j.meta.Sequence.Stream, Stored: j.meta.Timestamp,
		AckSubject: j.msg.ackSubject, Lease: w.config.Lease, Again: j.meta.NumDelivered > 1, OnlyAdmit: j.early,
	}
	if g := w.graphs.Find(d.Graph, d.Version); g != nil {
		d.Version, d.Subgraphs, d.Secret, d.Retention = g.Version, w.subgraphs[g], g.Secret, g.Retention
		if j.refusal == nil {
			d.Labels = engine.Labels(w.running, g, &engine.Job{ID: d.ID, Input: d.Input, Labels: d.Labels, ScheduledAt: d.ScheduledAt})
		}
		if j.refusal == nil && g.Admits() {
			if err := j.findAdmission(g, &d); err != nil {
				return store.Claim{}, err
			}
		}
	} else if other := w.graphs.Find(d.Graph, 0); other != nil {
		d.Secret = other.Secret // the best that is known of a version which this worker lacks
		// Until a worker has its own, that gives it a place in a line too.
		if j.refusal == nil && other.Order != nil && !w.anyoneHas(d.Graph, d.Version, false) {
			if err := j.findAdmission(other, &d); err != nil {
				return store.Claim{}, err
			}
			j.keyless = nil
		}
	}
	if d.Wake && j.meta.NumDelivered == 1 {
		// If Redis lacks the job of a younger wake-up, it has lost it. If it lacks that
		// of one this old, the job may well have finished and expired.
		d.StaleFrom = d.Stored.Add(cmp.Or(d.Retention, w.config.Retention))
	}
	if d.OnlyAdmit && d.Admission == nil {
		return store.Claim{Verdict: store.Duplicate}, nil
	}
	claim, err := w.store.Claim(w.running, d)
	if err == nil && claim.Verdict == store.Expired {
		w.awaitOwner(d.ID)
		d.TakeOver = true
		claim, err = w.store.Claim(w.running, d)
	}
	if err != nil || claim.Verdict != store.Conflict || d.Sequence == 0 || errors.Is(j.refusal, errConflict) {
		return claim, err
	}
	j.refuse(&failure.Error{
		Class: failure.Conflict, Err: errConflict,
		Message: fmt.Sprintf("the id %q belongs to a job of graph %q", d.ID, claim.Job.Graph),
	})
	j.envelope.ID = conflictID(d.ID, j.meta)
	return j.claim()
}

var errConflict = errors.New("that job is untouched")

func conflictID(id string, meta *jetstream.MsgMetadata) string {
	if derived := id + ".conflict." + wire.DerivedID(meta); wire.CheckID(derived) == nil {
		return derived
	}
	return "conflict." + wire.DerivedID(meta)
}

// turnAway answers a message whose job is not to run now.
func (j *job) turnAway(claim store.Claim) {
	switch claim.Verdict {
	case store.Claimed:
	case store.Admitted:
		if j.applyForTicket(claim) == nil { // or the worker is stopping, and the message comes back
			j.answer(j.msg.Ack)
			j.w.admission.settleSoon()
		}
	case store.Later:
		j.nak(claim.Wait)
	case store.Full:
		j.nak(fullWait)
	case store.Newer:
		j.logTo(j.w.outageLog.Warn()).Msg("the job is stored in a newer format; put back")
		j.nak(newerWait)
	case store.Finished, store.Parked:
		if err := j.w.store.Sync(j.w.running, j.envelope.ID); err != nil {
			j.w.stopIfLasting(j.envelope.ID, err)
			return // the worker is stopping, and the message comes back
		}
		if j.envelope.ReplyTo != "" {
			j.reply([]string{j.envelope.ReplyTo})
		}
		j.drop(claim.Verdict)
	case store.Stale:
		j.logTo(j.w.log.Warn()).Msg("dropped a wake-up that is older than the retention, for a job that Redis does not hold")
		j.drop(claim.Verdict)
	case store.Duplicate, store.Conflict:
		j.drop(claim.Verdict)
	}
}

func (j *job) drop(why store.Verdict) {
	j.logTo(j.w.log.Debug()).Str("verdict", string(why)).Msg("message dropped")
	j.answer(j.msg.Ack)
}

// reply sends the job's record, as it is now, to subjects.
func (j *job) reply(subjects []string) {
	if len(subjects) == 0 {
		return
	}
	if r, err := j.w.handover.ProducersView(j.w.running, j.envelope.ID, j.w.handover.ReplyRoom()); err == nil {
		j.w.handover.Reply(subjects, r)
	}
}

func (j *job) logTo(line *zerolog.Event) *zerolog.Event {
	return line.Str("job", j.envelope.ID).Str("graph", j.envelope.Graph)
}
