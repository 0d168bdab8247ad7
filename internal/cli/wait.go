package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/pflag"
)

// Timeout is the --timeout of a command that waits for jobs.
type Timeout struct{ limit time.Duration }

// AddTimeout adds the flag.
func AddTimeout(flags *pflag.FlagSet) *Timeout {
	t := &Timeout{}
	Duration(flags, &t.limit, "timeout", 0, "stop waiting after this long, and exit 1; the job goes on")
	return t
}

// Bound returns a context whose cause, once the time is up, names the flag.
func (t *Timeout) Bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if t.limit == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, t.limit, fmt.Errorf("--timeout %s is up", (*duration)(&t.limit)))
}

// WaitError explains a wait for a job that ctx ended. Other errors pass as they are.
func WaitError(ctx context.Context, id string, err error) error {
	if ctx.Err() == nil {
		return err
	}
	return fmt.Errorf("stopped waiting for job %q, which goes on: %w", id, context.Cause(ctx))
}
