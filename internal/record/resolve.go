package record

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cairn/cairn/events"
)

// Unresolved reports whether the effect has a call with no known outcome, on which an operator can give their word.
func (e Effect) Unresolved() bool { return e.State == EffectStarted && !e.Repeatable }

// ToResolve returns the one unresolved effect that answers to a name, which may be empty. A keyed one that is not in doubt counts only
// if it or the job was named, since a new key lets it happen twice. The error continues a sentence that begins with the job.
func (r Records) ToResolve(name string, jobNamed bool) (Effect, error) {
	effects, _ := r.Effects() // what is readable
	open := slices.DeleteFunc(effects, func(e Effect) bool { return !e.Unresolved() })
	keyedToo := name != "" || jobNamed && !slices.ContainsFunc(open, Effect.InDoubt)
	matches := slices.DeleteFunc(slices.Clone(open), func(e Effect) bool {
		return name != "" && !e.AnswersTo(name) || !e.InDoubt() && !keyedToo
	})
	switch {
	case len(matches) == 1:
		return matches[0], nil
	case len(matches) > 1:
		return Effect{}, fmt.Errorf("has %d effects to resolve; name one of %s", len(matches), EffectNames(matches))
	case name != "" && len(open) > 0:
		return Effect{}, fmt.Errorf("has no effect %q to resolve; it has %s", name, EffectNames(open))
	}
	return Effect{}, errors.New("has no effect in doubt")
}

// AnswersTo reports whether name is the effect's name, node, "node/name" or key.
func (e Effect) AnswersTo(name string) bool {
	earlier := func(under Effect) bool { return under.Key() == name } // an effect that did not happen has had another key
	return slices.Contains([]string{e.Name, e.Node, e.Node + "/" + e.Name, e.Key()}, name) || !e.Unresolved() && slices.ContainsFunc(slices.Collect(e.ByKey), earlier)
}

// EffectNames lists the first few effects, for a message.
func EffectNames(effects []Effect) string {
	const most = 5
	var names []string
	for _, e := range effects[:min(len(effects), most)] {
		names = append(names, e.Title()+" with the key "+e.Key())
	}
	if len(effects) > most {
		names = append(names, "and more")
	}
	return strings.Join(names, ", ")
}

// Resolved returns the effect after an operator's word on its outcome. An effect
// that did not happen gets a new key, since a provider may have kept an error under the old.
func (e Effect) Resolved(happened bool, result json.RawMessage) Effect {
	if happened {
		if result == nil {
			result = json.RawMessage("null")
		}
		e.State, e.Result, e.Reply, e.Held, e.Erased, e.Dropped = EffectDone, result, nil, "", false, 0
		e.Skipped, e.Offer, e.Resume = false, nil, nil
		return e
	}
	return e.WithNewKey()
}

// Verdict says in words what became of the effect.
func (e Effect) Verdict(happened bool) string {
	if happened {
		return fmt.Sprintf("effect %q happened", e.Name)
	}
	return fmt.Sprintf("effect %q did not happen", e.Name)
}

// Resolution is the change that records an operator's word on an effect of a dead job.
type Resolution struct {
	Batch Batch
	// Expect must still be stored when Batch is. The call's owner may yet record the
	// true outcome, and needs no lease for it.
	Expect Record
	Event  events.Event
}

// Resolve returns the change that gives one of the job's effects its outcome.
func (r Records) Resolve(e Effect, happened bool, result json.RawMessage, by string, now time.Time) Resolution {
	message := e.Verdict(happened)
	if e.State == EffectDone {
		message += corrected
	}
	e = e.Resolved(happened, result)
	e.ByOperator = happened
	next := e.Record()
	resolution := Resolution{
		Batch:  Batch{Put: []Record{next}},
		Expect: Record{next.Key, r[next.Key]},
		Event:  events.Event{Kind: events.Resolved, At: now, Node: e.Node, By: by, Message: message},
	}
	r.Note(&resolution.Batch, resolution.Event)
	return resolution
}

const corrected = "; its result was corrected"

// LastResolution returns the event of the latest word that an operator gave on an effect. It is zero if the history has none.
func LastResolution(history []events.Event, e Effect) events.Event {
	for _, event := range slices.Backward(history) {
		verdict := strings.TrimSuffix(event.Message, corrected)
		if event.Kind == events.Resolved && event.Node == e.Node && (verdict == e.Verdict(true) || verdict == e.Verdict(false)) {
			return event
		}
	}
	return events.Event{}
}

// Correctable returns the effects whose results an operator gave, or has erased.
func (r Records) Correctable() []Effect {
	effects, _ := r.Effects() // what is readable
	r.markResolvedByRelease1(effects)
	effects = slices.DeleteFunc(effects, func(e Effect) bool { return !e.ByOperator && !e.Erased })
	return r.WithoutCopies(effects)
}

// WithoutCopies drops the copies of a business key's record that earlier threads have left, if a task may still read one.
func (r Records) WithoutCopies(effects []Effect) []Effect {
	read := map[string]string{}
	for _, e := range effects {
		if e.Shared != "" && r.Unfinished(e.Path) {
			read[e.Shared] = e.ID
		}
	}
	return slices.DeleteFunc(effects, func(e Effect) bool { return cmp.Or(read[e.Shared], e.ID) != e.ID })
}

// markResolvedByRelease1 sets ByOperator where release 1 would have. Its only trace of a
// resolution is an event in the history, with the words below. They are stored data,
// and stay as they are if Verdict's wording changes.
func (r Records) markResolvedByRelease1(effects []Effect) {
	type trace struct{ node, message string }
	traceOf := func(e Effect) trace { return trace{e.Node, fmt.Sprintf("effect %q happened", e.Name)} }
	unexplained := map[trace]bool{}
	for _, e := range r.Events() {
		if e.Kind == events.Resolved {
			unexplained[trace{e.Node, e.Message}] = true
		}
	}
	for _, e := range effects {
		if e.ByOperator {
			delete(unexplained, traceOf(e))
		}
	}
	for i, e := range effects {
		if e.State == EffectDone && unexplained[traceOf(e)] {
			effects[i].ByOperator = true
		}
	}
}
