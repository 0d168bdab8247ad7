package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cairn/cairn/internal/cli/term"
)

// groupTitle is the annotation of a flag that help lists under a heading of its own.
const groupTitle = "cairn_group"

// ServerFlags is the heading of the flags that say where the servers are. It comes last.
const ServerFlags = "Server flags"

// Group lists flags under a heading in help, so that a command's own few stand out.
func Group(flags *pflag.FlagSet, title string, names ...string) {
	for _, name := range names {
		_ = flags.SetAnnotation(name, groupTitle, []string{title}) // a flag that is missing needs no heading
	}
}

// usage stands in for cobra's template, which knows no groups of flags.
func usage(cmd *cobra.Command) error {
	var b strings.Builder
	if cmd.HasAvailableSubCommands() {
		fmt.Fprintf(&b, "Usage:\n  %s COMMAND\n\nCommands:\n", cmd.CommandPath())
		for _, child := range cmd.Commands() {
			if child.IsAvailableCommand() {
				fmt.Fprintf(&b, "  %-*s %s\n", child.NamePadding(), child.Name(), child.Short)
			}
		}
	} else {
		fmt.Fprintf(&b, "Usage:\n  %s\n", cmd.UseLine())
	}
	if cmd.HasExample() {
		fmt.Fprintf(&b, "\nExamples:\n%s\n", cmd.Example)
	}
	titles, groups := groupFlags(cmd)
	for _, title := range titles {
		if title == ServerFlags && cmd.HasParent() {
			fmt.Fprintf(&b, "\n%s: --nats, --redis, --namespace and more; see `%s --help`.\n", title, cmd.Root().Name())
		} else {
			fmt.Fprintf(&b, "\n%s:\n%s", title, groups[title].FlagUsagesWrapped(term.Width(cmd.Root().ErrOrStderr())))
		}
	}
	_, err := fmt.Fprint(cmd.OutOrStderr(), b.String())
	return err
}

func groupFlags(cmd *cobra.Command) (titles []string, groups map[string]*pflag.FlagSet) {
	groups = map[string]*pflag.FlagSet{}
	add := func(f *pflag.Flag) {
		title := "Flags"
		if own := f.Annotations[groupTitle]; own != nil {
			title = own[0]
		}
		if groups[title] == nil {
			titles, groups[title] = append(titles, title), pflag.NewFlagSet(title, pflag.ContinueOnError)
		}
		groups[title].AddFlag(f)
	}
	cmd.LocalFlags().VisitAll(add)
	cmd.InheritedFlags().VisitAll(add)
	rank := map[string]int{"Flags": -1, ServerFlags: 1}
	slices.SortStableFunc(titles, func(a, b string) int { return rank[a] - rank[b] })
	return titles, groups
}

// helpCommand stands in for cobra's, which exits 0 on an unknown topic.
func helpCommand() *cobra.Command {
	return &cobra.Command{
		Use: "help [COMMAND]", Short: "Show a command's flags and examples",
		RunE: func(cmd *cobra.Command, args []string) error {
			topic, rest, err := cmd.Root().Find(args)
			if err != nil {
				return err
			}
			if len(rest) > 0 && topic.HasSubCommands() {
				return needSubcommand(topic, rest)
			}
			topic.InitDefaultHelpFlag()
			return topic.Help()
		},
	}
}
