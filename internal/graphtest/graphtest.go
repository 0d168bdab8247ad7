// Package graphtest runs the test files of graph files, on the real engine and with no real call.
//
// file.go reads a test file, and graphs.go loads the graphs that it tests. provider.go answers a job's calls
// from the stubs of stub.go, and expect.go judges how the job went. Package sim runs and sweeps it.
package graphtest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graphfile"
	"github.com/cairn/cairn/internal/sim"
)

// Options choose what is run, and how. The zero value runs every case once.
type Options struct {
	Kinds map[string]graphfile.Kind
	Only  *regexp.Regexp // selects cases by name
	Sweep bool
}

// Result is a case's. With no Case it is about a whole test file, and has problems.
type Result struct {
	File     string    `json:"file"`
	Line     int       `json:"line,omitempty"`
	Case     string    `json:"case,omitempty"`
	Passed   bool      `json:"passed"`
	Problems []Problem `json:"problems,omitempty"`
	// Disturbed counts the runs of a sweep.
	Disturbed int `json:"disturbed_runs,omitempty"`
}

// Problem is one reason why a case fails.
type Problem struct {
	File    string `json:"file"` // the test file, or a graph file that does not load
	Line    int    `json:"line,omitempty"`
	Problem string `json:"problem"`
	// A difference has the JSON path of the value. Want or Got is nil if that side has no such value.
	Path string          `json:"path,omitempty"`
	Want json.RawMessage `json:"want,omitempty"`
	Got  json.RawMessage `json:"got,omitempty"`
}

func problemf(line int, format string, args ...any) Problem {
	return Problem{Line: line, Problem: fmt.Sprintf(format, args...)}
}

// Run runs the cases of one test file, and reports each as it ends. Its error is that of ctx or of report.
func Run(ctx context.Context, name string, o Options, report func(Result) error) error {
	tell := func(r Result) error {
		for i := range r.Problems {
			r.Problems[i].File = cmp.Or(r.Problems[i].File, name)
		}
		r.File, r.Passed = name, len(r.Problems) == 0
		return report(r)
	}
	f, err := readFile(name)
	if err != nil {
		return tell(Result{Problems: mistakes(err)})
	}
	p := &provider{}
	shared, problems := f.load(f.env, o.Kinds, p)
	if problems == nil {
		problems = shared.unknownNodes(f.stubs.names(), nil)
	}
	if problems == nil && !slices.ContainsFunc(f.cases, func(c *testCase) bool { return c.env != nil }) {
		problems = shared.lacksEnv() // once, and not for each case
	}
	if problems != nil {
		return tell(Result{Problems: problems})
	}
	allPassed := true
	for _, c := range f.cases {
		if o.Only != nil && !o.Only.MatchString(c.name) {
			allPassed = false
			continue
		}
		r, graphs := Result{Line: c.line, Case: c.name}, shared
		if c.env != nil {
			env := maps.Clone(f.env)
			maps.Copy(env, c.env)
			graphs, r.Problems = f.load(env, o.Kinds, p)
		}
		if r.Problems == nil {
			p.beginCase(c.stubs, f.stubs)
			r.Disturbed, r.Problems = c.run(ctx, graphs, p, o.Sweep)
		}
		if err := ctx.Err(); err != nil {
			return err
		} else if err := tell(r); err != nil {
			return err
		}
		allPassed = allPassed && len(r.Problems) == 0
	}
	// A sweep's cancel needs a reply for each undo, and the same file must pass without a sweep.
	forCases := slices.DeleteFunc(slices.Clone(f.stubs), func(s *stub) bool { return len(s.replies) == 1 && shared.undoes(s.name.Value) })
	// A case that was left out or went wrong might have used them.
	if unused := forCases.unused("by any case"); allPassed && unused != nil {
		return tell(Result{Problems: unused})
	}
	return nil
}

func mistakes(err error) (problems []Problem) {
	for _, m := range graphfile.Mistakes(err) {
		problems = append(problems, Problem{File: m.File, Line: m.Line, Problem: m.Problem})
	}
	return problems
}

func (c *testCase) run(ctx context.Context, graphs *graphs, p *provider, sweep bool) (disturbed int, problems []Problem) {
	if problems = slices.Concat(graphs.lacksEnv(), graphs.unknownNodes(c.nodeNames())); problems != nil {
		return 0, problems
	}
	job := c.job
	job.Graphs, job.OtherTaker, job.Enqueue = graphs.all, p.taker, p.enqueue
	report, err := sim.Run(ctx, graphs.tested, job)
	if stuck := p.stuck(c.line); stuck != nil { // all that follows from it would mislead
		return 0, stuck
	} else if err != nil {
		return 0, []Problem{problemf(c.line, "%v", err)}
	}
	if problems = slices.Concat(c.expect.judge(report, p.run.calls), c.stubs.unused("in this case"), c.leftOver(report)); problems != nil || !sweep {
		return 0, problems
	}

	p.beginSweep()
	build := func() graph.Source { p.beginRun(); return graphs.tested }
	_, disturbed, err = sim.Sweep{Build: build, Job: job, Inspect: p.repeats}.Run(ctx)
	if stuck := p.stuck(c.line); stuck != nil {
		return disturbed, stuck
	} else if finding, ok := errors.AsType[*sim.Finding](err); ok {
		problems = append(problems, problemf(c.line, "%s", finding.Account()))
	} else if err != nil {
		problems = append(problems, problemf(c.line, "in the sweep: %v", err))
	}
	return disturbed, problems
}
