package testenv

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Command says how to run a program. All fields but Program may be left out.
type Command struct {
	// Program is "worker", "enqueue" or "cairn", or a main package's path in the module, such as "examples/demo".
	// An absolute path is run as it is.
	Program string
	Args    []string
	// Env is added to the test's environment, from which Cairn's own variables are removed.
	Env   []string
	Stdin io.Reader
	Dir   string
}

// Command returns a command that finds the environment's servers.
func (e Env) Command(program string, args ...string) Command {
	return Command{Program: program, Args: args, Env: []string{"NATS_URL=" + e.NATS.URL(), "REDIS_URL=" + e.Redis.URL()}}
}

// With returns the command with more variables, each NAME=VALUE.
func (c Command) With(variables ...string) Command {
	c.Env = slices.Concat(c.Env, variables)
	return c
}

// Result is how a process ended.
type Result struct {
	Stdout, Stderr string
	Status         int // -1 if a signal ended it
}

// Run runs the command to its end.
func (c Command) Run(t testing.TB) Result {
	t.Helper()
	return c.Start(t).Wait()
}

// Must runs the command, fails the test unless it exits 0, and returns its standard output.
func (c Command) Must(t testing.TB) string {
	t.Helper()
	result := c.Run(t)
	if result.Status != 0 {
		t.Fatalf("%s %q exited %d", c.Program, c.Args, result.Status)
	}
	return result.Stdout
}

// Process is a running program. It is killed when the test ends, and a test that failed logs its output.
type Process struct {
	t              testing.TB
	name           string
	cmd            *exec.Cmd
	stdout, stderr output
	ended          chan struct{}
}

// Start starts the command.
func (c Command) Start(t testing.TB) *Process {
	t.Helper()
	p := &Process{t: t, name: c.Program, cmd: exec.Command(Binary(t, c.Program), c.Args...), ended: make(chan struct{})}
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		family, _, _ := strings.Cut(variable, "_")
		return slices.Contains([]string{"CAIRN", "NATS", "REDIS", "OTEL"}, family)
	})
	p.cmd.Env, p.cmd.Dir = append(inherited, c.Env...), c.Dir
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = c.Stdin, &p.stdout, &p.stderr
	EndWithParent(p.cmd)
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(p.ended)
		_ = p.cmd.Wait() // Wait reports the status
	}()
	t.Cleanup(func() {
		_ = p.cmd.Process.Kill() // it may have ended already
		<-p.ended
		if t.Failed() {
			t.Logf("%s %.200q\nstdout: %.4000s\nstderr: %.8000s", c.Program, c.Args, p.Stdout(), p.Stderr())
		}
	})
	return p
}

// Stdout is what the process has printed so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr is what the process has logged so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Ended reports whether the process has ended.
func (p *Process) Ended() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// Await waits for a line that holds all the parts, on either stream, and returns the first such line.
func (p *Process) Await(parts ...string) string {
	p.t.Helper()
	var found string
	Eventually(p.t, p.name+" to print "+strings.Join(parts, " and "), func() bool {
		p.t.Helper()
		ended := p.Ended()
		for line := range strings.Lines(p.Stderr() + "\n" + p.Stdout()) {
			lacks := func(part string) bool { return !strings.Contains(line, part) }
			if !slices.ContainsFunc(parts, lacks) {
				found = strings.TrimSpace(line)
				return true
			}
		}
		if ended {
			p.t.Fatalf("%s ended without printing %q", p.name, parts)
		}
		return false
	})
	return found
}

// Signal sends a signal.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatalf("signalling %s: %v", p.name, err)
	}
}

// Stop sends a signal and waits for the end.
func (p *Process) Stop(signal os.Signal) Result {
	p.t.Helper()
	p.Signal(signal)
	return p.Wait()
}

// Wait waits for the end.
func (p *Process) Wait() Result {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(Patience):
		p.t.Fatalf("gave up waiting for %s to end", p.name)
	}
	return Result{Stdout: p.Stdout(), Stderr: p.Stderr(), Status: p.cmd.ProcessState.ExitCode()}
}

// output can be read while the process writes.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(data)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}
