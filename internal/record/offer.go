package record

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/base/redact"
	"github.com/cairn/cairn/internal/graph"
)

// An offer is an effect's call that a taker makes. It stands for as long as the effect's record names it, so
// whatever replaces that record, or ends the job, also takes the offer from its taker.

// Offer is an offer as its effect's record has it.
type Offer struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Repeats says that an earlier call under this key may have happened, and KnownKey that the provider has seen the key.
	Repeats  bool `json:"repeats,omitempty"`
	KnownKey bool `json:"known_key,omitempty"`
	// Undoing says that the job was being undone already, so the cancel that began that is not for this offer.
	Undoing bool `json:"undoing,omitempty"`
}

// Resume is what one offer of an effect leaves to the next.
type Resume struct {
	Progress json.RawMessage `json:"progress,omitempty"`
	// Losses counts the takers that died in a row with no progress in between.
	Losses int `json:"losses,omitempty"`
}

// Terms is what an offer says besides its input. It is stored with the offer, and never changes.
type Terms struct {
	Graph   string `json:"graph"`
	Node    string `json:"node"`
	Attempt int    `json:"attempt"`
	Key     string `json:"key"`
	Trace   string `json:"trace,omitempty"`

	Lease     time.Duration `json:"lease"`
	TimeLimit time.Duration `json:"time_limit,omitempty"`
	// Until is the deadline of the job, or of a subgraph above the task. It holds with no worker alive.
	Until time.Time `json:"-"`
	// These bound the result.
	Bytes   int `json:"bytes"`
	Nesting int `json:"nesting"`

	// Hidden keeps all progress from being shown, and Mask the job's secrets in it.
	Hidden bool         `json:"hidden,omitempty"`
	Mask   redact.Known `json:"mask,omitzero"`
	Gate   *Gate        `json:"gate,omitempty"`
}

// Gate is the dependency that must admit each take. Its fields are those of graph.Dependency and graph.Caller.
type Gate struct {
	Name        string        `json:"name"`
	Per         string        `json:"per,omitempty"`
	Failures    int           `json:"failures,omitempty"`
	Cooldown    time.Duration `json:"cooldown,omitempty"`
	Concurrency int           `json:"concurrency,omitempty"`
	Rate        int           `json:"rate,omitempty"`
	RatePer     time.Duration `json:"rate_per,omitempty"`
	Probes      int           `json:"probes,omitempty"`
}

// Shown returns a taker's progress as others may see it.
func (t *Terms) Shown(progress json.RawMessage) json.RawMessage {
	if t.Hidden && progress != nil {
		return json.RawMessage(`"` + redact.Hidden + `"`)
	} else if len(t.Mask.Fields) == 0 {
		return progress
	}
	var m redact.Mask
	m.Add(t.Mask)
	return m.Sent(progress)
}

// Recall says which offers to take back.
type Recall string

// The recalls.
const (
	RecallNone    Recall = "none"
	RecallUntaken Recall = "untaken"
	RecallAll     Recall = "all" // a taker's next beat tells it to stop
)

// EndKind is how an offer ended.
type EndKind string

// The kinds.
const (
	EndResult  EndKind = "result"
	EndError   EndKind = "error"
	EndTimeout EndKind = "timeout"
	EndCrash   EndKind = "crash" // too many of its takers died
	// EndLeft has no outcome: it was recalled, or its taker died and no other may have it.
	EndLeft EndKind = "left"
)

// OfferEnd is an offer that has ended. One that was never stored is EndLeft with no takes.
type OfferEnd struct {
	Kind EndKind
	// Outcome is the result, or a TakerError.
	Outcome json.RawMessage
	// Takes counts its takers, and Lost those of them that died.
	Takes, Lost int
	// First is when the key was first used, and At when the offer ended. LandsBy is when its last call can no longer land.
	First, At, LandsBy time.Time
	// HeardBy is when a taker that lives has been told to stop.
	HeardBy time.Time
	Limit   time.Duration // of each take
	Resume
}

// TakerError is the error with which a taker finished.
type TakerError struct {
	Class      failure.Class   `json:"class"`
	Message    string          `json:"message,omitempty"`
	RetryAfter time.Duration   `json:"retry_after,omitempty"`
	Outcome    failure.Outcome `json:"outcome,omitempty"`
	// Outage and Probed are what its dependency said of it; see graph.Permit.
	Outage time.Duration `json:"outage,omitempty"`
	Probed bool          `json:"probed,omitempty"`
}

// Err returns it as a failure. The taker's words are its raw part, since they may be any exception's.
func (t TakerError) Err(name string, at time.Time) error {
	e := &failure.Error{Class: t.Class, Message: fmt.Sprintf("task %q failed", name), Outcome: t.Outcome}
	if t.RetryAfter > 0 {
		e.RetryAt = at.Add(t.RetryAfter)
	}
	if t.Message != "" {
		e.Err = errors.New(t.Message)
	}
	return e
}

// TakerError returns the error of an EndError, and otherwise the zero value.
func (end *OfferEnd) TakerError() (t TakerError) {
	if end.Kind == EndError && json.Unmarshal(end.Outcome, &t) != nil {
		return TakerError{Class: failure.Unclassified, Message: "the record of its error is damaged"}
	}
	return t
}

// Err returns the failure that the end of an offer is, or nil.
func (end *OfferEnd) Err(name string) error {
	switch end.Kind {
	case EndError:
		return end.TakerError().Err(name, end.At)
	case EndTimeout:
		return failure.New(failure.Timeout, fmt.Sprintf("task %q timed out after %s", name, end.Limit))
	case EndCrash:
		return failure.New(failure.Crash, fmt.Sprintf("task %q lost its taker %d times", name, max(end.Lost, end.Losses)))
	}
	return nil
}

// CloseOffer makes the record that of a call which is no longer with takers, and has no outcome yet.
// It reports whether a call before the last taker's may have happened.
func (e *Effect) CloseOffer(end *OfferEnd) (earlierCall bool) {
	offer := e.Offer
	if e.Offer, e.Resume, e.Deadline = nil, nil, end.LandsBy; end.Takes > 0 && !offer.KnownKey {
		e.First = end.First // a key ages from its first use, however long the offer waited
	}
	resume := end.Resume
	if end.Kind != EndLeft { // a taker has lived to its end, or an operator has had a look
		resume.Losses = 0
	}
	if end.Kind != EndResult && (resume.Progress != nil || resume.Losses > 0) {
		e.Resume = &resume
	}
	if e.Repeatable || end.Takes == 0 && !offer.Repeats {
		e.State = EffectClear
		return false
	}
	return offer.Repeats || end.Takes > 1
}

// EndOffer returns the effect as the end of its offer leaves it, when no try is there to see that. It changes a business key's record to match.
func (e Effect) EndOffer(ctx context.Context, store SharedStore, end *OfferEnd) (Effect, error) {
	intent, name := e.SharedValue(), e.Offer.Name
	earlierCall := e.CloseOffer(end)
	if end.Kind == EndResult {
		e.State, e.Result, e.Attempt = EffectDone, end.Outcome, ""
	} else if end.Kind == EndError && !earlierCall {
		c := failure.Classify(end.Err(name))
		if c.Outcome == failure.DidNotHappen {
			e.State, e.Declined = EffectClear, e.Declined || c.Class == failure.Invalid || c.Class == failure.Quota
		}
	}
	if e.Shared == "" {
		return e, nil
	} else if e.Mode == graph.AtMostOnce || e.Mode == graph.Keyed && !e.KeyExpired(e.Deadline) {
		// No other outcome will come and nobody will ask for one, so other jobs wait only as long as for a takeover.
		e.Deadline = clock.Earlier(e.Deadline, end.HeardBy)
	}
	_, err := store.SwapShared(ctx, e.Shared, intent, e.SharedValue(), e.Retention())
	return e, err
}

// Offered returns the effects that are with takers. It scans every record.
func (r Records) Offered() (offered []Effect) {
	for key, raw := range r {
		if id, ok := strings.CutPrefix(key, prefixEffect); ok && bytes.Contains(raw, []byte(`"offer":`)) {
			if e, _, err := r.Effect(id); err == nil && e.Offer != nil {
				offered = append(offered, e)
			}
		}
	}
	return offered
}
