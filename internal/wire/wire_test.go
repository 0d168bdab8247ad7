package wire_test

import (
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/internal/wire"
)

const (
	ns      = wire.Namespace("cairn")
	subject = "cairn.jobs.default.order"
)

var meta = &jetstream.MsgMetadata{Sequence: jetstream.SequencePair{Stream: 7}, Timestamp: time.Unix(1, 0)}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAnEnvelopeSurvivesNATS(t *testing.T) {
	t.Parallel()
	conn := testenv.StartNATS(t, nil).Connect()
	inbox, err := conn.SubscribeSync(subject)
	must(t, err)
	at := time.Date(2030, 1, 31, 9, 0, 0, 1, time.UTC)
	for _, id := range []string{"plain", " padded ", "\u00a0", "a: b", "%20", " %20", "é🙂", "*.>"} {
		sent := wire.Envelope{
			ID: id, Queue: "default", Graph: "order", Input: []byte("{}"), NotBefore: at, Deadline: at.Add(time.Hour),
			ReplyTo: "_INBOX.a", Trace: "00-1-2-01", Wake: true, Generation: 3,
		}
		must(t, conn.PublishMsg(sent.Message(ns)))
		msg, err := inbox.NextMsg(testenv.Patience)
		must(t, err)
		if got, err := ns.Open(msg.Subject, msg.Header, msg.Data, meta); err != nil || !reflect.DeepEqual(got, sent) {
			t.Errorf("sent %+v, got %+v, %v", sent, got, err)
		}
	}
}

func TestWhereTheIDComesFrom(t *testing.T) {
	for want, header := range map[string]nats.Header{
		"own":                {"Cairn-Job-Id": {"own"}, "Nats-Msg-Id": {"other"}},
		"any case":           {"cairn-job-id": {"any case"}},
		"of NATS":            {"Nats-Msg-Id": {"of NATS"}},
		wire.DerivedID(meta): nil,
	} {
		if e, err := ns.Open(subject, header, nil, meta); err != nil || e.ID != want {
			t.Errorf("%v gave %q, %v", header, e.ID, err)
		}
	}
}

func TestABadHeaderLeavesAJobToDeadLetter(t *testing.T) {
	for name, values := range map[string][]string{
		"Cairn-Job-Id":     {strings.Repeat("x", 257), "a\tb", "\xff"},
		"Cairn-Not-Before": {"tomorrow", "2030-01-31T09:00:00", "1893456000"},
		"Cairn-Deadline":   {"1h"},
		"Cairn-Reply-To":   {subject, "other.results.a", "_INBOX.", "_INBOX.*", "_INBOX.a b", "cairn.results..a"},
	} {
		for _, value := range values {
			e, err := ns.Open(subject, nats.Header{name: {value}}, nil, meta)
			if err == nil || wire.CheckID(e.ID) != nil || e.ReplyTo != "" {
				t.Errorf("%s: %q gave %+v, %v", name, value, e, err)
			}
		}
	}
	if e, err := ns.Open("cairn.jobs.default.é", nil, nil, meta); err == nil || wire.CheckName("graph", e.Graph) != nil {
		t.Errorf("a bad graph name gave %+v, %v", e, err)
	}
}

func TestAnOperatorsSettingsAreKept(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	js, err := jetstream.New(testenv.StartNATS(t, nil).Connect())
	must(t, err)
	must(t, ns.EnsureStreams(ctx, js, wire.StreamOptions{InputBytes: 100}))
	must(t, ns.EnsureStreams(ctx, js, wire.StreamOptions{}))
	stream, err := js.Stream(ctx, "CAIRN_JOBS")
	must(t, err)
	if size := stream.CachedInfo().Config.MaxMsgSize; size != 100+wire.HeaderRoom {
		t.Errorf("the stream's message size became %d", size)
	}

	ensure := func(lease, want time.Duration) jetstream.ConsumerConfig {
		t.Helper()
		consumer, err := ns.EnsureConsumer(ctx, js, "default", lease)
		must(t, err)
		config := consumer.CachedInfo().Config
		if config.AckWait != want {
			t.Errorf("with a lease of %s, AckWait is %s; want %s", lease, config.AckWait, want)
		}
		return config
	}
	ensure(0, 15*time.Second)
	ensure(time.Second, time.Second)
	own := ensure(0, time.Second)
	own.AckWait = time.Minute
	_, err = js.UpdateConsumer(ctx, "CAIRN_JOBS", own)
	must(t, err)
	ensure(2*time.Second, time.Minute)

	// Stream names are upper case, so these two namespaces would share them.
	if err := wire.Namespace("Cairn").EnsureStreams(ctx, js, wire.StreamOptions{}); !errors.Is(err, wire.ErrForeignStream) {
		t.Errorf("a namespace that differs only in case gave %v", err)
	}
}
