package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/redis/go-redis/v9"
)

// measurementLimit bounds every load.
const measurementLimit = 10 * time.Minute

// workshop is what all measurements share: the built workers and a scratch folder.
type workshop struct{ dir, self, profile string }

// newWorkshop builds the workers of a checkout. The Go worker has this folder's graphs.
func newWorkshop(ctx context.Context, profile, checkout string) (*workshop, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "cairn-bench")
	if err != nil {
		return nil, err
	}
	w := &workshop{dir: dir, self: self, profile: profile}
	// PostgreSQL may run as another user.
	if err := os.Chmod(dir, 0o755); err != nil {
		return nil, err
	}
	overlay, err := writeOverlay(dir, checkout)
	if err != nil {
		w.close()
		return nil, err
	}
	for program, module := range map[string]string{"./goworker": filepath.Join(checkout, "bench"), "./cmd/worker": checkout, "./cmd/cairn": checkout} {
		if output, err := exec.CommandContext(ctx, "go", "build", "-C", module, "-overlay", overlay, "-o", dir, program).CombinedOutput(); err != nil {
			w.close()
			return nil, fmt.Errorf("building %s: %w\n%s", program, err, output)
		}
	}
	return w, nil
}

func writeOverlay(dir, checkout string) (string, error) {
	theirs, errTheirs := filepath.Abs(filepath.Join(checkout, "bench", "goworker", "main.go"))
	ours, errOurs := filepath.Abs(filepath.Join("goworker", "main.go"))
	text, errText := json.Marshal(map[string]map[string]string{"Replace": {theirs: ours}})
	path := filepath.Join(dir, "overlay.json")
	return path, errors.Join(errTheirs, errOurs, errText, os.WriteFile(path, text, 0o600))
}

func (w *workshop) close() { _ = os.RemoveAll(w.dir) }

func (w *workshop) measure(ctx context.Context, m measurement) ([]figure, error) {
	ctx, cancel := context.WithTimeout(ctx, measurementLimit)
	defer cancel()
	r := &rig{workshop: w, data: filepath.Join(w.dir, "data")}
	if err := os.Mkdir(r.data, 0o755); err != nil {
		return nil, err
	}
	defer func() {
		for _, undo := range slices.Backward(r.cleanups) {
			undo()
		}
		_ = os.RemoveAll(r.data) // if it stays, the next Mkdir says so
		debug.FreeOSMemory()
	}()
	return m.run(ctx, r)
}

// rig is one measurement's servers.
type rig struct {
	*workshop
	data     string
	cleanups []func()
	// children are the processes that were started, in order.
	children []*process

	natsURL string
	js      jetstream.JetStream
	redis   *redis.Client
}

func (r *rig) atEnd(undo func()) { r.cleanups = append(r.cleanups, undo) }

func (r *rig) start(cmd *exec.Cmd, endWith syscall.Signal) (*process, error) {
	p, err := startProcess(cmd)
	if err == nil {
		r.children = append(r.children, p)
		r.atEnd(func() { p.stop(endWith) })
	}
	return p, err
}

func freePort() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port), listener.Close()
}

// launchRedis starts a Redis with its log on, synced each second, and returns its address.
func (r *rig) launchRedis(dir string, args ...string) (string, error) {
	port, err := freePort()
	if err != nil {
		return "", err
	}
	cmd := exec.Command("redis-server", "--bind", "127.0.0.1", "--port", port, "--dir", dir,
		"--save", "", "--appendonly", "yes", "--appendfsync", "everysec", "--repl-diskless-sync-delay", "0",
		// A rewrite forks at a size that only some contestants reach within a run.
		"--auto-aof-rewrite-percentage", "0")
	cmd.Args = append(cmd.Args, args...)
	_, err = r.start(cmd, syscall.SIGKILL)
	return "127.0.0.1:" + port, err
}

// startReplica gives the rig's Redis a replica, and returns once that confirms writes.
func (r *rig) startReplica(ctx context.Context) error {
	dir, err := os.MkdirTemp(r.data, "replica")
	if err != nil {
		return err
	}
	host, port, err := net.SplitHostPort(r.redis.Options().Addr)
	if err != nil {
		return err
	}
	if _, err := r.launchRedis(dir, "--replicaof", host, port); err != nil {
		return err
	}
	return until(ctx, func() (bool, error) {
		confirmed, err := r.redis.Wait(ctx, 1, time.Second).Result()
		return confirmed == 1, err
	})
}

func (r *rig) startRedis(ctx context.Context) error {
	address, err := r.launchRedis(r.data)
	if err != nil {
		return err
	}
	r.redis = redis.NewClient(&redis.Options{Addr: address})
	r.atEnd(func() { _ = r.redis.Close() })
	return until(ctx, func() (bool, error) {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return false, err
		}
		_ = conn.Close()
		return true, r.redis.Ping(ctx).Err()
	})
}

func (r *rig) redisInfo(ctx context.Context, name string) (float64, error) {
	info, err := r.redis.Info(ctx).Result()
	if err != nil {
		return 0, err
	}
	return field(info, name)
}

// startNATS starts a JetStream server on disk, in a process of its own.
func (r *rig) startNATS(ctx context.Context, syncAlways bool) error {
	port, err := freePort()
	if err != nil {
		return err
	}
	if _, err := r.start(exec.Command(r.self, "serve-nats", port, r.data, strconv.FormatBool(syncAlways)), syscall.SIGKILL); err != nil {
		return err
	}
	r.natsURL = "nats://127.0.0.1:" + port
	return until(ctx, func() (bool, error) {
		conn, err := nats.Connect(r.natsURL)
		if err != nil {
			return false, err
		}
		r.atEnd(conn.Close)
		r.js, err = jetstream.New(conn)
		return true, err
	})
}

func serveNATS(args []string) error {
	port, err := strconv.Atoi(args[0])
	if err != nil {
		return err
	}
	s, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: port, JetStream: true, StoreDir: args[1], SyncAlways: args[2] == "true", NoLog: true,
	})
	if err != nil {
		return err
	}
	s.Start()
	s.WaitForShutdown()
	return nil
}

func (r *rig) startBoth(ctx context.Context) error {
	if err := r.startRedis(ctx); err != nil {
		return err
	}
	return r.startNATS(ctx, false)
}

// untilStreamHolds waits until acks have brought a work queue down to n messages.
func (r *rig) untilStreamHolds(ctx context.Context, name string, n int) error {
	return until(ctx, func() (bool, error) {
		stream, err := r.js.Stream(ctx, name)
		return err == nil && stream.CachedInfo().State.Msgs <= uint64(n), err
	})
}
