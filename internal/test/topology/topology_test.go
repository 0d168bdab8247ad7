//go:build unix

package topology_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/internal/test/topology"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestAServerThatCannotStartSaysWhy(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "redis-server")
	_, err := topology.StartRedis(t.Context(), t.TempDir(), topology.Single, "--no-such-setting", "1")
	if err == nil || !strings.Contains(err.Error(), "no-such-setting") {
		t.Errorf("got %v; want the server's complaint", err)
	}
}

func TestRedisKeepsAKeyThroughEachChangeOfPrimary(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(testing.TB, ...string) *topology.Redis{"sentinel": testenv.StartSentinel, "cluster": testenv.StartCluster} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, ctx, key := start(t), t.Context(), topology.Tag(0)
			check(t, testenv.ConnectRedis(t, r).Set(ctx, key, "kept", 0).Err())
			first, errFirst := r.Primary(ctx, key)
			replicas, errReplicas := r.Replicas(ctx, key)
			check(t, errFirst, errReplicas)
			testenv.Eventually(t, "the replicas to have the key", func() bool {
				return !slices.ContainsFunc(replicas, func(n *topology.RedisNode) bool { return n.Client.DBSize(ctx).Val() == 0 })
			})

			first.Kill()
			second, err := r.AwaitNewPrimary(ctx, key, first)
			check(t, err, first.Restart(ctx), r.AwaitWhole(ctx))
			third, err := r.Failover(ctx, key)
			check(t, err)
			if got := third.Client.Get(ctx, key); !slices.Contains(replicas, second) || third == second || got.Val() != "kept" {
				t.Errorf("the primaries were %s, %s and %s, which answers %v", first, second, third, got)
			}
		})
	}
}

func TestEachReshardMovesCairnsKeys(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "redis-cli")
	r, ctx := testenv.StartCluster(t), t.Context()
	client := testenv.ConnectRedis(t, r)
	for i := range topology.Tags {
		check(t, client.Set(ctx, topology.Tag(i), i, 0).Err())
	}
	for _, want := range []int64{3, 7, 4} {
		check(t, r.Reshard(ctx), r.AwaitWhole(ctx))
		if got := r.Nodes[0].Client.DBSize(ctx).Val(); got != want {
			t.Fatalf("the first primary has %d keys; want %d", got, want)
		}
	}
}

func TestAFailedReshardIsReportedAndFixed(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "redis-cli")
	r, ctx := testenv.StartCluster(t), t.Context()
	client, target := testenv.ConnectRedis(t, r), r.Nodes[1].Client
	for i := range topology.Tags {
		check(t, client.Set(ctx, topology.Tag(i), i, 0).Err())
	}
	allow := func(rule string) *redis.Cmd { return target.Do(ctx, "ACL", "SETUSER", "default", rule) }
	check(t, allow("-restore-asking").Err())
	if err := r.Reshard(ctx); !errors.Is(err, topology.ErrRedisCLI) || !strings.Contains(err.Error(), "NOPERM") {
		t.Fatalf("got %v; want redis-cli's output", err)
	}
	check(t, allow("+@all").Err(), r.Fix(ctx), r.AwaitWhole(ctx))
}

func TestAStreamOutlivesEachOfItsLeaders(t *testing.T) {
	t.Parallel()
	n, ctx := testenv.StartNATSCluster(t), t.Context()
	js, err := jetstream.New(testenv.ConnectNATS(t, n))
	check(t, err)
	stream, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "S", Replicas: 3})
	check(t, err)
	_, errConsumer := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{Durable: "C"})
	_, errPublish := js.Publish(ctx, "S", nil)
	check(t, errConsumer, errPublish, n.AwaitWhole(ctx))

	before, errBefore := n.ConsumerLeader(ctx, "S", "C")
	after, errAfter := n.StepDownConsumer(ctx, "S", "C")
	first, errFirst := n.StreamLeader(ctx, "S")
	second, errSecond := n.StepDownStream(ctx, "S")
	check(t, errBefore, errAfter, errFirst, errSecond)
	check(t, second.Freeze(), second.Thaw())
	second.Kill()
	third, err := n.StreamLeader(ctx, "S")
	check(t, err, second.Restart(ctx), n.AwaitWhole(ctx))
	info, err := stream.Info(ctx)
	check(t, err)
	if before == after || first == second || second == third || info.State.Msgs != 1 {
		t.Errorf("the consumer's leaders were %s and %s; the stream's were %s, %s and %s, and it has %d messages",
			before, after, first, second, third, info.State.Msgs)
	}
}
