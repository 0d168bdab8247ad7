package handover

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

const (
	// sweepGrace is how late JetStream's own redelivery may be. A steady flow of
	// delayed Naks keeps resetting its timer, so in a storm the sweep does that work.
	sweepGrace = 500 * time.Millisecond
)

// reach is how far a lane's consumer has come.
type reach struct {
	idle            bool   // a message that it had would have been delivered
	delivered, last uint64 // sequences: the consumer's, and the stream's
}

// holds reports whether a job's message may still be on its way. One past the stream's end was in a stream that is gone.
func (r reach) holds(o store.Overdue) bool {
	return !r.idle && o.Behind > r.delivered && o.Behind <= r.last+1
}

func reachOf(ctx context.Context, stream jetstream.Stream, lane wire.Lane) (reach, *jetstream.ConsumerInfo, error) {
	consumer, err := stream.Consumer(ctx, string(lane))
	if err != nil {
		return reach{}, nil, err
	}
	info := consumer.CachedInfo()
	return reach{info.NumPending == 0 && (info.NumWaiting > 0 || info.NumAckPending == 0), info.Delivered.Stream, stream.CachedInfo().State.LastSeq}, info, nil
}

// sweep gets a queue's overdue, unleased jobs to a worker, and returns how many it found. It recalls a job's own message
// first. It publishes another only once the consumer has come past the last, since each counts as load.
func (c *Client) sweep(ctx context.Context, queue string) (int, error) {
	if c.Store.Memory(ctx).Room() <= 0 {
		return 0, nil // workers fetch nothing now, and find these jobs in Redis
	}
	// Asking first also keeps an outage of NATS from using up the jobs' backoff.
	stream, err := c.JS.Stream(ctx, c.Namespace.JobsStream())
	if err != nil {
		return 0, err
	}
	normal, info, err := reachOf(ctx, stream, wire.Lane(queue))
	if err != nil || info.Paused {
		return 0, err
	}
	reaches := map[wire.Lane]func() (reach, error){}
	for _, lane := range wire.Lanes(queue) {
		reaches[lane] = sync.OnceValues(func() (reach, error) {
			if lane == wire.Lane(queue) {
				return normal, nil
			}
			r, _, err := reachOf(ctx, stream, lane)
			return r, err
		})
	}
	overdue, err := c.Store.Sweep(ctx, queue, sweepGrace, info.NumPending == 0, normal.delivered)
	var wakes errgroup.Group
	wakes.SetLimit(32)
	for _, o := range overdue {
		if o.AckSubject != "" {
			if err = errors.Join(err, c.recall(o.AckSubject)); o.Sweeps == 1 {
				continue
			}
		}
		wakes.Go(func() error {
			j, err := c.Store.Peek(ctx, o.ID)
			if errors.Is(err, jobs.ErrUnknown) || err == nil && (j.Final != nil || j.Status == jobs.Running) {
				return nil
			} else if err != nil {
				return err
			}
			if at := reaches[j.Lane()]; j.Admission == nil && at != nil {
				if r, err := at(); err != nil || r.holds(o) {
					return err
				}
			}
			return c.Wake(ctx, j)
		})
	}
	return len(overdue), errors.Join(err, wakes.Wait())
}

// sweepUnseen closes the jobs that were cancelled before any worker saw them,
// once the stream holds no message that is old enough to be theirs.
func (c *Client) sweepUnseen(ctx context.Context, retention time.Duration) error {
	if found, _, err := c.Store.AnyOverdue(ctx, "", 0, 0); !found {
		return err
	}
	stream, err := c.JS.Stream(ctx, c.Namespace.JobsStream())
	if err != nil {
		return err
	}
	overdue, err := c.Store.Sweep(ctx, "", 0, false, 0)
	for _, o := range overdue {
		err = errors.Join(err, c.closeUnseen(ctx, o.ID, stream.CachedInfo().State, retention))
	}
	return err
}

func (c *Client) closeUnseen(ctx context.Context, id string, stream jetstream.StreamState, retention time.Duration) error {
	j, err := c.Store.Load(ctx, id)
	if err != nil || j.Graph != "" || j.Final != nil {
		return err
	}
	// A minute allows for the canceller's clock.
	if stream.Msgs > 0 && stream.FirstTime.Before(j.Records.Ending().At.Add(time.Minute)) {
		return nil
	}
	lease, err := c.Store.Amend(ctx, store.Amendment{ID: id, Generation: j.Generation, Move: store.Close, TakeLease: true})
	if err == nil {
		_, err = lease.Finish(ctx, j.Stopped(jobs.Cancelled, time.Now()), retention)
	}
	if errors.Is(err, store.ErrChanged) || errors.Is(err, store.ErrLost) {
		return nil // another sweeper, or the job's message, came first
	}
	return err
}
