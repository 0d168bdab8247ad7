package deadletter_test

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cairn/cairn/cairntest"
	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

func TestSelections(t *testing.T) {
	r := newRig(t)
	r.start()
	const odd = " a.b *> ü<b> "
	r.kill("order", order{}, odd)
	r.kill("order", order{Card: "declined"}, "declined")
	r.kill("order", map[string]any{"total": "many"}, "misfit")
	r.kill("once", order{}, "once")
	must(r.producer.Enqueue(r.ctx, "order", order{}, jobs.ID("slow"), jobs.Queue("slow")))
	r.reach(jobs.Dead, "slow")

	r.wantSelected(byID(odd), odd)
	r.wantSelected(deadletter.Selection{Graph: "once"}, "once")
	r.wantSelected(deadletter.Selection{Queue: "slow"}, "slow")
	r.wantSelected(deadletter.Selection{Queue: "slow", Graph: "once"})
	r.wantSelected(deadletter.Selection{Class: failure.Invalid}, "declined", "misfit")
	r.wantSelected(deadletter.Selection{Class: failure.Invalid, Node: "charge"}, "declined")
	r.wantSelected(deadletter.Selection{Group: r.list(byID(odd))[0].Group}, odd, "slow")
	r.wantSelected(deadletter.Selection{Since: time.Now().Add(-time.Hour), Graph: "once"}, "once")
	r.wantSelected(deadletter.Selection{Since: time.Now().Add(time.Hour)})
	if _, err := r.dlq.Show(r.ctx, "nobody"); !errors.Is(err, jobs.ErrUnknown) {
		t.Errorf("error %v", err)
	}
}

func TestANamespaceWithNoStreamsHasNoEntries(t *testing.T) {
	r := newRig(t)
	r.dlq = must(deadletter.NewClient(r.NATS.Connect(), r.Redis.Connect(), "unused"))
	r.wantEntries()
	r.wantDone(0)(r.dlq.Replay(r.ctx, all, plain))
	if _, err := r.dlq.Show(r.ctx, "a"); !errors.Is(err, jobs.ErrUnknown) {
		t.Errorf("error %v", err)
	}
}

func TestAListSurvivesTheLossOfItsConsumerAndOfEntries(t *testing.T) {
	r := newRig(t)
	const size = 4500 // over two pages
	for _, id := range numbered("order", size) {
		entry := r.jobs.DeadMessage(record.DeadLetter{ID: id, Graph: "order", Queue: "default"}, nil)
		must(r.jobs.JS.PublishMsgAsync(entry, jetstream.WithStallWait(testenv.Patience)))
	}
	<-r.jobs.JS.PublishAsyncComplete()

	stream, want, seen := r.stream("CAIRN_DEAD"), numbered("order", size-1), 0
	for e, err := range r.dlq.List(r.ctx, all) {
		if err != nil || e.ID != want[seen] {
			t.Fatalf("entry %d is %q, error %v", seen, e.ID, err)
		}
		if seen++; seen == 1 {
			r.ok(stream.DeleteConsumer(r.ctx, <-stream.ConsumerNames(r.ctx).Name()))
			r.ok(stream.DeleteMsg(r.ctx, size))
		}
	}
	if consumers := r.stream("CAIRN_DEAD").CachedInfo().State.Consumers; seen != size-1 || consumers != 0 {
		t.Errorf("%d entries, and %d consumers left behind", seen, consumers)
	}
}

func TestABodyThatIsNoJSONIsKeptAndCanBeMended(t *testing.T) {
	r := newRig(t)
	r.start()
	r.shop.refuse(nil)
	body := []byte("card=good\xff")
	must(r.jobs.JS.PublishMsg(r.ctx, wire.Envelope{ID: "a", Queue: "default", Graph: "order", Input: body}.Message(r.jobs.Namespace)))
	r.reach(jobs.Dead, "a")
	if e := must(r.dlq.Show(r.ctx, "a")); !bytes.Equal(e.InputBytes, body) || e.Failure.Class != failure.Invalid {
		t.Errorf("show: %+v", e)
	}
	var line bytes.Buffer
	must(r.dlq.Export(r.ctx, all, &line))
	if err := cairntest.Replay(t, r.shop.graph("order"), line.Bytes()).Err; failure.Classify(err).Class != failure.Invalid {
		t.Errorf("the export ended with %v", err)
	}

	if _, err := r.dlq.Replay(r.ctx, all, deadletter.ReplayOptions{Canary: 1}); !errors.Is(err, deadletter.ErrHalted) {
		t.Fatalf("error %v", err)
	}
	r.wantDone(1)(r.dlq.Replay(r.ctx, all, deadletter.ReplayOptions{Set: []byte(`{"card": "good"}`)}))
	wantOutput(t, r.reach(jobs.Succeeded, "a"), `{"card":"good","total":0,"notes":["reserved"],"receipt":"receipt"}`)
}

func TestAConflictIsReplayedUnderItsOwnID(t *testing.T) {
	r := newRig(t)
	r.start()
	r.kill("order", order{}, "a")
	conflicts := deadletter.Selection{Class: failure.Conflict}
	must(r.producer.Enqueue(r.ctx, "once", order{}, jobs.ID("a")))
	testenv.Eventually(t, "the conflict", func() bool { return len(r.list(conflicts)) == 1 })
	derived := r.list(conflicts)[0].ID

	r.shop.refuse(nil)
	r.wantDone(1)(r.dlq.Replay(r.ctx, conflicts, plain))
	r.reach(jobs.Succeeded, derived)
	r.wantEntries("a")
	r.wantCalls("charge", 1, "a", derived)
}

func TestStrayMessagesHideNoEntry(t *testing.T) {
	r := newRig(t)
	r.start()
	must(r.jobs.JS.Publish(r.ctx, "cairn.dead.x.y.z", []byte("hello")))
	must(r.jobs.JS.PublishMsg(r.ctx, &nats.Msg{Subject: "cairn.dead.x.y.z", Header: nats.Header{"Cairn-Dead-Letter": {`{"format": 99}`}}}))
	r.kill("order", order{}, "a")
	r.wantEntries("unreadable-1", "unreadable-2", "a")

	r.shop.refuse(nil)
	if s := must(r.dlq.Replay(r.ctx, all, deadletter.ReplayOptions{Fresh: true})); s.Done != 1 || s.Refused != 2 {
		t.Errorf("replay: %+v", s)
	}
	if s := must(r.dlq.Discard(r.ctx, all, deadletter.Options{})); s.Done != 1 || !strings.Contains(s.Refusals[0].Reason, "upgrade") {
		t.Errorf("discard: %+v", s)
	}
	r.wantEntries("unreadable-2")
}

func TestAnExportReproducesTheFailureWithoutItsRecordedEffects(t *testing.T) {
	r := newRig(t)
	r.start()
	r.kill("order", order{Card: "<good>"}, "a")
	r.kill("order", order{}, "b")
	var out bytes.Buffer
	if lines := must(r.dlq.Export(r.ctx, all, &out)); lines != 2 || bytes.Count(out.Bytes(), []byte("\n")) != 2 {
		t.Fatalf("%d lines: %s", lines, &out)
	}
	line, _, _ := bytes.Cut(out.Bytes(), []byte("\n"))

	local := &shop{refusal: errExpired}
	if err := cairntest.Replay(t, local.graph("order"), line).Err; failure.Classify(err).Class != failure.Auth {
		t.Errorf("it ended with %v", err)
	}
	local.refuse(nil)
	if err := cairntest.Replay(t, local.graph("order"), line).Err; err != nil {
		t.Errorf("with the fix, it ended with %v", err)
	}
	if len(local.calls("reserve", "a")) != 0 || local.calls("charge", "a")[0] != r.shop.calls("charge", "a")[0] {
		t.Errorf("the local calls were %v, and the real ones %v", local.keys, r.shop.calls("charge", "a"))
	}
	r.wantEntries("a", "b")
}
