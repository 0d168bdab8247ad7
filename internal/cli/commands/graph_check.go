package commands

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/term"
	"github.com/cairn/cairn/internal/graphfile"
)

// checked is a line of `check --json` for a graph that loads.
type checked struct {
	Graph   string `json:"graph"`
	Version int    `json:"version"`
	Nodes   int    `json:"nodes"`
	// Schedules has the next times of each, by name.
	Schedules map[string][]time.Time `json:"schedules,omitempty"`
}

func graphCheckCommand(o graphfile.Options) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check PATH...",
		Short: "Report the mistakes in graph files",
		Long: `Load graph files as a worker does, and report each file's first mistake with its line.
For a schedule, it prints the next three times.

A folder is taken to hold every graph, so a subgraph that no file defines is a
mistake. When only files are named, it is a warning.

An expression that can only give null is a mistake here, and a warning in a worker.`,
		Example: `  cairn graph check graphs/
  cairn graph check --no-env order.yaml shipping.yaml`,
		Args: somePaths,
		RunE: func(cmd *cobra.Command, paths []string) error { return checkGraphs(cmd, paths, o) },
	}
	cmd.Flags().BoolVar(&o.WithoutEnv, "no-env", false, "do not require ${env.NAME} to be set, as in CI")
	return cmd
}

func checkGraphs(cmd *cobra.Command, paths []string, o graphfile.Options) error {
	o.Complete, o.Warn = anyFolder(paths...), func(e *graphfile.Error) { warn(cmd, "%v", e) }
	var secrets []string
	o.Strict, o.Secrets = true, func(names []string) { secrets = names }
	graphs, err := graphfile.Load(paths, o)
	if err != nil {
		return reportCheck(cmd, graphfile.Mistakes(err))
	}
	for _, g := range graphs {
		line, text := checked{g.Name, g.Version, len(g.Nodes), map[string][]time.Time{}}, fmt.Sprintf("%s (version %d): ok", g.Name, g.Version)
		for _, s := range g.Schedules {
			times, _ := s.Times() // it has loaded
			line.Schedules[s.Name], text = times.List(time.Now(), 3), text+"\n  schedule "+s.Name+" next fires:"
			for _, t := range line.Schedules[s.Name] {
				text += "\n    " + scheduledTime(t, time.Now())
			}
		}
		if err := report(cmd, line, "%s", text); err != nil {
			return err
		}
	}
	if len(secrets) > 0 && !cli.JSON(cmd) {
		_, err = fmt.Fprintln(cmd.OutOrStdout(), "secrets in the environment:", strings.Join(secrets, ", "))
	}
	return err
}

// reportCheck begins each line with FILE:LINE, which editors and CI can follow.
func reportCheck(cmd *cobra.Command, mistakes []*graphfile.Error) error {
	for _, mistake := range mistakes {
		fmt.Fprintln(cmd.ErrOrStderr(), term.Visible(mistake.Error()))
		if cli.JSON(cmd) {
			if err := cli.PrintJSON(cmd.OutOrStdout(), mistake); err != nil {
				return err
			}
		}
	}
	return cli.ErrReported
}
