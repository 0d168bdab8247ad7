package checkpoints_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/checkpoints"
	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/worker"
)

const exact = 1<<53 + 1 // which no float64 holds

// The permissions that the manual gives a reader.
var (
	readOnly   = strings.Fields("on >secret ~cairn:* +@read +@connection +time +eval +evalsha")
	surveyOnly = &natsserver.Permissions{
		Publish: &natsserver.SubjectPermission{Allow: []string{
			"$JS.API.STREAM.INFO.CAIRN_JOBS", "$JS.API.CONSUMER.LIST.CAIRN_JOBS",
			"$JS.API.CONSUMER.INFO.CAIRN_JOBS.*", "$JS.API.STREAM.MSG.GET.CAIRN_JOBS", // for Unfetched
			"$JS.API.STREAM.INFO.CAIRN_SIGNALS", "$JS.API.STREAM.MSG.GET.CAIRN_SIGNALS", // for UnreadSignals
		}},
		Subscribe: &natsserver.SubjectPermission{Allow: []string{"_INBOX.reader.>"}},
	}
)

func TestReadingJobsOfEveryStatusWritesNothing(t *testing.T) {
	bus := testenv.StartNATS(t, func(o *natsserver.Options) {
		o.Users = []*natsserver.User{{Username: "admin", Password: "secret"}, {Username: "reader", Password: "secret", Permissions: surveyOnly}}
	})
	ctx, conn, server := t.Context(), bus.Connect(nats.UserInfo("admin", "secret")), testenv.StartRealRedis(t)
	admin := server.Connect()
	stop := runWorker(ctx, worker.Config{NATS: conn, Redis: admin, Queues: []string{"default", "bulk"}})
	producer := must(jobs.NewClient(conn, ""))
	for id, queue := range map[string]string{"paused": "default", "in bulk": "bulk", "succeeded": "default", "cancelled": "default"} {
		must(producer.Wait(ctx, must(producer.Enqueue(ctx, "order", Order{Total: exact}, jobs.ID(id), jobs.Queue(queue)))))
	}
	must(producer.Wait(ctx, must(producer.Enqueue(ctx, "order", map[string]string{"total": "a lot"}, jobs.ID("dead")))))
	must(producer.Cancel(ctx, "cancelled"))
	must(producer.Resume(ctx, "succeeded", "", true))
	testenv.Eventually(t, "the answered job to end", func() bool { return must(producer.Get(ctx, "succeeded")).Status == jobs.Succeeded })
	must(producer.Signal(ctx, jobs.Signal{Name: "paid", Key: "7", ID: "in Redis", Data: exact}))
	testenv.Eventually(t, "the signal to reach its mailbox", func() bool { return len(must(admin.Keys(ctx, "*:mail:unread").Result())) > 0 })
	stop()
	must(admin.HSet(ctx, "cairn:workers", "killed", `{"seen": "2020-01-01T00:00:00Z"}`).Result())

	must(admin.ACLSetUser(ctx, "reader", readOnly...).Result())
	client := redis.NewClient(&redis.Options{Addr: server.Addr(), Username: "reader", Password: "secret"})
	t.Cleanup(func() { _ = client.Close() })
	readerConn := bus.Connect(nats.UserInfo("reader", "secret"), nats.CustomInboxPrefix("_INBOX.reader"))
	reader := must(checkpoints.NewClient(readerConn, client, ""))

	for filter, want := range map[*checkpoints.Query][]string{
		{}:                                   {"cancelled", "dead", "in bulk", "paused", "succeeded"},
		{Status: jobs.Paused}:                {"in bulk", "paused"},
		{Status: jobs.Paused, Queue: "bulk"}: {"in bulk"},
		{Status: jobs.Dead, Graph: "order"}:  {"dead"},
		{Graph: "refund"}:                    nil,
	} {
		var ids []string
		for r, err := range reader.Search(ctx, *filter) {
			ids = append(ids, must(r, err).ID)
			if _, err := checkpoints.State[Order](r.Record); !errors.Is(err, checkpoints.ErrNoState) {
				t.Errorf("the state of a listed job: %v", err)
			}
		}
		if slices.Sort(ids); !slices.Equal(ids, want) {
			t.Errorf("%+v lists %q; want %q", filter, ids, want)
		}
	}

	must(producer.Enqueue(ctx, "order", Order{}, jobs.ID("unfetched"), jobs.Label("customer", "7")))
	var labelled []string
	for r, err := range reader.Search(ctx, checkpoints.Query{Labels: map[string]string{"customer": "7"}, Unfetched: true}) {
		labelled = append(labelled, must(r, err).ID)
	}
	if !slices.Equal(labelled, []string{"unfetched"}) {
		t.Errorf("a search by label finds %q", labelled)
	}

	must(producer.Signal(ctx, jobs.Signal{Name: "declined", Key: "8", ID: "in NATS"}))
	for nameAndKey, want := range map[[2]string]string{
		{}: "in Redis: 9007199254740993; in NATS: null; ", {"declined", ""}: "in NATS: null; ", {"", "7"}: "in Redis: 9007199254740993; ", {"paid", "8"}: "",
	} {
		got := ""
		for s, err := range reader.UnreadSignals(ctx, nameAndKey[0], nameAndKey[1]) {
			got += must(s, err).ID + ": " + string(s.Data) + "; "
		}
		if got != want {
			t.Errorf("the unread signals of %q are %q; want %q", nameAndKey, got, want)
		}
	}

	paused := must(reader.Get(ctx, "paused"))
	if state := must(checkpoints.State[Order](paused)); state != (Order{Total: exact, Receipt: "ch_1"}) {
		t.Errorf("the paused job's state is %+v", state)
	}
	for _, r := range []jobs.Record{paused, must(reader.Get(ctx, "cancelled"))} {
		if len(r.Effects) != 1 || r.Effects[0].Status != jobs.EffectDone || r.Effects[0].Key == "" {
			t.Errorf("the effects of job %q are %+v", r.ID, r.Effects)
		}
	}
	if _, err := checkpoints.State[Order](must(reader.Get(ctx, "succeeded"))); !errors.Is(err, checkpoints.ErrNoState) {
		t.Errorf("the state of a job that has ended: %v", err)
	}
	dead := must(reader.Get(ctx, "dead"))
	if _, err := checkpoints.State[Order](dead); dead.Failure == nil || err == nil || !strings.Contains(err.Error(), "total") {
		t.Errorf("a job whose input does not fit has the failure %v, and decoding its state gives %v", dead.Failure, err)
	}
	if _, err := reader.Get(ctx, "never seen"); !errors.Is(err, jobs.ErrUnknown) {
		t.Errorf("an unknown job: %v", err)
	}

	// A write whose error is dropped shows only here.
	for _, refused := range must(admin.ACLLog(ctx, 10).Result()) {
		t.Errorf("Redis refused the %s %s", refused.Reason, refused.Object)
	}
}

func TestBadArgumentsAreRefusedByName(t *testing.T) {
	env := testenv.New(t)
	conn, client := env.NATS.Connect(), env.Redis.Connect()
	if _, err := checkpoints.NewClient(nil, client, ""); err == nil || !strings.Contains(err.Error(), "NATS") {
		t.Errorf("no NATS connection: %v", err)
	}
	if _, err := checkpoints.NewClient(conn, nil, ""); err == nil || !strings.Contains(err.Error(), "Redis") {
		t.Errorf("no Redis client: %v", err)
	}
	if _, err := deadletter.NewClient(nil, client, ""); err == nil || !strings.Contains(err.Error(), "NATS") {
		t.Errorf("no NATS connection for dead letters: %v", err)
	}
	if _, err := jobs.NewClient(nil, ""); err == nil || !strings.Contains(err.Error(), "NATS") {
		t.Errorf("no NATS connection for a producer: %v", err)
	}
	reader := must(checkpoints.NewClient(conn, client, ""))
	if _, err := reader.Get(t.Context(), ""); !errors.Is(err, jobs.ErrInvalid) {
		t.Errorf("an empty id: %v", err)
	}
	for cause, filter := range map[string]checkpoints.Query{`status "failed"`: {Status: "failed"}, "graph name": {Graph: "a.b"}, "queue name": {Queue: "*"}} {
		var errs []error
		for _, err := range reader.Search(t.Context(), filter) {
			errs = append(errs, err)
		}
		if len(errs) != 1 || !errors.Is(errs[0], jobs.ErrInvalid) || !strings.Contains(errs[0].Error(), cause) {
			t.Errorf("%+v gives %v; want one error about the %s", filter, errs, cause)
		}
	}
}
