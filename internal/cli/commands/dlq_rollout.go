package commands

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/servers"
	"github.com/cairn/cairn/internal/cli/show"
	"github.com/cairn/cairn/internal/cli/term"
	"github.com/cairn/cairn/internal/cli/term/grid"
	"github.com/cairn/cairn/jobs"
)

func dlqRolloutsCommand(where *servers.Flags) *cobra.Command {
	return &cobra.Command{
		Use:   "rollouts [ID]",
		Short: "Show the progress of replays",
		Long: `A rollout is the stored progress of one "cairn dlq replay". List those that are
under way and the 50 that ended last, or show one.

  replaying  some of its jobs have not been replayed yet
  settling   all have been replayed, and some are still running
  finished   every job that it replayed has ended or died again
  halted     too many died again; the rest are untouched
  stopped    by "cairn dlq stop"; the rest are untouched`,
		Example: "  cairn dlq rollouts\n  cairn dlq rollouts 9c41d2e7",
		Args:    cli.Args("[ID]"),
		RunE: withSession(where, &deadletter.Selection{}, func(s *dlqSession) error {
			if len(s.selection.IDs) > 0 {
				return s.printRollout(s.dlq.Rollout(s.Context(), s.selection.IDs[0]))
			}
			return s.listRollouts()
		}),
	}
}

func dlqStopCommand(where *servers.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use: "stop ID", Short: "Stop a replay, whoever started it",
		Long:    "Stop a replay, whoever started it. The jobs that it has replayed go on, and the\nrest stay dead. \"cairn dlq rollouts\" has the ids.",
		Example: "  cairn dlq stop 9c41d2e7", Args: cli.Args("ID"),
	}
	by := cli.By(cmd.Flags())
	cmd.RunE = withSession(where, &deadletter.Selection{}, func(s *dlqSession) error {
		return s.printRollout(s.dlq.Stop(s.Context(), s.selection.IDs[0], *by))
	})
	return cmd
}

func (s *dlqSession) listRollouts() error {
	all, err := s.dlq.Rollouts(s.Context())
	columns := []grid.Column{{Title: "ID"}, {Title: "STATE", Colour: rolloutColour}, {Title: "STARTED"}}
	for _, title := range []string{"JOBS", "SUCCEEDED", "UNDONE", "RUNNING", "DIED AGAIN", "UNTOUCHED"} {
		columns = append(columns, grid.Column{Title: title, Right: true})
	}
	table := grid.NewTable(s.OutOrStdout(), append(columns, grid.Column{Title: "BY", Cut: true}, grid.Column{Title: "SELECT", Cut: true})...)
	for _, r := range all {
		if cli.JSON(s.Command) {
			err = cmp.Or(err, cli.PrintJSON(s.OutOrStdout(), r))
			continue
		}
		table.Row(r.ID, string(r.State), ago(r.StartedAt), strconv.Itoa(r.Selected), strconv.Itoa(r.Succeeded), strconv.Itoa(r.Undone), strconv.Itoa(r.Running),
			strconv.Itoa(r.DiedAgain), strconv.Itoa(r.Remaining+r.Refused), r.By, selected(r))
	}
	if err == nil && len(all) == 0 && !cli.JSON(s.Command) {
		fmt.Fprintln(s.ErrOrStderr(), "No replay is on record. One that has ended is kept for as long as its jobs.")
	}
	return cmp.Or(err, table.Flush())
}

func rolloutColour(state string) term.Colour {
	return map[deadletter.RolloutState]term.Colour{
		deadletter.Replaying: term.Cyan, deadletter.Settling: term.Cyan, deadletter.Halted: term.Red, deadletter.Stopped: term.Yellow,
	}[deadletter.RolloutState(state)]
}

func selected(r deadletter.Rollout) string {
	words := r.Select.IDs
	if len(words) > 0 && len(words) < r.Selected {
		words = append(words, "…")
	}
	if words = append(words, selectionFlags(r.Select)...); r.Fresh {
		words = append(words, "--fresh")
	}
	if len(r.Edits) > 0 {
		words = append(words, "(edits "+strings.Join(r.Edits, ", ")+")")
	}
	return strings.Join(words, " ")
}

func (s *dlqSession) printRollout(r deadletter.Rollout, err error) error {
	out := s.OutOrStdout()
	if err != nil {
		return err
	} else if cli.JSON(s.Command) {
		return cli.PrintJSON(out, r)
	}
	state := term.StyleOf(out).Paint(rolloutColour(string(r.State)), string(r.State))
	if r.Reason != "" {
		state += " (" + term.Visible(r.Reason) + ")"
	}
	fmt.Fprintf(out, "Rollout %s is %s.\n", r.ID, state)
	fmt.Fprintln(out, term.Visible(fmt.Sprintf("Started %s by %s, for %s", ago(r.StartedAt), cmp.Or(r.By, "a program"), selected(r))))
	printSummary(out, "replayed", r.Summary)
	return nil
}

// printOutcomes says what has become of the jobs that a rollout has replayed.
func printOutcomes(out io.Writer, s deadletter.Summary) {
	style := term.StyleOf(out)
	printSome(out, style.Paint(term.Green, "Succeeded"), s.Succeeded, nil)
	printSome(out, "Undone", s.Undone, nil)
	var lines []string
	for _, job := range s.Awaited {
		lines = append(lines, awaited(job))
	}
	printSome(out, "Still running", s.Running, lines)
	printSome(out, "Cancelled, or ended unseen", s.Ended, nil)
	lines = nil
	for _, e := range s.Deaths {
		lines = append(lines, e.ID+": "+reason(e))
	}
	printSome(out, style.Paint(term.Red, "Died again"), s.DiedAgain, lines)
}

func awaited(job jobs.Record) string {
	switch {
	case len(job.Waits) > 0:
		return job.ID + ": " + show.Wait(job.Waits[0], time.Now())
	case job.Status == jobs.Running && len(job.Due) > 0:
		return job.ID + ": running " + strings.Join(job.Due, ", ")
	}
	return job.ID + ": " + string(job.Status)
}
