package commands

import (
	"bufio"
	"fmt"
	"io"

	"github.com/mattn/go-runewidth"
	"github.com/spf13/cobra"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/servers"
	"github.com/cairn/cairn/internal/cli/term"
)

func dlqGroupsCommand(where *servers.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "groups [SELECT]",
		Short: "Group dead letters by cause, and say what to run next",
		Long: `Group dead letters by graph, node, class and cause, the largest group first.
Statuses and error codes split a group, and ids do not. A group's id stays the same.`,
		Example: "  cairn dlq groups\n  cairn dlq groups --since 1h --graph order",
	}
	cmd.RunE = withDLQ(where, addSelection(cmd, false), (*dlqSession).groups)
	return cmd
}

// groupLine is a line of `cairn dlq groups --json`.
type groupLine struct {
	deadletter.Group
	Next string `json:"next"`
}

func (s *dlqSession) groups() error {
	groups, err := s.dlq.Groups(s.Context(), s.selection)
	if err != nil {
		return err
	}
	if len(groups) == 0 {
		s.sayNoneMatch()
		return nil
	}
	out, total := bufio.NewWriter(s.OutOrStdout()), 0
	for _, g := range groups {
		if total += g.Count; !cli.JSON(s.Command) {
			s.printGroup(out, g)
		} else if err := cli.PrintJSON(out, groupLine{g, s.nextFor(g)}); err != nil {
			return err
		}
	}
	if !cli.JSON(s.Command) {
		fmt.Fprintf(out, "%s in %s.\n", term.Count(total, "dead letter"), term.Count(len(groups), "group"))
	}
	return out.Flush()
}

func (s *dlqSession) printGroup(out io.Writer, g deadletter.Group) {
	style := term.StyleOf(s.OutOrStdout())
	place := "graph " + g.Graph
	if g.Node != "" {
		place += ", node " + g.Node
	}
	fmt.Fprintf(out, "%s  %s  %s\n", style.Paint(term.Bold, term.Count(g.Count, "job")),
		style.Paint(term.Red, term.Visible(string(g.Class))), term.Visible(place))

	died := ago(g.Last)
	if first := ago(g.First); first != died {
		died = "first " + first + ", last " + died
	}
	const label = "  %-8s "
	cause := term.Visible(caveat(g.Example) + reason(g.Example))
	if width := term.Width(s.OutOrStdout()); width > 0 {
		cause = runewidth.Truncate(cause, 2*width-len(fmt.Sprintf(label, "")), "…") // two lines
	}
	for _, field := range [][2]string{
		{"error", cause}, {"died", died}, {"example", term.Visible(g.Example.ID)}, {"group", g.ID}, {"next", s.nextFor(g)},
	} {
		fmt.Fprintln(out, style.Paint(term.Dim, fmt.Sprintf(label, field[0]))+field[1])
	}
	fmt.Fprintln(out)
}

// nextFor suggests a guarded replay where the cause lies outside the jobs, and a closer look where it does not.
func (s *dlqSession) nextFor(g deadletter.Group) string {
	switch g.Class {
	case failure.Transient, failure.RateLimited, failure.Timeout, failure.Auth, failure.Quota, failure.UnknownGraph, failure.Expired:
		if !g.Example.CheckpointMissing {
			// The rest of the selection may have narrowed the group.
			narrowed := deadletter.Selection{IDs: s.selection.IDs, Group: g.ID, Queue: s.selection.Queue, Since: s.selection.Since, Labels: s.selection.Labels}
			return s.suggest("replay", narrowed)
		}
	default:
	}
	return s.suggest("show", only(g.Example.ID))
}
