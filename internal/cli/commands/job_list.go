package commands

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/internal/base/label"
	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/servers"
	"github.com/cairn/cairn/internal/cli/show"
	"github.com/cairn/cairn/internal/cli/term"
	"github.com/cairn/cairn/internal/cli/term/grid"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/jobs"
)

func jobListCommand(where *servers.Flags) *cobra.Command {
	q, limit := operator.Query{Unfetched: true}, 0
	cmd := &cobra.Command{
		Use:   "list",
		Short: "Find jobs, the newest first",
		Long: `List the jobs that match every flag, the latest to be enqueued first. It covers
jobs in every status, finished ones until their retention ends.`,
		Example: `  cairn job list --label customer=7
  cairn job list --search 4711 --since 2h
  cairn job list --status dead --json | jq -r .id`,
		Args: cobra.MatchAll(cli.Args(), func(cmd *cobra.Command, _ []string) error {
			return cmp.Or(refuseEmpty(cmd, "graph", "queue", "search", "after"), q.Check())
		}),
		RunE: where.With(func(cmd *cobra.Command, s *servers.Servers, _ []string) error {
			return listJobs(cmd, s.Operator, q, limit)
		}),
	}
	flags := cmd.Flags()
	cli.Choice(cmd, flags, &q.Status, "status", "", operator.Statuses(), "only jobs with this status")
	flags.StringVar(&q.Graph, "graph", "", "only jobs of the graph with this `name`")
	flags.StringVar(&q.Queue, "queue", "", "only jobs of the queue with this `name`")
	cli.Labels(flags, &q.Labels, "only jobs with this label")
	flags.StringVar(&q.Search, "search", "", "only jobs whose id has this `text` in it, in any case")
	flags.Var(since{&q.Since}, "since", "only jobs enqueued in the last 2h, say, or since an RFC 3339 time")
	flags.Var(since{&q.Until}, "until", "only jobs enqueued more than 2h ago, say, or before an RFC 3339 time")
	flags.BoolVar(&q.Asking, "asking", false, "only jobs with an open question, even if their other branches still run")
	cli.Positive(flags, &limit, "limit", 0, "at most this many jobs (default: 50 on a terminal, and all elsewhere)")
	flags.StringVar(&q.After, "after", "", "continue a listing after the job with this `cursor`")
	return cmd
}

func listJobs(cmd *cobra.Command, c *operator.Client, q operator.Query, limit int) error {
	table := grid.NewTable(cmd.OutOrStdout(),
		grid.Column{Title: "ID"}, grid.Column{Title: "GRAPH", Cut: true}, grid.Column{Title: "QUEUE", Cut: true},
		grid.Column{Title: "STATUS", Colour: show.StatusColour}, grid.Column{Title: "ENQUEUED"}, grid.Column{Title: "NOTE", Cut: true})
	now, last := time.Now(), ""
	listed, more, err := printList(cmd, table, c.Find(cmd.Context(), q), limit, func(r operator.Found) []string {
		return []string{r.ID, r.Graph, r.Queue, string(r.Status), term.Ago(r.EnqueuedAt, now), jobNote(r.Record, now)}
	}, func(r operator.Found) { last = r.Cursor })
	if more {
		fmt.Fprintf(cmd.ErrOrStderr(), "There are more. For the next, add --after %s\n", last)
	}
	if more || err != nil {
		return err
	} else if listed == 0 && !cli.JSON(cmd) {
		fmt.Fprintln(cmd.ErrOrStderr(), "No jobs match.")
	}
	if gap := c.Unsearched(cmd.Context(), q); gap != "" {
		fmt.Fprintln(cmd.ErrOrStderr(), gap)
	}
	return err
}

// jobNote says why a job stands where it does, and then its labels.
func jobNote(r jobs.Record, now time.Time) string {
	var notes []string
	if r.Undoing != "" {
		notes = append(notes, "undoing")
	}
	if r.Priority != "" {
		notes = append(notes, string(r.Priority)+" priority")
	}
	switch {
	case r.SkippedFor != "":
		notes = append(notes, "for "+r.SkippedFor)
	case !r.ErasedAt.IsZero():
		notes = append(notes, "erased")
	case r.Failure != nil:
		notes = append(notes, string(r.Failure.Class)+": "+r.Failure.Message)
	case len(r.Questions) > 0:
		for _, q := range r.Questions {
			notes = append(notes, q.Text)
		}
	case len(r.Waits) > 0:
		notes = append(notes, show.Wait(r.Waits[0], now))
	case r.WakesAt.Sub(now) >= time.Second:
		notes = append(notes, "wakes "+term.Ago(r.WakesAt, now))
	}
	if len(r.Labels) > 0 {
		notes = append(notes, strings.Join(label.Pairs(r.Labels), " "))
	}
	return strings.Join(notes, " | ")
}
