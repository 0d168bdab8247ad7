package launch

import (
	"context"
	"errors"
	"time"
)

// ErrReloaded is the cause with which `worker --dev` ends a worker, to start one with newer graphs in its place.
var ErrReloaded = errors.New("the graph files have changed")

// Reload ties a worker to the process that may replace it. It travels in the
// context of the worker's Run, since it is no part of the public API.
type Reload struct {
	// Look is called before the worker starts a job that was sent at some time. If the
	// files changed before then, it ends the worker's context, and the job is left for the next worker.
	Look func(sent time.Time)
	// Withdrawn is called once a replaced worker is off the list of live ones, and before its drain.
	// Until then the next worker would leave the stored schedules as they are.
	Withdrawn func()
	// Exit is closed when the process is to end.
	Exit <-chan struct{}
	// Earlier has the names of the graphs of the workers before this one. It is empty for the first.
	Earlier []string
}

type reloadKey struct{}

// WithReload returns a context for a worker's Run.
func WithReload(ctx context.Context, r Reload) context.Context {
	return context.WithValue(ctx, reloadKey{}, r)
}

// ReloadOf returns what WithReload was given, or else a Reload whose Look does nothing.
func ReloadOf(ctx context.Context) Reload {
	if r, ok := ctx.Value(reloadKey{}).(Reload); ok {
		return r
	}
	return Reload{Look: func(time.Time) {}}
}
