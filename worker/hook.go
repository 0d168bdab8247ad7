package worker

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/cairn/cairn/jobs"
)

const (
	// hookLimit is no longer than a replay waits for a job with a dead letter to show as dead.
	hookLimit = 5 * time.Second
	// crashesToSkipHook leaves room for those that fail a job. More are taken for the hook's doing.
	crashesToSkipHook = crashesToIsolate + crashesAloneToFail + 3
)

var errHookCutOff = errors.New("it has failed, and the worker stopped before OnDeadLetter had returned")

// tellOfDeath calls Config.OnDeadLetter while the job is still held, so that a crash repeats the call and cannot lose it.
// It reports false if the worker's shutdown cut the call off.
func (j *job) tellOfDeath() bool {
	w := j.w
	if w.config.OnDeadLetter == nil {
		return true
	} else if j.stored.Crashes >= crashesToSkipHook {
		j.logTo(w.log.Error()).Int("crashes", j.stored.Crashes).Msg("OnDeadLetter is not called, since workers keep dying with this job")
		return true
	}
	dead := *j.stored
	dead.Status, dead.Due = jobs.Dead, j.lease.Now()
	record, returned := dead.Describe(), make(chan struct{})
	ctx, cancel := context.WithTimeout(w.running, hookLimit)
	defer cancel()
	log := w.log.With().Str("job", dead.ID).Str("graph", dead.Graph).Logger()
	mask := dead.Mask()
	go func() {
		defer close(returned)
		defer func() {
			if p := recover(); p != nil {
				log.Error().Str("error", mask.Text(fmt.Sprintf("%v\n%s", p, debug.Stack()))).Msg("OnDeadLetter panicked")
			}
		}()
		w.config.OnDeadLetter(log.WithContext(ctx), record)
	}()
	select {
	case <-returned:
	case <-ctx.Done():
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		log.Error().Stringer("limit", hookLimit).Msg("OnDeadLetter ran out of time")
	}
	return !errors.Is(ctx.Err(), context.Canceled)
}
