package faults

import (
	"context"
	"os"

	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/worker"
)

// With these variables set, the test binary is a worker.
const (
	workerName  = "FAULTS_WORKER"
	providerURL = "FAULTS_PROVIDER"
)

func beWorker(c caller) {
	worker.Main(c.order(), single("poison", func(ctx context.Context, o *order) error {
		check(c.plain(ctx, o))
		os.Exit(137)
		return nil
	}))
}

// spawn starts a worker as a process of its own.
func (r *rig) spawn(name string, flags ...string) *testenv.Process {
	command := r.Command(must(os.Executable()), append([]string{"--lease", lease.String()}, flags...)...)
	return command.With(workerName+"="+name, providerURL+"="+r.url, "GORACE=atexit_sleep_ms=0").Start(r.t)
}
