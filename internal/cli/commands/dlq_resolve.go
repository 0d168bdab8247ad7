package commands

import (
	"github.com/spf13/cobra"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/servers"
	"github.com/cairn/cairn/internal/jsonx"
)

func dlqResolveCommand(where *servers.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resolve SELECT (--happened [--result JSON] | --did-not-happen)",
		Short: "Record whether an effect in doubt happened",
		Long: `Record whether an effect in doubt happened. Look it up at its provider first:
"cairn dlq show" has its key and time. The job stays dead until it is replayed.

If it happened, a replay skips the call and the node gets --result, or null.
If it did not, a replay makes the call again under a new key.

To fix a mistyped result, run the command again with --correct.`,
		Example: `  cairn dlq resolve order-42 --happened --result '{"id": "ch_81"}'
  cairn dlq resolve --group 3fa2b1c9 --did-not-happen`,
	}
	var o deadletter.ResolveOptions
	var happened, didNot bool
	flags, c := cmd.Flags(), addChange(cmd, "resolved")
	flags.BoolVar(&happened, "happened", false, "the provider carried the effect out")
	flags.BoolVar(&didNot, "did-not-happen", false, "the provider has no trace of it")
	cli.JSONVar(flags, &o.Result, "result", jsonx.Compact, "what the call would have returned")
	flags.StringVar(&o.Effect, "effect", "", "the effect's `name`, node or key, if a job has several")
	flags.BoolVar(&o.Correct, "correct", false, "replace the result that an operator gave")
	selection := addSelection(cmd, true)
	cmd.Args = cobra.MatchAll(cmd.Args, func(*cobra.Command, []string) error {
		if happened == didNot {
			return cli.Usagef("give one of --happened and --did-not-happen")
		}
		return nil
	})
	cmd.RunE = withDLQ(where, selection, func(s *dlqSession) error {
		words := "happened"
		if o.Outcome = deadletter.Happened; didNot {
			o.Outcome, words = deadletter.DidNotHappen, "did NOT happen"
		}
		return c.run(s, changePlan{
			question: func(jobs string) string { return "Record that the effect " + words + ", in each of " + jobs + "?" },
			do: func(common deadletter.Options) (deadletter.Summary, error) {
				o.Options = common
				return s.dlq.Resolve(s.Context(), s.selection, o)
			},
			next: func(summary deadletter.Summary, _ error) string {
				if summary.Done == 0 {
					return ""
				}
				return s.suggest("replay", s.selection)
			},
		})
	})
	return cmd
}
