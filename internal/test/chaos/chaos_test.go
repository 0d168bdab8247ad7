//go:build unix

package main

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/internal/test/topology"
	"github.com/cairn/cairn/jobs"
)

// unfenced makes the workers of this test binary take the fencing out of their scripts.
const unfenced = "CHAOS_TEST_UNFENCED"

func TestMain(m *testing.M) {
	playRole(func(client redis.UniversalClient) {
		if os.Getenv(unfenced) == "" {
			return
		}
		noFence := strings.NewReplacer("return holder == token and", "return true or", "results[i] = 'lost'", "results[i] = 'ok'")
		testenv.InterceptScripts(client, func(s testenv.Script) error { return s.Send(noFence.Replace(s.Source)) }, "create", "claim", "load", "sweep")
	})
	logging.Disable()
	m.Run()
}

func shortRun(t *testing.T, linger time.Duration) *verdict {
	return dealOnce(t, plan{redis: topology.Single, nats: topology.Single, deck: deckFor(topology.Single, topology.Single), jobs: 1100, linger: linger})
}

// dealOnce runs through a plan's deck once.
func dealOnce(t *testing.T, p plan) *verdict {
	testenv.Need(t, "redis-server")
	p.seed, p.faults, p.workers, p.lease, p.ordered = 1, len(p.deck), 3, time.Second, cmp.Or(p.ordered, usuallyOrdered)
	v, err := p.run(t.Context(), t.TempDir(), t.Output())
	if err != nil {
		t.Fatal(err)
	}
	v.print(t.Output(), p)
	return v
}

func TestAShortRunBreaksNoGuarantee(t *testing.T) {
	if v := shortRun(t, patience); len(v.violations) > 0 || v.succeeded == 0 || v.cancelled == 0 || v.refunded == 0 || v.inLine == 0 || v.ticks == 0 || v.taken == 0 || len(v.dealt) != 7 {
		t.Error("want every kind of fault, jobs that succeed, jobs that are cancelled and refunded, and no violation")
	}
}

func TestTwoThousandJobsOverFiftyKeysKeepTheirOrderThroughFailuresAndKills(t *testing.T) {
	v := dealOnce(t, plan{redis: topology.Single, nats: topology.Single, deck: slices.Repeat([]fault{killWorker}, 5), jobs: 2000, ordered: 1, linger: patience})
	if len(v.violations) > 0 || v.inLine != 2000 || v.succeeded < 1800 || v.repeats < 100 {
		t.Error("want every job in a line, calls that are repeated, and no violation")
	}
}

func TestTheJudgeKnowsABrokenLine(t *testing.T) {
	start := time.Now()
	job := func(status jobs.Status, worker string, times ...time.Duration) (e evidence) {
		for _, at := range times {
			e.calls = append(e.calls, call{Worker: worker, at: start.Add(at)})
		}
		e.record.Status = status
		return e
	}
	ran := func(times ...time.Duration) evidence { return job(jobs.Succeeded, "awake", times...) }
	for name, c := range map[string]struct {
		line []evidence
		want int
	}{
		"one after another":           {[]evidence{ran(1, 2), job(jobs.Cancelled, ""), ran(3, 4)}, 0},
		"side by side":                {[]evidence{ran(1, 3), ran(2, 4)}, 1},
		"the last came first":         {[]evidence{ran(3, 4), ran(5, 6), ran(1, 2)}, 2},
		"a straggler":                 {[]evidence{job(jobs.Succeeded, "thawed", 1, 9), ran(2, 3)}, 0},
		"a cancelled job that ran on": {[]evidence{job(jobs.Cancelled, "awake", 1, 3, 4), ran(2, 5)}, 1},
	} {
		var v verdict
		if v.weighLine(c.line, []freeze{{"thawed", start, start.Add(8)}}); v.count(outOfLine) != c.want {
			t.Errorf("%s: %v; want %d", name, v.violations, c.want)
		}
	}
}

func TestServerFaultsBreakNoGuarantee(t *testing.T) {
	for name, c := range map[string]struct {
		redis, nats topology.Mode
		kinds       int
	}{
		"Sentinel":     {topology.Sentinel, topology.Single, 5},
		"two clusters": {topology.Cluster, topology.Cluster, 8},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testenv.Need(t, "redis-cli")
			deck := slices.DeleteFunc(deckFor(c.redis, c.nats), func(f fault) bool { return !f.hitsServer() })
			v := dealOnce(t, plan{redis: c.redis, nats: c.nats, deck: deck, jobs: 300 * len(deck), linger: patience})
			if len(v.violations) > 0 || v.succeeded == 0 || len(v.dealt) != c.kinds {
				t.Error("want every kind of server fault, jobs that succeed, and no violation")
			}
		})
	}
}

func TestTheRunFailsWithoutFencing(t *testing.T) {
	t.Setenv(unfenced, "1")
	// Unfenced, some jobs may never end, so it waits only a little for them.
	if v := shortRun(t, 8*time.Second); v.count(ranAgain)+v.count(sentTwice) == 0 {
		t.Error("thawed workers went on unfenced, and the judge saw nothing")
	}
}

func TestTheJudgeKnowsEachViolation(t *testing.T) {
	now := time.Now()
	freezes := []freeze{{"thawed", now.Add(-time.Minute), now.Add(-time.Second)}}
	add := func(calls ...call) func(*evidence) {
		return func(e *evidence) { e.calls = append(e.calls, calls...) }
	}
	die := func(class failure.Class) func(*evidence) {
		return func(e *evidence) {
			e.record.Status, e.letters = jobs.Dead, []record.DeadLetter{{Failure: failure.Summary{Class: class}}}
		}
	}
	saga := func(status jobs.Status, heard string, unread int, calls ...call) func(*evidence) {
		return func(e *evidence) {
			e.saga, e.cancel, e.record.Status, e.unread, e.calls = true, true, status, unread, append(e.calls, calls...)
			if e.record.Output = nil; status == jobs.Succeeded {
				e.record.Output = []byte(`{"marks":["a","b","c","d"],"heard":` + heard + `}`)
			}
		}
	}
	straggler := call{Node: reserve, Worker: "thawed", at: now}
	for name, c := range map[string]struct {
		change func(*evidence)
		want   []rule
	}{
		"a last node that was cut off": {add(call{Node: finish, After: "c"}), nil},
		"in doubt":                     {die(failure.InDoubt), nil},
		"a straggler":                  {add(straggler), nil},
		"a straggler that goes on":     {add(straggler, straggler), []rule{ranAgain}},
		"a late call":                  {add(call{Node: reserve, at: now}), []rule{ranAgain}},
		"a fork":                       {add(call{Node: finish, After: "other"}), []rule{ranAgain}},
		"a second key":                 {add(call{Node: charge, Key: "other", After: "a"}), []rule{offRecord, twoKeys}},
		"a forgotten charge":           {func(e *evidence) { e.record.Effects[0].State = jobs.StateRefused }, []rule{offRecord}},
		"a cancel":                     {func(e *evidence) { e.cancel, e.record.Status = true, jobs.Cancelled }, nil},
		"a cancel by nobody":           {func(e *evidence) { e.record.Status = jobs.Cancelled }, []rule{lost}},
		"a saga":                       {saga(jobs.Succeeded, "[1,2]", 0), nil},
		"signals out of order":         {saga(jobs.Succeeded, "[2,1]", 0), []rule{badSignal}},
		"a signal stored twice":        {saga(jobs.Succeeded, "[1,2]", 1), []rule{badSignal}},
		"a refund":                     {saga(jobs.Cancelled, "", 0, call{Node: refund, After: "k"}), nil},
		"no refund":                    {saga(jobs.Cancelled, "", 0), []rule{badRefund}},
		"a refund of something else":   {saga(jobs.Cancelled, "", 0, call{Node: refund, After: "n"}), []rule{badRefund}},
		"a refund with no cancel":      {saga(jobs.Succeeded, "[1,2]", 0, call{Node: refund, After: "k"}), []rule{badRefund}},
		"a second notice":              {add(call{Node: notify, Key: "n", After: "b"}), []rule{sentTwice}},
		"a skipped node":               {func(e *evidence) { e.calls = e.calls[:finish] }, []rule{lost}},
		"no end":                       {func(e *evidence) { e.record.Status = jobs.Running }, []rule{lost}},
		"a spent attempt":              {die(failure.Transient), []rule{wrongEnd}},
		"another answer":               {func(e *evidence) { e.record.Output = []byte(`{"marks":["x","b","c","d"]}`) }, []rule{wrongEnd}},
	} {
		e := evidence{
			calls:  []call{{Node: reserve}, {Node: charge, Key: "k", After: "a"}, {Node: notify, Key: "n", After: "b"}, {Node: finish, After: "c"}},
			record: jobs.Record{Status: jobs.Succeeded, Output: []byte(`{"marks":["a","b","c","d"]}`)},
		}
		e.record.Effects = []jobs.Effect{{Key: "k", State: jobs.StateDone}, {Key: "n", State: jobs.StateUncertain}}
		c.change(&e)
		var v verdict
		v.weigh(e, freezes)
		if !slices.EqualFunc(v.violations, c.want, func(found violation, want rule) bool { return found.rule == want }) {
			t.Errorf("%s: %v; want %q", name, v.violations, c.want)
		}
	}
}
