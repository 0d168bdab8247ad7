//go:build unix

package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
)

// nobody runs PostgreSQL for root, which PostgreSQL refuses to be.
const nobody = 65534

// Postgres is a PostgreSQL server that syncs nothing to disk.
type Postgres struct {
	bin, dir, port string
	databases      atomic.Int32
}

// StartPostgres starts a server, and skips the test without one. It looks on PATH, and then where Debian puts it.
func StartPostgres(t testing.TB) *Postgres {
	t.Helper()
	initdb, err := exec.LookPath("initdb")
	if err != nil {
		debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // the pattern is valid
		if len(debian) == 0 {
			Missing(t, "PostgreSQL's initdb")
		}
		initdb = debian[len(debian)-1]
	}
	if initdb, err = filepath.EvalSymlinks(initdb); err != nil { // the other programs are beside the real one
		t.Fatal(err)
	}
	dir, err := os.MkdirTemp("", "cairn-postgres") // another user cannot enter t.TempDir
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	if os.Geteuid() == 0 {
		if err := os.Chown(dir, nobody, nobody); err != nil {
			t.Fatal(err)
		}
	}
	p := &Postgres{bin: filepath.Dir(initdb), dir: dir}
	p.run(t, "initdb", "-D", dir, "-U", "test", "-A", "trust", "--no-sync", "--no-locale", "-E", "UTF8")
	var log string
	for range 5 { // another process can take the port first
		p.port = strconv.Itoa(FreePort(t))
		if log = p.launch(t); log == "" {
			return p
		}
	}
	t.Fatalf("postgres did not start:\n%s", log)
	return nil
}

// launch returns the server's output if it ends before it is ready.
func (p *Postgres) launch(t testing.TB) string {
	var log output
	server := p.command("postgres", "-D", p.dir, "-h", "127.0.0.1", "-p", p.port, "-k", "", "-c", "fsync=off")
	server.Stderr = &log
	if err := server.Start(); err != nil {
		return err.Error()
	}
	var ended atomic.Bool
	go func() {
		_ = server.Wait() // its output says why
		ended.Store(true)
	}()
	t.Cleanup(func() {
		_ = server.Process.Signal(syscall.SIGQUIT) // it may have ended already
		Eventually(t, "postgres to end", ended.Load)
	})
	Eventually(t, "postgres to start", func() bool { return ended.Load() || strings.Contains(log.String(), "ready to accept connections") })
	if ended.Load() {
		return "its output:\n" + log.String()
	}
	return ""
}

// NewDatabase creates an empty database and returns its URL.
func (p *Postgres) NewDatabase(t testing.TB) string {
	t.Helper()
	name := fmt.Sprint("test", p.databases.Add(1))
	p.run(t, "createdb", "-h", "127.0.0.1", "-p", p.port, "-U", "test", name)
	return "postgres://test@127.0.0.1:" + p.port + "/" + name + "?sslmode=disable"
}

func (p *Postgres) run(t testing.TB, program string, args ...string) {
	t.Helper()
	if output, err := p.command(program, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", program, err, output)
	}
}

func (p *Postgres) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(p.bin, program), args...)
	cmd.Dir, cmd.SysProcAttr = p.dir, &syscall.SysProcAttr{}
	EndWithParent(cmd)
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return cmd
}
