package deadletter_test

import (
	"errors"
	"reflect"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/handover"
)

// A selection with Through reads every entry, and so shows what the tally must say.
func TestTheTallyAgreesWithTheStreamWhateverHappensToEither(t *testing.T) {
	r := newRig(t)
	r.fill(100)
	client, stream := r.Redis.Connect(), must(r.jobs.JS.Stream(r.ctx, "CAIRN_DEAD"))
	const key = "cairn:{0}:tally"
	if through := client.HGet(r.ctx, key, "through").Val(); through != "100" {
		t.Errorf("the worker has counted %q of 100", through)
	}
	last := must(stream.GetMsg(r.ctx, 100))
	publish := func() {
		last.Header.Del("Nats-Msg-Id")
		must(r.jobs.JS.PublishMsg(r.ctx, &nats.Msg{Subject: last.Subject, Header: last.Header, Data: last.Data}))
	}
	for _, c := range []struct {
		name   string
		happen func()
	}{
		{"nothing", func() {}},
		{"an entry that nobody noted", publish},
		{"a deletion", func() { must(0, stream.DeleteMsg(r.ctx, 3)) }},
		{"a deletion and an entry", func() { must(0, stream.DeleteMsg(r.ctx, 4)); publish() }},
		{"a stray message", func() { must(r.jobs.JS.Publish(r.ctx, "cairn.dead.a.b.c", nil)) }},
		{"the loss of the tally", func() { client.Del(r.ctx, key) }},
		{"a tally that began late", func() {
			client.Del(r.ctx, key)
			publish()
			sequence := must(stream.Info(r.ctx)).State.LastSeq
			must(0, r.jobs.Store.NoteDead(r.ctx, sequence, must(handover.OpenDead(last.Header))))
		}},
		{"a new stream of the same length", func() {
			info := must(stream.Info(r.ctx))
			must(0, r.jobs.JS.DeleteStream(r.ctx, "CAIRN_DEAD"))
			must(r.jobs.JS.CreateStream(r.ctx, info.Config))
			for range info.State.LastSeq {
				publish()
			}
			must(0, errors.Join(stream.DeleteMsg(r.ctx, 1), stream.DeleteMsg(r.ctx, 2)))
		}},
	} {
		c.happen()
		for _, s := range []deadletter.Selection{{}, {Class: failure.Invalid}, {Queue: "other"}} {
			got := must(r.dlq.Groups(r.ctx, s))
			s.Through = 1000
			if want := must(r.dlq.Groups(r.ctx, s)); !reflect.DeepEqual(got, want) {
				t.Errorf("after %s:\n got %+v\nwant %+v", c.name, got, want)
			}
		}
	}
}
