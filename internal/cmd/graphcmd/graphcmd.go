// Package graphcmd is `cairn graph`: the commands that work on graph files with no server.
package graphcmd

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/internal/graphfile"
	"github.com/cairn/cairn/internal/jsonx"
)

// New returns the command. kinds are the kinds of node beyond the built-in ones.
func New(kinds map[string]graphfile.Kind) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "graph",
		Short: "Check, draw and run graph files, with no server",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	o := graphfile.Options{Kinds: kinds}
	cmd.AddCommand(checkCommand(o), drawCommand(o), runCommand(o))
	return cmd
}

func checkCommand(o graphfile.Options) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check PATH...",
		Short: "Report the mistakes in graph files",
		Long: `Load graph files as a worker does, and report each file's first mistake with its line.

A folder is taken to hold every graph, so a subgraph that no file defines is a
mistake. When only files are named, it is a warning.`,
		Example: `  cairn graph check graphs/
  cairn graph check --no-env order.yaml shipping.yaml`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) error {
			o.Complete = anyFolder(paths)
			graphs, err := graphfile.Load(paths, o)
			if err != nil {
				return err
			}
			for _, missing := range graphfile.MissingSubgraphs(graphs) {
				printLine(cmd.ErrOrStderr(), "warning: %s", missing)
			}
			for _, g := range graphs {
				if wantsJSON(cmd) {
					printJSON(cmd.OutOrStdout(), map[string]any{"graph": g.Name, "version": g.Version, "nodes": len(g.Nodes)})
				} else {
					printLine(cmd.OutOrStdout(), "%s (version %d): ok", g.Name, g.Version)
				}
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&o.WithoutEnv, "no-env", false, "do not require ${env.NAME} to be set, as in CI")
	return cmd
}

func anyFolder(paths []string) bool {
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			return true
		}
	}
	return false
}

// wantsJSON reads the root command's flag.
func wantsJSON(cmd *cobra.Command) bool {
	wanted, _ := cmd.Flags().GetBool("json")
	return wanted
}

func printLine(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, printable(fmt.Sprintf(format, args...)))
}

func printJSON(w io.Writer, value any) { printLine(w, "%s", jsonx.Must(value)) }

// printable escapes what could steer a terminal. Compact JSON keeps its meaning.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
