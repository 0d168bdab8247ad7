package worker_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/worker"
)

func TestAChildAndItsParentLinkToEachOther(t *testing.T) {
	r := newRig(t)
	parent := pipeline.New[doc]("parent")
	parent.Start(pipeline.Each(parent, "start", func(doc) []string { return []string{"", " named. "} }, func(ctx context.Context, id string) (doc, error) {
		id, err := pipeline.Enqueue(ctx, "child", pipeline.Child{Graph: "child", ID: id, Input: doc{N: 7}})
		if err == nil && pipeline.Current(ctx).Attempt == 1 {
			err = failure.New(failure.Transient, "again")
		}
		return doc{Trail: []string{id}}, err
	}))
	var runs atomic.Int32
	r.start(worker.Config{Queues: []string{"slow"}}, parent, single("child", func(context.Context, *doc) error { runs.Add(1); return nil }))
	r.enqueue("parent", "a/b c", doc{}, jobs.Queue("slow"))
	ids := r.heard("a/b c")
	if got := r.reaches("a/b c", jobs.Succeeded).Children; !slices.Equal(slices.Sorted(slices.Values(got)), []string{" named. ", ids[0]}) {
		t.Errorf("the record has the children %q, and the node got %q", got, ids)
	}
	for _, id := range ids {
		if child := r.reaches(id, jobs.Succeeded); child.Parent != "a/b c" || child.Queue != "slow" || !strings.Contains(string(child.Output), `"n":7`) {
			t.Errorf("the child is %+v", child)
		}
	}
	if r.drained(); runs.Load() != 2 {
		t.Errorf("%d children ran", runs.Load())
	}
}

// A parent that crashed before it recorded the enqueue publishes the same message again.
func TestAChildThatHasComeAndGoneDoesNotStartAgain(t *testing.T) {
	r := newRig(t)
	var runs atomic.Int32
	r.start(worker.Config{Retention: time.Millisecond}, single("child", func(context.Context, *doc) error { runs.Add(1); return nil }),
		single("parent", func(ctx context.Context, _ *doc) error {
			_, err := pipeline.Enqueue(ctx, "child", pipeline.Child{Graph: "child"})
			return err
		}))
	conn := r.NATS.Connect()
	published := must(conn.SubscribeSync("cairn.jobs.default.child"))
	must(0, conn.Flush())
	r.enqueue("parent", "job", doc{})
	first := must(published.NextMsgWithContext(r.ctx))
	testenv.Eventually(t, "the child to run and expire", func() bool {
		_, err := r.operator.Store.Peek(r.ctx, first.Header.Get("Cairn-Job-Id"))
		return runs.Load() == 1 && errors.Is(err, jobs.ErrUnknown)
	})
	must(r.operator.JS.PublishMsg(r.ctx, &nats.Msg{Subject: first.Subject, Header: first.Header, Data: first.Data}))
	if r.drained(); runs.Load() != 1 {
		t.Errorf("the child ran %d times", runs.Load())
	}
}
