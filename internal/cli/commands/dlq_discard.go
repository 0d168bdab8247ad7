package commands

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/internal/cli/servers"
	"github.com/cairn/cairn/internal/cli/term"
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
			risk:     s.sayWhatIsDiscarded,
			do: func(o deadletter.Options) (deadletter.Summary, error) {
				return s.dlq.Discard(s.Context(), s.selection, o)
			},
		})
	})
	return cmd
}

func (s *dlqSession) sayWhatIsDiscarded() (grave bool, err error) {
	p, err := s.dlq.Preview(s.Context(), s.selection, deadletter.ReplayOptions{})
	if err != nil || p.Selected == 1 && p.Uncertain == 0 {
		return false, err
	}
	var causes, calls []string
	for _, g := range p.Groups {
		causes = append(causes, fmt.Sprintf("%s of %s, %s: %s", term.Count(g.Count, "job"), g.Graph, g.Class, reason(g.Example)))
	}
	for _, c := range p.Calls {
		calls = append(calls, callLine(c))
	}
	out := s.ErrOrStderr()
	printSome(out, "Causes", len(p.Groups)+p.MoreGroups, causes)
	printSome(out, term.StyleOf(out).Paint(term.Yellow, "Jobs with a call that may have happened"), p.Uncertain, calls)
	return p.Uncertain > 0, nil
}

func callLine(c deadletter.Call) string {
	return fmt.Sprintf("%s: node %s, sent %s, key %s", c.ID, c.Node, c.At.UTC().Format(time.RFC3339), c.Key)
}
