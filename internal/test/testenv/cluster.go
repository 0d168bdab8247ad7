package testenv

import (
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

// StartRedisCluster starts a Redis Cluster of three masters, and returns a client that closes with the test.
func StartRedisCluster(t testing.TB) *redis.ClusterClient {
	t.Helper()
	const masters, slots = 3, 16384
	var nodes []*redis.Client
	var addrs []string
	for i := range masters {
		bus := strconv.Itoa(FreePort(t))
		server := StartRealRedis(t, "--cluster-enabled", "yes", "--cluster-port", bus)
		node := server.Connect()
		err := node.ClusterAddSlotsRange(t.Context(), i*slots/masters, (i+1)*slots/masters-1).Err()
		for _, earlier := range nodes {
			if err == nil {
				err = earlier.Do(t.Context(), "CLUSTER", "MEET", "127.0.0.1", server.Port, bus).Err()
			}
		}
		if err != nil {
			t.Fatal(err)
		}
		nodes, addrs = append(nodes, node), append(addrs, server.Addr())
	}
	for _, node := range nodes {
		Eventually(t, "the cluster to form", func() bool {
			return strings.Contains(node.ClusterInfo(t.Context()).Val(), "cluster_state:ok")
		})
	}
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs, ContextTimeoutEnabled: true})
	t.Cleanup(func() { _ = client.Close() })
	return client
}
