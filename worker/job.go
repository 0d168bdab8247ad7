package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"
	"go.opentelemetry.io/otel/trace"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/base/inflight"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

const (
	// shortWait is the longest wait for which a job keeps its slot.
	shortWait = 500 * time.Millisecond
	// newerWait is how long a job in a newer format is left for a newer worker.
	newerWait = 2 * time.Second
)

// job is one delivery, from message to ack.
type job struct {
	w        *Worker
	queue    *queue
	turn     turn
	msg      message
	meta     *jetstream.MsgMetadata
	envelope wire.Envelope
	// refusal is why the message cannot be run. It is claimed all the same, to be dead-lettered.
	refusal error
	// root is the trace's first span, if the message brought no trace.
	root trace.Span
	// subject begins those of its events.
	subject string

	// These are set by the claim.
	stored *store.Job
	lease  *store.Lease
	stop   context.CancelCauseFunc
	span   trace.Span
	// unread is the size of a large job until its records are read.
	unread int
	// whole says that stored has every record that the run has written.
	whole bool

	account     *inflight.Account
	letOthersIn func() // see isolation
	found       bool   // in Redis, with no message

	// mu keeps a heartbeat from landing after a delayed Nak, which would undo the delay.
	mu       sync.Mutex
	answered bool
}

// start has a runner handle a message, in a slot that the caller has reserved.
func (q *queue) start(msg jetstream.Msg) {
	w := q.w
	meta, err := msg.Metadata()
	if err != nil {
		w.log.Error().Err(err).Str("subject", msg.Subject()).Msg("ignored a message that did not come from JetStream")
		q.release(1)
		return
	}
	j := &job{w: w, queue: q, msg: message{w.config.NATS, msg.Reply()}, meta: meta, account: w.memory.Open()}
	j.account.Keep(inflight.PerByte * len(msg.Data()))
	j.envelope, err = w.handover.Namespace.Open(msg.Subject(), msg.Headers(), msg.Data(), meta)
	if size := len(msg.Data()); err == nil && size > w.config.InputBytes {
		err = fmt.Errorf("the input is %d bytes; the limit is %d", size, w.config.InputBytes)
	}
	if err != nil {
		j.refuse(failure.New(failure.Invalid, err.Error()))
	}
	w.claiming.join(&j.turn, j.envelope.ID)
	w.jobs.Add(1)
	w.runners.start(j.deliver)
}

func (j *job) deliver() {
	j.traceRoot()
	j.turn.wait()
	claim, err := j.claim()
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
		j.refusal = j.checkForgotten()
	}
	j.work()
}

// leave gives the job's slot up. It is the last thing that happens to every delivery.
func (j *job) leave() {
	if j.found {
		j.queue.found.Delete(j.envelope.ID)
	}
	j.account.Close()
	j.queue.release(1)
	j.w.jobs.Done()
}

func (j *job) refuse(reason error) { j.refusal, j.envelope.NotBefore = reason, time.Time{} }

func (j *job) claim() (store.Claim, error) {
	w := j.w
	d := store.Delivery{
		Envelope: j.envelope, Sequence: j.meta.Sequence.Stream, Stored: j.meta.Timestamp,
		AckSubject: j.msg.ackSubject, Lease: w.config.Lease, Again: j.meta.NumDelivered > 1,
	}
	if g := w.graphs.Find(d.Graph, d.Version); g != nil {
		d.Version, d.Subgraphs, d.Secret, d.Retention = g.Version, w.subgraphs[g], g.Secret, g.Retention
		if j.refusal == nil {
			d.Labels = engine.Labels(w.running, g, d.ID, d.Input, d.Labels)
		}
	} else if other := w.graphs.Find(d.Graph, 0); other != nil {
		d.Secret = other.Secret // the best that is known of a version which this worker lacks
	}
	if d.Wake && j.meta.NumDelivered == 1 {
		// If Redis lacks the job of a younger wake-up, it has lost it. If it lacks that
		// of one this old, the job may well have finished and expired.
		d.StaleFrom = d.Stored.Add(cmp.Or(d.Retention, w.config.Retention))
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

// work runs a claimed job, with heartbeats throughout. It may return before end has been called, on another runner.
func (j *job) work() {
	var ctx context.Context
	// The worker cuts its jobs off itself. A context with thousands of children is slow.
	ctx, j.stop = context.WithCancelCause(j.traceRun(j.w.values))
	j.w.held.add(j)
	if j.w.running.Err() != nil {
		j.stop(context.Cause(j.w.running))
	}
	if status := j.stored.Status; status == jobs.Cancelled || status == jobs.Discarded {
		j.end(j.close())
	} else if g, lease, result := j.prepare(ctx); result != nil {
		j.ran(*result)
	} else {
		j.run(ctx, g, lease)
	}
}

func (j *job) ran(result engine.Result) {
	if j.letOthersIn != nil {
		j.letOthersIn()
	}
	err := j.storeResult(result)
	if errors.Is(err, record.ErrCancelled) {
		err = j.close()
	}
	j.end(err)
}

// end takes the error, if there is one, from storing the job's result.
func (j *job) end(err error) {
	switch {
	case errors.Is(err, store.ErrLost):
		j.logTo(j.w.log.Warn()).Msg("lease lost; the job is left to its new owner")
		j.w.metrics.Load().LeaseLost()
		j.span.AddEvent("lease_lost")
		_ = j.lease.ClearCrash(j.w.storing) // fails only at shutdown
	case err != nil:
		j.w.stopIfLasting(j.stored.ID, err)
		j.logTo(j.w.log.Warn()).Err(err).Msg("could not store the job's result; it moves on when its lease ends")
	}
	j.w.held.remove(j)
	j.stop(nil)
	j.span.End()
	j.leave()
}

// prepare returns what the job runs on, or the result of one that cannot run.
func (j *job) prepare(ctx context.Context) (*graph.Graph, engine.Store, *engine.Result) {
	w, stored := j.w, j.stored
	g := w.graphs.Find(stored.Graph, stored.Version)
	// Before the wait for memory, since those that it waits for may be waiting for that.
	lease, leave, err := w.isolation.enter(ctx, j, g != nil && stored.CrashesAlone < crashesAloneToFail)
	if j.letOthersIn = leave; err == nil && j.unread > 0 {
		err = j.read(ctx)
	}
	if err != nil {
		return nil, nil, new(j.stopped(err))
	}
	if err := w.handover.DropDead(ctx, stored); err != nil {
		j.logTo(w.log.Warn()).Err(err).Msg("could not delete the replayed dead letter")
	}
	if stored.TakenOver {
		j.logTo(w.log.Warn()).Int("crashes", stored.Crashes).Msg("took over a job whose lease ran out")
		if err := j.note(ctx, events.Event{Kind: events.TakenOver, By: w.id}); err != nil {
			return nil, nil, new(j.stopped(err))
		}
	}
	switch {
	// A later message with the same id says nothing about the job that the first one made.
	case j.refusal != nil && stored.Enqueued.Equal(j.meta.Timestamp) && stored.Generation == 0:
		return nil, nil, new(j.fail(j.refusal))
	case stored.CrashesAlone >= crashesAloneToFail:
		return nil, nil, new(j.fail(j.crash()))
	case g == nil:
		return nil, nil, &engine.Result{Status: engine.Missing, Err: engine.MissingGraph(stored.Graph, stored.Version), Records: stored.Records}
	}
	return g, lease, nil
}

// run takes the job as far as it can go now.
func (j *job) run(ctx context.Context, g *graph.Graph, lease engine.Store) {
	w, stored := j.w, j.stored
	started := stored.Enqueued
	if stored.NotBefore.After(started) {
		started = stored.NotBefore
	}
	if len(stored.Records) == 0 {
		j.emit(events.Event{Kind: events.JobStarted})
		w.metrics.Load().Started(j.envelope.Queue, j.lease.Now().Sub(started))
	}
	engine.Start(ctx, g, &engine.Job{
		Format: stored.Format, Namespace: string(w.handover.Namespace), ID: stored.ID, Input: stored.Input, Records: stored.Records, Unread: stored.Unread,
		Subgraphs: stored.Subgraphs, Secret: stored.Secret, Labels: stored.Labels, Started: started, Deadline: stored.Deadline, TakenOver: stored.TakenOver,
	}, &engine.Options{
		Store: lease, Gate: w.gate, Graphs: w.graphs, Retry: w.config.Retry, Limits: graph.Limits(w.config.Limits),
		Clock: clock.Func(j.lease.Now), Program: w.program, ShortWait: shortWait, Drain: w.draining, Account: j.account,
		Observe: j.observe, Around: j.around, Abandoned: j.countAbandoned,
	}, w.runners.start, j.ran)
}

func (j *job) stopped(err error) engine.Result {
	return engine.Result{Status: engine.Stopped, Err: err, Records: j.stored.Records}
}

// due names the nodes that the job is to run. begun says that it has run, so that with no position stored it is in its first.
func (j *job) due(begun bool) []string {
	position, _ := j.stored.Records.Inspect(j.stored.Input) // what is readable
	if g := j.w.graphs.Find(j.stored.Graph, j.stored.Version); begun && g != nil && !j.stored.Records.HasFrame("") {
		return g.Start
	}
	return position.Due
}

func (j *job) crash() error {
	message, joint := fmt.Sprintf("its worker died %d times while running only this job", j.stored.CrashesAlone), ", in node "
	for _, node := range j.due(true) {
		message, joint = message+joint+strconv.Quote(node), " or "
	}
	return failure.New(failure.Crash, message)
}

// retention is how long the job is kept once it has finished.
func (j *job) retention() time.Duration {
	if g := j.w.graphs.Find(j.stored.Graph, j.stored.Version); g != nil {
		return cmp.Or(g.Retention, j.w.config.Retention)
	}
	return cmp.Or(j.stored.Kept, j.w.config.Retention)
}

// fail commits a failure that is no node's.
func (j *job) fail(reason error) engine.Result {
	records := j.stored.Records
	f := record.NewFailure(reason, cmp.Or(j.w.config.Limits.ErrorBytes, graph.DefaultLimits().ErrorBytes))
	if due := j.due(f.Class == failure.Crash); len(due) > 0 {
		f.Node = due[0]
	}
	b := records.Fail(f)
	if err := j.lease.Commit(j.w.storing, b); err != nil {
		return j.stopped(err)
	}
	records.Apply(b)
	return engine.Result{Status: engine.Failed, Failure: f, Records: records}
}

// note commits an event to the job's history.
func (j *job) note(ctx context.Context, e events.Event) error {
	var b record.Batch
	e.At = j.lease.Now()
	j.stored.Records.Note(&b, e)
	j.stored.Records.Apply(b)
	j.emit(e)
	return j.lease.Commit(ctx, b)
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
