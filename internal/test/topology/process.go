package topology

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

// Process is one server. It keeps its port and its folder through kills and restarts.
type Process struct {
	Name string
	// Dir has the server's data, and its output in the file "log".
	Dir string

	port port
	// command is called for each start.
	command func(context.Context) (*exec.Cmd, error)
	// ready is called once the port is open.
	ready func(context.Context) error

	mu      sync.Mutex
	running *os.Process
	ended   chan struct{}
	frozen  bool
}

func newProcess(parent, name string) (*Process, error) {
	dir, err := filepath.Abs(filepath.Join(parent, name))
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	port, err := reservePort()
	return &Process{Name: name, Dir: dir, port: port}, err
}

// Addr is the host and port for clients.
func (p *Process) Addr() string { return loopback(p.port.number) }

func (p *Process) String() string { return p.Name + " at " + p.Addr() }

// Restart starts the server, after killing it if it runs, and returns once it answers.
// It may then still be catching up with its peers: AwaitWhole waits for that.
func (p *Process) Restart(ctx context.Context) error {
	p.Kill()
	ended, err := p.launch(ctx)
	if err != nil {
		return fmt.Errorf("starting %s: %w", p, err)
	}
	var exit error
	err = await(ctx, p.String()+" to start", func() error {
		select {
		case <-ended:
			exit = fmt.Errorf("%s ended as it started:\n%s", p, p.LogTail())
			return nil
		default:
		}
		// A bare dial comes first, since go-redis logs each that fails and backs off.
		conn, err := net.DialTimeout("tcp", p.Addr(), answerTime)
		if err != nil {
			return err
		}
		_ = conn.Close()
		return p.ready(ctx)
	})
	if exit != nil {
		return exit
	}
	return err
}

func (p *Process) launch(ctx context.Context) (<-chan struct{}, error) {
	cmd, err := p.command(ctx)
	if err != nil {
		return nil, err
	}
	log, err := os.OpenFile(p.logFile(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close() //nolint:errcheck // only the child writes to it
	cmd.Stdout, cmd.Stderr = log, log
	EndWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = cmd.Wait() // the log says why
	}()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running, p.ended = cmd.Process, ended
	return ended, nil
}

// Kill sends SIGKILL and waits for the end. It does nothing to a server that is down.
func (p *Process) Kill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.running != nil {
		_ = p.running.Kill() // it may have ended already
		<-p.ended
	}
	p.running, p.frozen = nil, false
}

// Freeze stops the server with its connections open, as a hung host does.
func (p *Process) Freeze() error { return p.signal(freezeSignal, true) }

// Thaw lets a frozen server go on.
func (p *Process) Thaw() error { return p.signal(thawSignal, false) }

func (p *Process) signal(signal os.Signal, frozen bool) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.running == nil {
		return fmt.Errorf("%s is down", p)
	}
	if err := p.running.Signal(signal); err != nil {
		return fmt.Errorf("signalling %s: %w", p, err)
	}
	p.frozen = frozen
	return nil
}

// Up reports whether the server has been started, and neither killed nor frozen since.
func (p *Process) Up() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.running != nil && !p.frozen
}

func (p *Process) logFile() string { return filepath.Join(p.Dir, "log") }

// LogTail is the end of the server's output.
func (p *Process) LogTail() string {
	text, err := os.ReadFile(p.logFile())
	if err != nil {
		return err.Error()
	}
	return string(text[max(len(text)-2000, 0):])
}

func (p *Process) stop() {
	p.Kill()
	p.port.release()
}
