// Command cairn is the operator's tool: it inspects jobs, queues and dead letters, and moves them on.
package main

import (
	"github.com/spf13/cobra"

	"github.com/cairn/cairn/internal/agent/modelfile"
	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/commands"
	"github.com/cairn/cairn/internal/cli/servers"
)

func main() {
	root := &cobra.Command{
		Use:   "cairn",
		Short: "Inspect and repair Cairn's jobs, queues and dead letters",
		Long: `Inspect and repair Cairn's jobs, queues and dead letters.

Every flag also reads CAIRN_<FLAG>, such as CAIRN_NAMESPACE.
Exit status: 0 done, 1 failed, 2 wrong usage.`,
		Example: `  cairn queue stats                  is work moving?
  cairn dlq groups                   what failed, and why?
  cairn job show order-42            what happened to this job?
  cairn job list --label customer=7  where are this customer's jobs?
  cairn dlq replay --all             try five dead jobs again, and more as they pass`,
	}
	cli.AddJSON(root)
	where := servers.AddFlags(root.PersistentFlags())
	root.AddCommand(commands.Setup(where))
	root.AddCommand(commands.Job(where))
	root.AddCommand(commands.Signal(where))
	root.AddCommand(commands.DLQ(where))
	root.AddCommand(commands.Queue(where))
	root.AddCommand(commands.Line(where))
	root.AddCommand(commands.Schedule(where))
	root.AddCommand(commands.Deps(where))
	root.AddCommand(commands.Serve(where))
	root.AddCommand(commands.Graph(where.NATS, modelfile.Kinds()))
	root.AddCommand(commands.Doctor(where))
	cli.Main(root)
}
