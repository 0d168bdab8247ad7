package worker

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/launch"
	"github.com/cairn/cairn/internal/cli/servers"
	"github.com/cairn/cairn/pipeline"
)

// Main is a whole worker program around graphs. It reads flags and CAIRN_*
// variables, waits for the servers, logs, serves health and metrics, drains on
// SIGTERM or SIGINT, and ends the process. Run the program with --help for the flags.
//
// A program with flags or connections of its own uses [New].
func Main(graphs ...pipeline.AnyGraph) {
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
	flags, logs := launch.AddFlags(cmd, where), cli.AddLog(cmd)
	cli.AddJSON(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := flags.Check(); err != nil {
			return err
		}
		newWorker := func(settings launch.Settings) (launch.Worker, error) { return New(Config(settings), graphs...) }
		if flags.Checks {
			return flags.RunCheck(cmd, newWorker)
		}
		log := logs.Logger(cmd)
		s, err := where.Keep(name, log)
		if err != nil {
			return err
		}
		defer s.Close()
		return flags.Run(cmd.Context(), s, log, newWorker)
	}
	cli.Main(cmd)
}
