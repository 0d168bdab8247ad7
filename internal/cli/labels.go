package cli

import (
	"strings"

	"github.com/spf13/pflag"

	"github.com/cairn/cairn/internal/base/label"
)

// Labels adds --label, which can be repeated.
func Labels(flags *pflag.FlagSet, into *map[string]string, usage string) {
	flags.Var(labels{into}, "label", usage+"; repeatable")
}

type labels struct{ all *map[string]string }

func (labels) Type() string     { return "KEY=VALUE" }
func (l labels) String() string { return strings.Join(label.Pairs(*l.all), " ") }

func (l labels) Set(pair string) error {
	all, err := label.Parse(append(label.Pairs(*l.all), pair)...)
	if err == nil {
		*l.all = all
	}
	return err
}
