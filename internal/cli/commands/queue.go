package commands

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/servers"
	"github.com/cairn/cairn/internal/cli/term"
	"github.com/cairn/cairn/internal/cli/term/grid"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/wire"
)

// Queue returns `cairn queue`.
func Queue(where *servers.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "queue",
		Short:   "Count, pause and resume queues",
		Example: "  cairn queue stats\n  cairn queue pause refunds",
	}
	cmd.AddCommand(&cobra.Command{
		Use:   "stats [NAME...]",
		Short: "Count each queue's jobs and workers, and the tasks for takers",
		Long: `Count each queue's jobs and workers, and the tasks for takers.

READY jobs wait for a worker, and OLDEST is the age of the first of them.
WAITING is for a retry, a delay, a sleep, a signal, a task or a turn, and PAUSED is for an answer.

Tasks belong to no queue. With --json they follow the queues, unless queues are named.`,
		Example: "  cairn queue stats\n  cairn queue stats default --json",
		Args:    checkQueueNames,
		RunE:    where.With(queueStats),
	}, &cobra.Command{
		Use:     "tenants [NAME]",
		Short:   "Count the ready and running jobs of each tenant, the busiest first",
		Example: "  cairn queue tenants default",
		Args:    cobra.MatchAll(cli.Args("[NAME]"), checkQueueNames),
		RunE:    where.With(listTenants),
	}, &cobra.Command{
		Use:   "pause NAME",
		Short: "Stop handing a queue's jobs to workers",
		Long: `Stop handing a queue's jobs to workers, until "cairn queue resume".
Running jobs go on until they next wait, and producers can still enqueue.`,
		Example: "  cairn queue pause refunds",
		Args:    cobra.MatchAll(cli.Args("NAME"), checkQueueNames),
		RunE:    where.With(pauseQueue),
	}, &cobra.Command{
		Use:     "resume NAME",
		Short:   "Let a paused queue go on",
		Example: "  cairn queue resume refunds",
		Args:    cobra.MatchAll(cli.Args("NAME"), checkQueueNames),
		RunE:    where.With(resumeQueue),
	})
	for _, command := range cmd.Commands() {
		command.ValidArgsFunction = where.Completion(func(ctx context.Context, c *operator.Client, _ string) []string {
			names, _ := c.Queues(ctx) // a completion has no way to report it
			return names
		})
	}
	return cmd
}

func checkQueueNames(_ *cobra.Command, names []string) error {
	for _, name := range names {
		if err := wire.CheckName("queue", name); err != nil {
			return err
		}
	}
	return nil
}

func listTenants(cmd *cobra.Command, s *servers.Servers, args []string) error {
	table := grid.NewTable(cmd.OutOrStdout(), grid.Column{Title: "QUEUE"}, grid.Column{Title: "TENANT", Cut: true},
		grid.Column{Title: "READY", Right: true}, grid.Column{Title: "RUNNING", Right: true})
	listed, more, err := printList(cmd, table, each(s.Operator.Tenants(cmd.Context(), cmp.Or(args...))), 0, func(t operator.TenantStats) []string {
		return []string{t.Queue, cmp.Or(t.Tenant, "(none)"), fmt.Sprint(t.Ready), fmt.Sprint(t.Running)}
	}, nil)
	if more {
		fmt.Fprintln(cmd.ErrOrStderr(), "There are more. --json prints all.")
	} else if listed == 0 && err == nil && !cli.JSON(cmd) {
		fmt.Fprintln(cmd.ErrOrStderr(), "No tenant has a job ready or running.")
	}
	return err
}

func pauseQueue(cmd *cobra.Command, s *servers.Servers, args []string) error {
	name := args[0]
	known, err := s.Operator.Queues(cmd.Context())
	if err != nil {
		return err
	}
	if err := s.Operator.PauseQueue(cmd.Context(), name); err != nil {
		return err
	}
	// A typo must not leave someone believing that the real queue has stopped.
	if len(known) > 0 && !slices.Contains(known, name) {
		fmt.Fprintf(cmd.ErrOrStderr(), "Queue %s had no jobs and no workers, so check its spelling. These are as they were: %s.\n",
			name, strings.Join(known, ", "))
	}
	return printSwitch(cmd, name, true, "is paused until `cairn queue resume "+name+"`")
}

func resumeQueue(cmd *cobra.Command, s *servers.Servers, args []string) error {
	if err := s.Operator.ResumeQueue(cmd.Context(), args[0]); err != nil {
		return err
	}
	return printSwitch(cmd, args[0], false, "is resumed")
}

func printSwitch(cmd *cobra.Command, name string, paused bool, words string) error {
	if cli.JSON(cmd) {
		return cli.PrintJSON(cmd.OutOrStdout(), map[string]any{"queue": name, "queue_paused": paused})
	}
	_, err := fmt.Fprintf(cmd.OutOrStdout(), "Queue %s %s.\n", name, words)
	return err
}

func queueStats(cmd *cobra.Command, s *servers.Servers, names []string) error {
	queues, err := s.Operator.Stats(cmd.Context(), names...)
	if err != nil {
		return err
	}
	tasks, err := s.Operator.Tasks(cmd.Context())
	if err != nil {
		return err
	}
	if !cli.JSON(cmd) {
		if len(queues) == 0 {
			fmt.Fprintf(cmd.ErrOrStderr(), "Namespace %s has no queues yet. The first job or worker makes one.\n", s.Operator.Namespace)
		}
		return cmp.Or(printQueueStats(cmd.OutOrStdout(), queues, time.Now()), printTaskStats(cmd.OutOrStdout(), tasks, time.Now()))
	}
	for _, q := range queues {
		if err := cli.PrintJSON(cmd.OutOrStdout(), q); err != nil {
			return err
		}
	}
	for _, t := range tasks {
		if len(names) == 0 && err == nil {
			err = cli.PrintJSON(cmd.OutOrStdout(), t)
		}
	}
	return err
}

func printQueueStats(w io.Writer, queues []operator.QueueStats, now time.Time) error {
	columns := []grid.Column{{Title: "QUEUE"}}
	for _, title := range []string{"READY", "RUNNING", "WAITING", "PAUSED", "DEAD", "OLDEST", "WORKERS"} {
		columns = append(columns, grid.Column{Title: title, Right: true})
	}
	table := grid.NewTable(w, columns...)
	var notes []string
	for _, q := range queues {
		oldest := "-"
		if !q.OldestReady.IsZero() {
			oldest = term.Span(max(now.Sub(q.OldestReady), 0))
		}
		table.Row(q.Queue, fmt.Sprint(q.Ready), fmt.Sprint(q.Running), fmt.Sprint(q.Waiting), fmt.Sprint(q.Paused),
			fmt.Sprint(q.Dead), oldest, fmt.Sprint(q.Workers))
		notes = append(notes, queueNotes(q)...)
	}
	return flushWithNotes(w, table, notes)
}

func flushWithNotes(w io.Writer, table *grid.Table, notes []string) error {
	if err := table.Flush(); err != nil || len(notes) == 0 {
		return err
	}
	_, err := fmt.Fprintf(w, "\n%s\n", term.StyleOf(w).Paint(term.Yellow, term.Lines(strings.Join(notes, "\n"))))
	return err
}

// queueNotes lists what keeps a queue's jobs from moving, with the next step.
func queueNotes(q operator.QueueStats) (notes []string) {
	if q.QueuePaused {
		notes = append(notes, fmt.Sprintf("%[1]s is paused: cairn queue resume %[1]s", q.Queue))
	}
	if q.Workers == 0 && q.Ready+q.Running+q.Waiting > 0 {
		notes = append(notes, fmt.Sprintf("%[1]s has jobs and no worker: start one with --queue %[1]s", q.Queue))
	} else if len(q.MissingGraphs) > 0 {
		notes = append(notes, fmt.Sprintf("%s has jobs of graphs that none of its workers has: %s", q.Queue, strings.Join(q.MissingGraphs, ", ")))
	}
	if q.ReadyHigh+q.ReadyLow > 0 {
		notes = append(notes, fmt.Sprintf("%s has ready jobs with a priority: %d high, %d low", q.Queue, q.ReadyHigh, q.ReadyLow))
	}
	if q.BlockedLines+q.InLine > 0 {
		notes = append(notes, fmt.Sprintf("%s has %s in line, and %s blocked by a dead job: cairn line list", q.Queue, term.Count(int(q.InLine), "job"), term.Count(int(q.BlockedLines), "line")))
	}
	if q.Dead > 0 {
		notes = append(notes, fmt.Sprintf("%[1]s has dead jobs: cairn dlq groups --queue %[1]s", q.Queue))
	}
	return notes
}
