package serve

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cairn/cairn/internal/handover"
)

// repair sweeps every queue until ctx ends, so that a lost message is replaced even with no worker alive.
func (s *Server) repair(ctx context.Context) {
	// Finding the queues costs several requests, and a sweep that finds nothing costs one.
	const roundsPerSurvey = 10
	ticker := time.NewTicker(handover.SweepEvery)
	defer ticker.Stop()
	var queues []string
	for round := 0; ; round++ {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		bounded, cancel := context.WithTimeout(ctx, 10*time.Second)
		var failed error
		if round%roundsPerSurvey == 0 {
			found, err := s.operator.Queues(bounded)
			if err == nil {
				queues = found
			}
			// Before the first job or worker there is no stream, and nothing to repair.
			if failed = s.operator.SweepUnseen(bounded, s.config.Retention); errors.Is(failed, jetstream.ErrStreamNotFound) {
				failed = nil
			}
			failed = errors.Join(err, failed)
			for _, queue := range queues {
				_, err := s.operator.RestoreDead(bounded, queue)
				failed = errors.Join(failed, err, s.operator.Store.Reindex(bounded, queue))
			}
		}
		for _, queue := range queues {
			_, err := s.operator.Sweep(bounded, queue)
			failed = errors.Join(failed, err)
		}
		cancel()
		if failed != nil && ctx.Err() == nil {
			s.outageLog.Warn().Err(failed).Msg("cannot sweep for overdue jobs")
		}
	}
}
