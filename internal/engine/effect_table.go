package engine

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/progress"
)

// What an effect does next. Everything in this file is pure: effect.go makes the calls, and slot.go the writes.

// effectEvent is a moment in the life of an effect.
type effectEvent int

const (
	reached      effectEvent = iota // a node comes to the effect
	answered                        // the provider has been asked whether an earlier call happened
	leaseChecked                    // a call is about to go out
	keyTaken                        // another job stored its intent for the business key first
	intentStored                    // the intent is stored, as durably as its mode needs
	callCutOff                      // the try's context ends while the call is out
	offerSeen                       // the call was left to takers, and its offer has been read
	callReturned
	tryLeftCall // the try ends, and its call has no recorded outcome
)

type effectFacts uint32

const (
	keyed        effectFacts = 1 << iota // the provider drops a repeated key
	reconcilable                         // the provider drops nothing, but can be asked
	canAsk                               // the effect has a Reconcile function, and its open call was not at-most-once

	recordedDone  // the record has a result
	recordedOpen  // the record has a call with no outcome
	recordedToAsk // that record is this task's, and says to reconcile
	foreign       // another job or thread made that call
	mayLand       // its deadline has not passed
	keyHolds      // it was keyed, the provider still knows the key, and the request is as it was
	renamed       // the effect is new, and a new build has come to it before one that is on record
	refusalStands // it was refused, the node went on to another effect, and a repeat might now be taken
	keySpent      // the provider declined the key, and the job has been replayed or edited since, or is another

	skips    // it may go on without the outcome of an at-most-once call
	withheld // the job that made the call under this business key is undoing it
	settling // the job is being undone, and the try is only to learn what the task has done
	uncalled // so it is, and the task has no open call of this effect

	draining  // the worker has begun to drain
	givenUp   // the drain's time is up, or the lease is lost
	tryOver   // the try's context has ended
	keyLapsed // the key of the earlier call has grown too old meanwhile
	late      // storing the intent took more than a tenth of the call's time

	erred       // the call, the question or the store gave an error
	refused     // the error shows that this call had no effect
	declined    // the provider weighed the key, and said invalid or quota
	ambiguous   // it may have said so because an earlier call used the key
	earlierCall // an earlier call under this key may have had one
	happened    // the provider says that the earlier call happened
	deferred    // that call's failure has not been counted yet

	offered    // the open call is with takers
	offerLeft  // its offer has ended with no outcome
	takersDied // its offer has ended because too many of them died
	forTakers  // the node leaves its call to them
)

// effectWrite is what becomes of the effect's record.
type effectWrite string

const (
	keep           effectWrite = "nothing"
	markInDoubt    effectWrite = "in doubt"
	markRenamed    effectWrite = "in doubt, since it may be that one under a new name"
	markSkipped    effectWrite = "that it was passed over"
	storeCopy      effectWrite = "what the business key's record says"
	markToAsk      effectWrite = "to be reconciled"
	storeIntent    effectWrite = "the intent"
	storeNewKey    effectWrite = "the intent, under a new key"
	extendIntent   effectWrite = "the intent, with a later deadline"
	withdrawIntent effectWrite = "the intent, withdrawn"
	storeResult    effectWrite = "the result"
	storeClear     effectWrite = "that nothing happened"
	storeDecline   effectWrite = "that nothing happened, and that the key was declined"
	storeKeyUsed   effectWrite = "in doubt, since the key may have been used"
	storeToAsk     effectWrite = "that the provider must be asked"
	storeUnknown   effectWrite = "that the outcome is unknown"
	storeOfferEnd  effectWrite = "that the offer has ended, and whether anyone took it"
)

type effectAction string

const (
	useRecord     effectAction = "return the recorded result, and do not call"
	askProvider   effectAction = "ask the provider"
	checkLease    effectAction = "check the lease, to call"
	syncIntent    effectAction = "check the lease again, once an unkeyed intent is durable"
	send          effectAction = "call"
	offer         effectAction = "store the offer, and park"
	readOffer     effectAction = "read its offer"
	awaitTaker    effectAction = "park"
	reachAgain    effectAction = "reach the effect again"
	takeOutcome   effectAction = "go on as if the call had returned"
	returnCrash   effectAction = "fail the job as `crash`"
	cancelCall    effectAction = "cancel the call; if the job runs again, it repeats the call under its key"
	letRun        effectAction = "let the call run to its deadline, or until the process exits"
	returnResult  effectAction = "return the result"
	returnError   effectAction = "return the error"
	returnRefusal effectAction = "return the recorded refusal, and do not call"
	returnDoubt   effectAction = "fail as `in_doubt`, for an operator"
	countFailure  effectAction = "return that call's error, which now spends an attempt"
	waitForOwner  effectAction = "wait for the other job"
	lookAgain     effectAction = "look again in a moment"
	waitToLand    effectAction = "wait for the call's deadline"
	handBack      effectAction = "hand the job back, without calling"
	giveUp        effectAction = "return the context's error, without calling"
	returnNull    effectAction = "return `null`"
	stopThere     effectAction = "end the try, without calling"
	nothingMore   effectAction = "nothing more"
)

type move struct {
	write  effectWrite
	action effectAction
}

var effectTable = [...]table[effectFacts, move]{
	reached: {
		{when: withheld, then: move{keep, waitForOwner}},
		{when: recordedDone, then: move{keep, useRecord}},
		{when: offered, then: move{keep, readOffer}},
		{when: uncalled | refusalStands, then: move{keep, returnRefusal}},
		{when: uncalled, then: move{keep, stopThere}},
		{when: recordedOpen | foreign | mayLand, then: move{keep, waitForOwner}},
		{when: recordedOpen | skips, then: move{markSkipped, returnNull}},
		{when: recordedOpen | keyHolds, then: move{keep, checkLease}},
		{when: recordedOpen, unless: canAsk, then: move{markInDoubt, returnDoubt}},
		{when: recordedOpen | mayLand, then: move{keep, waitToLand}},
		{when: recordedOpen | recordedToAsk, then: move{keep, askProvider}},
		{when: recordedOpen, then: move{markToAsk, askProvider}},
		{when: settling, then: move{storeCopy, stopThere}},
		{when: refusalStands, then: move{keep, returnRefusal}},
		{when: renamed, then: move{markRenamed, returnDoubt}},
		{then: move{keep, checkLease}},
	},
	answered: {
		{when: erred, then: move{keep, returnError}},
		{when: happened, then: move{storeResult, useRecord}},
		{when: settling, then: move{storeClear, stopThere}},
		{when: deferred, then: move{storeClear, countFailure}},
		{then: move{storeClear, checkLease}},
	},
	leaseChecked: {
		{when: erred, then: move{keep, returnError}},
		{when: draining, unless: keyed, then: move{keep, handBack}},
		{when: tryOver, then: move{keep, giveUp}},
		{when: keySpent, then: move{storeNewKey, syncIntent}},
		{then: move{storeIntent, syncIntent}},
	},
	keyTaken: {
		{then: move{withdrawIntent, lookAgain}},
	},
	// Storing may have taken long, and a call that never left must not stay open.
	intentStored: {
		{when: erred, then: move{withdrawIntent, returnError}},
		{when: draining, unless: keyed, then: move{withdrawIntent, handBack}},
		{when: tryOver, then: move{withdrawIntent, giveUp}},
		{when: keyLapsed, then: move{withdrawIntent, lookAgain}},
		{when: late, then: move{extendIntent, syncIntent}},
		{when: forTakers, then: move{keep, offer}},
		{then: move{keep, send}},
	},
	callCutOff: {
		{when: keyed | givenUp, then: move{keep, cancelCall}},
		{then: move{keep, letRun}},
	},
	offerSeen: {
		{when: offered, then: move{keep, awaitTaker}},
		{when: offerLeft, then: move{storeOfferEnd, reachAgain}},
		{when: takersDied, then: move{storeOfferEnd, returnCrash}},
		{then: move{keep, takeOutcome}},
	},
	// A refusal says nothing about an earlier call, unless the provider weighed the same request and declined.
	// One that may be about the key must not pass for a decline, or a handler would undo what is paid for.
	callReturned: {
		{unless: erred, then: move{storeResult, returnResult}},
		{when: ambiguous | earlierCall | canAsk, then: move{storeToAsk, waitToLand}},
		{when: ambiguous, then: move{storeKeyUsed, returnDoubt}},
		{when: refused | declined, then: move{storeDecline, returnError}},
		{when: refused, unless: earlierCall, then: move{storeClear, returnError}},
		{when: reconcilable, then: move{keep, returnError}},
		{when: keyed, then: move{storeUnknown, returnError}},
		{when: skips, then: move{markSkipped, returnNull}},
		{then: move{storeUnknown, returnDoubt}},
	},
	tryLeftCall: {
		{when: reconcilable, then: move{keep, waitToLand}},
		{then: move{keep, nothingMore}},
	},
}

// A job that waits for another to finish with a business key looks again after a
// quarter of that call's age, within these bounds.
const (
	soonestLook = 250 * time.Millisecond
	latestLook  = 10 * time.Second
)

// offerTime stands for the deadline of a call that is with takers, which has none until its offer ends.
const offerTime = 100 * 365 * 24 * time.Hour

// knowledge is what bears on an effect, beside its record.
type knowledge struct {
	spec     graph.Effect // with its KeyTTL set
	program  string       // see Options
	changes  int          // the job's; see record.Budget
	now      time.Time
	foreign  bool
	draining bool
	givenUp  bool
	deferred *failure.Summary
	tryError error         // of the try's context
	callTime time.Duration // that the call may take
	// overtaken says that the node went on from this effect to another, and did not then fail with this one's refusal.
	// The other may have stood in for it, as a second card does, and both must not happen.
	overtaken bool
	// failedOnEffect says that the last failed try gave an effect's error as its own.
	failedOnEffect     bool
	attempt            string // see record.Effect
	renamed            bool
	settling, uncalled bool
	// These two are from just before the intent.
	earlierCall bool
	leftAt      time.Time
	// offer is the one that the next intent names, and ended says how the last one ended.
	offer *record.Offer
	ended record.EndKind

	// What the last call, question or write gave.
	result   graph.Result
	happened bool
	err      error
}

// request stands for what this call sends. Where a node's own code builds that, only the same program is known to build the same.
func (k *knowledge) request() string { return cmp.Or(k.spec.Request, programRequest(k.program)) }

func programRequest(program string) string { return "program " + program }

// mode is that of the open call, whatever a deploy has since said about the node.
func (k *knowledge) mode(e *record.Effect) graph.Mode {
	if e.State == record.EffectStarted {
		return e.Mode
	}
	return k.spec.Mode
}

// hold says why the open call can go on neither under its key nor by asking, or is empty.
func (k *knowledge) hold(e *record.Effect) record.Hold {
	switch {
	case e.Mode == graph.AtMostOnce:
		return e.Held
	case e.Mode == graph.Reconcile:
		return record.ModeChanged
	case e.KeyExpired(k.now), k.spec.Mode == graph.Keyed && k.now.Sub(e.First) >= k.spec.KeyTTL:
		return record.KeyExpired
	case k.spec.Request == "" && k.spec.Mode != graph.Keyed: // the node's new code may not send the key
		return record.ModeChanged
	case k.spec.Request != "" && e.Request != "" && e.Request != k.spec.Request:
		return record.RequestChanged
	}
	return ""
}

func (k *knowledge) facts(e *record.Effect) effectFacts {
	mode := k.mode(e)
	facts := fact(keyed, mode == graph.Keyed) | fact(reconcilable, mode == graph.Reconcile) |
		fact(canAsk, k.spec.Reconcile != nil && mode != graph.AtMostOnce) |
		fact(recordedDone, e.State == record.EffectDone) | fact(recordedOpen, e.State == record.EffectStarted) |
		fact(recordedToAsk, e.Mode == graph.Reconcile && !k.foreign) | fact(foreign, k.foreign) | fact(mayLand, k.now.Before(e.Deadline)) |
		fact(keyHolds, e.Mode == graph.Keyed && k.hold(e) == "") |
		fact(keySpent, e.State == record.EffectClear && e.Declined && (k.foreign || e.Changes != k.changes) && !k.overtaken) | fact(renamed, k.renamed) |
		fact(refusalStands, k.refusalStands(e)) | fact(withheld, e.Undoing) | fact(settling, k.settling) | fact(uncalled, k.uncalled) |
		fact(skips, k.spec.SkipUnknown && mode == graph.AtMostOnce && !k.settling) |
		fact(draining, k.draining) | fact(givenUp, k.givenUp) | fact(tryOver, k.tryError != nil) |
		fact(keyLapsed, k.earlierCall && e.KeyExpired(k.now)) | fact(late, e.Deadline.Sub(k.now) < k.callTime-k.callTime/10) |
		fact(earlierCall, k.earlierCall) | fact(happened, k.happened) | fact(deferred, k.deferred != nil) |
		fact(offered, e.Offer != nil) | fact(offerLeft, k.ended == record.EndLeft) | fact(takersDied, k.ended == record.EndCrash) | fact(forTakers, k.spec.Offer != nil)
	if k.err == nil {
		return facts
	}
	c := failure.Classify(k.err)
	weighed := c.Outcome == failure.DidNotHappen && (c.Class == failure.Invalid || c.Class == failure.Quota)
	// A provider that says so has an earlier call, even if Cairn's record of it is lost. A declined one explains that.
	keyUsed := c.KeyUsed && (k.earlierCall || !e.Declined)
	mayBeAboutKey := k.earlierCall && (c.Status == http.StatusUnprocessableEntity || c.Status == http.StatusConflict || e.Request != k.request())
	return facts | erred | fact(refused, c.Outcome == failure.DidNotHappen) | fact(declined, weighed) |
		fact(ambiguous, mode == graph.Keyed && weighed && (keyUsed || mayBeAboutKey))
}

// refusalStands reports whether the node must get a refusal again from the record. While the provider knows a declined key, it
// repeats its own answer, which keeps the error's type. Any other refusal is worth another call after a failed try, which may have
// failed for it in words of its own, unless that try is known to have failed for another effect.
func (k *knowledge) refusalStands(e *record.Effect) bool {
	if e.State != record.EffectClear || e.Refusal == nil {
		return false
	} else if k.settling { // which cannot ask the provider again, and must get past it
		return true
	} else if !k.overtaken || k.foreign {
		return false
	}
	if e.Declined {
		return e.Mode != graph.Keyed || e.KeyExpired(k.now)
	}
	return e.Attempt == k.attempt || k.failedOnEffect
}

// intend makes the record that of an effect whose call is about to leave.
func (k *knowledge) intend(e *record.Effect) {
	if e.Request != k.request() {
		e.Resume = nil
	}
	if !k.earlierCall {
		e.Request = k.request()
	} else if e.Request != k.request() || k.foreign && k.spec.Request == "" {
		e.Request = ""
	}
	if e.State != record.EffectStarted {
		if !e.Declined || e.Mode != graph.Keyed || e.KeyExpired(k.now) { // or the provider has known the key since then
			e.First, e.Lifetime = k.now, 0
		}
		e.State, e.Mode, e.Refusal, e.Attempt = record.EffectStarted, k.spec.Mode, nil, ""
		e.Repeatable = k.spec.Repeatable
	}
	if e.Mode == graph.Keyed {
		e.Lifetime = cmp.Or(e.Lifetime, k.spec.KeyTTL)
	}
	if e.Deadline, e.Held, e.Borrowed = k.now.Add(k.callTime), "", false; k.spec.Child != nil {
		e.Child = k.spec.Child(e.Key())
	}
	if k.offer != nil {
		e.Offer, e.Deadline = k.offer, k.now.Add(offerTime)
		e.Offer.Repeats, e.Offer.KnownKey = k.earlierCall, k.earlierCall || e.First.Before(k.now)
	}
}

// clear makes it that of an effect that did not happen, with the refusal if there was one.
func (k *knowledge) clear(e *record.Effect) {
	if e.State, e.Held = record.EffectClear, ""; k.err != nil {
		e.Refusal, e.Attempt = record.NewFailure(k.err, record.MessageBytes).Safe(), k.attempt
	}
}

// write makes a write's changes to the record.
func (k *knowledge) write(w effectWrite, e *record.Effect) {
	switch w {
	case markInDoubt:
		e.Held, e.Skipped = k.hold(e), false
	case markSkipped:
		e.Skipped, e.Deadline = true, clock.Earlier(e.Deadline, k.now)
	case markRenamed:
		e.State, e.Mode, e.Held, e.First, e.Request = record.EffectStarted, graph.AtMostOnce, record.Renamed, k.now, k.request()
	case markToAsk, storeToAsk:
		e.Mode, e.Held = graph.Reconcile, ""
	case storeIntent:
		k.intend(e)
	case storeNewKey:
		*e = e.WithNewKey()
		k.intend(e)
	case extendIntent: // twice the time so far, so that even a store that stays slow is soon allowed for
		e.Deadline = k.now.Add(k.callTime + 2*min(k.now.Sub(k.leftAt), k.callTime+time.Minute))
	case withdrawIntent:
		if e.Offer != nil {
			e.Offer, e.Deadline = nil, k.now
		}
		if !k.earlierCall {
			e.State = record.EffectClear
		}
	case storeResult:
		e.State, e.Result, e.Reply, e.Held = record.EffectDone, k.result.Value, k.result.Reply, ""
		if e.Borrowed, e.Resume = false, nil; e.Repeatable {
			e.Attempt = k.attempt
		}
	case storeClear:
		k.clear(e)
	case storeDecline:
		k.clear(e)
		e.Declined, e.Changes = true, k.changes
	case storeKeyUsed:
		e.Held, e.Request = record.KeyUsed, ""
	case storeUnknown:
		if k.spec.Reconcile == nil {
			e.Deadline = k.now // nobody will ask, so no other job need wait any longer
		}
	}
}

// effectDecision is a move, worked out.
type effectDecision struct {
	move
	// ends is what the node gets, unless the action leads to another event.
	ends outcome
}

// decideEffect changes e to what is to be stored. The record is large, and copies of it would double each try's stack.
func decideEffect(on effectEvent, e *record.Effect, k *knowledge) effectDecision {
	d := effectDecision{move: effectTable[on].find(k.facts(e))}
	k.write(d.write, e)
	switch d.action {
	case useRecord, returnResult:
		d.ends = outcome{status: Succeeded, output: e.Result}
	case returnNull:
		d.ends = outcome{status: Succeeded, output: json.RawMessage("null")}
	case stopThere:
		d.ends = goesNoFurther
	case returnError:
		d.ends = failedWith(k.err)
	case returnRefusal:
		d.ends = failedWith(&failure.Error{Class: e.Refusal.Class, Status: e.Refusal.Status, Message: e.Refusal.Message, Outcome: failure.DidNotHappen})
	case returnDoubt:
		d.ends = failedWith(e.Doubt(k.err))
	case countFailure:
		d.ends = failedWith(record.Restore(*k.deferred))
	case giveUp:
		d.ends = failedWith(k.tryError)
	case waitForOwner:
		d.ends = waitsFor(progress.Wait{Reason: progress.BusinessKey, Until: k.now.Add(min(max(soonestLook, k.now.Sub(e.First)/4), latestLook))}, k.now)
	case lookAgain:
		d.ends = waitsFor(progress.Wait{Reason: progress.BusinessKey, Until: k.now.Add(soonestLook)}, k.now)
	case waitToLand:
		d.ends = waitsFor(progress.Wait{Reason: progress.OpenCall, Until: e.Deadline}, k.now)
	case awaitTaker:
		d.ends = withTakers
	case returnCrash:
		d.ends = abortedBy(k.err)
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
