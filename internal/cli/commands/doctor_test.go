package commands_test

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/spf13/cobra"

	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/commands"
	"github.com/cairn/cairn/internal/cli/servers"
	"github.com/cairn/cairn/internal/operator/doctor"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/internal/wire"
)

func cairnDoctor(t *testing.T, env testenv.Env, args ...string) (output string, status int) {
	var out strings.Builder
	root := &cobra.Command{Use: "cairn"}
	root.SetOut(&out)
	root.SetErr(t.Output())
	cli.AddJSON(root)
	root.AddCommand(commands.Doctor(servers.AddFlags(root.PersistentFlags())))
	status = cli.Run(t.Context(), root, append([]string{"doctor", "--nats", env.NATS.URL(), "--redis", env.Redis.URL()}, args...))
	return out.String(), status
}

func expectFindings(t *testing.T, env testenv.Env, wantStatus int, want []string, args ...string) {
	t.Helper()
	output, status := cairnDoctor(t, env, append(args, "--json")...)
	var got []string
	for line := range strings.Lines(output) {
		var f doctor.Finding
		if err := json.Unmarshal([]byte(line), &f); err != nil || f.Problem == "" || f.Fix == "" {
			t.Errorf("%q is no whole finding (%v)", line, err)
		}
		got = append(got, string(f.Severity)+" "+f.Setting)
	}
	if status != wantStatus || !slices.Equal(got, want) {
		t.Errorf("status %d and %q; want %d and %q", status, got, wantStatus, want)
	}
}

func startDoctorEnv(t *testing.T, redisArgs ...string) (testenv.Env, jetstream.JetStream) {
	env := testenv.Env{NATS: testenv.StartNATS(t, nil), Redis: testenv.StartRealRedis(t, redisArgs...)}
	js, err := jetstream.New(env.NATS.Connect())
	if err != nil {
		t.Fatal(err)
	}
	return env, js
}

func TestCairnsOwnSettingsPass(t *testing.T) {
	env, js := startDoctorEnv(t, "--appendonly", "yes")
	expectFindings(t, env, 0, []string{"unchecked stream", "unchecked stream", "unchecked stream"})

	ns := wire.Namespace(wire.DefaultNamespace)
	if err := errors.Join(ns.EnsureStreams(t.Context(), js, wire.StreamOptions{}), ns.EnsureSignals(t.Context(), js, wire.StreamOptions{})); err != nil {
		t.Fatal(err)
	}
	if _, err := ns.EnsureConsumer(t.Context(), js, "default", 0); err != nil {
		t.Fatal(err)
	}
	if output, status := cairnDoctor(t, env); status != 0 || output != "Found no setting that loses data.\n" {
		t.Errorf("status %d: %s", status, output)
	}
	expectFindings(t, env, 1, []string{"danger replicas"}, "--sync-replicas", "1")

	if err := env.Redis.Connect().Do(t.Context(), "ACL", "SETUSER", "default", "-info").Err(); err != nil {
		t.Fatal(err)
	}
	expectFindings(t, env, 0, []string{"warning +info", "unchecked INFO"})
}

func TestReplicasThatHangAreHeldAgainstTheWorkersFloor(t *testing.T) {
	t.Parallel()
	env, _ := startDoctorEnv(t)
	group, ctx := testenv.StartSentinel(t), t.Context()
	primary := group.Nodes[0]
	if err := errors.Join(primary.Client.HSet(ctx, "cairn:{0}:replicas", "floor", 2).Err(), group.Nodes[1].Freeze()); err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, "the doctor to miss the replica", func() bool {
		output, status := cairnDoctor(t, env, "--redis", "redis://"+primary.Addr())
		return status == 1 && strings.Contains(output, "it has 1 live replicas and the worker waits for 2")
	})
}

func TestEachLossySettingIsNamedWithItsFix(t *testing.T) {
	env, js := startDoctorEnv(t, "--maxmemory-policy", "allkeys-lru", "--appendonly", "no")
	for _, config := range []jetstream.StreamConfig{
		{Name: "CAIRN_JOBS", Subjects: []string{"cairn.jobs.*.*"}, MaxAge: time.Hour, MaxMsgsPerSubject: 9, Storage: jetstream.MemoryStorage},
		{Name: "CAIRN_DEAD", Subjects: []string{"cairn.dead.>"}, Discard: jetstream.DiscardNew, DenyDelete: true, PersistMode: jetstream.AsyncPersistMode},
		{Name: "CAIRN_SIGNALS", Subjects: []string{"cairn.signals.*"}, Retention: jetstream.WorkQueuePolicy},
	} {
		if _, err := js.CreateStream(t.Context(), config); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := js.CreateConsumer(t.Context(), "CAIRN_JOBS", jetstream.ConsumerConfig{
		Durable: "default", MaxDeliver: 5, BackOff: []time.Duration{time.Second}, AckPolicy: jetstream.AckAllPolicy, InactiveThreshold: time.Hour,
	}); err != nil {
		t.Fatal(err)
	}
	expectFindings(t, env, 1, []string{
		"danger maxmemory-policy", "danger appendonly", "danger WAITAOF",
		"danger discard", "danger max_age", "danger max_msgs_per_subject", "danger storage", "danger retention",
		"danger max_deliver", "danger backoff", "danger ack_policy", "warning max_ack_pending", "warning inactive_threshold",
		"danger persist_mode", "danger deny_delete", "danger discard",
	}, "--sync-log")
	if output, _ := cairnDoctor(t, env); !strings.Contains(output, "Fix: run `nats stream edit CAIRN_JOBS --discard=new`") {
		t.Errorf("no fix in:\n%s", output)
	}
}
