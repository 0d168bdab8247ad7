package commands

import (
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/label"
	"github.com/cairn/cairn/internal/cli"
)

var filters = []string{"graph", "queue", "node", "class", "group", "since", "label"}

// addSelection adds SELECT to a command. One that changes jobs requires it.
func addSelection(cmd *cobra.Command, required bool) *deadletter.Selection {
	s, flags := &deadletter.Selection{}, cmd.Flags()
	flags.BoolVar(&s.All, "all", false, "every dead letter")
	flags.StringVar(&s.Graph, "graph", "", "those of the graph with this `name`")
	flags.StringVar(&s.Queue, "queue", "", "those of the queue with this `name`")
	flags.StringVar(&s.Node, "node", "", "those that failed in the node with this `name`")
	cli.Choice(cmd, flags, &s.Class, "class", "", failure.Classes(), "those of a class")
	flags.StringVar(&s.Group, "group", "", "those of the group with this `id`, from \"cairn dlq groups\"")
	flags.Var(since{&s.Since}, "since", "those that died in the last 2h, say, or since an RFC 3339 time")
	cli.Labels(flags, &s.Labels, "those with this label")
	cli.Group(flags, "SELECT is job ids, or", append([]string{"all"}, filters...)...)

	cmd.Args = func(_ *cobra.Command, ids []string) error {
		if err := refuseEmpty(cmd, filters...); err != nil {
			return err
		}
		// A worker's CAIRN_QUEUE narrows a selection, but must not turn a bare `discard` into one.
		typed := func(name string) bool { return cli.Typed(flags.Lookup(name)) }
		if required && len(ids) == 0 && (!s.All || !typed("all")) && !slices.ContainsFunc(filters, typed) {
			return cli.Usagef("nothing is selected: give job ids, --all, or a filter such as --group")
		}
		return nil
	}
	return s
}

// refuseEmpty keeps an unset shell variable from widening a selection.
func refuseEmpty(cmd *cobra.Command, flags ...string) error {
	for _, name := range flags {
		if f := cmd.Flags().Lookup(name); f.Changed && f.Value.String() == "" {
			return cli.Usagef("--%s is empty", name)
		}
	}
	return nil
}

// selectionFlags writes a selection, but for its ids, as it is typed.
func selectionFlags(s deadletter.Selection) (words []string) {
	if s.All {
		words = append(words, "--all")
	}
	for i, value := range []string{s.Graph, s.Queue, s.Node, string(s.Class), s.Group, since{&s.Since}.String()} {
		if value != "" {
			words = append(words, "--"+filters[i], value)
		}
	}
	for _, pair := range label.Pairs(s.Labels) {
		words = append(words, "--label", pair)
	}
	return words
}

// since is a flag for a time, which can be typed as how long ago it was.
type since struct{ time *time.Time }

func (since) Type() string { return "time" }

func (s since) String() string {
	if s.time.IsZero() {
		return ""
	}
	return s.time.UTC().Format(time.RFC3339)
}

func (s since) Set(text string) error {
	if t, err := time.Parse(time.RFC3339, text); err == nil {
		*s.time = t
		return nil
	}
	if _, err := time.Parse(time.DateOnly, text[:min(len(text), len(time.DateOnly))]); err == nil {
		return errors.New("give the time of day and the zone too, like 2030-01-31T09:00:00Z")
	}
	d, err := cli.ParseDuration(text)
	*s.time = time.Now().Add(-d)
	return err
}
