package commands

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/servers"
	"github.com/cairn/cairn/internal/cli/term"
	"github.com/cairn/cairn/internal/operator/doctor"
)

// Doctor returns `cairn doctor`.
func Doctor(where *servers.Flags) *cobra.Command {
	var needs doctor.Needs
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find settings of NATS and Redis that lose data",
		Long: `Find settings of NATS and Redis that lose data or stop work, and say how to fix each.

It changes nothing. It exits 1 if it finds a danger, and 0 for warnings alone.
Workers check the same when they start, and refuse settings that lose data.`,
		Example: "  cairn doctor\n  cairn doctor --sync-replicas 1 --json",
		Args:    cli.Args(),
		RunE:    func(cmd *cobra.Command, _ []string) error { return runDoctor(cmd, where, needs) },
	}
	cmd.Flags().IntVar(&needs.SyncReplicas, "sync-replicas", 0, "check Redis for workers that wait for this many replicas (default: as the last worker to start)")
	cmd.Flags().BoolVar(&needs.SyncLog, "sync-log", false, "check Redis for workers that wait for its append-only log")
	return cmd
}

func runDoctor(cmd *cobra.Command, where *servers.Flags, needs doctor.Needs) error {
	ctx, cancel := context.WithTimeout(cmd.Context(), 30*time.Second)
	defer cancel()
	s, err := where.Connect(ctx)
	if err != nil {
		return err
	}
	defer s.Close()
	findings, errExamine := examine(ctx, s, needs)

	dangers := 0
	for _, f := range findings {
		if f.Severity == doctor.Danger {
			dangers++
		}
		if err := printFindings(cmd, f); err != nil {
			return err
		}
	}
	switch {
	case errExamine != nil:
		return errExamine
	case dangers > 0:
		return fmt.Errorf("%s can lose data or stop work", term.Count(dangers, "setting"))
	case cli.JSON(cmd):
	case slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Severity == doctor.Unchecked }):
		fmt.Fprintln(cmd.OutOrStdout(), "Not every setting could be checked. None of the others loses data.")
	default:
		fmt.Fprintln(cmd.OutOrStdout(), "Found no setting that loses data.")
	}
	return nil
}

func examine(ctx context.Context, s *servers.Servers, needs doctor.Needs) ([]doctor.Finding, error) {
	denied, err := doctor.Permissions(ctx, s.Operator.Client, s.Redis, doctor.Role{})
	// Without a permission, a request to NATS would only time out.
	if err != nil || slices.ContainsFunc(denied, func(f doctor.Finding) bool { return f.Severity == doctor.Danger }) {
		return denied, err
	}
	needs.SyncReplicas = cmp.Or(needs.SyncReplicas, s.Operator.Store.Floor(ctx))
	settings, err := doctor.Examine(ctx, s.Operator.Client, s.Redis, needs)
	if err != nil {
		return slices.Concat(denied, settings), err
	}
	blocks, err := doctor.Blocks(ctx, s.Operator)
	return slices.Concat(denied, settings, blocks), err
}

func printFindings(cmd *cobra.Command, f doctor.Finding) error {
	if cli.JSON(cmd) {
		return cli.PrintJSON(cmd.OutOrStdout(), f)
	}
	_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s: %s\n  %s\n  Fix: %s\n\n",
		f.Severity, term.Visible(f.Subject), term.Visible(f.Problem), term.Visible(f.Fix))
	return err
}
