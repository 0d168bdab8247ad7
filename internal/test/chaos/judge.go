//go:build unix

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/handover"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/jobs"
)

// rule is a way to break a guarantee, as the report names it.
type rule string

const (
	lost      rule = "jobs lost"
	ranAgain  rule = "committed nodes run again"
	twoKeys   rule = "effects under two keys"
	sentTwice rule = "at-most-once effects sent twice"
	offRecord rule = "effects that are not on record"
	wrongEnd  rule = "jobs that ended wrongly"
	badRefund rule = "charges left standing, or refunded wrongly"
	badSignal rule = "signals lost, repeated or out of order"
	outOfLine rule = "jobs that ran beside or after a later one of their key"
	noRun     rule = "times of a schedule with no run"
	leftOver  rule = "messages left in the job stream"
	stalled   rule = "stalls"
	// stuckSlot is possible only on Redis Cluster.
	stuckSlot rule = "reshards that failed"
)

var rules = []rule{lost, ranAgain, twoKeys, sentTwice, offRecord, wrongEnd, badRefund, badSignal, outOfLine, noRun, leftOver, stalled}

type violation struct {
	rule   rule
	detail string
}

// verdict is what a run found.
type verdict struct {
	dealt map[fault]int
	took  time.Duration

	succeeded, inDoubt, cancelled, refunded int
	inLine, ticks, taken                    int
	// repeats are calls of a node that had not been committed, or that the provider had refused.
	calls, repeats, stragglers int
	violations                 []violation
}

// evidence is all that is known of one job.
type evidence struct {
	id      string
	calls   []call
	letters []record.DeadLetter
	record  jobs.Record
	// cancel says that an operator tried to cancel it.
	cancel bool
	// saga says that it has an undo and waits for signals. unread counts those that no wait took.
	saga   bool
	unread int
}

func (r *run) judge(ctx context.Context, v *verdict) error {
	letters, err := r.deadLetters(ctx)
	if err != nil {
		return err
	}
	records := make([]jobs.Record, r.jobs)
	var reads errgroup.Group
	reads.SetLimit(256)
	for job := range records {
		reads.Go(func() error {
			record, err := r.operator.Get(ctx, jobID(job))
			if errors.Is(err, jobs.ErrUnknown) {
				return nil
			}
			records[job] = jobs.Record{Status: record.Status, Output: record.Output, Effects: record.Effects}
			return err
		})
	}
	stream, err := r.operator.JS.Stream(ctx, r.operator.Namespace.JobsStream())
	if err := errors.Join(err, reads.Wait()); err != nil {
		return err
	}
	if left := stream.CachedInfo().State.Msgs; left > 0 {
		v.violations = append(v.violations, violation{leftOver, fmt.Sprint(left)})
	}
	unread := map[string]int{}
	for signal, err := range r.operator.Store.UnreadSignals(ctx, "") {
		if unread[signal.Key]++; err != nil {
			return err
		}
	}
	lines := map[string][]evidence{}
	for job, record := range records {
		e := evidence{jobID(job), r.provider.callsOf(job), letters[jobID(job)], record, r.cancels[job], isSaga(job), unread[jobID(job)]}
		if v.weigh(e, r.fleet.freezes); r.keyOf(job) != "" {
			lines[r.keyOf(job)] = append(lines[r.keyOf(job)], e)
		}
	}
	for _, line := range lines {
		v.weighLine(line, r.fleet.freezes)
	}
	v.violations = append(v.violations, r.found...)
	return nil
}

func (r *run) deadLetters(ctx context.Context) (map[string][]record.DeadLetter, error) {
	stream, err := r.operator.JS.Stream(ctx, r.operator.Namespace.DeadStream())
	if err != nil {
		return nil, err
	}
	letters := map[string][]record.DeadLetter{}
	for sequence := range stream.CachedInfo().State.LastSeq {
		msg, err := stream.GetMsg(ctx, sequence+1)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			continue // if its job needed it, that job counts as lost
		} else if err != nil {
			return nil, fmt.Errorf("dead letter %d: %w", sequence+1, err)
		}
		letter, err := handover.OpenDead(msg.Header)
		if err != nil {
			return nil, err
		}
		letters[letter.ID] = append(letters[letter.ID], letter)
	}
	return letters, nil
}

func (v *verdict) broke(r rule, e evidence) {
	detail := fmt.Sprintf("%s is %q;", e.id, e.record.Status)
	for _, letter := range e.letters {
		detail += fmt.Sprintf(" dead letter: %s;", letter.Failure.Message)
	}
	for _, c := range e.calls {
		detail += fmt.Sprintf("\n    %s %s %s key=%s after=%s", c.at.Format("15:04:05.000"), c.Worker, nodeNames[c.Node], c.Key, c.After)
	}
	v.violations = append(v.violations, violation{r, detail})
}

func (v *verdict) weigh(e evidence, freezes []freeze) {
	var first [refund + 1]*call
	furthest := 0
	for i, c := range e.calls {
		v.calls++
		// A node is called only once the one before it is committed.
		late := c.Node < furthest
		furthest = max(furthest, c.Node)
		if c.Key != "" && !slices.ContainsFunc(e.record.Effects, func(known jobs.Effect) bool { return known.Key == c.Key && known.State != jobs.StateRefused }) {
			v.broke(offRecord, e)
		}
		switch earlier := first[c.Node]; {
		case earlier == nil:
			first[c.Node] = &e.calls[i]
		case c.Key != earlier.Key:
			v.broke(twoKeys, e)
		case c.Node == notify:
			v.broke(sentTwice, e)
		case c.After != earlier.After: // two tries of the node before were both committed
			v.broke(ranAgain, e)
		case late && straggles(c, e.calls[:i], freezes):
			v.stragglers++
		case late:
			v.broke(ranAgain, e)
		default:
			v.repeats++
		}
	}
	v.weighEnd(e, [nodeCount]*call(first[:nodeCount]))
	v.weighSaga(e, first[charge], first[refund])
}

// weighSaga takes the first call of the charge and of its undo, either of which may be nil.
func (v *verdict) weighSaga(e evidence, charged, refunded *call) {
	switch owed := e.saga && charged != nil && e.record.Status == jobs.Cancelled; {
	case owed != (refunded != nil), owed && refunded.After != charged.Key:
		v.broke(badRefund, e)
	case owed:
		v.refunded++
	}
	var output order
	if e.saga && json.Unmarshal(e.record.Output, &output) == nil && (!slices.Equal(output.Heard, []int{1, 2}) || e.unread > 0) {
		v.broke(badSignal, e)
	}
}

func (v *verdict) weighEnd(e evidence, first [nodeCount]*call) {
	var output order
	switch {
	case len(e.letters) == 1 && e.letters[0].Failure.Class == failure.InDoubt && e.record.Status == jobs.Dead:
		v.inDoubt++
	case len(e.letters) > 0:
		v.broke(wrongEnd, e)
	case e.cancel && e.record.Status == jobs.Cancelled:
		v.cancelled++
	case slices.Contains(first[:], nil) || e.record.Status != jobs.Succeeded:
		v.broke(lost, e)
	case json.Unmarshal(e.record.Output, &output) != nil || len(output.Marks) != nodeCount ||
		!slices.Equal(output.Marks[:finish], []string{first[charge].After, first[notify].After, first[finish].After}):
		v.broke(wrongEnd, e)
	default:
		v.succeeded++
	}
}

// thawing is how long a worker gets, after a freeze, to send what it was about to.
const thawing = 3 * time.Second

// straggles reports whether c comes from a try that was under way when its worker
// froze. No lease can stop that one call. It must be the worker's first for the job since.
func straggles(c call, earlier []call, freezes []freeze) bool {
	return slices.ContainsFunc(freezes, func(f freeze) bool {
		sinceThaw := func(other call) bool { return other.Worker == f.worker && other.at.After(f.till) }
		return sinceThaw(c) && c.at.Before(f.till.Add(thawing)) && !slices.ContainsFunc(earlier, sinceThaw)
	})
}

func (v *verdict) count(r rule) (n int) {
	for _, found := range v.violations {
		if found.rule == r {
			n++
		}
	}
	return n
}

func (v *verdict) print(w io.Writer, p plan) {
	line := func(n int, what any) { fmt.Fprintf(w, "%8d  %s\n", n, what) }
	fmt.Fprintf(w, "seed %d, Redis %s, NATS %s, %d workers, lease %s, took %s\n\n",
		p.seed, p.redis, p.nats, p.workers, p.lease, v.took.Round(time.Second))
	for _, f := range slices.Compact(slices.Clone(p.deck)) {
		line(v.dealt[f], f)
	}
	fmt.Fprintln(w)
	line(p.jobs, "jobs")
	line(v.inLine, "of those, with an order key")
	line(v.succeeded, "succeeded")
	line(v.cancelled, "cancelled")
	line(v.refunded, "of those, sagas whose charge was refunded")
	line(v.inDoubt, "dead-lettered as in_doubt, with an at-most-once call cut off")
	line(v.ticks, "times of a schedule")
	line(v.calls, "calls")
	line(v.taken, "made by takers")
	line(v.repeats, "repeated before their node was committed")
	line(v.stragglers, "arrived late from a try that was frozen")
	fmt.Fprintln(w)
	for _, r := range rules {
		line(v.count(r), r)
	}
	if slices.Contains(p.deck, reshard) {
		line(v.count(stuckSlot), stuckSlot)
	}
	for _, found := range v.violations[:min(len(v.violations), 10)] {
		fmt.Fprintf(w, "\n%s: %s\n", found.rule, found.detail)
	}
}
