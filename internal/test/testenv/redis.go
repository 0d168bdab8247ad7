package testenv

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/internal/embedded"
)

// Redis is a Redis server. A real one can be stopped and started again on the same port and data.
type Redis struct {
	Port int
	Dir  string
	// Process is nil for miniredis.
	Process *os.Process

	t    testing.TB
	args []string
	cmd  *exec.Cmd
}

// StartRedis starts redis-server, or miniredis if there is none on PATH.
func StartRedis(t testing.TB) *Redis {
	t.Helper()
	if _, err := exec.LookPath("redis-server"); err == nil || os.Getenv("CI") != "" {
		return StartRealRedis(t)
	}
	t.Log("no redis-server on PATH: using miniredis")
	m, err := embedded.Redis(embedded.AnyPort)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(m.Close)
	return &Redis{Port: m.Server().Addr().Port, t: t}
}

// StartRealRedis starts redis-server with extra arguments, and skips the test without one. It keeps what it acknowledged when it is killed.
func StartRealRedis(t testing.TB, args ...string) *Redis {
	t.Helper()
	if _, err := exec.LookPath("redis-server"); err != nil {
		Missing(t, "redis-server")
	}
	r := &Redis{Dir: t.TempDir(), t: t, args: args}
	t.Cleanup(r.Stop)
	var log string
	for range 5 { // another process can take the port first
		r.Port = FreePort(t)
		if log = r.launch(); log == "" {
			return r
		}
	}
	t.Fatalf("redis-server did not start:\n%s", log)
	return nil
}

// Start starts a server that was stopped.
func (r *Redis) Start() {
	r.t.Helper()
	if log := r.launch(); log != "" {
		r.t.Fatalf("redis-server did not start:\n%s", log)
	}
}

// launch returns the server's output if it ends before it is ready.
func (r *Redis) launch() string {
	args := []string{"--bind", "127.0.0.1", "--port", strconv.Itoa(r.Port), "--dir", r.Dir, "--save", "", "--appendonly", "yes", "--appendfsync", "no"}
	r.cmd = exec.Command("redis-server", append(args, r.args...)...)
	EndWithParent(r.cmd)
	output, err := r.cmd.StdoutPipe()
	if err == nil {
		err = r.cmd.Start()
	}
	if err != nil {
		return err.Error()
	}
	r.Process = r.cmd.Process
	log := "its output:\n"
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if log += lines.Text() + "\n"; strings.Contains(strings.ToLower(lines.Text()), "ready to accept connections") {
			go io.Copy(io.Discard, output) //nolint:errcheck // only keeps the pipe from filling
			return ""
		}
	}
	r.Stop()
	return log
}

// Stop kills the server.
func (r *Redis) Stop() {
	if r.cmd != nil && r.cmd.Process != nil {
		_, _ = r.cmd.Process.Kill(), r.cmd.Wait() // it may have ended already
		r.cmd = nil
	}
}

// Addr is the server's host and port.
func (r *Redis) Addr() string { return "127.0.0.1:" + strconv.Itoa(r.Port) }

// URL is the server's address for clients.
func (r *Redis) URL() string { return "redis://" + r.Addr() }

// Connect returns a client that closes with the test.
func (r *Redis) Connect() *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: r.Addr(), ContextTimeoutEnabled: true})
	r.t.Cleanup(func() { _ = client.Close() })
	return client
}
