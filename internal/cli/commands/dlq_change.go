package commands

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/term"
)

// change is what replay, resolve, discard and erase share: the question, the progress and the summary.
type change struct {
	past string // "replayed"
	by   *string
	yes  bool
}

func addChange(cmd *cobra.Command, past string) *change {
	c := &change{past: past, by: cli.By(cmd.Flags())}
	cmd.Flags().BoolVarP(&c.yes, "yes", "y", false, "change many jobs without asking")
	return c
}

// changePlan is one run of a change.
type changePlan struct {
	// question is what to ask before so many jobs are changed: "2 jobs".
	question func(jobs string) string
	// risk, if set, says on a terminal what the change would act on. It reports whether even one job needs the question.
	risk func() (grave bool, err error)
	// none, if set, says that nothing was selected.
	none func()
	// confirmed, if set, is called just before the first job is changed.
	confirmed func()
	do        func(deadletter.Options) (deadletter.Summary, error)
	// next, if set, gives the command to run afterwards, or nothing.
	next func(deadletter.Summary, error) string
}

var errDeclined = errors.New("nothing was changed")

// changeOutcome is what a change prints with --json.
type changeOutcome struct {
	deadletter.Summary
	Error string `json:"error,omitempty"`
}

func (c *change) run(s *dlqSession, p changePlan) error {
	progress := newProgress(s.ErrOrStderr(), c.past)
	summary, err := p.do(deadletter.Options{
		By: *c.by, Progress: progress.show,
		Confirm: func(selected int) error {
			err := c.confirm(s, selected, p)
			if err == nil && p.confirmed != nil {
				p.confirmed()
			}
			return err
		},
	})
	progress.clear()
	switch {
	case err != nil && (summary.Selected == 0 || errors.Is(err, errDeclined)):
		return err
	case cli.JSON(s.Command):
		line := changeOutcome{Summary: summary}
		if err != nil {
			line.Error = err.Error()
		}
		err = cmp.Or(err, cli.PrintJSON(s.OutOrStdout(), line))
	case summary.Selected == 0 && p.none != nil:
		p.none()
		printResults(s.OutOrStdout(), summary)
	case summary.Selected == 0:
		s.sayNoneMatch()
	case summary.Selected == 1 && summary.Refused == 1: // the error says it all
	default:
		printSummary(s.OutOrStdout(), c.past, summary)
		if p.next != nil {
			printNext(s.OutOrStdout(), p.next(summary, err))
		}
	}
	switch {
	case errors.Is(err, deadletter.ErrHalted):
	case err != nil && summary.Remaining > 0 && summary.Rollout != "":
		fmt.Fprintf(s.ErrOrStderr(), "The rollout GOES ON, in the workers. To stop it: %s\n", s.suggest("stop", only(summary.Rollout)))
	case err != nil && summary.Remaining > 0:
		fmt.Fprintln(s.ErrOrStderr(), "Nothing is lost. Run the same command again to finish.")
	// Whoever names a job is told if another operator was quicker.
	case err == nil && (summary.Refused > 0 || len(s.selection.IDs) > 0 && summary.Already > 0):
		err = fmt.Errorf("%d of %s not %s", summary.Refused+summary.Already, term.Count(summary.Selected, "job"), c.past)
		if summary.Selected == 1 && summary.Refused == 1 {
			err = errors.New(summary.Refusals[0].Reason)
		}
	}
	return err
}

func (c *change) confirm(s *dlqSession, selected int, p changePlan) (err error) {
	var grave bool
	if p.risk != nil && !c.yes && term.Is(s.InOrStdin()) {
		grave, err = p.risk()
	}
	if err != nil || c.yes || selected == 1 && !grave {
		return err
	}
	count := term.Count(selected, "job")
	yes, err := term.Confirm(s.Context(), s.InOrStdin(), s.ErrOrStderr(), p.question(count))
	switch {
	case errors.Is(err, term.ErrNoTerminal):
		return cli.Usagef("%s would be %s, and %w", count, c.past, err)
	case err == nil && !yes:
		return errDeclined
	}
	return err
}

func printSummary(out io.Writer, past string, summary deadletter.Summary) {
	style := term.StyleOf(out)
	what := term.Count(summary.Selected, "job")
	if summary.Done < summary.Selected {
		what = fmt.Sprintf("%d of %s", summary.Done, what)
	}
	fmt.Fprintln(out, style.Paint(term.Bold, strings.ToUpper(past[:1])+past[1:]+" "+what+"."))
	printSome(out, "With work that a worker now undoes, before the job ends", summary.Undoing, nil)
	printAlready(out, summary.Already)
	if summary.Remaining > 0 {
		fmt.Fprintf(out, "Untouched: %d.\n", summary.Remaining)
	}
	printRefusals(out, summary.Refused, summary.Refusals)
	printSome(out, style.Paint(term.Yellow, "With a call that may have happened, whose key `cairn job show` still has"), summary.Uncertain, nil)
	printResults(out, summary)
	printOutcomes(out, summary)
}

func printResults(out io.Writer, summary deadletter.Summary) {
	printSome(out, "Results of business keys erased", summary.Results, nil)
	printSome(out, term.StyleOf(out).Paint(term.Yellow, "Not searched, since no worker has given them their graphs' labels; erase again once they have started"), summary.Unsearched, nil)
}

func printAlready(out io.Writer, count int) {
	if count > 0 {
		fmt.Fprintf(out, "Already moved on, by another operator or an interrupted command: %d.\n", count)
	}
}

func printRefusals(out io.Writer, count int, refusals []deadletter.Refusal) {
	var lines []string
	for _, r := range refusals {
		lines = append(lines, r.Reason)
	}
	printSome(out, term.StyleOf(out).Paint(term.Yellow, "Refused"), count, lines)
}

// printSome prints a count under a title, and the first few of its lines.
func printSome(out io.Writer, title string, count int, lines []string) {
	if count == 0 {
		return
	}
	lines = lines[:min(len(lines), 5)]
	fmt.Fprintf(out, "%s: %d.\n", title, count)
	for _, line := range lines {
		fmt.Fprintln(out, "  "+term.Visible(line))
	}
	if count > len(lines) && len(lines) > 0 {
		fmt.Fprintf(out, "  and %d more\n", count-len(lines))
	}
}

func printNext(out io.Writer, command string) {
	if command != "" {
		fmt.Fprintf(out, "\n%s %s\n", term.StyleOf(out).Paint(term.Dim, "Next:"), command)
	}
}
