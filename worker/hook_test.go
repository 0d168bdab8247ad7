package worker_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/worker"
)

func declining() *pipeline.Graph[doc] {
	return single("pay", func(context.Context, *doc) error { return failure.Mark(failure.Invalid, errors.New("card declined")) })
}

func TestTheHookHearsOfEveryDeath(t *testing.T) {
	r := newRig(t)
	deaths := make(chan jobs.Record, 4)
	r.start(worker.Config{UnknownGraphGrace: time.Millisecond, OnDeadLetter: func(_ context.Context, job jobs.Record) { deaths <- job }}, declining())

	r.enqueue("pay", "a", doc{N: 7}, jobs.Label("customer", "c1"))
	job := testenv.Receive(t, "the hook", deaths)
	if job.ID != "a" || job.Status != jobs.Dead || job.Failure.Node != "only" || !strings.Contains(job.Failure.Detail, "card declined") ||
		job.Labels["customer"] != "c1" || !strings.Contains(string(job.Input), `"n":7`) || job.EndedAt.IsZero() {
		t.Errorf("got %+v", job)
	}
	r.settled("a", jobs.Dead)

	dead := must(deadletter.NewClient(r.NATS.Connect(), r.Redis.Connect(), ""))
	must(dead.Replay(r.ctx, deadletter.Selection{IDs: []string{"a"}}, deadletter.ReplayOptions{}))
	if job := testenv.Receive(t, "the hook after a replay", deaths); job.ID != "a" {
		t.Errorf("got %+v", job)
	}
	r.enqueue("nobody-has-this", "b", doc{})
	if job := testenv.Receive(t, "the hook for a job that ran no node", deaths); job.ID != "b" || job.Failure.Class != failure.UnknownGraph {
		t.Errorf("got %+v", job)
	}
}

func TestAHookThatADeployCutsOffIsCalledAgain(t *testing.T) {
	r := newRig(t)
	called := make(chan string, 2)
	stop := r.start(worker.Config{Drain: time.Millisecond, OnDeadLetter: func(ctx context.Context, _ jobs.Record) {
		called <- "old"
		<-ctx.Done()
	}}, declining())
	r.enqueue("pay", "a", doc{})
	testenv.Receive(t, "the first call", called)
	stop()

	r.start(worker.Config{OnDeadLetter: func(context.Context, jobs.Record) { called <- "new" }},
		single("pay", func(context.Context, *doc) error { t.Error("the failed job ran again"); return nil }))
	if by := testenv.Receive(t, "the second call", called); by != "new" {
		t.Errorf("called by the %s worker", by)
	}
	r.settled("a", jobs.Dead)
	if letters := r.stream("CAIRN_DEAD").CachedInfo().State.Msgs; letters != 1 {
		t.Errorf("%d dead letters", letters)
	}
}

func TestABrokenHookKeepsNoJobFromDying(t *testing.T) {
	for want, hook := range map[string]func(*testing.T){
		"OnDeadLetter panicked":        func(*testing.T) { panic("oops") },
		"OnDeadLetter ran out of time": func(t *testing.T) { <-t.Context().Done() },
	} {
		t.Run(want, func(t *testing.T) {
			r, logs := newRig(t), newLogWatch(want)
			r.start(worker.Config{Logger: logs.logger(), OnDeadLetter: func(context.Context, jobs.Record) { hook(t) }}, declining())
			r.enqueue("pay", "a", doc{})
			r.settled("a", jobs.Dead)
			testenv.Receive(t, "the log line", logs.seen)
		})
	}
}

func TestMiddlewareTakesADrainForNoFailure(t *testing.T) {
	r := newRig(t)
	began, seen := make(chan pipeline.Task, 1), make(chan error, 1)
	stop := r.start(worker.Config{Drain: time.Millisecond, Queues: []string{"eu"}, Middleware: []pipeline.Middleware{
		func(ctx context.Context, next func(context.Context) error) error {
			err := next(ctx)
			seen <- err
			return err
		},
	}}, single("slow", func(ctx context.Context, _ *doc) error {
		began <- pipeline.Current(ctx)
		<-ctx.Done()
		return ctx.Err()
	}))
	r.enqueue("slow", "a", doc{}, jobs.Queue("eu"), jobs.Label("customer", "c1"))
	if task := testenv.Receive(t, "the node", began); task.Graph != "slow" || task.Version != 1 || task.Queue != "eu" || task.Labels()["customer"] != "c1" {
		t.Errorf("got %+v", task)
	}
	stop()
	if err := testenv.Receive(t, "the middleware", seen); !pipeline.IsInterrupt(err) {
		t.Errorf("got %v", err)
	}
}

func TestSlogGetsLevelsAndFields(t *testing.T) {
	var out bytes.Buffer
	var level slog.LevelVar
	log := worker.Slog(slog.New(slog.NewJSONHandler(&out, &slog.HandlerOptions{Level: &level, ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}})).With("service", "shop"))
	sampled := log.Sample(&zerolog.BasicSampler{N: 1})

	log.Debug().Msg("dropped")
	sampled.Debug().Msg("dropped")
	log.Warn().Str("job", "a\n\"b").Int("attempt", 2).Uint64("big", 1<<63+1).Strs("queues", []string{"eu"}).Err(errors.New("no")).Msg("try failed")
	level.Set(slog.LevelDebug)
	log.Debug().Msg("kept")

	want := `{"level":"WARN","msg":"try failed","service":"shop","job":"a\n\"b","attempt":2,"big":9223372036854775809,"queues":["eu"],"error":"no"}
{"level":"DEBUG","msg":"kept","service":"shop"}
`
	if out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}
}

// lines gets each line of a log.
type lines chan []byte

func (l lines) Write(line []byte) (int, error) {
	l <- bytes.Clone(line)
	return len(line), nil
}

func TestANodesLinesReachSlogWithTheirJob(t *testing.T) {
	r, logged := newRig(t), make(lines, 100)
	log := slog.New(slog.NewJSONHandler(logged, nil))
	r.start(worker.Config{Logger: worker.Slog(log)}, single("talk", func(ctx context.Context, _ *doc) error {
		zerolog.Ctx(ctx).Info().Msg("by zerolog")
		log.InfoContext(ctx, "by slog", "", pipeline.Current(ctx))
		return nil
	}))
	r.enqueue("talk", "a", doc{})
	for seen := 0; seen < 2; {
		var line map[string]any
		if err := json.Unmarshal(testenv.Receive(t, "a line", logged), &line); err != nil {
			t.Fatal(err)
		}
		if strings.HasPrefix(fmt.Sprint(line["msg"]), "by ") {
			if seen++; fmt.Sprint(line["job"], " ", line["graph"], " ", line["node"], " ", line["attempt"]) != "a talk only 1" {
				t.Errorf("got %v", line)
			}
		}
	}
}
