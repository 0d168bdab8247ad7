// Package cli is what Cairn's commands share: exit statuses, signals, flags that
// read the environment, logs, and the connection to NATS. It links no Redis
// client; package servers adds that.
//
// A command is a cobra.Command with a RunE. It writes results to cmd.OutOrStdout(),
// and everything else to cmd.ErrOrStderr(). Its context ends at the first signal.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/internal/cli/term"
	"github.com/cairn/cairn/internal/jsonx"
)

// UsageError is a mistake in the command line, which gives exit status 2.
type UsageError struct{ error }

func (e UsageError) Unwrap() error { return e.error }

// Usagef returns a [UsageError].
func Usagef(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

// ErrReported gives exit status 1 and prints nothing, for a command that has said what failed.
var ErrReported = errors.New("failed")

// errVersion ends the parsing of a command line that has --version.
var errVersion = errors.New("the version is wanted")

// Main runs a program's root command and ends the process.
func Main(root *cobra.Command) { os.Exit(Run(untilSignal(), root, os.Args[1:])) }

// Run runs a root command once, prints its error, and returns the exit status.
func Run(ctx context.Context, root *cobra.Command, args []string) int {
	root.SilenceErrors, root.SilenceUsage = true, true
	// cobra's own flag needs a template for this wording. text/template calls methods by name,
	// so the linker would keep every method of every type, which is megabytes of each worker.
	root.Flags().BoolFuncP("version", "v", "version for "+root.Name(), func(string) error { return errVersion })
	root.SetFlagErrorFunc(suggestFlag)
	root.SetUsageFunc(usage)
	root.SetArgs(append([]string{}, args...)) // cobra reads os.Args for nil
	if root.HasSubCommands() {
		root.InitDefaultCompletionCmd(args...)
		root.SetHelpCommand(helpCommand())
	}
	running := false
	prepare(root, &running)

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if errors.Is(err, errVersion) {
		fmt.Fprintln(root.OutOrStdout(), root.Name(), version())
		return 0
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = fmt.Errorf("stopped: %w", context.Cause(ctx))
	}
	if _, mistyped := errors.AsType[UsageError](err); mistyped || !running {
		fmt.Fprintf(root.ErrOrStderr(), "%s: %s (see `%s --help`)\n", root.Name(), term.Lines(err.Error()), cmd.CommandPath())
		return 2
	}
	if !errors.Is(err, ErrReported) {
		fmt.Fprintf(root.ErrOrStderr(), "%s: %s\n", root.Name(), term.Lines(err.Error()))
	}
	return 1
}

// prepare makes each command read the environment, and notes when one starts:
// cobra's own errors have no type, and all of them come before that.
func prepare(cmd *cobra.Command, running *bool) {
	if !cmd.Runnable() {
		cmd.Args, cmd.RunE = cobra.ArbitraryArgs, needSubcommand
	}
	if check := cmd.Args; check != nil {
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			if err := ReadEnv(cmd); err != nil {
				return err
			}
			return check(cmd, args)
		}
	} else {
		cmd.Args = func(cmd *cobra.Command, _ []string) error { return ReadEnv(cmd) }
	}
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			*running = true
			return run(cmd, args)
		}
	}
	for _, child := range cmd.Commands() {
		prepare(child, running)
	}
}

func needSubcommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		fmt.Fprint(cmd.ErrOrStderr(), cmd.UsageString(), "\n")
		return Usagef("name a command")
	}
	cmd.SuggestionsMinimumDistance = 2
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return Usagef("unknown command %q; did you mean %s?", args[0], strings.Join(near, " or "))
	}
	return Usagef("unknown command %q", args[0])
}

// Args requires exactly the named arguments. A name in brackets is optional.
func Args(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) > len(names):
			return Usagef("unexpected argument %.60q", args[len(names)])
		case len(args) < len(names) && !strings.HasPrefix(names[len(args)], "["):
			return Usagef("%s is missing", names[len(args)])
		}
		return nil
	}
}

// PrintJSON writes one value on one line.
func PrintJSON(w io.Writer, value any) error {
	line, err := jsonx.Marshal(value)
	if err == nil {
		_, err = fmt.Fprintln(w, term.JSON(line))
	}
	return err
}

func version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "(unknown)"
	}
	return info.Main.Version + " " + info.GoVersion
}
