package format

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cairn/cairn/checkpoints"
	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/sim"
	"github.com/cairn/cairn/internal/takers"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/schedules"
)

var scenes = []scene{inMidCall, waiting, signals, tasks, inMidUndo, line, shares, schedule, inMidTurn, ended, deadLetters, rollout}

// The outputs of the graphs.
const (
	sent   = "ship done, notify done"
	booked = "book done"
)

func sold(between ...string) string {
	return strings.Join(slices.Concat([]string{"charge done", "reserve done"}, between, []string{"ship done"}), ", ")
}

func work(s *stage) { s.work(0) }

var inMidCall = scene{
	name: "in-mid-call", graphs: []string{"parcel"}, faults: map[string]int{"keyed/ship": hangs, "at-most-once/notify": hangs},
	set: func(s *stage) {
		work(s)
		s.add("parcel", "keyed", `{}`)
		s.add("parcel", "at-most-once", `{}`)
		s.awaitCall("keyed/ship")
		s.awaitCall("at-most-once/notify")
	},
	goOn:      work,
	jobs:      map[string]fate{"keyed": {jobs.Running, jobs.Succeeded, sent}, "at-most-once": {jobs.Running, jobs.Dead, "in_doubt in notify"}},
	callsLeft: []string{"keyed/ship", "keyed/notify"},
}

func (s *stage) awaitQuestion(name string) {
	testenv.Eventually(s.t, "the question "+name, func() bool { return slices.Contains(s.show("asking").Questions, name+": Ship it?") })
}

var waiting = scene{
	name: "waiting", graphs: []string{"sale", "parcel"}, faults: map[string]int{"retrying/ship": 503},
	set: func(s *stage) {
		work(s)
		s.sell("retrying", "", jobs.Label("channel", "web"))
		s.sell("sleeping", "sleep")
		s.sell("asking", "ask")
		s.add("parcel", "delayed", `{}`, jobs.Delay(40*time.Minute))
		s.await("asking", jobs.Paused)
		must(s.client.Resume(s.ctx, "asking", "approve", "later"))
		s.awaitQuestion("approve#2")
	},
	goOn: func(s *stage) {
		work(s)
		s.await("retrying", jobs.Succeeded)
		if _, err := s.client.Resume(s.ctx, "asking", "approve", "later"); !errors.Is(err, jobs.ErrRefused) {
			s.t.Errorf("the first answer, sent again, gave %v; want a refusal", err)
		}
		must(s.client.Resume(s.ctx, "asking", "approve#2", "later"))
		s.awaitQuestion("approve#3")
		must(s.client.Resume(s.ctx, "asking", "approve#3", "yes"))
	},
	jobs: map[string]fate{
		"retrying": {jobs.Waiting, jobs.Succeeded, sold()}, "sleeping": {jobs.Waiting, jobs.Succeeded, sold()},
		"asking": {jobs.Paused, jobs.Succeeded, sold("later", "later", "yes")}, "delayed": {jobs.Waiting, jobs.Succeeded, sent},
	},
	callsLeft: []string{"retrying/ship", "sleeping/ship", "asking/ship", "delayed/ship", "delayed/notify"},
}

func (s *stage) pay(key string) {
	must(s.client.Signal(s.ctx, jobs.Signal{Name: "paid", Key: key, Data: "paid for " + key, ID: "payment " + key}))
}

var signals = scene{
	name: "signals", graphs: []string{"sale", "parcel"},
	set: func(s *stage) {
		stop := s.work(0)
		s.sell("unpaid", "wait")
		s.sell("in-the-stream", "wait")
		s.await("unpaid", jobs.Waiting)
		s.await("in-the-stream", jobs.Waiting)
		s.pay("unread")
		testenv.Eventually(s.t, "the signal to be in its mailbox", func() bool {
			return must(s.js.Stream(s.ctx, namespace.SignalsStream())).CachedInfo().State.Msgs == 0
		})
		stop()
		s.pay("in-the-stream")
	},
	goOn: func(s *stage) {
		work(s)
		s.sell("unread", "wait")
		s.pay("unpaid")
	},
	jobs: map[string]fate{
		"unpaid": {jobs.Waiting, jobs.Succeeded, sold("paid for unpaid")}, "in-the-stream": {jobs.Waiting, jobs.Succeeded, sold("paid for in-the-stream")},
		"unread": {"", jobs.Succeeded, sold("paid for unread")},
	},
	callsLeft: []string{"unpaid/ship", "in-the-stream/ship", `unread/charge {"card":"tok_4242"}`, "unread/reserve", "unread/ship"},
}

func (s *stage) takeTask() takers.Item {
	var got takers.Items
	s.asTaker("take", takers.TakeRequest{Name: "pack", Max: new(1), Wait: new("20s")}, &got)
	if len(got.Items) != 1 {
		s.t.Fatal("no task was on offer")
	}
	return got.Items[0]
}

var tasks = scene{
	name: "tasks", graphs: []string{"sale", "parcel"},
	set: func(s *stage) {
		work(s)
		s.sell("taken", "task")
		s.held["token"] = s.takeTask().Token
		s.sell("offered", "task")
	},
	goOn: func(s *stage) {
		effects := s.show("offered").Effects
		work(s)
		s.asTaker("finish", takers.FinishRequest{Token: s.held["token"], Result: json.RawMessage(`"packed before"`)}, new(struct{}))
		task := s.takeTask()
		if !slices.Contains(effects, "pack keyed "+task.Key+" uncertain") || string(task.Input) != `{"for":"c-7"}` {
			s.t.Errorf("the task has the key %s and the input %s, and its job had the effects %q", task.Key, task.Input, effects)
		}
		s.asTaker("finish", takers.FinishRequest{Token: task.Token, Result: json.RawMessage(`"packed after"`)}, new(struct{}))
	},
	jobs:      map[string]fate{"taken": {jobs.Waiting, jobs.Succeeded, sold("packed before")}, "offered": {jobs.Waiting, jobs.Succeeded, sold("packed after")}},
	callsLeft: []string{"taken/ship", "offered/ship"},
}

var inMidUndo = scene{
	name: "in-mid-undo", graphs: []string{"sale", "parcel"}, faults: map[string]int{"cancelled/refund": hangs, "declined/ship": 400, "declined/release": 503},
	set: func(s *stage) {
		work(s)
		s.sell("cancelled", "ask")
		s.sell("declined", "")
		s.await("cancelled", jobs.Paused)
		must(s.client.Cancel(s.ctx, "cancelled"))
		s.awaitCall("cancelled/refund")
	},
	goOn:      work,
	jobs:      map[string]fate{"cancelled": {jobs.Running, jobs.Cancelled, ""}, "declined": {jobs.Waiting, jobs.Undone, "invalid in ship"}},
	callsLeft: []string{"cancelled/refund charge done", "declined/release reserve done", "declined/refund charge done"},
}

// wantOrder fails the test unless the provider has had these calls in this order, among any others.
func (s *stage) wantOrder(want ...string) {
	s.t.Helper()
	for _, name := range want {
		s.awaitCall(name)
	}
	calls, _ := s.shop.seen()
	if got := slices.DeleteFunc(calls, func(call string) bool { return !slices.Contains(want, call) }); !slices.Equal(got, want) {
		s.t.Errorf("the calls came as %q, want %q", got, want)
	}
}

var line = scene{
	name: "line", graphs: []string{"ledger"}, faults: map[string]int{"first/book": 503},
	set: func(s *stage) {
		work(s)
		for _, id := range []string{"first", "second", "third"} {
			s.add("ledger", id, `{"account": "a-1"}`)
		}
		s.add("ledger", "elsewhere", `{"account": "a-2"}`)
		s.await("elsewhere", jobs.Succeeded)
		s.awaitCall("first/book")
	},
	goOn: func(s *stage) {
		s.add("ledger", "newcomer", `{"account": "a-1"}`)
		work(s)
		s.wantOrder("first/book", "second/book", "third/book", "newcomer/book")
	},
	jobs: map[string]fate{
		"first": {jobs.Waiting, jobs.Succeeded, booked}, "second": {jobs.Waiting, jobs.Succeeded, booked},
		"third": {jobs.Waiting, jobs.Succeeded, booked}, "newcomer": {"", jobs.Succeeded, booked},
	},
	callsLeft: []string{"first/book", "second/book", "third/book", "newcomer/book"},
}

var shares = scene{
	name: "tenants-and-priorities", graphs: []string{"shared", "parcel"}, faults: map[string]int{"big-1/book": hangs},
	set: func(s *stage) {
		s.work(1)
		s.add("shared", "big-1", `{"company": "big"}`)
		s.awaitCall("big-1/book")
		s.add("shared", "big-2", `{"company": "big"}`)
		s.add("shared", "big-3", `{"company": "big"}`)
		s.add("shared", "small", `{"company": "small"}`)
		s.add("shared", "urgent", `{"company": "small"}`, jobs.Priority(jobs.High))
		s.await("small", jobs.Waiting)
		s.await("urgent", jobs.Waiting)
		s.add("parcel", "low", `{}`, jobs.Priority(jobs.Low), jobs.Label("channel", "web"))
	},
	goOn: func(s *stage) {
		s.work(1)
		s.wantOrder("small/book", "big-3/book")
		if s.await("low", jobs.Succeeded).Priority != jobs.Low || !slices.Equal(s.find(checkpoints.Query{Labels: map[string]string{"channel": "web"}}), []string{"low"}) {
			s.t.Errorf("the job that was in NATS has become %+v", s.show("low"))
		}
	},
	jobs: map[string]fate{
		"big-1": {jobs.Running, jobs.Succeeded, booked}, "big-2": {jobs.Waiting, jobs.Succeeded, booked}, "big-3": {jobs.Waiting, jobs.Succeeded, booked},
		"small": {jobs.Waiting, jobs.Succeeded, booked}, "urgent": {jobs.Waiting, jobs.Succeeded, booked}, "low": {"", jobs.Succeeded, sent},
	},
	callsLeft: []string{"big-1/book", "big-2/book", "big-3/book", "small/book", "urgent/book", "low/ship", "low/notify"},
}

// A run's id has its time, which must not move with the sample's age. So the sample's one run is a backfill's.
const backfilled = "monthly@2020-01-31T23:30:00Z"

var schedule = scene{
	name: "schedules", graphs: []string{"report"}, faults: map[string]int{backfilled + "/book": 503},
	set: func(s *stage) {
		work(s)
		must(s.schedules.Create(s.ctx, schedules.Schedule{Name: "monthly", Graph: "report", Cron: "30 0 1 * *", Zone: "Europe/Berlin", Input: map[string]string{"part": "month"}}))
		must(s.schedules.Backfill(s.ctx, "monthly", schedules.Backfill{From: time.Date(2020, 1, 15, 0, 0, 0, 0, time.UTC), To: time.Date(2020, 2, 15, 0, 0, 0, 0, time.UTC)}))
		s.awaitCall(backfilled + "/book")
		must(s.schedules.Pause(s.ctx, "monthly", "operator"))
		testenv.Eventually(s.t, "the graph's schedule", func() bool { _, err := s.schedules.Get(s.ctx, "report/often"); return err == nil })
	},
	goOn: func(s *stage) {
		var got []string
		for info, err := range s.schedules.List(s.ctx, schedules.Query{}) {
			info = must(s.schedules.Get(s.ctx, must(info, err).Name))
			got = append(got, fmt.Sprint(info.Name, " ", info.Status, " ", info.Cron, info.Every, " ", info.Zone, " ", len(info.Runs)))
		}
		if want := []string{`monthly paused 30 0 1 * * Europe/Berlin 1`, `report/often active 40m  0`}; !slices.Equal(got, want) {
			s.t.Errorf("the schedules are %q, want %q", got, want)
		}
		work(s)
		testenv.Eventually(s.t, "the graph's schedule to catch up", func() bool {
			calls, _ := s.shop.seen()
			return slices.ContainsFunc(calls, func(call string) bool {
				return strings.HasPrefix(call, "report/often@") && strings.HasSuffix(call, "/book all")
			})
		})
		testenv.Eventually(s.t, "the schedule to learn of its run's end", func() bool { return must(s.schedules.Get(s.ctx, "monthly")).Runs[0].Status == "succeeded" })
		must(s.schedules.Backfill(s.ctx, "monthly", schedules.Backfill{From: time.Date(2020, 1, 15, 0, 0, 0, 0, time.UTC), To: time.Date(2020, 3, 15, 0, 0, 0, 0, time.UTC)}))
	},
	jobs:       map[string]fate{backfilled: {jobs.Waiting, jobs.Succeeded, booked}, "monthly@2020-02-29T23:30:00Z": {"", jobs.Succeeded, booked}},
	callsLeft:  []string{backfilled + "/book month", "monthly@2020-02-29T23:30:00Z/book month"},
	byTheClock: "report/often@",
}

var inMidTurn = scene{
	name: "agent-in-mid-turn", graphs: []string{"support"}, faults: map[string]int{"agent/refund": hangs},
	set: func(s *stage) {
		work(s)
		s.add("support", "agent", `{}`)
		s.awaitCall("agent/refund")
	},
	goOn:      work,
	jobs:      map[string]fate{"agent": {jobs.Running, jobs.Succeeded, "find done, refund done, 30 tokens"}},
	callsLeft: []string{"agent/refund", "agent/model"},
}

var ended = scene{
	name: "ended", graphs: []string{"sale", "parcel", "rebuild"}, faults: map[string]int{"undone/ship": 400, "discarded/ship": 401, "busy/book": 503},
	set: func(s *stage) {
		work(s)
		s.sell("parent", "enqueue")
		s.sell("undone", "")
		s.sell("cancelled", "ask")
		s.add("parcel", "discarded", `{}`)
		s.add("rebuild", "busy", `{"account": "a-1"}`)
		s.add("rebuild", "skipped", `{"account": "a-1"}`)
		s.await("cancelled", jobs.Paused)
		must(s.client.Cancel(s.ctx, "cancelled"))
		s.await("discarded", jobs.Dead)
		must(s.letters.Discard(s.ctx, deadletter.Selection{IDs: []string{"discarded"}}, deadletter.Options{}))
		s.awaitCall("busy/book")
	},
	goOn: func(s *stage) { // their ids are taken, so nothing may run
		s.sell("parent", "enqueue")
		s.sell("undone", "")
		s.sell("cancelled", "ask")
		s.add("parcel", "discarded", `{}`)
		s.add("rebuild", "skipped", `{"account": "a-1"}`)
		work(s)
	},
	jobs: map[string]fate{
		"parent": {jobs.Succeeded, jobs.Succeeded, sold()}, "child": {jobs.Succeeded, jobs.Succeeded, sent},
		"undone": {jobs.Undone, jobs.Undone, "invalid in ship"}, "cancelled": {jobs.Cancelled, jobs.Cancelled, ""},
		"discarded": {jobs.Discarded, jobs.Discarded, "auth in ship"}, "skipped": {jobs.Skipped, jobs.Skipped, ""}, "busy": {jobs.Waiting, jobs.Succeeded, booked},
	},
	callsLeft: []string{"busy/book"},
}

var deadLetters = scene{
	name: "dead-letters", graphs: []string{"sale", "parcel"}, faults: map[string]int{"replayed/ship": 401, "discarded/ship": 401},
	set: func(s *stage) {
		work(s)
		s.sell("replayed", "")
		s.sell("discarded", "")
		s.await("replayed", jobs.Dead)
		s.await("discarded", jobs.Dead)
		s.awaitAcks()
		must(s.letters.Groups(s.ctx, deadletter.Selection{})) // which stores their tally
		var export strings.Builder
		must(s.letters.Export(s.ctx, deadletter.Selection{IDs: []string{"replayed"}}, &export))
		s.held["export"] = export.String()
	},
	goOn: func(s *stage) {
		if groups := must(s.letters.Groups(s.ctx, deadletter.Selection{})); len(groups) != 1 || groups[0].Count != 2 || groups[0].Node != "ship" || groups[0].Class != "auth" {
			s.t.Errorf("the groups are %+v", groups)
		}
		s.runExport()
		work(s)
		must(s.letters.Replay(s.ctx, deadletter.Selection{IDs: []string{"replayed"}}, deadletter.ReplayOptions{}))
		must(s.letters.DiscardAndUndo(s.ctx, deadletter.Selection{IDs: []string{"discarded"}}, deadletter.Options{}))
	},
	jobs: map[string]fate{"replayed": {jobs.Dead, jobs.Succeeded, sold()}, "discarded": {jobs.Dead, jobs.Discarded, "auth in ship"}},
	// The export ships too.
	callsLeft: []string{"replayed/ship", "replayed/ship", "discarded/release reserve done", "discarded/refund charge done"},
}

// runExport continues the exported job in memory, which must use the key that the job had.
func (s *stage) runExport() {
	driver := sim.Driver{Graph: s.graphs[0], Options: engine.Options{Clock: clock.Func(time.Now)}}
	driver.Job, driver.Memory = sim.Replaying(must(record.ParseExport([]byte(s.held["export"]))), time.Now())
	result := must(driver.Run(s.ctx))
	_, keys := s.shop.seen()
	if effects := s.show("replayed").Effects; strings.Trim(string(result.Output), `"`) != sold() || !slices.Contains(effects, "ship keyed "+keys["replayed/ship"]+" refused") {
		s.t.Errorf("the export ended with %s (%v) under the keys %q, and its job has the effects %q", result.Output, result.Failure, keys, effects)
	}
}

// rollout has handed its first five jobs over, and has two to go.
var rollout = func() scene {
	c := scene{name: "rollout", graphs: []string{"parcel"}, faults: map[string]int{}, jobs: map[string]fate{}}
	var ids []string
	for i := range 7 {
		id, was := fmt.Sprint("parcel-", i+1), jobs.Queued
		if i >= 5 {
			was = jobs.Dead
		}
		ids, c.callsLeft = append(ids, id), append(c.callsLeft, id+"/notify")
		c.faults[id+"/notify"], c.jobs[id] = 401, fate{was, jobs.Succeeded, "edited, notify done"}
	}
	c.set = func(s *stage) {
		stop := s.work(0)
		for _, id := range ids {
			s.add("parcel", id, `{}`)
			s.await(id, jobs.Dead)
		}
		s.awaitAcks()
		stop()
		s.held["rollout"] = must(s.letters.Replay(s.ctx, deadletter.Selection{All: true}, deadletter.ReplayOptions{Set: json.RawMessage(`{"shipped": "edited"}`)})).Rollout
	}
	c.goOn = func(s *stage) {
		if all := must(s.letters.Rollouts(s.ctx)); len(all) != 1 || all[0].State != deadletter.Replaying || all[0].Remaining != 2 {
			s.t.Errorf("the rollouts are %+v", all)
		}
		work(s)
		testenv.Eventually(s.t, "the rollout to count seven successes", func() bool { return must(s.letters.Rollout(s.ctx, s.held["rollout"])).Succeeded == 7 })
	}
	return c
}()
