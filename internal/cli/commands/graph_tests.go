package commands

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/term"
	"github.com/cairn/cairn/internal/graphfile"
	"github.com/cairn/cairn/internal/graphtest"
)

func graphTestCommand(kinds map[string]graphfile.Kind) *cobra.Command {
	o, only := graphtest.Options{Kinds: kinds}, ""
	cmd := &cobra.Command{
		Use:   "test PATH...",
		Short: "Run the tests of graph files, with stubs for their calls",
		Long: `Run the cases in NAME.test.yaml against the graph in NAME.yaml, on a fake clock.
PATH is a test file, a graph file, or a folder with all the test files below it.
No call is real, and the real environment is not read. A test file looks like this:

  env: {BANK: https://bank.test}
  cases:
    a charge is retried:
      input: {cents: 900}
      stubs:
        charge: [{status: 503}, {body: {id: c1}}]
      expect:
        requests: {charge: {method: POST, body: {cents: 900}}}
        output: {receipt: c1}

The exit status is 1 if a case fails, or if there is none to run.`,
		Example: `  cairn graph test graphs/
  cairn graph test order.yaml --run declined --sweep`,
		Args: somePaths,
		RunE: func(cmd *cobra.Command, paths []string) (err error) {
			if only != "" {
				if o.Only, err = regexp.Compile(only); err != nil {
					return cli.Usagef("--run takes a regular expression: %w", err)
				}
			}
			return testGraphs(cmd, paths, o)
		},
	}
	cmd.Flags().StringVar(&only, "run", "", "run only the cases whose names match `REGEXP`")
	cmd.Flags().BoolVar(&o.Sweep, "sweep", false, "run each case again with a crash, a cancel and more at each of its writes")
	return cmd
}

func testGraphs(cmd *cobra.Command, paths []string, o graphtest.Options) error {
	files, err := graphtest.Find(paths)
	if bad, ok := errors.AsType[*graphtest.PathError](err); ok && cli.JSON(cmd) { // as graph check does, beside the text
		return errors.Join(err, cli.PrintJSON(cmd.OutOrStdout(), bad.Result()))
	} else if err != nil {
		return err
	}
	var passed, failed int
	for _, name := range files {
		err := graphtest.Run(cmd.Context(), name, o, func(r graphtest.Result) error {
			if r.Passed {
				passed++
			} else {
				failed++
			}
			return report(cmd, r, "%s", testResult(r))
		})
		if err != nil {
			return err
		}
	}
	if passed+failed == 0 {
		return fmt.Errorf("no case has a name that matches --run %s", term.Quote(o.Only.String()))
	} else if !cli.JSON(cmd) {
		fmt.Fprintf(cmd.OutOrStdout(), "%d passed, %d failed\n", passed, failed)
	}
	if failed > 0 {
		return cli.ErrReported
	}
	return nil
}

// testResult begins each problem with FILE:LINE, which editors and CI can follow.
func testResult(r graphtest.Result) string {
	text := map[bool]string{true: "ok    ", false: "FAIL  "}[r.Passed] + r.File
	if r.Case != "" {
		text += ": " + term.Visible(r.Case)
	}
	if r.Passed && r.Disturbed > 0 {
		text += " (" + term.Count(r.Disturbed, "disturbed run") + ")"
	}
	for _, p := range r.Problems {
		problem := (&graphfile.Error{File: p.File, Line: p.Line, Problem: p.Problem}).Error()
		if p.Want != nil {
			problem += "\nwant: " + string(p.Want)
		}
		if p.Got != nil {
			problem += "\ngot:  " + string(p.Got)
		}
		text += "\n  " + strings.ReplaceAll(problem, "\n", "\n    ")
	}
	return text
}
