package engine

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/base/redact"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
)

// A commit stops gathering at either size, so that no write waits long or holds the store up.
const (
	maxGathered      = 128
	maxGatheredBytes = 256 << 10
)

// run is what the loop and its tries share. What changes in it is atomic, so it needs no lock.
type run struct {
	Options
	job    Job // without its records
	graph  *graph.Graph
	began  time.Time
	digest atomic.Pointer[string] // see inputDigest
	// ctx ends when the worker gives the job up, or the store fails. Commits use it,
	// so that a deadline or a sibling's failure never loses finished work.
	ctx  context.Context
	halt context.CancelCauseFunc

	// mask hides the job's secret fields. It is nil until a graph with some is reached.
	mask atomic.Pointer[redact.Mask]

	inbox chan func(*loop)
	over  chan struct{} // closed once the loop takes no more messages
	// posting counts the messages that the loop has yet to take. Whoever clears suspended must call resume; see Start.
	posting   atomic.Int32
	suspended atomic.Bool
	resume    func()
}

// loop owns a job's records, and all its frames, steps and tasks. One goroutine
// at a time touches it, and it never waits for a node.
type loop struct {
	*run
	records record.Records
	journal record.Journal
	ledger  ledger
	first   bool // no earlier run has stored anything
	size    size // of all the job's records, with its input
	// released is when an operator last ended waits, once a task at rest has needed that.
	released *time.Time
	// questions has the keys of the open questions.
	questions map[string]bool
	// listening has the open waits for signals, by their records' keys.
	listening map[string]record.SignalWait
	// inherited has the keys of those that the run began with, by each visit and task that they lie in.
	inherited map[string][]string
	undos     int // the highest number of an undo, once a task has needed that

	budget        record.Budget
	budgetChanged bool      // the next commit stores it
	openItems     int       // in fan-outs that have not merged
	deadline      time.Time // the job's, or zero
	// releaseDeadline frees the deadline's timer, if there is one.
	releaseDeadline context.CancelFunc

	root            *frame          // the job's own, if it could be read
	ended           outcome         // the job's
	storedFailure   *record.Failure // that an earlier run committed
	stoppedSiblings bool            // see Result

	frames int // that are running
	// lone is the latest try that only the end of ctx can cut off, as most are. The loop
	// notices that end for it, which is cheaper than a registration with the context.
	lone *try
	// riders need no commit of their own, and must be stored no later than the next. records has them already.
	riders []record.Record
	// steps are those that the next commit keeps, and nextStep is 0 until the run has kept one.
	steps    []record.Record
	nextStep int

	// gathered is the next commit, and afterCommit what waits for it.
	gathered      record.Batch
	gatheredBytes int
	afterCommit   []func(error)
}

func newLoop(ctx context.Context, g *graph.Graph, job *Job, o *Options) *loop {
	if o.Random == nil {
		o.Random = rand.Float64
	}
	o.Limits = g.Limits.Inherit(o.Limits.Inherit(graph.DefaultLimits()))
	l := &loop{records: job.Records, journal: job.Records.Journal(), first: len(job.Records) == 0}
	if l.records == nil {
		l.records = record.Records{}
	}
	now := o.Clock.Now()
	job.Records, job.Started = nil, cmp.Or(job.Started, now)
	l.run = &run{Options: *o, job: *job, graph: g, began: now, inbox: make(chan func(*loop)), over: make(chan struct{})}
	l.weigh()
	l.mask.Store(l.records.Mask(nil, nil))
	l.learnSecrets(g, job.Input)
	l.ctx, l.halt = context.WithCancelCause(ctx)
	return l
}

// inputDigest is what the job's keys take from its input.
func (r *run) inputDigest() string {
	if !r.job.Format.KeysFollowInput() {
		return ""
	} else if r.digest.Load() == nil {
		r.digest.Store(new(jsonx.InputDigest(r.job.ID, r.job.Input)))
	}
	return *r.digest.Load()
}

func (l *loop) close() {
	if l.releaseDeadline != nil {
		l.releaseDeadline()
	}
	close(l.over)
	l.halt(errTryOver)
}

// index reads the budget, and finds the open effects and questions. It reads on
// past damage: a fresh replay ignores that, but not an effect in doubt.
func (l *loop) index() error {
	var errBudget error
	l.budget, errBudget = l.records.Budget()
	for _, key := range l.records.QuestionKeys() {
		l.openQuestion(key)
	}
	for _, w := range l.records.SignalWaits() {
		l.inheritWait(w)
	}
	if l.job.Format == 1 {
		l.ride(l.records.UncountedAskings()...)
	}
	effects, errEffects := l.records.Effects()
	for _, e := range effects {
		l.ledger.track(&e)
	}
	return cmp.Or(errEffects, errBudget)
}

// serve handles messages and commits their writes, until every frame has ended. It
// returns false if it has suspended the loop, which is then no longer this goroutine's.
func (l *loop) serve() (ended bool) {
	for l.frames > 0 || len(l.afterCommit) > 0 {
		if len(l.afterCommit) == 0 {
			if l.suspend() {
				return false
			}
			l.await()
			continue
		}
		l.gather()
		batch, waiting := l.gathered, l.afterCommit
		l.gathered, l.gatheredBytes, l.afterCommit = record.Batch{}, 0, nil
		err := l.commit(batch)
		for _, then := range waiting {
			then(err)
		}
	}
	return true
}

// suspend gives the goroutine up until the next message, unless the loop must watch a lone try.
func (l *loop) suspend() bool {
	if l.resume == nil || l.lone != nil {
		return false
	}
	r := l.run
	r.suspended.Store(true)
	// If a message is on its way, exactly one of its sender and this goroutine takes the loop.
	return r.posting.Load() == 0 || !r.suspended.CompareAndSwap(true, false)
}

// await handles the next message, or starts the lone try's watcher.
func (l *loop) await() {
	var stopped <-chan struct{}
	if l.lone != nil {
		stopped = l.ctx.Done()
	}
	select {
	case handle := <-l.inbox:
		l.posting.Add(-1)
		handle(l)
	case <-stopped:
		go l.lone.watch()
		l.lone = nil
	}
}

// gather handles the messages that are waiting already, so that their writes share the next commit.
func (l *loop) gather() {
	for n := 0; n < maxGathered && l.gatheredBytes < maxGatheredBytes; n++ {
		select {
		case handle := <-l.inbox:
			l.posting.Add(-1)
			handle(l)
		default:
			return
		}
	}
}

// write adds a batch to the next commit, and calls then after it. Until then, l.records lacks the batch.
func (l *loop) write(b record.Batch, then func(error)) {
	l.gatheredBytes += b.Size()
	l.gathered.Add(b)
	l.afterCommit = append(l.afterCommit, then)
}

// ride has the next commit store records, unless it has a word of its own on them.
func (l *loop) ride(records ...record.Record) {
	l.keep(record.Batch{Put: records})
	l.riders = append(l.riders, records...)
}

// addRiders moves the riders into b, with any history and budget that have changed.
func (l *loop) addRiders(b *record.Batch) {
	b.Underlay(l.riders)
	b.Put, l.riders, l.steps = append(b.Put, l.steps...), nil, nil
	l.journal.Flush(b)
	if l.budgetChanged {
		l.budgetChanged = false
		b.Put = append(b.Put, l.budget.Record())
	}
}

// commit stores a batch now. An error ends the run.
func (l *loop) commit(b record.Batch) error {
	if l.ctx.Err() != nil {
		return context.Cause(l.ctx)
	}
	l.addRiders(&b)
	l.trackQuestions(&b)
	if err := l.Store.Commit(l.ctx, b); err != nil {
		l.halt(err)
		return err
	}
	l.keep(b)
	return l.withdrawWaits(b.Delete)
}

// trackQuestions comes before the commit, since the batch must list them. If that fails, the run is over.
func (l *loop) trackQuestions(b *record.Batch) {
	for _, key := range b.Delete {
		delete(l.questions, key)
	}
	opens := false
	for _, put := range b.Put {
		if record.IsQuestion(put.Key) {
			l.openQuestion(put.Key)
			opens = true
		}
	}
	if opens {
		b.Put = append(b.Put, record.Asked(l.questions))
	}
}

func (l *loop) openQuestion(key string) {
	if l.questions == nil {
		l.questions = map[string]bool{}
	}
	l.questions[key] = true
}

// openUnder lists the open questions and waits for signals at or below path.
func (l *loop) openUnder(path string) []string {
	return l.openOf(func(task string) bool { return record.Under(task, path) })
}

func (l *loop) openOf(wanted func(task string) bool) []string {
	var keys []string
	for key := range l.questions {
		if wanted(record.AskedBy(key)) {
			keys = append(keys, key)
		}
	}
	for key, w := range l.listening {
		if wanted(w.Task()) {
			keys = append(keys, key)
		}
	}
	return keys
}

// note tells the observer, and keeps the event for the job's history.
func (l *loop) note(e events.Event) {
	if e.At.IsZero() {
		e.At = l.Clock.Now()
	}
	e.Message = l.mask.Load().Text(e.Message)
	l.journal.Add(e)
	l.emit(e)
}

// emit only tells the observer.
func (r *run) emit(e events.Event) {
	if r.Observe == nil {
		return
	}
	e.Job, e.Graph = r.job.ID, r.graph.Name
	if e.At.IsZero() {
		e.At = r.Clock.Now()
	}
	if m := r.mask.Load(); m != nil {
		e.Message, e.Data = m.Text(e.Message), m.JSON(e.Data)
	}
	r.Observe(e)
}

func (r *run) draining() bool {
	select {
	case <-r.Drain:
		return true
	default:
		return false
	}
}

// givenUp reports whether the run has stopped for good. One that was cancelled still waits for its calls.
func (r *run) givenUp() bool {
	return r.ctx.Err() != nil && !errors.Is(context.Cause(r.ctx), record.ErrCancelled)
}

// post has the loop call handle, and reports whether it was there to take it.
// The loop itself must never post.
func (r *run) post(handle func(*loop)) bool {
	if r.posting.Add(1); r.suspended.CompareAndSwap(true, false) {
		r.resume()
	}
	select {
	case r.inbox <- handle: // the loop is usually waiting, and this is cheaper than the select below
		return true
	default:
	}
	select {
	case r.inbox <- handle:
		return true
	case <-r.over:
		return false
	}
}

// request is post for a message that the loop answers, at once or later. It waits for the answer.
func (r *run) request(handle func(l *loop, reply func(outcome))) outcome {
	answer := make(chan outcome, 1)
	if !r.post(func(l *loop) { handle(l, func(o outcome) { answer <- o }) }) {
		return outcomeOf(errTryOver)
	}
	return <-answer
}

// onLoop has the loop call work, and waits for its error.
func (r *run) onLoop(work func(*loop) error) error {
	return r.request(func(l *loop, reply func(outcome)) { reply(outcomeOf(work(l))) }).asError()
}

// commitForTry has the loop commit a batch, and then call stored unless that is nil. Its error is an interrupt.
func (r *run) commitForTry(b record.Batch, stored func(*loop)) error {
	return r.request(func(l *loop, reply func(outcome)) {
		l.write(b, func(err error) {
			if err != nil {
				reply(stoppedBy(err))
				return
			}
			if stored != nil {
				stored(l)
			}
			reply(succeeded)
		})
	}).asError()
}

// haltOn ends the run if a try's own call to the store failed, and returns the interrupt for that.
func (r *run) haltOn(err error) error {
	if err == nil {
		return nil
	}
	r.halt(err)
	return stoppedBy(err).asError()
}
