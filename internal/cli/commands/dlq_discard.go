package commands

import (
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/servers"
	"github.com/cairn/cairn/internal/cli/show"
	"github.com/cairn/cairn/internal/cli/term"
	"github.com/cairn/cairn/internal/cli/term/grid"
)

func dlqDiscardCommand(where *servers.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "discard SELECT",
		Short: "Give up on dead jobs, permanently",
		Long: `Give up on dead jobs, permanently. Their inputs and states are deleted, so first export
any that you may need. Their failures, effects and histories stay until the retention ends.

A job with an effect in doubt is discarded only when it is selected by its id,
its group or --class in_doubt.
A job with work to undo needs --undo, which has a worker run its undos first, or --no-undo.`,
		Example: "  cairn dlq discard order-42 --dry-run\n  cairn dlq discard order-42 --undo\n  cairn dlq export --class invalid > invalid.jsonl && cairn dlq discard --class invalid",
	}
	c := addChange(cmd, "discarded")
	undo := cmd.Flags().Bool("undo", false, "run the jobs' undos first")
	noUndo := cmd.Flags().Bool("no-undo", false, "do not run the jobs' undos")
	dryRun := cmd.Flags().Bool("dry-run", false, "say what --undo would undo; change nothing")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *undo && *noUndo {
			return cli.Usagef("give either --undo or --no-undo")
		}
		return nil
	}
	cmd.RunE = withDLQ(where, addSelection(cmd, true), func(s *dlqSession) error {
		discard := s.dlq.Discard
		switch {
		case *dryRun:
			return s.dryRun(deadletter.ReplayOptions{}, func(p deadletter.Preview) error { return s.printDiscard(p, *undo, *noUndo) })
		case *undo:
			discard = s.dlq.DiscardAndUndo
		case *noUndo:
			discard = s.dlq.DiscardWithoutUndo
		}
		return c.run(s, changePlan{
			question: func(jobs string) string { return "Discard " + jobs + "? This is for good." },
			risk:     s.sayWhatIsDiscarded,
			do: func(o deadletter.Options) (deadletter.Summary, error) {
				return discard(s.Context(), s.selection, o)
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
	var causes []string
	for _, g := range p.Groups {
		causes = append(causes, fmt.Sprintf("%s of %s, %s: %s", term.Count(g.Count, "job"), g.Graph, g.Class, reason(g.Example)))
	}
	printSome(s.ErrOrStderr(), "Causes", len(p.Groups)+p.MoreGroups, causes)
	printUncertain(s.ErrOrStderr(), p)
	return p.Uncertain > 0, nil
}

func printUncertain(out io.Writer, p deadletter.Preview) {
	printSome(out, term.StyleOf(out).Paint(term.Yellow, "Jobs with a call that may have happened"), p.Uncertain, callLines(p.Calls))
}

func (s *dlqSession) printDiscard(p deadletter.Preview, undo, noUndo bool) error {
	fmt.Fprintf(s.OutOrStdout(), "Dry run: %s selected, %d with work to undo. Nothing was changed.\n", term.Count(p.Selected, "job"), p.WithUndos)
	if printUncertain(s.OutOrStdout(), p); p.WithUndos > 0 && noUndo {
		fmt.Fprintln(s.OutOrStdout(), "This work would be left standing:")
	} else if p.WithUndos > 0 && !undo {
		fmt.Fprintln(s.OutOrStdout(), "Those need --undo or --no-undo, for this work:")
	}
	if len(s.selection.IDs) > 0 && len(p.Groups) == 0 {
		printRefusals(s.OutOrStdout(), p.Refused, p.Refusals) // none of them is dead
	}
	return printUndos(s.OutOrStdout(), p.Undos)
}

func printUndos(out io.Writer, undos []deadletter.UndoCount) error {
	table := grid.NewTable(out, grid.Column{Title: "COUNT", Right: true}, grid.Column{Title: "GRAPH", Cut: true},
		grid.Column{Title: "NODE", Cut: true}, grid.Column{Title: "UNDO", Cut: true}, grid.Column{Title: "NOTE"})
	for _, u := range undos {
		table.Row(strconv.Itoa(u.Count), u.Graph, u.Node, u.Undo.Undo, show.UndoNote(u.State))
	}
	return table.Flush()
}

func callLines(calls []deadletter.Call) (lines []string) {
	for _, c := range calls {
		lines = append(lines, fmt.Sprintf("%s: node %s, sent %s, key %s", c.ID, c.Node, c.At.UTC().Format(time.RFC3339), c.Key))
	}
	return lines
}
