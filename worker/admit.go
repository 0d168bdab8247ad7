package worker

// The jobs of a graph with an order or a tenant are admitted: a worker stores each in Redis, applies for its
// ticket, and acks its message. That takes no slot. From then on the job runs when its ticket is taken; see tickets.go.
//
// JetStream deals messages to all workers, so a later job may apply before an earlier one. A ticket is therefore
// pending until the stream has no earlier message of its graph, and only then joins its line; see settle.go.

import (
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/handover"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

// findAdmission gives a delivery its line and tenant, or notes why the job has none.
func (j *job) findAdmission(g *graph.Graph, d *store.Delivery) error {
	w, job := j.w, &engine.Job{ID: d.ID, Input: d.Input, ScheduledAt: d.ScheduledAt}
	if d.Wake || d.Again {
		stored, err := w.store.Load(w.running, d.ID)
		switch {
		case errors.Is(err, jobs.ErrUnknown):
			if j.refusal = j.checkForgotten(max(g.Retention, w.config.Retention), time.Now()); j.refusal != nil {
				return nil
			}
		case errors.Is(err, store.ErrNewer):
		case err != nil:
			return err
		case stored.Final == nil && stored.Graph == d.Graph:
			job.Input, job.Records = stored.Input, stored.Records
		}
	}
	d.Admission, j.keyless = engine.Admission(w.running, g, job)
	return nil
}

// applyForTicket does what a message must for a job that is admitted, before it is acked.
func (j *job) applyForTicket(claim store.Claim) (err error) {
	w, stored := j.w, claim.Job
	switch sequence := j.meta.Sequence.Stream; {
	// An earlier message with the job's id counts too, and gives it the earlier place.
	case sequence <= stored.Sequence:
		err = w.store.Apply(w.running, claim, sequence)
	case j.envelope.Wake && stored.Status != jobs.Waiting && stored.Status != jobs.Running:
		err = w.store.Offer(w.running, stored)
	}
	w.stopIfLasting(stored.ID, err)
	return err
}

// admitEarly does the work of a message that holds later tickets up, as one does that is with a dead worker or in a paused
// queue. It reports whether they may pass: the job is admitted now, or is none that will be.
func (w *Worker) admitEarly(stream jetstream.Stream, msg *jetstream.RawStreamMsg, f *frontier) (passed bool, err error) {
	j := &job{w: w, early: true, meta: &jetstream.MsgMetadata{Sequence: jetstream.SequencePair{Stream: msg.Sequence}, Timestamp: msg.Time, NumDelivered: 1}}
	j.open(msg.Subject, msg.Header, msg.Data)
	e := &j.envelope
	g := w.graphs.Find(e.Graph, e.Version)
	if g == nil && !w.anyoneHas(e.Graph, e.Version, false) && w.graphs[e.Graph] != nil {
		if g = w.graphs.Find(e.Graph, 0); !slices.Contains(f.lacking, e.Version) {
			f.lacking = append(f.lacking, e.Version)
		}
	}
	switch lane := wire.LaneOf(e.Queue, e.Priority); {
	case j.refusal != nil, g != nil && g.Order == nil, wire.CheckName("queue", e.Queue) != nil:
		return true, nil
	case g == nil:
		return false, nil
	case w.admission.backlog(lane).Bytes >= int64(w.config.BacklogBytes):
		w.outageLog.Warn().Str("graph", e.Graph).Str("queue", e.Queue).Str("priority", string(lane.Priority())).
			Msg("the backlog is at --max-backlog-bytes; the graph's later jobs wait for those in NATS, in every queue and priority")
		return false, nil
	}
	claim, err := j.claimOnce()
	if err != nil {
		return false, err
	}
	switch claim.Verdict {
	case store.Admitted:
		j.reportOtherInput(claim)
		if err := j.applyForTicket(claim); err != nil {
			return false, err
		}
		// Nobody else knows to ack it. If it came once the job had expired, it would run that again.
		return true, handover.DeleteFrom(w.running, stream, msg.Sequence)
	case store.Later:
		// A worker that lacks its graph is about to put it back. Any other has begun it with no order.
		stored, err := w.store.Peek(w.running, e.ID, record.KeyCursor)
		return err == nil && (stored.Records.HasFrame("") || stored.Version != 0 && e.Version == 0), nil
	}
	return claim.Verdict != store.Full, nil
}
