package commands

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/servers"
	"github.com/cairn/cairn/internal/cli/term"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/schedule"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/schedules"
)

// Schedule returns `cairn schedule`.
func Schedule(where *servers.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "schedule",
		Short: "List, create, pause and backfill schedules",
		Long: `List, create, pause and backfill schedules. One that a graph declares is named GRAPH/NAME.
Any worker or "cairn serve" fires them.`,
		Example: "  cairn schedule list --failing\n  cairn schedule show report/nightly",
	}
	s := scheduleCommands{where}
	named := []*cobra.Command{s.show(), s.delete(), s.pause(), s.resume(), s.run(), s.backfill()}
	for _, command := range named {
		command.Args = cli.Args("NAME")
		command.ValidArgsFunction = where.Completion(func(ctx context.Context, c *operator.Client, typed string) []string {
			names, _ := c.Store.ScheduleNames(ctx, typed, 100) // a completion has no way to report it
			return names
		})
	}
	cmd.AddCommand(append(named, s.list(), s.create())...)
	return cmd
}

type scheduleCommands struct{ where *servers.Flags }

func (s scheduleCommands) with(run func(*cobra.Command, *schedules.Client, []string) error) func(*cobra.Command, []string) error {
	return s.where.With(func(cmd *cobra.Command, on *servers.Servers, args []string) error {
		c, err := schedules.NewClientWithDomain(on.NATS, on.Redis, s.where.NATS.Namespace, s.where.NATS.Domain)
		if err != nil {
			return err
		}
		return run(cmd, c, args)
	})
}

// report prints a value as JSON, or else a sentence.
func report(cmd *cobra.Command, value any, format string, args ...any) error {
	if cli.JSON(cmd) {
		return cli.PrintJSON(cmd.OutOrStdout(), value)
	}
	_, err := fmt.Fprintln(cmd.OutOrStdout(), term.Lines(fmt.Sprintf(format, args...)))
	return err
}

func (s scheduleCommands) list() *cobra.Command {
	var q schedules.Query
	var limit int
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List schedules by name, with their next times and last runs",
		Example: "  cairn schedule list\n  cairn schedule list --graph bill --failing --json",
		Args:    cobra.MatchAll(cli.Args(), func(cmd *cobra.Command, _ []string) error { return refuseEmpty(cmd, "graph", "search", "after") }),
		RunE: s.with(func(cmd *cobra.Command, c *schedules.Client, _ []string) error {
			table, now, last := scheduleTable(cmd.OutOrStdout()), time.Now(), ""
			listed, more, err := printList(cmd, table, c.List(cmd.Context(), q), limit, func(info schedules.Info) []string { return scheduleRow(info, now) },
				func(info schedules.Info) { last = info.Name })
			if more {
				fmt.Fprintf(cmd.ErrOrStderr(), "There are more. For the next, add --after %s\n", term.Quote(last))
			} else if listed == 0 && err == nil && !cli.JSON(cmd) {
				fmt.Fprintln(cmd.ErrOrStderr(), "No schedules match.")
			}
			return err
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&q.Graph, "graph", "", "only those of the graph with this `name`")
	flags.StringVar(&q.Search, "search", "", "only those whose name has this `text` in it, in any case")
	flags.BoolVar(&q.Failing, "failing", false, "only those that have stopped succeeding")
	flags.StringVar(&q.After, "after", "", "continue a listing after this `name`")
	cli.Positive(flags, &limit, "limit", 0, "at most this many (default: 50 on a terminal, and all elsewhere)")
	return cmd
}

func (s scheduleCommands) show() *cobra.Command {
	return &cobra.Command{
		Use:     "show NAME",
		Short:   "Show a schedule's next times, its runs, and the times that it skipped",
		Example: "  cairn schedule show report/nightly",
		RunE: s.with(func(cmd *cobra.Command, c *schedules.Client, args []string) error {
			info, err := c.Get(cmd.Context(), args[0])
			if err != nil {
				return err
			} else if cli.JSON(cmd) {
				return cli.PrintJSON(cmd.OutOrStdout(), info)
			}
			return printSchedule(cmd.OutOrStdout(), info, s.where.NATS.Namespace, time.Now())
		}),
	}
}

func (s scheduleCommands) create() *cobra.Command {
	var wanted schedules.Schedule
	var input json.RawMessage
	var replaces bool
	cmd := &cobra.Command{
		Use:   "create NAME --graph GRAPH (--cron EXPRESSION | --every DURATION)",
		Short: "Create a schedule that no graph declares",
		Long: `Create a schedule that no graph declares, such as one for a customer. The command is
safe to repeat. To change a schedule that exists, add --replace.`,
		Example: `  cairn schedule create bill-7 --graph bill --cron "0 6 1 * *" --zone Europe/Berlin --input '{"customer": 7}'
  cairn schedule create sync --graph crm-sync --every 10m --jitter 30s`,
		Args: cobra.MatchAll(cli.Args("NAME"), func(cmd *cobra.Command, args []string) error {
			if wanted.Name = args[0]; input != nil {
				wanted.Input = input
			}
			if wanted.Graph == "" {
				return errors.New("--graph is missing")
			}
			return cmp.Or(refuseEmpty(cmd, "cron", "zone", "queue"), wanted.Check())
		}),
		RunE: s.with(func(cmd *cobra.Command, c *schedules.Client, _ []string) error {
			put := c.Create
			if replaces {
				put = c.Replace
			}
			info, err := put(cmd.Context(), wanted)
			if errors.Is(err, jobs.ErrRefused) {
				return fmt.Errorf("%w (--replace)", err)
			} else if err != nil {
				return err
			} else if info.Input == nil {
				warn(cmd, "no worker has had the graph %s lately, so check its spelling", info.Graph)
			}
			return report(cmd, info, "Schedule %s is %s. Its next time is %s.", info.Name, info.Status, scheduledTime(info.Next[0], time.Now()))
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&wanted.Graph, "graph", "", "the `name` of the graph to run")
	cli.JSONVar(flags, &input, "input", jsonx.Object, "each run's input (default {})")
	flags.StringVar(&wanted.Cron, "cron", "", "an `expression` of five fields: minute, hour, day of the month, month, day of the week")
	flags.StringVar(&wanted.Zone, "zone", "", "the `name` of the time zone that --cron goes by (default UTC)")
	cli.Duration(flags, &wanted.Every, "every", 0, "the interval, from 1s")
	cli.Duration(flags, &wanted.Jitter, "jitter", 0, "delay each run by up to this")
	cli.Choice(cmd, flags, &wanted.Overlap, "overlap", schedule.OverlapSkip, []string{schedule.OverlapSkip, schedule.OverlapQueue, schedule.OverlapAllow}, "when a run is due and an earlier one is unfinished")
	cli.Choice(cmd, flags, &wanted.CatchUp, "catch-up", schedule.CatchUpLatest, []string{schedule.CatchUpLatest, schedule.CatchUpAll, schedule.CatchUpNone}, "which missed runs to make up after downtime")
	flags.StringVar(&wanted.Queue, "queue", wire.DefaultQueue, "the queue's `name`")
	cli.Choice(cmd, flags, &wanted.Priority, "priority", jobs.Normal, []jobs.Level{jobs.High, jobs.Normal, jobs.Low}, "within the queue")
	flags.BoolVar(&replaces, "replace", false, "change the schedule that has this name, and keep its pause and its history")
	return cmd
}

func (s scheduleCommands) delete() *cobra.Command {
	return &cobra.Command{
		Use:     "delete NAME",
		Short:   "Forget a schedule and its history; a run that has started goes on",
		Example: "  cairn schedule delete bill-7",
		RunE: s.with(func(cmd *cobra.Command, c *schedules.Client, args []string) error {
			before, _ := c.Get(cmd.Context(), args[0]) // one that cannot be read can still go
			if err := c.Delete(cmd.Context(), args[0]); err != nil {
				return err
			} else if before.Waiting > 0 {
				warn(cmd, "%s that had yet to start went with it", term.Count(before.Waiting, "run"))
			}
			return report(cmd, map[string]any{"name": args[0], "deleted": true}, "Schedule %s is deleted.", args[0])
		}),
	}
}

func (s scheduleCommands) pause() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "pause NAME",
		Short:   "Skip a schedule's runs until it is resumed; a deploy does not resume it",
		Example: "  cairn schedule pause report/nightly",
	}
	by := cli.By(cmd.Flags())
	cmd.RunE = s.with(func(cmd *cobra.Command, c *schedules.Client, args []string) error {
		info, err := c.Pause(cmd.Context(), args[0], *by)
		if err != nil {
			return err
		}
		return report(cmd, info, "Schedule %s is paused until `cairn schedule resume %s`.", info.Name, term.Quote(info.Name))
	})
	return cmd
}

func (s scheduleCommands) resume() *cobra.Command {
	return &cobra.Command{
		Use:     "resume NAME",
		Short:   "Let a paused schedule go on from its next time",
		Example: "  cairn schedule resume report/nightly",
		RunE: s.with(func(cmd *cobra.Command, c *schedules.Client, args []string) error {
			info, err := c.Resume(cmd.Context(), args[0])
			if err != nil {
				return err
			} else if info.Status == schedules.Removed {
				return report(cmd, info, "Schedule %s is not paused, but it stays stopped until its graph declares it again.", info.Name)
			}
			return report(cmd, info, "Schedule %s is resumed. Its next time is %s.", info.Name, scheduledTime(info.Next[0], time.Now()))
		}),
	}
}

func (s scheduleCommands) run() *cobra.Command {
	return &cobra.Command{
		Use:   "run NAME",
		Short: "Start one more run now",
		Long: `Add one run now, even if the schedule is paused. The scheduled runs still happen.
Unless overlaps are allowed, the new run starts only when the earlier ones have ended.`,
		Example: "  cairn schedule run report/nightly",
		RunE: s.with(func(cmd *cobra.Command, c *schedules.Client, args []string) error {
			run, err := c.Run(cmd.Context(), args[0])
			if err != nil {
				return err
			} else if run.Status == "pending" {
				return report(cmd, run, "Job %s will start once the schedule's earlier runs have ended.", run.ID)
			}
			return report(cmd, run, "Job %s is enqueued.", run.ID)
		}),
	}
}

func (s scheduleCommands) backfill() *cobra.Command {
	var b schedules.Backfill
	cmd := &cobra.Command{
		Use:   "backfill NAME --from TIME [--to TIME]",
		Short: "Run the past times that have had no run",
		Long: `Run the times from --from to --to, both included, that have had no run: the oldest first,
and one at a time unless overlaps are allowed. Without --again, it is safe to repeat.`,
		Example: "  cairn schedule backfill report/nightly --from 2030-01-01T00:00:00+01:00 --dry-run\n  cairn schedule backfill report/nightly --from 3d",
		PreRunE: func(*cobra.Command, []string) error {
			if b.To = cmp.Or(b.To, time.Now()); b.From.IsZero() {
				return errors.New("--from is missing")
			} else if b.To.Before(b.From) {
				return errors.New("--from comes after --to, or after now")
			}
			return nil
		},
		RunE: s.with(func(cmd *cobra.Command, c *schedules.Client, args []string) error {
			done, err := c.Backfill(cmd.Context(), args[0], b)
			if err != nil {
				return err
			}
			text := "Added " + term.Count(len(done.Runs), "run") + "."
			if b.DryRun {
				text = "Would add " + term.Count(len(done.Runs), "run") + "."
			}
			if done.Fired > 0 {
				text += fmt.Sprintf(" Passed over %s that fired before; --again would run those too.", term.Count(done.Fired, "time"))
			}
			for _, run := range done.Runs {
				text += "\n  " + run.ID
			}
			return report(cmd, done, "%s", text)
		}),
	}
	flags := cmd.Flags()
	flags.Var(since{&b.From}, "from", "an RFC 3339 time, or how long ago, such as 3d")
	flags.Var(since{&b.To}, "to", "an RFC 3339 time, or how long ago (default: now)")
	flags.BoolVar(&b.Again, "again", false, "also run the times that have had a run, as new jobs whose effects are repeated")
	flags.BoolVar(&b.DryRun, "dry-run", false, "only list the runs")
	return cmd
}
