//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/test/topology"
)

// fleet is the processes of a run.
type fleet struct {
	role    role
	log     *os.File
	nats    *topology.NATS
	redis   *topology.Redis
	workers []*process
	born    int
	freezes []freeze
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

func (f *fleet) start(ctx context.Context, p plan, dir string) (err error) {
	if f.nats, err = topology.StartNATS(ctx, dir, p.nats); err != nil {
		return err
	}
	if f.redis, err = topology.StartRedis(ctx, dir, p.redis); err != nil {
		return err
	}
	f.role.NATS, f.role.Redis = f.nats.URL(), f.redis.RedisAddress
	for err == nil && len(f.workers) < p.workers {
		err = f.startWorker()
	}
	return err
}

func (f *fleet) startWorker() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	f.born++
	r, cmd := f.role, exec.Command(self)
	r.Worker = fmt.Sprint("worker-", f.born)
	cmd.Env = append(os.Environ(), roleVariable+"="+string(jsonx.Must(r)))
	cmd.Stdout, cmd.Stderr = f.log, f.log
	topology.EndWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return err
	}
	f.workers = append(f.workers, &process{Cmd: cmd, name: r.Worker})
	return nil
}

func kill(cmd *exec.Cmd) {
	_, _ = cmd.Process.Kill(), cmd.Wait() // Wait reports the kill
}

func (f *fleet) stop() {
	for _, w := range f.workers {
		kill(w.Cmd)
	}
	if f.nats != nil {
		f.nats.Stop()
	}
	if f.redis != nil {
		f.redis.Stop()
	}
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
