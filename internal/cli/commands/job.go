package commands

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/servers"
	"github.com/cairn/cairn/internal/cli/show"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

// Job returns `cairn job`.
func Job(where *servers.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "job",
		Short:   "Find, show, follow, cancel, resume and erase jobs",
		Example: "  cairn job list --status paused\n  cairn job show order-42",
	}
	cmd.AddCommand(jobListCommand(where), jobEraseCommand(where))
	for _, command := range []*cobra.Command{
		jobShowCommand(where), jobWaitCommand(where), jobWatchCommand(where), jobCancelCommand(where), jobResumeCommand(where),
	} {
		command.Args = cobra.MatchAll(cli.Args("ID"), func(_ *cobra.Command, args []string) error { return wire.CheckID(args[0]) })
		command.ValidArgsFunction = where.Completion(unfinishedIDs)
		cmd.AddCommand(command)
	}
	return cmd
}

func unfinishedIDs(ctx context.Context, c *operator.Client, typed string) []string {
	return idsOf(ctx, c, typed, jobs.Dead, jobs.Paused, jobs.Running, jobs.Waiting, jobs.Queued)
}

// idsOf completes an id.
func idsOf(ctx context.Context, c *operator.Client, typed string, statuses ...jobs.Status) (ids []string) {
	const most = 200
	for _, status := range statuses {
		for r, err := range c.Find(ctx, operator.Query{Status: status, Search: typed}) {
			if err != nil || len(ids) == most {
				return ids
			} else if strings.HasPrefix(r.ID, typed) {
				ids = append(ids, r.ID)
			}
		}
	}
	return ids
}

func jobShowCommand(where *servers.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "show ID",
		Short:   "Show a job's status, waits, failure, state, effects and history",
		Example: "  cairn job show order-42\n  cairn job show order-42 --json | jq .state",
		RunE: where.With(func(cmd *cobra.Command, s *servers.Servers, args []string) error {
			record, err := s.Operator.Inspect(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return printRecord(cmd, record)
		}),
	}
	return withFull(cmd)
}

// withFull makes a command cut its record to fit a screen, unless it gets --full.
func withFull(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Bool("full", false, "print all of it, however many screens that takes")
	return cmd
}

func printRecord(cmd *cobra.Command, r jobs.Record) error {
	if cli.JSON(cmd) {
		return cli.PrintJSON(cmd.OutOrStdout(), r)
	}
	var screen show.Screen
	if full, err := cmd.Flags().GetBool("full"); err == nil && !full {
		screen = show.ScreenOf(cmd.OutOrStdout())
	}
	return show.Record(cmd.OutOrStdout(), r, screen, cmd.Flag("namespace").Value.String(), time.Now())
}

// printChange prints the record for programs, and one line for people.
func printChange(cmd *cobra.Command, r jobs.Record, done string) error {
	if cli.JSON(cmd) {
		return printRecord(cmd, r)
	}
	_, err := fmt.Fprintf(cmd.OutOrStdout(), "Job %q %s.\n", r.ID, done)
	return err
}

func jobResumeCommand(where *servers.Flags) *cobra.Command {
	var r operator.Resumption
	cmd := &cobra.Command{
		Use:   "resume ID",
		Short: "Answer a paused job's question, or edit its state",
		Long: `Answer a paused job's question, or edit its state, and let it go on.

A question gets a new name each time it is asked, such as approve and then approve#2,
so an answer that is sent twice is refused. --question is required after a job's first question.

The command waits up to 10s for a worker to check an edit. If that does not fit,
the command fails with the reason, and the job stays as it was.`,
		Example: `  cairn job resume order-42 --answer true
  cairn job resume order-42 --question approve --answer '"yes"' --set '{"total": 900}'`,
	}
	flags := cmd.Flags()
	cli.JSONVar(flags, &r.Answer, "answer", jsonx.Compact, "the answer; text needs its JSON quotes")
	flags.StringVar(&r.Question, "question", "", "the `name` of the question that the answer or the edit is for, as job show prints it")
	cli.JSONVar(flags, &r.Set, "set", jsonx.Object, "an object whose fields overwrite the state's")
	cli.JSONVar(flags, &r.Merge, "merge", jsonx.Object, "an object whose fields go through the graph's merge rules")
	by := cli.By(flags)
	cmd.RunE = where.With(func(cmd *cobra.Command, s *servers.Servers, args []string) error {
		r.By = *by
		record, err := s.Operator.Resume(cmd.Context(), args[0], r)
		if err != nil {
			return err
		}
		return printChange(cmd, record, "is resumed")
	})
	return cmd
}
