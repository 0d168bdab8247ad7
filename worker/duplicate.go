package worker

import (
	"bytes"
	"fmt"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/store"
)

// reportOtherInput says so if a producer's message has another input than the job that has its id.
// The first input wins, and without this the second would vanish.
func (j *job) reportOtherInput(claim store.Claim) {
	stored, e, w := claim.Job, j.envelope, j.w
	switch {
	case e.Wake:
		return
	case claim.Verdict == store.Duplicate, claim.Verdict == store.Parked, claim.Verdict == store.Admitted && !claim.Created, claim.Size > 0 && stored.Digest == "":
		var err error
		if stored, err = w.store.PeekInput(w.running, e.ID); err != nil {
			return // it has expired meanwhile, or the worker is stopping
		}
	case stored == nil, claim.Verdict != store.Claimed && claim.Verdict != store.Finished:
		return
	}
	if bytes.Equal(stored.Input, e.Input) {
		return
	}
	if first := stored.InputDigest(); first == "" || first == jsonx.InputDigest(e.ID, e.Input) {
		return
	}
	event, isNew, err := w.store.NoteIgnored(w.running, e.ID, j.meta.Timestamp)
	if isNew || err != nil {
		j.logTo(w.log.Warn()).Err(err).Msg("ignored a message with another input under the job's id; the first input wins")
		event.Job, event.Graph = e.ID, e.Graph
		w.metrics.Load().Event(e.Queue, event)
		w.handover.Emit(event)
	}
}

// checkForgotten refuses a message that is delivered again so late that its job may have ended and expired
// meanwhile, as when its ack was lost in a long outage. Providers would know its keys no better than Redis knows its id.
func (j *job) checkForgotten(retention time.Duration, now time.Time) error {
	memory := max(retention, graph.DefaultKeyTTL)
	if j.meta.NumDelivered == 1 || now.Sub(j.meta.Timestamp) < memory || now.Sub(j.envelope.NotBefore) < memory {
		return nil
	}
	return failure.New(failure.Expired, fmt.Sprintf("its message was delivered before and is over %s old, so the job may have run "+
		"and been forgotten; replay it only if it has not", memory))
}
