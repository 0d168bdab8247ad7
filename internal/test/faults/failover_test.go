package faults

import (
	"context"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/internal/test/topology"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/worker"
)

// usualLease is a worker's default, with which these tests run.
const usualLease = 15 * time.Second

var replicated = map[string]func(testing.TB, ...string) *topology.Redis{"Sentinel": testenv.StartSentinel, "Redis Cluster": testenv.StartCluster}

// rigOver starts two workers on a Redis of several servers. Its clients have the settings that worker.Config asks for.
func rigOver(t *testing.T, servers *topology.Redis, graphs ...pipeline.AnyGraph) *rig {
	connect := func() redis.UniversalClient {
		return testenv.ConnectRedis(t, servers, func(o *redis.UniversalOptions) { o.DialTimeout, o.ReadTimeout = 2*time.Second, 2*time.Second })
	}
	server := testenv.StartNATS(t, nil)
	r := rigWith(t, server.Connect(), connect(), "")
	for range 2 {
		r.start(worker.Config{NATS: server.Connect(), Redis: connect(), Lease: usualLease}, graphs...)
	}
	return r
}

// during calls do with one number after another, from before a change of the servers until after it, and returns how often.
func during(change func(), do func(n int)) int {
	var n int
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for ; ; n++ {
			select {
			case <-stop:
				return
			case <-time.After(20 * time.Millisecond):
				do(n)
			}
		}
	}()
	func() {
		defer func() { close(stop); <-stopped }() // also if change ends the test
		change()
	}()
	return n
}

func TestAPlannedFailoverLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	for name, start := range replicated {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			servers := start(t)
			r, ctx := rigOver(t, servers, single("ask", asker)), t.Context()
			var cancelled sync.Map
			var commands sync.WaitGroup
			sent := during(func() {
				r.await(20, at("close"))
				must(servers.Failover(ctx, topology.Tag(0)))
				r.await(len(r.calls(at("close")))+40, at("close"))
			}, func(n int) {
				must(r.producer.Enqueue(ctx, "order", order{}, jobs.ID(fmt.Sprint("order-", n))))
				must(r.producer.Enqueue(ctx, "ask", order{}, jobs.ID(fmt.Sprint("ask-", n))))
				if n%5 > 0 {
					return
				}
				commands.Go(func() { // a new process, which has never seen the replicas
					client, id := servers.Client(), fmt.Sprint("unsent-", n)
					defer client.Close() //nolint:errcheck // nothing is buffered
					if _, err := must(operator.New(r.operator.Conn, client, "")).Cancel(ctx, id, "the test"); err == nil {
						cancelled.Store(id, true)
					}
				})
			})
			commands.Wait()
			r.empties(0)
			for n := range sent {
				r.completes(fmt.Sprint("order-", n), 1)
				r.reaches(fmt.Sprint("ask-", n), jobs.Paused)
			}
			for id := range cancelled.Range {
				r.reaches(id.(string), jobs.Cancelled)
			}
		})
	}
}

func TestAFailoverThatBeganBeforeTheFirstWorkerLosesNothing(t *testing.T) {
	t.Parallel()
	servers, ctx := testenv.StartSentinel(t), t.Context()
	conn, client := testenv.StartNATS(t, nil).Connect(), testenv.ConnectRedis(t, servers)
	r := rigWith(t, conn, client, "")
	const count = 20
	for n := range count {
		r.enqueue("order", fmt.Sprint(n))
	}
	old := must(servers.Primary(ctx, ""))
	check(client.Ping(ctx).Err())
	check(servers.Sentinels[0].Client.Do(ctx, "SENTINEL", "FAILOVER", topology.MasterName).Err())
	testenv.Eventually(t, "the promotion", func() bool { return !strings.Contains(old.Client.Info(ctx).Val(), "connected_slaves:2") })
	r.start(worker.Config{NATS: conn, Redis: client, Lease: usualLease})
	must(r.operator.Cancel(ctx, "unsent", ""))
	must(servers.AwaitNewPrimary(ctx, "", old))
	r.operator = must(operator.New(conn, testenv.ConnectRedis(t, servers), ""))
	r.reaches("unsent", jobs.Cancelled)
	for n := range count {
		r.completes(fmt.Sprint(n), 1)
	}
}

// With no other replica, the second failover promotes the old primary, which has none of the writes since the first.
func TestFailingOverAndStraightBackLosesNothing(t *testing.T) {
	t.Parallel()
	servers, ctx := testenv.StartSentinel(t), t.Context()
	old := must(servers.Primary(ctx, ""))
	must(servers.Replicas(ctx, ""))[0].Kill()
	r := rigOver(t, servers)
	sent := during(func() {
		r.await(20, at("close"))
		for range 2 {
			must(servers.Failover(ctx, ""))
			time.Sleep(time.Second) // for the workers to write to it
		}
	}, func(n int) { must(r.producer.Enqueue(ctx, "order", order{}, jobs.ID(fmt.Sprint(n)))) })
	if now := must(servers.Primary(ctx, "")); now != old {
		t.Fatalf("the primary is %s; want %s again", now, old)
	}
	r.empties(0)
	for n := range sent {
		r.completes(fmt.Sprint(n), 1)
	}
}

func TestACommandWaitsOutAFailoverWithOneReplica(t *testing.T) {
	t.Parallel()
	servers, ctx := testenv.StartSentinel(t), t.Context()
	must(servers.Replicas(ctx, ""))[0].Kill()
	for _, sentinel := range servers.Sentinels { // slow to demote the old primary; Redis 6.2 refuses this, and is so anyway
		_ = sentinel.Client.Do(ctx, "SENTINEL", "DEBUG", "INFO-PERIOD", 10_000, "PUBLISH-PERIOD", 3000).Err()
	}
	r := rigWith(t, testenv.StartNATS(t, nil).Connect(), testenv.ConnectRedis(t, servers), "")
	must(r.operator.Cancel(ctx, "before", ""))
	must(servers.Failover(ctx, ""))
	must(r.operator.Cancel(ctx, "after", ""))
	r.reaches("after", jobs.Cancelled)
}

func TestWorkGoesOnSoonAfterAPrimaryIsReplaced(t *testing.T) {
	t.Parallel()
	for name, start := range replicated {
		for fault, strike := range strikes {
			t.Run(name+", "+fault, func(t *testing.T) {
				t.Parallel()
				servers := start(t)
				r, ctx := rigOver(t, servers), t.Context()
				release := r.midCall()
				key := topology.Tag(int(crc32.ChecksumIEEE([]byte("notify")) % topology.Tags))
				primary := must(servers.Primary(ctx, key))
				strike(primary)
				release()
				must(servers.AwaitNewPrimary(ctx, key, primary))
				replaced := time.Now()
				r.recovers(1)
				// Well under the minute after which the client would look by itself.
				if took := time.Since(replaced); took > 30*time.Second {
					t.Errorf("the jobs ended %s after the failover", took)
				} else {
					t.Log("the jobs ended after", took)
				}
			})
		}
	}
}

var strikes = map[string]func(*topology.RedisNode){
	"killed": func(n *topology.RedisNode) { n.Kill() },
	"frozen": func(n *topology.RedisNode) { check(n.Freeze()) },
}

func TestALostReplicaDoesNotStopTheWork(t *testing.T) {
	t.Parallel()
	for fault, strike := range strikes {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			servers := testenv.StartSentinel(t, "--appendonly", "no")
			r := rigOver(t, servers)
			release := r.midCall()
			for _, replica := range must(servers.Replicas(t.Context(), "")) {
				strike(replica)
			}
			release()
			r.recovers(1)
			r.logged("no longer counts")
			// Its replicas still count as keeping the data.
			r.start(worker.Config{NATS: r.operator.Conn, Redis: r.redis})
			testenv.Eventually(t, "a third worker to start", func() bool { return strings.Count(r.logs.String(), "worker started") == 3 })
		})
	}
}

func TestAReshardLosesNothing(t *testing.T) {
	t.Parallel()
	servers := testenv.StartCluster(t)
	expiring := single("expiring", func(ctx context.Context, _ *order) error {
		_, err := pipeline.Ask(ctx, pipeline.Question[bool]{Text: "Go on?", Expires: time.Second, Default: new(true)})
		return err
	})
	r, ctx := rigOver(t, servers, expiring), t.Context()
	slow := func(c call) bool { return strings.HasPrefix(c.Job, "slow") && c.Node == "notify" }
	release := r.hold(slow)
	const held = 48
	for n := range held {
		r.enqueue("order", fmt.Sprint("slow-", n))
	}
	r.await(held, slow)
	// So many keys that each slot takes a while to move, and is half moved at a heartbeat or a sweep.
	ballast := r.redis.Pipeline()
	for n := range 1500 * topology.Tags {
		ballast.Set(ctx, fmt.Sprint(topology.Tag(n%topology.Tags), n), "", 0)
	}
	must(ballast.Exec(ctx))

	sent := during(func() {
		for range 2 {
			check(servers.AwaitWhole(ctx))
			if err := servers.Reshard(ctx, "--cluster-pipeline", "1"); err != nil {
				t.Fatal(err)
			}
		}
	}, func(n int) { must(r.producer.Enqueue(ctx, "expiring", order{}, jobs.ID(fmt.Sprint("expiring-", n)))) })
	release()
	for n := range held {
		r.completes(fmt.Sprint("slow-", n), 1)
	}
	for n := range sent {
		r.reaches(fmt.Sprint("expiring-", n), jobs.Succeeded)
	}
	if counts := must(r.operator.Store.Count(ctx, "default")); counts != (store.Counts{}) {
		t.Errorf("the indexes still count %+v", counts)
	}
}

func TestNoJobRunsWithFewerReplicasThanWereAskedFor(t *testing.T) {
	t.Parallel()
	r := rigOn(t, testenv.Env{NATS: testenv.StartNATS(t, nil), Redis: testenv.StartRealRedis(t, "--repl-diskless-sync-delay", "0")})
	r.start(worker.Config{SyncReplicas: 1})
	r.logged("it has 0 live replicas and the worker waits for 1")
	r.enqueue("order", "job")
	r.logged("0 of 1 replicas confirmed it")
	if calls := r.calls(ofJob("job")); len(calls) > 0 {
		t.Fatalf("with no replica, the worker made the calls %v", calls)
	}
	if _, err := r.operator.Cancel(t.Context(), "unsent", ""); err == nil || !strings.Contains(err.Error(), "--sync-replicas") {
		t.Errorf("with no replica, a cancel gave %v; want it to keep to the workers' number", err)
	}
	testenv.StartRealRedis(t, "--replicaof", "127.0.0.1", strconv.Itoa(r.Redis.Port))
	r.completes("job", 1)
	r.empties(0)
}

func TestANATSClusterLosesItsLeader(t *testing.T) {
	t.Parallel()
	servers, client := testenv.StartNATSCluster(t, "--no_advertise"), testenv.StartRealRedis(t).Connect()
	// As behind one address: the client that creates the streams knows of no other server.
	alone := must(nats.Connect(servers.Nodes[0].URL()))
	t.Cleanup(alone.Close)
	rigWith(t, alone, client, "")
	r := rigWith(t, testenv.ConnectNATS(t, servers), client, "")
	if jobs, dead := r.jobStream().CachedInfo().Config.Replicas, r.deadStream().CachedInfo().Config.Replicas; jobs != 3 || dead != 3 {
		t.Fatalf("the streams have %d and %d replicas", jobs, dead)
	}
	r.start(worker.Config{NATS: testenv.ConnectNATS(t, servers), Redis: client})
	release := r.midCall()
	must(servers.StreamLeader(t.Context(), "CAIRN_JOBS")).Kill()
	release()
	r.recovers(1)
}
