package engine

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
)

// What an effect does next. Everything in this file is pure: effect.go makes the calls, and slot.go the writes.

// effectEvent is a moment in the life of an effect.
type effectEvent int

const (
	reached      effectEvent = iota // a node comes to the effect
	answered                        // the provider has been asked whether an earlier call happened
	leaseChecked                    // a call is about to go out
	keyTaken                        // another job stored its intent for the business key first
	intentSynced                    // the intent is as durable as the operator asked
	callCutOff                      // the try's context ends while the call is out
	callReturned
	tryLeftCall // the try ends, and its call has no recorded outcome
)

type effectFacts uint32

const (
	keyed        effectFacts = 1 << iota // the provider drops a repeated key
	reconcilable                         // the provider drops nothing, but can be asked
	keyIsEnough                          // keyed, with no KeyTTL and no business key
	canAsk                               // the effect has a Reconcile function

	recordedDone  // the record has a result
	recordedOpen  // the record has a call with no outcome
	recordedToAsk // that record is this task's, and says to reconcile
	foreign       // another job or thread made that call
	mayLand       // its deadline has not passed
	keyHolds      // it was keyed, and the provider still knows the key

	draining   // the worker has begun to drain
	runStopped // the drain's time is up, the job was cancelled, or its lease is lost
	tryOver    // the try's context has ended

	erred       // the call, the question or the store gave an error
	refused     // the error shows that this call had no effect
	declined    // the provider weighed the key, and said invalid or quota
	earlierCall // an earlier call under this key may have had one
	happened    // the provider says that the earlier call happened
	deferred    // that call's failure has not been counted yet
)

// effectWrite is what becomes of the effect's record.
type effectWrite string

const (
	keep            effectWrite = "nothing"
	markInDoubt     effectWrite = "in doubt"
	markToAsk       effectWrite = "to be reconciled"
	storeIntent     effectWrite = "the intent"
	withdrawIntent  effectWrite = "the intent, withdrawn"
	storeResult     effectWrite = "the result"
	storeClear      effectWrite = "that nothing happened" // only if the call was on record
	storeUnknown    effectWrite = "that the outcome is unknown"
	storeUnanswered effectWrite = "that the call went out"
)

type effectAction string

const (
	useRecord    effectAction = "return the recorded result, and do not call"
	askProvider  effectAction = "ask the provider"
	checkLease   effectAction = "check the lease, to call"
	syncIntent   effectAction = "wait until the intent is durable"
	send         effectAction = "call"
	cancelCall   effectAction = "cancel the call; if the job runs again, it repeats the call under its key"
	letRun       effectAction = "let the call run to its deadline, or until the process exits"
	returnResult effectAction = "return the result"
	returnError  effectAction = "return the error"
	returnDoubt  effectAction = "fail as `in_doubt`, for an operator"
	countFailure effectAction = "return that call's error, which now spends an attempt"
	waitForOwner effectAction = "wait for the other job"
	lookAgain    effectAction = "look again in a moment"
	waitToLand   effectAction = "wait for the call's deadline"
	handBack     effectAction = "hand the job back, without calling"
	giveUp       effectAction = "return the context's error, without calling"
	nothingMore  effectAction = "nothing more"
)

type move struct {
	write  effectWrite
	action effectAction
}

var effectTable = [...]table[effectFacts, move]{
	reached: {
		{when: recordedDone, then: move{keep, useRecord}},
		{when: recordedOpen | foreign | mayLand, then: move{keep, waitForOwner}},
		{when: recordedOpen | keyHolds, then: move{keep, checkLease}},
		{when: recordedOpen, unless: canAsk, then: move{markInDoubt, returnDoubt}},
		{when: recordedOpen | mayLand, then: move{keep, waitToLand}},
		{when: recordedOpen | recordedToAsk, then: move{keep, askProvider}},
		{when: recordedOpen, then: move{markToAsk, askProvider}},
		{then: move{keep, checkLease}},
	},
	answered: {
		{when: erred, then: move{keep, returnError}},
		{when: happened, then: move{storeResult, useRecord}},
		{when: deferred, then: move{storeClear, countFailure}},
		{then: move{storeClear, checkLease}},
	},
	leaseChecked: {
		{when: erred, then: move{keep, returnError}},
		{when: draining, unless: keyed, then: move{keep, handBack}},
		{when: tryOver, then: move{keep, giveUp}},
		{when: keyIsEnough, then: move{keep, send}},
		{when: keyed, then: move{storeIntent, send}},
		{then: move{storeIntent, syncIntent}},
	},
	keyTaken: {
		{then: move{withdrawIntent, lookAgain}},
	},
	// Syncing may have taken long, and a call that never left must not be held in doubt.
	// No earlier call is open: without a key, the rows for reached let no call follow one that is.
	intentSynced: {
		{when: erred, then: move{storeClear, returnError}},
		{when: draining, then: move{storeClear, handBack}},
		{when: tryOver, then: move{storeClear, giveUp}},
		{then: move{keep, send}},
	},
	callCutOff: {
		{when: keyed | runStopped, then: move{keep, cancelCall}},
		{then: move{keep, letRun}},
	},
	// A refusal says nothing about an earlier call, unless the provider weighed the key and declined.
	callReturned: {
		{unless: erred, then: move{storeResult, returnResult}},
		{when: refused, unless: earlierCall, then: move{storeClear, returnError}},
		{when: refused | declined, then: move{storeClear, returnError}},
		{when: reconcilable, then: move{keep, returnError}},
		{when: keyed, then: move{storeUnknown, returnError}},
		{then: move{storeUnknown, returnDoubt}},
	},
	// A keyed call that was abandoned or panicked may have no record yet. It gets one,
	// or a handler would compensate for a call that may have gone through.
	tryLeftCall: {
		{when: reconcilable, then: move{keep, waitToLand}},
		{when: keyed, unless: recordedOpen, then: move{storeUnanswered, nothingMore}},
		{then: move{keep, nothingMore}},
	},
}

// A job that waits for another to finish with a business key looks again after a
// quarter of that call's age, within these bounds.
const (
	soonestLook = 250 * time.Millisecond
	latestLook  = 10 * time.Second
)

// knowledge is what bears on an effect, beside its record.
type knowledge struct {
	spec        graph.Effect
	now         time.Time
	foreign     bool
	earlierCall bool
	draining    bool
	runStopped  bool
	deferred    *failure.Summary
	tryError    error         // of the try's context
	callTime    time.Duration // left before the call's deadline

	// What the last call, question or write gave.
	result   json.RawMessage
	happened bool
	err      error
}

func (k *knowledge) facts(e record.Effect) effectFacts {
	isKeyed := k.spec.Mode == graph.Keyed
	facts := fact(keyed, isKeyed) | fact(reconcilable, k.spec.Mode == graph.Reconcile) | fact(canAsk, k.spec.Reconcile != nil) |
		fact(keyIsEnough, isKeyed && k.spec.KeyTTL == 0 && k.spec.BusinessKey == "") |
		fact(recordedDone, e.State == record.EffectDone) | fact(recordedOpen, e.State == record.EffectStarted) |
		fact(recordedToAsk, e.Mode == graph.Reconcile && !k.foreign) | fact(foreign, k.foreign) | fact(mayLand, k.now.Before(e.Deadline)) |
		fact(keyHolds, isKeyed && e.Mode == graph.Keyed && (k.spec.KeyTTL == 0 || k.now.Sub(e.First) < k.spec.KeyTTL)) |
		fact(draining, k.draining) | fact(runStopped, k.runStopped) | fact(tryOver, k.tryError != nil) |
		fact(earlierCall, k.earlierCall) | fact(happened, k.happened) | fact(deferred, k.deferred != nil)
	if k.err != nil {
		c := failure.Classify(k.err)
		facts |= erred | fact(refused, c.Outcome == failure.DidNotHappen) | fact(declined, c.Class == failure.Invalid || c.Class == failure.Quota)
	}
	return facts
}

// effectDecision is a move, worked out.
type effectDecision struct {
	move
	record record.Effect
	// ends is what the node gets, unless the action leads to another event.
	ends outcome
}

func decideEffect(on effectEvent, e record.Effect, k *knowledge) effectDecision {
	d := effectDecision{move: effectTable[on].find(k.facts(e)), record: e}
	if on == leaseChecked && (d.action == send || d.action == syncIntent) {
		if e.State != record.EffectStarted {
			d.record.First = k.now
		}
		d.record.Mode, d.record.Deadline = k.spec.Mode, k.now.Add(k.callTime)
	}
	switch d.write {
	case markInDoubt:
		d.record.Mode = graph.AtMostOnce
	case markToAsk:
		d.record.Mode = graph.Reconcile
	case storeIntent, storeUnanswered:
		d.record.State = record.EffectStarted
	case storeResult:
		d.record.State, d.record.Result = record.EffectDone, k.result
	case storeClear, withdrawIntent:
		d.record.State, d.record.Result = record.EffectClear, nil
	case storeUnknown:
		d.record.State, d.record.Result = record.EffectStarted, nil
		if k.spec.Reconcile == nil {
			d.record.Deadline = k.now // nobody will ask, so no other job need wait any longer
		}
	}
	switch d.action {
	case useRecord, returnResult:
		d.ends = outcome{status: Succeeded, output: d.record.Result}
	case returnError:
		d.ends = failedWith(k.err)
	case returnDoubt:
		d.ends = failedWith(e.Doubt(k.err))
	case countFailure:
		d.ends = failedWith(record.Restore(*k.deferred))
	case giveUp:
		d.ends = failedWith(k.tryError)
	case waitForOwner:
		d.ends = waitsUntil(k.now.Add(min(max(soonestLook, k.now.Sub(e.First)/4), latestLook)))
	case lookAgain:
		d.ends = waitsUntil(k.now.Add(soonestLook))
	case waitToLand:
		d.ends = waitsUntil(e.Deadline)
	case handBack:
		d.ends = drained
	}
	return d
}

// underKey reads a keyed call's error. There, 409 means that an earlier request is still running.
func underKey(err error) error {
	c := failure.Classify(err)
	if c.Status != http.StatusConflict || c.Class != failure.Invalid {
		return err
	}
	c.Class, c.Outcome, c.Message, c.Err = failure.Transient, failure.MayHaveHappened, "", err
	return &c
}

// checkResult refuses a result that is too large to store. The call has happened all the same.
func checkResult(name string, result json.RawMessage, limits graph.Limits) error {
	var excess error
	if len(result) > limits.StateBytes {
		excess = fmt.Errorf("%d bytes; the limit is %d", len(result), limits.StateBytes)
	} else if excess = jsonx.CheckNesting(result, limits.Nesting); excess == nil {
		return nil
	}
	message := fmt.Sprintf("the result of effect %q is %v", name, excess)
	return &failure.Error{Class: failure.Invalid, Message: message, Outcome: failure.MayHaveHappened}
}
