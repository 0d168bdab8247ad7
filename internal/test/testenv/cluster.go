package testenv

import (
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/internal/test/topology"
)

// StartSentinel starts a master, two replicas and three sentinels. args go to the first three.
func StartSentinel(t testing.TB, args ...string) *topology.Redis {
	t.Helper()
	return startTopology(t, topology.Sentinel, args)
}

// StartCluster starts a Redis Cluster of three primaries with a replica each. args go to all six.
func StartCluster(t testing.TB, args ...string) *topology.Redis {
	t.Helper()
	return startTopology(t, topology.Cluster, args)
}

// StartRedisCluster is [StartCluster] for a test that needs only a client. Like [StartRealRedis], it keeps no append-only log.
func StartRedisCluster(t testing.TB) *redis.ClusterClient {
	t.Helper()
	return ConnectRedis(t, StartCluster(t, "--appendonly", "no")).(*redis.ClusterClient)
}

func startTopology(t testing.TB, mode topology.Mode, args []string) *topology.Redis {
	t.Helper()
	Need(t, "redis-server")
	r, err := topology.StartRedis(t.Context(), t.TempDir(), mode, args...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Stop)
	for _, node := range r.All() {
		logOnFailure(t, node.Process)
	}
	return r
}

// ConnectRedis returns a client that closes with the test.
func ConnectRedis(t testing.TB, r *topology.Redis, adjust ...func(*redis.UniversalOptions)) redis.UniversalClient {
	client := r.Client(adjust...)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// StartNATSCluster starts three JetStream servers as processes, with extra arguments.
func StartNATSCluster(t testing.TB, args ...string) *topology.NATS {
	t.Helper()
	return startNATSProcesses(t, topology.Cluster, args)
}

// StartNATSProcess starts a lone server which, unlike that of [StartNATS], can be killed, frozen or of another version.
func StartNATSProcess(t testing.TB, args ...string) *topology.NATS {
	t.Helper()
	return startNATSProcesses(t, topology.Single, args)
}

func startNATSProcesses(t testing.TB, mode topology.Mode, args []string) *topology.NATS {
	t.Helper()
	n, err := topology.StartNATS(t.Context(), t.TempDir(), mode, args...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(n.Stop)
	for _, node := range n.Nodes {
		logOnFailure(t, node.Process)
	}
	return n
}

// ConnectNATS returns a connection that reconnects for ever and closes with the test.
func ConnectNATS(t testing.TB, n *topology.NATS, options ...nats.Option) *nats.Conn {
	t.Helper()
	conn, err := n.Connect(options...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	return conn
}

func logOnFailure(t testing.TB, p *topology.Process) {
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the log of %s ends:\n%s", p, p.LogTail())
		}
	})
}
