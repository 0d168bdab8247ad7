package deploy_test

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/internal/test/testenv"
)

const (
	natsUsers    = "k8s/quick-start/nats-users.conf"
	redisUsers   = "k8s/quick-start/redis-users.conf"
	securityPage = "../docs/security.md"
)

// secured is both servers with the documented users, reached only over TLS with a client certificate.
type secured struct {
	t         *testing.T
	certs     certificates
	nats      *testenv.NATS
	redisAddr string
	admin     *redis.Client
}

func password(role string) string { return "secret-of-the-" + role }

func startSecured(t *testing.T) *secured { return startSecuredWith(t, read(t, natsUsers)) }

func startSecuredWith(t *testing.T, authorization string) *secured {
	t.Parallel()
	s := &secured{t: t, certs: newCertificates(t), redisAddr: loopback(t)}
	dir := t.TempDir()
	var env []string
	for _, role := range []string{"producer", "worker", "operator"} {
		env = append(env, "NATS_"+strings.ToUpper(role)+"_PASSWORD="+password(role))
	}
	secure := fmt.Sprintf("tls {ca_file: %q, cert_file: %q, key_file: %q, verify: true, timeout: 30}\n", s.certs.ca, s.certs.cert, s.certs.key)
	s.nats = startNATS(t, write(t, dir, "nats.conf", secure+authorization), env)

	users := strings.NewReplacer("REDIS_WORKER_PASSWORD", password("worker"), "REDIS_OPERATOR_PASSWORD", password("operator")).Replace(read(t, redisUsers))
	_, port, _ := strings.Cut(s.redisAddr, ":")
	server := testenv.StartRealRedis(t, "--include", write(t, dir, "users.conf", users+"user admin on >admin ~* +@all\n"),
		"--appendonly", "yes", // or `cairn doctor` fails
		"--tls-port", port, "--tls-ca-cert-file", s.certs.ca, "--tls-cert-file", s.certs.cert, "--tls-key-file", s.certs.key)
	s.admin = redis.NewClient(&redis.Options{Addr: server.Addr(), Username: "admin", Password: "admin"})
	t.Cleanup(func() { check(t, s.admin.Close()) })
	return s
}

func (s *secured) as(role, program string, args ...string) testenv.Command {
	env := []string{"NATS_URL=tls://" + s.nats.Addr(), "CAIRN_NATS_INBOX=_INBOX." + role, "REDIS_URL=rediss://" + s.redisAddr}
	for _, prefix := range []string{"CAIRN_NATS_", "CAIRN_REDIS_"} {
		env = append(env, prefix+"USER="+role, prefix+"PASSWORD="+password(role),
			prefix+"CA="+s.certs.ca, prefix+"CERT="+s.certs.cert, prefix+"KEY="+s.certs.key)
	}
	return testenv.Command{Program: program, Args: args, Env: env}
}

func TestEachRoleIsRefusedWhatItDoesNotNeed(t *testing.T) {
	s := startSecured(t)
	for _, c := range []struct{ role, verb, subject string }{
		{"producer", "subscribe", "cairn.jobs.>"},
		{"producer", "subscribe", "cairn.dead.>"},
		{"producer", "subscribe", "cairn.signals.*"},
		{"producer", "subscribe", "_INBOX.>"},
		{"producer", "publish", "$JS.API.CONSUMER.MSG.NEXT.CAIRN_JOBS.default"},
		{"producer", "publish", "$JS.API.STREAM.MSG.GET.CAIRN_DEAD"},
		{"worker", "publish", "$JS.API.STREAM.PURGE.CAIRN_JOBS"},
		{"worker", "publish", "$JS.API.CONSUMER.PAUSE.CAIRN_JOBS.default"},
		{"worker", "publish", "other.jobs.default.g"},
		{"operator", "publish", "$JS.API.STREAM.DELETE.CAIRN_DEAD"},
		{"operator", "publish", "$JS.API.CONSUMER.MSG.NEXT.CAIRN_JOBS.default"},
	} {
		conn := s.connect(c.role)
		if c.verb == "publish" {
			check(t, conn.Publish(c.subject, nil))
		} else {
			_, err := conn.SubscribeSync(c.subject)
			check(t, err)
		}
		check(t, conn.FlushTimeout(testenv.Patience))
		if err := conn.LastError(); err == nil || !strings.Contains(err.Error(), "Permissions Violation") {
			t.Errorf("a %s may %s %s: %v", c.role, c.verb, c.subject, err)
		}
	}
	for _, role := range []string{"worker", "operator"} {
		for _, command := range [][]any{{"flushall"}, {"keys", "*"}, {"get", "other:key"}, {"config", "set", "appendonly", "no"}} {
			if verdict, err := s.admin.ACLDryRun(t.Context(), role, command...).Result(); err != nil || verdict == "OK" {
				t.Errorf("a %s may run %v: %v", role, command, err)
			}
		}
	}
}

// A rare path, such as a takeover, must not be the first to find a command missing.
func TestTheRedisUsersMayRunEveryScript(t *testing.T) {
	var scripts []string
	err := filepath.WalkDir("../internal", func(path string, _ fs.DirEntry, err error) error {
		if filepath.Ext(path) == ".lua" {
			scripts = append(scripts, path)
		}
		return err
	})
	if err != nil || len(scripts) == 0 {
		t.Fatalf("found no scripts: %v", err)
	}
	calls := regexp.MustCompile(`redis\.p?call\('(\w+)'`)
	for _, user := range strings.Split(strings.TrimSpace(read(t, redisUsers)), "\n")[1:] {
		rules := strings.Fields(user)
		for _, script := range scripts {
			for _, call := range calls.FindAllStringSubmatch(read(t, script), -1) {
				if !slices.Contains(rules, "+"+strings.ToLower(call[1])) {
					t.Errorf("%s calls %s, which %s does not allow the %s", script, call[1], redisUsers, rules[1])
				}
			}
		}
	}
}

func TestThePageShowsThePermissionsThatAreTested(t *testing.T) {
	for _, file := range []string{natsUsers, redisUsers} {
		if !strings.Contains(read(t, securityPage), read(t, file)) {
			t.Errorf("%s does not show %s as it is", securityPage, file)
		}
	}
}

func (s *secured) connect(role string) *nats.Conn {
	quiet := nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})
	return s.nats.Connect(nats.UserInfo(role, password(role)), nats.Secure(s.certs.client(s.t)), nats.CustomInboxPrefix("_INBOX."+role), quiet)
}
