package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/sethvargo/go-retry"
)

// Redis's errors that no waiting mends.
var (
	// ErrDenied means that the Redis user lacks a permission.
	ErrDenied = errors.New("the Redis user lacks a permission")
	// ErrScript means that a script or a command failed, as on a key that something else has overwritten.
	ErrScript = errors.New("a command failed")
)

// passing are the codes of a server that cannot serve just now. None is the job's fault.
// A password that is refused counts too: it is checked at the start, so it is being rotated.
var passing = []string{
	"OOM ", "LOADING ", "READONLY ", "BUSY ", "MISCONF ", "NOREPLICAS ", "MASTERDOWN ", "CLUSTERDOWN ", "TRYAGAIN ", "MOVED ", "ASK ",
	"UNBLOCKED ", "NOSCRIPT ", "NOAUTH ", "WRONGPASS ", "max number of clients", "WAIT cannot be used with replica", "WAITAOF cannot be used with replica",
	"Script killed", "non local key", "cluster is down",
}

// denials are how Redis refuses a command or a key, outside a script and, by version, inside one.
var denials = []string{"NOPERM ", "The user executing the script can't", "ACL failure in script"}

// lasting returns err as ErrDenied or ErrScript, or nil if it may pass. A script's error can have the code anywhere in its text.
func lasting(err error) error {
	reply, answered := errors.AsType[redis.Error](err)
	says := func(text string) bool { return strings.Contains(reply.Error(), text) }
	switch {
	case errors.Is(err, errUnexpected):
	case !answered, slices.ContainsFunc(passing, says):
		return nil
	case slices.ContainsFunc(denials, says):
		return fmt.Errorf("%w: %w", ErrDenied, err)
	}
	return fmt.Errorf("%w: %w", ErrScript, err)
}

var errUnexpected = errors.New("unexpected reply")

// LongestRetry is the longest that a store waits between tries in an outage, before jitter.
const LongestRetry = 500 * time.Millisecond

var outageBackoff = retry.WithJitterPercent(25, retry.WithCappedDuration(LongestRetry, retry.NewExponential(25*time.Millisecond)))

// persist repeats attempt through an outage, if the store is set to.
func (s *Store) persist(ctx context.Context, attempt func(context.Context) error) error {
	err := retry.Do(ctx, outageBackoff, func(ctx context.Context) error {
		err := attempt(ctx)
		if refusal := lasting(err); refusal != nil {
			return refusal
		}
		if err == nil || s.options.OnOutage == nil || ctx.Err() != nil || errors.Is(err, redis.ErrClosed) {
			return err
		}
		s.options.OnOutage(err)
		return retry.RetryableError(err)
	})
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return fmt.Errorf("redis: %w", err)
}
