package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/jackc/pgx/v5/pgxpool"
)

// nobody runs PostgreSQL when this program is root, which PostgreSQL refuses to be.
const nobody = 65534

// startPostgres starts a new cluster whose commits do not wait for the disk, like Redis's.
func (r *rig) startPostgres(ctx context.Context, connections int) (*pgxpool.Pool, error) {
	port, err := freePort()
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(r.data, "postgres")
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	var user *syscall.Credential
	if os.Geteuid() == 0 {
		user = &syscall.Credential{Uid: nobody, Gid: nobody}
		if err := os.Chown(dir, nobody, nobody); err != nil {
			return nil, err
		}
	}
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(name, append([]string{"-D", dir}, args...)...)
		cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Credential: user}
		return cmd
	}
	if output, err := command("initdb", "-U", "bench", "-A", "trust", "--no-sync", "--no-locale", "-E", "UTF8").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("initdb: %w\n%s", err, output)
	}
	postgres := command("postgres", "-h", "127.0.0.1", "-p", port, "-k", "",
		"-c", "synchronous_commit=off", "-c", "shared_buffers=1GB", "-c", "max_wal_size=8GB")
	if _, err := r.start(postgres, syscall.SIGQUIT); err != nil {
		return nil, err
	}
	pool, err := pgxpool.New(ctx, fmt.Sprintf("postgres://bench@127.0.0.1:%s/postgres?sslmode=disable&pool_max_conns=%d", port, connections))
	if err != nil {
		return nil, err
	}
	r.atEnd(pool.Close)
	return pool, until(ctx, func() (bool, error) { return true, pool.Ping(ctx) })
}
