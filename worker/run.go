package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/handover"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/jobs"
)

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
	} else if t := j.ticket; t != nil && t.For != nil {
		j.conclude(j.finish(j.stored.Skipped(t.For.ID, j.lease.Now()), j.retention()))
	} else if g, lease, result := j.prepare(ctx); result != nil {
		j.ran(*result)
	} else if a := j.lineToJoin(g); a != nil {
		j.leaveIsolation()
		j.conclude(j.join(a))
	} else {
		j.run(ctx, g, lease)
	}
}

func (j *job) ran(result engine.Result) {
	j.leaveIsolation()
	j.conclude(j.storeResult(result))
}

// conclude takes the error, if there is one, from storing the job's result. It may say that the job was cancelled meanwhile.
func (j *job) conclude(err error) {
	// Twice at most: a job that was to be undone may be cancelled outright meanwhile.
	for closed := 0; closed < 2 && errors.Is(err, record.ErrCancelled); closed++ {
		err = j.close()
	}
	j.end(err)
}

func (j *job) leaveIsolation() {
	if leave := j.letOthersIn; leave != nil {
		j.letOthersIn = nil
		leave()
	}
}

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
	j.leaveIsolation()
	j.w.held.remove(j)
	j.stop(nil)
	j.span.End()
	j.leave()
}

// prepare returns what the job runs on, or the result of one that cannot run.
func (j *job) prepare(ctx context.Context) (*graph.Graph, engine.Store, *engine.Result) {
	w, stored := j.w, j.stored
	g := w.graphs.Find(stored.Graph, stored.Version)
	// A later message with the same id says nothing about the job that the first one made.
	refusal := j.refusal
	if !stored.Enqueued.Equal(j.meta.Timestamp) || stored.Generation != 0 {
		refusal = nil
	}
	if !j.slot && refusal == nil && (j.keyless == nil || j.unread > 0 || stored.Records.HasFrame("")) {
		if err := j.findSlot(ctx); err != nil {
			return nil, nil, new(j.stopped(err))
		}
	}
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
	case refusal != nil:
		return nil, nil, new(j.fail(refusal))
	case j.keyless != nil && !stored.Records.HasFrame("") && stored.Records[record.KeyEnding] == nil:
		return nil, nil, new(j.fail(j.keyless))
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
	j.offers = handover.Offers{Client: w.handover, Store: w.store, Lease: j.lease, Job: stored.ID}
	engine.Start(ctx, g, &engine.Job{
		Format: stored.Format, Namespace: string(w.handover.Namespace), ID: stored.ID, Queue: stored.Queue, Input: stored.Input, Records: stored.Records, Unread: stored.Unread,
		Subgraphs: stored.Subgraphs, Secret: stored.Secret, Labels: stored.Labels, Started: started, Deadline: stored.Deadline, TakenOver: stored.TakenOver,
		ScheduledAt: stored.ScheduledAt,
	}, &engine.Options{
		Store: lease, Gate: w.gate, Graphs: w.graphs, Retry: w.config.Retry, Limits: graph.Limits(w.config.Limits),
		Clock: clock.Func(j.lease.Now), Program: w.program, ShortWait: shortWait, Drain: w.draining, Account: j.account, Middleware: w.config.Middleware,
		Observe: j.observe, ObserveBill: j.countBill, Around: j.around, Abandoned: j.countAbandoned, Mail: &w.courier.Mail, Enqueue: j.enqueueChild, Offers: &j.offers,
	}, func(rest func()) { w.runners.start(j, rest) }, j.ran)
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
