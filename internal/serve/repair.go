package serve

import (
	"context"
	"errors"
	"time"

	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/handover"
)

// repair sweeps every queue until ctx ends, so that a lost message is replaced even with no worker alive.
func (s *Server) repair(ctx context.Context) {
	const roundsPerListing = 10 // since finding the queues costs several requests
	sweeper := s.operator.NewSweeper(s.config.Retention)
	var queues []string
	for round := 0; clock.Sleep(ctx, handover.SweepEvery) == nil; round++ {
		var failed error
		if round%roundsPerListing == 0 {
			bounded, cancel := context.WithTimeout(ctx, requestLimit)
			found, err := s.operator.Queues(bounded)
			if cancel(); err == nil {
				queues = found
			}
			failed = err
		}
		_, err := sweeper.Round(ctx, queues, time.Now())
		if round%2 == 0 { // so that a ticket whose time has come counts as demand
			_, _, errLook := s.operator.Store.Look(ctx, nil)
			err = errors.Join(err, errLook)
		}
		if failed = errors.Join(failed, err); failed != nil && ctx.Err() == nil {
			s.outageLog.Warn().Err(failed).Msg("cannot sweep for overdue jobs")
		}
	}
}
