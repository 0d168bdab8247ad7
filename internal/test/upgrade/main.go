//go:build unix

// Command upgrade rolls a fleet of workers from an earlier release to this checkout under load, by the steps
// in CHANGELOG.md, and judges the result by the provider's log. Both releases run as their real programs.
// It needs redis-server on PATH, and talks only to processes that it starts.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/internal/cli"
)

// plan is what a run does.
type plan struct {
	old, next     string
	rate, workers int
	lease, hold   time.Duration
	rollback      bool
}

func main() {
	var p plan
	cmd := &cobra.Command{
		Use: "upgrade --old FOLDER", Short: "Roll workers from an earlier release to this one under load, and check Cairn's guarantees", Args: cli.Args(),
		Example: "  mkdir /tmp/release1 && git archive e4269a2 | tar -x -C /tmp/release1\n" +
			"  go run ./internal/test/upgrade --old /tmp/release1\n  go run ./internal/test/upgrade --old /tmp/release1 --rollback",
		RunE: func(cmd *cobra.Command, _ []string) error { return p.command(cmd) },
	}
	cmd.Flags().StringVar(&p.old, "old", "", "the earlier release: a checkout, or a `folder` with its worker, enqueue and cairn")
	cmd.Flags().StringVar(&p.next, "new", ".", "the `folder` of the later release, likewise")
	cmd.Flags().IntVar(&p.rate, "rate", 30, "jobs a second, of five calls each")
	cmd.Flags().IntVar(&p.workers, "workers", 3, "worker processes")
	cli.Duration(cmd.Flags(), &p.lease, "lease", 5*time.Second, "the workers' lease")
	cli.Duration(cmd.Flags(), &p.hold, "stage", 25*time.Second, "how long each mix of workers runs")
	cmd.Flags().BoolVar(&p.rollback, "rollback", false, "after the upgrade, go back to the earlier release, and then forward again")
	cli.Main(cmd)
}

func (p plan) command(cmd *cobra.Command) error {
	if p.old == "" {
		return cli.Usagef("give the earlier release with --old")
	} else if p.rate < 10 || p.workers < 2 || p.lease < time.Second || p.hold < 5*time.Second {
		return cli.Usagef("the least is a rate of 10, two workers, a lease of 1s and a stage of 5s")
	}
	dir, err := os.MkdirTemp("", "cairn-upgrade-")
	if err != nil {
		return err
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "data and logs are in %s, which is kept if the run fails\n", dir)
	v, err := p.run(cmd.Context(), dir, cmd.ErrOrStderr())
	if errors.Is(err, context.Canceled) {
		return errors.Join(err, os.RemoveAll(dir))
	} else if err != nil {
		return err
	}
	if v.print(cmd.OutOrStdout(), p); len(v.violations) > 0 {
		return cli.ErrReported
	}
	return os.RemoveAll(dir)
}
