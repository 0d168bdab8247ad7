package deadletter

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sethvargo/go-retry"

	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/jobs"
)

// Options apply to every change.
type Options struct {
	// By names the operator in each job's history.
	By string
	// Confirm, if set, gets the number of selected jobs before any is changed. Its error ends the call.
	Confirm func(selected int) error
	// Progress, if set, gets the summary so far about ten times a second, one call at a time.
	Progress func(Summary)
}

func (o Options) confirm(selected int) error {
	if o.Confirm == nil || selected == 0 {
		return nil
	}
	return o.Confirm(selected)
}

// Summary is what a change has done. It is valid beside an error too.
type Summary struct {
	Selected int `json:"selected"`
	// Done counts the jobs that this call replayed, resolved, discarded or erased.
	Done int `json:"done"`
	// Already counts those that another operator, or a call that was interrupted, had moved on.
	Already int `json:"already"`
	// Refused counts those that were left as they are. Refusals says why, for the first 100.
	Refused  int       `json:"refused"`
	Refusals []Refusal `json:"refusals,omitempty"`
	// Remaining counts those that the call has not come to.
	Remaining int `json:"remaining"`

	// Uncertain counts the discarded jobs that had a call which may have happened.
	Uncertain int `json:"uncertain,omitempty"`
	// Undoing counts the jobs that workers now undo, and discard after that.
	Undoing int `json:"undoing,omitempty"`
	// Results counts the results of business keys that were erased.
	Results int `json:"results,omitempty"`
	// Unsearched counts the jobs that an erasure by label could not judge: no worker has given them their graphs' labels yet.
	Unsearched int `json:"unsearched,omitempty"`

	// The rest is a replay's. Rollout is the id under which it is stored.
	Rollout string `json:"rollout,omitempty"`
	// These five add up to Done. Running includes the jobs that wait or are paused. Ended counts
	// those that were cancelled, or that had finished and expired before the rollout looked. Undone counts those that have finished their undos.
	Succeeded int `json:"succeeded"`
	Running   int `json:"running"`
	DiedAgain int `json:"died_again"`
	Ended     int `json:"ended,omitempty"`
	Undone    int `json:"undone,omitempty"`
	// Deaths has those of the first 10 that are still dead.
	Deaths []Entry `json:"deaths,omitempty"`
	// Canaries counts the jobs that must get further before more follow. Awaited has the first
	// few that have yet to get past the place where they died, each with what it waits for.
	Canaries int           `json:"canaries,omitempty"`
	Awaited  []jobs.Record `json:"awaited,omitempty"`
}

// Refusal is why one job was left as it is. Reason names the job.
type Refusal struct {
	ID     string `json:"id"`
	Reason string `json:"reason"`
}

const (
	keptRefusals = 100
	keptDeaths   = 10
	tick         = 100 * time.Millisecond
	// earlyPatience is how long after its death a job is given to be marked dead.
	earlyPatience = 5 * time.Second
)

// errAlready is what an action returns for an entry whose job had moved on.
var errAlready = errors.New("the job had moved on")

func refused(err error) bool {
	return errors.Is(err, jobs.ErrRefused) || errors.Is(err, jobs.ErrUnknown)
}

func withRefusal(list []Refusal, id string, reason error) []Refusal {
	if len(list) == keptRefusals {
		return list
	}
	return append(list, Refusal{ID: id, Reason: reason.Error()})
}

// action changes one job, which is current, orphaned or superseded. It is called
// again if it fails with store.ErrChanged.
type action func(ctx context.Context, l letter, j *store.Job, at standing) error

// change is one call of Resolve, Discard or Erase.
type change struct {
	*Client
	selection Selection
	options   Options
	undoes    *bool // whether a discard undoes its jobs; nil if nobody has said
	// stop ends the context under which further jobs are begun.
	stop context.CancelCauseFunc

	slots   chan struct{}
	running sync.WaitGroup

	mu      sync.Mutex
	summary Summary
}

func (c *Client) newChange(s Selection, o Options, selected int) *change {
	return &change{Client: c, selection: s, options: o, slots: make(chan struct{}, atOnce), summary: Summary{Selected: selected, Remaining: selected}}
}

// pinChange is pin for a selection whose jobs are to be changed.
func (c *Client) pinChange(ctx context.Context, s Selection) (Selection, error) {
	if s.empty() {
		return s, invalid("nothing is selected: give job ids, a filter, or all")
	}
	return c.pin(ctx, s)
}

// begin pins and counts the selection, and has it confirmed.
func (c *Client) begin(ctx context.Context, s Selection, o Options) (*change, error) {
	s, err := c.pinChange(ctx, s)
	if err != nil {
		return nil, err
	}
	selected := len(slices.Compact(slices.Sorted(slices.Values(s.IDs))))
	if len(s.IDs) == 0 {
		for _, err := range c.letters(ctx, s) {
			if selected++; err != nil {
				return nil, err
			}
		}
	}
	return c.newChange(s, o, selected), o.confirm(selected)
}

// applyToAll applies act to each selected job.
func (ch *change) applyToAll(ctx context.Context, act action) (Summary, error) {
	return ch.run(ctx, ch.letters(ctx, ch.selection), func(ctx context.Context, l letter) error { return ch.apply(ctx, l, act) })
}

// run works on some entries side by side, and counts what comes of each.
func (ch *change) run(ctx context.Context, letters iter.Seq2[letter, error], work func(context.Context, letter) error) (Summary, error) {
	ctx, ch.stop = context.WithCancelCause(ctx)
	defer ch.stop(nil)
	if ch.options.Progress != nil {
		defer every(tick, func() { ch.options.Progress(ch.snapshot()) })()
	}
	for l, err := range letters {
		if err = cmp.Or(ctx.Err(), err); err != nil {
			ch.stop(err)
			break
		}
		ch.slots <- struct{}{}
		ch.running.Go(func() {
			defer func() { <-ch.slots }()
			// A hand-over that has begun is finished, so an interrupt leaves nothing to the sweep.
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestLimit)
			defer cancel()
			ch.count(l, work(ctx, l))
		})
	}
	ch.running.Wait()
	if ctx.Err() != nil {
		return ch.snapshot(), context.Cause(ctx)
	}
	// Others have deleted the entries that the scan did not meet.
	ch.update(func(s *Summary) { s.Already, s.Remaining = s.Already+s.Remaining, 0 })
	return ch.snapshot(), nil
}

// every calls do at intervals, on a goroutine of its own, until stop is called.
func every(interval time.Duration, do func()) (stop func()) {
	ticker, stopped := time.NewTicker(interval), make(chan struct{})
	var loop sync.WaitGroup
	loop.Go(func() {
		for {
			select {
			case <-ticker.C:
				do()
			case <-stopped:
				return
			}
		}
	})
	return func() {
		ticker.Stop()
		close(stopped)
		loop.Wait()
	}
}

func (ch *change) update(edit func(*Summary)) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	edit(&ch.summary)
}

// snapshot's list is safe to share, since the summary only appends to it.
func (ch *change) snapshot() (s Summary) {
	ch.update(func(now *Summary) { s = *now })
	s.Refusals = slices.Clip(s.Refusals)
	return s
}

func (ch *change) count(l letter, err error) {
	ch.update(func(s *Summary) {
		switch {
		case err == nil:
			s.Done++
		case errors.Is(err, errAlready):
			s.Already++
		case refused(err):
			s.Refused++
			s.Refusals = withRefusal(s.Refusals, l.ID, err)
		default:
			ch.stop(err)
			return
		}
		s.Remaining--
	})
}

// apply reads the job and acts on it, again for as long as others change it in between.
func (c *Client) apply(ctx context.Context, l letter, act action) error {
	if l.absent != nil {
		return l.absent
	}
	return store.RetryChanged(ctx, func(ctx context.Context) error {
		j, at, err := c.awaitDeath(ctx, l)
		if err != nil {
			return err
		}
		if at == stale {
			return cmp.Or(c.complete(ctx, l, j), errAlready)
		}
		switch err = act(ctx, l, j, at); {
		case errors.Is(err, jetstream.ErrMsgNotFound):
			return errAlready
		case errors.Is(err, store.ErrNewer):
			return operator.Refuse("job %q: %v", l.ID, err)
		}
		return err
	})
}

// awaitDeath returns an entry's job once the entry is no longer early.
func (c *Client) awaitDeath(ctx context.Context, l letter) (j *store.Job, at standing, err error) {
	began := time.Now()
	err = retry.Do(ctx, retry.NewConstant(tick/5), func(ctx context.Context) (err error) {
		if j, err = c.load(ctx, l); err != nil {
			return err
		}
		if at = standingOf(l, j); at != early {
			return nil
		}
		err = operator.Refuse("job %q has failed, but no worker has marked it dead yet; try again when one has", l.ID)
		// The second bound spares a wait for each of many jobs whose worker died. The first distrusts that worker's clock.
		if waited := time.Since(began); waited > earlyPatience || waited > tick && time.Since(l.Died) > earlyPatience {
			return err
		}
		return retry.RetryableError(err)
	})
	return j, at, err
}

// complete takes the steps that an earlier replay or discard may have left undone. Each is safe to repeat.
func (c *Client) complete(ctx context.Context, l letter, j *store.Job) error {
	switch {
	case j.Final != nil:
	case j.Status == jobs.Queued:
		return c.wake(ctx, l, j)
	case j.Status == jobs.Discarded:
		err := c.close(ctx, l, j, store.Amendment{Move: store.Close})
		if !errors.Is(err, store.ErrChanged) {
			return err
		}
	}
	return c.delete(ctx, l)
}

func (c *Client) delete(ctx context.Context, l letter) error {
	if l.sequence == 0 {
		return nil
	}
	return c.handover.DeleteDead(ctx, l.sequence)
}
