package worker_test

import (
	"context"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/worker"
)

// moods ends a job as its input says.
func moods() pipeline.AnyGraph {
	return single("g", func(ctx context.Context, d *doc) (err error) {
		switch jobs.Status(d.Trail[0]) {
		case jobs.Dead:
			return failure.New(failure.Invalid, "no")
		case jobs.Waiting:
			return pipeline.Sleep(ctx, time.Hour)
		case jobs.Paused:
			_, err = pipeline.Ask(ctx, pipeline.Question[bool]{Text: "Go on?"})
		}
		return err
	})
}

func TestStatsAndListShowEveryJobOnce(t *testing.T) {
	r := newRig(t)
	want := map[string]jobs.Status{}
	for _, status := range []jobs.Status{jobs.Dead, jobs.Waiting, jobs.Paused, jobs.Succeeded} {
		want[string(status)] = status
		r.enqueue("g", string(status), doc{Trail: []string{string(status)}})
	}
	before := must(r.operator.Stats(r.ctx))[0]
	if before.Ready != 4 || before.Demand != 4 || before.OldestReady.IsZero() || !slices.Equal(before.MissingGraphs, []string{"g"}) {
		t.Errorf("with no worker: %+v", before)
	}

	r.start(worker.Config{}, moods())
	testenv.Eventually(t, "the counts to settle with no demand", func() bool {
		q := must(r.operator.Stats(r.ctx, "default"))[0]
		return q.Dead == 1 && q.Waiting == 1 && q.Paused == 1 && q.Demand == 0 && q.Workers == 1 && len(q.MissingGraphs) == 0
	})
	must(r.operator.Cancel(r.ctx, "unseen", "test"))
	want["unseen"] = jobs.Cancelled
	got := map[string]jobs.Status{}
	for record, err := range r.operator.Find(r.ctx, operator.Query{}) {
		if _, twice := got[record.ID]; err != nil || twice || (record.Failure != nil) != (record.Status == jobs.Dead) {
			t.Errorf("%+v, listed twice: %t, error %v", record, twice, err)
		}
		got[record.ID] = record.Status
	}
	if !maps.Equal(got, want) {
		t.Errorf("listed %v, want %v", got, want)
	}
}

func TestAPausedQueueHoldsItsJobsAndHasNoDemand(t *testing.T) {
	r := newRig(t)
	if err := r.operator.PauseQueue(r.ctx, "default"); err != nil {
		t.Fatal(err)
	}
	r.start(worker.Config{Lease: time.Second, Queues: []string{"default", "open"}}, moods())
	r.enqueue("g", "held", doc{Trail: []string{""}})
	r.enqueue("g", "free", doc{Trail: []string{""}}, jobs.Queue("open"))
	r.settled("free", jobs.Succeeded)
	if q := must(r.operator.Stats(r.ctx, "default"))[0]; !q.QueuePaused || q.Ready != 1 || q.Demand != 0 {
		t.Errorf("%+v", q)
	}
	if err := r.operator.ResumeQueue(r.ctx, "default"); err != nil {
		t.Fatal(err)
	}
	r.settled("held", jobs.Succeeded)
}
