package commands

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/show"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graph/policy"
	"github.com/cairn/cairn/internal/sim"
	"github.com/cairn/cairn/progress"
)

// session is one job, run in memory to its end.
type session struct {
	sim.Driver
	cmd    *cobra.Command
	graphs graph.Registry

	answers   []answer
	signals   []graph.Signal
	mail      sim.Mail
	skipWaits bool
	skipped   atomic.Int64 // how far the job's clock is ahead of the real one
	refused   atomic.Bool  // a call; see callGuard
	printing  sync.Mutex
}

func (s *session) now() time.Time { return time.Now().Add(time.Duration(s.skipped.Load())) }

func (s *session) skip(ctx context.Context, until time.Time) error {
	s.skipped.Add(int64(max(until.Sub(s.now()), 0)))
	return ctx.Err()
}

func (s *session) run(ctx context.Context) error {
	s.Options, s.Paused = engine.Options{Graphs: s.graphs, Retry: policy.Default(), Clock: clock.Func(s.now), Observe: s.show, ObserveStep: s.showStep}, s.unpause
	s.Options.Mail, s.Options.Enqueue = &s.mail, func(_ context.Context, _, _ string, child graph.Child) error {
		s.printing.Lock()
		defer s.printing.Unlock()
		warn(s.cmd, "a run in memory starts no child job; a worker would enqueue one of graph %s", child.Graph)
		return nil
	}
	if s.skipWaits {
		s.Wait = s.skip
	}
	defer func() {
		for _, unused := range s.signals {
			warn(s.cmd, "no wait took the signal %s", unused.Name)
		}
	}()
	result, err := s.Run(ctx)
	switch {
	case err != nil:
		return err
	case result.Status == engine.Succeeded:
		for _, unused := range s.answers {
			warn(s.cmd, "no question took the answer %s", unused.value)
		}
		return cli.PrintJSON(s.cmd.OutOrStdout(), result.Output)
	case result.Status == engine.Undone && result.Failure != nil:
		return fmt.Errorf("the job was undone, after %s (%s)", result.Failure.Detail, result.Failure.Class)
	case result.Status == engine.Undone:
		return errors.New("the job was cancelled, and is now undone")
	case result.Status == engine.Failed:
		return fmt.Errorf("%s (%s)", result.Failure.Detail, result.Failure.Class)
	}
	return result.Err
}

func (s *session) showStep(step progress.Step) {
	s.printing.Lock()
	defer s.printing.Unlock()
	if !cli.JSON(s.cmd) {
		show.Step(s.cmd.ErrOrStderr(), step)
		return
	}
	_ = cli.PrintJSON(s.cmd.ErrOrStderr(), struct { // as for an event
		Kind string `json:"kind"`
		progress.Step
	}{"step", step})
}

func (s *session) show(e events.Event) {
	s.printing.Lock()
	defer s.printing.Unlock()
	switch e.Kind {
	case events.JobStarted:
		e.Message = e.Graph + " " + e.Job
	case events.JobEnded:
		if s.refused.Load() {
			return // "cancelled" would read as news of the real job
		}
		e.Data = nil // the output has a stream of its own
	}
	if cli.JSON(s.cmd) {
		_ = cli.PrintJSON(s.cmd.ErrOrStderr(), e) // progress that cannot be shown does not stop the job
	} else {
		show.Event(s.cmd.ErrOrStderr(), e)
	}
}
