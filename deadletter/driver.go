package deadletter

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/handover"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
)

const (
	// lookedAt is the most jobs of each kind that one round looks at.
	lookedAt = 1000
	// A rollout in which nothing has changed for idleTime rests, and holds no goroutine anywhere.
	idleTime    = 3 * time.Second
	longestRest = time.Minute
	renewEvery  = time.Second
	// abandonAfter ends a rollout whose last jobs sleep or are paused for longer than anybody would watch.
	abandonAfter = 7 * 24 * time.Hour
)

// CarryOn continues the rollouts that no other process is running, until ctx ends. Every worker and `cairn serve`
// calls it, so your program needs it only if none of those is running. It passes errors to report, and tries again.
func (c *Client) CarryOn(ctx context.Context, report func(error)) {
	var drivers sync.WaitGroup
	defer drivers.Wait()
	tell := func(err error) {
		if err != nil && ctx.Err() == nil && !errors.Is(err, store.ErrLost) {
			report(err)
		}
	}
	for clock.Sleep(ctx, handover.SweepEvery) == nil {
		ids, _ := c.handover.Store.DueRollouts(ctx) // the sweep reports an outage
		for _, id := range ids {
			lease, err := c.handover.Store.TakeRollout(ctx, id)
			if tell(err); err == nil {
				drivers.Go(func() { tell(c.drive(ctx, lease, true)) })
			}
		}
	}
}

// driver carries one rollout on, under its lease. What it holds in memory is all stored, or can be read again.
type driver struct {
	*Client
	lease     *store.RolloutLease
	rollout   *record.Rollout
	selection Selection
	targets   []record.Target
	marks     []record.Mark
	limiter   *rate.Limiter

	next int // no target before it is untouched
	// The jobs that are still running take turns to be looked at, those that hold the rollout up apart from the rest.
	retracing, passed []int
	unseen            int // how many of them have not been looked at since the last change

	changed map[int]bool // the parts with marks that are not stored yet
	saved   time.Time
	keeping sync.Mutex // guards rollout.Keep while jobs are handed over
}

// drive returns when the rollout has ended, ctx has, or the lease is lost. With mayRest, it also returns when there is nothing to do.
func (c *Client) drive(ctx context.Context, lease *store.RolloutLease, mayRest bool) error {
	d := &driver{Client: c, lease: lease, changed: map[int]bool{}, limiter: rate.NewLimiter(rate.Inf, 0)}
	if err := d.load(ctx); err != nil {
		return err
	}
	// What is stored last outlives ctx, so that the next driver can begin at once.
	last := func(write func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		return write(ctx)
	}
	for pause := time.Duration(0); ; {
		began := time.Now()
		moved, err := d.round(ctx)
		if trouble := d.rollout.Trouble; err != nil && ctx.Err() == nil {
			d.rollout.Trouble = record.Cut(err.Error(), record.MessageBytes)
		} else if trouble != "" {
			d.rollout.Trouble, d.saved = "", time.Time{}
		}
		quiet := time.Since(d.rollout.ChangedAt)
		switch idle := d.unseen <= 0 && room(d.rollout) == 0; {
		case errors.Is(err, store.ErrLost):
			return err
		case err == nil && idle && (len(d.retracing)+len(d.passed) == 0 || quiet > abandonAfter && stateOf(d.rollout) != Replaying):
			d.rollout.EndedAt, d.rollout.Awaited = time.Now().UTC(), nil
			return last(d.end)
		case err == nil && idle && mayRest && quiet > idleTime:
			return last(func(ctx context.Context) error { return lease.Rest(ctx, d.take(), min(quiet/10, longestRest)) })
		case moved:
			pause = tick / 20
		default:
			pause = min(max(2*pause, tick/10, time.Since(began)), 2*tick)
		}
		if d.rollout.Rate > 0 && room(d.rollout) > 0 {
			pause = min(pause, tick/5)
		}
		if err = cmp.Or(err, clock.Sleep(ctx, pause)); err != nil {
			return cmp.Or(err, last(func(ctx context.Context) error { return lease.Rest(ctx, d.take(), 0) }))
		}
	}
}

func (d *driver) load(ctx context.Context) (err error) {
	if d.rollout, err = d.readRollout(ctx, d.lease.ID); err != nil {
		return err
	}
	d.selection = describeRollout(d.rollout).Select
	if r := d.rollout.Rate; r > 0 {
		// A round can be late, and must make up for that. The first has nothing to make up for.
		spare := 1 + int(min(r/20, widestWindow))
		d.limiter = rate.NewLimiter(rate.Limit(r), 1+spare)
		d.limiter.AllowN(time.Now(), spare)
	}
	for part := 0; len(d.targets) < d.rollout.Jobs; part++ {
		targetsKey, marksKey := record.PartKeys(part)
		records, _, err := d.handover.Store.ReadRollout(ctx, d.lease.ID, targetsKey, marksKey)
		if err != nil {
			return err
		}
		targets, marks, err := records.Part(part)
		if d.targets, d.marks = append(d.targets, targets...), append(d.marks, marks...); err != nil {
			return err
		}
	}
	clear(d.rollout.Counts) // the marks decide
	for i, mark := range d.marks {
		d.rollout.Counts[mark]++
		if mark == record.Handing { // the last driver was cut off there
			if mark, err = d.markIfOurs(ctx, d.targets[i].ID, record.Untouched); err != nil {
				return err
			}
		}
		d.set(i, mark)
	}
	d.unseen = len(d.retracing) + len(d.passed)
	return nil
}

// round looks at some of the running jobs, and then hands over as many as there is room for.
func (d *driver) round(ctx context.Context) (moved bool, err error) {
	looked := slices.Concat(takeSome(&d.retracing), takeSome(&d.passed))
	d.unseen -= len(looked)
	err = d.each(looked, func(i int) (record.Mark, error) { return d.look(ctx, d.targets[i], d.marks[i]) })
	judge(d.rollout)
	if moved = len(d.changed) > 0; err != nil {
		return moved, err
	}
	var batch []int
	for free := room(d.rollout); len(batch) < free && d.limiter.Allow(); d.next++ {
		d.next += slices.Index(d.marks[d.next:], record.Untouched)
		batch = append(batch, d.next)
		d.set(d.next, record.Handing)
	}
	// The write also learns of a stop, so none is missed before a job goes.
	if err := d.save(ctx); err != nil || len(batch) == 0 {
		return moved, err
	}
	err = d.each(batch, func(i int) (record.Mark, error) {
		if d.rollout.StoppedBy != "" {
			return record.Untouched, nil
		}
		// A hand-over that has begun is finished, so an interrupt leaves nothing to the sweep.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestLimit)
		defer cancel()
		return d.handOver(ctx, d.targets[i])
	})
	judge(d.rollout)
	return true, cmp.Or(err, d.save(ctx))
}

func takeSome(queue *[]int) (some []int) {
	n := min(len(*queue), lookedAt)
	some, *queue = (*queue)[:n:n], (*queue)[n:]
	return some
}

// each works on some targets side by side, and gives them the marks that result. A refusal is no error.
func (d *driver) each(indexes []int, work func(int) (record.Mark, error)) (failed error) {
	marks, errs := make([]record.Mark, len(indexes)), make([]error, len(indexes))
	var all errgroup.Group
	all.SetLimit(atOnce)
	for n, i := range indexes {
		all.Go(func() error {
			marks[n], errs[n] = work(i)
			return nil
		})
	}
	_ = all.Wait() // errs has them
	for n, i := range indexes {
		switch r := d.rollout; {
		case refused(errs[n]):
			if marks[n] = record.Refused; len(r.Refusals) < keptRefusals {
				r.Refusals = append(r.Refusals, record.RefusedJob{ID: d.targets[i].ID, Reason: errs[n].Error()})
			}
		case errs[n] != nil:
			marks[n], failed = d.marks[i], cmp.Or(failed, errs[n])
		case marks[n] == record.DiedAgain && len(r.Deaths) < keptDeaths:
			r.Deaths = append(r.Deaths, d.targets[i].ID)
		}
		d.set(i, marks[n])
	}
	return failed
}

// set gives a target its mark, and puts it in line to be looked at if it is running.
func (d *driver) set(i int, mark record.Mark) {
	switch mark {
	case record.Retracing:
		d.retracing = append(d.retracing, i)
	case record.Passed:
		d.passed = append(d.passed, i)
	default:
	}
	if old := d.marks[i]; old != mark {
		d.rollout.Counts[old]--
		d.rollout.Counts[mark]++
		d.marks[i], d.changed[i/record.PartSize], d.rollout.ChangedAt = mark, true, time.Now().UTC()
	}
}

func (d *driver) save(ctx context.Context) error {
	if len(d.changed) == 0 && time.Since(d.saved) < renewEvery {
		return nil
	}
	if len(d.changed) > 0 {
		d.unseen = len(d.retracing) + len(d.passed)
	}
	b := d.take()
	stoppedBy, err := d.lease.Save(ctx, b)
	if err == nil {
		clear(d.changed)
	}
	if d.saved = time.Now(); stateOf(d.rollout) == Replaying {
		d.rollout.StoppedBy = stoppedBy
	}
	return err
}

// take returns what is not stored yet.
func (d *driver) take() (b record.Batch) {
	const named = 5
	r := d.rollout
	if r.Awaited = nil; r.EndedAt.IsZero() {
		for _, i := range slices.Sorted(slices.Values(d.retracing))[:min(len(d.retracing), named)] {
			r.Awaited = append(r.Awaited, d.targets[i].ID)
		}
	}
	if stateOf(r) != Replaying {
		r.Set, r.Merge = nil, nil
	}
	for part := range d.changed {
		b.Put = append(b.Put, record.MarksRecord(part, d.marks[part*record.PartSize:min((part+1)*record.PartSize, len(d.marks))]))
	}
	b.Put = append(b.Put, r.Record())
	return b
}

// end keeps the counts, and drops the list of jobs.
func (d *driver) end(ctx context.Context) error {
	clear(d.changed)
	b := d.take()
	for part := 0; part*record.PartSize < len(d.targets); part++ {
		targets, marks := record.PartKeys(part)
		b.Delete = append(b.Delete, targets, marks)
	}
	return d.lease.End(ctx, b, cmp.Or(d.rollout.Keep, defaultRetention))
}
