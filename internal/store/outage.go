package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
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
	// ErrWrongMode means that the client is of one kind and the server of another.
	ErrWrongMode = errors.New("wrong mode")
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
	case errors.Is(err, ErrDenied), errors.Is(err, ErrScript):
		return err
	case errors.Is(err, errUnexpected):
	case !answered, slices.ContainsFunc(passing, says):
		return nil
	case slices.ContainsFunc(denials, says):
		return fmt.Errorf("%w: %w", ErrDenied, err)
	}
	return fmt.Errorf("%w: %w", ErrScript, err)
}

func unknownCommand(err error) bool { return redis.HasErrorPrefix(err, "unknown command") }

var errUnexpected = errors.New("unexpected reply")

// LongestRetry is the longest that a store waits between tries in an outage, before jitter.
const LongestRetry = 500 * time.Millisecond

var outageBackoff = retry.WithJitterPercent(25, retry.WithCappedDuration(LongestRetry, retry.NewExponential(25*time.Millisecond)))

// handOverPatience is how long a store that waits out no outage still waits for a planned failover or a reshard.
func handOverPatience(err error) time.Duration {
	if _, awaiting := errors.AsType[awaitError](err); awaiting {
		return promotionPatience
	}
	return 5 * time.Second
}

// changingHands reports whether an error is a sign of one. In a failover, the client closes its own connections.
func changingHands(err error) bool {
	_, moved := redis.IsMovedError(err)
	_, ask := redis.IsAskError(err)
	return moved || ask || redis.IsTryAgainError(err) || errors.Is(err, errUnconfirmed) || errors.Is(err, net.ErrClosed)
}

// Outage says in a few words what an error that was given to OnOutage means.
func Outage(err error) string {
	_, ask := redis.IsAskError(err)
	switch {
	case outOfMemory(err):
		return "Redis is too far over maxmemory for a large write; raise it, or free memory"
	case ask, redis.IsTryAgainError(err):
		return "a slot of Redis Cluster is being moved; if no reshard is running, run `redis-cli --cluster fix`"
	case errors.Is(err, errUnconfirmed):
		return "Redis is failing over, or lacks a replica"
	}
	return "Redis is unavailable"
}

// persist repeats attempt through an outage, if the store is set to.
func (s *Store) persist(ctx context.Context, attempt func(context.Context) error) error {
	err := ctx.Err()
	if err == nil {
		if err = attempt(ctx); err == nil {
			return nil
		}
	}
	return s.persistAfter(ctx, err, attempt)
}

// persistAfter is apart so that a call which works at once keeps its goroutine's stack small.
func (s *Store) persistAfter(ctx context.Context, first error, attempt func(context.Context) error) error {
	// The owner of a call tries to record its outcome even after its run has ended, but not for ever.
	if ctx.Done() == nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Hour)
		defer cancel()
	}
	var failing time.Time
	var patience time.Duration
	err := retry.Do(ctx, outageBackoff, func(ctx context.Context) error {
		err := first
		if !failing.IsZero() {
			err = attempt(ctx)
		}
		if err == nil {
			return nil
		}
		failing, patience = cmp.Or(failing, time.Now()), max(patience, handOverPatience(err))
		switch refusal := cmp.Or(s.wrongMode(err), lasting(err)); {
		case refusal != nil:
			return refusal
		case ctx.Err() != nil, errors.Is(err, redis.ErrClosed):
			return err
		case s.options.OnOutage != nil:
			s.options.OnOutage(err)
		case !changingHands(err) || time.Since(failing) > patience:
			return err
		}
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
