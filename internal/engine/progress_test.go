package engine_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/progress"
)

// witness watches a job's tries and events, and never its records. It holds what operators are shown to what it saw.
type witness struct {
	t    *testing.T
	job  *job
	g    *graph.Graph
	seed uint64

	ran      map[string]progress.State // how each node's last visit ended, or Running until it has
	items    map[string]map[int]bool   // those of its last visit that succeeded
	lastTry  map[string]error          // by task
	excluded map[string]bool           // the nodes that were shown as not taken
	seen     map[string]int            // how often each state and reason was checked
}

func ownNode(task string) string {
	return strings.FieldsFunc(task, func(r rune) bool { return r == '/' || r == '[' })[0]
}

func (w *witness) observe(e events.Event) {
	if strings.Contains(e.Node, "/") {
		return
	}
	switch e.Kind {
	case events.FreshStart:
		w.ran, w.items, w.excluded = map[string]progress.State{}, map[string]map[int]bool{}, map[string]bool{}
	case events.NodeStarted:
		if w.ran[e.Node], w.items[e.Node] = progress.Running, map[int]bool{}; w.excluded[e.Node] {
			w.t.Errorf("seed %d: %s was shown as not taken, and then ran", w.seed, e.Node)
		}
	case events.NodeCompleted:
		w.ran[e.Node] = progress.Done
	case events.NodeFailed: // a tolerated item's is followed by the node's completion
		w.ran[ownNode(e.Node)] = progress.Failed
	}
}

func (w *witness) around(ctx context.Context, try *graph.Try) (context.Context, func(error)) {
	name, node := try.Node, ownNode(try.Node)
	if try.Index >= 0 {
		name += fmt.Sprintf("[%d]", try.Index)
	}
	return ctx, func(err error) {
		// A try that only finds its sleep or its question as they were has not ended the wait.
		if got := w.node(w.shown(jobs.Running, time.Time{}), node).State; got != progress.Running && !try.Routing && !graph.IsInterrupt(err) {
			w.t.Errorf("seed %d: %s is shown as %s during the try of %s", w.seed, node, got, name)
		}
		if w.lastTry[name] = err; err == nil && try.Index >= 0 && node == try.Node {
			w.items[node][try.Index] = true
		}
	}
}

func (w *witness) stored(status jobs.Status, due time.Time) *store.Job {
	return &store.Job{ID: "job", Status: status, Format: record.Newest, Input: w.job.Input, Records: w.job.store.Records(), Due: due}
}

func (w *witness) shown(status jobs.Status, due time.Time) jobs.Record {
	return w.stored(status, due).Inspect(new(w.g.Shape()), w.job.options.Clock.Now())
}

func (w *witness) node(r jobs.Record, name string) progress.Node {
	return r.Nodes[slices.IndexFunc(r.Nodes, func(n progress.Node) bool { return n.Name == name })]
}

// check holds a record to what ran. A node that has ended may be due again, or wait for its router.
func (w *witness) check(r jobs.Record, result engine.Result) {
	fail := func(format string, args ...any) {
		w.t.Helper()
		w.t.Errorf("seed %d, %s: %s\nnodes %+v\nwaits %+v\nran %v", w.seed, r.Status, fmt.Sprintf(format, args...), r.Nodes, r.Waits, w.ran)
	}
	ended := r.Status == jobs.Succeeded || r.Status == jobs.Cancelled
	for _, n := range r.Nodes {
		w.seen[string(n.State)]++
		ran, due := w.ran[n.Name], slices.Contains(r.Due, n.Name)
		waits := slices.ContainsFunc(r.Waits, func(wait progress.Wait) bool { return ownNode(wait.Node) == n.Name })
		blamed := result.Failure != nil && result.Failure.Node == n.Name
		ok := map[progress.State]bool{
			progress.Done:     ran == progress.Done && !blamed,
			progress.Failed:   ran == progress.Failed || blamed,
			progress.Waiting:  waits && !ended,
			progress.Paused:   slices.ContainsFunc(r.Questions, func(q jobs.Question) bool { return ownNode(strings.Split(q.Name, "#")[0]) == n.Name }),
			progress.Next:     due && r.Status == jobs.Dead && !blamed,
			progress.Stopped:  r.Status == jobs.Cancelled && ran != "",
			progress.NotYet:   ran == "" && !ended,
			progress.NotTaken: ran == "",
		}[n.State]
		if !ok {
			fail("%s is shown as %s", n.Name, n.State)
		}
		if w.excluded[n.Name] = w.excluded[n.Name] || n.State == progress.NotTaken && !ended; n.State != progress.Next && n.Items.Done != len(w.items[n.Name]) {
			fail("%s is shown with %+v, and %d items have succeeded", n.Name, n.Items, len(w.items[n.Name]))
		}
		if n.Items.Total > 0 {
			w.seen["items"]++
		}
	}
	soonest := time.Time{}
	for _, wait := range r.Waits {
		w.seen[string(wait.Reason)]++
		err := w.lastTry[wait.Node]
		if soonest = clock.Earlier(soonest, wait.Until); err == nil || wait.Reason == progress.Sleep != graph.IsInterrupt(err) && wait.Reason != progress.OpenCall {
			fail("%s is shown to wait for a %s, and its last try gave %v", wait.Node, wait.Reason, err)
		}
	}
	if r.Status == jobs.Waiting && !soonest.Equal(result.Until) {
		fail("the job wakes at %s, and its first wait is shown to end at %s", result.Until, soonest)
	}
}

// finished returns a job as it is read once its final record is stored.
func (w *witness) finished(final *store.Final, g *graph.Graph) jobs.Record {
	j, err := final.Stored("job")
	if err != nil {
		w.t.Fatal(err)
	}
	return j.Inspect(new(g.Shape()), time.Now())
}

func TestTheStatesThatAreShownAreThoseOfWhatRan(t *testing.T) {
	seen := map[string]int{}
	for seed := range uint64(5 * *seeds) {
		release := func(deploy *rand.Rand) *graph.Graph {
			happened := &ledger{times: map[string]int{}, receipts: map[string]string{}}
			g, err := graph.Build(generator{rand.New(rand.NewPCG(seed, 0)), happened, seed%2 == 1, false, deploy, false}.graph(0))
			if err != nil {
				t.Fatal(err)
			}
			return g
		}
		j, now := newJob(t, `{}`), time.Now().UTC()
		w := &witness{
			t: t, job: j, g: release(nil), seed: seed, seen: seen,
			ran: map[string]progress.State{}, items: map[string]map[int]bool{}, lastTry: map[string]error{}, excluded: map[string]bool{},
		}
		j.options.Observe, j.options.Around, j.options.Clock = w.observe, w.around, clock.Func(func() time.Time { return now })
		var earlier record.Batch // so that the history is soon cut
		record.Records{}.Note(&earlier, slices.Repeat([]events.Event{{Kind: events.TakenOver}}, int(seed%2*198))...)
		j.commit(earlier)
		result := j.runOnce(w.g)
		for ; result.Status == engine.Waiting || result.Status == engine.Paused; result = j.runOnce(w.g) {
			w.check(w.shown(map[engine.Status]jobs.Status{engine.Waiting: jobs.Waiting, engine.Paused: jobs.Paused}[result.Status], result.Until), result)
			w.check(w.finished(w.stored(jobs.Cancelled, now).Stopped(jobs.Cancelled, now), w.g), result)
			now = result.Until
		}
		if result.Status == engine.Failed {
			w.check(w.shown(jobs.Dead, now), result)
			continue
		}
		final := w.stored(jobs.Running, now).Succeeded(result.Output, result.Cursor, nil, now)
		before := w.finished(final, w.g)
		w.check(before, result)

		// After a deploy that renames nodes, each is shown under its new name if it says what it was, and otherwise as gone.
		renamed := release(rand.New(rand.NewPCG(seed, 2)))
		after := w.finished(final, renamed)
		for name := range w.ran {
			want := w.node(before, name)
			if n := renamed.Node(name); n != nil {
				want.Name = n.Name
			} else {
				want.Gone, seen["gone"] = true, seen["gone"]+1
			}
			if got := w.node(after, want.Name); !reflect.DeepEqual(got, want) {
				t.Errorf("seed %d: after the deploy, %s is shown as %+v, want %+v", seed, name, got, want)
			}
		}
		if before.HistoryCut {
			seen["cut"]++
		}
	}
	t.Log(seen)
	for _, kind := range strings.Fields("done failed waiting paused next stopped not_yet not_taken retry sleep items gone cut") {
		if seen[kind] == 0 {
			t.Errorf("no graph had a case of %q, so the test proves nothing about it", kind)
		}
	}
}
