package worker_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/schedules"
	"github.com/cairn/cairn/worker"
)

const tick = "clock/tick"

func (j *journal) scheduled(s pipeline.Schedule, input entry) *pipeline.Graph[entry] {
	g := j.graph("clock")
	g.Schedule("tick", s, input)
	return g
}

func (r *rig) schedules() *schedules.Client {
	return must(schedules.NewClient(r.NATS.Connect(), r.Redis.Connect(), ""))
}

func (r *rig) scheduleIs(what string, holds func(schedules.Info) bool) (info schedules.Info) {
	r.t.Helper()
	client := r.schedules()
	testenv.Eventually(r.t, "the schedule to be "+what, func() bool {
		var err error
		info, err = client.Get(r.ctx, tick)
		return err == nil && holds(info)
	})
	return info
}

func TestEachTimeFiresOnceThroughARollingDeploy(t *testing.T) {
	r, j := newRig(t), newJournal()
	start := func(release string) func() {
		return r.start(worker.Config{}, j.scheduled(pipeline.Schedule{Every: time.Second, Overlap: "queue", CatchUp: "all"}, entry{Key: release}))
	}
	runs := func(n int) { testenv.Eventually(t, "another run", func() bool { return len(j.seen()) >= n }) }
	old := []func(){start("old"), start("old"), start("old")}
	for i, stop := range old {
		runs(i + 1)
		if info := r.scheduleIs("stored", func(schedules.Info) bool { return true }); !strings.Contains(string(info.Input), "old") {
			t.Errorf("the input is %s while an old worker lives", info.Input)
		}
		start("new")
		stop()
	}
	info := r.scheduleIs("the new release's", func(s schedules.Info) bool { return strings.Contains(string(s.Input), "new") })
	runs(len(j.seen()) + 1)
	j.mu.Lock()
	defer j.mu.Unlock()
	for i, id := range j.ids {
		if at := info.CreatedAt.Truncate(time.Second).Add(time.Duration(i+1) * time.Second); id != tick+"@"+at.UTC().Format(time.RFC3339) {
			t.Fatalf("run %d is not that of %s: %v", i, at, j.ids)
		}
	}
}

func TestAPauseOutlastsDeploysAndOnlyAWorkerRemovesASchedule(t *testing.T) {
	r, j := newRig(t), newJournal()
	client, yearly := r.schedules(), pipeline.Schedule{Cron: "@yearly"}
	stop := r.start(worker.Config{}, j.scheduled(yearly, entry{}))
	r.scheduleIs("active", func(s schedules.Info) bool { return s.Status == schedules.Active })
	created := must(client.Pause(r.ctx, tick, "ana")).CreatedAt
	if err := client.Delete(r.ctx, tick); !errors.Is(err, jobs.ErrRefused) {
		t.Errorf("deleting a declared schedule gave %v", err)
	}
	stop()
	r.start(worker.Config{}, j.graph("other"))
	yearly.Zone = "Asia/Tokyo"
	stop = r.start(worker.Config{}, j.scheduled(yearly, entry{}))
	if s := r.scheduleIs("changed", func(s schedules.Info) bool { return s.Zone == yearly.Zone }); s.PausedBy != "ana" || s.Status != schedules.Paused || !s.CreatedAt.Equal(created) {
		t.Errorf("after a deploy it is %+v", s)
	}
	stop()
	stop = r.start(worker.Config{}, j.graph("clock"))
	r.scheduleIs("removed", func(s schedules.Info) bool { return s.Status == schedules.Removed && len(s.Next) == 0 })
	stop()
	r.start(worker.Config{}, j.scheduled(yearly, entry{}))
	r.scheduleIs("back, and paused", func(s schedules.Info) bool { return s.Status == schedules.Paused })
}

func TestASlowRunMakesTimesSkipAndADeadOneStopsNothing(t *testing.T) {
	r, j := newRig(t), newJournal()
	stop := r.start(worker.Config{}, j.scheduled(pipeline.Schedule{Every: time.Second}, entry{Do: "wait"}))
	info := r.scheduleIs("overlapped", func(s schedules.Info) bool { return len(s.Skipped) > 0 })
	if k := info.Skipped[0]; k.Reason != "overlap" || k.Job != info.Runs[0].ID {
		t.Errorf("it is %+v", info)
	}
	stop()
	r.start(worker.Config{}, j.scheduled(pipeline.Schedule{Every: time.Second}, entry{Do: "fail"}))
	r.scheduleIs("changed", func(s schedules.Info) bool { return strings.Contains(string(s.Input), "fail") })
	must(r.client.Cancel(r.ctx, info.Runs[0].ID))
	info = r.scheduleIs("failing, twice", func(s schedules.Info) bool { return s.Failing && len(s.Runs) > 2 && s.Runs[0].Status == "dead" })
	j.mended.Store(true)
	r.scheduleIs("well again", func(s schedules.Info) bool { return !s.Failing && !s.LastSuccessAt.IsZero() })
	r.replay(info.Runs[0].ID, deadletter.ReplayOptions{})
	r.scheduleIs("told of the replay", func(s schedules.Info) bool {
		return slices.ContainsFunc(s.Runs, func(run schedules.Run) bool { return run.ID == info.Runs[0].ID && run.Status == "succeeded" })
	})
}

func TestARunKeepsItsTimeAndPriorityThroughAReplay(t *testing.T) {
	r, j := newRig(t), newJournal()
	g := pipeline.New[entry]("bill")
	g.Start(g.Node("charge", j.node)).Then(g.Node("date", func(ctx context.Context, e *entry) error {
		e.Key = pipeline.Current(ctx).ScheduledAt.Format(time.RFC3339)
		return nil
	}))
	r.start(worker.Config{}, g)
	client, from := r.schedules(), time.Date(2024, 7, 1, 0, 0, 0, 0, time.UTC)
	must(client.Create(r.ctx, schedules.Schedule{Name: "ana & co.", Graph: "bill", Cron: "0 6 1 * *", Zone: "Europe/Berlin", Priority: jobs.Low, Input: entry{Do: "fail"}}))
	id := must(client.Backfill(r.ctx, "ana & co.", schedules.Backfill{From: from, To: from.AddDate(0, 0, 1)})).Runs[0].ID
	r.settled(id, jobs.Dead)
	j.mended.Store(true)
	r.replay(id, deadletter.ReplayOptions{Fresh: true})
	if run := r.reaches(id, jobs.Succeeded); !strings.Contains(string(run.Output), "2024-07-01T06:00:00+02:00") || run.Priority != jobs.Low || run.Schedule != "ana & co." {
		t.Errorf("the run is %+v with %s", run, run.Output)
	}
}

func TestAScheduleThatIsMadeAgainTakesNoOldJobForItsRun(t *testing.T) {
	r, j := newRig(t), newJournal()
	r.start(worker.Config{}, j.graph("old"), j.graph("new"))
	client, newYear := r.schedules(), time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)
	once, again := schedules.Backfill{From: newYear, To: newYear}, schedules.Backfill{From: newYear, To: newYear, Again: true}
	must(client.Create(r.ctx, schedules.Schedule{Name: "s", Graph: "old", Cron: "@yearly"}))
	for _, b := range []schedules.Backfill{once, again} {
		r.settled(must(client.Backfill(r.ctx, "s", b)).Runs[0].ID, jobs.Succeeded)
	}
	if err := client.Delete(r.ctx, "s"); err != nil {
		t.Fatal(err)
	}
	must(client.Create(r.ctx, schedules.Schedule{Name: "s", Graph: "new", Cron: "@yearly"}))
	if done := must(client.Backfill(r.ctx, "s", once)); len(done.Runs) > 0 || done.Fired != 1 {
		t.Errorf("a backfill gave %+v", done)
	}
	if run := r.settled(must(client.Backfill(r.ctx, "s", again)).Runs[0].ID, jobs.Succeeded); run.Graph != "new" {
		t.Errorf("the run is a job of graph %s", run.Graph)
	}
}
