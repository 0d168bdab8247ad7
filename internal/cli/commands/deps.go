package commands

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/servers"
	"github.com/cairn/cairn/internal/cli/term"
	"github.com/cairn/cairn/internal/cli/term/grid"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/store/deps"
	"github.com/cairn/cairn/internal/wire"
)

// Deps returns `cairn deps`.
func Deps(where *servers.Flags) *cobra.Command {
	list := func(cmd *cobra.Command, _ []string) error {
		return changeDependency(cmd, where, "", func(context.Context, *operator.Client, *deps.Deps) error { return nil })
	}
	cmd := &cobra.Command{
		Use:   "deps",
		Short: "Show circuit breakers, and hold or release a dependency",
		Long: `Show the dependencies that are in use or held.

  closed     calls go through
  open       calls wait until the cooldown ends
  probing    one call at a time tests the provider
  throttled  calls wait out a Retry-After
  held       calls wait for "cairn deps release"

Jobs that wait for a dependency occupy no worker and use up no attempts.`,
		Example: "  cairn deps\n  cairn deps hold bank\n  cairn deps release webhooks --per acme",
		Args:    cli.Args(), RunE: list,
	}
	cmd.AddCommand(
		&cobra.Command{Use: "list", Short: "Show the dependencies that are in use or held", Example: "  cairn deps list --json", Args: cli.Args(), RunE: list},
		depsHoldCommand(where), depsReleaseCommand(where))
	return cmd
}

func depsHoldCommand(where *servers.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use: "hold NAME", Short: "Make every call to a dependency wait",
		Long: `Make every call to a dependency wait until it is released. Calls under way finish.
A dependency can be held before any job has used it.`,
		Example: "  cairn deps hold bank\n  cairn deps hold webhooks --per acme", Args: cli.Args("NAME"),
	}
	per, by := addPer(cmd), cli.By(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name := args[0]
		if err := wire.CheckName("dependency", name); err != nil {
			return cli.Usagef("%w", err)
		}
		return changeDependency(cmd, where, name, func(ctx context.Context, _ *operator.Client, d *deps.Deps) error {
			return d.Hold(ctx, name, *per, *by)
		})
	}
	return cmd
}

func depsReleaseCommand(where *servers.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use: "release NAME", Short: "Lift a hold and close the breaker",
		Long: `Lift a hold, close the breaker, forget a Retry-After, and wake the jobs that wait
for the dependency. A hold that was set with --per stays until it is released with --per.`,
		Example: "  cairn deps release bank\n  cairn deps release webhooks --per acme", Args: cli.Args("NAME"),
	}
	per := addPer(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return changeDependency(cmd, where, args[0], func(ctx context.Context, c *operator.Client, d *deps.Deps) error {
			woken, err := c.Release(ctx, d, args[0], *per)
			if err == nil {
				fmt.Fprintf(cmd.ErrOrStderr(), "Released %s, and woke %s.\n", args[0], term.Count(woken, "job"))
			}
			return err
		})
	}
	return cmd
}

func addPer(cmd *cobra.Command) *string {
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error { return refuseEmpty(cmd, "per") }
	return cmd.Flags().String("per", "", "only the calls for which the dependency's \"per\" gives this `value`, such as one tenant")
}

// changeDependency makes a change, and prints the named dependency, or all of them.
func changeDependency(cmd *cobra.Command, where *servers.Flags, name string, change func(context.Context, *operator.Client, *deps.Deps) error) error {
	ctx := cmd.Context()
	s, err := where.Connect(ctx)
	if err != nil {
		return err
	}
	defer s.Close()
	d := deps.New(s.Redis, s.Operator.Namespace)
	if err := change(ctx, s.Operator, d); err != nil {
		return err
	}
	all, err := d.List(ctx)
	if err != nil {
		return err
	}
	if name != "" {
		all = slices.DeleteFunc(all, func(s deps.Status) bool { return s.Name != name })
	} else if len(all) == 0 {
		fmt.Fprintln(cmd.ErrOrStderr(), "No dependency is in use or held.")
	}
	for _, status := range all {
		if status.Warning != "" {
			warn(cmd, "%s", status.Warning)
		}
		if cmd.Name() == "release" && status.State == deps.Held && !cmd.Flags().Changed("per") {
			warn(cmd, "%s is still held for %q, by %s; release that with --per", status.Name, status.Per, status.HeldBy)
		}
	}
	if !cli.JSON(cmd) {
		return printDependencies(cmd.OutOrStdout(), all, time.Now())
	}
	for _, status := range all {
		if err := cli.PrintJSON(cmd.OutOrStdout(), status); err != nil {
			return err
		}
	}
	return nil
}

func printDependencies(w io.Writer, all []deps.Status, now time.Time) error {
	table := grid.NewTable(w,
		grid.Column{Title: "NAME"}, grid.Column{Title: "PER", Cut: true}, grid.Column{Title: "STATE", Colour: dependencyColour},
		grid.Column{Title: "CALLS", Right: true}, grid.Column{Title: "WHY", Cut: true})
	for _, s := range all {
		table.Row(s.Name, s.Per, string(s.State), strconv.FormatInt(s.InFlight, 10), dependencyNote(s, now))
	}
	return table.Flush()
}

func dependencyNote(s deps.Status, now time.Time) string {
	failures := fmt.Sprintf("%s in a row (%s)", term.Count(s.Failures, "failure"), s.Class)
	switch {
	case s.State == deps.Held:
		return "by " + s.HeldBy
	case s.State == deps.Throttled:
		return "Retry-After ends " + term.Ago(s.Until, now)
	case s.State == deps.Open:
		return failures + "; next probe " + term.Ago(s.Until, now)
	case s.Failures > 0:
		return failures
	}
	return ""
}

func dependencyColour(state string) term.Colour {
	switch deps.State(state) {
	case deps.Closed:
		return term.Green
	case deps.Open:
		return term.Red
	default:
		return term.Yellow
	}
}
