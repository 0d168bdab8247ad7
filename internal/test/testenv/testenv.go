// Package testenv starts the servers that tests run against: nats-server in the
// process, and redis-server as a child. All listen on loopback and end with the test.
package testenv

import (
	"net"
	"os"
	"os/exec"
	"testing"
	"time"
)

// Patience bounds a wait for something that should happen at once. It is long
// because a loaded machine must not fail a test.
const Patience = 60 * time.Second

// Env is one NATS and one Redis.
type Env struct {
	NATS  *NATS
	Redis *Redis
}

// New starts both servers. Without a redis-server on PATH it uses miniredis.
func New(t testing.TB) Env {
	t.Helper()
	return Env{NATS: StartNATS(t, nil), Redis: StartRedis(t)}
}

// For returns the same servers for a subtest, so that its clients close when it ends.
func (e Env) For(t testing.TB) Env {
	nats, redis := *e.NATS, *e.Redis
	nats.t, redis.t = t, t
	return Env{&nats, &redis}
}

// Environ is the environment in which Cairn's commands find the servers.
func (e Env) Environ() []string {
	return append(os.Environ(), "NATS_URL="+e.NATS.URL(), "REDIS_URL="+e.Redis.URL())
}

// Eventually waits until done reports true, for things that announce themselves in no other way.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Receive waits for a value.
func Receive[T any](t testing.TB, what string, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(Patience):
		t.Fatalf("gave up waiting for %s", what)
		panic("unreachable")
	}
}

// Missing skips a test that needs a program which is not installed. In CI it fails the test.
func Missing(t testing.TB, program string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("%s is not installed, and CI allows no skip", program)
	}
	t.Skipf("skipped: this test needs %s on PATH", program)
}

// Need is Missing for each program that is not on PATH.
func Need(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			Missing(t, program)
		}
	}
}

// FreePort returns a loopback port that was free a moment ago.
func FreePort(t testing.TB) int {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	port := listener.Addr().(*net.TCPAddr).Port
	if err := listener.Close(); err != nil {
		t.Fatal(err)
	}
	return port
}
