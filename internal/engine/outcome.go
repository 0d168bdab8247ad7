package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/progress"
)

// Status is how a try, a step, a frame or a whole run ended.
type Status int

// The statuses, and what each means in a [Result].
const (
	Succeeded Status = iota + 1 // Output is set; the caller stores it, which commits the last step
	Failed                      // Failure is set and committed
	Waiting                     // run again at Until
	Paused                      // run again after an answer, or at Until if that is set
	Parked                      // run again after a signal or a taker, or at Until if that is set. Only a Result has it; an outcome is Paused
	Undone                      // its undos have run; Failure is set if one began them
	Missing                     // this worker lacks a subgraph or node; Err says which
	Stopped                     // drained, cancelled or cut off from the store; Err says which
	// aborted fails the whole job, past every policy and handler on the way up. A Result has it as Failed.
	aborted
)

func (s Status) String() string {
	return [...]string{"none", "succeeded", "failed", "waiting", "paused", "parked", "undone", "missing", "stopped", "aborted"}[s]
}

// outcome is a status with its particulars. The zero outcome means that nothing has ended, and work goes on.
type outcome struct {
	status Status
	output json.RawMessage // Succeeded: of a frame or an effect
	until  time.Time       // Waiting, and Paused unless only an answer ends the pause
	down   bool            // Waiting and aborted: because a dependency is down
	wait   *record.Wait    // Waiting: what a task itself waits for, other than a sleep
	err    error           // Failed, Missing, Stopped and aborted: why
}

var (
	succeeded     = outcome{status: Succeeded}
	drained       = stoppedBy(errors.New("the worker is shutting down"))
	siblingFailed = stoppedBy(errors.New("another task of the step failed"))
	pastDeadline  = abortedBy(failure.New(failure.Expired, "the job's deadline passed"))
	errTryOver    = stoppedBy(errors.New("the try is over")).asError()
)

func failedWith(err error) outcome       { return outcome{status: Failed, err: err} }
func stoppedBy(err error) outcome        { return outcome{status: Stopped, err: err} }
func abortedBy(err error) outcome        { return outcome{status: aborted, err: err} }
func waitsUntil(until time.Time) outcome { return outcome{status: Waiting, until: until} }

// waitsFor is the outcome of a task that waits for a reason of its own.
func waitsFor(w progress.Wait, now time.Time) outcome {
	return outcome{status: Waiting, until: w.Until, wait: &record.Wait{Wait: w, Since: now}}
}

func missingNode(f *frame, node string) outcome {
	if f.graph.Inner {
		return unfit(f, fmt.Sprintf("on this worker, node %q has no tool %q", f.caller(), node))
	}
	return unfit(f, fmt.Sprintf("this worker has no node %q in graph %q", node, f.graph.Name))
}

// unfit is the outcome of a frame that this worker's graph cannot carry on.
func unfit(f *frame, problem string) outcome {
	own, _ := f.graph.Outline()
	return outcome{status: Missing, err: &Need{Graph: f.graph.Name, Version: f.graph.Version, Unfit: own, Outline: f.Cursor.Outline, problem: problem}}
}

func missingGraph(name string, version int) outcome {
	return outcome{status: Missing, err: MissingGraph(name, version)}
}

// Need is the error of a run that is Missing. It says what a worker must have to carry the job on.
type Need struct {
	Graph   string
	Version int // 0 for any
	// If this worker has that version in a form that does not fit, Unfit is the digest of its outline. Outline is that
	// of the form which the job knows, unless release 1 left the job.
	Unfit, Outline string

	problem string
}

func (n *Need) Error() string { return n.problem }

// MissingGraph is the error for a graph that a worker lacks. Version 0 means any.
func MissingGraph(name string, version int) error {
	problem := fmt.Sprintf("this worker has no version %d of graph %q", version, name)
	switch version {
	case 0:
		problem = fmt.Sprintf("this worker has no graph %q", name)
	case graph.Unclear:
		problem = fmt.Sprintf("the job is pinned to an old version, which does not say which version of graph %q it calls; add version: to the node that calls it", name)
	}
	return &Need{Graph: name, Version: version, problem: problem}
}

func (o outcome) ends() bool  { return o.status != 0 }
func (o outcome) waits() bool { return o.status == Waiting || o.status == Paused }

// interrupts reports whether the outcome is neither the success nor the failure of a node.
func (o outcome) interrupts() bool { return o.ends() && o.status != Succeeded && o.status != Failed }

// wakingBy ends a wait at t, if that is sooner. A zero t changes nothing.
func (o outcome) wakingBy(t time.Time) outcome {
	if o.waits() {
		o.until = clock.Earlier(o.until, t)
	}
	return o
}

// interrupt is an outcome on its way through a node's code or a context, which can carry only errors.
type interrupt struct{ outcome }

func (i *interrupt) DependencyDown() bool { return i.down }

func (i *interrupt) Error() string {
	switch i.status {
	case Paused:
		if i.err != nil {
			return i.err.Error()
		}
		return "paused for an answer or a signal"
	case Waiting:
		return "waiting until " + i.until.Format(time.RFC3339)
	default:
		return i.err.Error()
	}
}

// Unwrap lets a node see why it was stopped. It hides an abort's cause, which no code may take for its own failure.
func (i *interrupt) Unwrap() error {
	if i.status == Stopped {
		return i.err
	}
	return nil
}

// asError is the outcome as a node's code sees it. outcomeOf is its inverse.
func (o outcome) asError() error {
	if o.interrupts() {
		return &interrupt{o}
	}
	return o.err
}

func outcomeOf(err error) outcome {
	if err == nil {
		return succeeded
	}
	if i, ok := errors.AsType[*interrupt](err); ok {
		return i.outcome
	}
	return failedWith(err)
}

// cutOffBy returns why ctx ended, or the zero outcome if it has not.
func cutOffBy(ctx context.Context) outcome {
	if ctx.Err() == nil {
		return outcome{}
	}
	o := outcomeOf(context.Cause(ctx))
	if o.status == Failed {
		o.status = Stopped
	}
	return o
}
