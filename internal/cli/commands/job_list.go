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
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/jobs"
)

func jobListCommand(where *servers.Flags) *cobra.Command {
	var filter operator.Filter
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List jobs, those that need attention first",
		Long: `List every job that a worker has seen, those that need attention first.
Jobs that no worker has fetched yet show as "ready" in "cairn queue stats".`,
		Example: "  cairn job list --status paused\n  cairn job list --graph order --json | jq -r .id",
		Args:    cli.Args(),
		RunE: where.With(func(cmd *cobra.Command, s *servers.Servers, _ []string) error {
			return listJobs(cmd, s.Operator, filter)
		}),
	}
	cli.Choice(cmd, cmd.Flags(), &filter.Status, "status", "", operator.Statuses(), "only jobs with this status")
	cmd.Flags().StringVar(&filter.Graph, "graph", "", "only jobs of the graph with this `name`")
	cmd.Flags().StringVar(&filter.Queue, "queue", "", "only jobs of the queue with this `name`")
	return cmd
}

func listJobs(cmd *cobra.Command, c *operator.Client, filter operator.Filter) error {
	table := term.NewTable(cmd.OutOrStdout(),
		term.Column{Title: "ID"}, term.Column{Title: "GRAPH", Cut: true}, term.Column{Title: "QUEUE", Cut: true},
		term.Column{Title: "STATUS", Colour: show.StatusColour}, term.Column{Title: "ENQUEUED"}, term.Column{Title: "NOTE", Cut: true})
	now, empty := time.Now(), true
	for r, err := range c.List(cmd.Context(), filter) {
		if err == nil && cli.JSON(cmd) {
			err = cli.PrintJSON(cmd.OutOrStdout(), r)
		} else if err == nil {
			table.Row(r.ID, r.Graph, r.Queue, string(r.Status), term.Ago(r.EnqueuedAt, now), jobNote(r, now))
		}
		if empty = false; err != nil {
			return cmp.Or(table.Flush(), err)
		}
	}
	if empty && !cli.JSON(cmd) {
		fmt.Fprintln(cmd.ErrOrStderr(), "No jobs match. Those that no worker has fetched yet show only in `cairn queue stats`.")
	}
	return table.Flush()
}

// jobNote says why a job stands where it does.
func jobNote(r jobs.Record, now time.Time) string {
	switch {
	case r.Failure != nil:
		return string(r.Failure.Class) + ": " + r.Failure.Message
	case len(r.Questions) > 0:
		var texts []string
		for _, q := range r.Questions {
			texts = append(texts, q.Text)
		}
		return strings.Join(texts, " | ")
	case r.WakesAt.Sub(now) >= time.Second:
		return "wakes " + term.Ago(r.WakesAt, now)
	}
	return ""
}
