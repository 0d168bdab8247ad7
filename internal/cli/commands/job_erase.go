package commands

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/servers"
)

func jobEraseCommand(where *servers.Flags) *cobra.Command {
	var selection deadletter.Selection
	cmd := &cobra.Command{
		Use:   "erase (ID… | --label KEY=VALUE)",
		Short: "Remove jobs' data from NATS and Redis",
		Long: `Remove the data of jobs: inputs, states, outputs, steps, labels, errors, and the
results of their effects and business keys. Their ids and keys stay and still
deduplicate, as do the times and who did what.

A dead job is discarded first. A job that may yet run is refused: cancel it first.`,
		Example: "  cairn job erase order-42\n  cairn job erase --label customer=7",
		Args: func(cmd *cobra.Command, ids []string) error {
			if len(ids) > 0 == cli.Typed(cmd.Flags().Lookup("label")) {
				return cli.Usagef("give either job ids or --label")
			} else if len(ids) > 0 {
				selection.Labels = nil // a producer's CAIRN_LABEL
			}
			return nil
		},
	}
	cli.Labels(cmd.Flags(), &selection.Labels, "the jobs with this label")
	c := addChange(cmd, "erased")
	cmd.RunE = withSession(where, &selection, func(s *dlqSession) error {
		return c.run(s, changePlan{
			question: func(jobs string) string { return "Erase " + jobs + "? This cannot be undone." },
			do: func(o deadletter.Options) (deadletter.Summary, error) {
				return s.dlq.Erase(s.Context(), deadletter.Erasure{IDs: s.selection.IDs, Labels: s.selection.Labels}, o)
			},
			none: func() { fmt.Fprintln(s.ErrOrStderr(), "No job has these labels.") },
		})
	})
	return cmd
}
