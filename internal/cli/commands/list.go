package commands

import (
	"cmp"
	"iter"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/term"
	"github.com/cairn/cairn/internal/cli/term/grid"
)

// terminalLimit is how many items a terminal gets unless told otherwise.
const terminalLimit = 50

// printList prints items as JSON or as rows of a table, up to a limit, and reports whether that cut the list short.
// printed, if set, gets each.
func printList[T any](cmd *cobra.Command, table *grid.Table, items iter.Seq2[T, error], limit int, row func(T) []string, printed func(T)) (listed int, more bool, _ error) {
	if limit == 0 && !cli.JSON(cmd) && term.Is(cmd.OutOrStdout()) {
		limit = terminalLimit
	}
	for item, err := range items {
		if err == nil && listed == limit && limit > 0 {
			return listed, true, table.Flush()
		} else if err == nil && cli.JSON(cmd) {
			err = cli.PrintJSON(cmd.OutOrStdout(), item)
		} else if err == nil {
			table.Row(row(item)...)
		}
		if err != nil {
			return listed, false, cmp.Or(table.Flush(), err)
		} else if listed++; printed != nil {
			printed(item)
		}
	}
	return listed, false, table.Flush()
}

// each yields a whole list, or its error.
func each[T any](items []T, err error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		if err != nil {
			yield(*new(T), err)
			return
		}
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
	}
}
