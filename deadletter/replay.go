package deadletter

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/progress"
)

// ErrHalted means that a replay ended early: jobs died again, or an operator stopped it.
// The jobs that it had not come to are untouched.
var ErrHalted = errors.New("the replay was halted")

// ReplayOptions say how jobs are replayed. The zero value continues each from where it failed. It
// begins with five, and widens as they get past the place where they died. It halts if they die again instead.
type ReplayOptions struct {
	Options
	// Set overwrites fields of the state, and Merge goes through the graph's merge
	// rules. Both are JSON objects. The worker checks the edit, and a job whose
	// edit is bad dies again with its state unchanged. A job that has had the same
	// value merged into a field by an earlier replay does not get it again.
	Set, Merge json.RawMessage
	// Fresh begins again from the job's input under new keys, so effects that have
	// happened are repeated, unless they have a business key.
	Fresh bool
	// Canary replays this many jobs first, and waits until they have ended or paused.
	// The rest follow only if none of them died again.
	Canary int
	// Rate is in jobs a second. Default: no limit.
	Rate float64
	// HaltAfter halts the replay once this many jobs have died again, and no sooner. By default the limit
	// is five deaths, plus one for every two jobs that got past the place where they died, up to 100.
	HaltAfter int
	// AtOnce replays the jobs without waiting for any to get past the place where it died. Use it for jobs that sleep there for long.
	// It halts after 100 deaths, or 20 if they are more than half of those replayed.
	AtOnce bool
	// Detach returns as soon as the rollout is stored.
	Detach bool
}

// checked returns the options with their edits compact.
func (o ReplayOptions) checked() (ReplayOptions, error) {
	var errSet, errMerge error
	o.Set, errSet = operator.Argument("set", o.Set, jsonx.Object)
	o.Merge, errMerge = operator.Argument("merge", o.Merge, jsonx.Object)
	switch {
	case o.Canary < 0:
		return o, invalid("canary is %d; it cannot be negative", o.Canary)
	case o.HaltAfter < 0:
		return o, invalid("halt-after is %d; it cannot be negative", o.HaltAfter)
	case o.Rate < 0 || math.IsNaN(o.Rate) || math.IsInf(o.Rate, 0):
		return o, invalid("rate is %v; give a number of jobs a second", o.Rate)
	}
	return o, cmp.Or(errSet, errMerge)
}

func (o ReplayOptions) command() record.Command {
	return record.Command{Replay: true, Fresh: o.Fresh, Set: o.Set, Merge: o.Merge}
}

// Replay gives the selected jobs back to the workers, oldest first, with their
// attempts, budgets and deadlines renewed. Finished nodes and recorded effects do
// not run again, and no job is replayed twice.
//
// It stores a [Rollout], and follows that until all jobs are handed over and their outcomes are in or slow to come.
// It returns sooner if their queue is paused or has no worker, unless it waits for a Canary. The rollout
// goes on after it returns, and after ctx ends: only [Client.Stop] ends it.
//
// It refuses a job with an effect in doubt, and an edit beside a call with no known outcome,
// until the effect is resolved. It refuses a job whose checkpoint is missing unless the
// replay is fresh. It can fail with [ErrHalted].
func (c *Client) Replay(ctx context.Context, s Selection, o ReplayOptions) (Summary, error) {
	o, err := o.checked()
	if err == nil {
		s, err = c.pinChange(ctx, s)
	}
	if err != nil {
		return Summary{}, err
	}
	r, parts, err := c.plan(ctx, s, o)
	if err != nil || r.Counts[record.Untouched] == 0 {
		r.ID = ""
		return describeRollout(r).Summary, err
	} else if err := o.confirm(r.Jobs); err != nil {
		return Summary{}, err
	}
	r.StartedAt, r.ChangedAt = time.Now().UTC(), time.Now().UTC()
	lease, err := c.handover.Store.StartRollout(ctx, r.ID, append(parts, record.Batch{Put: []record.Record{r.Record()}}))
	switch {
	case err != nil:
		return Summary{}, err
	case o.Detach:
		_ = lease.Rest(ctx, record.Batch{}, 0) // or the lease runs out
		return describeRollout(r).Summary, nil
	}
	return c.follow(ctx, lease, r, o.Progress)
}

// plan returns a rollout for a pinned selection, and the records of its jobs.
func (c *Client) plan(ctx context.Context, s Selection, o ReplayOptions) (*record.Rollout, []record.Batch, error) {
	id, shown := make([]byte, groupIDLength/2), s
	_, _ = rand.Read(id) // which never fails
	shown.IDs, shown.Labels = s.IDs[:min(len(s.IDs), 5)], maps.Clone(s.Labels)
	for key := range shown.Labels {
		shown.Labels[key] = "…"
	}
	r := &record.Rollout{
		Format: record.Newest, ID: hex.EncodeToString(id), By: o.By, Counts: map[record.Mark]int{},
		Set: o.Set, Merge: o.Merge, Edits: o.command().Fields(), Fresh: o.Fresh, Canary: o.Canary, Rate: o.Rate, HaltAfter: o.HaltAfter, AtOnce: o.AtOnce,
	}
	var targets []record.Target
	var marks []record.Mark
	for l, err := range c.letters(ctx, s) {
		if err != nil {
			return &record.Rollout{}, nil, err
		}
		if s.Group != "" && l.absent == nil { // a group's id tells another operator nothing
			shown.Graph, shown.Node, shown.Class = l.Graph, record.AnyItem(l.Failure.Node), l.Failure.Class
		}
		mark := record.Untouched
		if l.absent != nil {
			if mark = record.Refused; len(r.Refusals) < keptRefusals {
				r.Refusals = append(r.Refusals, record.RefusedJob{ID: l.ID, Reason: l.absent.Error()})
			}
		}
		targets, marks = append(targets, record.Target{ID: l.ID, Sequence: l.sequence, Generation: l.Generation, Undoing: l.Undoing}), append(marks, mark)
		r.Jobs, r.Counts[mark] = r.Jobs+1, r.Counts[mark]+1
	}
	r.Select = jsonx.Must(shown)
	var parts []record.Batch
	for some := range slices.Chunk(targets, record.PartSize) {
		n := len(parts)
		parts = append(parts, record.Batch{Put: []record.Record{record.TargetsRecord(n, some), record.MarksRecord(n, marks[n*record.PartSize:][:len(some)])}})
	}
	return r, parts, nil
}

// follow drives a rollout, and reports on it from what is stored, so that it makes no difference if another takes it over.
func (c *Client) follow(ctx context.Context, lease *store.RolloutLease, r *record.Rollout, report func(Summary)) (Summary, error) {
	driving, stop := context.WithCancel(ctx)
	driven := make(chan error, 1)
	go func() { driven <- c.drive(driving, lease, false) }()
	shown, err := describeRollout(r), error(nil)
	for over := false; !over && err == nil; {
		if report != nil {
			report(shown.Summary)
		}
		pause := tick
		if len(shown.Awaited) > 0 { // they cost several requests each
			pause = 5 * tick
		}
		select {
		case err = <-driven:
			if driven = nil; errors.Is(err, store.ErrLost) {
				err = nil
			}
		case <-time.After(pause):
		}
		if err = cmp.Or(ctx.Err(), err); err == nil {
			shown, over, err = c.check(ctx, shown)
		}
	}
	if stop(); driven != nil {
		<-driven
	}
	// The driver's last write may have had news.
	final, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	if latest, _ := c.Rollout(final, r.ID); latest.Rollout != "" {
		shown = latest
	}
	switch {
	case err != nil && ctx.Err() != nil:
		err = context.Cause(ctx)
	case shown.State == Halted:
		err = worded{ErrHalted, fmt.Sprintf("%v: %s", ErrHalted, shown.Reason)}
	case shown.State == Stopped:
		err = worded{ErrHalted, "the replay was stopped " + shown.Reason}
	}
	return shown.Summary, err
}

// check reads a rollout again, and reports whether following it any longer would be of little use.
func (c *Client) check(ctx context.Context, last Rollout) (now Rollout, over bool, err error) {
	// How long the outcomes of the last jobs are waited for: of those that have got past their place, and of the others.
	const passedPatience, retracingPatience = 2 * time.Second, 10 * time.Second
	r, err := c.readRollout(ctx, last.Rollout)
	if err != nil {
		return last, false, err
	}
	now = describeRollout(r)
	quiet := time.Since(r.ChangedAt)
	if quiet > 3*tick { // only then is there something to explain
		if now, err = c.withJobs(ctx, r); err != nil {
			return last, false, err
		}
	}
	switch {
	case !r.EndedAt.IsZero():
		return now, true, nil
	case proving(r) && now.State != Halted && now.State != Stopped:
		return now, false, nil
	case len(now.Awaited) > 0 && !slices.ContainsFunc(now.Awaited, mayRun) && (now.State != Replaying || room(r) == 0):
		return now, true, nil
	case now.State == Replaying:
		return now, false, nil
	}
	return now, now.State == Stopped || quiet > retracingPatience || quiet > passedPatience && r.Counts[record.Retracing] == 0, nil
}

func mayRun(j jobs.Record) bool {
	return !slices.ContainsFunc(j.Waits, func(w progress.Wait) bool { return w.Reason == progress.QueuePaused || w.Reason == progress.NoWorker })
}
