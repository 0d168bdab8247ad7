package commands

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/servers"
	"github.com/cairn/cairn/internal/cli/term"
	"github.com/cairn/cairn/internal/cli/term/grid"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/jobs"
)

func dlqReplayCommand(where *servers.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay SELECT",
		Short: "Continue dead jobs from where they failed",
		Long: `Continue dead jobs from where they failed, oldest first, with their attempts
renewed. Finished nodes and recorded effects do not run again.

It replays five jobs first, and more as those get past the place where they died.
If they die again instead, it halts and exits 1. Its progress is stored as a rollout,
which goes on even if this command is interrupted: "cairn dlq rollouts" lists
it, and "cairn dlq stop" stops it.

--set and --merge edit the state. If a worker finds that the edit does not fit the graph,
the job dies again with its state unchanged. A value that an earlier replay merged is not
merged again. A job with a call that may have happened cannot be edited until
"cairn dlq resolve" has recorded its outcome.`,
		Example: `  cairn dlq replay order-42
  cairn dlq replay --group 3fa2b1c9 --dry-run
  cairn dlq replay --group 3fa2b1c9 --rate 200 --detach
  cairn dlq replay order-42 --set '{"country": "DE"}'`,
	}
	var o deadletter.ReplayOptions
	var dryRun bool
	flags, c := cmd.Flags(), addChange(cmd, "replayed")
	flags.BoolVar(&dryRun, "dry-run", false, "say what would run and what would be skipped; change nothing")
	cli.JSONVar(flags, &o.Set, "set", jsonx.Object, "an object whose fields overwrite the state's")
	cli.JSONVar(flags, &o.Merge, "merge", jsonx.Object, "an object whose fields go through the graph's merge rules")
	flags.BoolVar(&o.Fresh, "fresh", false, "begin again from the input under new keys, which repeats effects")
	flags.IntVar(&o.Canary, "canary", 0, "replay `N` jobs first; the rest follow only if all end or pause")
	flags.Float64Var(&o.Rate, "rate", 0, "at most `N` jobs a second")
	flags.IntVar(&o.HaltAfter, "halt-after", 0, "halt once `N` jobs have died again, and no sooner")
	flags.BoolVar(&o.AtOnce, "at-once", false, "do not wait for jobs to get past the place where they died")
	flags.BoolVar(&o.Detach, "detach", false, "start the replay and return, without waiting for its jobs")
	cmd.RunE = withDLQ(where, addSelection(cmd, true), func(s *dlqSession) error {
		if dryRun {
			return s.preview(o)
		}
		return c.run(s, changePlan{
			question: func(jobs string) string {
				if o.Fresh {
					return "Replay " + jobs + " from the start, REPEATING their effects?"
				}
				return "Replay " + jobs + "?"
			},
			risk:      func() (bool, error) { return o.Fresh, nil },
			confirmed: s.warnOfIdleQueues,
			do: func(common deadletter.Options) (deadletter.Summary, error) {
				o.Options = common
				return s.dlq.Replay(s.Context(), s.selection, o)
			},
			next: s.afterReplay,
		})
	})
	return cmd
}

// warnOfIdleQueues explains beforehand why a canary would wait, or a replay seem to do nothing.
func (s *dlqSession) warnOfIdleQueues() {
	queues, _ := s.operator.Stats(s.Context()) // the replay itself reports a server that is down
	for _, q := range queues {
		switch {
		case q.Dead == 0 || s.selection.Queue != "" && q.Queue != s.selection.Queue:
		case q.QueuePaused:
			fmt.Fprintf(s.ErrOrStderr(), "Queue %q is paused. Its jobs will wait for `cairn queue resume`.\n", q.Queue)
		case q.Workers == 0:
			fmt.Fprintf(s.ErrOrStderr(), "Queue %q has no live worker. Its jobs will wait for one.\n", q.Queue)
		}
	}
}

func (s *dlqSession) afterReplay(summary deadletter.Summary, err error) string {
	switch {
	case len(summary.Deaths) > 0:
		return s.suggest("show", only(summary.Deaths[0].ID))
	case summary.Rollout != "" && (summary.Running > 0 || summary.Remaining > 0 && !errors.Is(err, deadletter.ErrHalted)):
		return s.suggest("rollouts", only(summary.Rollout)) + "  # it goes on"
	}
	return ""
}

// dryRun prints JSON, or that nothing matches. It gives any other preview to inWords.
func (s *dlqSession) dryRun(o deadletter.ReplayOptions, inWords func(deadletter.Preview) error) error {
	p, err := s.dlq.Preview(s.Context(), s.selection, o)
	switch {
	case err != nil:
		return err
	case cli.JSON(s.Command):
		return cli.PrintJSON(s.OutOrStdout(), p)
	case p.Selected == 0:
		s.sayNoneMatch()
		return nil
	}
	return inWords(p)
}

func (s *dlqSession) preview(o deadletter.ReplayOptions) error {
	return s.dryRun(o, func(p deadletter.Preview) error { return s.printReplay(p, o) })
}

func (s *dlqSession) printReplay(p deadletter.Preview, o deadletter.ReplayOptions) error {
	out, style := s.OutOrStdout(), term.StyleOf(s.OutOrStdout())
	fmt.Fprintf(out, "Dry run: %s of %s would be replayed. Nothing was changed.\n",
		style.Paint(term.Bold, strconv.Itoa(p.Replayable)), term.Count(p.Selected, "job"))
	printAlready(out, p.Already)
	printRefusals(out, p.Refused, p.Refusals)
	printSome(out, "Have had some of this merge already, and do not get that again", p.Merged, nil)
	printSome(out, "With a call that may have happened", p.Uncertain, callLines(p.Calls))

	table := grid.NewTable(out, grid.Column{Title: "COUNT", Right: true}, grid.Column{Title: "GRAPH", Cut: true},
		grid.Column{Title: "NODE", Cut: true}, grid.Column{Title: "EFFECT", Cut: true}, grid.Column{Title: "ON REPLAY"})
	for _, n := range p.Nodes {
		table.Row(strconv.Itoa(n.Count), n.Graph, cmp.Or(n.Node, "(start)"), "", "runs first")
	}
	for _, e := range p.Effects {
		table.Row(strconv.Itoa(e.Count), e.Graph, e.Node, e.Name, fate(e.Status, o.Fresh))
	}
	if len(p.Nodes)+len(p.Effects) > 0 {
		fmt.Fprintln(out)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	if p.WithUndos > 0 {
		fmt.Fprintln(out)
		printSome(out, "Being undone, which a replay goes on with", p.Undoing, nil)
		printSome(out, "With work that `cairn dlq discard --undo` would undo", p.WithUndos, nil)
		if err := printUndos(out, p.Undos); err != nil {
			return err
		}
	}
	repeats := "--fresh would repeat " + term.Count(p.FreshRepeats, "effect")
	if p.CheckpointsMissing > 0 {
		repeats += ", and any of the " + term.Count(p.CheckpointsMissing, "job") + " with no checkpoint"
	}
	fmt.Fprintf(out, "\n%s.\n", repeats)
	if p.Replayable > 0 {
		printNext(out, s.suggest("replay", s.selection, replayFlags(o)...))
	}
	return nil
}

func fate(status jobs.EffectStatus, fresh bool) string {
	switch {
	case status == jobs.EffectInDoubt:
		return "in doubt: not called until its outcome is known"
	case fresh:
		return "REPEATED, unless it has a business key"
	case status == jobs.EffectDone:
		return "done: skipped"
	}
	return "uncertain: called again under its key"
}

// replayFlags writes the options as they are typed.
func replayFlags(o deadletter.ReplayOptions) (words []string) {
	if o.Set != nil {
		words = append(words, "--set", term.JSON(o.Set))
	}
	if o.Merge != nil {
		words = append(words, "--merge", term.JSON(o.Merge))
	}
	if o.Fresh {
		words = append(words, "--fresh")
	}
	if o.Rate > 0 {
		words = append(words, "--rate", fmt.Sprint(o.Rate))
	}
	if o.HaltAfter > 0 {
		words = append(words, "--halt-after", strconv.Itoa(o.HaltAfter))
	}
	if o.Canary > 0 {
		words = append(words, "--canary", strconv.Itoa(o.Canary))
	}
	if o.AtOnce {
		words = append(words, "--at-once")
	}
	return words
}
