package commands

import (
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/term"
	"github.com/cairn/cairn/internal/graphfile"
)

// Graph returns `cairn graph`. server is reached only if a nats node runs. kinds are
// the kinds of node beyond the built-in ones.
func Graph(server *cli.NATS, kinds map[string]graphfile.Kind) *cobra.Command {
	cmd := &cobra.Command{Use: "graph", Short: "Check, draw, run and test graph files, with no server"}
	o := graphfile.Options{Kinds: kinds}
	cmd.AddCommand(graphCheckCommand(o), graphDrawCommand(o), graphRunCommand(server, o), graphTestCommand(kinds))
	return cmd
}

func somePaths(cmd *cobra.Command, paths []string) error {
	return cli.Args("PATH")(cmd, paths[:min(len(paths), 1)])
}

func anyFolder(paths ...string) bool {
	return slices.ContainsFunc(paths, func(path string) bool {
		info, err := os.Stat(path)
		return err == nil && info.IsDir()
	})
}

func warn(cmd *cobra.Command, format string, args ...any) {
	fmt.Fprintln(cmd.ErrOrStderr(), "warning:", term.Visible(fmt.Sprintf(format, args...)))
}
