package worker

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/launch"
	"github.com/cairn/cairn/internal/cli/servers"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
)

// Main is a whole worker program around graphs. It reads flags and CAIRN_*
// variables, waits for the servers, logs, serves health and metrics, drains on
// SIGTERM or SIGINT, and ends the process. Run the program with --help for the flags.
//
// [MainWith] adds a logger, middleware or a hook. A program with flags or connections of its own uses [New].
func Main(graphs ...pipeline.AnyGraph) { MainWith(Hooks{}, graphs...) }

// Hooks are the fields of [Config] that are code, and so have no flag.
type Hooks struct {
	Logger       *zerolog.Logger // with one, the program has no --log-level and no --log-format
	Middleware   []pipeline.Middleware
	OnDeadLetter func(ctx context.Context, job jobs.Record)
}

// MainWith is [Main] with a service's own code around the worker.
func MainWith(hooks Hooks, graphs ...pipeline.AnyGraph) {
	name := filepath.Base(os.Args[0])
	cmd := &cobra.Command{
		Use:   name,
		Short: "Run jobs from Cairn's queues",
		Long: `Run jobs from Cairn's queues, until SIGTERM or SIGINT starts a drain.

Every flag also reads CAIRN_<FLAG>, such as CAIRN_CONCURRENCY.
To try it with nothing installed, start "worker --dev" first.`,
		Example: fmt.Sprintf("  %[1]s --queue default --queue refunds --listen :9090\n"+
			"  %[1]s --nats nats://nats:4222 --redis redis://redis:6379", name),
		Args: cli.Args(),
	}
	where := servers.AddFlags(cmd.Flags())
	flags, logger := launch.AddFlags(cmd, where), func(*cobra.Command) zerolog.Logger { return *hooks.Logger }
	if hooks.Logger == nil {
		logger = cli.AddLog(cmd).Logger
	}
	cli.AddJSON(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := flags.Check(); err != nil {
			return err
		}
		newWorker := func(settings launch.Settings) (launch.Worker, error) {
			settings.Middleware, settings.OnDeadLetter = hooks.Middleware, hooks.OnDeadLetter
			return New(Config(settings), graphs...)
		}
		if flags.Checks {
			return flags.RunCheck(cmd, newWorker)
		}
		log := logger(cmd)
		s, err := where.Keep(name, log)
		if err != nil {
			return err
		}
		defer s.Close()
		return flags.Run(cmd.Context(), s, log, newWorker)
	}
	cli.Main(cmd)
}
