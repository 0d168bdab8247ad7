package commands

import (
	"github.com/spf13/cobra"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/internal/cli/servers"
)

func dlqDiscardCommand(where *servers.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "discard SELECT",
		Short: "End dead jobs for good",
		Long: `End dead jobs for good. Their inputs and states are deleted, so export any that
you may want. Their failures, effects and histories stay for the retention.

A job with an effect in doubt is discarded only when it is selected by its id,
its group or --class in_doubt.`,
		Example: "  cairn dlq discard order-42\n  cairn dlq export --class invalid > invalid.jsonl && cairn dlq discard --class invalid",
	}
	c := addChange(cmd, "discarded")
	cmd.RunE = withDLQ(where, addSelection(cmd, true), func(s *dlqSession) error {
		return c.run(s, changePlan{
			question: func(jobs string) string { return "Discard " + jobs + "? This cannot be undone." },
			do: func(o deadletter.Options) (deadletter.Summary, error) {
				return s.dlq.Discard(s.Context(), s.selection, o)
			},
		})
	})
	return cmd
}
