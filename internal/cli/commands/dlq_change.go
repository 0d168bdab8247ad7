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

// change is what replay, resolve and discard share: the question, the progress and the summary.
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
			err := c.confirm(s, selected, p.question)
			if err == nil && p.confirmed != nil {
				p.confirmed()
			}
			return err
		},
	})
	progress.clear()
	switch {
	case err != nil && summary.Selected == 0:
		return err
	case cli.JSON(s.Command):
		line := changeOutcome{Summary: summary}
		if err != nil {
			line.Error = err.Error()
		}
		err = cmp.Or(err, cli.PrintJSON(s.OutOrStdout(), line))
	case summary.Selected == 0:
		s.sayNoneMatch()
	default:
		c.printSummary(s, summary)
		if p.next != nil {
			printNext(s.OutOrStdout(), p.next(summary, err))
		}
	}
	switch {
	case err != nil && summary.Remaining > 0 && !errors.Is(err, deadletter.ErrHalted):
		fmt.Fprintln(s.ErrOrStderr(), "Nothing is lost. Run the same command again to finish.")
	// Whoever names a job is told if another operator was quicker.
	case err == nil && (summary.Refused > 0 || len(s.selection.IDs) > 0 && summary.Already > 0):
		err = fmt.Errorf("%d of %s not %s", summary.Selected-summary.Done, term.Count(summary.Selected, "job"), c.past)
		if summary.Selected == 1 && summary.Refused == 1 {
			err = errors.New(summary.Refusals[0].Reason)
		}
	}
	return err
}

func (c *change) confirm(s *dlqSession, selected int, question func(string) string) error {
	if c.yes || selected == 1 {
		return nil
	}
	count := term.Count(selected, "job")
	yes, err := term.Confirm(s.Context(), s.InOrStdin(), s.ErrOrStderr(), question(count))
	switch {
	case errors.Is(err, term.ErrNoTerminal):
		return cli.Usagef("%s would be %s, and %w", count, c.past, err)
	case err == nil && !yes:
		return errDeclined
	}
	return err
}

func (c *change) printSummary(s *dlqSession, summary deadletter.Summary) {
	if summary.Selected == 1 && summary.Refused == 1 {
		return // the error says it all
	}
	out, style := s.OutOrStdout(), term.StyleOf(s.OutOrStdout())
	what := term.Count(summary.Selected, "job")
	if summary.Done < summary.Selected {
		what = fmt.Sprintf("%d of %s", summary.Done, what)
	}
	fmt.Fprintln(out, style.Paint(term.Bold, strings.ToUpper(c.past[:1])+c.past[1:]+" "+what+"."))
	printAlready(out, summary.Already)
	if summary.Remaining > 0 {
		fmt.Fprintf(out, "Untouched: %d.\n", summary.Remaining)
	}
	printRefusals(out, summary.Refused, summary.Refusals)
	if summary.DiedAgain > 0 {
		var lines []string
		for _, e := range summary.Deaths {
			lines = append(lines, e.ID+": "+reason(e))
		}
		printSome(out, style.Paint(term.Red, "Died again"), summary.DiedAgain, lines)
	}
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
	if count > len(lines) {
		fmt.Fprintf(out, "  and %d more\n", count-len(lines))
	}
}

func printNext(out io.Writer, command string) {
	if command != "" {
		fmt.Fprintf(out, "\n%s %s\n", term.StyleOf(out).Paint(term.Dim, "Next:"), command)
	}
}
