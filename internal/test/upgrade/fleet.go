//go:build unix

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cairn/cairn/internal/test/topology"
)

// release is one of the two. Its workers' names begin with its own.
type release struct{ name, programs string }

// openRelease builds a checkout's programs under dir. Any other folder must have them already.
func openRelease(ctx context.Context, name, folder, dir string) (release, error) {
	folder, err := filepath.Abs(folder)
	if err != nil {
		return release{}, err
	}
	if _, err := os.Stat(filepath.Join(folder, "go.mod")); err != nil {
		for _, program := range []string{"worker", "enqueue", "cairn"} {
			if _, err := exec.LookPath(filepath.Join(folder, program)); err != nil {
				return release{}, fmt.Errorf("--%s: %s has neither a go.mod nor the program %s", name, folder, program)
			}
		}
		return release{name, folder}, nil
	}
	r := release{name, filepath.Join(dir, name)}
	cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", r.programs+"/", "./cmd/worker", "./cmd/enqueue", "./cmd/cairn")
	cmd.Dir = folder
	if output, err := cmd.CombinedOutput(); err != nil {
		return release{}, fmt.Errorf("building %s: %w\n%s", folder, err, output)
	}
	return r, nil
}

// fleet runs the programs of both releases against one set of servers.
type fleet struct {
	env     []string
	flags   []string // each worker's
	dir     string
	workers []*process // oldest first
	born    int
}

type process struct {
	*exec.Cmd
	name string
}

// inherited leaves out the variables that could lead a program to any other server.
func inherited() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		family, _, _ := strings.Cut(strings.ToUpper(variable), "_")
		return slices.Contains([]string{"CAIRN", "NATS", "REDIS", "OTEL"}, family)
	})
}

func (f *fleet) command(ctx context.Context, r release, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(r.programs, program), args...)
	cmd.Env = append(slices.Clone(f.env), "WORKER=none")
	topology.EndWithParent(cmd)
	return cmd
}

// do runs a program to its end. An error has its output.
func (f *fleet) do(ctx context.Context, stdin io.Reader, r release, program string, args ...string) error {
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	cmd := f.command(ctx, r, program, args...)
	cmd.Stdin = stdin
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("the %s %s %s: %w\n%s", r.name, program, strings.Join(args, " "), err, bytes.TrimSpace(output))
	}
	return nil
}

func (f *fleet) start(ctx context.Context, r release) (name string, err error) {
	f.born++
	name = fmt.Sprint(r.name, "-", f.born)
	log, err := os.Create(filepath.Join(f.dir, name+".log"))
	if err != nil {
		return "", err
	}
	defer log.Close() //nolint:errcheck // only the child writes to it
	cmd := f.command(ctx, r, "worker", f.flags...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, "WORKER="+name), log, log
	if err := cmd.Start(); err != nil {
		return "", err
	}
	f.workers = append(f.workers, &process{cmd, name})
	return name, nil
}

// end signals the oldest worker, calls signalled, and waits for the worker's end.
func (f *fleet) end(signal syscall.Signal, signalled func()) error {
	w := f.workers[0]
	f.workers = f.workers[1:]
	err := w.Process.Signal(signal)
	signalled()
	defer time.AfterFunc(patience, func() { _ = w.Process.Kill() }).Stop() // Wait then reports it
	if ended := w.Wait(); signal != syscall.SIGKILL {
		err = errors.Join(err, ended)
	}
	if err != nil {
		return fmt.Errorf("stopping %s: %w", w.name, err)
	}
	return nil
}

func (f *fleet) stop() {
	for len(f.workers) > 0 {
		_ = f.end(syscall.SIGKILL, func() {}) // it may have ended already
	}
}

func isOld(worker string) bool { return strings.HasPrefix(worker, "old-") }
