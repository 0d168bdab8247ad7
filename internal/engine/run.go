package engine

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/jsonx"
)

// Job is one job as its store holds it.
type Job struct {
	Namespace, ID string
	Input         []byte
	Records       Records // Run takes it over
	// Started is when the job could first run. Limits.Time counts from here, and
	// a replay grants the time from here to Deadline again.
	Started, Deadline time.Time
	// TakenOver is set when the last worker vanished, perhaps in mid-call.
	TakenOver bool
}

// Options are a run's surroundings. Only Store is required.
type Options struct {
	Store  Store
	Graphs Registry // where subgraphs are found
	Retry  failure.Policy
	Limits Limits
	Gate   Gate // without one, dependencies hold nothing back

	Now    func() time.Time
	Random func() float64
	// ShortWait is the longest wait that is slept through. A longer one ends the run as Waiting.
	ShortWait time.Duration
	// Drain, once closed, lets running tries finish and starts no more.
	Drain <-chan struct{}

	// Observe gets each event. It is called from many goroutines and must not block.
	Observe func(events.Event)
	// Around wraps each try, for logs and traces. Its second result gets the try's error.
	Around func(context.Context, *Try) (context.Context, func(error))
	// Abandoned gets +1 for a try that ignored its context, and -1 if it ever returns.
	Abandoned func(delta int)
	// AroundCall wraps each call that an effect makes. It must call call once.
	AroundCall func(e Entry, call func() (json.RawMessage, error)) (json.RawMessage, error)
	// Serial runs one task at a time, in declared order, which makes a test repeatable.
	Serial bool
}

// Status is how a call of Run ended.
type Status int

// The statuses.
const (
	Succeeded Status = iota + 1 // Output is set; the caller stores it, which commits the last step
	Failed                      // Failure is set and committed
	Waiting                     // run again at Until
	Paused                      // run again after an answer, or at Until if that is set
	Missing                     // this worker lacks a subgraph or node; Err says which
	Stopped                     // drained, cancelled or cut off from the store; Err says which
)

// Outcome is the result of Run.
type Outcome struct {
	Status  Status
	Output  json.RawMessage
	Failure *Failure
	Until   time.Time
	Err     error
	// State is the job's last merged state, or nil if the run did not get to read it.
	State *State
	// Records are as the run left them. Pending is history that no commit has carried yet.
	Records Records
	Pending Batch
}

type run struct {
	Options
	job   Job
	graph *Graph
	root  *frame
	// outer ends when the worker gives the job up. Commits use it, so that a
	// deadline or a sibling's failure never loses finished work.
	outer context.Context
	halt  context.CancelCauseFunc

	commitMu sync.Mutex // held across Store.Commit; taken before mu

	mu         sync.Mutex
	records    Records
	budget     budget
	budgetOwed bool             // it has changed, and the next commit stores it
	openItems  int              // in fan-outs that have not merged
	started    map[string]Entry // the effects with no known outcome
	questions  map[string]bool  // the keys of open questions
	history    history
	began      time.Time
}

// Run steps the graph from the job's records until it ends or has to wait.
// Cancelling ctx stops it and spends no attempt.
func Run(ctx context.Context, g *Graph, job Job, o Options) Outcome {
	if o.Now == nil {
		o.Now = time.Now
	}
	if o.Random == nil {
		o.Random = rand.Float64
	}
	if job.Records == nil {
		job.Records = Records{}
	}
	if job.Started.IsZero() {
		job.Started = o.Now()
	}
	o.Limits = g.Limits.Inherit(o.Limits.Inherit(DefaultLimits()))
	r := &run{Options: o, job: job, graph: g, records: job.Records, began: o.Now()}
	r.history.next = nextHistory(r.records)
	r.outer, r.halt = context.WithCancelCause(ctx)
	defer r.halt(errOver)

	output, err := r.execute()
	outcome := r.conclude(output, err)
	if r.root != nil {
		outcome.State = r.root.state
	}

	// An abandoned try may still record an effect; it gets a map of its own.
	r.mu.Lock()
	defer r.mu.Unlock()
	outcome.Records, r.records = r.records, Records{}
	r.history.flush(&outcome.Pending)
	return outcome
}

func (r *run) execute() (json.RawMessage, error) {
	root, err := r.open()
	if err != nil {
		return nil, err
	}
	r.root = root
	ctx, deadline := r.outer, r.deadline()
	if !deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, deadline.Sub(r.Now()), errDeadline)
		defer cancel()
	}
	output, err := root.run(ctx)
	if wait, ok := errors.AsType[*parked](err); ok && !deadline.IsZero() {
		wait.wakeBy(deadline)
	}
	if spent, ok := errors.AsType[*exhausted](err); ok {
		err = root.blame(spent.err)
	}
	return output, err
}

// open reads the records and carries out what operators have ordered since the last run.
func (r *run) open() (*frame, error) {
	orders, err := r.records.orders()
	if err != nil {
		return nil, err
	}
	if len(orders) == 0 {
		if f, err := r.records.Failure(); err != nil {
			return nil, err
		} else if f != nil {
			return nil, &committed{f}
		}
	}
	if err := r.index(); err != nil && !startsFresh(orders) {
		return nil, err
	}
	for _, order := range orders {
		if err := r.obey(order); err != nil {
			return nil, err
		}
	}
	return r.openRoot()
}

func (r *run) conclude(output json.RawMessage, err error) Outcome {
	if err == nil {
		return Outcome{Status: Succeeded, Output: output}
	}
	if r.outer.Err() != nil {
		return Outcome{Status: Stopped, Err: context.Cause(r.outer)}
	}
	if wait, ok := errors.AsType[*parked](err); ok {
		if wait.asked {
			return Outcome{Status: Paused, Until: wait.until}
		}
		return Outcome{Status: Waiting, Until: wait.until}
	}
	if _, ok := errors.AsType[*missing](err); ok {
		return Outcome{Status: Missing, Err: err}
	}
	if IsSignal(err) {
		return Outcome{Status: Stopped, Err: err}
	}
	if known, ok := errors.AsType[*committed](err); ok {
		return Outcome{Status: Failed, Failure: known.failure, Err: known.failure.err()}
	}
	f := r.failureOf(err)
	if f.Class == failure.Expired && r.uncertain("") {
		f.Uncertain = true
	}
	if doubt, ok := r.doubt(""); ok && f.Class != failure.InDoubt {
		f = r.failureOf(&failure.NodeError{Node: doubt.Node, Err: doubt.err(f.err())})
		f.Path, f.Uncertain = doubt.Path, true
	}
	if err := r.commit(r.failureBatch(f)); err != nil {
		return Outcome{Status: Stopped, Err: err}
	}
	return Outcome{Status: Failed, Failure: f, Err: f.err()}
}

// commit stores a batch, with any history and budget that are waiting for a ride.
func (r *run) commit(b Batch) error {
	r.commitMu.Lock()
	defer r.commitMu.Unlock()
	if r.outer.Err() != nil {
		return &stopped{context.Cause(r.outer)}
	}
	r.mu.Lock()
	r.history.flush(&b)
	if r.budgetOwed {
		r.budgetOwed = false
		b.put(keyBudget, jsonx.Must(r.budget))
	}
	r.mu.Unlock()
	if err := r.Store.Commit(r.outer, b); err != nil {
		return r.stop(err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.records.Apply(b)
	for _, key := range b.Delete {
		delete(r.questions, key)
	}
	return nil
}

// stop ends the run over an error from the store.
func (r *run) stop(err error) error {
	r.halt(err)
	return &stopped{err}
}

func (r *run) read(key string, into any) (bool, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.records.read(key, into)
}

func (r *run) has(key string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.records[key] != nil
}

// ready returns nil if a try or a call may start now.
func (r *run) ready(ctx context.Context) error {
	if r.draining() {
		return errDraining
	}
	if err := r.Store.Hold(r.outer); err != nil {
		return r.stop(err)
	}
	if deadline := r.deadline(); !deadline.IsZero() && !r.Now().Before(deadline) {
		return errDeadline
	}
	return interruption(ctx)
}

func (r *run) draining() bool {
	select {
	case <-r.Drain:
		return true
	default:
		return false
	}
}

// deadline is the earlier of the job's own and the graph's time limit, or zero.
func (r *run) deadline() time.Time {
	if r.job.Deadline.IsZero() && r.Limits.Time == 0 {
		return time.Time{}
	}
	r.mu.Lock()
	renewed := r.budget.Renewed
	r.mu.Unlock()
	from, deadline := r.job.Started, r.job.Deadline
	if !renewed.IsZero() {
		// A deadline that had passed before the job could start grants no time to renew.
		from, deadline = renewed, time.Time{}
		if granted := r.job.Deadline.Sub(r.job.Started); granted > 0 {
			deadline = renewed.Add(granted)
		}
	}
	if r.Limits.Time > 0 {
		deadline = earlier(deadline, from.Add(r.Limits.Time))
	}
	return deadline
}

// reserveRetry counts one retry against the job's budget, or returns why it
// cannot. The count is stored by the commit that schedules the retry.
func (r *run) reserveRetry(cause error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	limit := r.Limits.Retries
	if limit == 0 {
		limit = defaultRetries + retriesPerItem*(r.budget.Items+r.openItems)
	}
	if r.budget.Retries >= limit {
		message := "the job's budget of " + strconv.Itoa(limit) + " retries is spent"
		return &exhausted{&failure.Error{Class: failure.Expired, Message: message, Err: cause}}
	}
	r.budget.Retries++
	r.budgetOwed = true
	return nil
}

// earlier returns the earlier of two times, where zero means never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
