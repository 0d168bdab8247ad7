//go:build unix

package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/test/testenv"
)

// fleet is the processes of a run.
type fleet struct {
	role        role
	log         *os.File
	nats, redis *exec.Cmd
	workers     []*process
	born        int
	freezes     []freeze
}

type process struct {
	*exec.Cmd
	name  string
	thaws time.Time
}

// freeze is a time during which a worker was stopped.
type freeze struct {
	worker     string
	from, till time.Time
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

func freePort() (int, error) {
	listener, err := net.Listen("tcp", loopback(0))
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}

func (f *fleet) start(workers int) (err error) {
	var errNATS, errRedis error
	f.role.NATSPort, errNATS = freePort()
	f.role.RedisPort, errRedis = freePort()
	if err := errors.Join(errNATS, errRedis); err != nil {
		return err
	}
	err = errors.Join(f.startNATS(), f.startRedis())
	for err == nil && len(f.workers) < workers {
		err = f.startWorker()
	}
	return err
}

func (f *fleet) launch(cmd *exec.Cmd) error {
	cmd.Stdout, cmd.Stderr = f.log, f.log
	testenv.EndWithParent(cmd)
	return cmd.Start()
}

func (f *fleet) launchSelf(worker string) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	r, cmd := f.role, exec.Command(self)
	r.Worker = worker
	cmd.Env = append(os.Environ(), roleVariable+"="+string(jsonx.Must(r)))
	return cmd, f.launch(cmd)
}

func (f *fleet) startNATS() (err error) {
	f.nats, err = f.launchSelf("")
	return err
}

// startRedis starts a server that writes its log before each reply. It need not
// sync: the kernel outlives the kill. With everysec, a slow disk can delay the write.
func (f *fleet) startRedis() error {
	f.redis = exec.Command("redis-server", "--bind", "127.0.0.1", "--port", strconv.Itoa(f.role.RedisPort), "--dir", f.role.Dir,
		"--save", "", "--appendonly", "yes", "--appendfsync", "no", "--loglevel", "warning")
	return f.launch(f.redis)
}

func (f *fleet) startWorker() error {
	f.born++
	name := fmt.Sprint("worker-", f.born)
	cmd, err := f.launchSelf(name)
	if err == nil {
		f.workers = append(f.workers, &process{Cmd: cmd, name: name})
	}
	return err
}

func kill(cmd *exec.Cmd) {
	if cmd != nil && cmd.Process != nil {
		_, _ = cmd.Process.Kill(), cmd.Wait() // Wait reports the kill
	}
}

func (f *fleet) stop() {
	for _, w := range f.workers {
		kill(w.Cmd)
	}
	kill(f.nats)
	kill(f.redis)
}

// awake returns the workers that are not frozen.
func (f *fleet) awake() []*process {
	return slices.DeleteFunc(slices.Clone(f.workers), func(w *process) bool { return time.Now().Before(w.thaws) })
}

func (f *fleet) replace(w *process) error {
	kill(w.Cmd)
	f.workers = slices.DeleteFunc(f.workers, func(other *process) bool { return other == w })
	return f.startWorker()
}

// drain stops a worker as Kubernetes does, while its successor starts.
func (f *fleet) drain(w *process) error {
	f.workers = slices.DeleteFunc(f.workers, func(other *process) bool { return other == w })
	if err := errors.Join(f.startWorker(), w.Process.Signal(syscall.SIGTERM)); err != nil {
		kill(w.Cmd)
		return err
	}
	defer time.AfterFunc(30*time.Second, func() { _ = w.Process.Kill() }).Stop() // Wait then reports it
	err := w.Wait()
	if status, ok := w.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signal() == syscall.SIGTERM {
		return nil // it had only just started, and held no job
	} else if err != nil {
		return fmt.Errorf("the drain of %s: %w", w.name, err)
	}
	return nil
}

// deploy replaces each worker in turn with one of the next release.
func (f *fleet) deploy() error {
	f.role.Release++
	for _, w := range slices.Clone(f.workers) {
		if err := f.drain(w); err != nil {
			return err
		}
	}
	return nil
}

func (f *fleet) freeze(w *process, d time.Duration) error {
	now := time.Now()
	// The margin keeps a late thaw from undoing the worker's next freeze.
	w.thaws = now.Add(d + 250*time.Millisecond)
	f.freezes = append(f.freezes, freeze{w.name, now, now.Add(d)})
	time.AfterFunc(d, func() { _ = w.Process.Signal(syscall.SIGCONT) }) // fails only after the run
	return w.Process.Signal(syscall.SIGSTOP)
}
