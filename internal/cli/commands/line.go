package commands

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/servers"
	"github.com/cairn/cairn/internal/cli/show"
	"github.com/cairn/cairn/internal/cli/term"
	"github.com/cairn/cairn/internal/cli/term/grid"
	"github.com/cairn/cairn/internal/operator"
)

// Line returns `cairn line`.
func Line(where *servers.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "line",
		Short:   "Show lines: jobs with the same order key, which run one at a time",
		Example: "  cairn line list\n  cairn line show ledger account-7",
	}
	cmd.AddCommand(lineListCommand(where), lineShowCommand(where))
	return cmd
}

func lineListCommand(where *servers.Flags) *cobra.Command {
	var graph string
	var limit int
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the lines that are blocked or have jobs waiting",
		Long: `List the lines that a dead job blocks, and then the longest. TURN is the job whose
turn it is, and WAITING counts the jobs behind it.`,
		Example: "  cairn line list --graph ledger",
		Args:    cobra.MatchAll(cli.Args(), func(cmd *cobra.Command, _ []string) error { return refuseEmpty(cmd, "graph") }),
		RunE: where.With(func(cmd *cobra.Command, s *servers.Servers, _ []string) error {
			table := grid.NewTable(cmd.OutOrStdout(), grid.Column{Title: "GRAPH"}, grid.Column{Title: "KEY", Cut: true}, grid.Column{Title: "WAITING", Right: true},
				grid.Column{Title: "TURN"}, grid.Column{Title: "STATUS", Colour: show.StatusColour}, grid.Column{Title: "BLOCKED"})
			now := time.Now()
			listed, more, err := printList(cmd, table, each(s.Operator.Lines(cmd.Context(), graph, limit+1)), limit, func(l operator.Line) []string {
				return []string{l.Graph, l.Key, fmt.Sprint(l.Waiting), l.Holder, string(l.Status), term.Ago(l.BlockedSince, now)}
			}, nil)
			if more {
				fmt.Fprintln(cmd.ErrOrStderr(), "There are more. Raise --limit, or choose some with --graph.")
			} else if listed == 0 && err == nil && !cli.JSON(cmd) {
				fmt.Fprintln(cmd.ErrOrStderr(), "No line is blocked, and no job waits in one.")
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&graph, "graph", "", "only those of the graph with this `name`")
	cli.Positive(cmd.Flags(), &limit, "limit", terminalLimit, "at most this many")
	return cmd
}

func lineShowCommand(where *servers.Flags) *cobra.Command {
	var limit int
	cmd := &cobra.Command{
		Use:     "show GRAPH KEY",
		Short:   "Show one key's jobs, in the order in which they run",
		Example: "  cairn line show ledger account-7",
		Args:    cli.Args("GRAPH", "KEY"),
		RunE: where.With(func(cmd *cobra.Command, s *servers.Servers, args []string) error {
			l, err := s.Operator.Line(cmd.Context(), args[0], args[1], limit)
			if err != nil {
				return err
			} else if l.Holder == "" {
				return report(cmd, l, "Graph %s has no job in the line of that key. One that is still in NATS is in none yet.", l.Graph)
			}
			lines := []string{fmt.Sprintf("Job %s has the turn, and is %s. Behind it: %s.", l.Holder, cmp.Or(l.Status, "ending"), term.Count(int(l.Waiting), "job"))}
			for _, id := range l.Next {
				lines = append(lines, "  "+id)
			}
			if rest := int(l.Waiting) - len(l.Next); rest > 0 {
				lines = append(lines, fmt.Sprintf("  and %d more", rest))
			}
			if !l.BlockedSince.IsZero() {
				lines = append(lines, "It blocks the line until it is replayed or discarded: "+show.Command("job show", l.Holder, where.NATS.Namespace))
			}
			return report(cmd, l, "%s", strings.Join(lines, "\n"))
		}),
	}
	cli.Positive(cmd.Flags(), &limit, "limit", terminalLimit, "at most this many of the jobs that wait")
	return cmd
}
