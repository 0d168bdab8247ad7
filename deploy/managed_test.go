package deploy_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/internal/test/testenv"
)

// clusterRules are what docs/security.md adds to each user on Redis Cluster.
const clusterRules = "+cluster|slots +cluster|shards +command +asking"

func TestATLSClusterThatAnnouncesAddressesWorksWithTheDocumentedUsers(t *testing.T) {
	t.Parallel()
	if !strings.Contains(read(t, securityPage), "`"+clusterRules+"`") {
		t.Errorf("%s does not give %s", securityPage, clusterRules)
	}
	certs, dir, ctx := newCertificates(t, "localhost"), t.TempDir(), t.Context()
	users := strings.NewReplacer("REDIS_WORKER_PASSWORD", password("worker"), "REDIS_OPERATOR_PASSWORD", password("operator"),
		"+ping", "+ping "+clusterRules).Replace(read(t, redisUsers))
	port := strconv.Itoa(testenv.FreePort(t))
	server := testenv.StartRealRedis(t, "--include", write(t, dir, "users.conf", users+"user admin on >admin ~* +@all\n"),
		"--cluster-enabled", "yes", "--cluster-port", strconv.Itoa(testenv.FreePort(t)), "--cluster-announce-ip", "127.0.0.1", "--tls-cluster", "yes",
		"--tls-port", port, "--tls-ca-cert-file", certs.ca, "--tls-cert-file", certs.cert, "--tls-key-file", certs.key, "--tls-auth-clients", "no")
	admin := redis.NewClient(&redis.Options{Addr: server.Addr(), Username: "admin", Password: "admin"})
	t.Cleanup(func() { check(t, admin.Close()) })
	check(t, admin.ClusterAddSlotsRange(ctx, 0, 16383).Err())
	testenv.Eventually(t, "the cluster to form", func() bool { return strings.Contains(admin.ClusterInfo(ctx).Val(), "cluster_state:ok") })

	natsURL := testenv.StartNATS(t, nil).URL()
	as := func(role, host, program string, args ...string) testenv.Command {
		return testenv.Command{Program: program, Args: args, Env: []string{
			"NATS_URL=" + natsURL, "REDIS_URL=rediss://" + host + ":" + port, "CAIRN_REDIS_MODE=cluster", "CAIRN_REDIS_CA=" + certs.ca,
			"CAIRN_REDIS_USER=" + role, "CAIRN_REDIS_PASSWORD=" + password(role),
		}}
	}
	as("worker", "localhost", "worker", "--graphs", write(t, dir, "a.yaml", "{name: echo, start: a, nodes: {a: {}}}")).Start(t).Await("worker started")
	as("", "localhost", "enqueue", "echo", "{}", "--wait").Must(t)
	for _, command := range []string{"job list", "job cancel unseen", "queue stats", "deps hold bank", "deps release bank", "doctor"} {
		as("operator", "localhost", "cairn", strings.Fields(command)...).Must(t)
	}
	// The certificate is still checked.
	wantRefusal(t, as("operator", "127.0.0.1", "cairn", "job", "list"), "cannot trust", "secret-of")
}
