package commands

import (
	"fmt"
	"io"
	"time"

	"github.com/cairn/cairn/internal/cli/term"
	"github.com/cairn/cairn/internal/cli/term/grid"
	"github.com/cairn/cairn/internal/operator"
)

func printTaskStats(w io.Writer, tasks []operator.TaskStats, now time.Time) error {
	if len(tasks) == 0 {
		return nil
	}
	fmt.Fprintln(w)
	columns := []grid.Column{{Title: "TASK"}}
	for _, title := range []string{"READY", "RUNNING", "HELD", "OLDEST", "LAST ASKED"} {
		columns = append(columns, grid.Column{Title: title, Right: true})
	}
	table := grid.NewTable(w, columns...)
	var notes []string
	for _, t := range tasks {
		oldest, asked := "-", "-"
		if !t.OldestReady.IsZero() {
			oldest = term.Span(max(now.Sub(t.OldestReady), 0))
		}
		if !t.AskedAt.IsZero() {
			asked = term.Ago(t.AskedAt, now)
		}
		table.Row(t.Task, fmt.Sprint(t.Ready), fmt.Sprint(t.Running), fmt.Sprint(t.Held), oldest, asked)
		if t.Ready > 0 && t.Running == 0 && now.Sub(t.AskedAt) > time.Minute {
			notes = append(notes, t.Task+" has tasks that nobody takes: start a taker, or check the name that it asks for")
		}
	}
	return flushWithNotes(w, table, notes)
}
