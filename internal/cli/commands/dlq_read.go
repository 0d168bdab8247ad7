package commands

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/servers"
	"github.com/cairn/cairn/internal/cli/term"
	"github.com/cairn/cairn/internal/cli/term/grid"
	"github.com/cairn/cairn/jobs"
)

func dlqListCommand(where *servers.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list [SELECT]",
		Short:   "List dead letters, oldest first",
		Example: "  cairn dlq list --since 1h\n  cairn dlq list --class in_doubt --json | jq -r .id",
	}
	cmd.RunE = withDLQ(where, addSelection(cmd, false), (*dlqSession).list)
	return cmd
}

func (s *dlqSession) list() error {
	out := bufio.NewWriter(s.OutOrStdout())
	table := grid.NewTable(s.OutOrStdout(), grid.Column{Title: "ID"}, grid.Column{Title: "GRAPH", Cut: true},
		grid.Column{Title: "NODE", Cut: true}, grid.Column{Title: "CLASS"}, grid.Column{Title: "DIED"}, grid.Column{Title: "ERROR", Cut: true})
	empty := true
	for e, err := range s.dlq.List(s.Context(), s.selection) {
		if err == nil && cli.JSON(s.Command) {
			err = cli.PrintJSON(out, e)
		} else if err == nil {
			table.Row(e.ID, e.Graph, e.Failure.Node, string(e.Failure.Class), ago(e.EndedAt), caveat(e)+reason(e))
		}
		if empty = false; err != nil {
			return cmp.Or(table.Flush(), out.Flush(), err)
		}
	}
	if empty {
		s.sayNoneMatch()
	}
	return cmp.Or(table.Flush(), out.Flush())
}

func (s *dlqSession) sayUnlisted() {
	if len(s.selection.IDs) > 0 {
		return
	}
	if count, _ := s.operator.CountUnlisted(s.Context()); count > 0 { // the list stands without
		fmt.Fprintf(s.ErrOrStderr(), "Left out: %s whose entries NATS has lost or has no room for. See `cairn job list --status dead`.\n", term.Count(count, "dead job"))
	}
}

func caveat(e deadletter.Entry) string {
	switch {
	case e.CheckpointMissing:
		return "[checkpoint missing] "
	case e.Status != jobs.Dead:
		return "[now " + string(e.Status) + "] "
	case e.Failure.Uncertain && e.Failure.Class != failure.InDoubt:
		return "[a call may have happened] "
	}
	return ""
}

func (s *dlqSession) sayNoneMatch() {
	selection := s.selection
	selection.All = false
	switch {
	case cli.JSON(s.Command):
	case len(selectionFlags(selection)) == 0:
		fmt.Fprintln(s.ErrOrStderr(), "There are no dead letters.")
	default:
		fmt.Fprintln(s.ErrOrStderr(), "No dead letter matches", term.Visible(strings.Join(selectionFlags(selection), " ")))
	}
}

func dlqShowCommand(where *servers.Flags) *cobra.Command {
	return withFull(&cobra.Command{
		Use:     "show ID",
		Short:   "Show a dead job's error, input, state, effects and history",
		Example: "  cairn dlq show order-42\n  cairn dlq show order-42 --json | jq .effects",
		Args:    cli.Args("ID"),
		RunE:    withDLQ(where, &deadletter.Selection{}, (*dlqSession).show),
	})
}

func (s *dlqSession) show() error {
	e, err := s.dlq.Show(s.Context(), s.selection.IDs[0])
	if err != nil {
		return err
	}
	if cli.JSON(s.Command) {
		return cli.PrintJSON(s.OutOrStdout(), e)
	}
	if err := printRecord(s.Command, e.Record); err != nil || !e.CheckpointMissing {
		return err
	}
	_, err = fmt.Fprint(s.OutOrStdout(), "\nRedis has lost this job's checkpoint, and with it the state and the effects.\n"+
		"Only a replay with --fresh can run it, and that may repeat its effects.\n")
	return err
}

func dlqExportCommand(where *servers.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export [SELECT]",
		Short: "Write dead jobs as JSON Lines, to reproduce them elsewhere",
		Long: `Write one line of JSON for each dead job: its record and its checkpoint.
"cairn graph run --from" and cairntest.Replay go on from such a line, and call no
effect that is on record. The lines hold inputs, states and raw errors.`,
		Example: "  cairn dlq export order-42 > dead.json && BANK=http://127.0.0.1:8090 cairn graph run graphs/ --from dead.json\n  cairn dlq export --graph order > orders.jsonl",
	}
	cmd.RunE = withDLQ(where, addSelection(cmd, false), func(s *dlqSession) error {
		out := bufio.NewWriter(s.OutOrStdout())
		lines, err := s.dlq.Export(s.Context(), s.selection, escaped{out})
		if err == nil && lines == 0 {
			s.sayNoneMatch()
		}
		return cmp.Or(out.Flush(), err)
	})
	return cmd
}

// escaped keeps a line of JSON from steering a terminal. Each write must be a whole line.
type escaped struct{ io.Writer }

func (e escaped) Write(line []byte) (int, error) {
	_, err := io.WriteString(e.Writer, term.JSON(line))
	return len(line), err
}
