package store

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/internal/test/testenv"
)

func TestWhichReplicasAWriteWaitsFor(t *testing.T) {
	const offset = 100
	for name, c := range map[string]struct {
		stored    map[string]string
		replicas  []string
		confirmed int
		want      []string
	}{
		"all have it":               {nil, []string{"a online 100", "b online 100"}, 2, nil},
		"one that is new":           {nil, []string{"a online 100", "b online 90"}, 1, []string{"b:1"}},
		"one that has gone":         {map[string]string{"a:1": "id 0", "b:1": "id 0"}, []string{"a online 100"}, 1, []string{"b:1"}},
		"another primary's":         {map[string]string{"b:1": "old 0"}, []string{"a online 100"}, 1, nil},
		"one that is behind":        {map[string]string{"b:1": "id 50"}, []string{"a online 100", "b online 40"}, 1, nil},
		"one that has caught up":    {map[string]string{"b:1": "id 50"}, []string{"a online 100", "b online 50"}, 1, []string{"b:1"}},
		"the wrong one has it":      {map[string]string{"b:1": "id 200"}, []string{"a online 90", "b online 100"}, 1, []string{"a:1"}},
		"one that starts anew":      {map[string]string{"b:1": "id 0"}, []string{"b send_bulk 0"}, 0, []string{"b:1"}},
		"one from before a restart": {map[string]string{"b:1": "earlier 0"}, nil, 0, []string{"b:1"}},
	} {
		info := Info{"master_replid": "id", "connected_slaves": fmt.Sprint(len(c.replicas))}
		for i, replica := range c.replicas {
			f := strings.Fields(replica)
			info[fmt.Sprint("slave", i)] = fmt.Sprintf("ip=%s,port=1,state=%s,offset=%s,lag=0", f[0], f[1], f[2])
		}
		if got := readRoster(c.stored, func(id string) bool { return id != "old" }).awaited(info.replication(), offset, c.confirmed); !slices.Equal(got, c.want) {
			t.Errorf("%s: it waits for %q; want %q", name, got, c.want)
		}
	}
}

// claimOnce does not wait for a failover to end.
func claimOnce(f fixture) error {
	ctx, cancel := context.WithCancelCause(f.t.Context())
	defer cancel(nil)
	f.options.OnOutage = cancel
	defer func() { f.options.OnOutage = nil }()
	_, err := f.Claim(ctx, delivery("after", time.Hour))
	return err
}

// Behind one address, nothing tells a client that the primary has changed.
func TestAnOldPrimaryConfirmsNothingOnceAReplicaIsPromoted(t *testing.T) {
	t.Parallel()
	for name, password := range map[string]string{"open": "", "with a password": "secret"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, settings := t.Context(), []string{"--repl-diskless-sync-delay", "0", "--requirepass", password, "--masterauth", password}
			connect := func(server *testenv.Redis) *redis.Client {
				client := redis.NewClient(&redis.Options{Addr: server.Addr(), Password: password, ContextTimeoutEnabled: true})
				t.Cleanup(func() { _ = client.Close() })
				return client
			}
			old := testenv.StartRealRedis(t, settings...)
			settings = append(settings, "--replicaof", "127.0.0.1", strconv.Itoa(old.Port))
			promoted := testenv.StartRealRedis(t, settings...)
			testenv.StartRealRedis(t, settings...)
			client := connect(old)
			testenv.Eventually(t, "both replicas", func() bool { return strings.Count(client.Info(ctx).Val(), "state=online") == 2 })
			newFixture(t, client).claim(delivery("before", time.Hour), Claimed)

			f := newFixture(t, client) // which knows the replicas only from their roster
			f.ok(connect(promoted).Do(ctx, "REPLICAOF", "NO", "ONE").Err())
			testenv.Eventually(t, "the link to close", func() bool { return strings.Contains(client.Info(ctx).Val(), "connected_slaves:1") })
			if err := claimOnce(f); !errors.Is(err, errUnconfirmed) {
				t.Errorf("a claim on the old primary: %v; want it unconfirmed", err)
			}
			promoted.Stop()
			f.claim(delivery("at last", time.Hour), Claimed)
		})
	}
}

// Sentinel goes on with a failover that it has begun, even if the primary is back.
func TestARestartedPrimaryConfirmsNothingWhileAReplicaMayYetBePromoted(t *testing.T) {
	t.Parallel()
	ctx, old := t.Context(), testenv.StartRealRedis(t, "--repl-diskless-sync-delay", "0")
	client, replica := old.Connect(), testenv.StartRealRedis(t, "--replicaof", "127.0.0.1", strconv.Itoa(old.Port)).Connect()
	testenv.Eventually(t, "the replica", func() bool { return strings.Contains(client.Info(ctx).Val(), "state=online") })
	f := newFixture(t, client)
	f.claim(delivery("before", time.Hour), Claimed)
	f.ok(replica.ConfigSet(ctx, "masterauth", "wrong").Err()) // which keeps it from coming back
	old.Stop()
	old.Start()

	connections := func() string { return replica.InfoMap(ctx, "stats").Item("Stats", "total_connections_received") }
	before, claimed := connections(), make(chan error, 1)
	go func() { claimed <- claimOnce(f) }()
	testenv.Eventually(t, "the replica to be asked", func() bool { return connections() != before || len(claimed) > 0 })
	f.ok(replica.Do(ctx, "REPLICAOF", "NO", "ONE").Err())
	if err := <-claimed; !errors.Is(err, errUnconfirmed) {
		t.Errorf("a claim on the old primary: %v; want it unconfirmed", err)
	}
}

func TestManySilentReplicasAreGivenUpTogether(t *testing.T) {
	t.Parallel()
	client := testenv.StartRealRedis(t).Connect()
	f := newFixture(t, client)
	for range 8 {
		deaf, err := net.Listen("tcp", "127.0.0.1:0")
		f.ok(err)
		t.Cleanup(func() { _ = deaf.Close() })
		f.ok(client.HSet(t.Context(), f.prefixes[0]+"replicas", deaf.Addr().String(), "earlier 0").Err())
	}
	f.claim(delivery("job", time.Hour), Claimed)
}

// promote returns a primary that has its one replica on the roster, and that replica, promoted.
func promote(t *testing.T) (f fixture, old, promoted *testenv.Redis) {
	t.Helper()
	ctx, old := t.Context(), testenv.StartRealRedis(t, "--repl-diskless-sync-delay", "0")
	client, promoted := old.Connect(), testenv.StartRealRedis(t, "--replicaof", "127.0.0.1", strconv.Itoa(old.Port))
	testenv.Eventually(t, "the replica", func() bool { return strings.Contains(client.Info(ctx).Val(), "state=online") })
	f = newFixture(t, client)
	f.claim(delivery("before", time.Hour), Claimed)
	f.ok(client.Set(ctx, f.prefixes[0]+"watched", 1, time.Hour).Err())
	f.ok(promoted.Connect().Do(ctx, "REPLICAOF", "NO", "ONE").Err())
	testenv.Eventually(t, "the link to close", func() bool { return strings.Contains(client.Info(ctx).Val(), "connected_slaves:0") })
	return f, old, promoted
}

// Sentinel closes a server's connections whenever it changes its role.
func TestADroppedConnectionIsNotTakenForADeath(t *testing.T) {
	t.Parallel()
	for name, behind := range map[string]int{"of a promoted replica": 0, "of the old primary": leads} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, old, other := promote(t)
			ctx, client, key := t.Context(), old.Connect(), f.prefixes[0]+"replicas"
			id := client.InfoMap(ctx, "replication").Item("Replication", "master_replid")
			if behind == leads {
				id = "earlier"
			}
			f.ok(client.Del(ctx, key).Err())
			proxy := testenv.StartProxy(t, other.Addr())
			proxy.Flaky.Store(true)
			f.ok(client.HSet(ctx, key, proxy.Addr, fmt.Sprint(id, " ", behind)).Err())
			if err := claimOnce(f); !errors.Is(err, errUnconfirmed) {
				t.Errorf("a claim beside another primary: %v; want it unconfirmed", err)
			}
		})
	}
}

func TestAPrimaryIsNotTakenForTheOneThatSentinelNames(t *testing.T) {
	t.Parallel()
	_, old, promoted := promote(t)
	// The client's own connections stay with the old primary, and only redial reaches the new one.
	servers := map[string]string{"FailoverClient": old.Addr(), "": promoted.Addr()}
	dial := func(_ context.Context, network, addr string) (net.Conn, error) {
		return net.Dial(network, servers[addr])
	}
	client := redis.NewClient(&redis.Options{Addr: "FailoverClient", ContextTimeoutEnabled: true, Dialer: dial})
	t.Cleanup(func() { _ = client.Close() })
	if err := claimOnce(newFixture(t, client)); !errors.Is(err, errUnconfirmed) {
		t.Errorf("a claim on the old primary: %v; want it unconfirmed", err)
	}
}

func TestNoJobIsSweptWhileItsWritesWaitForAReplica(t *testing.T) {
	t.Parallel()
	server := testenv.StartRealRedis(t, "--repl-diskless-sync-delay", "0")
	f := fixture{New(server.Connect(), "cairn", Options{SyncReplicas: 1, SetsFloor: true}), t}
	newFixture(t, server.Connect()).claim(delivery("job", 0), Claimed)
	if err := claimOnce(f); !errors.Is(err, errUnconfirmed) {
		t.Fatalf("a claim with no replica: %v", err)
	}
	if swept, err := f.Sweep(t.Context(), "q", 0, true, 0); len(swept) > 0 || err != nil {
		t.Errorf("swept %v, %v; want none", swept, err)
	}
	testenv.StartRealRedis(t, "--replicaof", "127.0.0.1", strconv.Itoa(server.Port))
	testenv.Eventually(t, "the replica", func() bool { return claimOnce(f) == nil })
	if swept, err := f.Sweep(t.Context(), "q", 0, true, 0); len(swept) != 1 || err != nil {
		t.Errorf("with a replica, swept %v, %v; want the job", swept, err)
	}
}

// deadlines notes when each pipeline with a script would time out.
type deadlines map[string]time.Time

func (deadlines) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (deadlines) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (d deadlines) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		d[cmds[0].Name()], _ = ctx.Deadline()
		return next(ctx, cmds)
	}
}

// A new primary knows no scripts, and waiting for its replicas may have used up the first round trip.
func TestACallThatIsSentAgainHasItsOwnRoundTrip(t *testing.T) {
	client, seen := testenv.StartRealRedis(t).Connect(), deadlines{}
	client.AddHook(seen)
	newFixture(t, client).claim(delivery("job", time.Hour), Claimed)
	if first, again := seen["evalsha"], seen["eval"]; first.IsZero() || !again.After(first) {
		t.Errorf("the call had until %s, and then until %s", first, again)
	}
}

// The take may have gone to the new primary. A taker that was told to stop would fail a task that is still its own.
func TestAnOldPrimaryTellsNoTakerToStop(t *testing.T) {
	t.Parallel()
	f, _, promoted := promote(t)
	ref := OfferRef{Name: "call", Job: "job", ID: "offer"}
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	f.options.OnOutage = cancel
	if o, err := f.BeatOffer(ctx, ref, "secret", NATS, nil); !errors.Is(err, errUnconfirmed) {
		t.Errorf("a beat on the old primary: %+v, %v; want it unconfirmed", o, err)
	}
	if o, err := newFixture(t, promoted.Connect()).BeatOffer(t.Context(), ref, "secret", NATS, nil); err != nil || o.Verdict != OfferStale {
		t.Errorf("a beat on the new primary: %+v, %v; want it stale", o, err)
	}
}
