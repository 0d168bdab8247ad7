package faults

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/worker"
)

func startNATSCluster(t *testing.T) []*testenv.NATS {
	ports := []int{testenv.FreePort(t), testenv.FreePort(t), testenv.FreePort(t)}
	routes := fmt.Sprintf("nats://127.0.0.1:%d,nats://127.0.0.1:%d,nats://127.0.0.1:%d", ports[0], ports[1], ports[2])
	var nodes []*testenv.NATS
	for i, port := range ports {
		nodes = append(nodes, testenv.StartNATS(t, func(o *server.Options) {
			o.ServerName, o.Routes = fmt.Sprint("node-", i), server.RoutesFromStr(routes)
			o.Cluster = server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: port}
		}))
	}
	testenv.Eventually(t, "the cluster to form", func() bool {
		return slices.ContainsFunc(nodes, func(n *testenv.NATS) bool { return len(n.Server.JetStreamClusterPeers()) == 3 })
	})
	return nodes
}

func TestANATSClusterLosesItsLeader(t *testing.T) {
	t.Parallel()
	nodes := startNATSCluster(t)
	r := rigOn(t, testenv.Env{NATS: nodes[0], Redis: testenv.StartRealRedis(t)})
	stream := r.jobStream().CachedInfo()
	if stream.Config.Replicas != 3 {
		t.Fatalf("the job stream has %d replicas", stream.Config.Replicas)
	}
	leader := nodes[slices.IndexFunc(nodes, func(n *testenv.NATS) bool { return n.Server.Name() == stream.Cluster.Leader })]
	r.start(worker.Config{NATS: leader.Connect()}) // it must find the others by itself
	release := r.midCall()
	leader.Stop()
	release()
	r.recovers(1)
}

func startMaster(t *testing.T) *testenv.Redis {
	return testenv.StartRealRedis(t, "--repl-diskless-sync-delay", "0")
}

func startReplica(t *testing.T, master *testenv.Redis) {
	client := testenv.StartRealRedis(t, "--replicaof", "127.0.0.1", strconv.Itoa(master.Port)).Connect()
	testenv.Eventually(t, "the replica to catch up", func() bool {
		return strings.Contains(client.Info(t.Context(), "replication").Val(), "master_link_status:up")
	})
}

// startSentinel returns the address of a sentinel that knows the master's two replicas.
func startSentinel(t *testing.T, master *testenv.Redis) string {
	port, file := testenv.FreePort(t), filepath.Join(t.TempDir(), "sentinel.conf")
	check(os.WriteFile(file, fmt.Appendf(nil, `bind 127.0.0.1
port %d
sentinel monitor main 127.0.0.1 %d 1
sentinel down-after-milliseconds main 2000
sentinel failover-timeout main 5000
`, port, master.Port), 0o600))
	cmd := exec.Command("redis-server", file, "--sentinel")
	testenv.EndWithParent(cmd)
	check(cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })

	addr := fmt.Sprint("127.0.0.1:", port)
	client := redis.NewSentinelClient(&redis.Options{Addr: addr})
	defer client.Close() //nolint:errcheck // nothing is buffered
	testenv.Eventually(t, "the sentinel to see both replicas", func() bool {
		replicas := client.Replicas(t.Context(), "main").Val()
		return len(replicas) == 2 && replicas[0]["master-link-status"] == "ok" && replicas[1]["master-link-status"] == "ok"
	})
	return addr
}

func TestSentinelFailsOver(t *testing.T) {
	t.Parallel()
	master := startMaster(t)
	startReplica(t, master)
	startReplica(t, master)
	client := redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName: "main", SentinelAddrs: []string{startSentinel(t, master)}, ContextTimeoutEnabled: true,
	})
	t.Cleanup(func() { _ = client.Close() })
	conn := testenv.StartNATS(t, nil).Connect()
	r := rigWith(t, conn, client, "")
	r.start(worker.Config{NATS: conn, Redis: client, SyncReplicas: 1})

	release := r.midCall()
	master.Stop()
	release()
	r.recovers(2) // replication can lose a commit, but no intent
	if calls := r.calls(at("notify")); len(calls) != len(steps)+1 {
		t.Errorf("an at-most-once call was repeated: %v", calls)
	}
}

func TestJobsRunOnRedisCluster(t *testing.T) {
	t.Parallel()
	conn, client := testenv.StartNATS(t, nil).Connect(), testenv.StartRedisCluster(t)
	r := rigWith(t, conn, client, "")
	r.start(worker.Config{NATS: conn, Redis: client})
	r.midCall()()
	r.recovers(1)
	r.logged("Redis at 127.0.0.1:") // each master's settings are checked
}

func TestUnkeyedCallsAndAcksWaitForReplicas(t *testing.T) {
	t.Parallel()
	r := rigOn(t, testenv.Env{NATS: testenv.StartNATS(t, nil), Redis: startMaster(t)})
	r.start(worker.Config{SyncReplicas: 1}, single("plain", r.caller().plain))
	r.logged("it has 0 replicas and the worker waits for 1")
	for _, id := range []string{"kept", "lost"} {
		r.enqueue("order", id)
		testenv.Eventually(t, "the intent of job "+id, func() bool {
			record, _ := r.operator.Get(t.Context(), id)
			return slices.ContainsFunc(record.Effects, func(e jobs.Effect) bool { return e.Node == "notify" })
		})
	}
	r.enqueue("plain", "finished")
	r.reaches("finished", jobs.Succeeded)
	testenv.Eventually(t, "the finished job's message to come back twice", func() bool {
		return must(r.jobStream().Consumer(t.Context(), "default")).CachedInfo().Delivered.Consumer >= 5
	})
	if calls, left := r.calls(at("notify")), r.jobStream().CachedInfo().State.Msgs; len(calls) > 0 || left != 3 {
		t.Fatalf("with no replica, the worker made the calls %v and left %d of 3 messages", calls, left)
	}

	// As a failover would, take an intent away while its worker waits for it.
	check(r.redis.Del(t.Context(), r.keyOf("lost")).Err())
	startReplica(t, r.Redis)
	r.completes("kept", 1)
	r.completes("lost", 2)
	if calls := r.calls(at("notify")); len(calls) != 2 {
		t.Errorf("a call went out on an intent that was lost: %v", calls)
	}
	r.empties(0)
}
