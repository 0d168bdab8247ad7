package e2e

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/cairn/cairn/internal/test/testenv"
)

// fussy succeeds only with an input that has ok.
const fussy = `{name: fussy, start: a, nodes: {a: {set: {n: "${if .ok then 1 else error(\"no\") end}"}}}}`

// configured starts a NATS with the settings of a file.
func configured(t *testing.T, settings string) *testenv.NATS {
	file := writeFile(t, filepath.Join(t.TempDir(), "nats.conf"), settings)
	return testenv.StartNATS(t, func(o *server.Options) {
		local := o.Clone()
		o.StoreDir = "" // the parser refuses a second one
		must(t, o.ProcessConfigFile(file))
		o.Host, o.Port, o.StoreDir = local.Host, local.Port, local.StoreDir
	})
}

// worksEndToEnd has jobs die, lists and counts them, and replays them.
func (s *site) worksEndToEnd(variables ...string) {
	s.t.Helper()
	run := func(program string, args ...string) testenv.Command {
		return s.Command(program, args...).With(variables...)
	}
	const count = 12
	run("worker", "--graphs", s.graphs).Start(s.t).Await("worker started")
	for n := range count {
		run("enqueue", "fussy", "{}", "--id", fmt.Sprint(n)).Must(s.t)
	}
	testenv.Eventually(s.t, "all to be listed", func() bool { return strings.Count(run("cairn", "dlq", "list", "--json").Must(s.t), "\n") == count })
	address := fmt.Sprint("127.0.0.1:", testenv.FreePort(s.t))
	run("cairn", "serve", "--listen", address).Start(s.t).Await("serving the page")
	testenv.Eventually(s.t, "all to be counted", func() bool {
		return regexp.MustCompile(fmt.Sprintf(`cairn_dead_letters\{.*\} %d\n`, count)).MatchString(fetch(address + "/metrics"))
	})
	run("cairn", "dlq", "replay", "--all", "--yes", "--set", `{"ok": true}`).Must(s.t)
	for n := range count {
		run("cairn", "job", "wait", fmt.Sprint(n)).Must(s.t)
	}
	if out := run("cairn", "doctor").Must(s.t); !strings.Contains(out, "Found no setting") || strings.Contains(out, "warning") {
		s.t.Errorf("the doctor says: %s", out)
	}
}

// fetch returns the body of a reply that is 200, or nothing.
func fetch(address string) string {
	reply, err := http.Get("http://" + address)
	if err != nil {
		return ""
	}
	defer reply.Body.Close()
	if body, _ := io.ReadAll(reply.Body); reply.StatusCode == http.StatusOK {
		return string(body)
	}
	return ""
}

func TestItWorksWithinAManagedServicesLimits(t *testing.T) {
	s := newSite(t, fussy)
	s.NATS = configured(t, `
jetstream {limits {max_request_batch: 5}}
accounts {A {users: [{user: a, password: a}], jetstream {max_file: 64MB, max_bytes_required: true, disk_max_stream_bytes: 10MB}}}
no_auth_user: a`)
	s.worksEndToEnd()
}

func TestItWorksThroughALeafNode(t *testing.T) {
	s := newSite(t, fussy)
	port := testenv.FreePort(t)
	hub := configured(t, fmt.Sprintf(`jetstream {domain: hub}, leafnodes {listen: "127.0.0.1:%d"}`, port))
	s.NATS = configured(t, fmt.Sprintf(`jetstream: false, leafnodes {remotes: [{url: "nats://127.0.0.1:%d"}]}`, port))
	testenv.Eventually(t, "the leaf to join", func() bool { return hub.Server.NumLeafNodes() == 1 })
	s.refuses(s.Command("cairn", "setup"), "--nats-domain")
	s.worksEndToEnd("CAIRN_NATS_DOMAIN=hub")
}

func (s *site) refuses(command testenv.Command, hints ...string) {
	s.t.Helper()
	result := command.Run(s.t)
	if result.Status != 1 || slices.ContainsFunc(hints, func(hint string) bool { return !strings.Contains(result.Stderr, hint) }) {
		s.t.Errorf("%s %q: exit status %d; want 1, and %q in: %s", command.Program, command.Args, result.Status, hints, result.Stderr)
	}
}

func TestStreamsNeverGetFewerReplicasInSilence(t *testing.T) {
	t.Parallel()
	servers := testenv.StartNATSCluster(t)
	servers.Nodes[2].Kill()
	setup := testenv.Command{Program: "cairn", Args: []string{"setup", "--nats", servers.Nodes[0].URL()}}
	testenv.Eventually(t, "three replicas, or the reason why not", func() bool { // the servers may be electing a leader
		result := setup.Run(t)
		if strings.Contains(result.Stdout, "1 replica") {
			t.Fatalf("setup made:\n%s", result.Stdout)
		}
		return strings.Count(result.Stdout, "3 replicas") == 4 || strings.Contains(result.Stderr, "cannot keep 3 copies")
	})
}

func TestAWrongRedisModeIsRefusedByName(t *testing.T) {
	s := newSite(t, echo)
	for want, flags := range map[string][]string{
		"use --redis-mode cluster":       {"--redis", testenv.StartCluster(t).Addrs[0]},
		"use --redis-mode sentinel":      {"--redis", testenv.StartSentinel(t).Addrs[0]},
		"leave out --redis-mode cluster": {"--redis", testenv.StartRealRedis(t).Addr(), "--redis-mode", "cluster"},
	} {
		s.refuses(s.Command("worker", append(flags, "--graphs", s.graphs)...), want)
		s.refuses(s.Command("cairn", append(flags, "serve", "--listen", "127.0.0.1:0")...), want)
		s.refuses(s.Command("cairn", append(flags, "job", "show", "id")...), want)
	}
}

func TestAWorkerRefusesToLoseDataUnlessTold(t *testing.T) {
	s := newSite(t, echo)
	s.Redis = testenv.StartRealRedis(t, "--appendonly", "no")
	s.refuses(s.Command("worker", "--graphs", s.graphs), "CONFIG SET appendonly yes", "--accept-data-loss")
	s.worker("--accept-data-loss").Await("appendonly is no")
	s.worker("--dev", "--dev-page-port", "0")
}

func TestServeAndWorkersOutliveARefusedPassword(t *testing.T) {
	s := newSite(t, echo)
	var options *server.Options
	s.NATS = testenv.StartNATS(t, func(o *server.Options) { o.Username, o.Password, options = "user", "right", o })
	as := []string{"CAIRN_NATS_USER=user", "CAIRN_NATS_PASSWORD=right"}
	address := fmt.Sprint("127.0.0.1:", testenv.FreePort(t))
	s.Command("cairn", "serve", "--listen", address).With(as...).Start(t)
	s.Command("worker", "--graphs", s.graphs).With(as...).Start(t).Await("worker started")
	ready := func() bool { return fetch(address+"/demand") != "" }
	testenv.Eventually(t, "/demand", ready)
	s.refuses(s.Command("worker", "--graphs", s.graphs).With(as...).With("CAIRN_NATS_PASSWORD=wrong"), "refused the credentials")

	restart := func(password string) {
		s.NATS.Stop()
		options.Password = password
		s.NATS.Start()
	}
	restart("other")
	testenv.Eventually(t, "each to be refused three times", func() bool {
		closed, err := s.NATS.Server.Connz(&server.ConnzOptions{State: server.ConnClosed})
		return err == nil && closed.Total >= 6
	})
	restart("right")
	testenv.Eventually(t, "/demand again", ready)
	s.Command("enqueue", "echo", "{}", "--wait").With(as...).Must(t)
}

func TestAMissingNATSPermissionIsNamedAtTheStart(t *testing.T) {
	s := newSite(t, echo)
	denied := map[string]string{
		"cairn.dead.>": "publish to cairn.dead.", "$JS.ACK.>": "publish to $JS.ACK.CAIRN_JOBS", "cairn.jobs.>": "publish to cairn.jobs.",
		"$JS.API.CONSUMER.MSG.NEXT.>": "publish to $JS.API.CONSUMER.MSG.NEXT.CAIRN_JOBS", "cairn.events.>": "publish to cairn.events.",
	}
	s.NATS = testenv.StartNATS(t, func(o *server.Options) {
		o.Users = []*server.User{{Username: "admin"}, {Username: "deaf", Permissions: &server.Permissions{Subscribe: &server.SubjectPermission{Deny: []string{"_INBOX.>"}}}}}
		for subject := range denied {
			o.Users = append(o.Users, &server.User{Username: subject, Permissions: &server.Permissions{Publish: &server.SubjectPermission{Deny: []string{subject}}}})
		}
	})
	admin := s.NATS.Connect(nats.UserInfo("admin", ""))
	overheard, err := admin.SubscribeSync("cairn.>")
	must(t, cmp.Or(err, admin.Flush()))
	as := func(user string) testenv.Command {
		return s.Command("worker", "--graphs", s.graphs, "--nats-user", user)
	}
	s.refuses(as("deaf"), "subscribe to _INBOX.", "--nats-inbox")
	for subject, hint := range denied {
		if subject != "cairn.events.>" {
			s.refuses(as(subject), hint)
			continue
		}
		worker := as(subject).Start(t) // jobs run without
		worker.Await(hint)
		worker.Await("worker started")
	}
	if msg, err := overheard.NextMsg(time.Millisecond); err == nil {
		t.Errorf("a probe reached a subscriber of %s", msg.Subject)
	}
}
