package commands

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/show"
	"github.com/cairn/cairn/internal/engine"
)

// session is one job, run in memory to its end.
type session struct {
	cmd    *cobra.Command
	graphs engine.Registry
	graph  *engine.Graph
	job    engine.Job
	store  *engine.Memory

	answers   []answer
	skipWaits bool
	skipped   atomic.Int64 // how far the job's clock is ahead of the real one
	printing  sync.Mutex
}

func (s *session) now() time.Time { return time.Now().Add(time.Duration(s.skipped.Load())) }

func (s *session) sleep(ctx context.Context, until time.Time) error {
	if !s.skipWaits {
		return engine.SleepUntil(ctx, until)
	}
	s.skipped.Add(int64(max(until.Sub(s.now()), 0)))
	return ctx.Err()
}

func (s *session) run(ctx context.Context) error {
	o := engine.Options{Graphs: s.graphs, Retry: failure.DefaultPolicy(), Now: s.now, Observe: s.show}
	s.show(events.Event{Kind: events.JobStarted, Message: s.graph.Name + " " + s.job.ID})
	for {
		outcome := s.store.Run(ctx, s.graph, s.job, o, s.sleep)
		last := outcome.Event()
		last.Data = nil // the output has a stream of its own
		s.show(last)
		switch outcome.Status {
		case engine.Succeeded:
			for _, unused := range s.answers {
				warn(s.cmd, "no question took the answer %s", unused.value)
			}
			return cli.PrintJSON(s.cmd.OutOrStdout(), outcome.Output)
		case engine.Failed:
			return fmt.Errorf("%s (%s)", outcome.Failure.Detail, outcome.Failure.Class)
		case engine.Paused:
			if err := s.unpause(ctx, outcome); err != nil {
				return err
			}
		default:
			return outcome.Err
		}
	}
}

func (s *session) show(e events.Event) {
	s.printing.Lock()
	defer s.printing.Unlock()
	if e.At.IsZero() {
		e.At = s.now()
	}
	e.Job, e.Graph = s.job.ID, s.graph.Name
	if cli.JSON(s.cmd) {
		_ = cli.PrintJSON(s.cmd.ErrOrStderr(), e) // progress that cannot be shown does not stop the job
	} else {
		show.Event(s.cmd.ErrOrStderr(), e)
	}
}
