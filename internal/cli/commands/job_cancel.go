package commands

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/servers"
	"github.com/cairn/cairn/internal/cli/show"
	"github.com/cairn/cairn/internal/cli/term"
	"github.com/cairn/cairn/internal/cli/term/grid"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/progress"
)

func jobCancelCommand(where *servers.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cancel ID",
		Short: "Cancel a job, and undo its work",
		Long: `Cancel a job. It cannot be replayed afterwards. Its running nodes are stopped, and a
call in flight gets to finish and be recorded. A job that no worker has seen never starts.

If the job has work to undo, a worker first runs its undos, and only then is the job
cancelled. --no-undo skips the undos, and also stops a job that is being undone.`,
		Example: "  cairn job cancel order-42 --dry-run\n  cairn job cancel order-42 && cairn job wait order-42",
	}
	by := cli.By(cmd.Flags())
	noUndo := cmd.Flags().Bool("no-undo", false, "do not run the job's undos")
	dryRun := cmd.Flags().Bool("dry-run", false, "say what would be undone; change nothing")
	cmd.RunE = where.With(func(cmd *cobra.Command, s *servers.Servers, args []string) error {
		cancel := s.Operator.Cancel
		if *dryRun {
			return previewCancel(cmd, s.Operator, args[0], !*noUndo)
		} else if *noUndo {
			cancel = s.Operator.CancelWithoutUndo
		}
		record, err := cancel(cmd.Context(), args[0], *by)
		if err != nil {
			return err
		}
		return printChange(cmd, record, afterCancel(record))
	})
	return cmd
}

func afterCancel(r jobs.Record) string {
	left := undosToRun(r.Undos)
	switch {
	case r.Graph == "":
		return "is cancelled. No worker has seen that id: it is still queued, or misspelt. If it comes, it will not start"
	case r.Undoing != "":
		return "is being undone, and is cancelled once that is done; `cairn job wait` follows it"
	case slices.ContainsFunc(r.Undos, func(u progress.Undo) bool { return u.State == progress.UndoUncertain }):
		return "is cancelled in the midst of an undo; `cairn job show` says what stands, and what that undo has done"
	case len(left) > 0:
		return fmt.Sprintf("is cancelled, with %s not run; `cairn job show` lists the work that stands", term.Count(len(left), "undo"))
	case slices.ContainsFunc(r.Effects, func(e jobs.Effect) bool { return e.State == jobs.StateUncertain }):
		return "is cancelled, with a call that is still out or may have happened; `cairn job show` has its key and its outcome"
	}
	return "is cancelled"
}

func undosToRun(undos []progress.Undo) []progress.Undo {
	return slices.DeleteFunc(slices.Clone(undos), func(u progress.Undo) bool { return u.State.Ran() })
}

func previewCancel(cmd *cobra.Command, c *operator.Client, id string, undoes bool) error {
	r, err := c.PreviewCancel(cmd.Context(), id, undoes)
	if err != nil {
		return err
	} else if cli.JSON(cmd) {
		return printRecord(cmd, r)
	}
	out, left := cmd.OutOrStdout(), undosToRun(r.Undos)
	what := "with nothing to undo so far"
	if len(left) > 0 && undoes {
		what = "after these undos, in this order"
	} else if len(left) > 0 {
		what = "with this work left standing"
	}
	fmt.Fprintf(out, "Dry run: job %q would be cancelled, %s. Nothing was changed.\n", id, what)
	table := grid.NewTable(out, grid.Column{Title: "NODE"}, grid.Column{Title: "UNDO"}, grid.Column{Title: "NOTE"})
	for _, u := range left {
		table.Row(u.Node, u.Undo, show.UndoNote(u.State))
	}
	return table.Flush()
}
