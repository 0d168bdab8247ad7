//go:build unix

package main

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/worker"
)

//go:embed schema.sql
var schema string

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// shop is a database, a relay that the test drives, and a worker.
type shop struct {
	relay
	t      *testing.T
	env    testenv.Env
	conn   *nats.Conn // the relay's
	stream jetstream.Stream

	mu      sync.Mutex
	shipped []int64
}

func newShop(t *testing.T, url string, retention time.Duration) *shop {
	s := &shop{t: t, env: testenv.New(t)}
	s.conn = s.env.NATS.Connect(nats.ReconnectBufSize(-1)) // fails at once without NATS, where the default takes 5 seconds
	s.relay = relay{db: must(sql.Open("pgx", url)), jobs: must(jobs.NewClient(s.conn, "")), retention: retention, poll: 10 * time.Millisecond}
	t.Cleanup(func() { check(s.db.Close()) })
	s.exec(schema)
	w := must(worker.New(worker.Config{NATS: s.env.NATS.Connect(), Redis: s.env.Redis.Connect()}, shipGraph(retention, func(_ context.Context, o *order) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.shipped = append(s.shipped, o.Number)
		return nil
	})))
	stopped := make(chan error)
	go func() { stopped <- w.Run(t.Context()) }()
	t.Cleanup(func() { check(<-stopped) })
	js := must(jetstream.New(s.env.NATS.Connect()))
	testenv.Eventually(t, "the job stream", func() bool {
		s.stream, _ = js.Stream(t.Context(), "CAIRN_JOBS")
		return s.stream != nil
	})
	return s
}

func (s *shop) exec(statement string) { must(s.db.ExecContext(s.t.Context(), statement)) }

func (s *shop) place(numbers ...int64) {
	for _, number := range numbers {
		check(place(s.t.Context(), s.db, order{Number: number, Item: "tea"}))
	}
}

// begin leaves a transaction open that has enqueued a job.
func (s *shop) begin(id string, input any) *sql.Tx {
	tx := must(s.db.BeginTx(s.t.Context(), nil))
	check(enqueueTx(s.t.Context(), tx, "ship", id, input))
	return tx
}

func (s *shop) rows() (n int) {
	check(s.db.QueryRowContext(s.t.Context(), `SELECT count(*) FROM outbox`).Scan(&n))
	return n
}

// crash relays a batch over a connection that dies between the first enqueue and its delete.
func (s *shop) crash() {
	s.exec(`CREATE FUNCTION die() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()); RETURN OLD; END';
		CREATE TRIGGER die BEFORE DELETE ON outbox FOR EACH ROW EXECUTE FUNCTION die()`)
	if _, err := s.batch(s.t.Context()); err == nil {
		s.t.Fatal("the relay survived")
	}
	s.exec(`DROP FUNCTION die CASCADE`)
}

// want waits until the worker has handled every message. It compares their number, the rows left, and the orders shipped.
func (s *shop) want(messages, rows int, shipped ...int64) {
	s.t.Helper()
	testenv.Eventually(s.t, "the job stream to empty", func() bool {
		info, err := s.stream.Info(s.t.Context())
		return err == nil && info.State.Msgs == 0
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	const form = "%d messages, %d rows left, shipped %v"
	got := fmt.Sprintf(form, s.stream.CachedInfo().State.LastSeq, s.rows(), slices.Sorted(slices.Values(s.shipped)))
	if want := fmt.Sprintf(form, messages, rows, shipped); got != want {
		s.t.Fatalf("%s; want %s", got, want)
	}
}

func TestOutbox(t *testing.T) {
	postgres := testenv.StartPostgres(t)
	story := func(name string, retention time.Duration, tell func(*testing.T, context.Context, *shop)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
			defer cancel()
			tell(t, ctx, newShop(t, postgres.NewDatabase(t), retention))
		})
	}

	story("a rollback enqueues nothing", retention, func(t *testing.T, ctx context.Context, s *shop) {
		s.exec(`INSERT INTO orders VALUES (1, 'tea')`)
		if err := place(ctx, s.db, order{Number: 1}); err == nil {
			t.Fatal("the order was placed twice")
		}
		s.place(2)
		must(s.batch(ctx))
		s.want(1, 0, 2)
	})

	story("transactions commit out of order", retention, func(_ *testing.T, ctx context.Context, s *shop) {
		slow := s.begin("ship-1", order{Number: 1})
		s.place(2)
		must(s.batch(ctx))
		s.want(1, 0, 2)
		check(slow.Commit())
		must(s.batch(ctx))
		s.want(2, 0, 1, 2)
	})

	story("a relay dies between enqueue and delete", retention, func(_ *testing.T, ctx context.Context, s *shop) {
		s.place(1, 2)
		s.crash()
		s.want(1, 2, 1)
		must(s.batch(ctx))
		s.want(3, 0, 1, 2) // NATS has stored the repeat, so its duplicate window plays no part
	})

	story("a repeat after the retention is a dead letter", 3*time.Second, func(t *testing.T, ctx context.Context, s *shop) {
		s.place(1)
		s.crash()
		s.want(1, 1, 1)
		testenv.Eventually(t, "Cairn to forget the job", func() bool {
			_, err := s.jobs.Get(ctx, "ship-1")
			return errors.Is(err, jobs.ErrUnknown)
		})
		must(s.batch(ctx))
		s.want(2, 0, 1)
		if job := must(s.jobs.Get(ctx, "ship-1")); job.Status != jobs.Dead || job.Failure.Class != failure.Expired {
			t.Errorf("%+v", job)
		}
	})

	story("two relays share the rows", retention, func(t *testing.T, ctx context.Context, s *shop) {
		var all []int64
		for number := range int64(batchSize*2 + 50) {
			all = append(all, number)
		}
		s.place(all...)
		stuck := must(s.db.BeginTx(ctx, nil)) // a third, in the middle of its batch
		must(lockDue(ctx, stuck))
		ctx, stop := context.WithCancel(ctx)
		var relays sync.WaitGroup
		defer relays.Wait()
		defer stop()
		for range 2 {
			relays.Go(func() { s.run(ctx) })
		}
		testenv.Eventually(t, "the rows that are not locked", func() bool { return s.rows() <= batchSize })
		s.want(len(all)-batchSize, batchSize, all[batchSize:]...)
		check(stuck.Rollback())
		testenv.Eventually(t, "the other rows", func() bool { return s.rows() == 0 })
		s.want(len(all), 0, all...)
	})

	story("refused rows stay and block nothing", retention, func(t *testing.T, ctx context.Context, s *shop) {
		check(s.begin("list", []int{1}).Commit())
		check(s.begin("large", order{Item: strings.Repeat("x", 600<<10)}).Commit())
		s.place(2)
		must(s.batch(ctx))
		s.want(1, 2, 2)
		var reasons string
		check(s.db.QueryRowContext(ctx, `SELECT string_agg(error, '; ') FROM outbox WHERE due_at IS NULL`).Scan(&reasons))
		if again := must(s.batch(ctx)); again != 0 || !strings.Contains(reasons, "not a JSON object") || !strings.Contains(reasons, "the limit is") {
			t.Errorf("%d rows were tried again; reasons: %s", again, reasons)
		}
		s.exec(`UPDATE outbox SET input = '{"number": 1}', due_at = now() WHERE job_id = 'list'`)
		must(s.batch(ctx))
		s.want(2, 1, 1, 2)
	})

	story("rows wait while NATS is down", retention, func(t *testing.T, ctx context.Context, s *shop) {
		s.env.NATS.Stop()
		testenv.Eventually(t, "the disconnection", s.conn.IsReconnecting)
		s.place(1, 2)
		for _, row := range []string{"row 1:", "row 2:", "row 1:"} { // one that has failed goes last
			if _, err := s.batch(ctx); !strings.HasPrefix(fmt.Sprint(err), row) {
				t.Fatalf("%v; want a failure of %s", err, row)
			}
		}
		s.env.NATS.Start()
		testenv.Eventually(t, "the reconnection", s.conn.IsConnected)
		must(s.batch(ctx))
		s.want(2, 0, 1, 2)
	})

	t.Run("the commands", func(t *testing.T) {
		t.Parallel()
		env, database := testenv.New(t), postgres.NewDatabase(t)
		db := must(sql.Open("pgx", database))
		must(db.ExecContext(t.Context(), schema))
		check(db.Close())
		url := "DATABASE_URL=" + database
		env.Command("examples/outbox", "place", "42", "tea").With(url).Must(t)
		relay := env.Command("examples/outbox", "relay").With(url).Start(t)
		env.Command("examples/outbox").Start(t).Await(`shipped order 42: "tea"`)
		if end := relay.Stop(syscall.SIGTERM); end.Status != 0 {
			t.Errorf("the relay exited %d", end.Status)
		}
	})
}
