package deadletter_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
)

const personal = "Jane Roe"

var customer = deadletter.Erasure{Labels: map[string]string{"customer": personal}}

// refunds puts its customer's name wherever a job's data goes. The total chooses how the job goes on.
func (r *rig) refunds(options ...pipeline.GraphOption) *pipeline.Graph[order] {
	g := pipeline.New[order]("refund", append(options, pipeline.KeepSteps())...)
	g.Label("customer", func(o order) string { return o.Card })
	g.Start(g.Node("refund", func(ctx context.Context, o *order) (err error) {
		o.Receipt, err = idempotency.Do(ctx, "refund", func(ctx context.Context, _ string) (string, error) {
			r.shop.mu.Lock()
			defer r.shop.mu.Unlock()
			r.shop.keys["refund "+o.Notes[0]] = append(r.shop.keys["refund "+o.Notes[0]], pipeline.Current(ctx).JobID)
			return "refunded to " + o.Card, nil
		}, idempotency.BusinessKey(o.Notes[0], 0))
		return err
	})).Then(g.Node("close", func(ctx context.Context, o *order) error {
		switch o.Total {
		case 1:
			return failure.New(failure.Invalid, "cannot reach "+o.Card)
		case 2:
			return pipeline.Sleep(ctx, time.Hour)
		}
		return nil
	}))
	r.shop.keys = map[string][]string{}
	return g
}

func (r *rig) refund(id, key string, total int) {
	must(r.producer.Enqueue(r.ctx, "refund", order{Card: personal, Total: total, Notes: []string{key}}, jobs.ID(id)))
}

// traces lists the keys and messages of both stores that hold a text.
func (r *rig) traces(text string) (found []string) {
	client := r.Redis.Connect()
	for _, key := range client.Keys(r.ctx, "*").Val() {
		if all := fmt.Sprint(key, client.Get(r.ctx, key).Val(), client.HGetAll(r.ctx, key).Val(), client.ZRange(r.ctx, key, 0, -1).Val()); strings.Contains(all, text) {
			found = append(found, all)
		}
	}
	for _, name := range []string{"CAIRN_JOBS", "CAIRN_DEAD"} {
		stream := r.stream(name)
		for sequence := range stream.CachedInfo().State.LastSeq {
			if msg, err := stream.GetMsg(r.ctx, sequence+1); err == nil && strings.Contains(fmt.Sprint(msg.Header, string(msg.Data)), text) {
				found = append(found, name+" "+string(msg.Data))
			}
		}
	}
	return found
}

func TestErasingLeavesNoDataAndStillDeduplicates(t *testing.T) {
	r := newRig(t)
	stop := r.start(r.refunds())
	for total, id := range []string{"done", "dead", "sleeps"} {
		r.refund(id, "order-"+id, total)
		r.reach([]jobs.Status{jobs.Succeeded, jobs.Dead, jobs.Waiting}[total], id)
	}
	must(r.producer.Enqueue(r.ctx, "refund", order{Card: "other", Notes: []string{"order-other"}}, jobs.ID("other")))
	key := r.reach(jobs.Succeeded, "other", "done").Effects[0].Key
	stop()
	r.refund("done", "order-done", 0) // a repeated request, still in the queue
	must(r.producer.Enqueue(r.ctx, "refund", order{Card: personal}, jobs.ID("queued"), jobs.Label("customer", personal)))

	by := deadletter.Options{By: "privacy"}
	s := must(r.dlq.Erase(r.ctx, customer, by))
	if s.Done != 2 || s.Refused != 2 || s.Results < 2 || !strings.Contains(s.Refusals[0].Reason, "cancel it") {
		t.Fatalf("got %+v", s)
	}
	must(r.jobs.Cancel(r.ctx, "sleeps", "privacy"))
	must(r.jobs.Cancel(r.ctx, "queued", "privacy"))
	r.wantDone(2)(r.dlq.Erase(r.ctx, customer, by))
	if found := r.traces("Jane"); len(found) > 0 {
		t.Fatalf("the stores still have %q", found)
	}
	r.wantDone(1)(r.dlq.Erase(r.ctx, deadletter.Erasure{IDs: []string{"done"}}, by))
	if len(r.traces("refunded to other")) != 2 {
		t.Error("another customer's job or result was erased")
	}
	done := must(r.jobs.Inspect(r.ctx, "done"))
	if wantEvent(t, done, events.Erased, "privacy"); done.Status != jobs.Succeeded || done.Effects[0].Key != key || countEvents(done, events.Erased) != 1 {
		t.Errorf("what is left is %+v", done)
	}
	if ttl := r.Redis.Connect().TTL(r.ctx, r.Redis.Connect().Keys(r.ctx, "*effect:"+key).Val()[0]).Val(); ttl < 29*24*time.Hour {
		t.Errorf("the business key is kept for %s", ttl)
	}

	r.start(r.refunds())
	r.refund("done", "order-new", 0)
	r.refund("again", "order-done", 0)
	if f := r.reach(jobs.Dead, "again").Failure; !strings.Contains(f.Message, "its result has been erased") {
		t.Errorf("a job that needs the result failed with %v", f)
	}
	if _, err := jobs.Define[order, order]("refund").Job(r.producer, "done").Wait(r.ctx); !errors.Is(err, jobs.ErrRefused) {
		t.Errorf("waiting for the output gave %v", err)
	}
	r.wantDone(1)(r.dlq.Resolve(r.ctx, byID("again"), happened))
	r.wantDone(1)(r.dlq.Replay(r.ctx, byID("again"), plain))
	r.reach(jobs.Succeeded, "again")
	r.wantCalls("refund", 0, "order-new", "order-done") // since the worker's start
}

func TestAnErasedResultIsGivenOnceForEveryJobThatNeedsIt(t *testing.T) {
	r := newRig(t)
	r.start(r.refunds())
	r.refund("first", "order", 0)
	r.reach(jobs.Succeeded, "first")
	r.wantDone(1)(r.dlq.Erase(r.ctx, customer, deadletter.Options{}))
	r.refund("fresh", "order", 0)
	r.refund("other", "order", 0)
	r.reach(jobs.Dead, "fresh", "other")
	if s, err := r.dlq.Replay(r.ctx, byID("fresh"), deadletter.ReplayOptions{Fresh: true, Canary: 1}); s.DiedAgain != 1 {
		t.Fatalf("got %+v and the error %v", s, err)
	}
	r.wantDone(1)(r.dlq.Resolve(r.ctx, byID("fresh"), happened))
	r.wantRefused("through another job")(r.dlq.Resolve(r.ctx, byID("other"), deadletter.ResolveOptions{Outcome: deadletter.Happened, Result: []byte(`"else"`)}))
	r.wantDone(2)(r.dlq.Replay(r.ctx, all, plain))
	r.reach(jobs.Succeeded, "fresh", "other")
	r.wantCalls("refund", 1, "order")
}

func TestAnErasureByLabelCountsTheJobsThatItCannotJudge(t *testing.T) {
	r := newRig(t)
	r.start(r.refunds())()
	r.refund("unfetched", "order", 0)
	must(r.producer.Enqueue(r.ctx, "refund", order{}, jobs.Label("customer", "other")))
	if s := must(r.dlq.Erase(r.ctx, customer, deadletter.Options{})); s.Unsearched != 1 {
		t.Errorf("got %+v", s)
	}
}

func TestABusinessKeysResultIsErasedAfterItsJobHasExpired(t *testing.T) {
	for name, erasure := range map[string]deadletter.Erasure{"by id": {IDs: []string{"a"}}, "by label": customer} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.start(r.refunds(pipeline.Retention(time.Millisecond)))
			r.refund("a", "order-a", 0)
			testenv.Eventually(t, "the job to expire", func() bool {
				_, err := r.jobs.Get(r.ctx, "a")
				return len(r.shop.calls("refund", "order-a")) == 1 && errors.Is(err, jobs.ErrUnknown)
			})
			if s := must(r.dlq.Erase(r.ctx, erasure, deadletter.Options{})); s.Results != 1 || s.Refused != 0 || len(r.traces("Jane")) > 0 {
				t.Errorf("got %+v, and the stores still have %q", s, r.traces("Jane"))
			}
		})
	}
}

func TestErasingFindsADeadLetterWhoseJobRedisHasLost(t *testing.T) {
	r := newRig(t)
	stop := r.start(r.refunds())
	r.refund("a", "order-a", 1)
	r.reach(jobs.Dead, "a")
	stop()
	r.loseRedis()
	r.wantDone(1)(r.dlq.Erase(r.ctx, customer, deadletter.Options{}))
	if found := r.traces("Jane"); len(found) > 0 {
		t.Errorf("the stores still have %q", found)
	}
	r.wantRefused("check its spelling")(r.dlq.Erase(r.ctx, deadletter.Erasure{IDs: []string{"b"}}, deadletter.Options{}))
	for _, bad := range []deadletter.Erasure{{}, {IDs: []string{"a"}, Labels: customer.Labels}, {Labels: map[string]string{"customer": ""}}} {
		if _, err := r.dlq.Erase(r.ctx, bad, deadletter.Options{}); !errors.Is(err, jobs.ErrInvalid) {
			t.Errorf("%+v: error %v", bad, err)
		}
	}
}
