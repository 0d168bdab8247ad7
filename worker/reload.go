package worker

import (
	"errors"

	"github.com/rs/zerolog"

	"github.com/cairn/cairn/internal/cli/launch"
)

func (w *Worker) replaced() bool { return errors.Is(w.reason, launch.ErrReloaded) }

// makeWay lets the next worker of a reload start, and waits for the nodes that are running. Config.Drain
// begins only if the process is to end, or else saving a file would cut a slow call off and leave it in doubt.
func (w *Worker) makeWay(drain func()) {
	w.withdraw()
	w.reload.Withdrawn()
	done := make(chan struct{})
	go func() { defer close(done); drain() }()
	select {
	case <-done:
	case <-w.reload.Exit:
	}
}

// lifeLine is for the start or end of a worker. A reload logs one line of its own in place of those.
func (w *Worker) lifeLine(byReload bool) *zerolog.Event {
	if byReload {
		return w.log.Debug()
	}
	return w.log.Info()
}
