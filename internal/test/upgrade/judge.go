//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/cairn/cairn/jobs"
)

// rule is a way to break a guarantee, as the report names it.
type rule string

const (
	lost       rule = "jobs lost"
	twoKeys    rule = "effects under two keys"
	sentTwice  rule = "at-most-once calls sent twice"
	ranAgain   rule = "finished nodes run again"
	stuck      rule = "jobs stuck"
	wrongDeath rule = "jobs dead for no fault of their own or of the SIGKILL"
	wrongEnd   rule = "jobs with a wrong output"
	leftOver   rule = "streams with messages left over"
)

var rules = []rule{lost, twoKeys, sentTwice, ranAgain, stuck, wrongDeath, wrongEnd, leftOver}

type violation struct {
	rule   rule
	detail string
}

// evidence is all that is known of one job.
type evidence struct {
	job int
	enqueued
	calls []call
	// before and after are its records on either side of the replay.
	before, after jobs.Record
	unavailable   bool
}

// verdict is what a run found.
type verdict struct {
	took                                          time.Duration
	jobs, succeeded, calls, repeats, byBoth       int
	diedOld, diedNew, inDoubt, asked, askedInVain int
	delays                                        []*delays
	violations                                    []violation

	// After a rollback, stranded counts the jobs that the old workers did not finish, and refusals has the old commands that failed.
	stranded map[jobs.Status]int
	refusals []error
}

// delays is how much longer than their own waits the jobs of one stage took, from enqueue to their last call.
type delays struct {
	stage            string
	straight, waited []time.Duration
}

func (v *verdict) broke(r rule, e evidence) {
	detail := fmt.Sprintf("%s (%s) was %q before the replay, with the failure %+v, and is %q", jobID(e.job), kindOf(e.job), e.before.Status, e.before.Failure, e.after.Status)
	for _, c := range e.calls {
		detail += fmt.Sprintf("\n    %s %s %s key=%s after=%s: %d", c.at.Format("15:04:05.000"), c.worker, nodeNames[c.node], c.key, c.after, c.status)
	}
	v.violations = append(v.violations, violation{r, detail})
}

func (v *verdict) weigh(e evidence, killed kill) {
	v.jobs++
	if kindOf(e.job) == asks {
		v.asked++
	}
	if e.unavailable {
		v.askedInVain++
	}
	if slices.ContainsFunc(e.calls, func(c call) bool { return isOld(c.worker) != isOld(e.calls[0].worker) }) {
		v.byBoth++
	}
	v.weighCalls(e, killed)
	v.weighDeath(e, killed)
	v.weighEnd(e, killed)
}

func (v *verdict) weighCalls(e evidence, killed kill) {
	var last [len(nodeNames)]*call
	furthest := 0
	for i, c := range e.calls {
		v.calls++
		switch earlier := last[c.node]; {
		case earlier == nil:
		case c.key != earlier.key:
			v.broke(twoKeys, e)
		case c.node == notify:
			v.broke(sentTwice, e)
		// A node is called only once the one before it is committed. A drain lets a call finish, so only the SIGKILL excuses the repeat of a good one.
		case c.node < furthest, c.after != earlier.after, earlier.status == http.StatusOK && earlier.worker != killed.worker:
			v.broke(ranAgain, e)
		case earlier.status == http.StatusOK:
			v.repeats++
		}
		last[c.node], furthest = &e.calls[i], max(furthest, c.node)
	}
}

func (v *verdict) weighDeath(e evidence, killed kill) {
	if e.before.Status != jobs.Dead {
		return
	}
	// The notice's intent is stored by the worker that made the call before it, unless the job waited in between.
	kind, byKilled := kindOf(e.job), slices.ContainsFunc(e.calls, func(c call) bool { return c.worker == killed.worker })
	shipped := slices.IndexFunc(e.calls, func(c call) bool { return c.node == ship })
	switch {
	case isInDoubt(e.before) && e.at.Before(killed.at) && (byKilled || waits[kind] > 0) && e.before.EndedAt.After(killed.at):
		v.inDoubt++
	case kind != diesOpen && kind != diesRefused, shipped < 0, e.before.Failure.Node != nodeNames[ship], e.before.Failure.Status != e.calls[shipped].status:
		v.broke(wrongDeath, e)
	case isOld(e.calls[0].worker):
		v.diedOld++
	default:
		v.diedNew++
	}
}

func (v *verdict) weighEnd(e evidence, killed kill) {
	var output struct {
		Mark   string `json:"mark"`
		Answer *int   `json:"answer"`
	}
	// Each node must have been given the reply to the last call before it.
	mark, reached := "", 0
	for _, c := range e.calls {
		if c.node == reached && c.after == mark {
			reached++
		}
		if c.node == reached-1 {
			mark = c.replyMark
		}
	}
	switch {
	case e.after.Status == "":
		v.broke(lost, e)
	case !hasEnded(e.before), e.after.Status != jobs.Succeeded:
		v.broke(stuck, e)
	case json.Unmarshal(e.after.Output, &output) != nil, reached < len(nodeNames), output.Mark != mark,
		kindOf(e.job) == asks && (output.Answer == nil || *output.Answer != e.job):
		v.broke(wrongEnd, e)
	default:
		if v.succeeded++; e.before.Status == jobs.Succeeded {
			v.noteDelay(e, killed)
		}
	}
}

func (v *verdict) noteDelay(e evidence, killed kill) {
	stage, end, wait := e.stage, e.calls[len(e.calls)-1].at, waits[kindOf(e.job)]
	if e.at.Before(killed.at) && end.After(killed.at) {
		stage = "under way at the SIGKILL"
	}
	i := slices.IndexFunc(v.delays, func(d *delays) bool { return d.stage == stage })
	if i < 0 {
		i, v.delays = len(v.delays), append(v.delays, &delays{stage: stage})
	}
	if d, delay := v.delays[i], max(end.Sub(e.at)-wait, 0); wait == 0 {
		d.straight = append(d.straight, delay)
	} else {
		d.waited = append(d.waited, delay)
	}
}

func spread(d []time.Duration) string {
	if len(d) == 0 {
		return "0\t\t\t"
	}
	slices.Sort(d)
	return fmt.Sprintf("%d\t%.1fs\t%.1fs\t%.1fs", len(d), d[len(d)/2].Seconds(), d[len(d)*95/100].Seconds(), d[len(d)-1].Seconds())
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
	fmt.Fprintf(w, "%d workers, lease %s, %d jobs a second, took %s\n\n", p.workers, p.lease, p.rate, v.took.Round(time.Second))
	line(v.jobs, "jobs")
	line(v.succeeded, "succeeded, at once or after the replay")
	line(v.byBoth, "ran on both releases")
	line(v.diedOld, "began on the old release, died as planned, and were replayed")
	line(v.diedNew, "began on the new release, died as planned, and were replayed")
	line(v.inDoubt, "in_doubt, with an at-most-once call cut off by the SIGKILL; resolved and replayed")
	line(v.asked, "questions")
	line(v.askedInVain, "of those, whose answer got a 503 and was sent again")
	line(v.calls, "calls")
	line(v.repeats, "repeated after the SIGKILL, before their node was committed")
	fmt.Fprint(w, "\nFrom enqueue to the last call, less the job's own waits:\n\n")
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "enqueued with\tjobs with no wait\tmedian\t95%\tmost\tjobs that waited\tmedian\t95%\tmost\t")
	for _, d := range v.delays {
		fmt.Fprintf(table, "%s\t%s\t%s\t\n", d.stage, spread(d.straight), spread(d.waited))
	}
	_ = table.Flush() // as for the other lines
	if p.rollback {
		fmt.Fprintf(w, "\nEarlier jobs that had not ended %s after the rollback:\n", p.hold)
		for _, status := range slices.Sorted(maps.Keys(v.stranded)) {
			line(v.stranded[status], status)
		}
		for _, err := range v.refusals {
			fmt.Fprintf(w, "After the rollback, %.400v\n", err)
		}
	}
	fmt.Fprintln(w)
	for _, r := range rules {
		line(v.count(r), r)
	}
	for _, found := range v.violations[:min(len(v.violations), 10)] {
		fmt.Fprintf(w, "\n%s: %s\n", found.rule, found.detail)
	}
}
