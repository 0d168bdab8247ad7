package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/sethvargo/go-retry"

	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/jobs"
)

// Why an amendment was not made.
var (
	ErrChanged = errors.New("the job changed meanwhile")
	ErrLate    = errors.New("it is too late")
)

// AnyGeneration makes an amendment hold whatever other operators have done.
const AnyGeneration = -1

// Amendment is an operator's change to a job. It is made only if every condition holds.
// If the operator gets no further, the sweep takes the job from there.
type Amendment struct {
	ID string
	// Queue is the job's, if that is known. It spares a round trip.
	Queue      string
	Generation int
	Move       Move          // the job must have a status from which it is allowed
	Expect     record.Record // a record that must still have this value; optional
	Before     time.Time     // by Redis's clock; optional

	Batch record.Batch
	// Create is the job to store if Redis has none: its Format, Graph, Queue, Meta, Input and Entry.
	Create *Job
	// Undoes makes a Cancel undo the job's work first, if it has any. It fails with ErrChanged if that has been asked for already.
	Undoes bool
	// TakeLease takes the job's token, so that the operator can Finish a job that has no worker.
	TakeLease bool
}

// Amend makes the change and raises the job's generation. It fails with
// ErrChanged, ErrLate, ErrNewer or jobs.ErrUnknown. The lease is for a.TakeLease.
func (s *Store) Amend(ctx context.Context, a Amendment) (*Lease, error) {
	if a.Create != nil {
		a.Queue = a.Create.Queue
	}
	lease := s.newLease(a.ID, a.Queue, 0)
	for {
		keys := append(withIndexes(lease.prefix, lease.queue, lease.keys[:]...), shelf{prefix: lease.prefix, queue: lease.queue}.forSearches()...)
		result, err := s.write(ctx, amendScript, keys, a.arguments(lease)...)
		if err != nil {
			return nil, err
		}
		if actual, err := result.StringSlice(); err == nil && len(actual) == 1 {
			lease.queue = actual[0]
			continue
		}
		switch result.Val() {
		case "ok":
			return lease, nil
		case "late":
			return nil, ErrLate
		case "newer":
			return nil, ErrNewer
		case "unknown":
			return nil, fmt.Errorf("job %q is %w", a.ID, jobs.ErrUnknown)
		}
		return nil, ErrChanged
	}
}

func (a *Amendment) arguments(lease *Lease) []any {
	var expected, enqueued, labels string
	if j := a.Create; j != nil && j.Graph != "" {
		enqueued, labels = strconv.FormatInt(j.Place().At, 10), labelEntries(j.Place(), j.Labels)
	}
	if a.Expect.Key != "" {
		expected = recordPrefix + a.Expect.Key
	}
	move := a.Move
	if a.Undoes {
		move = undo
	}
	args := appendBatch([]any{
		a.ID, lease.token, a.Generation, string(move), expected, a.Expect.Value,
		millis(a.Before), firstSweep.Milliseconds(), a.Create != nil && a.Create.Queue == lease.queue, lease.queue, enqueued, labels,
	}, a.Batch)
	if j := a.Create; j != nil && j.Graph != "" {
		args = append(args, "format", int(j.Format), "graph", j.Graph, "meta", []byte(jsonx.Must(j.Meta)), "input", j.Input, "entry", j.Entry)
	}
	if a.TakeLease {
		args = append(args, "token", lease.token) // with no due time, so a worker may take over at any moment
	}
	return args
}

// RetryChanged calls change, which reads something and writes it, again for as long as others change that in between.
// The jitter keeps two who race from colliding again.
func RetryChanged(ctx context.Context, change func(context.Context) error) error {
	backoff := retry.WithJitterPercent(50, retry.WithCappedDuration(100*time.Millisecond, retry.NewExponential(time.Millisecond)))
	return retry.Do(ctx, backoff, func(ctx context.Context) error {
		err := change(ctx)
		if errors.Is(err, ErrChanged) {
			return retry.RetryableError(err)
		}
		return err
	})
}
