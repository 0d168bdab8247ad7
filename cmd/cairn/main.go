// Command cairn is the operator's tool: it inspects jobs, queues and dead letters, and moves them on.
package main

import (
	"github.com/spf13/cobra"

	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/servers"
	"github.com/cairn/cairn/internal/cmd/depscmd"
	"github.com/cairn/cairn/internal/cmd/dlqcmd"
	"github.com/cairn/cairn/internal/cmd/doctorcmd"
	"github.com/cairn/cairn/internal/cmd/graphcmd"
	"github.com/cairn/cairn/internal/cmd/jobcmd"
	"github.com/cairn/cairn/internal/cmd/queuecmd"
	"github.com/cairn/cairn/internal/cmd/servecmd"
	"github.com/cairn/cairn/internal/cmd/setupcmd"
	"github.com/cairn/cairn/internal/modelfile"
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
  cairn dlq replay --all --canary 5  try five dead jobs again, and then the rest`,
	}
	cli.AddJSON(root)
	where := servers.AddFlags(root.PersistentFlags())
	root.AddCommand(setupcmd.New(where))
	root.AddCommand(jobcmd.New(where))
	root.AddCommand(dlqcmd.New(where))
	root.AddCommand(queuecmd.New(where))
	root.AddCommand(depscmd.New(where))
	root.AddCommand(servecmd.New(where))
	root.AddCommand(graphcmd.New(where.NATS, modelfile.Kinds()))
	root.AddCommand(doctorcmd.New(where))
	cli.Main(root)
}
