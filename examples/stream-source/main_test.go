package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/worker"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

type order struct {
	Number int `json:"number"`
}

var placed = feed{stream: "ORDERS", subject: "orders.placed.*", graph: "ship"}

// shop has Cairn's streams, and two of its own.
type shop struct {
	t     *testing.T
	ctx   context.Context
	js    jetstream.JetStream
	jobs  *jobs.Client
	redis *testenv.Redis

	mu      sync.Mutex
	shipped []int
	ids     map[int]string
}

func newShop(t *testing.T, conn *nats.Conn, redis *testenv.Redis) *shop {
	ctx, cancel := context.WithTimeout(t.Context(), 2*testenv.Patience)
	t.Cleanup(cancel)
	s := &shop{t: t, ctx: ctx, js: must(jetstream.New(conn)), jobs: must(jobs.NewClient(conn, "")), redis: redis, ids: map[int]string{}}
	check(wire.Namespace("cairn").EnsureStreams(ctx, s.js, wire.StreamOptions{}))
	s.create("ORDERS")
	s.create("GIFTS")
	return s
}

func (s *shop) create(name string) {
	must(s.js.CreateStream(s.ctx, jetstream.StreamConfig{Name: name, Subjects: []string{strings.ToLower(name) + ".>"}}))
}

func (s *shop) startWorker() {
	g := pipeline.New[order]("ship")
	g.Start(g.Node("ship", func(ctx context.Context, o *order) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.shipped, s.ids[o.Number] = append(s.shipped, o.Number), pipeline.Current(ctx).JobID
		return nil
	}))
	w := must(worker.New(worker.Config{NATS: s.js.Conn(), Redis: s.redis.Connect()}, g))
	stopped := make(chan error)
	go func() { stopped <- w.Run(s.ctx) }()
	s.t.Cleanup(func() { check(<-stopped) })
}

// publish takes headers as pairs of a name and a value.
func (s *shop) publish(subject, body string, headers ...string) {
	msg := &nats.Msg{Subject: subject, Data: []byte(body), Header: nats.Header{}}
	for pair := range slices.Chunk(headers, 2) {
		msg.Header.Set(pair[0], pair[1])
	}
	must(s.js.PublishMsg(s.ctx, msg))
}

func (s *shop) place(number int, headers ...string) {
	s.publish("orders.placed.eu", fmt.Sprintf(`{"number": %d}`, number), headers...)
}

// want waits for the last of the orders, and for the job stream to empty. NATS copies in order, so no earlier message is still to come.
func (s *shop) want(shipped ...int) {
	s.t.Helper()
	testenv.Eventually(s.t, fmt.Sprint("orders ", shipped), func() bool {
		if s.id(shipped[len(shipped)-1]) == "" {
			return false
		}
		stream, err := s.js.Stream(s.ctx, jobStream)
		return err == nil && stream.CachedInfo().State.Msgs == 0
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.Sort(s.shipped); !slices.Equal(s.shipped, shipped) {
		s.t.Fatalf("shipped %v; want %v", s.shipped, shipped)
	}
}

func (s *shop) id(number int) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ids[number]
}

func TestEachNewMessageIsOneJob(t *testing.T) {
	t.Parallel()
	env := testenv.New(t)
	s := newShop(t, env.NATS.Connect(), env.Redis)
	s.place(0)
	add := env.Command("examples/stream-source", "--stream", "ORDERS", "--subject", placed.subject, "--graph", "ship")
	add.Must(t)
	s.place(1)
	add.Must(t)
	env.Command("cairn", "setup").Must(t)
	if report := env.Command("cairn", "doctor").Must(t); strings.Contains(report, "source") {
		t.Error(report)
	}
	s.startWorker()

	s.publish("orders.cancelled.eu", `{"number": 9}`)
	for range 2 {
		s.place(2, "Nats-Msg-Id", "placed-2")
		s.place(3, "Cairn-Job-Id", "ship-3", "Cairn-Labels", "shop=north", "Content-Type", "application/json", "Nats-Expected-Stream", "ORDERS")
		s.place(4) // nothing says that these two are the same
	}
	s.place(5)
	s.want(1, 2, 3, 4, 4, 5)
	if !strings.HasPrefix(s.id(1), "msg-") || s.id(2) != "placed-2" || s.id(3) != "ship-3" {
		t.Errorf("ids: %v", s.ids)
	}
	if shown := env.Command("cairn", "job", "show", "ship-3", "--json").Must(t); !strings.Contains(shown, `"shop":"north"`) {
		t.Errorf("the label is not in %s", shown)
	}
}

func TestHistoryAndMessagesThatMakeNoGoodJob(t *testing.T) {
	t.Parallel()
	env := testenv.New(t)
	s := newShop(t, env.NATS.Connect(), env.Redis)
	s.place(1, "Nats-Msg-Id", "shared")
	s.publish("orders.placed.eu", "\x08\x01", "Nats-Msg-Id", "binary")
	// It is as large as the server allows, with its header.
	s.publish("orders.placed.eu", `{"note": "`+strings.Repeat("x", int(s.js.Conn().MaxPayload())-50)+`"}`, "Nats-Msg-Id", "large")
	s.place(2)
	all := placed
	all.history = true
	check(addSource(s.ctx, s.js, all))
	s.startWorker()
	s.want(1, 2)
	for _, id := range []string{"binary", "large"} {
		if job := must(s.jobs.Get(s.ctx, id)); job.Status != jobs.Dead || job.Failure.Class != failure.Invalid {
			t.Errorf("%s: %+v", id, job)
		}
	}

	check(addSource(s.ctx, s.js, feed{stream: "GIFTS", subject: "gifts.*", graph: "ship"}))
	events := must(s.js.Conn().SubscribeSync("cairn.events.ship.*.input_ignored"))
	s.publish("gifts.placed", `{"number": 9}`, "Nats-Msg-Id", "shared")
	must(events.NextMsgWithContext(s.ctx))
	s.place(3)
	s.want(1, 2, 3)
}

func TestARestartCopiesNothingAgain(t *testing.T) {
	t.Parallel()
	env := testenv.New(t)
	s := newShop(t, env.NATS.Connect(), env.Redis)
	check(addSource(s.ctx, s.js, placed))
	s.startWorker()
	s.place(1)
	s.want(1)
	env.NATS.Stop()
	testenv.Eventually(t, "the disconnection", s.js.Conn().IsReconnecting)
	env.NATS.Start()
	s.place(2)
	s.want(1, 2)
	if copied := must(s.js.Stream(s.ctx, jobStream)).CachedInfo().State.LastSeq; copied != 2 {
		t.Errorf("NATS made %d copies of 2 messages", copied)
	}
}

// NATS saves a source's position only now and then, so here it does copy messages again.
func TestACrashRunsNothingAgain(t *testing.T) {
	t.Parallel()
	server := testenv.StartNATSProcess(t)
	s := newShop(t, testenv.ConnectNATS(t, server), testenv.StartRedis(t))
	check(addSource(s.ctx, s.js, placed))
	s.startWorker()
	s.place(1)
	s.place(2, "Nats-Msg-Id", "placed-2")
	s.want(1, 2)
	server.Nodes[0].Kill()
	check(server.Nodes[0].Restart(s.ctx))
	check(server.AwaitWhole(s.ctx))
	s.place(3)
	s.want(1, 2, 3)
}
