package store

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/test/storetest"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

// fixture is a store whose methods fail the test on an error.
type fixture struct {
	*Store
	t *testing.T
}

func newFixture(t *testing.T, client redis.UniversalClient) fixture {
	return fixture{New(client, "cairn", Options{}), t}
}

func (f fixture) ok(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func delivery(id string, lease time.Duration) Delivery {
	return Delivery{
		Envelope: wire.Envelope{ID: id, Queue: "q", Graph: "g", Version: 1, Input: []byte("{}")},
		Sequence: 1, Stored: time.Now(), AckSubject: "carrier", Lease: lease,
	}
}

func (f fixture) claim(d Delivery, want Verdict) Claim {
	f.t.Helper()
	c, err := f.Claim(f.t.Context(), d)
	if f.ok(err); c.Verdict != want {
		f.t.Fatalf("the claim of %q is %q; want %q", d.ID, c.Verdict, want)
	}
	return c
}

// takeOver claims a job whose lease had no length.
func (f fixture) takeOver(id string) Claim {
	f.t.Helper()
	d := delivery(id, time.Hour)
	f.claim(d, Expired)
	d.TakeOver = true
	return f.claim(d, Claimed)
}

func (f fixture) job(id string) *Job {
	f.t.Helper()
	j, err := f.Load(f.t.Context(), id)
	f.ok(err)
	return j
}

func put(key, value string) record.Batch {
	return record.Batch{Put: []record.Record{{Key: key, Value: []byte(value)}}}
}

func succeeded() *Final {
	return &Final{Record: jobs.Record{Graph: "g", Queue: "q", Status: jobs.Succeeded}}
}

func runSuite(t *testing.T, client redis.UniversalClient) {
	storetest.Run(t, func(t *testing.T) (engine.Store, func() record.Records) {
		f, id := newFixture(t, client), "{"+rand.Text()+"}"
		return f.claim(delivery(id, time.Hour), Claimed).Lease, func() record.Records { return f.job(id).Records }
	})
}

func TestSuiteOnRedis(t *testing.T) {
	t.Parallel()
	runSuite(t, testenv.StartRedis(t).Connect())
}

func TestSuiteOnRedisCluster(t *testing.T) {
	t.Parallel()
	client := testenv.StartRedisCluster(t)
	runSuite(t, client)
	t.Run("every script stays in its slot", func(t *testing.T) { useEveryScript(newFixture(t, client)) })
}

func TestALostLeaseWritesNothing(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t, testenv.StartRedis(t).Connect()), t.Context()
	old := f.claim(delivery("job", 0), Claimed).Lease
	f.takeOver("job")
	_, _, errRelease := old.Release(ctx, Release{Status: jobs.Paused, Batch: put("a", "1")})
	_, errFinish := old.Finish(ctx, succeeded(), time.Hour)
	for name, err := range map[string]error{
		"commit": old.Commit(ctx, put("a", "1")), "check": old.CheckLease(ctx), "renew": f.Renew(ctx, []*Lease{old})[old],
		"release": errRelease, "finish": errFinish,
	} {
		if !errors.Is(err, ErrLost) {
			t.Errorf("%s: %v; want ErrLost", name, err)
		}
	}
	if j := f.job("job"); j.Status != jobs.Running || len(j.Records) > 0 {
		t.Errorf("the job is %s with records %q", j.Status, j.Records)
	}
}

func TestNothingIsStoredOnTopOfALostCommit(t *testing.T) {
	t.Parallel()
	client, ctx := testenv.StartRealRedis(t).Connect(), t.Context()
	f := newFixture(t, client)
	lease, key := f.claim(delivery("job", 0), Claimed).Lease, f.keys("job")[0]
	f.ok(lease.Commit(ctx, put("first", "1")))
	replica := client.Dump(ctx, key).Val()
	f.ok(lease.Commit(ctx, put("second", "2")))
	f.ok(client.RestoreReplace(ctx, key, 0, replica).Err())

	_, _, errRelease := lease.Release(ctx, Release{Status: jobs.Paused})
	if err := lease.Commit(ctx, put("third", "3")); !errors.Is(err, ErrLost) || !errors.Is(errRelease, ErrLost) {
		t.Fatalf("commit: %v; release: %v; want ErrLost of both", err, errRelease)
	}
	f.ok(lease.ClearCrash(ctx))
	if j := f.claim(delivery("job", time.Hour), Claimed).Job; len(j.Records) != 1 || j.Crashes > 0 {
		t.Errorf("the job goes on from %q with %d crashes; want its first commit and none", j.Records, j.Crashes)
	}
}

func TestARebuiltJobTakesCommits(t *testing.T) {
	t.Parallel()
	client, ctx := testenv.StartRedis(t).Connect(), t.Context()
	f := newFixture(t, client)
	f.ok(f.claim(delivery("job", 0), Claimed).Lease.Commit(ctx, put("old", "1")))
	f.ok(client.HDel(ctx, f.keys("job")[0], "status").Err())
	f.ok(f.claim(delivery("job", time.Hour), Claimed).Lease.Commit(ctx, put("new", "2")))
	if records := f.job("job").Records; records["new"] == nil || records[record.KeyDamaged] == nil {
		t.Errorf("the records are %q; want the new one, and the mark of damage", records)
	}
}

func TestAnIdleQueueCutsTheSweepsBackoffShort(t *testing.T) {
	t.Parallel()
	client, ctx := testenv.StartRedis(t).Connect(), t.Context()
	f := newFixture(t, client)
	_, _, err := f.claim(delivery("job", time.Hour), Claimed).Lease.Release(ctx, Release{Status: jobs.Queued})
	f.ok(err)
	// As after a long time in a backlog.
	index := f.prefix("job") + "index:q:queued"
	f.ok(client.HSet(ctx, f.keys("job")[0], "sweeps", 10).Err())
	f.ok(client.ZIncrBy(ctx, index, float64(lastSweep.Milliseconds()), "job").Err())

	for i, step := range []struct {
		idle bool
		want int
	}{{false, 0}, {true, 1}, {true, 0}} {
		found, err := f.Sweep(ctx, "q", 0, step.idle, 0)
		if f.ok(err); len(found) != step.want {
			t.Errorf("sweep %d found %v; want %d jobs", i, found, step.want)
		}
	}
	if next := fromMillis(int64(client.ZScore(ctx, index, "job").Val())); time.Until(next) > idleSweep {
		t.Errorf("the next look is in %s", time.Until(next))
	}
}

func TestAFullRedisLetsStartedWorkEnd(t *testing.T) {
	t.Parallel()
	client, ctx := testenv.StartRealRedis(t).Connect(), t.Context()
	f := newFixture(t, client)
	lease, other := f.claim(delivery("job", time.Hour), Claimed).Lease, f.claim(delivery("other", time.Hour), Claimed).Lease
	f.ok(client.SetRange(ctx, "ballast", 16<<20, "x").Err())
	limit := func(share float64) {
		info, err := ReadInfo(client.Info(ctx, "memory"))
		f.ok(err)
		f.ok(client.ConfigSet(ctx, "maxmemory", fmt.Sprint(int64(share*float64(info.Memory().Used)))).Err())
		f.memory.read = time.Time{}
	}
	large := put("large", strings.Repeat("1", smallWrite+1))

	limit(0.9)
	f.claim(delivery("new", time.Hour), Full)
	f.ok(lease.Commit(ctx, large))

	limit(0.7)
	f.ok(other.Commit(ctx, large))
	if err := lease.Commit(ctx, large); err == nil || !outOfMemory(err) {
		t.Errorf("a second job's large commit: %v; want it to wait its turn", err)
	}
	_, err := other.Finish(ctx, succeeded(), time.Hour)
	f.ok(err)
	f.ok(lease.Commit(ctx, large))

	limit(0.5)
	large.Delete = []string{"large"}
	_, _, errRelease := lease.Release(ctx, Release{Status: jobs.Waiting, Batch: large})
	if err := lease.Commit(ctx, large); err == nil || !outOfMemory(err) || errRelease == nil || !outOfMemory(errRelease) {
		t.Errorf("a large commit: %v; a large release: %v; want both refused so far over the limit", err, errRelease)
	}
	f.ok(lease.Commit(ctx, put("effect", "intent")))
	f.ok(f.Renew(ctx, []*Lease{lease})[lease])
	f.ok(lease.SwapEffect(ctx, "effect", []byte("intent"), []byte("outcome")))
	_, err = f.Announce(ctx, Presence{ID: "worker"}, nil, time.Hour)
	if live, _ := f.Workers(ctx); len(live) != 1 {
		t.Errorf("the live workers are %v (%v)", live, err)
	}
	_, _, err = lease.Release(ctx, Release{Status: jobs.Queued})
	f.ok(err)
	if due, err := f.Due(ctx, "q"); len(due) != 1 {
		t.Fatalf("due: %q (%v); want the job", due, err)
	}
	again := f.claim(delivery("job", time.Hour), Claimed)
	if records := again.Job.Records; len(records) != 2 || string(records["effect"]) != "outcome" {
		t.Errorf("the records are %.80q; want the first large one and the outcome", records)
	}
	_, err = again.Lease.Finish(ctx, succeeded(), time.Hour)
	f.ok(err)
}
