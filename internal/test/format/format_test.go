package format

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cairn/cairn/checkpoints"
	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/worker"
)

var sampling = flag.Bool("sample", false, "take the samples that today's format lacks")

const (
	id         = "order {42}.*"
	wantOutput = `{"account":12345678901234567890,"items":["tea","🫖"],` +
		`"lines":["authorize done","capture done","reserve done","email done"],"parcel":"label done by post","total":7}`
)

// A story stops the job at a status. Going on from there must make exactly the calls that are left.
type story struct {
	name, broken string
	stopsAt      jobs.Status
	callsLeft    []string
}

var stories = []story{
	{"queued", "", jobs.Queued, []string{"authorize", "capture", "email", "label", "reserve"}},
	{"waiting-in-a-branch", "capture", jobs.Waiting, []string{"capture", "email", "label"}},
	{"paused-in-a-subgraph", "", jobs.Paused, []string{"email"}},
	{"dead-in-doubt", "email", jobs.Dead, nil},
	{"finished", "", jobs.Succeeded, nil},
}

func TestEveryFormatOpensAndFinishes(t *testing.T) {
	for format := 1; format <= int(record.Newest); format++ {
		for _, story := range stories {
			t.Run(fmt.Sprintf("%d/%s", format, story.name), func(t *testing.T) {
				t.Parallel()
				path, wanted := pathOf(format, story.name)
				if wanted {
					story.record(t, path)
				}
				story.finish(t, open(t, path, usualAge))
			})
		}
	}
}

func TestAnOpenCallOfRelease1IsNotRepeatedOnceItsKeyIsTooOld(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.provider.lifetime = []idempotency.Option{idempotency.KeyLifetime(time.Millisecond)}
	if err := open(t, "testdata/1/waiting-in-a-branch.json", usualAge).restore(r.ctx, r.js, r.Redis.Connect()); err != nil {
		t.Fatal(err)
	}
	r.startWorker()
	if f := r.runTo(jobs.Dead).Failure; f.Class != failure.InDoubt || len(r.provider.calls) > 0 {
		t.Errorf("got the failure %+v and the calls %q", f, r.provider.calls)
	}
}

func (s story) finish(t *testing.T, stored sample) {
	r := newRig(t, "")
	if err := stored.restore(r.ctx, r.js, r.Redis.Connect()); err != nil {
		t.Fatal(err)
	}
	r.isFoundAs(s.stopsAt)
	stop := r.startWorker()
	switch s.stopsAt {
	case jobs.Dead:
		r.resolveAndReplay()
	case jobs.Succeeded:
		r.enqueue() // the id is taken, so nothing may run
	}
	if record := r.runTo(jobs.Succeeded); string(record.Output) != wantOutput {
		t.Errorf("the output is\n%s\nwant\n%s", record.Output, wantOutput)
	}
	r.awaitAcks()
	stop()
	r.isFoundAs(jobs.Succeeded)
	if got := slices.Sorted(slices.Values(r.provider.calls)); !slices.Equal(got, s.callsLeft) {
		t.Errorf("the provider was called for %q, want %q", got, s.callsLeft)
	}
	for name, key := range r.provider.keys {
		if before, called := stored.Keys[name]; called && before != key {
			t.Errorf("%s went out under key %s, and before under %s", name, key, before)
		}
	}
}

func (s story) record(t *testing.T, path string) {
	r := newRig(t, s.broken)
	r.enqueue()
	if s.stopsAt != jobs.Queued {
		stop := r.startWorker()
		r.runTo(s.stopsAt)
		if s.stopsAt.Settled() {
			r.awaitAcks()
		}
		stop()
	}
	taken := take(t, r.js, r.Redis.Connect())
	taken.Keys = r.provider.keys
	taken.save(t, path)
}

type rig struct {
	testenv.Env
	t        *testing.T
	ctx      context.Context
	js       jetstream.JetStream
	client   *jobs.Client
	provider *provider
}

func newRig(t *testing.T, broken string) *rig {
	env := testenv.New(t)
	conn := env.NATS.Connect()
	return &rig{env, t, t.Context(), must(jetstream.New(conn)), must(jobs.NewClient(conn, "")), &provider{broken: broken, lifetime: []idempotency.Option{idempotency.KeyLifetime(idempotency.Forever)}, keys: map[string]string{}}}
}

func (r *rig) startWorker() (stop func()) { return r.start(worker.Config{}, r.provider.graph()) }

func (r *rig) start(config worker.Config, graphs ...pipeline.AnyGraph) (stop func()) {
	config.NATS, config.Redis = r.NATS.Connect(), r.Redis.Connect()
	w := must(worker.New(config, graphs...))
	ctx, cancel := context.WithCancel(r.ctx)
	done := make(chan error, 1)
	go func() { done <- w.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := testenv.Receive(r.t, "the worker to stop", done); err != nil {
			r.t.Error(err)
		}
	})
	r.t.Cleanup(stop)
	return stop
}

func (r *rig) enqueue() {
	start := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	must(r.client.Enqueue(r.ctx, "order", input, jobs.ID(id), jobs.At(start), jobs.Deadline(start.AddDate(200, 0, 0))))
}

// runTo waits for a status, and answers the job's question if that lies on the way.
func (r *rig) runTo(want jobs.Status) (record jobs.Record) {
	testenv.Eventually(r.t, "the job to be "+string(want), func() bool {
		record, _ = r.client.Get(r.ctx, id)
		if record.Status == jobs.Paused && want != jobs.Paused {
			must(r.client.Resume(r.ctx, id, "ship/confirm", "post"))
		}
		return record.Status == want
	})
	return record
}

func (r *rig) isFoundAs(want jobs.Status) {
	var found []jobs.Status
	reader := must(checkpoints.NewClient(r.NATS.Connect(), r.Redis.Connect(), ""))
	for job, err := range reader.Search(r.ctx, checkpoints.Query{Queue: "default", Search: "{42}", Unfetched: true}) {
		found = append(found, must(job, err).Status)
	}
	if !slices.Equal(found, []jobs.Status{want}) {
		r.t.Errorf("a search finds %q, want one job that is %s", found, want)
	}
}

func (r *rig) awaitAcks() {
	testenv.Eventually(r.t, "the job's messages to be acked", func() bool {
		return must(r.js.Stream(r.ctx, namespace.JobsStream())).CachedInfo().State.Msgs == 0
	})
}

func (r *rig) resolveAndReplay() {
	operator, job := must(deadletter.NewClient(r.NATS.Connect(), r.Redis.Connect(), "")), deadletter.Selection{IDs: []string{id}}
	if refused := must(operator.Replay(r.ctx, job, deadletter.ReplayOptions{})); refused.Refused != 1 {
		r.t.Fatalf("a replay with the effect in doubt: %+v; want a refusal", refused)
	}
	must(operator.Resolve(r.ctx, job, deadletter.ResolveOptions{Outcome: deadletter.Happened, Result: json.RawMessage(`"email done"`)}))
	must(operator.Replay(r.ctx, job, deadletter.ReplayOptions{}))
}
