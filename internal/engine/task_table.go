package engine

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/progress"
)

// What follows a try. Everything in this file is pure: task.go gathers the facts and acts.

type taskFacts uint32

const (
	tryWaits      taskFacts = 1 << iota // it sleeps, asks, or waits for a signal, a dependency or a business key
	trySettled                          // it ran for a job that is being undone, and another could settle no more of its calls
	tryStopped                          // the engine interrupted it for any other reason
	tryErred                            // it returned an error, panicked or ran out of time
	stepCutOff                          // the step's context has ended
	damaged                             // the error comes from a record that cannot be read
	callMayLand                         // it left a reconcilable call with no outcome
	effectDropped                       // a new build of the node has not come to an effect that the task had made
	inDoubt                             // one of the task's effects is in doubt
	misfit                              // its writes do not fit the state

	retryable   // the policy allows another try
	lastTry     // the node has ruled that out
	budgetSpent // the job has no retries left
	recoverable // the node turns the failure into writes
	tolerable   // the task is an item, and its fan-out can tolerate one more failure
	itemErred   // the writes of that tolerated item could not be made
	handled     // a handler takes the failure
)

type taskAction string

const (
	keepWaiting  taskAction = "store the wait; no attempt is spent"
	passOn       taskAction = "end the step for the same reason; no attempt is spent"
	giveWay      taskAction = "drop the error and run again later; no attempt is spent"
	abortJob     taskAction = "fail the job, past every policy and handler"
	awaitLanding taskAction = "wait for the call's deadline; the failure counts only if the call did not happen"
	spendAttempt taskAction = "spend an attempt"
	finishTask   taskAction = "the task is done"

	retryLater  taskAction = "store the attempt, and try again after the backoff"
	failTask    taskAction = "store the failure, and fail the step"
	recoverTask taskAction = "the task is done, with those writes"
	tolerate    taskAction = "the task is done, with the item's error writes"
	handOver    taskAction = "the task is done, and the handler runs next"
)

var afterTry = table[taskFacts, taskAction]{
	{when: trySettled, then: finishTask},
	{when: tryWaits, then: keepWaiting},
	{when: tryStopped, then: passOn},
	{when: tryErred | stepCutOff, then: giveWay},
	{when: tryErred | damaged, then: abortJob},
	{when: callMayLand, then: awaitLanding},
	{when: tryErred, then: spendAttempt},
	{when: inDoubt, then: spendAttempt},   // the node swallowed the effect's error
	{when: effectDropped, then: abortJob}, // a later node may make it again, under another key
	{when: misfit, then: spendAttempt},
	{then: finishTask},
}

// A failure that is tolerated or handled counts as done, so the step's other
// tasks run to their end, and the result does not depend on timing.
var afterAttempt = table[taskFacts, taskAction]{
	{when: retryable | budgetSpent, unless: lastTry, then: abortJob},
	{when: retryable, unless: lastTry, then: retryLater},
	{when: inDoubt, then: failTask},
	{when: recoverable, unless: lastTry, then: recoverTask},
	{when: tolerable | itemErred, then: failTask},
	{when: tolerable, then: tolerate},
	{when: handled, then: handOver},
	{then: failTask},
}

// tried is what a try leaves behind.
type tried struct {
	outcome
	began       time.Time // set only for a task beside others
	writes      []graph.Write
	choice      *record.Choice
	wake        time.Time       // of a sleep
	deadline    time.Time       // of a subgraph
	landsBy     time.Time       // the deadline of a reconcilable call with no outcome
	returned    []string        // see record.Task
	dropped     string          // the effect of the fact effectDropped
	last        bool            // see graph.Runtime's Last
	overran     bool            // see limitSettling
	left        json.RawMessage // see graph.Runtime's Leave
	reached     []string        // its effects, questions, waits, sleep and subgraph
	arguments   string          // see graph.Runtime's Describe
	lacksResult bool            // see its LacksResult
	bills       []graph.Bill
	storedBills int   // of those, in the job's usage
	effectError error // the last that an effect gave it
	// used has the dependency that it called last, if any.
	used *progress.Wait
	// usedEngine is set if it called on the engine, and so may have stored something.
	usedEngine bool
}

// standing is a task as it was before its try.
type standing struct {
	record     record.Task
	stored     bool
	alone      bool // it is its step's only task
	item       []byte
	errorBytes int
}

// ending is a try's end, and what else bears on it.
type ending struct {
	standing
	tried
	changes int            // the job's; see record.Budget
	cutOff  outcome        // why the step's context has ended, if it has
	doubt   *record.Effect // see the fact inDoubt
	misfit  error
	settled bool // see the fact trySettled
	// droppedErr is the failure for that fact, unless an operator has excused it.
	droppedErr error
}

// taskWrite is how a task's record is stored.
type taskWrite int

const (
	noWrite      taskWrite = iota
	writeWait              // as it is
	writeResult            // as progress
	writeFailure           // as progress, and with the task's open questions withdrawn
)

// decision is what to store about a task, and what becomes of it then.
type decision struct {
	action taskAction
	record record.Task
	write  taskWrite
	// next is for the step. With spendAttempt, it has the error to spend the attempt on.
	next    outcome
	history []events.Event
}

var errNeverSent = failure.New(failure.Transient, "the call did not reach the provider")

func (e *ending) facts() taskFacts {
	return fact(trySettled, e.settled) | fact(tryWaits, e.waits()) | fact(tryStopped, e.interrupts() && !e.waits()) | fact(tryErred, e.status == Failed) |
		fact(stepCutOff, e.cutOff.ends()) | fact(damaged, e.err != nil && record.IsDamage(e.err)) |
		fact(callMayLand, !e.landsBy.IsZero()) | fact(inDoubt, e.doubt != nil) | fact(misfit, e.misfit != nil) | fact(effectDropped, e.droppedErr != nil)
}

func decideTry(e *ending) decision {
	d := decision{action: afterTry.find(e.facts()), record: e.record, next: e.outcome}
	switch d.action {
	case keepWaiting:
		// A first record is stored too: it is how the next worker knows that the visit has begun.
		if !e.stored || !e.wake.Equal(e.record.Wake) || !e.deadline.Equal(e.record.Deadline) || e.wait.Outdates(e.record.Wait) {
			d.write = writeWait
		}
		d.record.Wake, d.record.Deadline, d.record.Wait, d.record.Rest = e.wake, e.deadline, e.wait, nil
		if e.status == Waiting && !e.alone {
			d.record.Rest = &record.Rest{Until: e.until, Since: e.began, Changes: e.changes}
		}
	case giveWay:
		d.next = e.cutOff
	case abortJob:
		d.next = abortedBy(cmp.Or(e.err, e.droppedErr))
	case awaitLanding:
		d.record.Deferred = &failureOf(cmp.Or(e.err, errNeverSent), e.errorBytes).Summary
		d.record.NotBefore, d.write, d.next = e.landsBy, writeWait, waitsUntil(e.landsBy)
		d.record.Wait = &record.Wait{Wait: progress.Wait{Reason: progress.OpenCall, Until: e.landsBy}}
	case spendAttempt:
		if e.err == nil && e.doubt != nil {
			d.next = failedWith(e.doubt.Doubt(nil))
		} else if e.err == nil {
			d.next = failedWith(e.misfit)
		}
	case finishTask:
		e.finish(&d, record.Task{Writes: e.writes, Choice: e.choice})
	}
	return d
}

// finish makes the task done, with the writes and the choice in result.
func (s *standing) finish(d *decision, result record.Task) {
	result.Done, result.Attempts, result.Item = true, d.record.Attempts, record.Checksum(s.item)
	d.record, d.next, d.write = result, succeeded, writeResult
	if s.alone {
		d.write = noWrite // the step's own commit stores it
	} else if result.Tolerated || result.Handled() {
		d.write = writeFailure
	}
}

// withAttempt returns the record of a task that has failed once more.
func withAttempt(t record.Task, now time.Time) record.Task {
	return record.Task{
		Round: t.Round, Wake: t.Wake, Restarts: t.Restarts,
		Attempts: t.Attempts + 1, FirstFailed: clock.Earlier(t.FirstFailed, now),
	}
}

// attempt is a failed try, with what the task's policy and graph have to say about it.
type attempt struct {
	standing // with the attempt counted
	facts    taskFacts
	node     string // the node's own name
	name     string // the task's, as events have it
	index    int    // of its item, or -1
	now      time.Time
	used     *progress.Wait // see tried

	err        error
	wait       time.Duration   // if retryable
	retryLimit int             // if budgetSpent
	cause      *record.Failure // what the task fails with, if there is no retry
	final      error           // the error in cause
	writes     []graph.Write   // if recoverable or tolerable
	itemError  outcome         // if itemErred
	handler    *record.Choice  // if handled
}

func (a *attempt) nodeError(err error) error {
	return &failure.NodeError{Node: a.node, Attempts: a.record.Attempts, Err: err}
}

func decideAttempt(a *attempt) decision {
	d := decision{action: afterAttempt.find(a.facts), record: a.record}
	switch d.action {
	case abortJob:
		d.next = abortedBy(a.nodeError(outOfRetries(a.retryLimit, a.err)))
		return d
	case retryLater:
		d.record.NotBefore = a.now.Add(a.wait)
		d.record.Restarts++
		d.write, d.next = writeFailure, waitsUntil(d.record.NotBefore)
		c := failure.Summarize(a.err)
		d.history = []events.Event{{
			Kind: events.Retry, Node: a.name, Attempt: a.record.Attempts,
			Class: c.Class, Wait: a.wait, Message: record.Cut(c.Message, record.MessageBytes),
		}}
		w := *cmp.Or(a.used, &progress.Wait{})
		w.Reason, w.Until, w.Attempt, w.Class, w.Message = progress.Retry, d.record.NotBefore, a.record.Attempts, c.Class, d.history[0].Message
		d.record.Wait = &record.Wait{Wait: w, Since: a.now}
		return d
	case recoverTask:
		a.finish(&d, record.Task{Writes: a.writes})
	case tolerate:
		a.finish(&d, record.Task{Tolerated: true, Writes: a.writes, Choice: a.handler})
	case handOver:
		a.finish(&d, record.Task{Choice: a.handler})
	case failTask:
		a.fail(&d)
	}
	d.history = []events.Event{a.cause.Event(events.NodeFailed, a.name)}
	return d
}

func (a *attempt) fail(d *decision) {
	cause := a.cause
	if a.itemError.interrupts() {
		d.next = a.itemError // cut off while making the item's writes, so the attempt is not stored
		return
	} else if a.itemError.ends() {
		a.final = a.itemError.err
	}
	if a.index >= 0 { // a handler's failure names no item, since it stands for all that failed
		cause = record.NewFailure(&failure.NodeError{Node: a.node, Index: &a.index, Attempts: a.record.Attempts, Err: a.final}, a.errorBytes)
		cause.Path, cause.Uncertain = a.cause.Path, a.cause.Uncertain
	}
	d.record.Failed, d.write, d.next = cause, writeFailure, failedWith(cause)
}
